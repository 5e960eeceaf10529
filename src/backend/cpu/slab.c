#include "backend/cpu/slab.h"

#include "projector/joseph.h"

#include <stdlib.h>

enum { TASK_VOXELS = 1 << 14 };

typedef struct job {
    const rf_slab *slab;
    const float *volume;        /* at the slab's first plane and first column inside the volume */
    int64_t size[3], stride[3]; /* along k, u and v, in floats */
    int32_t planes, rows_per_task;
    int32_t before, inside; /* columns left of the volume, and in it */
} job;

/* The last group of `width` steps back to end with the others: writing a voxel twice does no harm. */
static inline int32_t group_start(int32_t at, int32_t width, int32_t count) {
    return at + width <= count ? at : count - width;
}

/* A row of NULL lies outside the volume. `ahead` is the one that will be wanted next. */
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
RF_KERNEL void prefetch_across(const job *j, const float *ahead) {
    const bool paired = (uintptr_t)ahead % 128 < 64 && j->slab->end_plane < j->size[0];
    for (int lane = 0; lane < RF_F_LANES; lane++) {
        const float *at = ahead + lane * j->stride[1];
        __builtin_prefetch(at, 0, 2);
        __builtin_prefetch(at + j->planes - 1, 0, 2);
        if (paired)
            __builtin_prefetch(at + j->planes, 0, 1);
    }
}

/* The same for all planes at once, where it is the planes that are neighbours in memory. Such loads crowd a
   few of the cache's sets, so `row` is taken from the slab if the pairs `above` have it already. */
static void pair_rows_across(const job *j, float *to, const float *above, const float *row, const float *next,
                             const float *ahead) {
    const int64_t plane_pitch = j->slab->plane_pitch, stride = j->stride[1];
    const int32_t planes = j->planes, count = j->inside;
    int32_t offsets[RF_F_LANES];
    for (int lane = 0; lane < RF_F_LANES; lane++)
        offsets[lane] = (int32_t)(lane * stride);
    for (int32_t at = 0; at < count; at += RF_F_LANES) {
        const int64_t i = group_start(at, RF_F_LANES, count);
        if (ahead)
            prefetch_across(j, ahead + i * stride);
        for (int32_t plane = 0; plane < planes; plane += 4) {
            const int64_t k = group_start(plane, 4, planes);
            vf a[4] = {0}, b[4] = {0}, unused;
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

static const float *volume_row(const job *j, int32_t plane, int32_t row) {
    const int64_t v = j->slab->corner[1] + row - RF_BORDER - j->slab->skipped[1];
    return v >= 0 && v < j->size[2] && j->inside ? j->volume + plane * j->stride[0] + v * j->stride[2] : NULL;
}

static float *slab_row(const job *j, int32_t plane, int32_t row) {
    return j->slab->data + plane * j->slab->plane_pitch + (int64_t)row * j->slab->row_pitch;
}

static void fill_rows(void *argument, int64_t task) {
    const job *j = argument;
    const int32_t first = (int32_t)task * j->rows_per_task,
                  end = (int32_t)rf_min(first + j->rows_per_task, j->slab->rows);
    const int64_t left = 2 * (int64_t)j->before, right = left + 2 * (int64_t)j->inside;
    const bool across = j->stride[0] == 1 && j->planes >= 4 && j->inside >= RF_F_LANES &&
                        llabs(j->stride[1]) < INT32_MAX / RF_F_LANES;
    for (int32_t row = first; row < end; row++) {
        /* A whole border at each end: the voxels overwrite what is too much, and rows have room to spare. */
        for (int32_t plane = 0; plane < j->planes; plane++) {
            float *to = slab_row(j, plane, row);
            memset(to, 0, sizeof(float[RF_BORDER][2]));
            memset(to + right, 0, sizeof(float[RF_BORDER][2]));
            if (!across)
                pair_rows(to + left, volume_row(j, plane, row), volume_row(j, plane, row + 1),
                          volume_row(j, plane, row + 2), j->stride[1], j->inside);
        }
        if (across)
            pair_rows_across(j, slab_row(j, 0, row) + left,
                             row > first ? slab_row(j, 0, row - 1) + left : NULL, volume_row(j, 0, row),
                             volume_row(j, 0, row + 1), volume_row(j, 0, row + 2));
    }
}

void rf_slab_fill(rf_pool *pool, const rf_array *volume, int32_t skipped, float *buffer, rf_slab *slab) {
    job j = {.slab = slab, .planes = slab->end_plane - slab->first_plane};
    rf_axis_sizes(volume->shape, slab->axis, j.size);
    rf_axis_sizes(volume->strides, slab->axis, j.stride);
    for (int i = 0; i < 3; i++)
        j.stride[i] /= (int64_t)sizeof(float);

    rf_slab_cover_box(slab);
    const int64_t first_u = rf_min(rf_max(slab->corner[0] - RF_BORDER, 0), j.size[1]);
    j.before = (int32_t)rf_max(RF_BORDER - slab->corner[0], 0);
    j.inside = (int32_t)rf_min(slab->columns - j.before, j.size[1] - first_u);
    if (j.inside)
        j.volume =
            (const float *)volume->data + (slab->first_plane - skipped) * j.stride[0] + first_u * j.stride[1];

    slab->data = buffer + (j.before ? 16 - 2 * j.before : 0); /* the volume's part starts on a cache line */
    slab->plane_pitch = rf_slab_plane_floats(slab->columns, slab->rows);
    j.rows_per_task = (int32_t)rf_max(8, TASK_VOXELS / rf_max((int64_t)slab->columns * j.planes, 1));
    rf_pool_run(pool, rf_ceil_div(slab->rows, j.rows_per_task), fill_rows, &j);
}
