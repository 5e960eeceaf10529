#include "fit/register/pose_problem.h"

#include "base/error.h"
#include "fit/register/moments.h"
#include "geometry/view.h"
#include "objectives/comparison.h"
#include "ops/projector.h"
#include "parallel/split.h"

#include <stdlib.h>

/* Cells across the object at the verdict's level: enough to tell a wrong pose's edges from the right one's,
   and few enough for noise to average out. */
static const double VERDICT_CELLS = 40;
/* Cells across the object at the level whose moments are taken. More would only cost time. */
static const double MOMENT_CELLS = 20;
/* In voxels. A fit of the response bins pixels up to this size: it keeps seven images of a view, and the
   gradients of finer pixels are mostly noise. */
static const double MAX_BINNED_PIXEL = 0.8;

/* Replaces the counts of level 0 by their logarithms. */
static void take_logarithm(rf_pose_problem *problem, rf_arena *arena) {
    rf_level *full = problem->pyramid.levels;
    const rf_geometry *geometry = &full->scene.geometry;
    const int64_t pixels = rf_geometry_pixels(geometry);
    rf_logarithm_arguments arguments = {.counts = full->observed};
    arguments.values = rf_arena_take(arena, pixels, sizeof(float));
    arguments.mask = rf_array_dense(rf_arena_take(arena, pixels, 1), RF_U8, 1, &pixels);
    if (arena->base)
        rf_map_run(problem->context, RF_MAP_logarithm, &arguments, geometry->views, geometry->rows,
                   geometry->columns);
    full->observed = (rf_observed){.values = rf_array_dense(arguments.values, RF_F32, 1, &pixels),
                                   .weights = full->observed.weights,
                                   .mask = arguments.mask};
    problem->pyramid.settings.domain = RF_LOG;
}

/* The last of the levels that only bin pixels much smaller than a voxel, or 0. */
static int level_of_binned_pixels(const rf_pyramid *pyramid) {
    const rf_level *levels = pyramid->levels;
    int level = 0;
    while (level + 1 < pyramid->count && levels[level + 1].voxel == levels[0].voxel &&
           levels[level + 1].pixel <= MAX_BINNED_PIXEL * levels[0].voxel)
        level++;
    return level;
}

static void drop_levels_of_small_pixels(rf_pyramid *pyramid) {
    const int dropped = level_of_binned_pixels(pyramid);
    pyramid->count -= dropped;
    memmove(pyramid->levels, pyramid->levels + dropped, (size_t)pyramid->count * sizeof *pyramid->levels);
}

static void lay_out_work(rf_pose_problem *problem, rf_arena *host, rf_arena *arena) {
    const rf_pyramid *pyramid = &problem->pyramid;
    const rf_geometry *finest = &pyramid->levels[problem->model_level].scene.geometry;
    problem->response_work = rf_response_work_take(finest, host, arena);
    problem->rival_vectors =
        rf_arena_take(host, pyramid->count * finest->views, sizeof(double[RF_VIEW_NUMBERS]));

    const rf_scene *verdict_scene = &pyramid->levels[problem->verdict_level].scene;
    rf_scene one_view = {.grid = verdict_scene->grid, .geometry = verdict_scene->geometry};
    one_view.geometry.views = 1;
    const int64_t pixels = rf_geometry_pixels(&one_view.geometry);
    for (int i = 0; i < RF_COUNT(problem->verdict_images); i++)
        problem->verdict_images[i] = rf_arena_take(host, pixels, sizeof(float));
    problem->verdict_projection = rf_arena_take(arena, pixels, sizeof(float));

    const rf_backend *backend = problem->context->backend;
    int64_t work_bytes = backend->work_bytes(problem->context, &one_view, 1);
    for (int i = 0; i < pyramid->count; i++)
        work_bytes = rf_max(
            work_bytes, backend->work_bytes(problem->context, &pyramid->levels[i].scene, RF_MAX_CANDIDATES));
    problem->work = rf_arena_take(arena, work_bytes, 1);
}

/* A GPU then transposes each level's volume only once. A CPU copies just what the rays reach, at each pass.
 */
static void keep_layouts(rf_pose_problem *problem, rf_arena *host, rf_arena *arena) {
    rf_pyramid *pyramid = &problem->pyramid;
    for (int i = 0; problem->context->device && i < pyramid->count; i++) {
        rf_scene *scene = &pyramid->levels[i].scene;
        if (i > 0 && !rf_level_averages_voxels(&pyramid->levels[i])) {
            scene->layouts = pyramid->levels[i - 1].scene.layouts;
            continue;
        }
        void *memory = rf_arena_take(arena, problem->context->backend->layout_bytes(scene), 1);
        scene->layouts = rf_arena_take(host, 1, sizeof *scene->layouts);
        if (scene->layouts)
            *scene->layouts = (rf_volume_layouts){.memory = memory};
    }
}

/* With arenas that have memory, this also fills the pyramid. */
static void lay_out(rf_pose_problem *problem, const rf_scene *scene, rf_loss_settings settings,
                    const rf_observed *observed, v3 expected_centre, rf_arena *host, rf_arena *arena) {
    rf_pyramid *pyramid = &problem->pyramid;
    pyramid->settings = settings;
    pyramid->levels[0] = (rf_level){.scene = *scene, .observed = *observed};
    if (problem->matching.correlation && settings.domain == RF_COUNTS)
        take_logarithm(problem, arena);
    double centre[3];
    v3_store(centre, expected_centre);
    rf_pyramid_lay_out(pyramid, centre, host, arena);
    if (arena->base)
        rf_pyramid_fill(pyramid, problem->context);
    if (rf_matching_needs_whole_views(problem->matching))
        drop_levels_of_small_pixels(pyramid);
    else
        problem->model_level = level_of_binned_pixels(pyramid);
    problem->verdict_level =
        (int)rf_max(rf_pyramid_level(pyramid, pyramid->extent, VERDICT_CELLS), problem->model_level);
    problem->verdict_domain = pyramid->settings.domain;
    lay_out_work(problem, host, arena);
    keep_layouts(problem, host, arena);
}

rf_footprint rf_pose_problem_plan(const rf_context *context, const rf_scene *scene, rf_loss_settings settings,
                                  rf_matching matching, const rf_observed *observed, v3 expected_centre,
                                  rf_pose_problem *problem) {
    *problem = (rf_pose_problem){.context = context, .matching = matching};
    rf_arena host = {0};
    rf_arena arena = {0};
    lay_out(problem, scene, settings, observed, expected_centre, &host, &arena);
    return (rf_footprint){.host = host.used, .backend = arena.used};
}

/* A volume may be mostly air, so the search spreads its starts by the size of what is in it. */
static void measure_object(rf_pose_problem *problem) {
    const rf_pyramid *pyramid = &problem->pyramid;
    const rf_level *level = &pyramid->levels[rf_pyramid_level(pyramid, pyramid->extent, MOMENT_CELLS)];
    rf_array voxels = level->scene.volume;
    rf_copy_input_to_host(&problem->copies, &voxels);
    rf_volume_moments moments;
    if (problem->copies.status == RF_OK && rf_volume_moments_of(&level->scene.grid, &voxels, &moments)) {
        problem->centroid = v3_add(moments.centroid, v3_set(level->offset));
        problem->object_radius = moments.radius;
    } else {
        problem->centroid = v3_zero();
        problem->object_radius = problem->radius;
    }
}

rf_status rf_pose_problem_create(const rf_context *context, const rf_scene *scene, rf_loss_settings settings,
                                 rf_matching matching, const rf_observed *observed, v3 expected_centre,
                                 rf_pose_problem *problem, rf_error *error) {
    const rf_footprint bytes =
        rf_pose_problem_plan(context, scene, settings, matching, observed, expected_centre, problem);
    *problem = (rf_pose_problem){.context = context,
                                 .matching = matching,
                                 .parameter_count = RF_POSE_PARAMETERS,
                                 .radius = rf_box_radius(&scene->grid),
                                 .copies = {.context = context}};
    problem->host_memory = rf_alloc(bytes.host, 1);
    problem->memory = rf_backend_alloc(context, bytes.backend);
    if (!problem->host_memory || !problem->memory)
        return RF_OUT_OF_MEMORY(error, "the fit's pyramid and work space");
    lay_out(problem, scene, settings, observed, expected_centre, &(rf_arena){.base = problem->host_memory},
            &(rf_arena){.base = problem->memory});
    measure_object(problem);
    problem->verdict_observed = problem->pyramid.levels[problem->verdict_level].observed;
    rf_copy_observed(&problem->copies, &problem->verdict_observed, rf_copy_input_to_host);
    return rf_device_copies_status(&problem->copies, error);
}

rf_status rf_pose_problem_destroy(rf_pose_problem *problem, rf_status status, rf_error *error) {
    free(problem->host_memory);
    rf_backend_free(problem->context, problem->memory);
    return rf_device_copies_finish(&problem->copies, status, error);
}

rf_pose_problem rf_pose_problem_rematched(const rf_pose_problem *problem, rf_matching matching) {
    rf_pose_problem other = *problem;
    other.matching = matching;
    other.renderer = NULL;
    drop_levels_of_small_pixels(&other.pyramid);
    other.verdict_level -= problem->model_level;
    other.model_level = 0;
    return other;
}

rf_pose_problem rf_pose_problem_rival(const rf_pose_problem *problem, rf_rival rival) {
    rf_pose_problem other = *problem;
    const rf_geometry *full = &problem->pyramid.levels[0].scene.geometry;
    for (int64_t index = 0; index < full->views; index++) {
        rf_view view = rf_view_at(full, rival == RF_VIEWS_REVERSED ? full->views - 1 - index : index);
        if (rival == RF_COLUMNS_MIRRORED)
            view.u = v3_neg(view.u);
        if (rival == RF_ROWS_MIRRORED)
            view.v = v3_neg(view.v);
        for (int i = 0; i < other.pyramid.count; i++) {
            rf_level *level = &other.pyramid.levels[i];
            if (i > 0)
                view = rf_view_bin(view, level->pixel_factor[0], level->pixel_factor[1]);
            double *vectors = problem->rival_vectors + i * full->views * RF_VIEW_NUMBERS;
            rf_view_store(&view, vectors, index);
            level->scene.geometry.vectors = vectors;
        }
    }
    return other;
}

/* From the full grid's centre to a coarse one's, in the world. A placement is that of the first, but the
   projector rotates a grid about its own centre. */
static v3 centre_offset(const rf_level *level, rf_se3 placement) {
    return rf_so3_act(placement.q, v3_set(level->offset));
}

static rf_rigid_transform level_transform(const rf_level *level, rf_se3 placement) {
    placement.t = v3_add(placement.t, centre_offset(level, placement));
    return rf_rigid_transform_of(placement);
}

static rf_trial_pose trial_at_level(const rf_pose_problem *problem, int level, rf_se3 placement,
                                    rf_se3 anchor) {
    const rf_level *at = &problem->pyramid.levels[level];
    return (rf_trial_pose){.pose = level_transform(at, placement), .anchor = level_transform(at, anchor)};
}

/* The derivative by a rotation about the full grid's centre is that about the level's centre, plus the
   offset's cross product with the derivative by the translation. */
static void move_pivot_of_vector(v3 offset, double *by_pose, long stride) {
    const v3 extra = v3_cross(offset, (v3){by_pose[0], by_pose[stride], by_pose[2 * stride]});
    by_pose[3 * stride] += extra.x;
    by_pose[4 * stride] += extra.y;
    by_pose[5 * stride] += extra.z;
}

static void move_pivot(v3 offset, const rf_normal_equations *equations) {
    const long count = equations->count;
    move_pivot_of_vector(offset, equations->gradient, 1);
    for (long row = 0; row < count; row++)
        move_pivot_of_vector(offset, equations->hessian + row * count, 1);
    for (long column = 0; column < count; column++)
        move_pivot_of_vector(offset, equations->hessian + column, count);
}

static void clear_evaluation(rf_pose_evaluation *evaluation, double loss) {
    const rf_normal_equations equations = evaluation->equations;
    const size_t count = (size_t)equations.count;
    memset(equations.gradient, 0, count * sizeof(double));
    memset(equations.hessian, 0, count * count * sizeof(double));
    *evaluation = (rf_pose_evaluation){.equations = equations, .loss = loss, .plain_loss = loss};
}

static bool all_finite(const double *values, int count) {
    for (int i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return false;
    return true;
}

static bool is_finite(const rf_pose_evaluation *evaluation) {
    const rf_normal_equations *equations = &evaluation->equations;
    return isfinite(evaluation->loss) && isfinite(evaluation->plain_loss) &&
           isfinite(evaluation->squared_gradient) && all_finite(equations->gradient, equations->count) &&
           all_finite(equations->hessian, equations->count * equations->count);
}

static void run_fused_pass(const rf_pose_problem *problem, int level, double robust_scale, int count,
                           const rf_trial_pose *trials, double (*terms)[RF_POSE_TERMS]) {
    const rf_level *at = &problem->pyramid.levels[level];
    rf_pose_call call = {.scene = &at->scene,
                         .settings = problem->pyramid.settings,
                         .observed = &at->observed,
                         .trials = trials,
                         .trial_count = count,
                         .sums = terms};
    call.settings.robust_scale = robust_scale;
    rf_pose_pass(problem->context, problem->work, &call);
}

/* All trials in one sweep over the volume, with no image in memory. */
static void evaluate_fused(const rf_pose_problem *problem, int level, const rf_loss_variant *loss_variant,
                           int count, const rf_trial_pose *trials, rf_pose_evaluation *evaluations) {
    double terms[RF_MAX_CANDIDATES][RF_POSE_TERMS] = {0};
    run_fused_pass(problem, level, loss_variant->robust_scale, count, trials, terms);
    for (int i = 0; i < count; i++) {
        rf_pose_evaluation *evaluation = &evaluations[i];
        evaluation->loss = terms[i][RF_POSE_LOSS];
        evaluation->plain_loss = terms[i][RF_POSE_PLAIN_LOSS];
        evaluation->pixels = terms[i][RF_POSE_PIXELS];
        evaluation->squared_gradient = terms[i][RF_POSE_SQUARED_GRADIENT];
        rf_normal_equations_unpack(&evaluation->equations, terms[i] + RF_POSE_GRADIENT,
                                   terms[i] + RF_POSE_INFORMATION, RF_POSE_PARAMETERS);
    }
}

static rf_response_call response_call(const rf_pose_problem *problem, int level,
                                      const rf_loss_variant *loss_variant, rf_trial_pose trial) {
    return (rf_response_call){.context = problem->context,
                              .projector_work = problem->work,
                              .work = problem->response_work,
                              .level = &problem->pyramid.levels[level],
                              .is_coarse = level > 0,
                              .settings = problem->pyramid.settings,
                              .matching = problem->matching,
                              .loss_variant = loss_variant,
                              .trial = trial};
}

static void evaluate_in_steps(const rf_pose_problem *problem, int level, const rf_loss_variant *loss_variant,
                              int count, const rf_trial_pose *trials, rf_pose_evaluation *evaluations) {
    for (int i = 0; i < count; i++) {
        const rf_response_call call = response_call(problem, level, loss_variant, trials[i]);
        rf_response_evaluate(&call, &evaluations[i]);
    }
}

void rf_pose_normal_equations(const rf_pose_problem *problem, int level, const rf_loss_variant *loss_variant,
                              int count, const rf_se3 *placements, const rf_se3 *anchors,
                              rf_pose_evaluation *evaluations) {
    rf_trial_pose trials[RF_MAX_CANDIDATES];
    for (int i = 0; i < count; i++)
        trials[i] = trial_at_level(problem, level, placements[i], anchors[i]);

    if (rf_matching_needs_whole_views(problem->matching))
        evaluate_in_steps(problem, level, loss_variant, count, trials, evaluations);
    else
        evaluate_fused(problem, level, loss_variant, count, trials, evaluations);

    for (int i = 0; i < count; i++) {
        if (is_finite(&evaluations[i]))
            move_pivot(centre_offset(&problem->pyramid.levels[level], placements[i]),
                       &evaluations[i].equations);
        else
            clear_evaluation(&evaluations[i], INFINITY);
    }
}

/* See RF_POSE_SQUARED_GRADIENT. It is 1 where no pixel depends on the translation, and 0 for a failed
   evaluation. */
static double dispersion_of(const rf_pose_evaluation *evaluation) {
    if (!isfinite(evaluation->loss))
        return 0;
    const double *hessian = evaluation->equations.hessian;
    const long diagonal_step = evaluation->equations.count + 1;
    const double trace = hessian[0] + hessian[diagonal_step] + hessian[2 * diagonal_step];
    return trace > 0 ? evaluation->squared_gradient / trace : 1;
}

void rf_pose_evaluate(const rf_pose_problem *problem, int level, const rf_loss_variant *loss_variant,
                      int count, const rf_se3 *placements, const rf_se3 *anchors, rf_pose_sums *sums) {
    rf_pose_evaluation evaluations[RF_MAX_CANDIDATES];
    for (int i = 0; i < count; i++)
        evaluations[i] = (rf_pose_evaluation){.equations = rf_pose_sums_equations(&sums[i])};
    rf_pose_normal_equations(problem, level, loss_variant, count, placements, anchors, evaluations);
    for (int i = 0; i < count; i++) {
        sums[i].loss = evaluations[i].loss;
        sums[i].plain_loss = evaluations[i].plain_loss;
        sums[i].pixels = evaluations[i].pixels;
        sums[i].dispersion = dispersion_of(&evaluations[i]);
    }
}

double rf_pose_overlap(const rf_pose_problem *problem, int level, rf_se3 placement) {
    const rf_trial_pose trial = trial_at_level(problem, level, placement, placement);
    double terms[1][RF_POSE_TERMS];
    run_fused_pass(problem, level, 0, 1, &trial, terms);
    if (!all_finite(terms[0], RF_POSE_TERMS))
        return NAN;
    double information = 0;
    for (int n = RF_POSE_INFORMATION; n < RF_POSE_SQUARED_GRADIENT; n++)
        information += fabs(terms[0][n]);
    return information;
}

void rf_pose_gradient_covariance(const rf_pose_problem *problem, const rf_loss_variant *loss_variant,
                                 rf_se3 placement, rf_se3 anchor, double *matrix) {
    const rf_response_call call =
        response_call(problem, 0, loss_variant, trial_at_level(problem, 0, placement, anchor));
    rf_response_block_products(&call, problem->pyramid.extent, matrix);
}

rf_fitted_response rf_pose_fit_response(const rf_pose_problem *problem, int level,
                                        const rf_loss_variant *loss_variant, rf_se3 placement, rf_se3 anchor,
                                        int64_t view) {
    const rf_response_call call =
        response_call(problem, level, loss_variant, trial_at_level(problem, level, placement, anchor));
    return rf_response_of_view(&call, view);
}

void rf_pose_project(const rf_pose_problem *problem, rf_se3 placement, int64_t view, float *image) {
    const int level = problem->verdict_level;
    const rf_scene scene =
        rf_scene_of_views(problem->pyramid.levels[level].scene, (rf_range){.first = view, .count = 1});
    const int64_t pixels = rf_geometry_pixels(&scene.geometry);
    const rf_project_call call = {.scene = &scene,
                                  .trial = trial_at_level(problem, level, placement, placement),
                                  .images = rf_array_dense(problem->verdict_projection, RF_F32, 1, &pixels)};
    problem->context->backend->project(problem->context, problem->work, &call);
    rf_backend_copy(problem->context, image, problem->verdict_projection, pixels * (int64_t)sizeof(float));
}

void rf_pose_project_window(const rf_pose_problem *problem, rf_se3 placement, rf_se3 anchor, int64_t view,
                            rf_window window) {
    const int level = problem->model_level;
    rf_response_call call =
        response_call(problem, level, NULL, trial_at_level(problem, level, placement, anchor));
    call.renderer = problem->renderer;
    rf_response_project(&call, view, window);
}

int64_t rf_pose_model_bin(const rf_pose_problem *problem, int axis) {
    int64_t bin = 1;
    for (int level = 1; level <= problem->model_level; level++)
        bin *= problem->pyramid.levels[level].pixel_factor[axis];
    return bin;
}
