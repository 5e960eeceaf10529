/* A slab is a few planes across one axis, copied into the layout that rays read fastest: small enough for the
   cache, with the border of zeros written out, and with each voxel beside the one at the next v, so that one
   16-byte load fetches a sample's four corners. One inner loop then serves all three axes and any strides,
   with no gather instruction, and no copy of the whole volume. */
#pragma once

#include "backend/backend.h"

#define rf_slab_fill RF_LANE_SYMBOL(rf_slab_fill)
#define rf_slab_is_empty RF_LANE_SYMBOL(rf_slab_is_empty)

/* Bounds on positions along u and v. */
typedef struct rf_plane_box {
    float low[2], high[2];
} rf_plane_box;

typedef struct rf_slab {
    int axis; /* 0, 1, 2 for x, y, z */
    int32_t first_plane, end_plane;
    int32_t skipped[2]; /* the planes, and the rows along v, that come before the volume's data */
    rf_plane_box box;   /* of the positions that will be sampled */

    /* Set by rf_slab_fit_box. */
    int32_t corner[2]; /* the first column and row */
    int32_t columns, rows;
    int32_t row_pitch; /* in floats */

    /* Set by rf_slab_fill. The corners at (u, v) are at plane + 2 (u - corner[0]) + row_pitch (v -
     * corner[1]). */
    float *data;
    int64_t plane_pitch;
} rf_slab;

/* The voxels along k, u and v. */
static inline void rf_axis_sizes(const int64_t shape[3], int axis, int64_t size[3]) {
    size[0] = shape[2 - axis];
    size[1] = shape[axis == 0 ? 1 : 2];
    size[2] = shape[axis == 2 ? 1 : 0];
}

/* Rows and planes take an odd number of cache lines, so that they spread over all of the cache's sets. */
static inline int64_t rf_slab_row_floats(int64_t columns) {
    return 16 * (rf_ceil_div(columns + 8, 8) | 1);
}
static inline int64_t rf_slab_plane_floats(int64_t columns, int64_t rows) {
    return rf_slab_row_floats(columns) * (rows | 1);
}

/* An empty slab before the first one along an axis. Gives the sizes of what is held, along k, u and v. */
static inline rf_slab rf_slab_start(const rf_scene *scene, int axis, int64_t size[3]) {
    int64_t shape[3];
    rf_scene_shape(scene, shape);
    rf_axis_sizes(shape, axis, size);
    const int32_t z = (int32_t)rf_scene_slab(scene).first;
    const int32_t plane = axis == 2 ? z : 0;
    return (rf_slab){.axis = axis, .first_plane = plane, .end_plane = plane, .skipped = {plane, z - plane}};
}

/* Moves on to at most so many of the next planes; false when there are none. */
static inline bool rf_slab_next(rf_slab *slab, const int64_t size[3], int64_t planes) {
    slab->first_plane = slab->end_plane;
    slab->end_plane = (int32_t)rf_min(slab->first_plane + planes, slab->skipped[0] + size[0]);
    return slab->end_plane > slab->first_plane;
}

/* Chooses the rows and columns that hold the corners of every position in the box. */
static inline void rf_slab_fit_box(rf_slab *slab) {
    slab->corner[0] = (int32_t)slab->box.low[0];
    slab->corner[1] = (int32_t)slab->box.low[1];
    slab->columns = (int32_t)slab->box.high[0] + 2 - slab->corner[0];
    slab->rows = (int32_t)slab->box.high[1] + 1 - slab->corner[1];
    slab->row_pitch = (int32_t)rf_slab_row_floats(slab->columns);
}

/* Where a slab starts in its buffer, so that the volume's part starts on a cache line. */
static inline float *rf_slab_data(float *buffer, int64_t border_columns) {
    return buffer + (border_columns ? 16 - 2 * border_columns : 0);
}

/* The data of `volume` start at the plane `skipped`. */
void rf_slab_fill(const rf_array *volume, int32_t skipped, float *buffer, rf_slab *slab);

/* Whether every sample within a part of a filled slab's box is zero. */
bool rf_slab_is_empty(const rf_slab *slab, const rf_plane_box *box);
