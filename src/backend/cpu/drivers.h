/* The CPU drivers. Every file in this folder is built once for each lane type, under its own symbols. */
#pragma once

#include "backend/backend.h"

#include <stdatomic.h>

#define rf_cpu_objective RF_LANE_SYMBOL(rf_cpu_objective)
#define rf_cpu_simulate RF_LANE_SYMBOL(rf_cpu_simulate)
#define rf_cpu_work_bytes RF_LANE_SYMBOL(rf_cpu_work_bytes)
#define rf_cpu_layout_bytes RF_LANE_SYMBOL(rf_cpu_layout_bytes)
#define rf_cpu_project RF_LANE_SYMBOL(rf_cpu_project)
#define rf_cpu_pose_pass RF_LANE_SYMBOL(rf_cpu_pose_pass)
#define rf_cpu_adjoint_bytes RF_LANE_SYMBOL(rf_cpu_adjoint_bytes)
#define rf_cpu_adjoint RF_LANE_SYMBOL(rf_cpu_adjoint)
#define rf_cpu_map RF_LANE_SYMBOL(rf_cpu_map)
#define rf_cpu_shrink RF_LANE_SYMBOL(rf_cpu_shrink)
#define rf_cpu_bin RF_LANE_SYMBOL(rf_cpu_bin)
#define rf_cpu_assemble RF_LANE_SYMBOL(rf_cpu_assemble)
#define rf_cpu_eliminate RF_LANE_SYMBOL(rf_cpu_eliminate)

bool rf_cpu_objective(const rf_context *context, const rf_objective_call *call, rf_objective_result *result);
rf_faults rf_cpu_simulate(const rf_context *context, const rf_simulate_call *call);
int64_t rf_cpu_work_bytes(const rf_context *context, const rf_scene *scene, int trial_count);
int64_t rf_cpu_layout_bytes(const rf_scene *scene);
rf_faults rf_cpu_project(const rf_context *context, void *work, const rf_project_call *call);
void rf_cpu_pose_pass(const rf_context *context, void *work, const rf_pose_call *call);
int64_t rf_cpu_adjoint_bytes(const rf_scene *scene, int trial_count);
void rf_cpu_adjoint(const rf_context *context, void *work, const rf_adjoint_call *call);
void rf_cpu_map(const rf_context *context, const rf_map_call *call);
void rf_cpu_shrink(const rf_context *context, const rf_shrink_call *call);
void rf_cpu_bin(const rf_context *context, const rf_bin_call *call);
void rf_cpu_assemble(const rf_context *context, const rf_assemble_call *call);
bool rf_cpu_eliminate(const rf_context *context, const rf_eliminate_call *call);

/* Faults that many threads report. A count and a minimum are the same in any order. */
typedef struct rf_tally {
    _Atomic int64_t count, first;
} rf_tally;

/* Counts the set lanes of `at_fault`. Lane 0 has the index `index`, and lanes from the index `end` on are
 * ignored. */
RF_KERNEL void rf_tally_add(rf_tally *tally, md at_fault, int64_t index, int64_t end) {
    unsigned lanes = md_bits(at_fault);
    if (lanes && end - index < RF_D_LANES)
        lanes &= end > index ? (1U << (end - index)) - 1 : 0;
    if (!lanes)
        return;
    tally->count += __builtin_popcount(lanes);
    /* Stored as INT64_MAX minus the index, so that a zeroed tally is an empty one. */
    const int64_t mine = INT64_MAX - (index + __builtin_ctz(lanes));
    int64_t seen = tally->first;
    while (seen < mine && !atomic_compare_exchange_weak(&tally->first, &seen, mine)) {
    }
}

static inline rf_faults rf_tally_faults(rf_tally *tally) {
    return (rf_faults){.count = tally->count, .first = tally->count ? INT64_MAX - tally->first : -1};
}
