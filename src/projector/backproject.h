/* The backprojection of FBP, as map kernels. */
#pragma once

#include "numeric/site.h"

enum { RF_BACKPROJECTED_SLICES = 8 };

typedef struct rf_backproject_arguments {
    const float *filtered; /* (view, row, column) */
    float *pairs;          /* the same, with each pixel beside the one in the next row */
    /* For each view, 3 x 4 from a voxel (x, y, z, 1) to (column, row, 1) times its depth from the source. */
    const float *matrices;
    float *volume;
    int32_t views, rows, columns;
    int32_t size[3]; /* of the slab: (x, y, z) */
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

/* What a voxel's place across z decides, in a view whose detector is upright. */
typedef struct rf_shadow {
    vf nearness, weight, across;
    vi offset;
} rf_shadow;

RF_KERNEL vf rf_matrix_row(const float *m, vf x, float y, vf z) {
    return vf_fma(z, vf_set(m[2]), vf_fma(x, vf_set(m[0]), vf_set(fmaf(y, m[1], m[3]))));
}

RF_KERNEL rf_shadow rf_shadow_of(const rf_backproject_arguments *a, const float *matrix, vf x, float y,
                                 vf z) {
    const vf depth = rf_matrix_row(matrix + 8, x, y, z), zero = vf_set(0),
             nearness = vf_select(vf_lt(vf_set(1e-3F), depth), 1.0F / depth, zero),
             column =
                 vf_clamp(rf_matrix_row(matrix, x, y, z) * nearness, zero, vf_set((float)(a->columns - 2)));
    return (rf_shadow){nearness, nearness * nearness, vf_fraction(column),
                       2 * (vf_truncate(column) - a->first_row * a->columns)};
}

/* One view, for a few slices. All places come first, so that the loads overlap. */
RF_KERNEL void rf_backproject_view(const rf_backproject_arguments *a, int64_t view, vf x, float y,
                                   const vf *z, bool upright, vf *sums) {
    float matrix[12];
    RF_UNROLL
    for (int i = 0; i < 12; i++)
        matrix[i] = a->matrices[12 * view + i];
    const float *pairs = a->pairs + 2 * view * a->rows * a->columns;
    const vf first_row = vf_set((float)a->first_row), last_row = vf_set((float)a->last_row);
    int32_t offsets[RF_BACKPROJECTED_SLICES][RF_F_LANES];
    vf down[RF_BACKPROJECTED_SLICES];
    rf_shadow seen[RF_BACKPROJECTED_SLICES];
    RF_UNROLL
    for (int n = 0; n < RF_BACKPROJECTED_SLICES; n++) {
        seen[n] = upright && n ? seen[0] : rf_shadow_of(a, matrix, x, y, z[n]);
        const vf row =
            vf_clamp(rf_matrix_row(matrix + 4, x, y, z[n]) * seen[n].nearness, first_row, last_row);
        vi_store(offsets[n], vf_truncate(row) * (2 * a->columns) + seen[n].offset);
        down[n] = vf_fraction(row);
    }
    RF_IN_MEMORY(offsets);
    RF_IN_MEMORY(pairs);
    RF_UNROLL
    for (int n = 0; n < RF_BACKPROJECTED_SLICES; n++) {
        vf corner[4];
        vf_load_quads(pairs, offsets[n], corner);
        const vf low = vf_fma(seen[n].across, corner[2] - corner[0], corner[0]),
                 high = vf_fma(seen[n].across, corner[3] - corner[1], corner[1]);
        sums[n] = vf_fma(vf_fma(down[n], high - low, low), seen[n].weight, sums[n]);
    }
}

/* Over (runs of slices, y, x): adds the views in order. Past the detector's edge, its last pixel goes on. */
RF_KERNEL void rf_map_backproject(const rf_backproject_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const int64_t z = s.group * RF_BACKPROJECTED_SLICES, slice = (int64_t)a->size[0] * a->size[1];
    float *voxels = a->volume + z * slice + s.row * a->size[0] + s.column, lanes[RF_F_LANES];
    for (int i = 0; i < RF_F_LANES; i++)
        lanes[i] = (float)(s.column + i);
    const vf x = vf_load(lanes);
    vf sums[RF_BACKPROJECTED_SLICES], heights[RF_BACKPROJECTED_SLICES];
    RF_UNROLL
    for (int n = 0; n < RF_BACKPROJECTED_SLICES; n++) {
        sums[n] = z + n < a->size[2] ? vf_load_first(voxels + n * slice, s.count) : vf_set(0);
        heights[n] = vf_set((float)(a->first_slice + z + n));
    }
    for (int64_t view = 0; view < a->views; view++) {
        if (a->matrices[12 * view + 2] == 0 && a->matrices[12 * view + 10] == 0)
            rf_backproject_view(a, view, x, (float)s.row, heights, true, sums);
        else
            rf_backproject_view(a, view, x, (float)s.row, heights, false, sums);
    }
    RF_UNROLL
    for (int n = 0; n < RF_BACKPROJECTED_SLICES; n++)
        if (z + n < a->size[2])
            vf_store_first(voxels + n * slice, s.count, sums[n]);
}
