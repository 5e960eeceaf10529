/* Chooses between the aligned kernels and the general ones, and scales the general adjoint's fixed point. */
#include "ops/operator.h"

#include "geometry/view.h"
#include "numeric/vector.h"
#include "ops/aligned_operator.h"

/* The aligned kernels' lanes run along z, so with fewer slices most of them would idle. */
enum { MIN_ALIGNED_SLICES = 4 };
/* The views whose moments are summed at a time, on the stack. */
enum { MOMENT_BATCH_VIEWS = 64 };
enum { CACHE_LINE_BYTES = 64 };

/* The most that one sample may be in fixed point: half of what the kernels' 32 bits hold. */
static const double MAX_SAMPLE = 0x1p30;
/* The bound on the pixels counts as at least this, so that images of zeros get a finite scale. */
static const double MIN_PIXEL_BOUND = 1e-80;

/* What can be told without looking at the views. */
static bool may_be_aligned(const rf_scene *scene) {
    return !scene->never_aligned && !rf_geometry_has_perspective(&scene->geometry) &&
           scene->grid.shape[0] >= MIN_ALIGNED_SLICES;
}

bool rf_scene_is_aligned(const rf_scene *scene, const rf_trial_pose *trial) {
    if (!may_be_aligned(scene))
        return false;
    for (int64_t view = 0; view < scene->geometry.views; view++) {
        rf_ray_frame frame;
        rf_ray_frame_make(&scene->grid, &scene->geometry, view, trial, &frame);
        if (!rf_ray_frame_is_aligned(&frame))
            return false;
    }
    return true;
}

/* Of the adjoint's sums, one for each voxel, which are at the start of `work`. */
static int64_t fixed_point_bytes(const rf_scene *scene) {
    return rf_ceil_div(rf_scene_voxels(scene), CACHE_LINE_BYTES / sizeof(int64_t)) * CACHE_LINE_BYTES;
}

int64_t rf_operator_bytes(const rf_context *context, const rf_scene *scene, unsigned operations) {
    return rf_operator_batch_bytes(context, scene, operations, 1);
}

int64_t rf_operator_batch_bytes(const rf_context *context, const rf_scene *scene, unsigned operations,
                                int poses) {
    const rf_geometry *g = &scene->geometry;
    const int64_t batch[3] = {rf_min(MOMENT_BATCH_VIEWS, poses * g->views), g->rows, g->columns};
    int64_t bytes = rf_map_doubles(batch, RF_MOMENTS) * (int64_t)sizeof(double);
    if (may_be_aligned(scene))
        bytes = rf_max(bytes, rf_aligned_bytes(scene));
    if (operations & RF_ONLY_ALIGNED)
        return bytes;
    if (operations & RF_FORWARD)
        bytes = rf_max(bytes, context->backend->work_bytes(context, scene, poses));
    if (operations & RF_ADJOINT)
        bytes = rf_max(bytes, fixed_point_bytes(scene) + context->backend->adjoint_bytes(scene, poses));
    return bytes;
}

rf_faults rf_operator_forward(const rf_context *context, void *work, const rf_project_call *call) {
    if (!call->batch.count && rf_scene_is_aligned(call->scene, &call->trial))
        return rf_aligned_project(context, work, call);
    return context->backend->project(context, work, call);
}

double rf_largest_moment(const double *moments, int64_t views, double largest) {
    for (int64_t view = 0; view < views; view++) {
        const double fourth_powers = moments[view * RF_MOMENTS + RF_MOMENTS - 1];
        if (!isfinite(fourth_powers))
            return NAN;
        if (fourth_powers > largest)
            largest = fourth_powers;
    }
    return largest;
}

/* The power of two that keeps a sample within MAX_SAMPLE. A ray's step crosses at most one voxel along each
   axis. */
static double fixed_point_scale(const rf_grid *grid, double moment) {
    enum { MANTISSA_BITS = 52 };
    const m3 steps = m3_transpose(m3_set(grid->affine, 4));
    const double longest_step = v3_norm(steps.row[0]) + v3_norm(steps.row[1]) + v3_norm(steps.row[2]);
    const double largest_sample = vd_max(sqrt(sqrt(moment)), MIN_PIXEL_BOUND) * longest_step;
    return vd_from_bits(vd_bits(MAX_SAMPLE / largest_sample) >> MANTISSA_BITS << MANTISSA_BITS);
}

void rf_operator_adjoint_of_part(const rf_context *context, void *work, const rf_scene *scene,
                                 rf_trial_batch batch, const rf_array *images, double moment) {
    if (batch.count == 1 && rf_scene_is_aligned(scene, batch.trials)) {
        rf_aligned_backproject(context, work, scene, batch.trials, images);
        return;
    }
    const rf_adjoint_call call = {.scene = scene,
                                  .batch = batch,
                                  .images = *images,
                                  .scale = fixed_point_scale(&scene->grid, moment),
                                  .sums = work};
    rf_backend_zero(context, call.sums, fixed_point_bytes(scene));
    if (batch.count)
        context->backend->adjoint(context, (char *)work + fixed_point_bytes(scene), &call);
    const rf_from_fixed_point_arguments to_floats = {
        .sums = call.sums, .unit = 1 / call.scale, .out = rf_array_broadcast(&scene->volume, &scene->volume)};
    const int64_t *shape = scene->volume.shape;
    rf_map_run(context, RF_MAP_unfix, &to_floats, shape[0], shape[1], shape[2]);
}

bool rf_operator_adjoint(const rf_context *context, void *work, const rf_scene *scene, rf_trial_batch batch,
                         const rf_array *images) {
    const rf_geometry *g = &scene->geometry;
    double moment = 0;
    for (int64_t first = 0; first < batch.count * g->views; first += MOMENT_BATCH_VIEWS) {
        const int64_t count = rf_min(MOMENT_BATCH_VIEWS, batch.count * g->views - first);
        const rf_moment_arguments arguments = {.x = *images, .first = first * g->rows * g->columns};
        double sums[RF_MOMENTS * MOMENT_BATCH_VIEWS];
        const rf_map_call call = {.map = RF_MAP_moments,
                                  .arguments = &arguments,
                                  .shape = {count, g->rows, g->columns},
                                  .work = work,
                                  .sums = sums};
        context->backend->map(context, &call);
        moment = rf_largest_moment(sums, count, moment);
    }
    if (isnan(moment))
        return false;
    rf_operator_adjoint_of_part(context, work, scene, batch, images, moment);
    return true;
}
