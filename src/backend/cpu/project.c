#include "backend/cpu/drivers.h"
#include "backend/cpu/sweep.h"

typedef struct job {
    const rf_project_call *call;
    rf_tally faults;
} job;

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
    job *j = argument;
    const double largest = j->call->images.type == RF_F32 ? FLT_MAX : DBL_MAX;
    RF_ALIGNED double integrals[RF_TILE];
    for (int i = 0; i < tile->count; i += RF_D_LANES) {
        vd sum[1];
        const rf_ray ray = rf_ray_at(tile, i, 1, sum);
        const vd integral = rf_ray_integral(&ray, sum);
        rf_tally_add(&j->faults, rf_not_within(integral, -largest, largest), tile->first + i,
                     tile->first + tile->count);
        vd_store(integrals + i, integral);
    }
    rf_tile_store(&j->call->images, tile->first, tile->count, integrals);
    if (rf_array_given(j->call->derivative))
        store_derivatives(j->call, tile);
}

rf_faults rf_cpu_project(const rf_context *context, void *work, const rf_project_call *call) {
    rf_sweep sweep = {.pool = context->pool,
                      .scene = call->scene,
                      .trials = &call->trial,
                      .trial_count = 1,
                      .derivative = rf_array_given(call->derivative)};
    rf_sweep_lay_out(&sweep, &(rf_arena){work, 0});
    job j = {.call = call};
    while (rf_sweep_next(&sweep))
        rf_sweep_deliver(&sweep, store_tile, &j);
    return rf_tally_faults(&j.faults);
}
