#include "fit/reconstruct.h"

#include "backend/objective.h"
#include "base/error.h"
#include "fit/scan_shape.h"

#include <stdlib.h>

/* Cells across the first level: few where views may be far off, so that they start within a cell or two. */
static const double FIRST_CELLS = 24, FIRST_CELLS_MOVING = 12;
/* A stage ends when its last iterations have together gained less than this for each unknown, in units of the
   noise: the volume has then moved by about a twentieth of its standard deviation. The motions must have
   moved by less than this many cells. */
static const double GAIN = 1e-3, MOVE = 0.006;
/* The first stage only sketches the object, for the motions to hold on to. */
enum { SKETCH_ITERATIONS = 6, COARSE_ITERATIONS = 30, MOVING_ITERATIONS = 120, MOST_SLOTS = 4 };
/* What a fit may take, in wanted volumes and in bytes. As many pairs are kept as fit in that, and at least
 * two. */
static const int64_t VOLUMES = 16, SPARE_BYTES = 24 << 20;

static float *take_volume(rf_reconstruction *fit, rf_arena *arena) {
    const rf_pyramid *pyramid = &fit->problem.pyramid;
    const int64_t *n = pyramid->levels[0].scene.grid.shape;
    return fit->volumes[fit->volume_count++] =
               rf_arena_take(arena, rf_seat_part(pyramid->seat, n[0]).count * n[1] * n[2], sizeof(float));
}

static rf_unknowns take_unknowns(rf_reconstruction *fit, rf_arena *host, rf_arena *arena) {
    return (rf_unknowns){take_volume(fit, arena),
                         rf_arena_take(host, fit->problem.motion.count, sizeof(double))};
}

static void lay_out(rf_reconstruction *fit, rf_arena *host, rf_arena *arena) {
    rf_volume_problem *p = &fit->problem;
    const rf_scene *full = &p->pyramid.levels[0].scene;
    const int64_t volume = rf_size_product(full->grid.shape, 3) * (int64_t)sizeof(float);
    const int64_t host_start = -host->used;
    fit->host_state = fit->state = rf_arena_take(host, 1, sizeof *fit->state);
    rf_motion_lay_out(&p->motion, &full->geometry, fit->refine, 1, &(rf_arena){0});
    p->covariances =
        rf_arena_take(host, fit->refine ? rf_motion_covariance_doubles(&p->motion) : 0, sizeof(double));
    fit->volume_count = 0;
    p->scales = take_volume(fit, arena);
    rf_descent *d = &fit->descent;
    /* Seven volumes or so go to the unknowns, the gradient, the scales and the operators. */
    const int64_t slots =
        ((rf_size_mul(VOLUMES * (int64_t)sizeof(float), fit->wanted_voxels) + SPARE_BYTES) / volume - 7) / 2;
    *d = (rf_descent){p, fit->state ? &fit->state->stage : NULL, fit->state ? &fit->state->descent : NULL,
                      (int)rf_min(rf_max(slots, 3), MOST_SLOTS)};
    d->at = take_unknowns(fit, host, arena);
    d->gradient = take_unknowns(fit, host, arena);
    for (int i = 0; i < d->slots; i++) {
        d->steps[i] = take_unknowns(fit, host, arena);
        d->changes[i] = take_unknowns(fit, host, arena);
    }
    fit->host_state_bytes = host_start + host->used;

    p->air = fit->survey.air;
    fit->fetched_bytes =
        rf_volume_problem_lay_out(p, fit->refine, rf_pixel_at_axis(&full->geometry, 0), host, arena);
}

rf_status rf_reconstruction_survey(rf_reconstruction *fit, const rf_geometry *geometry,
                                   const rf_observations *observations, float **depth, rf_error *error) {
    rf_pyramid *pyramid = &fit->problem.pyramid;
    const rf_context host = rf_context_on_host(fit->problem.context);
    RF_TRY(rf_observations_prepare(observations, RF_FORM_DEPTH, &pyramid->model, &pyramid->levels[0].observed,
                                   error));
    *depth = rf_alloc(rf_geometry_pixels(geometry), sizeof(float));
    if (*depth)
        rf_measure_depth(&host, observations->values.shape, pyramid->model, &pyramid->levels[0].observed,
                         *depth);
    return *depth && rf_survey_scan(geometry, pyramid->model, &pyramid->levels[0].observed,
                                    observations->mask.data, &(rf_store){*depth}, &fit->survey)
               ? RF_OK
               : RF_OUT_OF_MEMORY(error, "the line integrals");
}

rf_footprint rf_reconstruction_bytes(rf_reconstruction *fit) {
    rf_arena host = {0}, arena = {0};
    rf_reconstruction copy = *fit;
    lay_out(&copy, &host, &arena);
    fit->fetched_bytes = copy.fetched_bytes;
    return (rf_footprint){host.used, arena.used};
}

rf_status rf_reconstruction_create(rf_reconstruction *fit, rf_error *error) {
    rf_volume_problem *p = &fit->problem;
    const rf_footprint bytes = rf_reconstruction_bytes(fit);
    fit->host_memory = rf_alloc_zero(bytes.host, 1);
    fit->memory = rf_backend_alloc(p->context, bytes.backend);
    if (!fit->host_memory || !fit->memory)
        return RF_OUT_OF_MEMORY(error, "the reconstruction");
    lay_out(fit, &(rf_arena){fit->host_memory, 0}, &(rf_arena){fit->memory, 0});
    rf_backend_zero(p->context, fit->memory,
                    ((char *)fit->volumes[1] - (char *)fit->volumes[0]) * fit->volume_count);

    rf_motion_start(&p->motion);
    fit->state->stage.level =
        rf_pyramid_level(&p->pyramid, p->pyramid.extent, fit->refine ? FIRST_CELLS_MOVING : FIRST_CELLS);
    return RF_OK;
}

rf_status rf_reconstruction_observe(rf_reconstruction *fit, rf_staging *staging, rf_error *error) {
    rf_volume_problem *p = &fit->problem;
    rf_observed observed = p->pyramid.levels[0].observed;
    rf_stage_observed(staging, &observed, rf_stage_input);
    RF_TRY(rf_staging_status(staging, error));
    rf_pyramid_observe(&p->pyramid, observed);
    if (!p->context->team)
        rf_pyramid_fill(&p->pyramid, p->context);
    return RF_OK;
}

void rf_reconstruction_destroy(rf_reconstruction *fit) {
    if (fit->problem.sharing)
        rf_sharing_release(fit->problem.sharing);
    fit->problem.sharing = NULL;
    free(fit->host_memory);
    rf_backend_free(fit->problem.context, fit->memory);
    fit->host_memory = fit->memory = NULL;
}

bool rf_reconstruction_resume(rf_reconstruction *fit) {
    const rf_reconstruction_state *s = fit->state;
    const uint64_t slots = (uint64_t)fit->descent.slots;
    if (s->iterations < 1 || s->stage_iterations < 0 ||
        (uint64_t)s->stage.level >= (uint64_t)fit->problem.pyramid.count ||
        (s->stage.moves && !fit->refine) || (uint64_t)s->descent.next >= slots ||
        (uint64_t)s->descent.kept >= slots)
        return false;
    rf_stage_enter(&fit->problem, &s->stage);
    return true;
}

static void enlarge(rf_reconstruction *fit) {
    const rf_volume_problem *p = &fit->problem;
    const rf_grid *coarse = &rf_stage_scene(p, &fit->state->stage)->grid;
    fit->state->stage.level--;
    const rf_grid *fine = &rf_stage_scene(p, &fit->state->stage)->grid;
    rf_enlarge_arguments a = {p->scratch, fit->descent.at.voxels};
    for (long i = 0; i < 3; i++) {
        a.coarse_shape[i] = coarse->shape[i];
        a.fine_shape[i] = fine->shape[i];
        a.step[i] = fine->affine[5 * (2 - i)] / coarse->affine[5 * (2 - i)];
    }
    const rf_share own = rf_stage_slices(p, &fit->state->stage);
    const rf_share used =
        rf_share_common(rf_share_between((int64_t)vd_max(rf_enlarged_from(&a, 0, own.first), 0),
                                         (int64_t)rf_enlarged_from(&a, 0, rf_share_end(own) - 1) + 2),
                        (rf_share){0, own.count ? coarse->shape[0] : 0});
    a.coarse_first = used.first, a.fine_first = own.first;
    rf_sharing_fetch(p->sharing, coarse->shape, a.fine, used, p->scratch);
    rf_volume_map(p, &fit->state->stage, RF_MAP_enlarge, &a, false, NULL);
}

static double typical_attenuation(const rf_reconstruction *fit) {
    const rf_volume_problem *p = &fit->problem;
    const double mean = rf_volume_typical(p, &fit->state->stage, fit->descent.at.voxels),
                 rough = vd_max(fit->survey.attenuation, 1e-9) / rf_pixel_at_axis(&p->motion.nominal, 0);
    return isnan(mean) ? rough : vd_clamp(mean, 0.1 * rough, 100 * rough);
}

static bool start_stage(rf_reconstruction *fit) {
    rf_reconstruction_state *s = fit->state;
    const double attenuation = typical_attenuation(fit);
    if (s->iterations && fit->refine && !s->stage.moves)
        s->stage.moves = true;
    else if (s->iterations)
        enlarge(fit);
    s->stage_iterations = s->stage_finished = 0;
    rf_stage_prepare(&fit->problem, &s->stage, fit->descent.at, fit->survey.noise, attenuation,
                     fit->smoothing);
    rf_stage_enter(&fit->problem, &s->stage);
    return rf_descent_start(&fit->descent);
}

static bool has_settled(const rf_reconstruction *fit) {
    const rf_reconstruction_state *s = fit->state;
    const rf_pyramid *pyramid = &fit->problem.pyramid;
    if (fit->refine && !s->stage.moves)
        return s->stage_iterations >= SKETCH_ITERATIONS;
    if (s->stage.level > 0 && s->stage_iterations >= (fit->refine ? MOVING_ITERATIONS : COARSE_ITERATIONS))
        return true;
    double moved = 0;
    for (int i = 0; i < RF_STOP_WINDOW; i++)
        moved += s->moves[i];
    const double unknowns = vd_min(
        s->stage.pixels, (double)rf_size_product(rf_stage_scene(&fit->problem, &s->stage)->grid.shape, 3));
    return s->stage_iterations >= RF_STOP_WINDOW &&
           s->totals[s->stage_iterations % RF_STOP_WINDOW] - s->descent.value.total <=
               GAIN * s->stage.noise * unknowns &&
           moved <= MOVE * pyramid->levels[s->stage.level].cell / pyramid->levels[0].cell;
}

rf_status rf_reconstruction_iterate(rf_reconstruction *fit, rf_error *error) {
    rf_reconstruction_state *s = fit->state;
    const bool finite = (s->iterations && !s->stage_finished) || start_stage(fit);
    const int64_t place = s->stage_iterations % RF_STOP_WINDOW;
    s->totals[place] = s->descent.value.total;
    bool stepped = finite && rf_descent_step(&fit->descent);
    /* Old pairs can mislead. If a fresh start fails too, the objective is down to its rounding. */
    if (finite && !stepped && s->descent.kept)
        stepped = rf_descent_start(&fit->descent) && rf_descent_step(&fit->descent);
    s->moves[place] = s->descent.moved;
    s->iterations++;
    s->stage_iterations++;
    s->stage_finished = !stepped || has_settled(fit);
    return rf_context_finish(
        fit->problem.context,
        finite ? RF_OK
               : RF_FAIL(error, RF_BAD_RESULT, "the loss is not finite; check the images' kind and scale"),
        error);
}

bool rf_reconstruction_finished(const rf_reconstruction *fit) {
    const rf_reconstruction_state *s = fit->state;
    return s->stage.level == 0 && s->stage_finished && (s->stage.moves || !fit->refine);
}

double rf_reconstruction_progress(const rf_reconstruction *fit) {
    double start = 0.125;
    for (int64_t level = 0; level < fit->state->stage.level; level++)
        start *= 0.125;
    const double steps = (double)fit->state->stage_iterations;
    return rf_reconstruction_finished(fit) ? 1 : start * (1 + 7 * steps / (steps + 20));
}

double rf_reconstruction_conclude(rf_reconstruction *fit) {
    const rf_volume_problem *p = &fit->problem;
    rf_stage *stage = &fit->state->stage;
    while (stage->level > 0)
        enlarge(fit);
    const rf_scene *scene = rf_stage_scene(p, stage);
    rf_volume_map(p, stage, RF_MAP_rectify, &(rf_rectify_arguments){fit->descent.at.voxels, 0}, true, NULL);
    stage->moves = false;
    const double loss = rf_stage_value(p, stage, fit->descent.at, fit->descent.gradient).loss;
    stage->noise = vd_max(2 * loss / (double)rf_geometry_pixels(&scene->geometry), stage->noise);
    if (fit->refine)
        rf_stage_inform(p, stage, fit->descent.at);
    return loss;
}
