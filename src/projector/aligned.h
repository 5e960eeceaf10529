/* Joseph's method for an aligned scan: a parallel beam whose rays and rows lie across the volume's z axis.
   All slices then share their weights, so the lanes run along z, and nothing is gathered. The adjoint
   collects the same weights voxel by voxel, in the order of the views. These are map kernels.

   A stack is the volume as (z / depth, y, x, z % depth), with a border of zeros in x and y. */
#pragma once

#include "numeric/site.h"
#include "projector/joseph.h"

/* The ray of column c meets plane k at (c - middle) u_step + u_middle + k du, counted from the border's
   corner. Row r lies at z_first + r z_step. */
typedef struct rf_aligned_view {
    double z_first, z_step, length;
    float u_middle, u_step, per_u_step, du;
    int32_t along_y, taps; /* `taps` columns can reach one voxel */
} rf_aligned_view;

enum { RF_SLICE_VALUE, RF_SLICE_U, RF_SLICE_KU, RF_SLICE_K_VALUE, RF_SLICE_SUMS, RF_MOST_DEPTH = 64 };
enum { RF_RESTACKED = 16, RF_FANNED_VIEWS = 4 };

typedef struct rf_aligned_arguments {
    rf_array volume, images, derivative[6]; /* flows */
    const rf_aligned_view *views;           /* of this batch */
    const rf_frame *frames;
    /* Going forward, (view, sum, z, pitch); going back, (view, chunk, column, depth). */
    float *stack, *slices;
    int64_t size[3], first_view, view_count, rows, columns, pitch; /* `size` is (x, y, z) */
    int32_t depth, chunks, sums;
    int32_t first_chunk;            /* of the stack that is summed */
    int32_t first_row, first_slice; /* of the whole scene; `rows` and `size` are of what is held */
    bool even_blur;                 /* see rf_scene */
} rf_aligned_arguments;

RF_KERNEL float *rf_stack_at(const rf_aligned_arguments *a, int64_t chunk, int64_t y, int64_t x) {
    return a->stack +
           ((chunk * (a->size[1] + 2L * RF_BORDER) + y + RF_BORDER) * (a->size[0] + 2L * RF_BORDER) + x +
            RF_BORDER) *
               a->depth;
}

/* Over (run of slices, y and run of x, slice): from the volume to a zeroed stack, or back. A run is a cache
 * line. */
RF_KERNEL void rf_restack(const rf_aligned_arguments *a, rf_site s, bool back) {
    const int32_t runs = (int32_t)rf_ceil_div(a->size[0], RF_RESTACKED), y = (int32_t)s.row / runs,
                  x = (int32_t)s.row % runs * RF_RESTACKED, z = (int32_t)(s.group * RF_RESTACKED + s.column);
    const int64_t count = rf_min(RF_RESTACKED, a->size[0] - x), depth = a->depth,
                  stride = a->volume.strides[a->volume.rank - 1];
    float *at = rf_stack_at(a, z / a->depth, y, x) + z % a->depth;
    for (int64_t n = 0; n < s.count && z + n < a->size[2]; n++, at++) {
        char *row = rf_array_at(&a->volume, ((z + n) * a->size[1] + y) * a->size[0] + x);
        if (back && a->volume.type != RF_F32)
            for (int64_t i = 0; i < count; i++)
                rf_store_value(row + i * stride, a->volume.type, at[i * depth]);
        else
            for (int64_t i = 0; i < count; i++)
                memcpy(back ? (void *)(row + i * stride) : &at[i * depth],
                       back ? (void *)&at[i * depth] : row + i * stride, sizeof(float));
    }
}

RF_KERNEL void rf_map_stack(const rf_aligned_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    rf_restack(a, s, false);
}

RF_KERNEL void rf_map_unstack(const rf_aligned_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    rf_restack(a, s, true);
}

RF_KERNEL float rf_aligned_start(const rf_aligned_arguments *a, const rf_aligned_view *view, int32_t column) {
    return fmaf((float)column - 0.5F * (float)(a->columns - 1), view->u_step, view->u_middle);
}

/* Over (chunk, view and column, depth): one ray through `width` slices. */
RF_KERNEL void rf_slice_sums(const rf_aligned_arguments *a, rf_site s, int width, int sums) {
    /* One column of a few views in turn, as those rays lie close together. */
    const int32_t fan = RF_FANNED_VIEWS * (int32_t)a->columns,
                  first_view = (int32_t)s.row / fan * RF_FANNED_VIEWS,
                  views = (int32_t)rf_min(RF_FANNED_VIEWS, a->view_count - first_view),
                  number = first_view + (int32_t)s.row % fan % views, column = (int32_t)s.row % fan / views;
    const rf_aligned_view view = a->views[number];
    const int64_t down = (a->size[0] + 2L * RF_BORDER) * a->depth;
    const int64_t per_plane = view.along_y ? down : a->depth, per_u = view.along_y ? a->depth : down;
    const int32_t planes = (int32_t)a->size[view.along_y];
    const float start = rf_aligned_start(a, &view, column),
                last = (float)(a->size[!view.along_y] + RF_BORDER);
    const float *plane = rf_stack_at(a, s.group, 0, 0) + s.column - RF_BORDER * per_u;
    vf sum[RF_SLICE_SUMS][RF_MOST_DEPTH / RF_F_LANES];
    for (int n = 0; n < sums; n++)
        for (int i = 0; i < width / RF_F_LANES; i++)
            sum[n][i] = vf_set(0);
    float k = rf_plane_coordinate(0, planes);
    for (int32_t count = 0; count < planes; count++, plane += per_plane, k += 1.0F) {
        const float u = fmaf(k, view.du, start);
        if (!(u >= 1 && u < last))
            continue;
        const float *low = plane + (int32_t)u * per_u;
        const vf fraction = vf_set(u - (float)(int32_t)u);
        RF_UNROLL
        for (long i = 0; i < width / RF_F_LANES; i++) {
            const vf first = vf_load(low + i * RF_F_LANES),
                     slope = vf_load(low + per_u + i * RF_F_LANES) - first;
            const vf f = vf_fma(fraction, slope, first);
            sum[RF_SLICE_VALUE][i] += f;
            if (sums > 1) {
                sum[RF_SLICE_U][i] += slope;
                sum[RF_SLICE_KU][i] = vf_fma(vf_set(k), slope, sum[RF_SLICE_KU][i]);
                sum[RF_SLICE_K_VALUE][i] = vf_fma(vf_set(k), f, sum[RF_SLICE_K_VALUE][i]);
            }
        }
    }
    const int64_t z = (a->first_chunk + s.group) * a->depth + s.column, count = rf_min(width, a->size[2] - z);
    for (int n = 0; n < sums; n++) {
        float values[RF_MOST_DEPTH],
            *to = a->slices + (((int64_t)number * sums + n) * a->size[2] + z) * a->pitch + column;
        for (long i = 0; i < width / RF_F_LANES; i++)
            vf_store(values + i * RF_F_LANES, sum[n][i]);
        for (int64_t i = 0; i < width && i < count; i++)
            to[i * a->pitch] = values[i];
    }
}

RF_KERNEL void rf_map_slice_sums(const rf_aligned_arguments *a, rf_site s, int width, vd *terms) {
    (void)terms;
    if (a->sums > 1)
        rf_slice_sums(a, s, width, RF_SLICE_SUMS);
    else
        rf_slice_sums(a, s, width, 1);
}

/* The weight of a slice at this distance below a row, and its derivative: a linear or a quadratic B-spline.
 */
RF_KERNEL double rf_slice_weight(bool even_blur, double distance, double *slope) {
    const double size = fabs(distance), sign = distance < 0 ? 1 : -1, left = (even_blur ? 1.5 : 1) - size;
    if (!even_blur) {
        *slope = distance >= -1 && distance < 1 ? sign : 0;
        return 0.5 * (left + fabs(left));
    }
    *slope = size < 0.5 ? -2 * distance : left > 0 ? sign * left : 0;
    return size < 0.5 ? 0.75 - size * size : left > 0 ? 0.5 * left * left : 0;
}

/* Over (view, row, column): from slices to rows. The term counts pixels that are not finite. */
RF_KERNEL void rf_map_slices_to_rows(const rf_aligned_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    const rf_aligned_view *view = &a->views[s.group];
    const double place = view->z_first + (double)(a->first_row + s.row) * view->z_step;
    const int64_t index = a->first_view * a->rows * a->columns + s.index;
    const int64_t first = (place > -2 && place < (double)(a->first_slice + a->size[2] + 1)
                               ? (int64_t)(place + (a->even_blur ? 2.5 : 3)) - 3
                               : -3) -
                          a->first_slice;
    vd value[RF_SLICE_SUMS] = {vd_set(0)}, slope[RF_SLICE_SUMS] = {vd_set(0)};
    for (int64_t z = rf_max(first, 0); z < rf_min(first + 2 + a->even_blur, a->size[2]); z++) {
        double rate;
        const double weight = rf_slice_weight(a->even_blur, place - (double)(a->first_slice + z), &rate);
        RF_UNROLL
        for (int n = 0; n < RF_SLICE_SUMS; n++) {
            if (n >= a->sums)
                break;
            const vd sum = vd_load_lanes(
                a->slices, ((s.group * a->sums + n) * a->size[2] + z) * a->pitch + s.column, 0, s.count);
            value[n] = vd_fma(vd_set(weight), sum, value[n]);
            slope[n] = vd_fma(vd_set(rate), sum, slope[n]);
        }
    }
    const vd integral = view->length * value[RF_SLICE_VALUE];
    rf_flow_store(&a->images, index, s.count, integral);
    terms[0] = vd_select(vd_le(vd_abs(integral), vd_set(a->images.type == RF_F32 ? FLT_MAX : DBL_MAX)),
                         vd_set(0), vd_set(1));
    if (a->sums == 1)
        return;
    const vd sum[RF_RAY_SUMS] = {value[RF_SLICE_VALUE], value[RF_SLICE_U],       slope[RF_SLICE_VALUE],
                                 value[RF_SLICE_KU],    slope[RF_SLICE_K_VALUE], vd_set(0)};
    const rf_ray ray = rf_ray_through(&a->frames[s.group], rf_site_columns(s), vd_set((double)s.row));
    vd jacobian[6];
    rf_pose_derivative(&a->frames[s.group], &ray, sum, jacobian);
    RF_UNROLL
    for (int n = 0; n < 6; n++)
        rf_flow_store(&a->derivative[n], index, s.count, jacobian[n]);
}

/* Over (view, padded z, column): the adjoint of the kernel before. */
RF_KERNEL void rf_map_rows_to_slices(const rf_aligned_arguments *a, rf_site s, int width, vd *terms) {
    (void)terms;
    const rf_aligned_view *view = &a->views[s.group];
    const double slice = (double)(a->first_slice + s.row),
                 nearest = (slice - view->z_first) / view->z_step - a->first_row,
                 reach = 1.5 / fabs(view->z_step), rows = (double)a->rows;
    const double low = nearest - reach, high = nearest + reach + 1;
    vd sum = vd_set(0);
    for (int64_t row = low > 0 ? low < rows ? (int64_t)low : a->rows : 0; (double)row < high && row < a->rows;
         row++) {
        double slope;
        const double weight = rf_slice_weight(
            a->even_blur, view->z_first + (double)(a->first_row + row) * view->z_step - slice, &slope);
        if (weight > 0)
            sum = vd_fma(vd_set(weight),
                         rf_flow_load(&a->images,
                                      ((a->first_view + s.group) * a->rows + row) * a->columns + s.column,
                                      s.count, 0),
                         sum);
    }
    const int32_t z = (int32_t)s.row;
    float lanes[RF_D_LANES], *to = a->slices +
                                   ((s.group * a->chunks + z / a->depth) * a->columns + s.column) * a->depth +
                                   z % a->depth;
    vd_store_floats(lanes, view->length * sum);
    for (long i = 0; i < width && i < s.count; i++)
        to[i * a->depth] = lanes[i];
}

/* Over (chunk, y and x, depth): adds the batch's views to `width` voxels of the stack. */
RF_KERNEL void rf_map_smear(const rf_aligned_arguments *a, rf_site s, int width, vd *terms) {
    (void)terms;
    const int32_t y = (int32_t)s.row / (int32_t)a->size[0], x = (int32_t)s.row % (int32_t)a->size[0],
                  columns = (int32_t)a->columns;
    const float k_along_x = rf_plane_coordinate(x, (int32_t)a->size[0]),
                k_along_y = rf_plane_coordinate(y, (int32_t)a->size[1]);
    const float middle = 0.5F * (float)(columns - 1);
    float *voxels = rf_stack_at(a, s.group, y, x) + s.column;
    const float *slices = a->slices + s.group * columns * a->depth + s.column;
    vf sum[RF_MOST_DEPTH / RF_F_LANES];
    for (long i = 0; i < width / RF_F_LANES; i++)
        sum[i] = vf_load(voxels + i * RF_F_LANES);
    for (const rf_aligned_view *view = a->views; view < a->views + a->view_count;
         view++, slices += a->chunks * a->columns * a->depth) {
        const float k = view->along_y ? k_along_y : k_along_x,
                    u = (float)((view->along_y ? x : y) + RF_BORDER);
        const float past = fmaf(u - fmaf(k, view->du, view->u_middle), view->per_u_step, middle + 1) -
                           fabsf(view->per_u_step);
        if (!(past < (float)columns && past > (float)-view->taps))
            continue;
        const int32_t first = (int32_t)(past + (float)view->taps) - view->taps,
                      end = (int32_t)rf_min(first + view->taps, columns);
        for (int32_t column = (int32_t)rf_max(first, 0); column < end; column++) {
            const vf weight = vf_max(
                vf_set(1 - fabsf(fmaf(k, view->du, rf_aligned_start(a, view, column)) - u)), vf_set(0));
            RF_UNROLL
            for (long i = 0; i < width / RF_F_LANES; i++)
                sum[i] =
                    vf_fma(weight, vf_load(slices + (int64_t)column * a->depth + i * RF_F_LANES), sum[i]);
        }
    }
    for (long i = 0; i < width / RF_F_LANES; i++)
        vf_store(voxels + i * RF_F_LANES, sum[i]);
}
