/* The adjoint for an aligned scan. It gathers with the forward weights, voxel by voxel, in the order of the
 * views.
 */
#pragma once

#include "projector/aligned.h"

/* A site's voxels are a square of this side. */
enum { RF_VOXEL_BLOCK = 4 };

RF_KERNEL float *rf_seed_lines(const rf_aligned_arguments *a, int64_t view, int64_t chunk) {
    return a->slices + (view * a->chunks + chunk) * (a->columns + 2) * RF_CHUNK_SLICES;
}

/* Over (view, padded z, column): the adjoint of slices_to_rows. */
RF_KERNEL void rf_map_rows_to_slices(const rf_aligned_arguments *a, rf_site s, int width, vd *terms) {
    (void)terms;
    const rf_aligned_view *view = &a->views[s.group];
    const double slice = (double)(a->first_slice + s.row);
    const double nearest = (slice - view->z_first) / view->z_step - a->first_row;
    const double reach = 1.5 / fabs(view->z_step); /* of the wider spline, in rows */
    const double rows = (double)a->rows;
    const double low = nearest - reach, high = nearest + reach + 1;
    vd sum = vd_set(0);
    int64_t first_row = 0;
    if (low > 0)
        first_row = low < rows ? (int64_t)low : a->rows;
    for (int64_t row = first_row; (double)row < high && row < a->rows; row++) {
        double slope;
        const double weight = rf_slice_weight(
            a->even_blur, view->z_first + (double)(a->first_row + row) * view->z_step - slice, &slope);
        if (weight > 0)
            sum = vd_fma(vd_set(weight),
                         rf_broadcast_load(
                             &a->images, ((a->first_view + s.group) * a->rows + row) * a->columns + s.column,
                             s.count, 0),
                         sum);
    }
    float lanes[RF_D_LANES];
    float *to = rf_seed_lines(a, s.group, s.row / RF_CHUNK_SLICES) + (s.column + 1) * RF_CHUNK_SLICES +
                s.row % RF_CHUNK_SLICES;
    vd_store_floats(lanes, view->length * sum);
    for (long i = 0; i < width && i < s.count; i++)
        to[i * RF_CHUNK_SLICES] = lanes[i];
    /* The columns past the ends hold -0: adding it changes no sum, not even a zero's sign. */
    if (s.column == 0)
        to[-RF_CHUNK_SLICES] = to[a->columns * RF_CHUNK_SLICES] = -0.0F;
}

/* For each of a site's voxels, a column of one view and its weight: one tap of the interpolation. */
typedef struct rf_tap {
    float weights[RF_SITE_LINES];
    int32_t offsets[RF_SITE_LINES];
    const float *lines;
} rf_tap;

/* A few voxels at a time, whose sums fill the registers. */
RF_KERNEL void rf_add_taps(const rf_tap *taps, int count, float (*voxels)[RF_SITE_LINES], int side) {
    enum { REGISTER_VOXELS = RF_F_LANES < 4 ? 1 : RF_F_LANES / 2 };
    for (int first = 0; first < side; first += REGISTER_VOXELS) {
        vf sum[REGISTER_VOXELS][RF_CHUNK_SLICES / RF_F_LANES];
        for (int n = 0; n < REGISTER_VOXELS; n++)
            for (long i = 0; i < side / RF_F_LANES; i++)
                sum[n][i] = vf_load(voxels[first + n] + i * RF_F_LANES);
        for (const rf_tap *tap = taps; tap < taps + count; tap++) {
            RF_UNROLL
            for (int n = 0; n < REGISTER_VOXELS; n++) {
                const float *line = tap->lines + tap->offsets[first + n];
                RF_UNROLL
                for (long i = 0; i < side / RF_F_LANES; i++)
                    sum[n][i] =
                        vf_fma(vf_set(tap->weights[first + n]), vf_load(line + i * RF_F_LANES), sum[n][i]);
            }
        }
        for (int n = 0; n < REGISTER_VOXELS; n++)
            for (long i = 0; i < side / RF_F_LANES; i++)
                vf_store(voxels[first + n] + i * RF_F_LANES, sum[n][i]);
    }
}

/* Over (chunk, block of 4 x 4 voxels, voxel and depth): adds the batch's views to the stack. */
RF_KERNEL void rf_map_smear(const rf_aligned_arguments *a, rf_site s, int width, vd *terms) {
    (void)terms;
    const int side = rf_site_side(width);
    const int32_t blocks = (int32_t)rf_ceil_div(a->size[0], RF_VOXEL_BLOCK);
    const int32_t corner[2] = {(int32_t)s.row % blocks * RF_VOXEL_BLOCK,
                               (int32_t)s.row / blocks * RF_VOXEL_BLOCK};
    float plane_k[2][RF_SITE_LINES], plane_u[2][RF_SITE_LINES]; /* for either main axis */
    float *targets[RF_SITE_LINES];                              /* NULL outside the volume */
    float voxels[RF_SITE_LINES][RF_SITE_LINES];
    for (int n = 0; n < side; n++) {
        const int32_t voxel = (int32_t)s.column / RF_CHUNK_SLICES + n;
        const int32_t at[2] = {corner[0] + voxel % RF_VOXEL_BLOCK, corner[1] + voxel / RF_VOXEL_BLOCK};
        for (int axis = 0; axis < 2; axis++) {
            plane_k[axis][n] = rf_plane_coordinate(at[axis], (int32_t)a->size[axis]);
            plane_u[axis][n] = (float)(at[1 - axis] + RF_BORDER);
        }
        targets[n] = rf_stack_at(a, s.group, rf_min(at[1], a->size[1]), rf_min(at[0], a->size[0])) +
                     s.column % RF_CHUNK_SLICES;
        RF_COPY(float, voxels[n], targets[n], side);
        targets[n] = at[0] < a->size[0] && at[1] < a->size[1] ? targets[n] : NULL;
    }
    const float columns = (float)a->columns;
    const float middle = 0.5F * (columns - 1);
    rf_tap taps[2 * RF_SITE_LINES - 1];
    int count = 0;
    for (int64_t number = 0; number < a->view_count; number++) {
        const rf_aligned_view view = a->views[number];
        const vf reach = vf_set((float)view.taps);
        const vf du = vf_set(view.du);
        vf first[RF_CHUNK_SLICES / RF_F_LANES]; /* the first column that can reach each voxel */
        for (long i = 0; i < side; i += RF_F_LANES) {
            const vf gap = vf_load(plane_u[view.along_y] + i) -
                           vf_fma(vf_load(plane_k[view.along_y] + i), du, vf_set(view.u_middle));
            /* Adding `reach` makes it positive, so that dropping the fraction rounds down. */
            const vf shifted =
                vf_clamp(vf_fma(gap, vf_set(view.per_u_step), vf_set(middle + 1)) - fabsf(view.per_u_step),
                         -reach, vf_set(columns)) +
                reach;
            first[i / RF_F_LANES] = (shifted - vf_fraction(shifted)) - reach;
        }
        for (int32_t n = 0; n < view.taps; n++) {
            rf_tap *tap = &taps[count];
            tap->lines = rf_seed_lines(a, number, s.group) + RF_CHUNK_SLICES + s.column % RF_CHUNK_SLICES;
            for (long i = 0; i < side; i += RF_F_LANES) {
                const vf column = vf_clamp(first[i / RF_F_LANES] + (float)n, vf_set(-1), vf_set(columns));
                const vf gap =
                    vf_fma(vf_load(plane_k[view.along_y] + i), du, rf_aligned_start(a, &view, column)) -
                    vf_load(plane_u[view.along_y] + i);
                vf_store(tap->weights + i, vf_max(1.0F - vf_max(gap, -gap), vf_set(0)));
                vi_store(tap->offsets + i, vf_truncate(column) * (int32_t)RF_CHUNK_SLICES);
            }
            if (++count == 2 * side - 1) {
                rf_add_taps(taps, count, voxels, side);
                count = 0;
            }
        }
    }
    rf_add_taps(taps, count, voxels, side);
    for (int n = 0; n < side; n++)
        if (targets[n])
            RF_COPY(float, targets[n], voxels[n], side);
}
