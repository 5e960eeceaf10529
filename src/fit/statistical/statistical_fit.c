/* The statistical fit's memory, its series of subproblems, and the rules that end each of them. */
#include "fit/statistical/statistical_fit.h"

#include "base/error.h"
#include "geometry/field_of_view.h"
#include "numeric/vector.h"
#include "ops/objective.h"
#include "projector/enlarge.h"

#include <stdlib.h>

/* Cells across the first level: fewer where views may be far off, so that they start within a cell or two. */
static const double FIRST_CELLS = 24, FIRST_CELLS_REFINING = 12;
/* A subproblem is solved when the last RF_STOP_WINDOW iterations have together lowered the objective by less
   than this for each unknown, in units of the noise. The volume has then moved by about a twentieth of its
   standard deviation. */
static const double DECREASE_TOLERANCE = 1e-3;
/* What the model cannot explain is shared by neighbouring pixels and does not average out as noise does, so
   it counts so many times. */
static const double MISFIT_WEIGHT = 3;
/* They must also have moved the views by less than this, in cells of the level. */
static const double MOVEMENT_TOLERANCE = 0.006;
/* A failed line search is a stall, and not the limit of rounding, if its slope promised so many times that
   decrease, or if the residuals' variance is still so many times the noise. */
static const double STALLED_DECREASE = 10, STALLED_VARIANCE = 100;
/* The data need negative voxels if those remain in spite of their penalty. Either they are widespread, with a
   fraction of the volume's sum of squares that drift and uneven flats do not reach; or they have a smaller
   fraction, and a depth that is a fraction of a typical voxel's value. In both cases they must reach a
   fraction of the variance that noise gives to the volume. */
static const double WIDESPREAD_NEGATIVE_FRACTION = 3.5e-3;
static const double DEEP_NEGATIVE_FRACTION = 3e-4, DEEP_NEGATIVE_DEPTH = 0.2;
static const double NEGATIVE_NOISE_FRACTION = 0.01;
/* For that test, a part of a scan that may hold only air counts as if the object filled this fraction of it.
 */
static const double MIN_FILLED_FRACTION = 0.1;
/* The typical attenuation of the current volume is kept within these factors of the survey's rough one, since
   an unfinished volume may be almost empty. The survey's counts as at least MIN_ATTENUATION a pixel. */
static const double MIN_ATTENUATION_FACTOR = 0.1, MAX_ATTENUATION_FACTOR = 100, MIN_ATTENUATION = 1e-9;

/* The most iterations of the warm-up and of a coarse level. These only give the next level its start, so they
   need not converge; the views get longer, as they should be aligned while that is cheap. */
enum {
    WARM_UP_ITERATIONS = 6,
    COARSE_ITERATIONS = 12,
    COARSE_ITERATIONS_AXIS = 30,
    COARSE_ITERATIONS_VIEWS = 120
};

/* The fit aims to stay within so many times the wanted volume, plus some bytes. About FIXED_VOLUMES of its
   own go to the unknowns, the gradient, the scales and the operators, and the rest to L-BFGS, two a slot. */
enum { BUDGET_VOLUMES = 16, BUDGET_EXTRA_BYTES = 24 << 20, FIXED_VOLUMES = 7, MIN_SLOTS = 3, MAX_SLOTS = 4 };

static int lbfgs_slots(const rf_statistical_fit *fit) {
    const int64_t volume_bytes = rf_size_product(fit->padded.grid.shape, 3) * (int64_t)sizeof(float);
    const int64_t budget =
        rf_size_mul(BUDGET_VOLUMES * (int64_t)sizeof(float), fit->wanted_voxels) + BUDGET_EXTRA_BYTES;
    return (int)rf_min(rf_max((budget / volume_bytes - FIXED_VOLUMES) / 2, MIN_SLOTS), MAX_SLOTS);
}

static float *take_volume(rf_statistical_fit *fit, rf_arena *arena) {
    const int64_t *shape = fit->padded.grid.shape;
    const int64_t slices = rf_rank_range(fit->problem.pyramid.rank, shape[0]).count;
    float *volume = rf_arena_take(arena, slices * shape[1] * shape[2], sizeof(float));
    fit->volumes[fit->volume_count++] = volume;
    return volume;
}

static rf_unknowns take_unknowns(rf_statistical_fit *fit, int64_t parameters, rf_arena *host,
                                 rf_arena *arena) {
    return (rf_unknowns){.voxels = take_volume(fit, arena),
                         .parameters = rf_arena_take(host, parameters, sizeof(double))};
}

/* What checkpoints hold comes first in both arenas, in an order that stored checkpoints rely on. Returns its
   bytes in the back end's arena. */
static int64_t lay_out(rf_statistical_fit *fit, rf_arena *host, rf_arena *arena) {
    rf_volume_problem *p = &fit->problem;
    const rf_geometry *g = &p->pyramid.levels[0].scene.geometry;
    const int64_t parameters = fit->settings.refine ? rf_motion_parameter_count(g->views) : 0;
    fit->host_state = fit->state = rf_arena_take(host, 1, sizeof *fit->state);
    p->covariances = rf_arena_take(host, fit->settings.refine ? rf_motion_covariance_doubles(g->views) : 0,
                                   sizeof(double));
    fit->volume_count = 0;
    p->scales = take_volume(fit, arena);
    rf_volume_optimiser *optimiser = &fit->optimiser;
    optimiser->slots = lbfgs_slots(fit);
    optimiser->at = take_unknowns(fit, parameters, host, arena);
    optimiser->gradient = take_unknowns(fit, parameters, host, arena);
    for (int i = 0; i < optimiser->slots; i++) {
        optimiser->steps[i] = take_unknowns(fit, parameters, host, arena);
        optimiser->gradient_changes[i] = take_unknowns(fit, parameters, host, arena);
    }
    fit->host_state_bytes = host->used;
    const int64_t volumes_bytes = arena->used;

    optimiser->backend_dots = rf_arena_take(arena, RF_LBFGS_DOTS + 1, sizeof(double));
    p->physics = fit->settings.physics;
    p->scanner = (rf_scanner_model){.corrections = fit->corrections,
                                    .first_row = fit->first_row,
                                    .air = fit->survey->air,
                                    .sample_diameter = fit->survey->wide ? fit->settings.sample_diameter : 0,
                                    .may_refine_gains = !fit->settings.refine};
    rf_volume_problem_lay_out(p, fit->settings.refine, rf_pixel_width_at_axis(g), host, arena);
    return volumes_bytes;
}

rf_status rf_statistical_fit_place(rf_statistical_fit *fit, const rf_grid *wanted,
                                   const rf_geometry *geometry, double *vectors, rf_error *error) {
    const bool views_shift = (fit->settings.refine & ~(unsigned)RF_REFINE_AXIS) != 0;
    fit->wanted_voxels = rf_size_product(wanted->shape, 3);
    fit->padded = rf_pad_grid(wanted, geometry, fit->survey, views_shift);
    rf_scene *scene = &fit->problem.pyramid.levels[0].scene;
    *scene = (rf_scene){.grid = fit->padded.grid,
                        .geometry = rf_views_from_world(&fit->padded, geometry, vectors)};
    const rf_status status = rf_grid_check(&scene->grid, error);
    if (status != RF_OK)
        rf_error_prepend(error, "with the padding that the views need: ");
    return status;
}

rf_fit_needs rf_statistical_fit_needs(const rf_statistical_fit *fit) {
    rf_arena host = {0}, arena = {0};
    rf_statistical_fit copy = *fit;
    lay_out(&copy, &host, &arena);
    return (rf_fit_needs){.memory = {.host = host.used, .backend = arena.used},
                          .fetched_bytes = copy.problem.projector.fetched_bytes};
}

rf_status rf_statistical_fit_create(rf_statistical_fit *fit, rf_error *error) {
    rf_volume_problem *p = &fit->problem;
    const rf_footprint bytes = rf_statistical_fit_needs(fit).memory;
    fit->host_memory = rf_alloc_zero(bytes.host, 1);
    fit->backend_memory = rf_backend_alloc(p->context, bytes.backend);
    if (!fit->host_memory || !fit->backend_memory)
        return RF_OUT_OF_MEMORY(error, "the reconstruction");
    const int64_t volumes_bytes =
        lay_out(fit, &(rf_arena){.base = fit->host_memory}, &(rf_arena){.base = fit->backend_memory});
    rf_backend_zero(p->context, fit->backend_memory, volumes_bytes);
    rf_backend_zero(p->context, fit->optimiser.backend_dots, sizeof fit->optimiser.dots);

    fit->optimiser.problem = p;
    fit->optimiser.subproblem = &fit->state->subproblem;
    fit->optimiser.state = &fit->state->optimiser;
    rf_volume_problem_start(p);
    fit->state->subproblem.level = rf_pyramid_level(
        &p->pyramid, p->pyramid.extent, fit->settings.refine ? FIRST_CELLS_REFINING : FIRST_CELLS);
    return RF_OK;
}

rf_status rf_statistical_fit_observe(rf_statistical_fit *fit, rf_device_copies *copies, rf_error *error) {
    rf_volume_problem *p = &fit->problem;
    rf_observed observed = p->pyramid.levels[0].observed;
    rf_copy_observed(copies, &observed, rf_copy_input_to_device);
    RF_TRY(rf_device_copies_status(copies, error));
    rf_pyramid_set_observations(&p->pyramid, observed);
    if (!p->context->communicator)
        rf_pyramid_fill(&p->pyramid, p->context);
    return RF_OK;
}

void rf_statistical_fit_destroy(rf_statistical_fit *fit) {
    rf_distributed_release(&fit->problem.projector);
    free(fit->host_memory);
    if (fit->backend_memory)
        rf_backend_free(fit->problem.context, fit->backend_memory);
    fit->host_memory = fit->backend_memory = NULL;
}

bool rf_statistical_fit_resume(rf_statistical_fit *fit) {
    const rf_statistical_fit_state *state = fit->state;
    const rf_subproblem *sub = &state->subproblem;
    const rf_lbfgs solver = rf_volume_optimiser_solver(&fit->optimiser);
    if (state->iterations < 1 || state->subproblem_iterations < 0 || !rf_lbfgs_state_is_valid(&solver))
        return false;
    if (sub->level < 0 || sub->level >= fit->problem.pyramid.count ||
        (sub->views_are_free && !fit->settings.refine))
        return false;
    rf_subproblem_start(&fit->problem, sub);
    return true;
}

static bool is_warm_up(const rf_statistical_fit *fit) {
    return fit->settings.refine && !fit->state->subproblem.views_are_free;
}

/* What the next iteration begins with. */
typedef enum transition { START, CONTINUE, FREE_THE_VIEWS, GO_TO_FINER_LEVEL, DONE } transition;

static transition next_transition(const rf_statistical_fit *fit) {
    const rf_statistical_fit_state *state = fit->state;
    if (state->iterations == 0)
        return START;
    if (!state->subproblem_solved)
        return CONTINUE;
    if (is_warm_up(fit))
        return FREE_THE_VIEWS;
    return state->subproblem.level > 0 ? GO_TO_FINER_LEVEL : DONE;
}

bool rf_statistical_fit_is_done(const rf_statistical_fit *fit) {
    return next_transition(fit) == DONE;
}

/* Interpolates the volume linearly, in place. */
static void go_to_finer_level(rf_statistical_fit *fit) {
    const rf_volume_problem *p = &fit->problem;
    rf_subproblem *sub = &fit->state->subproblem;
    const rf_grid *coarse = &rf_subproblem_scene(p, sub)->grid;
    sub->level--;
    const rf_grid *fine = &rf_subproblem_scene(p, sub)->grid;
    rf_enlarge_arguments a = {.coarse = p->scratch, .fine = fit->optimiser.at.voxels};
    for (int i = 0; i < 3; i++) {
        a.coarse_shape[i] = coarse->shape[i];
        a.fine_shape[i] = fine->shape[i];
        a.step[i] = rf_grid_spacing(fine, 2 - i) / rf_grid_spacing(coarse, 2 - i);
    }
    const rf_range own = rf_subproblem_slices(p, sub);
    const int64_t first = (int64_t)vd_max(rf_coarse_position(&a, 0, own.first), 0);
    const int64_t end = (int64_t)rf_coarse_position(&a, 0, rf_range_end(own) - 1) + 2;
    const rf_range needed = rf_range_between(first, own.count ? rf_min(end, coarse->shape[0]) : 0);
    a.coarse_first = needed.first;
    a.fine_first = own.first;
    rf_distributed_fetch_slices(&p->projector, coarse->shape, a.fine, needed, p->scratch);
    rf_volume_map(p, sub, RF_MAP_enlarge, &a, NULL);
}

/* This and the next are per mm. */
static double rough_attenuation(const rf_statistical_fit *fit) {
    return vd_max(fit->survey->attenuation, MIN_ATTENUATION) /
           rf_pixel_width_at_axis(&fit->problem.motion.nominal);
}

static double typical_attenuation(const rf_statistical_fit *fit) {
    const rf_volume_problem *p = &fit->problem;
    const double rough = rough_attenuation(fit);
    const double current = rf_volume_typical_value(p, &fit->state->subproblem, fit->optimiser.at.voxels);
    if (isnan(current))
        return rough;
    return vd_clamp(current, MIN_ATTENUATION_FACTOR * rough, MAX_ATTENUATION_FACTOR * rough);
}

/* This and the next two return false if the objective is not finite. */
static bool restart_solver(rf_statistical_fit *fit) {
    fit->state->subproblem_iterations = 0;
    fit->state->subproblem_solved = false;
    const rf_lbfgs solver = rf_volume_optimiser_solver(&fit->optimiser);
    return rf_lbfgs_start(&solver);
}

static bool start_subproblem(rf_statistical_fit *fit, transition how) {
    rf_subproblem *sub = &fit->state->subproblem;
    if (how == START)
        rf_volume_start(&fit->problem, sub, fit->optimiser.at.voxels);
    const double slope = fit->corrections ? fit->corrections->summary->typical_slope : 0;
    const rf_prior_scales scales = {.slope = slope > 0 ? slope : 1,
                                    .noise = fit->survey->dispersion,
                                    .attenuation = typical_attenuation(fit),
                                    .factor = fit->settings.prior};
    if (how == FREE_THE_VIEWS)
        sub->views_are_free = true;
    else if (how == GO_TO_FINER_LEVEL)
        go_to_finer_level(fit);
    rf_subproblem_prepare(&fit->problem, sub, fit->optimiser.at, scales);
    rf_subproblem_start(&fit->problem, sub);
    return restart_solver(fit);
}

static bool allow_negative_voxels(rf_statistical_fit *fit) {
    fit->state->subproblem.allows_negative = true;
    fit->state->subproblem.stiffness = 0;
    return restart_solver(fit);
}

static double level_voxels(const rf_statistical_fit *fit) {
    return (double)rf_size_product(rf_subproblem_scene(&fit->problem, &fit->state->subproblem)->grid.shape,
                                   3);
}

/* Of a pixel, over the noise model's. Where a measured scan's residuals far exceed its noise, it is they that
   make the volume uncertain. */
static double effective_variance(const rf_statistical_fit *fit) {
    const rf_subproblem *sub = &fit->state->subproblem;
    const double misfit = 2 * fit->state->optimiser.loss / sub->pixels - sub->noise;
    return vd_max(sub->noise, MISFIT_WEIGHT * misfit);
}

/* DECREASE_TOLERANCE in the objective's units. The data cannot determine more unknowns than they have pixels.
 */
static double decrease_tolerance(const rf_statistical_fit *fit) {
    const double unknowns = vd_min(fit->state->subproblem.pixels, level_voxels(fit));
    return DECREASE_TOLERANCE * effective_variance(fit) * unknowns;
}

static bool is_near_minimum(const rf_statistical_fit *fit) {
    const rf_volume_optimiser_state *optimiser = &fit->state->optimiser;
    const rf_subproblem *sub = &fit->state->subproblem;
    return -optimiser->lbfgs.slope <= STALLED_DECREASE * decrease_tolerance(fit) &&
           2 * optimiser->loss <= STALLED_VARIANCE * sub->noise * sub->pixels;
}

static int64_t coarse_iterations(unsigned refine) {
    if (!refine)
        return COARSE_ITERATIONS;
    return refine == RF_REFINE_AXIS ? COARSE_ITERATIONS_AXIS : COARSE_ITERATIONS_VIEWS;
}

static bool meets_stopping_rule(const rf_statistical_fit *fit) {
    const rf_statistical_fit_state *state = fit->state;
    const int64_t iterations = state->subproblem_iterations;
    const int64_t level = state->subproblem.level;
    if (is_warm_up(fit))
        return iterations >= WARM_UP_ITERATIONS;
    if (level > 0 && iterations >= coarse_iterations(fit->settings.refine))
        return true;
    if (iterations < RF_STOP_WINDOW)
        return false;
    const double decrease = state->objectives[iterations % RF_STOP_WINDOW] - state->optimiser.lbfgs.value;
    double movement = 0;
    for (int i = 0; i < RF_STOP_WINDOW; i++)
        movement += state->view_movements[i];
    const rf_level *levels = fit->problem.pyramid.levels;
    return decrease <= decrease_tolerance(fit) &&
           movement <= MOVEMENT_TOLERANCE * levels[level].cell / levels[0].cell;
}

static bool needs_negative_voxels(const rf_statistical_fit *fit) {
    const rf_subproblem *sub = &fit->state->subproblem;
    /* Views that have yet to be aligned push the volume below zero too. */
    if (sub->allows_negative || is_warm_up(fit))
        return false;
    /* A model of materials describes real matter, so its misfit is no evidence of negative values. */
    if (fit->settings.physics || (fit->corrections && fit->corrections->summary->has_hardening))
        return false;
    const rf_voxel_moments all = rf_volume_moments(&fit->problem, sub, fit->optimiser.at.voxels);
    const rf_voxel_moments negative =
        rf_volume_negative_moments(&fit->problem, sub, fit->optimiser.at.voxels);
    const double rough = rough_attenuation(fit);
    const double least_squares =
        fit->settings.is_part ? MIN_FILLED_FRACTION * level_voxels(fit) * rough * rough : 0;
    const double fraction = negative.squares / vd_max(all.squares, least_squares);
    const double depth = sqrt(negative.fourth_powers / negative.squares * all.squares / all.fourth_powers);
    const double noise_fraction =
        negative.squares * sub->information / (level_voxels(fit) * effective_variance(fit));
    const bool widespread = fraction > WIDESPREAD_NEGATIVE_FRACTION;
    const bool deep = fraction > DEEP_NEGATIVE_FRACTION && depth > DEEP_NEGATIVE_DEPTH;
    return noise_fraction > NEGATIVE_NOISE_FRACTION && (widespread || deep);
}

/* Returns false if the objective is not finite. */
static bool iterate(rf_statistical_fit *fit) {
    rf_statistical_fit_state *state = fit->state;
    const transition how = next_transition(fit);
    if (how != CONTINUE && !start_subproblem(fit, how))
        return false;
    const rf_lbfgs solver = rf_volume_optimiser_solver(&fit->optimiser);
    const int64_t place = state->subproblem_iterations % RF_STOP_WINDOW;
    state->objectives[place] = state->optimiser.lbfgs.value;
    const bool stepped = rf_lbfgs_step(&solver);
    state->view_movements[place] = state->optimiser.view_movement;
    state->iterations++;
    state->subproblem_iterations++;
    state->subproblem_solved = !stepped || meets_stopping_rule(fit);
    state->stalled = !stepped && !is_near_minimum(fit);
    if (state->subproblem_solved && needs_negative_voxels(fit))
        return allow_negative_voxels(fit);
    return true;
}

rf_status rf_statistical_fit_iterate(rf_statistical_fit *fit, rf_error *error) {
    rf_status status = RF_OK;
    if (!iterate(fit))
        status = RF_FAIL(error, RF_BAD_RESULT, "the loss is not finite; check the images' kind and scale");
    return rf_context_finish(fit->problem.context, status, error);
}

/* An iteration costs as much as its level has voxels. Their count is not known, so a level is taken to have a
   typical one, or a window more than it has had. */
double rf_statistical_fit_progress(const rf_statistical_fit *fit) {
    enum { TYPICAL_ITERATIONS = 24 };
    if (rf_statistical_fit_is_done(fit))
        return 1;
    const rf_pyramid *pyramid = &fit->problem.pyramid;
    const int64_t current = fit->state->subproblem.level, iterations = fit->state->subproblem_iterations;
    double done = 0, all = 0;
    for (int level = 0; level < pyramid->count; level++) {
        const double cost = (double)rf_size_product(pyramid->levels[level].scene.grid.shape, 3);
        all += cost;
        if (level > current)
            done += cost;
        else if (level == current)
            done +=
                cost * (double)iterations / (double)rf_max(TYPICAL_ITERATIONS, iterations + RF_STOP_WINDOW);
    }
    return done / all;
}

rf_fit_summary rf_statistical_fit_finish(rf_statistical_fit *fit) {
    rf_volume_problem *p = &fit->problem;
    rf_subproblem *sub = &fit->state->subproblem;
    const rf_unknowns at = fit->optimiser.at;
    rf_fit_summary summary = {.stop = RF_MAX_ITERATIONS,
                              .iterations = fit->state->iterations,
                              .allows_negative = sub->allows_negative,
                              .expected_variance = sub->noise};
    if (rf_statistical_fit_is_done(fit))
        summary.stop = fit->state->stalled ? RF_STALLED : RF_CONVERGED;
    if (sub->level > 0)
        p->scanner.refines_gains = false; /* the finest level has not been started */
    while (sub->level > 0)
        go_to_finer_level(fit);
    if (!sub->allows_negative)
        rf_volume_map_flat(p, sub, RF_MAP_rectify, &(rf_rectify_arguments){.x = at.voxels}, NULL);
    sub->views_are_free = false; /* the loss needs no derivatives by them */
    summary.loss = rf_subproblem_value(p, sub, at, fit->optimiser.gradient).loss;
    summary.pixels = sub->pixels;

    const double all_pixels = (double)rf_geometry_pixels(&rf_subproblem_scene(p, sub)->geometry);
    sub->noise = vd_max(2 * summary.loss / all_pixels, sub->noise);
    if (fit->settings.refine)
        rf_subproblem_update_covariances(p, sub, at);
    return summary;
}

rf_fit_summary rf_fit_summary_join(rf_fit_summary a, rf_fit_summary b) {
    const double pixels = a.pixels + b.pixels;
    return (rf_fit_summary){.stop = a.stop == RF_CONVERGED ? b.stop : a.stop,
                            .iterations = rf_max(a.iterations, b.iterations),
                            .loss = a.loss + b.loss,
                            .pixels = pixels,
                            .allows_negative = a.allows_negative || b.allows_negative,
                            .expected_variance =
                                (a.pixels * a.expected_variance + b.pixels * b.expected_variance) /
                                vd_max(pixels, 1)};
}
