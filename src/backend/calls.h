/* What back ends are asked to do. Arguments have been checked before they get here, and arrays lie in the
   back end's memory. Arrays that are walked by C-order index are flows (see rf_array_flow). */
#pragma once

#include "base/array.h"
#include "objectives/validate.h"
#include "projector/geometry.h"
#include "projector/pose_terms.h"

/* The fields of rf_pixel, each broadcast over all pixels. Those left out read as 1; the dark as 0. */
typedef struct rf_observed {
    rf_array values, weights, mask, photons, dark;
} rf_observed;

RF_KERNEL double rf_value_or(const rf_array *array, int64_t index, double otherwise) {
    return rf_array_given(array) ? rf_array_value(array, index) : otherwise;
}

RF_KERNEL rf_pixel rf_observed_pixel(const rf_observed *o, int64_t index) {
    return (rf_pixel){vd_set(rf_array_value(&o->values, index)), vd_set(rf_value_or(&o->weights, index, 1)),
                      vd_set(rf_value_or(&o->mask, index, 1)), vd_set(rf_value_or(&o->photons, index, 1)),
                      vd_set(rf_value_or(&o->dark, index, 0))};
}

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
    rf_array images, derivative[6]; /* all six, or none */
} rf_project_call;

typedef struct rf_pose_call {
    const rf_scene *scene;
    rf_model model;
    const rf_observed *observed;
    const rf_trial *trials;
    int trial_count;
    double (*sums)[RF_POSE_TERMS]; /* out, on the host: one row a trial */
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
