/* The GPU kernel of the projector's adjoint. A block takes a patch of rays, of one view or of two
   neighbouring ones, through the planes, a few at a time. It adds their samples up in a window of shared
   memory that follows one of the rays, the guide, and then adds the window to the volume. The sums are
   integers, so their order does not matter, and what misses the window can go to the volume directly. */
#pragma once

#include "backend/cuda/ray_kernels.h"

#include <assert.h>

typedef struct rf_adjoint_arguments {
    rf_rays rays; /* with the strides of the sums */
    rf_array images;
    int64_t image_count;
    int views_together;
    double scale;
    uint64_t *sums;
} rf_adjoint_arguments;

/* A window holds a patch whose rays are up to about a voxel apart. Its planes share their barriers. */
enum { RF_WINDOW_SIDE = 24, RF_WINDOW_PLANES = 4, RF_WINDOW_AREA = RF_WINDOW_SIDE * RF_WINDOW_SIDE };
enum { RF_WINDOW_CELLS = RF_WINDOW_PLANES * RF_WINDOW_AREA };
static_assert(RF_WINDOW_CELLS % RF_TILE == 0, "all threads flush as many cells");
/* Views can share a window if their rays are within so many voxels of each other. */
enum { RF_MAX_VIEWS_TOGETHER = 2, RF_WINDOW_SLACK = 6 };
/* The thread at the middle of a patch. */
enum { RF_GUIDE_THREAD = 5 * RF_WARP };

/* Where a plane of the window starts, among the voxels that are held. */
typedef struct rf_window_corner {
    int32_t column, row;
    int64_t offset;
} rf_window_corner;

typedef struct rf_window {
    rf_walk guides[RF_MAX_VIEWS_TOGETHER];
    int32_t first_plane_negated, end_plane; /* of the rays that have the guide's axis */
    rf_window_corner corners[RF_WINDOW_PLANES];
    uint32_t low[RF_WINDOW_CELLS], high[RF_WINDOW_CELLS]; /* the halves of the sums */
} rf_window;

RF_KERNEL rf_window_corner rf_window_corner_at(rf_walk guide, const rf_axis_view *view, int32_t plane) {
    const int half = RF_WINDOW_SIDE / 2;
    guide.plane = plane;
    const rf_crossing middle = rf_walk_crossing(&guide, view);
    return (rf_window_corner){.column = middle.column - half,
                              .row = middle.row - half,
                              .offset = middle.offset[0] - half * (view->stride[1] + view->stride[2])};
}

RF_KERNEL void rf_window_add(rf_window *w, uint32_t cell, int32_t x) {
    const uint32_t before = rf_atomic_add32(&w->low[cell], (uint32_t)x);
    const bool carries = before + (uint32_t)x < before;
    if (carries != (x < 0))
        (void)rf_atomic_add32(&w->high[cell], carries ? 1 : UINT32_MAX);
}

/* `layer` is the window's plane, or -1 for none. The window also takes what falls outside the volume. */
RF_KERNEL void rf_scatter_sample(const rf_walk *walk, const rf_axis_view *view, float seed, rf_window *w,
                                 int layer, uint64_t *sums) {
    const rf_crossing at = rf_walk_crossing(walk, view);
    int32_t contribution[4];
    rf_joseph_scatter(seed, at.u_fraction, at.v_fraction, at.k, walk->track, walk->cut, contribution);
    const uint32_t across = layer < 0 ? RF_WINDOW_SIDE : (uint32_t)(at.column - w->corners[layer].column);
    const uint32_t down = layer < 0 ? RF_WINDOW_SIDE : (uint32_t)(at.row - w->corners[layer].row);
    if (across < RF_WINDOW_SIDE - 1 && down < RF_WINDOW_SIDE - 1) {
        const uint32_t cell = (uint32_t)layer * RF_WINDOW_AREA + down * RF_WINDOW_SIDE + across;
        RF_UNROLL
        for (uint32_t n = 0; n < 4; n++)
            rf_window_add(w, cell + n % 2 * RF_WINDOW_SIDE + n / 2, contribution[n]);
        return;
    }
    RF_UNROLL
    for (int n = 0; n < 4; n++)
        if (at.inside[n])
            rf_atomic_add(sums + at.offset[n], (uint64_t)(int64_t)contribution[n]);
}

/* Moves a cell to the volume, and leaves 0. */
RF_KERNEL void rf_window_flush(rf_window *w, const rf_axis_view *view, uint32_t cell, uint64_t *sums) {
    const uint32_t low = w->low[cell], high = w->high[cell];
    if (!(low | high))
        return;
    w->low[cell] = w->high[cell] = 0;
    const rf_window_corner corner = w->corners[cell / RF_WINDOW_AREA];
    const uint32_t across = cell % RF_WINDOW_SIDE, down = cell / RF_WINDOW_SIDE % RF_WINDOW_SIDE;
    if ((uint32_t)corner.column + across < (uint32_t)view->size[1] &&
        (uint32_t)corner.row + down < (uint32_t)view->rows)
        rf_atomic_add(sums + (corner.offset + across * view->stride[1] + down * view->stride[2]),
                      (uint64_t)high << 32 | low);
}

/* Thread t's ray in the block's view `which`. If there is no such view or pixel, the ray has no planes. */
RF_KERNEL rf_walk rf_adjoint_walk(const rf_adjoint_arguments *a, int64_t block, int which, int t,
                                  float *seed) {
    const rf_rays *rays = &a->rays;
    const int64_t first = block / rays->patches * a->views_together;
    const bool has_view = which < a->views_together && first + which < a->image_count;
    const int64_t view = has_view ? first + which : first;
    const int64_t pixel = rf_patch_pixel(rays, block % rays->patches, t);
    const int64_t inside = pixel < 0 ? rf_patch_pixel(rays, block % rays->patches, 0) : pixel;
    const rf_ray ray = rf_ray_of(rays, &rays->frames[view], inside);
    rf_walk walk = rf_walk_start(rays, &rays->frames[view], &ray);
    *seed = (float)rf_ray_seed(&ray, rf_array_value(&a->images, view * rays->pixels + inside), a->scale);
    if (pixel < 0 || !has_view)
        walk.end = walk.plane;
    return walk;
}

/* Midway between the views' guides, unless they run along different axes. */
RF_KERNEL rf_walk rf_window_guide(const rf_window *w) {
    rf_walk guide = w->guides[0];
    const rf_walk *last = &w->guides[RF_MAX_VIEWS_TOGETHER - 1];
    RF_UNROLL
    for (int n = RF_TRACK_U0; n <= RF_TRACK_DV; n++)
        guide.track[n] = last->axis == guide.axis ? 0.5F * (guide.track[n] + last->track[n]) : guide.track[n];
    return guide;
}

RF_KERNEL void rf_window_start(rf_window *w, const rf_walk *walks, int t) {
    for (int cell = t; cell < RF_WINDOW_CELLS; cell += RF_TILE)
        w->low[cell] = w->high[cell] = 0;
    if (t != RF_GUIDE_THREAD)
        return;
    RF_UNROLL
    for (int n = 0; n < RF_MAX_VIEWS_TOGETHER; n++)
        w->guides[n] = walks[n];
    w->first_plane_negated = -INT32_MAX;
    w->end_plane = 0;
}

/* A ray that cannot use the window goes to the volume at once. The others extend the window's planes. */
RF_KERNEL void rf_window_admit(const rf_adjoint_arguments *a, rf_window *w, rf_walk *walk, float seed) {
    if (!a->rays.patches_across || walk->axis != w->guides[0].axis)
        for (; walk->plane < walk->end; walk->plane++)
            rf_scatter_sample(walk, &a->rays.axes[walk->axis], seed, w, -1, a->sums);
    if (walk->plane < walk->end) {
        rf_atomic_max32(&w->first_plane_negated, -walk->plane);
        rf_atomic_max32(&w->end_plane, walk->end);
    }
}

RF_KERNEL void rf_block_adjoint(const rf_adjoint_arguments *a, int64_t block) {
    RF_SHARED rf_window window;
    rf_walk walks[RF_OWN_COPIES][RF_MAX_VIEWS_TOGETHER];
    float seeds[RF_OWN_COPIES][RF_MAX_VIEWS_TOGETHER];
    RF_EACH_THREAD(t) {
        RF_UNROLL
        for (int n = 0; n < RF_MAX_VIEWS_TOGETHER; n++)
            walks[RF_OWN(t)][n] = rf_adjoint_walk(a, block, n, t, &seeds[RF_OWN(t)][n]);
        rf_window_start(&window, walks[RF_OWN(t)], t);
    }
    RF_EACH_THREAD(t) {
        RF_UNROLL
        for (int n = 0; n < RF_MAX_VIEWS_TOGETHER; n++)
            rf_window_admit(a, &window, &walks[RF_OWN(t)][n], seeds[RF_OWN(t)][n]);
    }
    const rf_axis_view view = a->rays.axes[window.guides[0].axis];
    const int32_t end = window.end_plane;
    for (int32_t first = -window.first_plane_negated; first < end; first += RF_WINDOW_PLANES) {
        RF_EACH_THREAD(t) {
            if (t < RF_WINDOW_PLANES)
                window.corners[t] = rf_window_corner_at(rf_window_guide(&window), &view, first + t);
        }
        RF_EACH_THREAD(t) {
            RF_UNROLL
            for (int n = 0; n < RF_MAX_VIEWS_TOGETHER; n++) {
                rf_walk *walk = &walks[RF_OWN(t)][n];
                for (; walk->plane < walk->end && walk->plane < first + RF_WINDOW_PLANES; walk->plane++)
                    rf_scatter_sample(walk, &view, seeds[RF_OWN(t)][n], &window, walk->plane - first,
                                      a->sums);
            }
        }
        RF_EACH_THREAD(t) {
            RF_UNROLL
            for (int part = 0; part < RF_WINDOW_CELLS / RF_TILE; part++)
                rf_window_flush(&window, &view, (uint32_t)(part * RF_TILE + t), a->sums);
        }
    }
}
