/* Map kernels that sample one grid from another: a pyramid's step up, and the backprojection of FBP. */
#pragma once

#include "numeric/site.h"

/* Over the finer (z, y, x): linear interpolation between two grids with one centre. */
typedef struct rf_enlarge_arguments {
    const float *coarse;
    float *fine;
    int64_t coarse_shape[3], fine_shape[3];
    double step[3];                   /* in coarse voxels, for one fine one */
    int64_t coarse_first, fine_first; /* the slices at which the two start */
} rf_enlarge_arguments;

/* Where a fine voxel lies among the coarse ones. */
RF_INLINE double rf_enlarged_from(const rf_enlarge_arguments *a, int axis, int64_t place) {
    return ((double)place - 0.5 * (double)(a->fine_shape[axis] - 1)) * a->step[axis] +
           0.5 * (double)(a->coarse_shape[axis] - 1);
}

RF_KERNEL void rf_map_enlarge(const rf_enlarge_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const int64_t place[3] = {a->fine_first + s.group, s.row, s.column}, *n = a->coarse_shape;
    int64_t low[3];
    double part[3], sum = 0;
    RF_UNROLL
    for (int i = 0; i < 3; i++) {
        const double last = (double)(n[i] - 1), at = rf_enlarged_from(a, i, place[i]);
        low[i] = rf_min(rf_max((int64_t)at, 0), n[i] - 1);
        part[i] = at > 0 && at < last ? at - (double)low[i] : 0;
    }
    RF_UNROLL
    for (int corner = 0; corner < 8; corner++) {
        const int z = corner >> 2, y = corner >> 1 & 1, x = corner & 1;
        const double weight =
            (z ? part[0] : 1 - part[0]) * (y ? part[1] : 1 - part[1]) * (x ? part[2] : 1 - part[2]);
        if (weight > 0)
            sum +=
                weight * a->coarse[((low[0] + z - a->coarse_first) * n[1] + low[1] + y) * n[2] + low[2] + x];
    }
    a->fine[s.index] = (float)sum;
}

typedef struct rf_backproject_arguments {
    const float *filtered; /* (view, row, column) */
    float *pairs;          /* the same, with each pixel beside the one in the next row */
    /* For each view, 3 x 4 from a voxel (x, y, z, 1) to (column, row, 1) times its depth from the source. */
    const float *matrices;
    float *volume;
    int32_t views, rows, columns;
    int32_t first_row, last_row,
        first_slice; /* where these rows lie on the detector, and the slab in the volume */
} rf_backproject_arguments;

/* Over (view, row, column). The last row is its own next one. */
RF_KERNEL void rf_map_pair_rows(const rf_backproject_arguments *a, rf_site s, int width, vd *terms) {
    (void)terms;
    const int64_t next = s.row + 1 < a->rows ? a->columns : 0;
    for (int64_t i = s.index; i < s.index + width && i < s.index + s.count; i++) {
        a->pairs[2 * i] = a->filtered[i];
        a->pairs[2 * i + 1] = a->filtered[i + next];
    }
}

/* Over (z, y, x): adds the views in order. Past the detector's edge, its last pixel goes on. */
RF_KERNEL void rf_map_backproject(const rf_backproject_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    float lanes[RF_F_LANES];
    for (int i = 0; i < RF_F_LANES; i++)
        lanes[i] = (float)(s.column + i);
    const vf x = vf_load(lanes), zero = vf_set(0), first_row = vf_set((float)a->first_row),
             last_row = vf_set((float)a->last_row), last_column = vf_set((float)(a->columns - 2));
    for (int i = 0; i < RF_F_LANES; i++)
        lanes[i] = i < s.count ? a->volume[s.index + i] : 0;
    vf sum = vf_load(lanes);
    for (int64_t view = 0; view < a->views; view++) {
        vf at[3], corner[4];
        RF_UNROLL
        for (long i = 0; i < 3; i++) {
            const float *m = a->matrices + 12 * view + 4 * i;
            at[i] =
                vf_fma(x, vf_set(m[0]),
                       vf_set(fmaf((float)s.row, m[1], fmaf((float)(s.group + a->first_slice), m[2], m[3]))));
        }
        const vf nearness = vf_select(vf_lt(vf_set(1e-3F), at[2]), 1.0F / at[2], zero);
        const vf column = vf_clamp(at[0] * nearness, zero, last_column),
                 row = vf_clamp(at[1] * nearness, first_row, last_row);
        int32_t offsets[RF_F_LANES];
        vi_store(offsets, 2 * ((vf_truncate(row) - a->first_row) * a->columns + vf_truncate(column)));
        vf_load_quads(a->pairs + 2 * view * a->rows * a->columns, offsets, corner);
        const vf across = vf_fraction(column), low = vf_fma(across, corner[2] - corner[0], corner[0]);
        const vf high = vf_fma(across, corner[3] - corner[1], corner[1]);
        sum = vf_fma(vf_fma(vf_fraction(row), high - low, low), nearness * nearness, sum);
    }
    vf_store(lanes, sum);
    for (int i = 0; i < RF_F_LANES && i < s.count; i++)
        a->volume[s.index + i] = lanes[i];
}
