/* Simulated counts. */
#pragma once

#include "numeric/poisson.h"
#include "objectives/validate.h"

/* `wild` marks means that 32 bits cannot follow, which count as 0. The bound is over 4,000 standard
   deviations below 2^32. */
RF_KERNEL vd rf_simulated_count(uint64_t seed, uint64_t first_index, double photons, vd depth, md *wild) {
    const vd mean = rf_transmitted(vd_set(photons), depth);
    *wild = rf_not_within(mean, 0, 4e9);
    return rf_poisson(seed, vd_to_vl(vd_lane_numbers()) + first_index, vd_select(*wild, vd_set(0), mean));
}
