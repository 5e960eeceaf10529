/* The CPU's forward projection: runs the sweep, and stores each tile's line integrals and derivatives. */
#include "backend/cpu/drivers.h"
#include "backend/cpu/sweep.h"

typedef struct projection {
    const rf_project_call *call;
    rf_tally faults;
} projection;

static void store_derivatives(const rf_project_call *call, const rf_ray_tile *tile) {
    RF_ALIGNED double derivatives[6][RF_TILE];
    for (int i = 0; i < tile->count; i += RF_D_LANES) {
        vd sum[RF_RAY_SUMS], jacobian[6];
        const rf_ray ray = rf_ray_at(tile, i, RF_RAY_SUMS, sum);
        rf_pose_derivative(&tile->span->frame, &ray, sum, jacobian);
        for (int n = 0; n < 6; n++)
            vd_store(derivatives[n] + i, jacobian[n]);
    }
    for (int n = 0; n < 6; n++)
        rf_tile_store(&call->derivative[n], tile->first, tile->count, derivatives[n]);
}

static void store_tile(void *argument, rf_ray_tile *tile) {
    projection *state = argument;
    const double largest = state->call->images.type == RF_F32 ? FLT_MAX : DBL_MAX;
    RF_ALIGNED double integrals[RF_TILE];
    for (int i = 0; i < tile->count; i += RF_D_LANES) {
        vd sum[1];
        const rf_ray ray = rf_ray_at(tile, i, 1, sum);
        const vd integral = rf_ray_integral(&ray, sum);
        rf_tally_add(&state->faults, rf_not_within(integral, -largest, largest), tile->first + i,
                     tile->first + tile->count);
        vd_store(integrals + i, integral);
    }
    rf_tile_store(&state->call->images, tile->first, tile->count, integrals);
    if (rf_array_given(state->call->derivative))
        store_derivatives(state->call, tile);
}

rf_faults rf_cpu_project(const rf_context *context, void *work, const rf_project_call *call) {
    const rf_trial_batch batch = rf_trials_of(call);
    rf_sweep sweep = {.pool = context->pool,
                      .scene = call->scene,
                      .trials = batch.trials,
                      .trial_count = batch.count,
                      .derivative = rf_array_given(call->derivative)};
    rf_sweep_lay_out(&sweep, &(rf_arena){.base = work});
    projection state = {.call = call};
    while (rf_sweep_next(&sweep))
        rf_sweep_deliver(&sweep, store_tile, &state);
    return rf_tally_faults(&state.faults);
}
