/* Evaluates the reconstruction's objective: projects, runs the image model and the loss on the pixels, and
   backprojects the loss's derivative. */
#include "fit/statistical/volume_problem.h"

#include "geometry/field_of_view.h"
#include "numeric/vector.h"
#include "objectives/prior.h"
#include "objectives/scan_terms.h"

/* In typical attenuations: the difference between voxels below which the prior is quadratic. A smaller one
   keeps fainter edges, and converges more slowly. */
static const double KNEE = 0.01;
/* The error of a line integral through voxels, in a typical attenuation times a voxel's side. It stands in
   for the noise where the images have almost none. */
static const double SAMPLING_ERROR = 0.1;
/* On a narrower detector the Fourier projector is no faster than the direct one. */
enum { MIN_FOURIER_COLUMNS = 24 };
/* Of the penalty on negative voxels, in a typical voxel's information. A stiffer one leaves less below zero,
   and conditions the problem worse. */
static const double STIFFNESS = 4;
/* In a typical voxel's information: what the preconditioner adds to every voxel's, which bounds the steps of
   voxels that few rays cross. */
static const double ADDED_INFORMATION = 0.2;
/* The prior's curvature is the same in all voxels. As it comes to outweigh the data's, they should all take
   steps of one size, so this multiple of the square of their ratio is added instead, up to a limit. */
static const double ADDED_BY_PRIOR = 0.004, MAX_ADDED_INFORMATION = 4;
/* The preconditioner takes each penalty's curvature as this fraction of its largest, since only some voxels
   are negative, and only some differences are below the knee. */
static const double NEGATIVE_FRACTION = 0.5, SMOOTH_FRACTION = 0.25;

/* Views are differentiated in batches of 1 / this of the voxels' count, so that the six derivatives take less
   than a volume; but of at least so many pixels, so that a launch has enough work. */
enum { VOXELS_A_BATCH_PIXEL = 8, MIN_BATCH_PIXELS = 1 << 18 };
/* How far views may drift, in widths of the detector, before the Fourier projector wraps the grid's corners
 * round. */
static const double EXPECTED_DRIFT = 0.1;
/* Beyond the rank's own slices, for the prior and for interpolation from a coarser level. */
enum { EXTRA_SCRATCH_SLICES = 3 };

/* The largest of the rank's parts of all levels, in pixels. */
typedef struct band_sizes {
    int64_t view, derivative_batch;
} band_sizes;

static void lay_out_fourier(rf_volume_problem *p, bool views_move, rf_arena *host, rf_arena *arena) {
    const rf_scene *full = &p->pyramid.levels[0].scene;
    p->uses_fourier = full->geometry.columns >= MIN_FOURIER_COLUMNS && rf_motion_keeps_rays(&p->motion) &&
                      rf_fourier_applies(&full->grid, &full->geometry);
    if (!p->uses_fourier)
        return;
    const double drift = views_move ? EXPECTED_DRIFT * (double)full->geometry.columns : 0;
    rf_fourier_shape shape = rf_fourier_shape_of(&full->grid, &full->geometry, drift);
    for (int i = 0; i < p->pyramid.count; i++) {
        const rf_level *level = &p->pyramid.levels[i];
        if (i > 0)
            shape =
                rf_fourier_shape_binned(shape, &level->scene, level->voxel_factor[2], level->pixel_factor[1]);
        rf_fourier_lay_out(&p->fourier[i], p->context, shape, level->scene.grid.shape[0], views_move, host,
                           arena);
    }
}

/* How many images of derivatives a batch has. The Fourier projector gives those by the column and the row. */
static int derivative_count(const rf_volume_problem *p) {
    if (!p->uses_fourier)
        return RF_POSE_PARAMETERS;
    return rf_motion_moves_rows(&p->motion) ? 2 : 1;
}

static band_sizes plan_projector(rf_volume_problem *p, bool views_move) {
    rf_distributed_operator *projector = &p->projector;
    const rf_scene *full = &p->pyramid.levels[0].scene;
    const int64_t views = full->geometry.views;
    const bool stays_aligned = !rf_motion_tilts_views(&p->motion) && rf_scene_is_aligned(full, &RF_AT_REST);
    band_sizes sizes = {0};
    for (int level = 0; level < p->pyramid.count; level++) {
        const rf_scene *scene = &p->pyramid.levels[level].scene;
        const rf_geometry *g = &scene->geometry;
        const int64_t band = rf_shard_of(projector->rank, scene).rows.count * g->columns;
        const int64_t batch = rf_min(p->derivative_pixels / (g->rows * g->columns), views);
        sizes.view = rf_max(sizes.view, band);
        sizes.derivative_batch = rf_max(sizes.derivative_batch, batch * band);
        rf_distributed_plan_sums(projector, scene, views, RF_MOMENTS);
        rf_distributed_plan_sums(projector, scene, batch, RF_MOTION_PAIRS);
        projector->fourier = p->uses_fourier ? &p->fourier[level] : NULL;
        if (projector->fourier)
            projector->work.bytes = rf_max(projector->work.bytes, projector->fourier->work_bytes);
        /* A halo depends on the views, and a coarser level has none while memory is only being counted. The
           buffers grow if such a level needs more. */
        if (level == 0 || projector->rank.count < 2)
            rf_distributed_plan(projector, scene, views_move,
                                stays_aligned && level == 0 ? RF_ONLY_ALIGNED : RF_FORWARD | RF_ADJOINT);
    }
    return sizes;
}

static int64_t spectrum_doubles(const rf_spectrum *spectrum) {
    return spectrum->energies * rf_spectrum_columns(spectrum->materials);
}

void rf_volume_problem_lay_out(rf_volume_problem *p, unsigned refine, double pixel, rf_arena *host,
                               rf_arena *arena) {
    const rf_rank rank = p->pyramid.rank;
    const rf_scene *full = &p->pyramid.levels[0].scene;
    const rf_geometry *g = &full->geometry;
    const int64_t *shape = full->grid.shape;
    const int64_t slices = rf_rank_range(rank, shape[0]).count;
    const int64_t view_pixels = g->rows * g->columns;
    rf_pyramid_lay_out(&p->pyramid, (const double[3]){0}, host, arena);
    rf_motion_lay_out(&p->motion, g, refine, pixel, host);
    lay_out_fourier(p, refine != 0, host, arena);
    int64_t batch_pixels = rf_max(MIN_BATCH_PIXELS, rf_size_product(shape, 3) / VOXELS_A_BATCH_PIXEL);
    if (p->uses_fourier)
        batch_pixels = rf_geometry_pixels(g);
    p->derivative_pixels = refine ? rf_min(rf_max(batch_pixels / view_pixels, 1), g->views) * view_pixels : 0;

    /* Sums over voxels and the preconditioner borrow the projector's buffers. */
    const int64_t voxel_sums = rf_map_doubles((const int64_t[]){slices + 1, shape[1], shape[2]}, RF_MOMENTS);
    p->projector = (rf_distributed_operator){
        .context = p->context,
        .rank = rank,
        .work = {.bytes = rf_preconditioner_lay_out(&p->preconditioner, p->context, rank, full, host, arena)},
        .partial_sums = {.bytes = voxel_sums * (int64_t)sizeof(double)}};
    const band_sizes band = plan_projector(p, refine != 0);

    p->moved_views = rf_arena_take(host, g->views, sizeof(double[RF_VIEW_NUMBERS]));
    p->sums = rf_arena_take(host, g->views, sizeof(double[RF_MOTION_PAIRS]));
    p->slice_sums = rf_arena_take(host, shape[0], sizeof(double[RF_MOMENTS]));
    p->moments = rf_arena_take(host, g->views, sizeof(double[RF_MOMENTS]));
    p->images = rf_arena_take(arena, g->views * band.view, sizeof(float));
    p->derivative = rf_arena_take(arena, derivative_count(p) * band.derivative_batch, sizeof(float));
    p->scratch = rf_arena_take(arena, rf_min(slices + EXTRA_SCRATCH_SLICES, shape[0]) * shape[1] * shape[2],
                               sizeof(float));
    p->backend_moved_views = rf_arena_take(arena, g->views, sizeof(double[RF_VIEW_NUMBERS]));
    rf_distributed_lay_out(&p->projector, host, arena);
    rf_scanner_model_lay_out(&p->scanner, &p->pyramid, host, arena);
    if (p->physics) {
        p->material_images =
            rf_arena_take(arena, p->physics->materials.count * g->views * band.view, sizeof(float));
        p->spectrum_table = rf_arena_take(arena, spectrum_doubles(&p->physics->spectrum), sizeof(double));
    }
}

void rf_volume_problem_start(rf_volume_problem *p) {
    rf_motion_find_gauges(&p->motion);
    rf_scanner_model_upload(&p->scanner, p->context, &p->pyramid);
    if (p->physics)
        rf_backend_copy(p->context, p->spectrum_table, p->physics->spectrum.table,
                        spectrum_doubles(&p->physics->spectrum) * (int64_t)sizeof(double));
    for (int level = 0; p->uses_fourier && level < p->pyramid.count; level++)
        rf_fourier_start(&p->fourier[level]);
}

/* `shape` is that of the whole volume, as the kernel is to see it. */
static void map_slices(const rf_volume_problem *p, const int64_t shape[3], rf_range slices, rf_map map,
                       const void *arguments, double *totals) {
    const int terms = rf_map_terms(map);
    const rf_map_call call = {.map = map,
                              .arguments = arguments,
                              .shape = {slices.count, shape[1], shape[2]},
                              .work = p->projector.partial_sums.memory,
                              .sums = totals ? p->slice_sums + slices.first * terms : NULL};
    p->context->backend->map(p->context, &call);
    if (!totals)
        return;
    rf_communicator_all_gather(p->context->communicator, p->slice_sums, shape[0],
                               terms * (int64_t)sizeof(double));
    for (int i = 0; i < terms; i++)
        totals[i] = rf_tree_sum(p->slice_sums + i, shape[0], terms);
}

void rf_volume_map(const rf_volume_problem *p, const rf_subproblem *sub, rf_map map, const void *arguments,
                   double *totals) {
    map_slices(p, rf_subproblem_scene(p, sub)->grid.shape, rf_subproblem_slices(p, sub), map, arguments,
               totals);
}

void rf_volume_map_flat(const rf_volume_problem *p, const rf_subproblem *sub, rf_map map,
                        const void *arguments, double *totals) {
    const int64_t *shape = rf_subproblem_scene(p, sub)->grid.shape;
    const int64_t flat[3] = {shape[0], 1, shape[1] * shape[2]};
    map_slices(p, flat, rf_subproblem_slices(p, sub), map, arguments, totals);
}

void rf_volume_map_to_backend(const rf_volume_problem *p, const rf_subproblem *sub, rf_map map,
                              const void *arguments, double *total) {
    const int64_t *shape = rf_subproblem_scene(p, sub)->grid.shape;
    const rf_map_call call = {.map = map,
                              .arguments = arguments,
                              .shape = {shape[0], 1, shape[1] * shape[2]},
                              .work = p->projector.partial_sums.memory,
                              .sums = total ? p->slice_sums : NULL,
                              .total = total};
    p->context->backend->map(p->context, &call);
}

rf_voxel_moments rf_volume_moments(const rf_volume_problem *p, const rf_subproblem *sub, float *voxels) {
    const int64_t *shape = rf_subproblem_scene(p, sub)->grid.shape;
    const int64_t count = rf_subproblem_slices(p, sub).count * shape[1] * shape[2];
    const rf_moment_arguments arguments = {.x = rf_array_dense(voxels, RF_F32, 1, &count)};
    double sums[RF_MOMENTS];
    rf_volume_map(p, sub, RF_MAP_moments, &arguments, sums);
    return (rf_voxel_moments){.sum = sums[0], .squares = sums[1], .fourth_powers = sums[2]};
}

rf_voxel_moments rf_volume_negative_moments(const rf_volume_problem *p, const rf_subproblem *sub,
                                            const float *voxels) {
    const rf_combine_arguments negation = {.a = -1, .x = voxels, .out = p->scratch};
    rf_volume_map_flat(p, sub, RF_MAP_combine, &negation, NULL);
    rf_volume_map_flat(p, sub, RF_MAP_rectify, &(rf_rectify_arguments){.x = p->scratch}, NULL);
    return rf_volume_moments(p, sub, p->scratch);
}

double rf_volume_typical_value(const rf_volume_problem *p, const rf_subproblem *sub, float *voxels) {
    const rf_voxel_moments moments = rf_volume_moments(p, sub, voxels);
    return moments.sum > 0 ? moments.squares / moments.sum : NAN;
}

void rf_volume_start(const rf_volume_problem *p, const rf_subproblem *sub, float *voxels) {
    const rf_level_arguments cylinder = {
        .a = 1, .x = voxels, .levels = p->scanner.cylinders[sub->level], .out = voxels};
    if (cylinder.levels)
        rf_volume_map_flat(p, sub, RF_MAP_add_levels, &cylinder, NULL);
}

/* The subproblem's scene, with its views moved by the motions. It also sets the projector to that scene. */
static rf_scene moved_scene(rf_volume_problem *p, const rf_subproblem *sub, const double *parameters) {
    rf_scene scene = *rf_subproblem_scene(p, sub);
    rf_motion_apply(&p->motion, parameters, &scene.geometry, p->moved_views);
    scene.geometry.vectors = p->moved_views;
    scene.quadratic_slices =
        p->uses_fourier ? rf_motion_moves_rows(&p->motion) : p->motion.free[RF_MOTION_ROW];
    if (p->uses_fourier) {
        p->projector.fourier = &p->fourier[sub->level];
        rf_fourier_set_views(p->projector.fourier, &scene);
    }
    return scene;
}

/* For the rank's band of all views. */
static rf_scan_arguments scan_arguments(const rf_volume_problem *p, const rf_subproblem *sub) {
    const rf_scene *scene = rf_subproblem_scene(p, sub);
    const rf_geometry *g = &scene->geometry;
    const int64_t first_row = rf_shard_of(p->projector.rank, scene).rows.first;
    return (rf_scan_arguments){.settings = p->pyramid.settings,
                               .observed = p->pyramid.levels[sub->level].observed,
                               .scanner = rf_scanner_arguments_of(&p->scanner, &p->pyramid, sub->level),
                               .columns = g->columns,
                               .images = p->images,
                               .derivative = p->derivative,
                               .derivative_count = derivative_count(p),
                               .middle_row = 0.5 * (double)(g->rows - 1) - (double)first_row,
                               .middle_column = 0.5 * (double)(g->columns - 1)};
}

/* A pixel that is not finite shows in the loss. */
static void project_batch(const rf_volume_problem *p, const rf_scene *part, const rf_scan_arguments *a,
                          bool differentiates) {
    const int derivatives = differentiates ? a->derivative_count : 0;
    void *work = p->projector.work.memory;
    if (p->uses_fourier) {
        const rf_fourier_images images = {.values = a->images,
                                          .by_column = derivatives > 0 ? p->derivative : NULL,
                                          .by_row = derivatives > 1 ? p->derivative + a->pixels : NULL};
        rf_fourier_project(p->projector.fourier, work, part, p->projector.volume, images);
        return;
    }
    rf_project_call call = {.scene = part,
                            .trial = RF_AT_REST,
                            .ignores_faults = true,
                            .images = rf_array_dense(a->images, RF_F32, 1, &a->pixels)};
    for (int i = 0; i < derivatives; i++)
        call.derivative[i] = rf_array_dense(p->derivative + i * a->pixels, RF_F32, 1, &a->pixels);
    (void)rf_operator_forward(p->context, work, &call);
}

static int64_t band_pixels_of(const rf_volume_problem *p, const rf_scene *whole) {
    return whole->geometry.views * rf_shard_of(p->projector.rank, whole).rows.count * whole->geometry.columns;
}

static rf_material_arguments material_arguments(const rf_volume_problem *p, int material,
                                                const float *voxels) {
    return (rf_material_arguments){.ramp = rf_material_ramp_of(&p->physics->materials, material),
                                   .volume = voxels};
}

/* Projects each material's part, and makes one optical depth of them. The material images are left with its
   derivatives. Returns false if a rank has failed. */
static bool project_materials(rf_volume_problem *p, const rf_subproblem *sub, const rf_scene *whole,
                              const float *voxels) {
    const int64_t pixels = band_pixels_of(p, whole);
    const bool has_pixels = rf_shard_of(p->projector.rank, whole).pixels.count > 0;
    for (int material = 0; material < p->physics->materials.count; material++) {
        rf_material_arguments part = material_arguments(p, material, voxels);
        part.part = p->scratch;
        rf_volume_map_flat(p, sub, RF_MAP_material_part, &part, NULL);
        rf_scene band = *whole;
        if (!rf_distributed_band(&p->projector, &band, p->scratch))
            return false;
        const rf_scan_arguments images = {.images = p->material_images + material * pixels, .pixels = pixels};
        if (has_pixels)
            project_batch(p, &band, &images, false);
    }
    rf_spectrum_depth_arguments a = {.spectrum = p->physics->spectrum,
                                     .pixels = pixels,
                                     .depths = p->material_images,
                                     .images = p->images};
    a.spectrum.table = p->spectrum_table;
    rf_map_run(p->context, RF_MAP_spectrum_depth, &a, 1, 1, has_pixels ? pixels : 0);
    return true;
}

static bool refines_gains(const rf_volume_problem *p, const rf_subproblem *sub) {
    return p->scanner.refines_gains && sub->level == 0;
}

/* Runs a kernel of objectives/ring_terms.h on the images. Its optional term is there after a wait. */
static void map_gains(const rf_volume_problem *p, const rf_subproblem *sub, rf_map map, double *term) {
    rf_ring_arguments a = rf_ring_arguments_of(&p->scanner, &p->pyramid, p->images);
    a.information = sub->pixel_information;
    rf_distributed_map_pixels(&p->projector, rf_subproblem_scene(p, sub), 1, map, &a, term);
}

/* What is projected: the volume, or in the scratch volume its difference from the sample's cylinder. */
static float *projected_voxels(const rf_volume_problem *p, const rf_subproblem *sub, float *voxels) {
    const rf_level_arguments a = {
        .a = -1, .x = voxels, .levels = p->scanner.cylinders[sub->level], .out = p->scratch};
    if (!a.levels)
        return voxels;
    rf_volume_map_flat(p, sub, RF_MAP_add_levels, &a, NULL);
    return p->scratch;
}

/* Projects, and runs a kernel of objectives/scan_terms.h on the images, which after a wait leaves each view's
 * sums in p->sums, and the penalty on the gains. Returns false if a rank has failed. The projector is left
 * with the volume. */
static bool project_and_sum(rf_volume_problem *p, const rf_subproblem *sub, rf_unknowns at, rf_map map) {
    const rf_scene whole = moved_scene(p, sub, at.parameters);
    if (p->physics && !project_materials(p, sub, &whole, at.voxels))
        return false;
    float *voxels = projected_voxels(p, sub, at.voxels);
    rf_scene band = whole;
    if (!rf_distributed_band(&p->projector, &band, voxels))
        return false;
    p->gain_penalty = 0;
    const bool differentiates = map != RF_MAP_seed;
    const bool has_pixels = rf_shard_of(p->projector.rank, &whole).pixels.count > 0;
    const rf_geometry *g = &whole.geometry;
    const int64_t band_pixels = band.geometry.rows * g->columns;
    const int64_t batch = differentiates ? p->derivative_pixels / (g->rows * g->columns) : g->views;
    if (differentiates)
        rf_backend_copy(p->context, p->backend_moved_views, p->moved_views,
                        g->views * (int64_t)sizeof(double[RF_VIEW_NUMBERS]));
    rf_geometry on_backend = *g;
    on_backend.vectors = p->backend_moved_views;
    rf_scan_arguments a = scan_arguments(p, sub);
    for (int64_t first = 0; first < g->views; first += batch) {
        const int64_t count = rf_min(batch, g->views - first);
        rf_scene part = band;
        part.geometry = rf_geometry_part(band.geometry, first, count);
        a.first = first * band_pixels;
        a.pixels = count * band_pixels;
        a.images = p->images + a.first;
        a.geometry = rf_geometry_part(on_backend, first, count);
        a.first_view = first;
        if (has_pixels && !p->physics)
            project_batch(p, &part, &a, differentiates);
        if (refines_gains(p, sub))
            map_gains(p, sub, RF_MAP_ring_offsets, &p->gain_penalty);
        rf_distributed_map_pixels(&p->projector, &whole, count, map, &a, p->sums + first * rf_map_terms(map));
    }
    band = whole;
    return voxels == at.voxels || rf_distributed_band(&p->projector, &band, at.voxels);
}

/* For images whose moments are known. Returns false if they are not finite. */
static bool backproject_measured(rf_volume_problem *p, const rf_subproblem *sub, const double *parameters,
                                 float *images, float *voxels) {
    const rf_scene scene = moved_scene(p, sub, parameters);
    return rf_distributed_adjoint(&p->projector, &scene, images, voxels, p->moments);
}

static bool backproject(rf_volume_problem *p, const rf_subproblem *sub, const double *parameters,
                        float *images, float *voxels) {
    rf_distributed_moments(&p->projector, rf_subproblem_scene(p, sub), images, p->moments);
    rf_backend_wait(p->context);
    return backproject_measured(p, sub, parameters, images, voxels);
}

/* The gradient by the voxels through one material's part, from the seeds in p->images. */
static bool backproject_material(rf_volume_problem *p, const rf_subproblem *sub, rf_unknowns at, int material,
                                 float *gradient) {
    const int64_t pixels = band_pixels_of(p, rf_subproblem_scene(p, sub));
    float *images = p->material_images + material * pixels;
    rf_map_run(p->context, RF_MAP_multiply,
               &(rf_multiply_arguments){.factors = images, .x = p->images, .out = images}, 1, 1, pixels);
    const bool finite = backproject(p, sub, at.parameters, images, gradient);
    rf_material_arguments a = material_arguments(p, material, at.voxels);
    a.change = a.part = gradient;
    rf_volume_map_flat(p, sub, RF_MAP_material_part, &a, NULL);
    return finite;
}

void rf_subproblem_update_covariances(rf_volume_problem *p, const rf_subproblem *sub, rf_unknowns at) {
    (void)project_and_sum(p, sub, at, RF_MAP_motion_information);
    rf_backend_wait(p->context);
    rf_motion_covariances(&p->motion, &rf_subproblem_scene(p, sub)->geometry, p->sums, sub->noise,
                          p->covariances);
}

/* A voxel's information from the data is about its side times the adjoint of the pixels' information. Noise
   gives its gradient a variance in proportion to that, and the prior is made just strong enough to hold that
   noise down. */
void rf_subproblem_prepare(rf_volume_problem *p, rf_subproblem *sub, rf_unknowns at, rf_prior_scales scales) {
    const rf_scene *scene = rf_subproblem_scene(p, sub);
    const int64_t views = scene->geometry.views;
    const rf_scan_arguments a = scan_arguments(p, sub);
    rf_distributed_map_pixels(&p->projector, scene, views, RF_MAP_information, &a, p->sums);
    rf_backend_wait(p->context);
    const double pixel_information = rf_tree_sum(p->sums, views, 2);
    sub->pixels = rf_tree_sum(p->sums + 1, views, 2);

    (void)backproject(p, sub, at.parameters, p->images, p->scales);
    const double mean = rf_volume_typical_value(p, sub, p->scales);
    const double typical = isnan(mean) ? 1 : mean;
    const double side = rf_preconditioner_voxel_side(&p->preconditioner, &scene->grid);
    const double error = SAMPLING_ERROR * scales.attenuation * side * scales.slope;
    sub->information = side * typical * scales.slope * scales.slope;
    sub->pixel_information = pixel_information / vd_max(sub->pixels, 1);
    sub->noise = scales.noise + error * error * sub->pixel_information;
    sub->strength = scales.factor * sqrt(sub->noise * sub->information);
    sub->knee = KNEE * scales.attenuation;
    const double ratio = sub->strength / (sub->knee * sub->information);
    const double added = vd_clamp(ADDED_BY_PRIOR * ratio * ratio, ADDED_INFORMATION, MAX_ADDED_INFORMATION);
    rf_volume_map_flat(p, sub, RF_MAP_rectify,
                       &(rf_rectify_arguments){.x = p->scales, .shift = added * typical}, NULL);
    sub->stiffness = sub->allows_negative ? 0 : STIFFNESS * sub->information;
    if (sub->views_are_free)
        rf_subproblem_update_covariances(p, sub, at);
}

void rf_subproblem_start(rf_volume_problem *p, const rf_subproblem *sub) {
    if (refines_gains(p, sub)) {
        const rf_scan_arguments a = scan_arguments(p, sub);
        const rf_scene *scene = rf_subproblem_scene(p, sub);
        rf_scanner_model_set_gain_prior(&p->scanner, p->context, &p->pyramid, sub->noise,
                                        sub->pixel_information);
        rf_distributed_map_pixels(&p->projector, scene, scene->geometry.views, RF_MAP_measure, &a, NULL);
        map_gains(p, sub, RF_MAP_ring_start, NULL);
    }
    const rf_penalty_curvatures penalties = {.of_values = NEGATIVE_FRACTION * STIFFNESS,
                                             .of_differences = SMOOTH_FRACTION * sub->strength /
                                                               (sub->knee * sub->information)};
    rf_preconditioner_design(&p->preconditioner, p->context, rf_subproblem_scene(p, sub), penalties);
}

/* The slices whose weights the prior's gradient needs: the rank's own, and the one before them. */
static rf_range prior_slices(const rf_volume_problem *p, const rf_subproblem *sub) {
    const rf_range own = rf_subproblem_slices(p, sub);
    return own.count ? rf_range_between(rf_max(own.first - 1, 0), rf_range_end(own)) : own;
}

/* For some slices of the volume that was projected last. The weights go in the scratch volume. */
static rf_prior_arguments prior_arguments(const rf_volume_problem *p, const rf_subproblem *sub,
                                          rf_range slices, rf_unknowns gradient) {
    const rf_grid *grid = &rf_subproblem_scene(p, sub)->grid;
    const double side = rf_preconditioner_voxel_side(&p->preconditioner, grid);
    /* A rank with no slices must not point outside its arrays. */
    const int64_t slice_voxels = slices.count ? grid->shape[1] * grid->shape[2] : 0;
    return (rf_prior_arguments){
        .volume = p->projector.volume + (slices.first - p->projector.first_slice) * slice_voxels,
        .weights = p->scratch + (slices.first - prior_slices(p, sub).first) * slice_voxels,
        .gradient = gradient.voxels,
        .shape = {grid->shape[0], grid->shape[1], grid->shape[2]},
        .per_length = {side / rf_grid_spacing(grid, 2), side / rf_grid_spacing(grid, 1),
                       side / rf_grid_spacing(grid, 0)},
        .strength = sub->strength,
        .knee = sub->knee,
        .stiffness = sub->stiffness,
        .first_slice = slices.first};
}

rf_objective_value rf_subproblem_value(rf_volume_problem *p, const rf_subproblem *sub, rf_unknowns at,
                                       rf_unknowns gradient) {
    const rf_geometry *g = &rf_subproblem_scene(p, sub)->geometry;
    const rf_map map = sub->views_are_free ? RF_MAP_seed_and_motion : RF_MAP_seed;
    if (!project_and_sum(p, sub, at, map)) {
        rf_backend_wait(p->context);
        return (rf_objective_value){.loss = NAN, .total = NAN};
    }
    /* The gradient's first steps come here, so that a device is waited for only once, with the prior's sum.
     */
    if (refines_gains(p, sub))
        map_gains(p, sub, RF_MAP_ring_seeds, NULL);
    if (!p->physics)
        rf_distributed_moments(&p->projector, rf_subproblem_scene(p, sub), p->images, p->moments);
    const rf_range slices = prior_slices(p, sub);
    const rf_prior_arguments prior = prior_arguments(p, sub, slices, gradient);
    double voxel_penalty = 0;
    map_slices(p, prior.shape, slices, RF_MAP_prior, &prior, &voxel_penalty);
    rf_backend_wait(p->context);

    /* Each view's sums are its loss, and then, if it is free, the derivatives by its motions. */
    const int terms = rf_map_terms(map);
    const double loss = rf_tree_sum(p->sums, g->views, terms);
    memset(gradient.parameters, 0, (size_t)p->motion.count * sizeof(double));
    double motion_penalty = 0;
    if (sub->views_are_free) {
        for (int64_t view = 0; view < g->views; view++)
            rf_motion_gradient(&p->motion, at.parameters, g, view, p->sums + view * terms + 1,
                               gradient.parameters);
        motion_penalty = rf_motion_prior(&p->motion, at.parameters, sub->noise, gradient.parameters);
    }
    return (rf_objective_value){.loss = loss,
                                .total = loss + voxel_penalty + motion_penalty + p->gain_penalty};
}

bool rf_subproblem_gradient(rf_volume_problem *p, const rf_subproblem *sub, rf_unknowns at,
                            rf_unknowns gradient) {
    const rf_prior_arguments prior = prior_arguments(p, sub, rf_subproblem_slices(p, sub), gradient);
    bool finite = p->physics ? backproject_material(p, sub, at, 0, gradient.voxels)
                             : backproject_measured(p, sub, at.parameters, p->images, gradient.voxels);
    rf_volume_map(p, sub, RF_MAP_prior_gradient, &prior, NULL);
    /* Only now is the scratch volume free of the prior's weights. */
    for (int material = 1; p->physics && material < p->physics->materials.count; material++) {
        finite = backproject_material(p, sub, at, material, p->scratch) && finite;
        const rf_combine_arguments sum = {
            .a = 1, .b = 1, .x = gradient.voxels, .y = p->scratch, .out = gradient.voxels};
        rf_volume_map_flat(p, sub, RF_MAP_combine, &sum, NULL);
    }
    return finite;
}

rf_unknowns rf_subproblem_precondition(const rf_volume_problem *p, const rf_subproblem *sub, rf_unknowns x) {
    const rf_preconditioner_volumes volumes = {.input = x.voxels, .scales = p->scales, .output = p->scratch};
    rf_preconditioner_apply(&p->preconditioner, &p->projector, rf_subproblem_scene(p, sub)->grid.shape,
                            volumes);
    if (sub->views_are_free)
        rf_motion_precondition(&p->motion, p->covariances, x.parameters);
    return (rf_unknowns){.voxels = p->scratch, .parameters = x.parameters};
}
