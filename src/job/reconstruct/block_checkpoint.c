/* Saves and loads the results of the finished blocks, whose slices pass through rank 0 one at a time. */
#include "job/reconstruct/block_checkpoint.h"

#include <inttypes.h>

static const char STATE_PATH[] = "/state", SLICES_PATH[] = "/slices";

typedef struct finished_blocks {
    const rf_slice_blocks *blocks;
    const rf_own_slices *own;
    rf_error *error;
    rf_entry slices; /* of the blocks that are done, one after another */
} finished_blocks;

static rf_range slices_if_done(const rf_slice_blocks *blocks, int64_t number) {
    const rf_range one = {.first = number, .count = 1};
    return blocks->results[number].done ? rf_blocks_slices(blocks, one) : (rf_range){0};
}

static int64_t finished_slices(const rf_slice_blocks *blocks) {
    int64_t count = 0;
    for (int64_t number = 0; number < blocks->count; number++)
        count += slices_if_done(blocks, number).count;
    return count;
}

/* Where the finished slice with this index lies in the volume. */
static rf_range finished_slice(const rf_slice_blocks *blocks, int64_t index) {
    int64_t number = 0;
    for (; index >= slices_if_done(blocks, number).count; number++)
        index -= slices_if_done(blocks, number).count;
    return (rf_range){.first = slices_if_done(blocks, number).first + index, .count = 1};
}

/* The entry's block is one slice. */
static rf_status gather_slice(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    (void)count;
    const finished_blocks *finished = entry->source;
    rf_own_slices_gather(finished->own, finished_slice(finished->blocks, first), to);
    return rf_communicator_status(finished->own->communicator, finished->error);
}

static int64_t state_bytes(const rf_slice_blocks *blocks) {
    return blocks->count * (int64_t)sizeof *blocks->results;
}

static void fill_checkpoint(void *argument, rf_result *result) {
    const finished_blocks *finished = argument;
    const int64_t bytes = state_bytes(finished->blocks);
    const rf_dataset state = rf_dataset_of('u', 1, 1, &bytes);
    rf_result_add(result, (rf_entry){.path = STATE_PATH, .set = state, .values = finished->blocks->results});
    rf_result_add(result, finished->slices);
}

rf_status rf_block_checkpoint_save(rf_history *history, const rf_slice_blocks *blocks,
                                   const rf_own_slices *own, bool last) {
    rf_scope *scope = history->scope;
    rf_checkpoints *checkpoints = &history->checkpoints;
    const int64_t *grid = blocks->whole.grid.shape;
    const int64_t shape[3] = {finished_slices(blocks), grid[1], grid[2]};
    finished_blocks finished = {.blocks = blocks, .own = own, .error = scope->error};
    finished.slices = (rf_entry){.path = SLICES_PATH,
                                 .set = rf_dataset_of('f', sizeof(float), 3, shape),
                                 .make = gather_slice,
                                 .source = &finished,
                                 .block = 1,
                                 .communicator = scope->communicator};
    const bool due = shape[0] < grid[0] && rf_scope_is_root(scope) && rf_checkpoint_due(checkpoints);
    const bool saves = shape[0] > 0 && (last || due);
    if (saves)
        RF_TRY(rf_checkpoint_save(checkpoints, fill_checkpoint, &finished, last));
    RF_TRY(rf_entry_serve(scope->communicator, &finished.slices, scope->error));
    if (!last || !saves || !checkpoints->path || checkpoints->disk_full)
        return RF_OK;
    return RF_FAIL(scope->error, RF_CANCELLED,
                   "stopped after %" PRId64 " of %" PRId64 " slices; --resume goes on from there", shape[0],
                   grid[0]);
}

/* On rank 0. Fills the blocks' results, and finds their slices, if there is a checkpoint. */
static rf_status open_checkpoint(rf_history *history, const rf_slice_blocks *blocks, int64_t slice_bytes,
                                 rf_result *stored, const rf_entry **slices) {
    bool found;
    RF_TRY(rf_checkpoint_load(&history->checkpoints, stored, &found));
    if (!found)
        return RF_OK;
    const rf_entry *state = rf_checkpoint_bytes_at(stored, STATE_PATH);
    *slices = rf_result_find(stored, SLICES_PATH, NULL);
    const bool has_state = state && *slices && rf_entry_slices(state) == state_bytes(blocks);
    if (has_state)
        RF_TRY(rf_entry_fetch(state, 0, state_bytes(blocks), blocks->results));
    if (!has_state || rf_entry_slices(*slices) != finished_slices(blocks) ||
        rf_entry_slice_bytes(*slices) != slice_bytes)
        return RF_REFUSE(history->scope->error,
                         "%s: its state does not come from this fit; remove it to start afresh",
                         stored->name);
    rf_scope_note(history->scope, "%s: going on after %" PRId64 " slices", stored->name,
                  finished_slices(blocks));
    return RF_OK;
}

rf_status rf_block_checkpoint_resume(rf_history *history, const rf_slice_blocks *blocks,
                                     const rf_own_slices *own) {
    rf_scope *scope = history->scope;
    const int64_t slice_bytes = own->slice_voxels * (int64_t)sizeof(float);
    rf_checkpoints_expect(&history->checkpoints, blocks->whole.grid.shape[0] / blocks->count * slice_bytes);
    rf_result stored;
    const rf_entry *slices = NULL;
    float *values = NULL;
    if (rf_scope_is_root(scope))
        RF_TRY(open_checkpoint(history, blocks, slice_bytes, &stored, &slices));
    if (slices)
        RF_NEED(values = rf_scope_alloc(scope, 1, (size_t)slice_bytes, "the checkpoint"));
    rf_communicator_broadcast(scope->communicator, blocks->results, state_bytes(blocks));
    const int64_t count = finished_slices(blocks);
    for (int64_t i = 0; i < count; i++) {
        if (slices)
            RF_TRY(rf_entry_fetch(slices, i, 1, values));
        rf_own_slices_scatter(own, finished_slice(blocks, i), values);
    }
    return rf_communicator_status(scope->communicator, scope->error);
}

rf_status rf_block_history(rf_history *history, const rf_slice_blocks *blocks) {
    const int64_t finest_level = 0;
    for (int64_t number = 0; number < blocks->count; number++) {
        const rf_block_result *result = &blocks->results[number];
        const void *const row[RF_HISTORY_COLUMNS] = {[RF_HISTORY_LOSS] = &result->summary.loss,
                                                     [RF_HISTORY_LEVEL] = &finest_level,
                                                     [RF_HISTORY_DIGEST] = &result->checksum,
                                                     [RF_HISTORY_OBJECTIVE] = &result->objective};
        RF_TRY(rf_history_append(history, row));
    }
    return RF_OK;
}
