/* The command line. */
#pragma once

#include "cli/usage.h"
#include "rayfit/status.h"

#include <stdbool.h>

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
