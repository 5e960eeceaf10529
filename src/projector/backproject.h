/* Voxel-driven backprojection with bilinear interpolation, as map kernels: the last step of FBP and of FDK
   (Feldkamp, Davis and Kress, 1984). */
#pragma once

#include "numeric/site.h"

/* The slices that one site takes together. The sites run through square patches of voxels, whose shadows in a
   whole batch of views stay in the cache, however wide the detector is. */
enum { RF_BACKPROJECTED_SLICES = 8, RF_PATCH_SIDE = 16 };
/* A fan scan or a preview has only so many. */
enum { RF_FEW_SLICES = 2 };
/* The axis has the depth 1. A voxel nearer to the source than this gets nothing, as its weight has no bound.
 */
#define RF_LEAST_DEPTH 1e-3F

typedef struct rf_backproject_arguments {
    const float *filtered; /* (view, row, column) */
    float *pairs;          /* the same, with each pixel beside the one in the next row */
    /* For each view, 3 x 4 from a voxel (x, y, z, 1) to (column, row, 1) times its depth from the source. */
    const float *matrices;
    float *volume;
    int32_t views, rows, columns;
    int32_t size[3];     /* of the slab: (x, y, z) */
    int32_t first_row;   /* where these rows lie on the detector */
    int32_t first_slice; /* where the slab lies in the volume */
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

/* A voxel's column and weight. They do not depend on z if the detector is upright. */
typedef struct rf_column_sample {
    vf magnification; /* over that at the axis */
    vf weight;
    vf column_fraction;
    vi offset; /* in `pairs` */
} rf_column_sample;

RF_KERNEL vf rf_matrix_row(const float *m, vf x, float y, vf z) {
    return vf_fma(z, vf_set(m[2]), vf_fma(x, vf_set(m[0]), vf_set(fmaf(y, m[1], m[3]))));
}

RF_KERNEL rf_column_sample rf_column_sample_of(const rf_backproject_arguments *a, const float *matrix, vf x,
                                               float y, vf z) {
    const vf depth = rf_matrix_row(matrix + 8, x, y, z);
    const vf zero = vf_set(0);
    const vf magnification = vf_select(vf_lt(vf_set(RF_LEAST_DEPTH), depth), 1.0F / depth, zero);
    const vf column =
        vf_clamp(rf_matrix_row(matrix, x, y, z) * magnification, zero, vf_set((float)(a->columns - 2)));
    return (rf_column_sample){.magnification = magnification,
                              .weight = magnification * magnification,
                              .column_fraction = vf_fraction(column),
                              .offset = 2 * (vf_truncate(column) - a->first_row * a->columns)};
}

/* One view, for a few slices. All offsets come first, so that the loads overlap. */
RF_KERNEL void rf_backproject_view(const rf_backproject_arguments *a, int64_t view, vf x, float y,
                                   const vf *z, int slices, bool upright, vf *sums) {
    float matrix[12];
    RF_UNROLL
    for (int i = 0; i < 12; i++)
        matrix[i] = a->matrices[12 * view + i];
    const float *pairs = a->pairs + 2 * view * a->rows * a->columns;
    const vf first_row = vf_set((float)a->first_row), last_row = vf_set((float)(a->first_row + a->rows - 1));
    int32_t offsets[RF_BACKPROJECTED_SLICES][RF_F_LANES];
    vf row_fraction[RF_BACKPROJECTED_SLICES];
    rf_column_sample samples[RF_BACKPROJECTED_SLICES];
    RF_UNROLL
    for (int n = 0; n < slices; n++) {
        samples[n] = upright && n ? samples[0] : rf_column_sample_of(a, matrix, x, y, z[n]);
        const vf row =
            vf_clamp(rf_matrix_row(matrix + 4, x, y, z[n]) * samples[n].magnification, first_row, last_row);
        vi_store(offsets[n], vf_truncate(row) * (2 * a->columns) + samples[n].offset);
        row_fraction[n] = vf_fraction(row);
    }
    RF_IN_MEMORY(offsets);
    RF_IN_MEMORY(pairs);
    RF_UNROLL
    for (int n = 0; n < slices; n++) {
        vf corner[4];
        vf_load_quads(pairs, offsets[n], corner);
        const vf low = vf_fma(samples[n].column_fraction, corner[2] - corner[0], corner[0]),
                 high = vf_fma(samples[n].column_fraction, corner[3] - corner[1], corner[1]);
        sums[n] = vf_fma(vf_fma(row_fraction[n], high - low, low), samples[n].weight, sums[n]);
    }
}

/* Over (runs of slices, patch and y within it, x within it): adds the views in order. Past the detector's
 * edge, its last pixel is repeated.
 */
RF_KERNEL void rf_map_backproject(const rf_backproject_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    (void)terms;
    const int64_t z = s.group * RF_BACKPROJECTED_SLICES;
    const int64_t slice = (int64_t)a->size[0] * a->size[1];
    const uint32_t patch = (uint32_t)(s.row / RF_PATCH_SIDE),
                   across = (uint32_t)rf_ceil_div(a->size[0], RF_PATCH_SIDE);
    s.row = (int64_t)(patch / across) * RF_PATCH_SIDE + s.row % RF_PATCH_SIDE;
    s.column += (int64_t)(patch % across) * RF_PATCH_SIDE;
    s.count = (int)rf_min(s.count, a->size[0] - s.column);
    if (s.row >= a->size[1] || s.count <= 0)
        return;
    float *voxels = a->volume + z * slice + s.row * a->size[0] + s.column;
    const vf x = vf_lane_numbers() + (float)s.column;
    vf sums[RF_BACKPROJECTED_SLICES], heights[RF_BACKPROJECTED_SLICES];
    RF_UNROLL
    for (int n = 0; n < RF_BACKPROJECTED_SLICES; n++) {
        sums[n] = z + n < a->size[2] ? vf_load_first(voxels + n * slice, s.count) : vf_set(0);
        heights[n] = vf_set((float)(a->first_slice + z + n));
    }
    for (int64_t view = 0; view < a->views; view++) {
        const bool upright = a->matrices[12 * view + 2] == 0 && a->matrices[12 * view + 10] == 0;
        if (a->size[2] - z <= RF_FEW_SLICES)
            rf_backproject_view(a, view, x, (float)s.row, heights, RF_FEW_SLICES, false, sums);
        else if (upright)
            rf_backproject_view(a, view, x, (float)s.row, heights, RF_BACKPROJECTED_SLICES, true, sums);
        else
            rf_backproject_view(a, view, x, (float)s.row, heights, RF_BACKPROJECTED_SLICES, false, sums);
    }
    RF_UNROLL
    for (int n = 0; n < RF_BACKPROJECTED_SLICES; n++)
        if (z + n < a->size[2])
            vf_store_first(voxels + n * slice, s.count, sums[n]);
}
