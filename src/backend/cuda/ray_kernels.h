/* GPU kernels of Joseph's projector (projector/joseph.h): the projection and the fused pose pass. Each has
   one thread for each ray, and one block for each patch or tile of an image. Image i is view i % views at
   trial i / views. backend/cuda/block.h explains how they are written. */
#pragma once

#include "backend/calls.h"
#include "backend/cuda/block.h"
#include "projector/joseph.h"

/* Neighbouring rays read neighbouring voxels across their main axis. For rays along x those lie far apart in
   the volume, so they read a copy with x and y exchanged. */
typedef struct rf_exchange_arguments {
    rf_array volume;
    float *transposed; /* (z, x, y) */
} rf_exchange_arguments;

/* A block transposes a square of this side through shared memory. */
enum { RF_TRANSPOSE_SIDE = 16 };

RF_KERNEL void rf_block_exchange(const rf_exchange_arguments *a, int64_t block) {
    RF_SHARED float patch[RF_TRANSPOSE_SIDE]
                         [RF_TRANSPOSE_SIDE + 1]; /* the extra column avoids bank conflicts */
    const int64_t *shape = a->volume.shape;
    const int64_t *stride = a->volume.strides;
    const int64_t across = rf_ceil_div(shape[2], RF_TRANSPOSE_SIDE);
    const int64_t down = rf_ceil_div(shape[1], RF_TRANSPOSE_SIDE);
    const int64_t x = block % across * RF_TRANSPOSE_SIDE;
    const int64_t y = block / across % down * RF_TRANSPOSE_SIDE;
    const int64_t z = block / across / down;
    RF_EACH_THREAD(t) {
        const int row = t / RF_TRANSPOSE_SIDE;
        const int column = t % RF_TRANSPOSE_SIDE;
        if (y + row < shape[1] && x + column < shape[2])
            patch[row][column] = *(const float *)((const char *)a->volume.data + z * stride[0] +
                                                  (y + row) * stride[1] + (x + column) * stride[2]);
    }
    RF_EACH_THREAD(t) {
        const int row = t / RF_TRANSPOSE_SIDE;
        const int column = t % RF_TRANSPOSE_SIDE;
        if (x + row < shape[2] && y + column < shape[1])
            a->transposed[(z * shape[2] + x + row) * shape[1] + y + column] = patch[column][row];
    }
}

/* The samples whose four corners are all inside, by the first corner. There are none unless the stride along
   u is 1 and the offsets within a plane fit 32 bits. */
typedef struct rf_inner_samples {
    uint32_t columns, rows;
    uint32_t row_of_border; /* -(RF_BORDER + first_row) */
    int32_t pitch;
} rf_inner_samples;

/* The volume as the rays of one main axis see it, along k, u and v. */
typedef struct rf_axis_view {
    const float *data;
    int64_t stride[3];
    int32_t size[3];
    int32_t first_plane, first_row, rows; /* of those that are held, along k and v */
    rf_inner_samples inner;
} rf_axis_view;

/* What all ray kernels are given. */
typedef struct rf_rays {
    rf_axis_view axes[3]; /* for rays whose main axis is x, y and z */
    double size[3];       /* (x, y, z) */
    float longest_side;
    const rf_ray_frame *frames; /* one an image */
    int64_t views;
    int64_t pixels, rows, columns, tiles; /* of one image */
    int64_t patches, patches_across;      /* of one image. With none across, its tiles serve as patches */
} rf_rays;

/* A block takes a square patch of pixels, and a warp a small part of it, whose rays read nearly the same
 * voxels. */
enum { RF_PATCH_RAYS = 16, RF_WARP_COLUMNS = 8, RF_WARP_ROWS = RF_WARP / RF_WARP_COLUMNS };

/* Thread t's pixel in a patch, or -1 outside the image. */
RF_KERNEL int64_t rf_patch_pixel(const rf_rays *rays, int64_t patch, int t) {
    if (!rays->patches_across)
        return patch * RF_TILE + t < rays->pixels ? patch * RF_TILE + t : -1;
    const int warp = t / RF_WARP, lane = t % RF_WARP, warps_across = RF_PATCH_RAYS / RF_WARP_COLUMNS;
    const int across = warp % warps_across * RF_WARP_COLUMNS + lane % RF_WARP_COLUMNS;
    const int down = warp / warps_across * RF_WARP_ROWS + lane / RF_WARP_COLUMNS;
    const int64_t column = patch % rays->patches_across * RF_PATCH_RAYS + across;
    const int64_t row = patch / rays->patches_across * RF_PATCH_RAYS + down;
    return row < rays->rows && column < rays->columns ? row * rays->columns + column : -1;
}

RF_KERNEL rf_ray rf_ray_of(const rf_rays *rays, const rf_ray_frame *frame, int64_t pixel) {
    const uint32_t row = (uint32_t)pixel / (uint32_t)rays->columns;
    return rf_ray_through(frame, (double)(pixel - row * rays->columns), row);
}

/* A ray on its way through the planes [plane, end). */
typedef struct rf_walk {
    float track[RF_TRACK_FIELDS];
    int32_t plane, end;
    int axis;
    bool cut; /* the source may lie within the volume */
} rf_walk;

RF_KERNEL rf_walk rf_walk_start(const rf_rays *rays, const rf_ray_frame *frame, const rf_ray *ray) {
    double track[RF_TRACK_FIELDS];
    double first, end;
    rf_ray_track(frame, ray, rays->size, track, &first, &end);
    rf_walk walk = {.plane = (int32_t)first, .end = (int32_t)end, .axis = (int)track[RF_TRACK_AXIS]};
    RF_UNROLL
    for (int n = 0; n < RF_TRACK_FIELDS; n++)
        walk.track[n] = (float)track[n];
    walk.cut =
        rf_track_is_cut(walk.track[RF_TRACK_CUT_OFFSET], walk.track[RF_TRACK_CUT_SLOPE], rays->longest_side);
    return walk;
}

/* Where a ray meets a plane. The corners are in rf_joseph_add's order. */
typedef struct rf_crossing {
    float k, u_fraction, v_fraction;
    int32_t column, row; /* of the first corner, among those that are held */
    int64_t offset[4];
    bool inside[4];
} rf_crossing;

RF_KERNEL rf_crossing rf_walk_crossing(const rf_walk *walk, const rf_axis_view *view) {
    const float k = rf_plane_coordinate(walk->plane, view->size[0]);
    const float *track = walk->track;
    const float u =
        rf_joseph_position(track[RF_TRACK_U0], track[RF_TRACK_DU], k, 0, (float)(view->size[1] + RF_BORDER));
    const float v =
        rf_joseph_position(track[RF_TRACK_V0], track[RF_TRACK_DV], k, 0, (float)(view->size[2] + RF_BORDER));
    const int32_t column = vf_truncate(u) - RF_BORDER;
    const int32_t row = vf_truncate(v) - RF_BORDER - view->first_row;
    const int64_t first = (walk->plane - view->first_plane) * view->stride[0] + column * view->stride[1] +
                          row * view->stride[2];
    rf_crossing at = {
        .k = k, .u_fraction = vf_fraction(u), .v_fraction = vf_fraction(v), .column = column, .row = row};
    RF_UNROLL
    for (int n = 0; n < 4; n++) {
        at.offset[n] = first + n / 2 * view->stride[1] + n % 2 * view->stride[2];
        at.inside[n] = (uint32_t)(column + n / 2) < (uint32_t)view->size[1] &&
                       (uint32_t)(row + n % 2) < (uint32_t)view->rows;
    }
    return at;
}

RF_KERNEL void rf_walk_add_edge_sample(const rf_walk *walk, const rf_axis_view *view, float *sum,
                                       bool derivative, bool cut) {
    const rf_crossing at = rf_walk_crossing(walk, view);
    float corner[4];
    RF_UNROLL
    for (int n = 0; n < 4; n++)
        corner[n] = at.inside[n] ? view->data[at.offset[n]] : 0;
    rf_joseph_add(sum, corner, at.u_fraction, at.v_fraction, at.k, walk->track, derivative, cut);
}

/* Adds the samples along the ray to its FP32 sums. Most have all four corners inside, and need no bounds. A
   ray idles until its first plane, so that its warp keeps to one plane. */
RF_KERNEL void rf_walk_gather(rf_walk walk, rf_axis_view view, float *sum, bool derivative, bool cut) {
    if (walk.plane >= walk.end)
        return;
    const int32_t first = walk.plane;
    const rf_inner_samples inner = view.inner;
    walk.plane = rf_least_nearby(first);
    const float *plane = view.data + (walk.plane - view.first_plane) * view.stride[0];
    for (float k = rf_plane_coordinate(walk.plane, view.size[0]); walk.plane < walk.end; walk.plane++) {
        const float u = vf_fma(k, walk.track[RF_TRACK_DU], walk.track[RF_TRACK_U0]);
        const float v = vf_fma(k, walk.track[RF_TRACK_DV], walk.track[RF_TRACK_V0]);
        const int32_t whole_u = rf_saturated_whole(u), whole_v = rf_saturated_whole(v);
        const uint32_t column = (uint32_t)whole_u - RF_BORDER, row = (uint32_t)whole_v + inner.row_of_border;
        if (column < inner.columns && row < inner.rows) {
            const float *low = plane + ((int32_t)row * inner.pitch + (int32_t)column),
                        *high = low + view.stride[2];
            const float corner[4] = {low[0], high[0], low[1], high[1]};
            rf_joseph_add(sum, corner, u - (float)whole_u, v - (float)whole_v, k, walk.track, derivative,
                          cut);
        } else if (walk.plane >= first) {
            rf_walk_add_edge_sample(&walk, &view, sum, derivative, cut);
        }
        k++;
        plane += view.stride[0];
    }
}

RF_KERNEL void rf_ray_march(const rf_rays *rays, const rf_ray_frame *frame, const rf_ray *ray,
                            bool derivative, double ray_sums[RF_RAY_SUMS]) {
    const rf_walk walk = rf_walk_start(rays, frame, ray);
    float sum[RF_RAY_SUMS] = {0};
    /* With `cut` a constant, each branch has a loop of its own. */
    if (walk.cut)
        rf_walk_gather(walk, rays->axes[walk.axis], sum, derivative, true);
    else
        rf_walk_gather(walk, rays->axes[walk.axis], sum, derivative, false);
    RF_UNROLL
    for (int n = 0; n < RF_RAY_SUMS; n++)
        ray_sums[n] = sum[n];
}

typedef struct rf_project_arguments {
    rf_rays rays;
    rf_array images, derivative[RF_POSE_PARAMETERS];
    rf_block_tally *faults;
} rf_project_arguments;

RF_KERNEL void rf_project_patch(const rf_project_arguments *a, int64_t block, bool derivative) {
    const rf_rays *rays = &a->rays;
    const int64_t view = block / rays->patches;
    const double largest = a->images.type == RF_F32 ? FLT_MAX : DBL_MAX;
    RF_EACH_THREAD(t) {
        const int64_t pixel = rf_patch_pixel(rays, block % rays->patches, t);
        const int64_t index = view * rays->pixels + pixel;
        if (pixel < 0)
            continue;
        const rf_ray ray = rf_ray_of(rays, &rays->frames[view], pixel);
        double sum[RF_RAY_SUMS];
        rf_ray_march(rays, &rays->frames[view], &ray, derivative, sum);
        const double integral = rf_ray_integral(&ray, sum);
        rf_array_store(&a->images, index, integral);
        rf_block_fault(a->faults, rf_not_within(integral, -largest, largest), index);
        if (!derivative)
            continue;
        double jacobian[RF_POSE_PARAMETERS];
        rf_pose_derivative(&rays->frames[view], &ray, sum, jacobian);
        RF_UNROLL
        for (int n = 0; n < RF_POSE_PARAMETERS; n++)
            rf_array_store(&a->derivative[n], index, jacobian[n]);
    }
}

RF_KERNEL void rf_block_project(const rf_project_arguments *a, int64_t block) {
    rf_project_patch(a, block, false);
}

RF_KERNEL void rf_block_differentiate(const rf_project_arguments *a, int64_t block) {
    rf_project_patch(a, block, true);
}

typedef struct rf_pose_arguments {
    rf_rays rays;
    rf_loss_settings model;
    rf_observed observed;
    double *by_tile; /* (image, tile, term) */
} rf_pose_arguments;

RF_KERNEL void rf_block_pose_pass(const rf_pose_arguments *a, int64_t block) {
    const rf_rays *rays = &a->rays;
    const int64_t image = block / rays->tiles;
    double terms[RF_OWN_COPIES][RF_POSE_TERMS];
    RF_EACH_THREAD(t) {
        const int64_t pixel = block % rays->tiles * RF_TILE + t;
        rf_pose_factors factors = {0};
        if (pixel < rays->pixels) {
            const rf_ray_frame *frame = &rays->frames[image];
            const rf_ray ray = rf_ray_of(rays, frame, pixel);
            double sum[RF_RAY_SUMS];
            rf_ray_march(rays, frame, &ray, true, sum);
            factors = rf_pose_factors_of(
                frame, &ray, sum, a->model,
                rf_observed_pixel(&a->observed, image % rays->views * rays->pixels + pixel));
        }
        rf_pose_terms(&factors, terms[RF_OWN(t)]);
    }
    rf_block_fold(block, (const double *)terms, RF_POSE_TERMS, RF_POSE_TERMS,
                  a->by_tile + block * RF_POSE_TERMS);
}
