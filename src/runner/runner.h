/* One call of the job runner, as its parts see it. */
#pragma once

#include "job/tasks/task.h"
#include "runner/run_outputs.h"

typedef struct rf_runner {
    rf_context context; /* the caller's, with the communicator */
    rf_context *gpu;    /* that "auto" has opened, or NULL */
    bool gpu_is_too_small;
    const rf_task_methods *methods;
    rf_task task;
    rf_task_needs needs;
    rf_run_outputs outputs;
    const char *job_text;             /* as /job stores it */
    int64_t peak_bytes, device_bytes; /* as planned, on the host and on a device */
    rf_outcome outcome;
} rf_runner;

/* run.c */

/* Opens the task of a job that has been read, names its outputs, and plans its memory. */
rf_status rf_runner_plan(rf_runner *runner);
/* Reads its inputs, and plans again. Afterwards the job's text has every default. */
rf_status rf_runner_load(rf_runner *runner, bool checks_outputs);

/* gpu_choice.c */

/* Once the task is open. It may give the runner's context the device of `gpu`. */
void rf_runner_choose_gpu(rf_runner *runner);

/* memory_check.c */

/* Sets the most that the job's arrays may take, which is the same on all ranks. */
rf_status rf_runner_set_budget(rf_runner *runner);
/* Works out the peaks from the task's needs, and refuses those that do not fit. */
rf_status rf_runner_check_memory(rf_runner *runner, bool inputs_are_loaded);

/* summary.c */

/* Adds the keys that every task has to the outcome's summary. `digest` is NULL where nothing was run. */
void rf_runner_summarise(const rf_runner *runner, const char *digest);
/* Writes NAME.run.json: the summary, with the facts that a result must not hold, such as the time. `export`
   is written but not yet committed, or NULL. */
rf_status rf_runner_write_record(const rf_runner *runner, const rf_output *export, const char *digest,
                                 rf_output *output);
