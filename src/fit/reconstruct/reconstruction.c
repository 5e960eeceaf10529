/* The phases of a reconstruction: the survey, the refinement of the geometry, the volume, and the verdict. */
#include "fit/reconstruct/reconstruction.h"

#include "fit/reconstruct/axis_band.h"
#include "fit/reconstruct/central_row.h"
#include "fit/reconstruct/hardening_fit.h"
#include "fit/reconstruct/parts.h"
#include "fit/reconstruct/progress.h"
#include "fit/statistical/fit_volumes.h"
#include "geometry/field_of_view.h"
#include "ops/objective.h"
#include "parallel/split.h"

#include <stdlib.h>

/* For the progress: FBP of a row takes about this fraction of the time that its statistical fit takes. */
static const double FBP_COST = 0.015;
/* A central row is taken if it is so many standard deviations from the geometry's, and this fraction of the
 * rows. */
static const double ROW_SIGMAS = 4, MIN_ROW_CHANGE = 0.01;
/* A sample may be so many times as wide as the field. The work of FBP grows with it. */
static const double MAX_SAMPLE_WIDTHS = 32;
/* Residuals count as unexplained beyond so many times the noise's variance, whose estimate is rough. */
static const double NOISE_MARGIN = 1.5;
/* A refined axis has strayed if it is off the survey's estimate by so many standard deviations of that
   estimate, plus so many columns. */
static const double STRAYED_SIGMAS = 2, STRAYED_COLUMNS = 0.5;

static rf_status check_settings(const rf_reconstruction *r, rf_error *error) {
    const rf_fit_settings *fit = &r->settings.fit;
    const bool fits_hardening = r->settings.nuisance & RF_NUISANCE_HARDENING;
    if (fits_hardening && fit->physics)
        return RF_REFUSE(
            error, "the nuisance \"hardening\" is for an unknown spectrum, but one is given; remove either");
    if (fits_hardening && rf_fbp_check(&r->geometry, NULL) != RF_OK)
        return RF_REFUSE(error,
                         "the nuisance \"hardening\" needs views of a flat detector on a circle about z");
    if (!(fit->sample_diameter > 0))
        return RF_OK;
    if (fits_hardening || fit->physics)
        return RF_REFUSE(error, "a sample's diameter stands for a uniform cylinder of one energy, so it "
                                "cannot go with a spectrum or with \"hardening\"");
    const double field = (double)r->geometry.columns * rf_pixel_width_at_axis(&r->geometry);
    if (rf_first_view_off_circle(&r->geometry) >= 0 || fit->sample_diameter > MAX_SAMPLE_WIDTHS * field)
        return RF_REFUSE(error,
                         "a sample's diameter needs a circular scan about z, and may be at most %g mm, which "
                         "is %g widths of the field",
                         MAX_SAMPLE_WIDTHS * field, MAX_SAMPLE_WIDTHS);
    return RF_OK;
}

rf_status rf_reconstruction_choose_route(rf_reconstruction *r, rf_error *error) {
    RF_TRY(check_settings(r, error));
    const unsigned refine = r->settings.fit.refine;
    rf_route *route = &r->route;
    route->fbp = r->settings.method == RF_METHOD_FBP;
    if (refine == RF_REFINE_AXIS)
        RF_TRY(rf_axis_band_applies(&r->geometry, &route->axis_by_band, error));
    const bool refines_with_volume = refine && !route->axis_by_band;
    route->blocks = !route->fbp && !refines_with_volume && rf_blocks_apply(&r->grid, &r->geometry);
    route->whole_fit = refines_with_volume || (!route->fbp && !route->blocks);
    if (refines_with_volume && r->settings.fit.physics)
        return RF_REFUSE(error, "a fit with a spectrum cannot move the views; refine them without it, and "
                                "give that result as the geometry's file");
    return RF_OK;
}

static void free_line_integrals(rf_reconstruction *r) {
    free(r->line_integrals);
    r->line_integrals = NULL;
}

static rf_status survey_on_root(rf_reconstruction *r, rf_error *error) {
    rf_observations observations = r->images.observations;
    rf_observed observed;
    rf_survey_call call = {.pool = r->context->pool,
                           .nuisance = r->settings.nuisance,
                           .noise_is_correlated = r->settings.noise_is_correlated,
                           .measures_rows = r->settings.fit.sample_diameter > 0,
                           .roll_detector = r->callbacks.roll_detector,
                           .geometry = &r->geometry,
                           .observed = &observed,
                           .corrections = &r->corrections,
                           .refine = r->settings.fit.refine,
                           .move_axis = r->callbacks.move_axis,
                           .user = r->callbacks.user};
    /* The survey takes only the noise model from the observations, so one number can stand for all values. */
    float placeholder = 0;
    if (r->images.stored) {
        observations.values.data = &placeholder;
        memset(observations.values.strides, 0, sizeof observations.values.strides);
    }
    RF_TRY(rf_observations_prepare(&observations, RF_FORM_DEPTH, &call.settings, &observed, error));
    if (!r->images.stored) {
        r->line_integrals = rf_alloc(rf_geometry_pixels(&r->geometry), sizeof(float));
        if (!r->line_integrals)
            return RF_OUT_OF_MEMORY(error, "the line integrals");
        const rf_context host = rf_context_on_host(r->context);
        rf_measure_depth(&host, observations.values.shape, call.settings, &observed, r->line_integrals);
    }
    call.line_integrals = rf_reconstruction_line_integrals(r);
    if (!rf_survey_scan(&call, &r->survey))
        return RF_OUT_OF_MEMORY(error, "the survey");
    if (!r->images.stored)
        rf_scan_images_mask(&r->images, &r->geometry, &r->corrections);
    return RF_OK;
}

static rf_status settle_central_row(rf_reconstruction *r, rf_error *error) {
    rf_row_estimate found = {.sigma = INFINITY};
    r->row_sigma = found.sigma;
    if (!r->callbacks.move_central_row)
        return RF_OK;
    RF_TRY(rf_find_central_row(r, &found, error));
    r->row_sigma = found.sigma;
    const double size = fabs(found.change);
    if (size > ROW_SIGMAS * found.sigma && size > MIN_ROW_CHANGE * (double)r->geometry.rows) {
        r->callbacks.move_central_row(r->callbacks.user, found.change);
        r->row_change = found.change;
    }
    return RF_OK;
}

static rf_status settle_hardening(const rf_reconstruction *r, rf_error *error) {
    if (r->survey.verdict.misfit == RF_MISFIT_NO_BEAM)
        return RF_OK;
    if (r->settings.fit.physics) {
        rf_linearise_spectrum(r);
        return RF_OK;
    }
    if (r->settings.nuisance & RF_NUISANCE_HARDENING)
        return rf_fit_hardening(r, error);
    return rf_verdict_stop(&r->survey.verdict) == RF_CONVERGED ? rf_look_for_cupping(r, error) : RF_OK;
}

static rf_status broadcast_corrections(rf_reconstruction *r, rf_error *error) {
    rf_communicator *communicator = r->context->communicator;
    rf_corrections *c = &r->corrections;
    rf_communicator_broadcast(communicator, c->summary, c->bytes);
    rf_pixel_list_reserve(&c->zingers, r->survey.zingers);
    if (c->zingers.failed)
        return RF_OUT_OF_MEMORY(error, "the list of bright spots");
    c->zingers.count = r->survey.zingers;
    if (c->zingers.count)
        rf_communicator_broadcast(communicator, c->zingers.indices,
                                  c->zingers.count * (int64_t)sizeof(int64_t));
    return rf_communicator_status(communicator, error);
}

static rf_status run_survey(rf_reconstruction *r, rf_error *error) {
    rf_communicator *communicator = r->context->communicator;
    void *memory = rf_heap_take(&r->results, rf_corrections_lay_out(&r->geometry, NULL).bytes, 1);
    if (!memory)
        return RF_OUT_OF_MEMORY(error, "the corrections");
    r->corrections = rf_corrections_lay_out(&r->geometry, memory);
    if (rf_communicator_is_root(communicator)) {
        RF_TRY(survey_on_root(r, error));
        RF_TRY(settle_central_row(r, error));
        RF_TRY(settle_hardening(r, error));
    }
    rf_communicator_broadcast(communicator, &r->survey, sizeof r->survey);
    return broadcast_corrections(r, error);
}

/* The work that follows the fit of so many rows, in rows of a fit. */
static double rows_after(const rf_reconstruction *r, bool has_fit) {
    const double ranks = (double)rf_communicator_rank(r->context->communicator).count;
    return (double)r->geometry.rows * (has_fit ? 1 : FBP_COST) / ranks;
}

static rf_status refine_axis(rf_reconstruction *r, rf_error *error) {
    rf_communicator *communicator = r->context->communicator;
    rf_axis_fit found = {0};
    if (rf_communicator_is_root(communicator)) {
        rf_start_step(r, RF_AXIS_BAND_ROWS / (RF_AXIS_BAND_ROWS + rows_after(r, !r->route.fbp)));
        const rf_fit_callbacks callbacks = {.user = r, .on_iteration = rf_report_part_iteration};
        RF_TRY(rf_axis_band_fit(r, callbacks, &found, error));
    }
    rf_communicator_broadcast(communicator, &found, sizeof found);
    RF_TRY(rf_communicator_status(communicator, error));
    r->fit_summary = found.summary;
    return rf_refined_axis_alone(&r->geometry, found.axis, found.sigma, &r->results, &r->refined, error);
}

static rf_status run_axis(rf_reconstruction *r, rf_error *error) {
    if (r->route.axis_by_band)
        RF_TRY(refine_axis(r, error));
    if (!r->route.fbp)
        free_line_integrals(r);
    return RF_OK;
}

/* A fit of the volume takes the place of that of the band, unless that one has not converged. */
static void set_fit_summary(rf_reconstruction *r, rf_fit_summary summary) {
    if (r->route.axis_by_band && r->fit_summary.stop != RF_CONVERGED)
        summary.stop = r->fit_summary.stop;
    r->fit_summary = summary;
}

static rf_status start_whole_fit(void *user, rf_statistical_fit *fit, rf_error *error) {
    const rf_reconstruction_callbacks *callbacks = &((rf_reconstruction *)user)->callbacks;
    return callbacks->on_fit_start ? callbacks->on_fit_start(callbacks->user, fit, error) : RF_OK;
}

static rf_status report_whole_fit(void *user, const rf_statistical_fit *fit, const rf_iteration *iteration,
                                  rf_error *error) {
    rf_reconstruction *r = user;
    const rf_iteration overall = rf_overall_progress(r, *iteration);
    return r->callbacks.on_iteration ? r->callbacks.on_iteration(r->callbacks.user, fit, &overall, error)
                                     : RF_OK;
}

static rf_status run_whole_fit(rf_reconstruction *r, rf_error *error) {
    if (!r->route.whole_fit)
        return RF_OK;
    rf_fit_run *run = &r->whole_fit;
    *run = rf_reconstruction_fit(r, r->context);
    run->callbacks =
        (rf_fit_callbacks){.user = r, .on_start = start_whole_fit, .on_iteration = report_whole_fit};
    rf_start_step(r, r->route.fbp ? 1 - FBP_COST : 1);
    RF_TRY(rf_fit_run_solve(run, error));
    set_fit_summary(r, run->summary);
    if (run->settings.refine)
        RF_TRY(rf_refined_geometry_of(&run->fit, &r->results, &r->refined, error));
    if (r->route.fbp)
        rf_fit_run_destroy(run);
    return RF_OK;
}

static rf_status run_parts(rf_reconstruction *r, rf_error *error) {
    r->refined.geometry = *rf_reconstruction_geometry(r);
    if (!r->route.fbp && !r->route.blocks)
        return RF_OK;
    const rf_store line_integrals = rf_reconstruction_line_integrals(r);
    RF_TRY(rf_make_parts(r, &line_integrals, error));
    if (r->route.blocks)
        set_fit_summary(r, rf_blocks_summary(&r->blocks));
    return RF_OK;
}

/* A prior that is stronger than the default may leave more, as the user has asked for that, and so may voxels
   that are coarser than the pixels. */
static void check_residuals(rf_reconstruction *r) {
    const rf_grid *grid = &r->grid;
    const double voxel =
        vd_max(vd_max(rf_grid_spacing(grid, 0), rf_grid_spacing(grid, 1)), rf_grid_spacing(grid, 2));
    const double pixel = vd_min(rf_pixel_width_at_axis(&r->geometry), rf_pixel_height_at_axis(&r->geometry));
    const double coarseness = vd_max(voxel / pixel, 1);
    const double tolerance = vd_max(r->settings.fit.prior, 1) * coarseness * coarseness;

    rf_survey *survey = &r->survey;
    const double noise = vd_max(r->fit_summary.expected_variance, survey->measured_dispersion);
    const double excess = 2 * r->fit_summary.loss / r->fit_summary.pixels - NOISE_MARGIN * noise;
    rf_check_fit_residuals(&survey->verdict, excess > 0 ? excess / survey->structure : 0, survey->wide,
                           tolerance);
}

/* In an interior scan, matter outside the field can make up for a wrong axis. */
static void check_refined_axis(rf_reconstruction *r) {
    rf_survey *survey = &r->survey;
    if (r->route.axis_by_band && !isfinite(r->refined.axis_sigma[RF_AXIS_COLUMN]) &&
        rf_verdict_stop(&survey->verdict) == RF_CONVERGED)
        survey->verdict.misfit = RF_MISFIT_UNSEEN_AXIS;
    if (r->settings.fit.refine != RF_REFINE_AXIS || r->route.axis_by_band || !survey->wide ||
        rf_verdict_stop(&survey->verdict) != RF_CONVERGED)
        return;
    const double difference = fabs(r->refined.axis[RF_AXIS_COLUMN] - survey->axis_error);
    if (difference > STRAYED_COLUMNS + STRAYED_SIGMAS * survey->axis_sigma) {
        survey->verdict.misfit = RF_MISFIT_STRAYED_AXIS;
        survey->verdict.value = survey->axis_error;
    }
}

static rf_status run_verdict(rf_reconstruction *r, rf_error *error) {
    (void)error;
    const bool has_fit = rf_reconstruction_has_fit(&r->settings);
    if (has_fit && r->fit_summary.stop == RF_CONVERGED) {
        if (r->fit_summary.pixels > 0)
            check_residuals(r);
        check_refined_axis(r);
    }
    /* A fault in the scan comes before the fit's own reason to stop, since more iterations would not mend it.
     */
    r->stop = rf_verdict_stop(&r->survey.verdict);
    if (r->stop == RF_CONVERGED && has_fit)
        r->stop = (rf_stop)r->fit_summary.stop;
    r->better_axis = rf_verdict_better_axis(&r->survey.verdict, &r->geometry);
    return RF_OK;
}

rf_status rf_reconstruction_run(rf_reconstruction *r, rf_reconstruction_phase last, rf_error *error) {
    static rf_status (*const phases[RF_PHASE_COUNT])(rf_reconstruction *,
                                                     rf_error *) = {[RF_PHASE_SURVEY] = run_survey,
                                                                    [RF_PHASE_AXIS] = run_axis,
                                                                    [RF_PHASE_WHOLE_FIT] = run_whole_fit,
                                                                    [RF_PHASE_PARTS] = run_parts,
                                                                    [RF_PHASE_VERDICT] = run_verdict};
    for (; r->next_phase <= last; r->next_phase++)
        RF_TRY(phases[r->next_phase](r, error));
    return RF_OK;
}

rf_status rf_reconstruction_read(rf_reconstruction *r, rf_range slices, float *to, rf_error *error) {
    if (!r->route.fbp && !r->route.blocks)
        return rf_fit_read_volume(&r->whole_fit.fit, r->grid.shape, slices, to, error);
    rf_own_slices_gather(&r->own, slices, to);
    return rf_communicator_status(r->context->communicator, error);
}

void rf_reconstruction_free_work(rf_reconstruction *r) {
    rf_fit_run_destroy(&r->whole_fit);
    free_line_integrals(r);
    rf_heap_free(&r->work);
}

void rf_reconstruction_destroy(rf_reconstruction *r) {
    rf_reconstruction_free_work(r);
    rf_heap_free(&r->results);
    free(r->corrections.zingers.indices);
    r->corrections = (rf_corrections){0};
}
