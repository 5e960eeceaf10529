/* Saves and loads the state of a statistical fit, with its volumes passing through rank 0 a block at a time.
 */
#include "job/reconstruct/fit_checkpoint.h"

#include "fit/statistical/fit_volumes.h"
#include "job/reconstruct/memory_plan.h"

static const char STATE_PATH[] = "/state", VOLUMES_PATH[] = "/volumes";

static rf_status gather_volumes(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    const rf_history *history = entry->source;
    const rf_statistical_fit *fit = history->state[0].source;
    rf_fit_read_stack(fit, (rf_range){.first = first, .count = count}, to);
    return rf_context_finish(fit->problem.context, RF_OK, history->scope->error);
}

rf_status rf_fit_checkpoint_add(rf_history *history, const rf_statistical_fit *fit,
                                const rf_iteration *iteration) {
    int64_t shape[3];
    rf_fit_stack_shape(fit, shape);
    history->state[0] = (rf_entry){.path = STATE_PATH,
                                   .set = rf_dataset_of('u', 1, 1, &fit->host_state_bytes),
                                   .values = fit->host_state,
                                   .source = (void *)fit};
    history->state[1] = (rf_entry){.path = VOLUMES_PATH,
                                   .set = rf_dataset_of('f', sizeof(float), 3, shape),
                                   .make = gather_volumes,
                                   .source = history,
                                   .block = rf_slices_per_block(shape),
                                   .communicator = history->scope->communicator};
    const void *const row[RF_HISTORY_COLUMNS] = {[RF_HISTORY_LOSS] = &iteration->loss,
                                                 [RF_HISTORY_LEVEL] = &iteration->level,
                                                 [RF_HISTORY_DIGEST] = &iteration->checksum,
                                                 [RF_HISTORY_OBJECTIVE] = &fit->state->optimiser.lbfgs.value};
    return rf_history_add(history, row, iteration->progress);
}

static rf_status refuse_state(const rf_history *history) {
    return RF_REFUSE(history->scope->error,
                     "%s: its state does not come from this fit; remove it to start afresh",
                     history->checkpoints.path);
}

/* In this and the next function, `stored` is NULL except on rank 0. */
static rf_status load_host_state(const rf_history *history, const rf_result *stored,
                                 rf_statistical_fit *fit) {
    rf_scope *scope = history->scope;
    if (stored) {
        const rf_entry *state = rf_checkpoint_bytes_at(stored, STATE_PATH);
        if (rf_entry_slices(state) != fit->host_state_bytes)
            return refuse_state(history);
        RF_TRY(rf_entry_fetch(state, 0, fit->host_state_bytes, fit->host_state));
    }
    rf_communicator_broadcast(scope->communicator, fit->host_state, fit->host_state_bytes);
    RF_TRY(rf_communicator_status(scope->communicator, scope->error));
    return rf_statistical_fit_resume(fit) ? RF_OK : refuse_state(history);
}

static rf_status load_volumes(const rf_history *history, const rf_result *stored,
                              const rf_statistical_fit *fit) {
    int64_t shape[3];
    rf_fit_stack_shape(fit, shape);
    const int64_t slice_bytes = shape[1] * shape[2] * (int64_t)sizeof(float);
    const int64_t block = rf_slices_per_block(shape);
    const rf_entry *volumes = NULL;
    float *values = NULL;
    if (stored) {
        volumes = rf_result_find(stored, VOLUMES_PATH, NULL);
        if (!volumes || rf_entry_slices(volumes) != shape[0] || rf_entry_slice_bytes(volumes) != slice_bytes)
            return refuse_state(history);
        RF_NEED(values = rf_scope_alloc(history->scope, block, (size_t)slice_bytes, "the checkpoint"));
    }
    for (int64_t first = 0; first < shape[0]; first += block) {
        const rf_range slices = {.first = first, .count = rf_min(block, shape[0] - first)};
        if (stored)
            RF_TRY(rf_entry_fetch(volumes, slices.first, slices.count, values));
        rf_fit_write_stack(fit, slices, values);
    }
    return RF_OK;
}

rf_status rf_fit_checkpoint_resume(rf_history *history, rf_statistical_fit *fit) {
    rf_scope *scope = history->scope;
    rf_checkpoints_expect(&history->checkpoints,
                          fit->volume_count * fit->wanted_voxels * (int64_t)sizeof(float));
    rf_result opened;
    rf_result *stored = rf_scope_is_root(scope) ? &opened : NULL;
    if (stored)
        RF_TRY(rf_history_resume(history, stored));
    bool found = history->rows > 0;
    rf_communicator_broadcast(scope->communicator, &found, sizeof found);
    if (!found)
        return rf_communicator_status(scope->communicator, scope->error);
    RF_TRY(load_host_state(history, stored, fit));
    return load_volumes(history, stored, fit);
}
