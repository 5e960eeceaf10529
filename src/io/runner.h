/* One call of the job runner, as its parts see it. */
#pragma once

#include "io/task.h"

typedef struct rf_runner {
    rf_plan plan;
    rf_context context; /* the caller's, with the team */
    const rf_task_kind *task;
    const char *result, *record, *checkpoint, *page, *export; /* the files; the last two may be NULL */
    const char *job;                                          /* the text for /job */
    int64_t peak_bytes, device_bytes;
    rf_outcome outcome;
} rf_runner;

/* budget.c */

/* Sets the most that the job's arrays may take, which is the same on all ranks. */
rf_status rf_budget_set(rf_runner *r);
/* Has the task plan, and refuses a plan that does not fit. */
rf_status rf_budget_check(rf_runner *r);

/* summary.c */

/* `digest` is NULL where nothing was run. */
void rf_summarise(const rf_runner *r, const char *digest);
/* The summary, with the facts that a result must not hold. */
rf_status rf_record_write(const rf_runner *r, rf_output *output);
