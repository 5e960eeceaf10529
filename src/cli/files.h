/* The commands that read files. */
#pragma once

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/ranks.h"

/* Prints what it finds, and returns the exit status. */
int run_file_command(const arguments *arguments, const rf_ranks *ranks, console *console);

/* The signal that asked a job to stop, or 0. */
int caught_signal(void);
