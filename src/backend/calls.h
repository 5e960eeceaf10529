/* The arguments of the calls in a back end's table. They have been checked before they get here, and arrays
   lie in the back end's memory. An array that is read by C-order index has been broadcast to its call's shape
   (see rf_array_broadcast). */
#pragma once

#include "base/array.h"
#include "base/range.h"
#include "base/store.h"
#include "geometry/geometry.h"
#include "objectives/observed.h"
#include "objectives/pose_terms.h"
#include "objectives/validate.h"

typedef struct rf_objective_call {
    rf_evaluation how;
    int64_t count;
    rf_observed observed;
    rf_array input;            /* the prediction or the optical depth */
    rf_array prediction, seed; /* optional outputs */
} rf_objective_call;

typedef struct rf_simulate_call {
    int64_t count;
    rf_array depth, counts;
    double photons;
    uint64_t seed, first_index; /* the noise of element i is that of the index first_index + i */
} rf_simulate_call;

/* Copies of a volume in the orders that a back end's rays read fastest. With them, calls on a volume that
   does not change need not copy it again. Each is made when it is first needed. */
typedef struct rf_volume_layouts {
    void *memory;    /* the back end's layout_bytes */
    bool is_made[3]; /* for rays along x, y and z */
} rf_volume_layouts;

/* A volume, and the views that look at it. */
typedef struct rf_scene {
    rf_grid grid;
    rf_geometry geometry;
    rf_array volume;            /* (z, y, x) */
    rf_volume_layouts *layouts; /* optional */

    /* For an aligned scan (projector/aligned.h): interpolate between slices by a quadratic B-spline. Its blur
       is the same at any offset, so a fit of vertical shifts is not drawn towards whole voxels, as it is by
       linear interpolation. */
    bool quadratic_slices;

    /* For a CPU's projection of a volume that is on disk. */
    int64_t ray_buffer_bytes; /* bytes that rays may take at a time; 0 if the volume is in memory */
    const rf_store
        *volume_on_disk; /* the voxels as (z, y, x) and again as (z, x, y), for long reads across any axis */

    /* For a rank's part of a scene. The geometry's rows start at `first_row` of a detector with
       `detector_rows`, and the volume is just the slices of `slab`. Zeros mean all. The bits are those of the
       whole scene, if a projection has the slices that its rays reach, and an adjoint the rows that reach its
       slices: see projector/reach.h. */
    int64_t first_row, detector_rows;
    rf_range slab;
    bool never_aligned; /* use the general projector, because other views of the scan need it */
} rf_scene;

/* The slices that the scene holds. */
static inline rf_range rf_scene_slab(const rf_scene *scene) {
    return scene->slab.count ? scene->slab : (rf_range){.first = 0, .count = scene->grid.shape[0]};
}

/* Some rows and slices of a scene. Operators need at least one of each, so an empty range becomes the first.
 */
static inline rf_scene rf_scene_band(rf_scene whole, rf_range rows, rf_range slices) {
    const rf_range first_alone = {.first = 0, .count = 1};
    if (rows.count == 0)
        rows = first_alone;
    rf_scene band = whole;
    band.first_row = rows.first;
    band.detector_rows = whole.geometry.rows;
    band.geometry.rows = rows.count;
    band.slab = slices.count ? slices : first_alone;
    return band;
}

/* The shape of the part of the volume that the scene holds. */
static inline void rf_scene_shape(const rf_scene *scene, int64_t shape[3]) {
    shape[0] = rf_scene_slab(scene).count;
    shape[1] = scene->grid.shape[1];
    shape[2] = scene->grid.shape[2];
}

static inline int64_t rf_scene_voxels(const rf_scene *scene) {
    return rf_size_mul(rf_scene_slab(scene).count, scene->grid.shape[1] * scene->grid.shape[2]);
}

/* The rays of one view, for the rows and slices that the scene holds. */
static inline void rf_scene_frame(const rf_scene *scene, int64_t view, const rf_trial_pose *trial,
                                  rf_ray_frame *frame) {
    rf_ray_frame_make(&scene->grid, &scene->geometry, view, trial, frame);
    if (scene->detector_rows)
        frame->centre_row = 0.5 * (double)(scene->detector_rows - 1) - (double)scene->first_row;
    const rf_range slab = rf_scene_slab(scene);
    frame->slab[0] = (double)slab.first;
    frame->slab[1] = (double)slab.count;
}

/* Several poses for one call, whose images are then (pose, view, row, column). */
typedef struct rf_trial_batch {
    const rf_trial_pose *trials;
    int count;
} rf_trial_batch;

static inline rf_trial_batch rf_batch_of_one(const rf_trial_pose *trial) {
    return (rf_trial_batch){.trials = trial, .count = 1};
}

typedef struct rf_project_call {
    const rf_scene *scene;
    rf_trial_pose trial;
    rf_trial_batch batch; /* optional, in place of that */
    bool ignores_faults;  /* so a device need not be waited for */
    rf_array images;
    rf_array derivative[RF_POSE_PARAMETERS]; /* of the images by the pose: all, or none */
} rf_project_call;

static inline rf_trial_batch rf_trials_of(const rf_project_call *call) {
    return call->batch.count ? call->batch : rf_batch_of_one(&call->trial);
}

/* Adds `scale` times the adjoint (the back-projection) to dense (z, y, x) sums. No sample may pass 2^31. The
   scene's volume is not used. */
typedef struct rf_adjoint_call {
    const rf_scene *scene;
    rf_trial_batch batch;
    rf_array images;
    double scale;
    int64_t *sums;
} rf_adjoint_call;

/* The fused pass of objectives/pose_terms.h, for several poses at once. */
typedef struct rf_pose_call {
    const rf_scene *scene;
    rf_loss_settings settings;
    const rf_observed *observed;
    const rf_trial_pose *trials;
    int trial_count;
    double (*sums)[RF_POSE_TERMS]; /* out, on the host: one row a trial */
    bool by_view;                  /* views are not summed, and the rows are (trial, view) */
} rf_pose_call;

/* Averages voxels into a dense, smaller volume. */
typedef struct rf_shrink_call {
    rf_array volume;
    int factor[3]; /* 1 or 2, along (z, y, x); an odd last voxel is averaged with the zero outside */
    rf_array smaller;
} rf_shrink_call;

/* Bins pixels as in objectives/binning.h, into dense arrays. */
typedef struct rf_bin_call {
    rf_loss_settings settings;
    rf_observed observed;
    int64_t views, rows, columns;
    int factor[2]; /* 1 or 2, along (row, column); an odd last pixel is dropped */
    rf_observed binned;
} rf_bin_call;

static inline int64_t rf_geometry_pixels(const rf_geometry *geometry) {
    return geometry->views * geometry->rows * geometry->columns;
}
