/* Gathers the volumes of a fit on rank 0, and hands them back to the ranks. */
#include "fit/statistical/fit_volumes.h"

#include "parallel/split.h"

rf_status rf_fit_read_volume(const rf_statistical_fit *fit, const int64_t shape[3], rf_range slices,
                             float *values, rf_error *error) {
    const rf_context *context = fit->problem.context;
    const int64_t *padded = fit->padded.grid.shape, *corner = fit->padded.corner;
    const rf_range own = rf_rank_range(fit->problem.projector.rank, padded[0]);
    for (int64_t i = 0; i < slices.count; i++) {
        const int64_t z = corner[0] + slices.first + i;
        rf_array_block has = {0}, wants = {0};
        if (z >= own.first && z < rf_range_end(own))
            has = (rf_array_block){.data = fit->optimiser.at.voxels + (z - own.first) * padded[1] * padded[2],
                                   .lines = {.count = padded[1]},
                                   .items = {.count = padded[2]}};
        if (rf_communicator_is_root(context->communicator))
            wants = (rf_array_block){.data = values + i * shape[1] * shape[2],
                                     .lines = {.first = corner[1], .count = shape[1]},
                                     .items = {.first = corner[2], .count = shape[2]}};
        rf_backend_fetch(context, has, wants, sizeof *values);
    }
    return rf_context_finish(context, RF_OK, error);
}

static const int64_t *level_shape(const rf_statistical_fit *fit) {
    return rf_subproblem_scene(&fit->problem, &fit->state->subproblem)->grid.shape;
}

void rf_fit_stack_shape(const rf_statistical_fit *fit, int64_t shape[3]) {
    memcpy(shape, level_shape(fit), sizeof(int64_t[3]));
    shape[0] *= fit->volume_count;
}

typedef enum direction { TO_ROOT, FROM_ROOT } direction;

static void copy_stack(const rf_statistical_fit *fit, rf_range slices, float *values, direction way) {
    const rf_context *context = fit->problem.context;
    const int64_t *shape = level_shape(fit);
    const rf_range own = rf_subproblem_slices(&fit->problem, &fit->state->subproblem);
    const rf_range slice = {.count = shape[1] * shape[2]};
    for (int64_t volume = slices.first / shape[0]; volume * shape[0] < rf_range_end(slices); volume++) {
        /* These ranges count from this volume's first slice. */
        const rf_range asked = {.first = slices.first - volume * shape[0], .count = slices.count};
        const rf_range copied = rf_range_intersection(asked, (rf_range){.count = shape[0]});
        const rf_range held = rf_range_intersection(copied, own);
        rf_array_block in_fit = {0}, on_root = {0};
        if (held.count)
            in_fit = (rf_array_block){.data = fit->volumes[volume] + (held.first - own.first) * slice.count,
                                      .lines = held,
                                      .items = slice};
        if (rf_communicator_is_root(context->communicator))
            on_root = (rf_array_block){
                .data = values + (copied.first - asked.first) * slice.count, .lines = copied, .items = slice};
        if (way == TO_ROOT)
            rf_backend_fetch(context, in_fit, on_root, sizeof *values);
        else
            rf_backend_fetch(context, on_root, in_fit, sizeof *values);
    }
}

void rf_fit_read_stack(const rf_statistical_fit *fit, rf_range slices, float *values) {
    copy_stack(fit, slices, values, TO_ROOT);
}

void rf_fit_write_stack(const rf_statistical_fit *fit, rf_range slices, const float *values) {
    copy_stack(fit, slices, (float *)values, FROM_ROOT);
}
