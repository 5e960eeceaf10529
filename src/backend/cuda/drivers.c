/* The CUDA back end: each call is a few launches, and brings back only its sums and its faults. */
#include "backend/backend.h"
#include "backend/cuda/adjoint_kernel.h"
#include "backend/cuda/map.h"
#include "backend/cuda/pixel_kernels.h"
#include "base/alloc.h"

#include <stdlib.h>

/* Sums the partials level by level, each level behind the last. Returns where the (series, terms) sums are.
 */
static double *sum_trees(rf_device *device, double *partials, int64_t series, int64_t count, int64_t terms) {
    for (; count > 1; count = rf_ceil_div(count, RF_TILE)) {
        const rf_fold_arguments level = {
            .from = partials, .to = partials + series * count * terms, .count = count, .terms = terms};
        rf_device_launch(device, RF_LAUNCH_fold_level, series * rf_ceil_div(count, RF_TILE) * terms, &level);
        partials = level.to;
    }
    return partials;
}

static rf_faults faults_of(rf_block_tally tally) {
    return (rf_faults){.count = (int64_t)tally.count,
                       .first = tally.count ? INT64_MAX - (int64_t)tally.first : -1};
}

static rf_faults fetch_faults(rf_device *device, const rf_block_tally *faults) {
    rf_block_tally tally = {0};
    rf_device_copy(device, &tally, faults, sizeof tally);
    return faults_of(tally);
}

static bool objective(const rf_context *context, const rf_objective_call *call, rf_objective_result *result) {
    rf_device *device = context->device;
    const int64_t tiles = rf_ceil_div(call->count, RF_TILE);
    struct totals {
        rf_block_tally faults[2]; /* of the inputs, and of the results */
        double loss;
    } totals = {0};
    const int64_t partial_bytes = rf_tree_doubles(1, tiles, 1) * (int64_t)sizeof(double);
    struct totals *device_totals = rf_device_alloc(device, (int64_t)sizeof totals + partial_bytes);
    if (!device_totals)
        return false;
    double *partials = (double *)(device_totals + 1);
    rf_device_zero(device, device_totals, sizeof totals);
    rf_device_launch(
        device, RF_LAUNCH_objective, tiles,
        &(rf_objective_arguments){.call = *call, .partials = partials, .faults = device_totals->faults});
    if (tiles)
        rf_device_copy(device, &device_totals->loss, sum_trees(device, partials, 1, tiles, 1),
                       sizeof totals.loss);
    rf_device_copy(device, &totals, device_totals, sizeof totals);
    rf_device_free(device, device_totals);
    *result = (rf_objective_result){.loss = totals.loss,
                                    .flags = 0,
                                    .bad_input = faults_of(totals.faults[0]),
                                    .bad_result = faults_of(totals.faults[1])};
    return true;
}

static rf_faults simulate(const rf_context *context, const rf_simulate_call *call) {
    rf_device *device = context->device;
    const rf_simulate_arguments a = {.call = *call, .faults = rf_device_alloc(device, sizeof *a.faults)};
    if (!a.faults)
        return (rf_faults){.count = 0, .first = -1};
    rf_device_zero(device, a.faults, sizeof *a.faults);
    rf_device_launch(device, RF_LAUNCH_simulate, rf_ceil_div(call->count, RF_TILE), &a);
    const rf_faults faults = fetch_faults(device, a.faults);
    rf_device_free(device, a.faults);
    return faults;
}

typedef struct ray_work {
    int64_t tiles;
    rf_block_tally *faults;
    float *exchanged; /* the volume with x and y swapped, for rays that run mostly along x */
    rf_ray_frame *frames;
    double *by_tile; /* the pose terms of each tile, and then the levels of their sums */
} ray_work;

static int64_t layout_bytes(const rf_scene *scene) {
    return rf_size_mul(rf_scene_voxels(scene), sizeof(float));
}

static ray_work lay_out(rf_arena *arena, const rf_scene *scene, int trials) {
    const rf_geometry *g = &scene->geometry;
    ray_work w = {.tiles = rf_ceil_div(g->rows * g->columns, RF_TILE)};
    w.faults = rf_arena_take(arena, 1, sizeof *w.faults);
    w.exchanged = scene->layouts ? scene->layouts->memory : rf_arena_take(arena, layout_bytes(scene), 1);
    w.frames = rf_arena_take(arena, trials * g->views, sizeof(rf_ray_frame));
    w.by_tile = rf_arena_take(arena,
                              rf_tree_doubles(trials * g->views, w.tiles, RF_POSE_TERMS) +
                                  rf_tree_doubles(trials, g->views, RF_POSE_TERMS),
                              sizeof(double));
    return w;
}

static int64_t work_bytes(const rf_context *context, const rf_scene *scene, int trial_count) {
    (void)context;
    rf_arena arena = {0};
    lay_out(&arena, scene, trial_count);
    return arena.used;
}

static rf_inner_samples inner_samples_of(const rf_axis_view *view) {
    if (view->stride[1] != 1 || view->rows < 1 ||
        llabs(view->stride[2]) > (INT32_MAX - view->size[1]) / view->rows)
        return (rf_inner_samples){0};
    return (rf_inner_samples){.columns = (uint32_t)view->size[1] - 1,
                              .rows = (uint32_t)view->rows - 1,
                              .row_of_border = (uint32_t) - (RF_BORDER + view->first_row),
                              .pitch = (int32_t)view->stride[2]};
}

/* Copies the views' frames to the device, and describes the volume for each axis that rays may step along. */
static rf_rays upload_rays(rf_device *device, const ray_work *w, const rf_scene *scene,
                           const rf_trial_pose *trials, int trial_count) {
    const rf_geometry *g = &scene->geometry;
    rf_ray_frame frames[64];
    for (int64_t first = 0, images = trial_count * g->views; first < images; first += RF_COUNT(frames)) {
        const int64_t count = rf_min(RF_COUNT(frames), images - first);
        for (int64_t i = first; i < first + count; i++)
            rf_scene_frame(scene, i % g->views, &trials[i / g->views], &frames[i - first]);
        rf_device_copy(device, w->frames + first, frames, count * (int64_t)sizeof *frames);
    }
    const int64_t *n = scene->grid.shape;
    const int64_t *bytes = scene->volume.strides;
    const int64_t x = bytes[2] / 4, y = bytes[1] / 4, z = bytes[0] / 4; /* strides in floats */
    const int32_t nx = (int32_t)n[2], ny = (int32_t)n[1], nz = (int32_t)n[0];
    const int32_t first = (int32_t)rf_scene_slab(scene).first;
    const int32_t held = (int32_t)rf_scene_slab(scene).count;
    const int64_t across =
        rf_min(g->rows, g->columns) < RF_PATCH_RAYS ? 0 : rf_ceil_div(g->columns, RF_PATCH_RAYS);
    rf_rays rays = {.axes = {{.data = w->exchanged,
                              .stride = {n[1], 1, n[1] * n[2]},
                              .size = {nx, ny, nz},
                              .first_plane = 0,
                              .first_row = first,
                              .rows = held},
                             {.data = scene->volume.data,
                              .stride = {y, x, z},
                              .size = {ny, nx, nz},
                              .first_plane = 0,
                              .first_row = first,
                              .rows = held},
                             {.data = scene->volume.data,
                              .stride = {z, x, y},
                              .size = {nz, nx, ny},
                              .first_plane = first,
                              .first_row = 0,
                              .rows = ny}},
                    .size = {nx, ny, nz},
                    .longest_side = (float)rf_max(nx, rf_max(ny, nz)),
                    .frames = w->frames,
                    .views = g->views,
                    .pixels = g->rows * g->columns,
                    .rows = g->rows,
                    .columns = g->columns,
                    .tiles = w->tiles,
                    .patches = across ? across * rf_ceil_div(g->rows, RF_PATCH_RAYS) : w->tiles,
                    .patches_across = across};
    for (rf_axis_view *axis = rays.axes; axis < rays.axes + RF_COUNT(rays.axes); axis++)
        axis->inner = inner_samples_of(axis);
    return rays;
}

static void exchange_axes(rf_device *device, const ray_work *w, const rf_scene *scene) {
    if (scene->layouts && scene->layouts->is_made[0])
        return;
    if (scene->layouts)
        scene->layouts->is_made[0] = true;
    const rf_array *volume = &scene->volume;
    const int64_t *n = volume->shape;
    rf_device_launch(device, RF_LAUNCH_exchange,
                     n[0] * rf_ceil_div(n[1], RF_TRANSPOSE_SIDE) * rf_ceil_div(n[2], RF_TRANSPOSE_SIDE),
                     &(rf_exchange_arguments){.volume = *volume, .transposed = w->exchanged});
}

static rf_faults project(const rf_context *context, void *work, const rf_project_call *call) {
    rf_device *device = context->device;
    const rf_scene *scene = call->scene;
    const rf_trial_batch batch = rf_trials_of(call);
    const ray_work w = lay_out(&(rf_arena){.base = work}, scene, batch.count);
    rf_project_arguments a = {.rays = upload_rays(device, &w, scene, batch.trials, batch.count),
                              .images = call->images,
                              .faults = w.faults};
    memcpy(a.derivative, call->derivative, sizeof a.derivative);
    exchange_axes(device, &w, scene);
    rf_device_zero(device, w.faults, sizeof *w.faults);
    rf_device_launch(device, rf_array_given(call->derivative) ? RF_LAUNCH_differentiate : RF_LAUNCH_project,
                     batch.count * scene->geometry.views * a.rays.patches, &a);
    return call->ignores_faults ? faults_of((rf_block_tally){0}) : fetch_faults(device, w.faults);
}

static void pose_pass(const rf_context *context, void *work, const rf_pose_call *call) {
    rf_device *device = context->device;
    const rf_scene *scene = call->scene;
    const int64_t views = scene->geometry.views;
    const int64_t trials = call->trial_count;
    const ray_work w = lay_out(&(rf_arena){.base = work}, scene, call->trial_count);
    const rf_pose_arguments a = {.rays = upload_rays(device, &w, scene, call->trials, call->trial_count),
                                 .model = call->settings,
                                 .observed = *call->observed,
                                 .by_tile = w.by_tile};
    exchange_axes(device, &w, scene);
    rf_device_launch(device, RF_LAUNCH_pose_pass, trials * views * w.tiles, &a);
    double *by_view = sum_trees(device, w.by_tile, trials * views, w.tiles, RF_POSE_TERMS);
    const int64_t bytes = trials * (call->by_view ? views : 1) * (int64_t)sizeof *call->sums;
    memset(call->sums, 0, (size_t)bytes);
    rf_device_copy(device, call->sums,
                   call->by_view ? by_view : sum_trees(device, by_view, trials, views, RF_POSE_TERMS), bytes);
}

static int64_t adjoint_bytes(const rf_scene *scene, int trial_count) {
    return trial_count * scene->geometry.views * (int64_t)sizeof(rf_ray_frame);
}

/* A block may take the same patch of several views, if their rays stay within its window. Whether they do is
   judged by the central rays of the first views, and changes only the speed. */
static int views_together(const rf_scene *scene, const rf_trial_pose *trial) {
    if (scene->geometry.views < RF_MAX_VIEWS_TOGETHER)
        return 1;
    const int64_t *n = scene->grid.shape;
    const double half_side = 0.5 * (double)rf_max(n[0], rf_max(n[1], n[2]));
    rf_ray rays[2];
    for (int i = 0; i < 2; i++) {
        rf_ray_frame frame;
        rf_scene_frame(scene, i * (RF_MAX_VIEWS_TOGETHER - 1L), trial, &frame);
        rays[i] = rf_ray_through(&frame, frame.centre_column, frame.centre_row);
    }
    const double apart_u = fabs(rays[0].u0 - rays[1].u0) + half_side * fabs(rays[0].du - rays[1].du);
    const double apart_v = fabs(rays[0].v0 - rays[1].v0) + half_side * fabs(rays[0].dv - rays[1].dv);
    const bool are_close = rays[0].along_y == rays[1].along_y && vd_max(apart_u, apart_v) <= RF_WINDOW_SLACK;
    return are_close ? RF_MAX_VIEWS_TOGETHER : 1;
}

static void adjoint(const rf_context *context, void *work, const rf_adjoint_call *call) {
    rf_scene scene = *call->scene;
    const int64_t *n = scene.grid.shape;
    scene.volume = rf_array_dense(NULL, RF_F32, 3, n);
    const ray_work w = {.tiles = rf_ceil_div(scene.geometry.rows * scene.geometry.columns, RF_TILE),
                        .frames = work};
    rf_adjoint_arguments a = {
        .rays = upload_rays(context->device, &w, &scene, call->batch.trials, call->batch.count),
        .image_count = call->batch.count * scene.geometry.views,
        .views_together = views_together(&scene, call->batch.trials),
        .images = call->images,
        .scale = call->scale,
        .sums = (uint64_t *)call->sums};
    /* The sums are not transposed, so rays along x use the strides of a dense volume. */
    memcpy(a.rays.axes[0].stride, (const int64_t[]){1, n[2], n[1] * n[2]}, sizeof a.rays.axes[0].stride);
    rf_device_launch(context->device, RF_LAUNCH_adjoint,
                     rf_ceil_div(a.image_count, a.views_together) * a.rays.patches, &a);
}

static void map(const rf_context *context, const rf_map_call *call) {
    const int64_t groups = call->shape[0];
    const int64_t terms = rf_map_terms(call->map);
    const rf_range sites = rf_map_sites(call);
    struct {
        rf_map_domain domain;
        uint64_t arguments[RF_MAX_ARGUMENT_WORDS];
    } launch = {.domain = {.size = call->shape[1] * call->shape[2],
                           .columns = call->shape[2],
                           .tiles = rf_ceil_div(sites.count, RF_TILE),
                           .first = sites.first,
                           .end = rf_range_end(sites),
                           .partials = call->sums ? call->work : NULL}};
    memcpy(launch.arguments, call->arguments, rf_map_argument_bytes(call->map));
    rf_device *device = context->device;
    const int threads = rf_map_site_threads(call->map);
    const int64_t tiles = launch.domain.tiles;
    rf_device_launch(device, (int)call->map,
                     threads > 1 ? groups * sites.count * threads / RF_TILE : groups * tiles, &launch);
    if (!call->sums || !groups)
        return;
    double *sums = call->sites.count ? call->work : sum_trees(device, call->work, groups, tiles, terms);
    const int64_t bytes = groups * (call->sites.count ? tiles : 1) * terms * (int64_t)sizeof(double);
    if (call->total)
        rf_device_copy(device, call->total, sum_trees(device, sums, 1, groups, 1), sizeof(double));
    else
        (call->defers ? rf_device_fetch_later : rf_device_copy)(device, call->sums, sums, bytes);
}

static void shrink(const rf_context *context, const rf_shrink_call *call) {
    rf_device_launch(context->device, RF_LAUNCH_shrink, rf_ceil_div(rf_array_count(&call->smaller), RF_TILE),
                     call);
}

static void bin(const rf_context *context, const rf_bin_call *call) {
    rf_device_launch(context->device, RF_LAUNCH_bin,
                     rf_ceil_div(rf_array_count(&call->binned.values), RF_TILE), call);
}

const rf_backend rf_backend_cuda = {
    .name = "cuda",
    .objective = objective,
    .simulate = simulate,
    .work_bytes = work_bytes,
    .layout_bytes = layout_bytes,
    .project = project,
    .pose_pass = pose_pass,
    .adjoint_bytes = adjoint_bytes,
    .adjoint = adjoint,
    .map = map,
    .shrink = shrink,
    .bin = bin,
};
