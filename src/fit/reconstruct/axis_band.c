/* Tilts the geometry, and fits the band by weighted least squares on its corrected line integrals. */
#include "fit/reconstruct/axis_band.h"

#include "fit/fbp/rows.h"
#include "geometry/field_of_view.h"
#include "numeric/trig.h"
#include "ops/objective.h"
#include "parallel/split.h"

#include <stdlib.h>

/* In columns. Over less than a full turn, a shift of the axis looks much like one of the object, and the
   errors of the voxels and the prior then count this much. */
static const double HALF_TURN_ERROR = 0.05;

rf_status rf_axis_band_applies(const rf_geometry *g, bool *applies, rf_error *error) {
    *applies = rf_first_view_off_circle(g) < 0 && !rf_detector_travels(g, 2);
    if (!*applies || g->rows < RF_ROWS_FOR_TILT)
        return RF_OK;
    rf_arc arc = {.geometry = g, .views = rf_alloc(g->views, sizeof(rf_arc_view))};
    if (!arc.views)
        return RF_OUT_OF_MEMORY(error, "the views");
    rf_arc_order(&arc);
    *applies = rf_scan_has_mirror_images(&arc);
    free(arc.views);
    return RF_OK;
}

/* The grid holds all that the band sees, with a voxel for each pixel, whatever the user's is. */
static rf_status place_band(const rf_reconstruction *r, const rf_geometry *geometry, rf_fit_run *run,
                            rf_error *error) {
    run->geometry = *geometry;
    run->settings = (rf_fit_settings){.refine = RF_REFINE_AXIS,
                                      .prior = r->settings.fit.prior,
                                      .max_iterations = r->settings.fit.max_iterations,
                                      .is_part = true};
    RF_TRY(rf_fit_run_crop(run, rf_reconstruction_band(r, RF_AXIS_BAND_ROWS), error));
    run->observations = rf_line_integral_observations(&run->geometry, NULL, NULL);
    run->grid = rf_grid_of_field(&run->geometry, r->survey.wide);
    return RF_OK;
}

rf_status rf_axis_band_needs(const rf_reconstruction *r, rf_footprint *bytes, rf_error *error) {
    rf_fit_run run = {.context = r->context, .survey = &r->survey};
    rf_fit_needs needs = {0};
    rf_status status = place_band(r, &r->geometry, &run, error);
    if (status == RF_OK)
        status = rf_fit_run_needs(&run, rf_communicator_rank(NULL), &needs, error);
    const int64_t image_bytes = rf_geometry_pixels(&run.geometry) * (int64_t)sizeof(float[2]);
    *bytes = needs.memory;
    bytes->host += image_bytes;
    bytes->backend += r->context->device ? image_bytes : 0;
    rf_fit_run_destroy(&run);
    return status;
}

/* The log domain takes minus the line integrals. A masked pixel has no weight. */
static rf_status observe_band(const rf_reconstruction *r, rf_fit_run *run, rf_error *error) {
    const rf_geometry *g = &run->geometry;
    const rf_range rows = rf_reconstruction_band(r, RF_AXIS_BAND_ROWS);
    float *values = rf_heap_take(&run->heap, rf_geometry_pixels(g), sizeof *values);
    float *weights = rf_heap_take(&run->heap, rf_geometry_pixels(g), sizeof *weights);
    if (run->heap.failed)
        return RF_OUT_OF_MEMORY(error, "a band's images");
    run->observations = rf_line_integral_observations(g, values, weights);

    rf_observations noise_model = rf_observations_of_rows(&r->images, rows);
    noise_model.values = run->observations.values;
    noise_model.mask = (rf_array){0};
    rf_observed observed;
    rf_scan scan = {.observed = &observed};
    RF_TRY(rf_observations_prepare(&noise_model, RF_FORM_DEPTH, &scan.settings, &observed, error));
    const rf_fbp_call source = rf_reconstruction_fbp(r, r->context, (rf_range){0});
    for (int64_t line = 0; line < g->views * g->rows; line++)
        rf_fbp_read(&source, line / g->rows, rows.first + line % g->rows, (rf_range){.count = g->columns},
                    values + line * g->columns);
    for (int64_t i = 0; i < rf_geometry_pixels(g); i++) {
        const bool used = !isnan(values[i]);
        const double measured = values[i] + r->survey.air;
        weights[i] = used ? (float)rf_scan_information(&scan, i, measured) : 0;
        values[i] = used ? (float)-measured : 0;
    }
    return RF_OK;
}

static rf_status fit_column(const rf_reconstruction *r, const rf_geometry *tilted, rf_fit_callbacks callbacks,
                            rf_axis_fit *found, rf_error *error) {
    const rf_context alone = rf_context_with_communicator(*r->context, NULL);
    rf_fit_run run = {.context = &alone, .survey = &r->survey, .callbacks = callbacks};
    rf_status status = place_band(r, tilted, &run, error);
    if (status == RF_OK)
        status = observe_band(r, &run, error);
    if (status == RF_OK)
        status = rf_fit_run_solve(&run, error);
    if (status == RF_OK) {
        double axis[RF_AXIS_PARAMETERS], sigma[RF_AXIS_PARAMETERS];
        rf_refined_axis_of(&run.fit, axis, sigma);
        const double systematic = r->survey.arc < RF_NEARLY_FULL_TURN ? HALF_TURN_ERROR : 0;
        found->axis[RF_AXIS_COLUMN] += axis[RF_AXIS_COLUMN];
        found->sigma[RF_AXIS_COLUMN] =
            sqrt(sigma[RF_AXIS_COLUMN] * sigma[RF_AXIS_COLUMN] + systematic * systematic);
        found->summary = run.summary;
    }
    rf_fit_run_destroy(&run);
    return status;
}

/* The tilt turns about the world's origin. The column moves with it, so that the axis stays where it was in
   the middle row, apart from the survey's error. */
static void start_from_survey(const rf_reconstruction *r, rf_axis_fit *found) {
    const double trial_tilt = 1e-3;
    const rf_view view = rf_view_at(&r->geometry, 0);
    double vectors[2][RF_VIEW_NUMBERS];
    const rf_geometry first = rf_view_as_geometry(&view, vectors[0]);
    const rf_geometry trial = rf_geometry_with_axis(&first, (const double[]){0, trial_tilt}, vectors[1]);
    const rf_view tilted = rf_view_at(&trial, 0);
    const double slope_by_tilt = (rf_view_axis_slope(&tilted) - rf_view_axis_slope(&view)) / trial_tilt;
    const double column_by_tilt = (rf_view_axis_column(&tilted) - rf_view_axis_column(&view)) / trial_tilt;
    const rf_survey *survey = &r->survey;
    if (isfinite(survey->slope_sigma)) {
        found->axis[RF_AXIS_TILT] = survey->slope_error / slope_by_tilt + 0.0;
        found->sigma[RF_AXIS_TILT] = survey->slope_sigma / fabs(slope_by_tilt);
    }
    found->axis[RF_AXIS_COLUMN] = survey->axis_error - column_by_tilt * found->axis[RF_AXIS_TILT] + 0.0;
    found->sigma[RF_AXIS_COLUMN] = survey->axis_sigma;
}

rf_status rf_axis_band_fit(const rf_reconstruction *r, rf_fit_callbacks callbacks, rf_axis_fit *found,
                           rf_error *error) {
    *found = (rf_axis_fit){.summary = {.stop = RF_CONVERGED}};
    start_from_survey(r, found);
    if (r->survey.interior)
        return RF_OK;
    rf_heap heap = {0};
    double *vectors = rf_heap_take(&heap, r->geometry.views, sizeof(double[RF_VIEW_NUMBERS]));
    if (!vectors)
        return RF_OUT_OF_MEMORY(error, "the views");
    const rf_geometry tilted = rf_geometry_with_axis(&r->geometry, found->axis, vectors);
    const rf_status status = fit_column(r, &tilted, callbacks, found, error);
    rf_heap_free(&heap);
    return status;
}
