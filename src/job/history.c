#include "job/history.h"

#include "base/size.h"

#include <inttypes.h>
#include <string.h>

enum { NUMBER_BYTES = 8, FIRST_CAPACITY = 64 };

static const struct {
    const char *path;
    char kind;
    bool is_pose; /* a row is a 4 x 4 matrix, and not one number */
} COLUMNS[RF_HISTORY_COLUMNS] = {[RF_HISTORY_LOSS] = {.path = "/history/loss", .kind = 'f'},
                                 [RF_HISTORY_LEVEL] = {.path = "/history/level", .kind = 'i'},
                                 [RF_HISTORY_DIGEST] = {.path = "/history/digest", .kind = 'u'},
                                 [RF_HISTORY_POSE] = {.path = "/history/pose", .kind = 'f', .is_pose = true},
                                 [RF_HISTORY_OBJECTIVE] = {.path = "/history/objective", .kind = 'f'}};

static size_t row_bytes(rf_history_column column) {
    return COLUMNS[column].is_pose ? 16 * NUMBER_BYTES : NUMBER_BYTES;
}

static bool has_column(const rf_history *history, rf_history_column column) {
    return column <= RF_HISTORY_DIGEST || column == history->extra_column;
}

rf_history rf_history_start(rf_scope *scope, const char *checkpoint_path, const char *job_text,
                            rf_history_column extra_column) {
    return (rf_history){.scope = scope,
                        .checkpoints = rf_checkpoints_start(scope, checkpoint_path, job_text),
                        .extra_column = extra_column};
}

static rf_status reserve_rows(rf_history *history, int64_t rows) {
    if (rows <= history->capacity)
        return RF_OK;
    history->capacity = 2 * rows + FIRST_CAPACITY;
    for (rf_history_column i = 0; i < RF_HISTORY_COLUMNS; i++) {
        if (!has_column(history, i))
            continue;
        char *larger = rf_scope_alloc(history->scope, history->capacity, row_bytes(i), "the history");
        RF_NEED(larger);
        if (history->rows)
            memcpy(larger, history->columns[i], (size_t)history->rows * row_bytes(i));
        history->columns[i] = larger;
    }
    return RF_OK;
}

void rf_history_store(const rf_history *history, rf_result *result) {
    const int64_t shape[3] = {history->rows, 4, 4};
    for (rf_history_column i = 0; i < RF_HISTORY_COLUMNS; i++) {
        if (!has_column(history, i))
            continue;
        const rf_dataset set =
            rf_dataset_of(COLUMNS[i].kind, NUMBER_BYTES, COLUMNS[i].is_pose ? 3 : 1, shape);
        rf_result_add(result, (rf_entry){.path = COLUMNS[i].path, .set = set, .values = history->columns[i]});
    }
}

const rf_entry *rf_checkpoint_bytes_at(const rf_result *stored, const char *path) {
    const rf_entry *state = rf_result_find(stored, path, NULL);
    return state && state->set.kind == 'u' && rf_entry_slice_bytes(state) == 1 ? state : NULL;
}

/* The rows of a checkpoint, or -1 unless it has a state and all of the history's columns, of one length. */
static int64_t stored_rows(const rf_history *history, const rf_result *stored) {
    const rf_entry *losses = rf_result_find(stored, COLUMNS[RF_HISTORY_LOSS].path, NULL);
    if (!losses || !rf_checkpoint_bytes_at(stored, "/state"))
        return -1;
    for (rf_history_column i = 0; i < RF_HISTORY_COLUMNS; i++) {
        if (!has_column(history, i))
            continue;
        const rf_entry *column = rf_result_find(stored, COLUMNS[i].path, NULL);
        if (!column || rf_entry_slice_bytes(column) != (int64_t)row_bytes(i) ||
            rf_entry_slices(column) != rf_entry_slices(losses))
            return -1;
    }
    return rf_entry_slices(losses);
}

rf_status rf_history_resume(rf_history *history, rf_result *stored) {
    bool found;
    RF_TRY(rf_checkpoint_load(&history->checkpoints, stored, &found));
    if (!found)
        return RF_OK;
    const int64_t rows = stored_rows(history, stored);
    if (rows < 0)
        return RF_REFUSE(history->scope->error,
                         "%s: this is a result, not a checkpoint; remove it to start afresh", stored->name);
    RF_TRY(reserve_rows(history, rows));
    history->rows = rows;
    for (rf_history_column i = 0; i < RF_HISTORY_COLUMNS; i++)
        if (has_column(history, i))
            RF_TRY(
                rf_entry_fetch(rf_result_find(stored, COLUMNS[i].path, NULL), 0, rows, history->columns[i]));
    rf_scope_note(history->scope, "%s: going on after iteration %" PRId64, stored->name, rows);
    return RF_OK;
}

rf_status rf_history_fetch_state(const rf_history *history, const rf_result *stored, const void **state,
                                 size_t *bytes) {
    if (!history->rows)
        return RF_OK;
    const rf_entry *entry = rf_checkpoint_bytes_at(stored, "/state");
    void *copy = rf_scope_alloc(history->scope, rf_entry_slices(entry), 1, "the checkpoint");
    RF_NEED(copy);
    *state = copy;
    *bytes = (size_t)rf_entry_slices(entry);
    return rf_entry_fetch(entry, 0, rf_entry_slices(entry), copy);
}

static void fill_checkpoint(void *argument, rf_result *result) {
    const rf_history *history = argument;
    rf_history_store(history, result);
    for (int i = 0; i < RF_COUNT(history->state) && history->state[i].path; i++)
        rf_result_add(result, history->state[i]);
}

rf_status rf_history_append(rf_history *history, const void *const row[RF_HISTORY_COLUMNS]) {
    RF_TRY(reserve_rows(history, history->rows + 1));
    for (rf_history_column i = 0; i < RF_HISTORY_COLUMNS; i++)
        if (has_column(history, i))
            memcpy(history->columns[i] + (size_t)history->rows * row_bytes(i), row[i], row_bytes(i));
    history->rows++;
    return RF_OK;
}

rf_status rf_history_add(rf_history *history, const void *const row[RF_HISTORY_COLUMNS], double progress) {
    rf_scope *scope = history->scope;
    rf_checkpoints *checkpoints = &history->checkpoints;
    /* An iteration in which another rank failed must not be saved. */
    RF_TRY(rf_communicator_status(scope->communicator, scope->error));
    RF_TRY(rf_history_append(history, row));

    const bool cancelled = rf_scope_progress(scope, progress) != RF_OK;
    const bool due = progress < 1 && rf_scope_is_root(scope) && rf_checkpoint_due(checkpoints);
    if (cancelled || due)
        RF_TRY(rf_checkpoint_save(checkpoints, fill_checkpoint, history, cancelled));
    RF_TRY(rf_entry_serve(history->state[1].communicator, &history->state[1], scope->error));
    if (!cancelled)
        return RF_OK;
    const bool saved = checkpoints->path && !checkpoints->disk_full;
    return RF_FAIL(scope->error, RF_CANCELLED, "stopped after iteration %" PRId64 "%s", history->rows,
                   saved ? "; --resume goes on from there" : "");
}

int rf_history_on_iteration(rf_history *history, const rf_iteration *iteration, double progress) {
    const int64_t state_bytes = (int64_t)iteration->state_bytes;
    history->state[0] = (rf_entry){
        .path = "/state", .set = rf_dataset_of('u', 1, 1, &state_bytes), .values = iteration->state};
    const void *const row[RF_HISTORY_COLUMNS] = {[RF_HISTORY_LOSS] = &iteration->loss,
                                                 [RF_HISTORY_LEVEL] = &iteration->level,
                                                 [RF_HISTORY_DIGEST] = &iteration->checksum,
                                                 [RF_HISTORY_POSE] = iteration->pose};
    history->callback_status = rf_history_add(history, row, progress);
    return history->callback_status != RF_OK;
}

rf_status rf_history_fit_status(const rf_history *history, rf_status status, const rf_error *error,
                                const char *where) {
    RF_TRY(history->callback_status);
    if (status != RF_OK)
        return RF_FAIL(history->scope->error, status, "%s: %s", where, error->message);
    return RF_OK;
}
