/* What every iterative task keeps: the arrays of /history, with one row an iteration, and checkpoints that
   hold them with the optimiser's state. */
#pragma once

#include "job/checkpoint.h"
#include "rayfit/fit.h"

/* Every history has the first three columns, and may have one extra. */
typedef enum rf_history_column {
    RF_HISTORY_LOSS,
    RF_HISTORY_LEVEL,
    RF_HISTORY_DIGEST,
    RF_HISTORY_POSE,
    RF_HISTORY_OBJECTIVE,
    RF_HISTORY_COLUMNS,
    RF_HISTORY_NO_EXTRA = RF_HISTORY_COLUMNS
} rf_history_column;

typedef struct rf_history {
    rf_scope *scope;
    rf_checkpoints checkpoints;
    rf_history_column extra_column;
    char *columns[RF_HISTORY_COLUMNS];
    int64_t rows, capacity;
    /* What a checkpoint holds beside the rows; set them before a row is added. The first is the optimiser's
       bytes, as /state. The second is optional, and the ranks of its communicator may hold it between them.
     */
    rf_entry state[2];
    rf_status callback_status; /* why an iteration's callback told the fit to stop */
} rf_history;

/* With NULL for `checkpoint_path`, it keeps no checkpoints. */
rf_history rf_history_start(rf_scope *scope, const char *checkpoint_path, const char *job_text,
                            rf_history_column extra_column);

/* With a checkpoint to go on from, takes its rows and opens it in `stored`; otherwise leaves no rows. */
rf_status rf_history_resume(rf_history *history, rf_result *stored);
/* A checkpoint's array of bytes, or NULL if it has none at this path. */
const rf_entry *rf_checkpoint_bytes_at(const rf_result *stored, const char *path);
/* After rf_history_resume: reads /state if there is a checkpoint, and otherwise sets nothing. */
rf_status rf_history_fetch_state(const rf_history *history, const rf_result *stored, const void **state,
                                 size_t *bytes);

/* Adds a row, with a value for each of the history's columns. */
rf_status rf_history_append(rf_history *history, const void *const row[RF_HISTORY_COLUMNS]);
/* The same during a fit. It also reports the progress, and saves a checkpoint if
   one is due or the caller wants to stop. */
rf_status rf_history_add(rf_history *history, const void *const row[RF_HISTORY_COLUMNS], double progress);
/* The same from a fit's on_iteration, which should return what this returns. */
int rf_history_on_iteration(rf_history *history, const rf_iteration *iteration, double progress);
/* Takes what such a fit returned. Gives the callback's failure, or else the fit's with `where` before its
   message. */
rf_status rf_history_fit_status(const rf_history *history, rf_status status, const rf_error *error,
                                const char *where);

void rf_history_store(const rf_history *history, rf_result *result);
