/* Narrows a scan's stacks to some rows, and gives them rank 0's flats, darks and loss. */
#include "job/inputs/own_rows.h"

#include "parallel/communicator.h"

#include <inttypes.h>

/* The test for a dead pixel looks so many rows up and down. */
enum { CONTEXT_ROWS = 1 };

/* Phase retrieval needs whole views. */
static int64_t context_rows(const rf_observations_input *whole) {
    return whole->phase.rows ? whole->phase.rows : CONTEXT_ROWS;
}

static bool is_averaged(int stack) {
    return stack == RF_FLATS || stack == RF_DARKS;
}

static rf_observations_input narrowed(const rf_observations_input *whole, rf_range rows) {
    rf_observations_input part = {.file = whole->file, .phase = whole->phase};
    for (int i = 0; i < RF_OBSERVATION_STACKS; i++) {
        rf_stack *stack = &part.file.stacks[i];
        if (!rf_stack_given(stack))
            continue;
        rf_stack_narrow_rows(stack, rows);
        if (is_averaged(i))
            stack->shape[0] = 1;
    }
    return part;
}

int64_t rf_own_rows_bytes(const rf_observations_input *whole, int64_t rows, rf_image_storage storage) {
    const rf_range range = {.count =
                                rf_min(rows + 2 * context_rows(whole), whole->file.stacks[RF_DATA].shape[1])};
    const rf_observations_input part = narrowed(whole, range);
    return rf_observations_input_bytes(&part, storage);
}

/* The mean of the flats or the darks is their first frame. */
static rf_status broadcast_mean(rf_scope *scope, rf_stack *stack) {
    const int64_t pixels = stack->shape[1] * stack->shape[2];
    if (!rf_stack_given(stack))
        return RF_OK;
    if (!rf_scope_is_root(scope))
        RF_NEED(stack->values = rf_scope_alloc(scope, pixels, sizeof(float), stack->set.name));
    rf_communicator_broadcast(scope->communicator, stack->values, pixels * (int64_t)sizeof(float));
    return RF_OK;
}

static rf_status broadcast_drift(rf_scope *scope, int64_t pixels, rf_flat_drift *drift) {
    bool drifts = drift->slopes != NULL;
    rf_communicator_broadcast(scope->communicator, &drifts, sizeof drifts);
    if (!drifts)
        return RF_OK;
    if (!rf_scope_is_root(scope))
        RF_NEED(drift->slopes = rf_scope_alloc(scope, pixels, sizeof(float), "the flats' drift"));
    rf_communicator_broadcast(scope->communicator, drift->slopes, pixels * (int64_t)sizeof(float));
    rf_communicator_broadcast(scope->communicator, &drift->place, sizeof drift->place);
    return RF_OK;
}

static rf_status broadcast_from_root(rf_scope *scope, rf_observations_input *whole) {
    const int64_t rows = whole->file.stacks[RF_DATA].shape[1];
    RF_TRY(broadcast_mean(scope, &whole->file.stacks[RF_FLATS]));
    RF_TRY(broadcast_mean(scope, &whole->file.stacks[RF_DARKS]));
    RF_TRY(broadcast_drift(scope, rows * whole->file.stacks[RF_DATA].shape[2], &whole->flat_drift));
    if (!rf_scope_is_root(scope))
        RF_NEED(whole->row_checksums = rf_scope_alloc(scope, rows, sizeof(uint64_t), "the rows' checksums"));
    rf_communicator_broadcast(scope->communicator, whole->row_checksums, rows * (int64_t)sizeof(uint64_t));
    return rf_communicator_status(scope->communicator, scope->error);
}

rf_status rf_own_rows_load(rf_job *job, const rf_context *context, rf_observations_input *whole,
                           rf_image_loading loading, rf_range *rows, rf_observations_input *own) {
    rf_scope *scope = job->scope;
    const int64_t *shape = whole->file.stacks[RF_DATA].shape;
    RF_TRY(broadcast_from_root(scope, whole));
    *rows = rf_range_widen(*rows, context_rows(whole), shape[1]);
    if (!rows->count)
        return RF_OK;
    *own = narrowed(whole, *rows);
    for (int i = 0; i < RF_OBSERVATION_STACKS; i++) {
        float *mean = whole->file.stacks[i].values;
        own->file.stacks[i].values = is_averaged(i) && mean ? mean + rows->first * shape[2] : NULL;
    }
    own->flat_drift = whole->flat_drift;
    if (own->flat_drift.slopes)
        own->flat_drift.slopes += rows->first * shape[2];
    loading.checksums_rows = true;
    RF_TRY(rf_observations_input_load_part(job, context, loading, own));
    own->observations.loss = whole->observations.loss;
    for (int64_t i = 0; i < rows->count; i++)
        if (own->row_checksums[i] != whole->row_checksums[rows->first + i])
            return RF_REFUSE(scope->error,
                             "%s: rank %d has read other values in row %" PRId64
                             " than rank 0; the file has changed, or their machines have different copies",
                             whole->file.path, (int)rf_communicator_rank(scope->communicator).index,
                             rows->first + i);
    return RF_OK;
}
