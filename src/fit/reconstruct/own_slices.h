/* A volume that is made a part at a time. Each rank keeps a range of its slices, in memory or in a scratch
   file. */
#pragma once

#include "base/store.h"
#include "parallel/communicator.h"

typedef struct rf_own_slices {
    rf_communicator *communicator;
    rf_range slices;
    int64_t slice_voxels;
    rf_store store;
    float *buffer; /* for one slice, if the store is not in memory */
} rf_own_slices;

/* All ranks call these together, and `values` counts only on rank 0. */
void rf_own_slices_gather(const rf_own_slices *own, rf_range slices, float *values);
void rf_own_slices_scatter(const rf_own_slices *own, rf_range slices, const float *values);

/* Where to make some of the rank's own slices: in the store itself, or else in `buffer`. */
static inline float *rf_own_slices_place(const rf_own_slices *own, int64_t first, float *buffer) {
    return own->store.values ? own->store.values + (first - own->slices.first) * own->slice_voxels : buffer;
}

/* Keeps what has been made at that place. */
static inline void rf_own_slices_keep(const rf_own_slices *own, rf_range slices, float *place) {
    rf_store_write(&own->store, (slices.first - own->slices.first) * own->slice_voxels,
                   slices.count * own->slice_voxels, place);
}
