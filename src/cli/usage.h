/* The commands and options. The parser, the help and, through the help, the man page read these tables. */
#pragma once

#include <stdbool.h>

typedef enum command {
    RUN,
    CHECK,
    PREVIEW,
    REPORT,
    VERIFY,
    DIFF,
    INSPECT,
    INIT,
    SCHEMA,
    SELFTEST,
    BENCH,
    COMMANDS
} command;

enum { OPTIONS = 15, UNLIMITED = 1 << 30 };

typedef struct command_usage {
    const char *name, *operands;
    int min_files, max_files;
    const char *summary, *details, *example;
    const char *out; /* what --out names */
} command_usage;

typedef struct option_usage {
    const char *name;
    const char *value; /* what the help calls it; NULL for a switch */
    const char *summary;
    unsigned commands; /* a bit for each command that takes it; 0 for all */
    char letter;       /* what getopt returns */
} option_usage;

extern const command_usage command_table[COMMANDS];
extern const option_usage option_table[OPTIONS];

bool command_takes(command which, const option_usage *option);

/* Describes one command. For COMMANDS, it lists them all. */
void print_help(command which);
