#include "fit/volume_problem.h"

#include "numeric/trig.h"

/* The prior's knee, in typical attenuations; and the error of a line integral through voxels, in typical
   attenuations times their size. */
static const double KNEE = 0.01, SAMPLING_ERROR = 0.1;
/* In a typical voxel's information: the stiffness of the penalty on negative voxels, and the least that a
   voxel's scale allows for. */
static const double STIFFNESS = 4, LEAST_INFORMATION = 0.2;

enum { LEAST_BATCH = 1 << 18 };

static const rf_trial AT_REST = {{{1, 0, 0, 0, 1, 0, 0, 0, 1}}, {{1, 0, 0, 0, 1, 0, 0, 0, 1}}};

/* The scan's axis is the one that the rays have least of. */
static void find_axes(rf_volume_problem *p, const rf_geometry *g) {
    double share[3] = {0};
    for (const double *view = g->vectors; view < g->vectors + 12 * g->views; view += 12) {
        const v3 d = g->beam == RF_CONE ? v3_sub(v3_set(view + 3), v3_set(view)) : v3_set(view);
        share[0] += d.z * d.z, share[1] += d.y * d.y, share[2] += d.x * d.x;
    }
    const int axis = share[0] <= vd_min(share[1], share[2]) ? 0 : share[1] <= share[2] ? 1 : 2;
    p->across[0] = axis == 0;
    p->across[1] = axis == 2 ? 1 : 2;
}

void rf_volume_problem_lay_out(rf_volume_problem *p, unsigned refine, double pixel, rf_arena *host,
                               rf_arena *arena) {
    const rf_scene *full = &p->pyramid.levels[0].scene;
    const rf_geometry *g = &full->geometry;
    const int64_t *n = full->grid.shape, voxels = rf_size_product(n, 3), pixels = g->rows * g->columns;
    rf_pyramid_lay_out(&p->pyramid, (const double[3]){0}, host, arena);
    rf_motion_lay_out(&p->motion, g, refine, pixel, host);
    find_axes(p, g);
    const int64_t batch = refine ? rf_min(rf_max(rf_max(LEAST_BATCH, voxels / 8) / pixels, 1), g->views) : 0;
    p->derivative_pixels = batch * pixels;

    /* Only turns about other axes than z take an aligned scan out of line. */
    const bool aligned =
        !p->motion.tilt && !p->motion.free[RF_MOTIONS - 2] && rf_scene_is_aligned(full, &AT_REST);
    int64_t work = 0, partials = rf_max(rf_map_doubles(n, 3),
                                        rf_map_doubles((const int64_t[]){g->views, g->rows, g->columns}, 2));
    for (int i = 0; i < p->pyramid.count; i++) {
        const rf_scene *scene = &p->pyramid.levels[i].scene;
        const int64_t own = scene->geometry.rows * scene->geometry.columns;
        work = rf_max(work, rf_operator_bytes(p->context, scene,
                                              aligned && i == 0 ? RF_ONLY_ALIGNED : RF_FORWARD | RF_ADJOINT));
        partials = rf_max(
            partials, rf_map_doubles((const int64_t[]){rf_min(p->derivative_pixels / own, g->views), 1, own},
                                     RF_MOTION_PAIRS));
    }
    for (int i = 0; i < 2; i++) {
        rf_filter_lay_out(&p->ramps[i], n[p->across[i]], host, arena);
        work = rf_max(work, rf_filter_scratch_bytes(&p->ramps[i], voxels / n[p->across[i]]));
    }
    p->vectors = rf_arena_take(host, g->views, sizeof(double[12]));
    p->sums = rf_arena_take(host, rf_max(g->views * RF_MOTION_PAIRS, 3 * n[0]), sizeof(double));
    p->images = rf_arena_take(arena, rf_geometry_pixels(g), sizeof(float));
    p->derivative = rf_arena_take(arena, 6 * p->derivative_pixels, sizeof(float));
    p->scratch = rf_arena_take(arena, voxels, sizeof(float));
    p->moved = rf_arena_take(arena, g->views, sizeof(double[12]));
    p->partials = rf_arena_take(arena, partials, sizeof(double));
    p->work = rf_arena_take(arena, work, 1);
}

void rf_volume_sum(const rf_volume_problem *p, rf_map map, const void *arguments, const int64_t shape[3],
                   double *totals) {
    p->context->backend->map(
        p->context, &(rf_map_call){map, arguments, {shape[0], shape[1], shape[2]}, p->partials, p->sums});
    for (int n = 0, terms = rf_map_terms(map); n < terms; n++)
        totals[n] = rf_tree_sum(p->sums + n, shape[0], terms);
}

/* The stage's scene, with the views moved, and these voxels. */
static rf_scene moved_scene(const rf_volume_problem *p, const rf_stage *stage, const double *parameters,
                            float *voxels) {
    rf_scene scene = *rf_stage_scene(p, stage);
    rf_motion_apply(&p->motion, parameters, &scene.geometry, p->vectors);
    scene.geometry.vectors = p->vectors;
    scene.even_blur = p->motion.free[1];
    scene.volume = rf_array_dense(voxels, RF_F32, 3, scene.grid.shape);
    return scene;
}

static rf_scan_arguments scan_arguments(const rf_volume_problem *p, const rf_stage *stage) {
    const rf_geometry *g = &rf_stage_scene(p, stage)->geometry;
    return (rf_scan_arguments){p->pyramid.model,
                               p->pyramid.levels[stage->level].observed,
                               p->air,
                               0,
                               p->images,
                               p->derivative,
                               .middle_row = 0.5 * (double)(g->rows - 1),
                               .middle_column = 0.5 * (double)(g->columns - 1),
                               .cone = g->beam == RF_CONE};
}

/* Projects, and runs a kernel of scan_terms.h on the images, which leaves each view's sums in p->sums. */
static void project_and_sum(const rf_volume_problem *p, const rf_stage *stage, rf_unknowns at, rf_map map) {
    rf_scene scene = moved_scene(p, stage, at.parameters, at.voxels);
    rf_geometry *g = &scene.geometry;
    const bool moves = map != RF_MAP_seed;
    const int64_t views = g->views, pixels = g->rows * g->columns,
                  batch = moves ? p->derivative_pixels / pixels : views;
    if (moves)
        rf_backend_copy(p->context, p->moved, p->vectors, views * (int64_t)sizeof(double[12]));
    rf_scan_arguments a = scan_arguments(p, stage);
    for (int64_t first = 0; first < views; first += batch) {
        g->vectors = p->vectors + 12 * first;
        g->views = rf_min(batch, views - first);
        a.first = first * pixels;
        a.images = p->images + a.first;
        a.vectors = p->moved + 12 * first;
        a.pixels = g->views * pixels;
        rf_project_call call = {&scene, AT_REST, rf_array_dense(a.images, RF_F32, 1, &a.pixels)};
        for (int n = 0; moves && n < 6; n++)
            call.derivative[n] = rf_array_dense(p->derivative + n * a.pixels, RF_F32, 1, &a.pixels);
        (void)rf_operator_forward(p->context, p->work, &call); /* a fault shows in the loss */
        p->context->backend->map(
            p->context,
            &(rf_map_call){
                map, &a, {g->views, g->rows, g->columns}, p->partials, p->sums + first * rf_map_terms(map)});
    }
}

static bool backproject(const rf_volume_problem *p, const rf_stage *stage, const double *parameters,
                        float *voxels) {
    const rf_scene scene = moved_scene(p, stage, parameters, voxels);
    const rf_array images =
        rf_array_dense(p->images, RF_F32, 1, (const int64_t[]){rf_geometry_pixels(&scene.geometry)});
    return rf_operator_adjoint(p->context, p->work, &scene, AT_REST, &images);
}

/* The side of a voxel across the scan's axis. */
static double voxel_side(const rf_volume_problem *p, const rf_grid *grid) {
    return 0.5 * (grid->affine[5L * (2 - p->across[0])] + grid->affine[5L * (2 - p->across[1])]);
}

void rf_stage_inform(const rf_volume_problem *p, const rf_stage *stage, rf_unknowns at) {
    project_and_sum(p, stage, at, RF_MAP_inform_motion);
    rf_motion_invert(&p->motion, &rf_stage_scene(p, stage)->geometry, p->sums, stage->noise, p->covariances);
}

/* A voxel's information from the data is about its side times the adjoint of the pixels' information. Noise
   gives its gradient a variance in proportion to that, and the prior is made just strong enough to hold that
   noise down. */
void rf_stage_prepare(const rf_volume_problem *p, rf_stage *stage, rf_unknowns at, double noise,
                      double attenuation, double smoothing) {
    const rf_scene *scene = rf_stage_scene(p, stage);
    const rf_geometry *g = &scene->geometry;
    const int64_t *n = scene->grid.shape;
    const double side = voxel_side(p, &scene->grid), error = SAMPLING_ERROR * attenuation * side;
    const rf_scan_arguments a = scan_arguments(p, stage);
    double weights[2], moments[3];
    rf_volume_sum(p, RF_MAP_weigh, &a, (const int64_t[]){g->views, g->rows, g->columns}, weights);
    (void)backproject(p, stage, at.parameters, p->scales);
    rf_volume_sum(p, RF_MAP_moments,
                  &(rf_moment_arguments){
                      rf_array_dense(p->scales, RF_F32, 1, (const int64_t[]){rf_size_product(n, 3)})},
                  n, moments);
    const double typical = moments[0] > 0 ? moments[1] / moments[0] : 1;
    rf_map_run(p->context, RF_MAP_rectify, &(rf_rectify_arguments){p->scales, LEAST_INFORMATION * typical},
               n[0], 1, n[1] * n[2]);

    stage->pixels = weights[1];
    stage->information = side * typical;
    stage->noise = noise + error * error * weights[0] / vd_max(weights[1], 1);
    stage->strength = smoothing * sqrt(stage->noise * stage->information);
    stage->knee = KNEE * attenuation;
    stage->stiffness = STIFFNESS * stage->information;
    if (stage->moves)
        rf_stage_inform(p, stage, at);
}

/* At k cycles a voxel across the axis, the data's curvature is the information over pi k, until the views are
   too far apart to overlap; the prior's rises with k^2. The inverse of their sum is taken as a filter along
   each of the two axes, added. */
void rf_stage_enter(const rf_volume_problem *p, const rf_stage *stage) {
    const rf_scene *scene = rf_stage_scene(p, stage);
    const int64_t *n = scene->grid.shape;
    const double width = (double)rf_max(n[p->across[0]], n[p->across[1]]), side = voxel_side(p, &scene->grid);
    const double prior = 0.25 * stage->strength / (stage->knee * stage->information);
    for (int i = 0; i < 2; i++) {
        const rf_filter *ramp = &p->ramps[i];
        for (int32_t j = 0; j <= ramp->size / 2; j++) {
            const double k = vd_max((double)j / ramp->size, 0.25 / width), sine = rf_sincos(RF_PI * k).sin;
            const double curvature = 1 / (RF_PI * k) + width / (double)scene->geometry.views +
                                     0.5 * STIFFNESS + prior * 4 * sine * sine;
            ramp->response[j] = (float)(0.7 / (curvature * side));
        }
        rf_filter_send(p->context, ramp);
    }
}

static rf_prior_arguments prior_arguments(const rf_volume_problem *p, const rf_stage *stage, rf_unknowns at,
                                          rf_unknowns gradient) {
    const rf_grid *grid = &rf_stage_scene(p, stage)->grid;
    const double side = voxel_side(p, grid);
    return (rf_prior_arguments){at.voxels,
                                p->scratch,
                                gradient.voxels,
                                {grid->shape[0], grid->shape[1], grid->shape[2]},
                                {side / grid->affine[10], side / grid->affine[5], side / grid->affine[0]},
                                stage->strength,
                                stage->knee,
                                stage->stiffness};
}

rf_value rf_stage_value(const rf_volume_problem *p, const rf_stage *stage, rf_unknowns at,
                        rf_unknowns gradient) {
    const rf_geometry *g = &rf_stage_scene(p, stage)->geometry;
    const rf_map map = stage->moves ? RF_MAP_seed_motion : RF_MAP_seed;
    project_and_sum(p, stage, at, map);
    memset(gradient.parameters, 0, (size_t)p->motion.count * sizeof(double));
    for (int64_t view = 0; stage->moves && view < g->views; view++)
        rf_motion_gradient(&p->motion, at.parameters, g, view, p->sums + view * (1 + RF_MOTIONS) + 1,
                           gradient.parameters);
    const double loss = rf_tree_sum(p->sums, g->views, rf_map_terms(map));
    const rf_prior_arguments prior = prior_arguments(p, stage, at, gradient);
    double penalty;
    rf_volume_sum(p, RF_MAP_prior, &prior, prior.shape, &penalty);
    return (rf_value){loss, loss + penalty +
                                (stage->moves ? rf_motion_prior(&p->motion, at.parameters, stage->noise,
                                                                gradient.parameters)
                                              : 0)};
}

bool rf_stage_gradient(const rf_volume_problem *p, const rf_stage *stage, rf_unknowns at,
                       rf_unknowns gradient) {
    const rf_prior_arguments prior = prior_arguments(p, stage, at, gradient);
    const bool finite = backproject(p, stage, at.parameters, gradient.voxels);
    rf_map_run(p->context, RF_MAP_prior_gradient, &prior, prior.shape[0], prior.shape[1], prior.shape[2]);
    return finite;
}

rf_unknowns rf_stage_precondition(const rf_volume_problem *p, const rf_stage *stage, rf_unknowns x) {
    const int64_t *n = rf_stage_scene(p, stage)->grid.shape, strides[3] = {n[1] * n[2], n[2], 1};
    for (int i = 0; i < 2; i++) {
        const int axis = p->across[i], outer = axis == 0, inner = axis == 2 ? 1 : 2;
        rf_filter_apply(p->context, &p->ramps[i],
                        (rf_filter_arguments){x.voxels, p->scales, p->scratch, i > 0, n[outer] * n[inner],
                                              n[inner], strides[outer], strides[inner], strides[axis],
                                              .length = (int32_t)n[axis], .scratch = p->work});
    }
    if (stage->moves)
        rf_motion_precondition(&p->motion, p->covariances, x.parameters);
    return (rf_unknowns){p->scratch, x.parameters};
}
