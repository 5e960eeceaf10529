/* What back ends are asked to do. Arguments have been checked before they get here, and arrays lie in the
   back end's memory. Arrays that are walked by C-order index are flows (see rf_array_flow). */
#pragma once

#include "base/array.h"
#include "base/store.h"
#include "objectives/observed.h"
#include "objectives/validate.h"
#include "projector/geometry.h"
#include "projector/pose_terms.h"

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
    /* For an aligned scan: interpolate between slices by a quadratic B-spline. Its blur is the same at any
       offset, so a fit of vertical shifts is not drawn towards whole voxels, as it is by the linear one. */
    bool even_blur;
    /* For a CPU's projection of a volume that is not in memory: the bytes that rays may take at a time, and
     * the voxels as (z, y, x) and then again as (z, x, y), so that planes across any axis lie in long runs.
     */
    int64_t room;
    const rf_store *stored;
} rf_scene;

typedef struct rf_project_call {
    const rf_scene *scene;
    rf_trial trial;
    rf_array images, derivative[6]; /* all six, or none */
} rf_project_call;

/* Adds `scale` times the adjoint to dense (z, y, x) sums. No sample may pass 2^31. The scene's volume is not
 * used. */
typedef struct rf_adjoint_call {
    const rf_scene *scene;
    rf_trial trial;
    rf_array images;
    double scale;
    int64_t *sums;
} rf_adjoint_call;

typedef struct rf_pose_call {
    const rf_scene *scene;
    rf_model model;
    const rf_observed *observed;
    const rf_trial *trials;
    int trial_count;
    double (*sums)[RF_POSE_TERMS]; /* out, on the host: one row a trial */
    bool by_view;                  /* the last tree is left out, and the rows are (trial, view) */
} rf_pose_call;

/* Factors are 1 or 2. Outputs are dense. */
typedef struct rf_shrink_call {
    rf_array volume;
    int factor[3]; /* (z, y, x); an odd last voxel is averaged with the zero outside */
    rf_array smaller;
} rf_shrink_call;

typedef struct rf_bin_call {
    rf_model model;
    rf_observed observed;
    int64_t views, rows, columns;
    int factor[2]; /* (row, column); an odd last pixel is dropped */
    rf_observed binned;
} rf_bin_call;

static inline int64_t rf_geometry_pixels(const rf_geometry *geometry) {
    return geometry->views * geometry->rows * geometry->columns;
}
