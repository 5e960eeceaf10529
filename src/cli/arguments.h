/* The command line. */
#pragma once

#include "rayfit/status.h"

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

typedef struct arguments {
    command command;
    char **files;
    int file_count;
    const char *out, *backend, *junit, *sweep;
    int threads, ranks;
    double tolerance, memory;
    bool resume, no_report, force, quiet, json, help, version;
} arguments;

/* Returns false, with a message, if the command line is wrong. `json` and `quiet` are set even then. */
bool parse_arguments(int argc, char **argv, arguments *parsed, rf_error *error);

void print_help(void);
