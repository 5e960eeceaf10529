/* A job's memory budget: how much its arrays may take, and how much its inputs take. All sizes are in bytes.
 */
#pragma once

#include "backend/memory.h"
#include "base/size.h"

typedef struct rf_budget {
    /* The runner sets these three. The limits are the same on all ranks, so that they all plan alike. */
    int64_t limit;
    bool has_device; /* the back end has memory of its own, which does not count against the limit */
    int64_t device_limit;

    /* The task sets the rest. */
    int64_t input_bytes;      /* the arrays that loading will read, which a device needs too */
    bool inputs_stay_on_host; /* or the work counts what a device needs of them */
    int64_t held_bytes;       /* what has been read already, and stays on the host */
    int64_t geometry_bytes;   /* the views' vectors */
    int64_t picture_values;   /* the count of voxels and pixels from which the report draws its pictures */
    int64_t ray_samples;      /* roughly, in all passes; 0 if a GPU would not help */
} rf_budget;

/* Roughly how many times an iterative fit traces all of its rays. */
enum { RF_TYPICAL_PASSES = 30 };

/* A ray crosses about as many voxels as the detector has pixels along a side. */
static inline void rf_budget_count_rays(rf_budget *budget, const rf_geometry *geometry, int64_t passes) {
    const int64_t rays = rf_size_mul(rf_geometry_pixels(geometry), passes);
    budget->ray_samples = rf_size_mul(rays, rf_max(geometry->rows, geometry->columns));
}

/* The host's memory for the inputs and some work. */
static inline int64_t rf_budget_host_bytes(const rf_budget *budget, rf_footprint work) {
    const int64_t host = rf_size_add(budget->input_bytes, work.host);
    return budget->has_device ? host : rf_size_add(host, work.backend);
}

static inline int64_t rf_budget_device_bytes(const rf_budget *budget, rf_footprint work) {
    return rf_size_add(budget->inputs_stay_on_host ? 0 : budget->input_bytes, work.backend);
}

static inline bool rf_budget_fits(const rf_budget *budget, rf_footprint work) {
    return rf_budget_host_bytes(budget, work) <= budget->limit &&
           (!budget->has_device || rf_budget_device_bytes(budget, work) <= budget->device_limit);
}
