/* Cases with a whole scan: the survey, filtered backprojection, and the statistical fit. */
#include "base/error.h"
#include "base/fpmode.h"
#include "fit/fbp/fbp.h"
#include "fit/statistical/statistical_fit.h"
#include "geometry/view.h"
#include "ops/objective.h"
#include "selftest/fixture.h"

#include <stdlib.h>

static rf_status fit_volume(rf_run *run, rf_statistical_fit *fit, const rf_scene *scene, double *vectors) {
    const fenv_t mode = rf_fp_enter();
    rf_status status = rf_statistical_fit_place(fit, &scene->grid, &scene->geometry, vectors, run->error);
    if (status == RF_OK)
        status = rf_statistical_fit_create(fit, run->error);
    if (status == RF_OK)
        status = rf_statistical_fit_observe(fit, &run->copies, run->error);
    /* A few iterations of every subproblem. */
    while (status == RF_OK && !rf_statistical_fit_is_done(fit)) {
        status = rf_statistical_fit_iterate(fit, run->error);
        if (fit->state->subproblem_iterations == (fit->state->subproblem.level ? 4 : 2))
            fit->state->subproblem_solved = true;
    }
    if (status == RF_OK) {
        const double loss = rf_statistical_fit_finish(fit).loss;
        rf_run_hash(run, &loss, sizeof loss);
        rf_run_hash(run, fit->host_state, (size_t)fit->host_state_bytes);
    }
    rf_statistical_fit_destroy(fit);
    rf_fp_leave(&mode);
    return status;
}

static rf_status filter_and_backproject(const rf_fbp_call *call, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    const rf_status status = rf_fbp(call, error);
    rf_fp_leave(&mode);
    return status;
}

static rf_status survey_in_default_fp_mode(const rf_survey_call *call, rf_survey *survey, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    const bool done = rf_survey_scan(call, survey);
    free(call->corrections->zingers.indices);
    call->corrections->zingers = (rf_pixel_list){0};
    rf_fp_leave(&mode);
    return done ? RF_OK : RF_OUT_OF_MEMORY(error, "the survey");
}

/* Simulates a scan, and gives the call that surveys it. */
static rf_status make_scan(rf_run *run, const rf_layout *layout, rf_fixture *s, rf_observed *observed,
                           rf_corrections *corrections, rf_survey_call *call) {
    RF_TRY(rf_fixture_make(run, layout, true, s));
    RF_TRY(rf_fixture_observe(run, s));
    *call = (rf_survey_call){.pool = run->context->pool,
                             .geometry = &s->scene.geometry,
                             .observed = observed,
                             .line_integrals.values = rf_run_array(run, RF_F32, 3, layout->images).data,
                             .corrections = corrections};
    const int64_t bytes = rf_corrections_lay_out(call->geometry, NULL).bytes;
    *corrections = rf_corrections_lay_out(call->geometry, rf_run_array(run, RF_U8, 1, &bytes).data);
    RF_TRY(run->status);
    const rf_context host = rf_context_on_host(run->context);
    RF_TRY(rf_observations_prepare(&s->observations, RF_FORM_DEPTH, &call->settings, observed, run->error));
    rf_measure_depth(&host, layout->images, call->settings, observed, call->line_integrals.values);
    return RF_OK;
}

/* The search for the axis and the verdict, on a scan whose views are all one column off. */
rf_status rf_case_survey(rf_run *run) {
    static const rf_layout small = {.volume = {24, 24, 24}, .images = {24, 4, 40}, .source = 500};
    static const rf_layout large = {.volume = {128, 128, 128}, .images = {128, 128, 128}, .source = 500};
    rf_fixture s;
    rf_observed observed;
    rf_corrections corrections;
    rf_survey_call call;
    rf_survey found;
    RF_TRY(make_scan(run, run->timed ? &large : &small, &s, &observed, &corrections, &call));
    const fenv_t mode = rf_fp_enter();
    double *vectors = (double *)s.scene.geometry.vectors;
    for (int64_t i = 0; i < s.scene.geometry.views; i++) {
        const rf_view shifted = rf_view_shift(rf_view_at(&s.scene.geometry, i), 1, 0);
        rf_view_store(&shifted, vectors, i);
    }
    rf_fp_leave(&mode);
    run->items = 1;
    RF_CALL(run, survey_in_default_fp_mode(&call, &found, run->error));
    RF_TRY(run->status);
    const double figures[] = {found.air,           found.dispersion,
                              found.structure,     found.verdict.misfit,
                              found.verdict.value, found.verdict.unexplained};
    rf_run_hash(run, figures, sizeof figures);
    return RF_OK;
}

/* Made-up faults for every stage of the scanner. With a spectrum, that takes the place of the hardening. */
static void add_scanner_model(const rf_geometry *g, bool with_spectrum, rf_corrections *corrections,
                              rf_statistical_fit *fit) {
    *corrections->summary =
        (rf_correction_summary){.has_flux = true,
                                .has_rings = true,
                                .has_hardening = !with_spectrum,
                                .hardening = {.scale = 1.125, .soft_fraction = 0.25, .rate = 2}};
    for (int64_t view = 0; view < g->views; view++) {
        corrections->flux[view] = (float)(view % 5) / 256;
        corrections->positions[view] = (float)(2 * view - g->views) / 32;
    }
    for (int64_t i = 0; i < g->rows * g->columns; i++) {
        corrections->gain_spreads[i / g->columns] = 1.0F / 64;
        corrections->row_means[i / g->columns] = 1.0F / 8;
        for (int term = 0; term < RF_RING_TERMS; term++)
            corrections->rings[term][i] = (float)((i + term) % 7 - 3) / 256;
    }
    fit->corrections = corrections;
    fit->settings.refine = 0;
    fit->settings.sample_diameter = with_spectrum ? 0 : 256;
}

enum { ENERGIES = 2, MATERIALS = 2, SPECTRUM_COLUMNS = RF_SPECTRUM_RATIOS + MATERIALS };

static rf_physics two_energies(double table[ENERGIES][SPECTRUM_COLUMNS]) {
    for (int e = 0; e < ENERGIES; e++) {
        table[e][RF_SPECTRUM_SHARE] = e ? 0.75 : 0.25;
        table[e][RF_SPECTRUM_GAIN] = 1;
        for (int m = 0; m < MATERIALS; m++)
            table[e][RF_SPECTRUM_RATIOS + m] = e ? 0.875 - 0.25 * m : 1.5 + m;
    }
    return (rf_physics){.materials = {.count = MATERIALS, .attenuation = {0.004, 0.011}},
                        .spectrum = rf_spectrum_of(table[0], ENERGIES, MATERIALS),
                        .rays = 1};
}

rf_status rf_case_reconstruct(rf_run *run) {
    static const rf_layout small = {.volume = {17, 25, 25}, .images = {9, 17, 27}, .source = 500};
    static const rf_layout large = {.volume = {128, 128, 128}, .images = {128, 128, 128}, .source = 500};
    rf_survey found;
    unsigned refine = RF_REFINE_AXIS | RF_REFINE_RIGID;
    if (run->variant & RF_CASE_PARALLEL)
        refine = RF_REFINE_SHIFT | (run->variant & RF_CASE_FOURIER ? RF_REFINE_AXIS : RF_REFINE_ANGLE);
    rf_statistical_fit fit = {
        .problem = {.context = run->context}, .survey = &found, .settings = {.refine = refine, .prior = 1}};
    rf_fixture s;
    rf_corrections corrections;
    rf_survey_call survey;
    RF_TRY(make_scan(run, run->timed ? &large : &small, &s, &fit.problem.pyramid.levels[0].observed,
                     &corrections, &survey));
    RF_TRY(survey_in_default_fp_mode(&survey, &found, run->error));
    found.wide = found.wide || (run->variant & RF_CASE_NUISANCE);
    fit.problem.pyramid.settings = survey.settings;
    run->items = 1;
    if (run->variant & RF_CASE_FILTERED) {
        const rf_fbp_call call = {.context = run->context,
                                  .grid = s.scene.grid,
                                  .geometry = s.scene.geometry,
                                  .filter = RF_HANN,
                                  .survey = &found,
                                  .line_integrals = survey.line_integrals,
                                  .rows = {.count = s.scene.geometry.rows},
                                  .slab = {.count = s.scene.grid.shape[0]},
                                  .volume = s.scene.volume.data};
        RF_CALL(run, filter_and_backproject(&call, run->error));
        rf_run_hash_array(run, &s.scene.volume);
        return run->status;
    }
    double table[ENERGIES][SPECTRUM_COLUMNS];
    const rf_physics physics = two_energies(table);
    if (run->variant & RF_CASE_SPECTRUM)
        fit.settings.physics = &physics;
    if (run->variant & RF_CASE_NUISANCE)
        add_scanner_model(&s.scene.geometry, fit.settings.physics != NULL, &corrections, &fit);
    double *vectors =
        rf_run_array(run, RF_F64, 2, (const int64_t[]){s.scene.geometry.views, RF_VIEW_NUMBERS}).data;
    RF_TRY(run->status);
    RF_CALL(run, fit_volume(run, &fit, &s.scene, vectors));
    return run->status;
}
