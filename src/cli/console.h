/* All that the command prints. Users' text stays text: it can neither steer a terminal nor break JSON or XML.
 */
#pragma once

#include "rayfit/report.h"

#include <stdbool.h>
#include <stdio.h>

enum { EXIT_DONE, EXIT_UNMET, EXIT_BAD_INPUT, EXIT_SYSTEM };

typedef struct console {
    bool quiet, json, silent;
    bool bar_shown;
    double first_progress, last_drawn;
} console;

/* What one call came to. */
typedef struct outcome {
    const char *subject; /* a job's name, or NULL */
    rf_status status;
    rf_report *report;
    rf_error error;
    double seconds;
} outcome;

typedef enum markup { FOR_TERMINAL, FOR_JSON, FOR_ENCODED_JSON, FOR_XML } markup;
void put_escaped(FILE *file, const char *text, markup place);

double console_seconds(void);
void console_note(console *console, const char *line);
void console_progress(console *console, double share);

int exit_status(const outcome *outcome);
/* Prints a report or an error. With --json, that is one object and no new line. */
void console_show(console *console, const outcome *outcome);
