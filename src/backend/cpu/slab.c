/* Copies the voxels of a slab into the paired layout that slab.h describes. */
#include "backend/cpu/slab.h"

#include "projector/joseph.h"

#include <stdlib.h>

enum { LINE_BYTES = 64 };

typedef struct slab_copy {
    const rf_slab *slab;
    const float *volume;        /* at the slab's first plane and first column inside the volume */
    int64_t size[3], stride[3]; /* along k, u and v, in floats */
    int32_t planes;
    int32_t border_columns; /* of the slab, left of the volume */
    int32_t volume_columns; /* of the slab, within the volume */
} slab_copy;

/* The last group of `width` steps back to end with the others: writing a voxel twice does no harm. */
static inline int32_t group_start(int32_t at, int32_t width, int32_t count) {
    return at + width <= count ? at : count - width;
}

/* Interleaves two rows. A row of NULL lies outside the volume. `ahead` is the one that will be wanted next.
 */
static void pair_rows(float *to, const float *row, const float *next, const float *ahead, int64_t stride,
                      int32_t count) {
    if (stride != 1 || count < RF_F_LANES) {
        for (int64_t i = 0; i < count; i++) {
            to[2 * i] = row ? row[i * stride] : 0;
            to[2 * i + 1] = next ? next[i * stride] : 0;
        }
        return;
    }
    for (int32_t at = 0; at < count; at += RF_F_LANES) {
        const int64_t i = group_start(at, RF_F_LANES, count);
        if (ahead)
            __builtin_prefetch(ahead + i, 0, 2);
        vf_store_pairs(to + 2 * i, row ? vf_load(row + i) : vf_set(0), next ? vf_load(next + i) : vf_set(0));
    }
}

/* Memory gives a pair of cache lines for little more than one, and the next slab will want the second. */
RF_KERNEL void prefetch_transposed(const slab_copy *copy, const float *ahead) {
    const bool next_line_is_wanted =
        (uintptr_t)ahead % (2UL * LINE_BYTES) < LINE_BYTES && copy->slab->end_plane < copy->size[0];
    for (int lane = 0; lane < RF_F_LANES; lane++) {
        const float *at = ahead + lane * copy->stride[1];
        __builtin_prefetch(at, 0, 2);
        __builtin_prefetch(at + copy->planes - 1, 0, 2);
        if (next_line_is_wanted)
            __builtin_prefetch(at + copy->planes, 0, 1);
    }
}

/* pair_rows for all planes at once, where it is the planes that are neighbours in memory. Such loads crowd a
   few of the cache's sets, so `row` is taken from the slab if the pairs `above` have it already. */
static void pair_rows_transposed(const slab_copy *copy, float *to, const float *above, const float *row,
                                 const float *next, const float *ahead) {
    const int64_t plane_pitch = copy->slab->plane_pitch;
    const int64_t stride = copy->stride[1];
    const int32_t planes = copy->planes;
    const int32_t count = copy->volume_columns;
    int32_t offsets[RF_F_LANES];
    for (int lane = 0; lane < RF_F_LANES; lane++)
        offsets[lane] = (int32_t)(lane * stride);
    for (int32_t at = 0; at < count; at += RF_F_LANES) {
        const int64_t i = group_start(at, RF_F_LANES, count);
        if (ahead)
            prefetch_transposed(copy, ahead + i * stride);
        for (int32_t plane = 0; plane < planes; plane += 4) {
            const int64_t k = group_start(plane, 4, planes);
            vf a[4] = {0}, b[4] = {0}; /* of `row` and of `next` */
            vf unused;
            for (int n = 0; above && n < 4; n++)
                vf_load_pairs(above + (k + n) * plane_pitch + 2 * i, &unused, &a[n]);
            if (row && !above)
                vf_load_quads(row + i * stride + k, offsets, a);
            if (next)
                vf_load_quads(next + i * stride + k, offsets, b);
            for (int n = 0; n < 4; n++)
                vf_store_pairs(to + (k + n) * plane_pitch + 2 * i, a[n], b[n]);
        }
    }
}

static const float *volume_row(const slab_copy *copy, int32_t plane, int32_t row) {
    const int64_t v = copy->slab->corner[1] + row - RF_BORDER - copy->slab->skipped[1];
    return v >= 0 && v < copy->size[2] && copy->volume_columns
               ? copy->volume + plane * copy->stride[0] + v * copy->stride[2]
               : NULL;
}

static float *slab_row(const slab_copy *copy, int32_t plane, int32_t row) {
    return copy->slab->data + plane * copy->slab->plane_pitch + (int64_t)row * copy->slab->row_pitch;
}

static void fill_rows(const slab_copy *copy) {
    const int64_t left = 2 * (int64_t)copy->border_columns;
    const int64_t right = left + 2 * (int64_t)copy->volume_columns;
    const bool transposed = copy->stride[0] == 1 && copy->planes >= 4 && copy->volume_columns >= RF_F_LANES &&
                            llabs(copy->stride[1]) < INT32_MAX / RF_F_LANES;
    for (int32_t row = 0; row < copy->slab->rows; row++) {
        /* A whole border at each end: the voxels overwrite what is too much, and rows have padding. */
        for (int32_t plane = 0; plane < copy->planes; plane++) {
            float *to = slab_row(copy, plane, row);
            memset(to, 0, sizeof(float[RF_BORDER][2]));
            memset(to + right, 0, sizeof(float[RF_BORDER][2]));
            if (!transposed)
                pair_rows(to + left, volume_row(copy, plane, row), volume_row(copy, plane, row + 1),
                          volume_row(copy, plane, row + 2), copy->stride[1], copy->volume_columns);
        }
        if (transposed)
            pair_rows_transposed(copy, slab_row(copy, 0, row) + left,
                                 row > 0 ? slab_row(copy, 0, row - 1) + left : NULL, volume_row(copy, 0, row),
                                 volume_row(copy, 0, row + 1), volume_row(copy, 0, row + 2));
    }
}

void rf_slab_fill(const rf_array *volume, int32_t skipped, float *buffer, rf_slab *slab) {
    slab_copy copy = {.slab = slab, .planes = slab->end_plane - slab->first_plane};
    rf_axis_sizes(volume->shape, slab->axis, copy.size);
    rf_axis_sizes(volume->strides, slab->axis, copy.stride);
    for (int i = 0; i < 3; i++)
        copy.stride[i] /= (int64_t)sizeof(float);

    rf_slab_fit_box(slab);
    const int64_t first_u = rf_min(rf_max(slab->corner[0] - RF_BORDER, 0), copy.size[1]);
    copy.border_columns = (int32_t)rf_max(RF_BORDER - slab->corner[0], 0);
    copy.volume_columns = (int32_t)rf_min(slab->columns - copy.border_columns, copy.size[1] - first_u);
    if (copy.volume_columns)
        copy.volume = (const float *)volume->data + (slab->first_plane - skipped) * copy.stride[0] +
                      first_u * copy.stride[1];

    slab->data = rf_slab_data(buffer, copy.border_columns);
    slab->plane_pitch = rf_slab_plane_floats(slab->columns, slab->rows);
    fill_rows(&copy);
}

static bool row_is_zero(const float *row, int32_t floats) {
    if (floats < RF_F_LANES) {
        for (int32_t i = 0; i < floats; i++)
            if (row[i] != 0)
                return false;
        return true;
    }
    unsigned zeros = mf_bits(vf_eq(vf_load(row + floats - RF_F_LANES), vf_set(0)));
    for (int32_t i = 0; i + RF_F_LANES < floats; i += RF_F_LANES)
        zeros &= mf_bits(vf_eq(vf_load(row + i), vf_set(0)));
    return zeros == (1U << RF_F_LANES) - 1;
}

/* Each row holds the next one too, so every other row will do. Matter that fills the box ends the search at
   once, and an empty box costs a fraction of what its rays would. */
bool rf_slab_is_empty(const rf_slab *slab, const rf_plane_box *box) {
    rf_slab part = {.box = *box};
    rf_slab_fit_box(&part);
    const float *corner = slab->data + 2L * (part.corner[0] - slab->corner[0]) +
                          (int64_t)slab->row_pitch * (part.corner[1] - slab->corner[1]);
    for (int64_t plane = 0; plane < slab->end_plane - slab->first_plane; plane++)
        for (int64_t row = 0; row <= part.rows; row += 2) {
            const float *pairs =
                corner + plane * slab->plane_pitch + rf_min(row, part.rows - 1) * slab->row_pitch;
            if (!row_is_zero(pairs, 2 * part.columns))
                return false;
        }
    return true;
}
