/* All that the command prints. Text from users is escaped, so it can neither control a terminal nor break
 * JSON or XML. */
#pragma once

#include "rayfit/report.h"

#include <stdbool.h>
#include <stdio.h>

enum {
    EXIT_DONE,
    EXIT_NOT_PASSED, /* a fit did not converge, or a comparison found a mismatch */
    EXIT_BAD_INPUT,
    EXIT_SYSTEM
};

typedef struct console {
    bool quiet, json;
    bool silent; /* shows no outcome, as on all ranks but the first */
    bool bar_shown;
    double first_progress, last_drawn;    /* on the clock of console_seconds */
    double work_start, fraction_at_start; /* when the progress first rose above 0 */
} console;

/* The result of one call of the library. */
typedef struct outcome {
    const char *subject; /* a job's name, or NULL */
    rf_status status;
    rf_report *report;
    rf_error error;
    double seconds;
} outcome;

/* FOR_JSON is for the inside of a string, and FOR_ENCODED_JSON for text that is JSON already. */
typedef enum markup { FOR_TERMINAL, FOR_JSON, FOR_ENCODED_JSON, FOR_XML } markup;
void put_escaped(FILE *file, const char *text, markup target);

double console_seconds(void);
void console_note(console *console, const char *line);
void console_progress(console *console, double fraction);

int exit_status(const outcome *outcome);
/* Prints a report or an error. With --json, that is one object and no new line. */
void console_show(console *console, const outcome *outcome);
