#include "backend/cpu/drivers.h"
#include "backend/cpu/tile.h"
#include "numeric/poisson.h"

/* Over 4,000 standard deviations below 2^32. */
static const double LARGEST_MEAN = 4e9;

typedef struct job {
    const rf_simulate_call *call;
    rf_tally faults;
} job;

static void run_tile(void *argument, int64_t tile) {
    job *j = argument;
    const rf_simulate_call *call = j->call;
    const int64_t first = tile * RF_TILE;
    const int count = rf_tile_length(first, call->count);
    RF_ALIGNED double values[RF_TILE];
    rf_tile_load(&call->depth, first, count, values);
    for (int i = 0; i < count; i += RF_D_LANES) {
        const vd mean = rf_transmitted(vd_set(call->photons), vd_load(values + i));
        const md wild = rf_not_within(mean, 0, LARGEST_MEAN);
        const vl index = vd_to_vl(vd_lane_numbers()) + (call->first_index + (uint64_t)(first + i));
        rf_tally_add(&j->faults, wild, first + i, call->count);
        vd_store(values + i, rf_poisson(call->seed, index, vd_select(wild, vd_set(0), mean)));
    }
    rf_tile_store(&call->counts, first, count, values);
}

rf_faults rf_cpu_simulate(rf_pool *pool, const rf_simulate_call *call) {
    job j = {.call = call};
    rf_pool_run(pool, rf_ceil_div(call->count, RF_TILE), run_tile, &j);
    return rf_tally_faults(&j.faults);
}
