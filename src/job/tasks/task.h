/* The interface between the job runner and a task. The runner calls open, plan, load, replan and run, in that
   order. So a job that cannot fit in memory is refused before its large arrays are read. */
#pragma once

#include "io/spill.h"
#include "job/budget.h"
#include "job/job_file.h"
#include "job/outcome.h"

/* What every task has. Its inputs and its choices are in its own `state`. */
typedef struct rf_task {
    rf_scope *scope;
    rf_context *context;
    rf_job job;
    rf_budget budget;

    /* The runner sets these between `open` and `plan`. */
    const char *result_path;
    int64_t ranks; /* to plan for. `check` plans for several ranks without having a communicator */

    /* The task sets these. */
    void *state;
    const char *export_suffix;  /* if it exports even with no key "export": what follows the result's name */
    const char *scratch_folder; /* NULL if it has no scratch files */
    int64_t scratch_bytes;
} rf_task;

/* `spill` may be NULL. */
static inline void rf_task_count_spill(rf_task *task, const rf_spill *spill) {
    if (!spill)
        return;
    task->scratch_folder = spill->folder;
    task->scratch_bytes += spill->bytes;
}

/* What a task will need when it runs. */
typedef struct rf_task_needs {
    rf_footprint work; /* memory beside the inputs and their copies on a device */
    /* The most that one rank receives, in an iteration or in all. With 0, only rank 0 runs the task. */
    int64_t exchange_bytes;
    bool only_root_loads; /* rank 0 alone reads the inputs' values, and so alone knows their digests */
} rf_task_needs;

typedef struct rf_task_methods {
    /* Opens the inputs, reads enough of them to plan memory, and enters their sizes in the budget. */
    rf_status (*open)(rf_task *task);
    /* Fills the task's own defaults, and chooses how to work within the budget. `needs` starts as zeros. */
    rf_status (*plan)(rf_task *task, rf_task_needs *needs);
    /* Optional. Reads the inputs' values, and pins their digests in the job. */
    rf_status (*load)(rf_task *task);
    /* Optional. Revises the needs where they depend on those values. Afterwards the job holds every default.
     */
    rf_status (*replan)(rf_task *task, rf_task_needs *needs);
    /* Describes the inputs, as lines for `check`. */
    void (*describe)(const rf_task *task, rf_text *text);
    /* `job_text` is what /job stores. `checkpoint_path` is NULL when nothing may be written. */
    rf_status (*run)(rf_task *task, const char *job_text, const char *checkpoint_path, rf_outcome *outcome);
    /* For a task that takes the key "export": writes and syncs that file. */
    rf_status (*export)(const rf_task *task, const rf_result *result, rf_output *output);
    /* For one that takes a key for a folder of files: writes them, once the result is stored. Before the run,
       with NULL for that, it checks their names. */
    rf_status (*export_folder)(const rf_task *task, const rf_result *stored);
} rf_task_methods;

extern const rf_task_methods rf_project_methods, rf_register_methods, rf_reconstruct_methods,
    rf_calibrate_methods, rf_adjust_methods, rf_align_methods, rf_prepare_methods, rf_plan_methods;
/* The first two with bodies. */
extern const rf_task_methods rf_project_bodies_methods, rf_track_methods;

/* Gives the task a zeroed state that lives as long as its scope. NULL when out of memory. */
static inline void *rf_task_create_state(rf_task *task, size_t bytes) {
    task->state = rf_scope_alloc(task->scope, 1, bytes, "the job's records");
    return task->state ? memset(task->state, 0, bytes) : NULL;
}
