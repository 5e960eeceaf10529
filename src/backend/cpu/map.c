/* Runs a map kernel on the CPU's threads, and sums its terms. */
#include "backend/cpu/map.h"
#include "backend/cpu/drivers.h"

#define DECLARE(name) extern const rf_map_kernel RF_LANE_SYMBOL(rf_map_kernel_##name);
RF_MAPS(DECLARE)
#define ADDRESS(name) &RF_LANE_SYMBOL(rf_map_kernel_##name),
static const rf_map_kernel *const kernels[] = {RF_MAPS(ADDRESS)};

/* Many tasks for each thread balance the load, and several tiles in a task spread its overhead. */
enum { TASKS_PER_THREAD = 16, MAX_TASK_TILES = 64 };

void rf_cpu_map(const rf_context *context, const rf_map_call *call) {
    rf_map_job j = {.call = call, .group_tiles = rf_ceil_div(rf_map_sites(call).count, RF_TILE)};
    j.tiles = call->shape[0] * j.group_tiles;
    j.task_tiles = rf_min(j.tiles / ((int64_t)TASKS_PER_THREAD * context->threads) + 1, MAX_TASK_TILES);
    rf_pool_run(context->pool, rf_ceil_div(j.tiles, j.task_tiles), kernels[call->map]->run_task, &j);
    const int terms = rf_map_terms(call->map);
    if (call->sums && call->sites.count)
        memcpy(call->sums, call->work, (size_t)(j.tiles * terms) * sizeof(double));
    for (int64_t group = 0; call->sums && !call->sites.count && group < call->shape[0]; group++)
        for (int n = 0; n < terms; n++)
            call->sums[group * terms + n] =
                rf_tree_sum(call->work + group * j.group_tiles * terms + n, j.group_tiles, terms);
    if (call->sums && call->total)
        *call->total = rf_tree_sum(call->sums, call->shape[0], 1);
}
