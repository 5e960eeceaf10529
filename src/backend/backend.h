/* The table behind which every back end stands. Arguments have been checked before they get here. Arrays that
   are walked by C-order index are flows (see rf_array_flow). */
#pragma once

#include "base/array.h"
#include "base/pool.h"
#include "objectives/validate.h"
#include "projector/geometry.h"
#include "projector/pose_terms.h"

/* The fields of rf_pixel, each broadcast over all pixels. Those left out read as 1; the dark as 0. */
typedef struct rf_observed {
    rf_array values, weights, mask, photons, dark;
} rf_observed;

typedef struct rf_objective_call {
    rf_evaluation how;
    int64_t count;
    rf_observed observed;
    rf_array input, prediction, seed;
} rf_objective_call;

typedef struct rf_simulate_call {
    int64_t count;
    rf_array depth, counts;
    double photons;
    uint64_t seed, first_index; /* the noise of element i is that of the index first_index + i */
} rf_simulate_call;

typedef struct rf_scene {
    rf_grid grid;
    rf_geometry geometry;
    rf_array volume; /* (z, y, x), not a flow */
} rf_scene;

typedef struct rf_project_call {
    const rf_scene *scene;
    rf_trial trial;
    rf_array images, derivative;
} rf_project_call;

typedef struct rf_pose_call {
    const rf_scene *scene;
    rf_model model;
    const rf_observed *observed;
    const rf_trial *trials;
    int trial_count;
    double (*sums)[RF_POSE_TERMS]; /* out: one row a trial */
} rf_pose_call;

/* Factors are 1 or 2. Outputs are dense. */
typedef struct rf_shrink_call {
    rf_array volume;
    int factor[3]; /* (z, y, x); an odd last voxel is averaged with the zero outside */
    rf_array smaller;
} rf_shrink_call;

typedef struct rf_bin_call {
    rf_model model;
    const rf_observed *observed;
    int64_t views, rows, columns;
    int factor[2]; /* (row, column); an odd last pixel is dropped */
    const rf_observed *binned;
} rf_bin_call;

typedef struct rf_backend {
    const char *name;
    /* Returns false when it is out of memory. */
    bool (*objective)(rf_pool *pool, const rf_objective_call *call, rf_objective_result *result);
    /* The faults are means that U32 counts cannot follow. */
    rf_faults (*simulate)(rf_pool *pool, const rf_simulate_call *call);
    /* The size of `work` for the two calls after it. */
    int64_t (*work_bytes)(const rf_grid *grid, const rf_geometry *geometry, int trial_count);
    /* The faults are pixels that are not finite. */
    rf_faults (*project)(rf_pool *pool, void *work, const rf_project_call *call);
    void (*pose_pass)(rf_pool *pool, void *work, const rf_pose_call *call);
    void (*shrink)(rf_pool *pool, const rf_shrink_call *call);
    void (*bin)(rf_pool *pool, const rf_bin_call *call);
} rf_backend;

struct rf_context {
    const rf_backend *backend;
    rf_pool *pool;
    int threads;
};

/* The index-th back end that can run here, slowest first, or NULL past the last. */
const rf_backend *rf_backend_available(int index);

static inline int64_t rf_geometry_pixels(const rf_geometry *geometry) {
    return geometry->views * geometry->rows * geometry->columns;
}
