/* Chooses the bands, fits each by weighted least squares on its line integrals, and joins their axes. */
#include "fit/reconstruct/axis_bands.h"

#include "geometry/field_of_view.h"
#include "ops/objective.h"

/* The rows of a parallel beam's band. */
enum { THIN_BAND_ROWS = 2 };
/* A cone's band has 1 / this of the rows, but at least so many. */
enum { CONE_BAND_DIVISOR = 16, MIN_CONE_BAND_ROWS = 32 };
/* A thin band sees its own slices only while the tilt that it is given is nearly right. So the bands are
   fitted again, at most so often, if the tilt has moved the ends of a row by over so many rows. */
enum { MAX_PASSES = 3 };
static const double SETTLED_ROWS = 0.5;

static int64_t band_rows(const rf_geometry *g) {
    return rf_geometry_has_perspective(g) ? rf_max(g->rows / CONE_BAND_DIVISOR, MIN_CONE_BAND_ROWS)
                                          : THIN_BAND_ROWS;
}

static int band_count(const rf_geometry *g) {
    return rf_geometry_has_perspective(g) || g->rows < RF_ROWS_FOR_TILT ? 1 : 2;
}

int64_t rf_axis_bands_rows(const rf_geometry *g) {
    return band_count(g) * band_rows(g);
}

bool rf_axis_bands_apply(const rf_grid *grid, const rf_geometry *g) {
    if (g->rows <= 2 * rf_axis_bands_rows(g) || rf_first_view_off_circle(g) >= 0 || rf_detector_travels(g, 2))
        return false;
    return rf_geometry_has_perspective(g) || rf_fourier_applies(grid, g);
}

static rf_range band_about(const rf_geometry *g, int64_t row) {
    const int64_t rows = band_rows(g);
    return (rf_range){.first = rf_min(rf_max(row - rows / 2, 0), g->rows - rows), .count = rows};
}

/* The grid holds all that the band sees, with a voxel for each pixel, whatever the user's is. */
static rf_status place_band(const rf_fit_run *whole, rf_range rows, rf_fit_run *run, rf_error *error) {
    *run = *whole;
    run->settings.refine = RF_REFINE_AXIS;
    run->settings.is_part = true;
    run->observations = rf_observations_default();
    run->observations.loss = RF_GAUSSIAN;
    run->observations.domain = RF_LOG;
    RF_TRY(rf_fit_run_crop(run, rows, error));
    const rf_field_of_view field = rf_scanned_field(&run->geometry, run->survey->wide);
    int64_t shape[3];
    for (int i = 0; i < 3; i++)
        shape[2 - i] = (int64_t)vd_clamp(field.size[i] / field.pixel[i] + 0.5, 1, RF_MAX_SIDE);
    rf_grid_centred(shape, field.pixel, &run->grid);
    for (int i = 0; i < 3; i++)
        run->grid.affine[4 * i + 3] += field.centre[i];
    return RF_OK;
}

rf_status rf_axis_bands_needs(const rf_fit_run *whole, rf_footprint *bytes, rf_error *error) {
    rf_fit_run run;
    rf_fit_needs needs = {0};
    rf_status status =
        place_band(whole, band_about(&whole->geometry, whole->survey->object_rows.middle), &run, error);
    if (status == RF_OK)
        status = rf_fit_run_needs(&run, rf_communicator_rank(NULL), &needs, error);
    const int64_t image_bytes = rf_geometry_pixels(&run.geometry) * (int64_t)sizeof(float[2]);
    *bytes = needs.memory;
    bytes->host += image_bytes;
    bytes->backend += whole->context->device ? image_bytes : 0;
    rf_fit_run_destroy(&run);
    return status;
}

/* The log domain takes minus the line integrals. A masked pixel has no weight. */
static rf_status observe_band(const rf_scan_images *images, const rf_store *line_integrals, rf_range rows,
                              rf_fit_run *run, rf_error *error) {
    const int64_t shape[3] = {run->geometry.views, rows.count, run->geometry.columns},
                  band = shape[1] * shape[2];
    float *values = rf_heap_take(&run->heap, shape[0] * band, sizeof *values);
    float *weights = rf_heap_take(&run->heap, shape[0] * band, sizeof *weights);
    if (run->heap.failed)
        return RF_OUT_OF_MEMORY(error, "a band's images");
    run->observations.values = rf_array_dense(values, RF_F32, 3, shape);
    run->observations.weights = rf_array_dense(weights, RF_F32, 3, shape);

    rf_observations noise_model = rf_observations_of_rows(images, rows);
    noise_model.values = run->observations.values;
    noise_model.mask = (rf_array){0};
    rf_observed observed;
    rf_scan scan = {.observed = &observed};
    RF_TRY(rf_observations_prepare(&noise_model, RF_FORM_DEPTH, &scan.settings, &observed, error));
    for (int64_t view = 0; view < shape[0]; view++)
        rf_store_copy(line_integrals, (view * images->rows.count + rows.first) * shape[2], band,
                      values + view * band);
    for (int64_t i = 0; i < shape[0] * band; i++) {
        const bool used = !isnan(values[i]);
        weights[i] = used ? (float)rf_scan_information(&scan, i, values[i]) : 0;
        values[i] = used ? -values[i] : 0;
    }
    return RF_OK;
}

/* How many columns the axis moves on a band for a tilt of one radian, which turns about the world's origin.
 */
static double tilt_lever(const rf_geometry *g, rf_range rows) {
    const rf_view view = rf_view_crop(rf_view_at(g, 0), rows, (rf_range){.count = g->columns});
    double vectors[RF_VIEW_NUMBERS];
    const rf_geometry band = rf_view_as_geometry(&view, vectors);
    const v3 on_axis = {0, 0, rf_scanned_extent(&band, 2).middle}, ray = rf_view_direction_to_origin(&view);
    const rf_view_projection projection = rf_view_projection_of(&view);
    const v3 step = v3_scale(1 / v3_norm(ray), v3_cross(ray, on_axis));
    return rf_projection_of_step(&projection, step).x / rf_projection_of_point(&projection, on_axis).z;
}

static rf_status fit_band(const rf_fit_run *whole, const rf_scan_images *images,
                          const rf_store *line_integrals, rf_range rows, rf_axis_fit *found,
                          rf_error *error) {
    rf_fit_run run;
    rf_status status = place_band(whole, rows, &run, error);
    if (status == RF_OK)
        status = observe_band(images, line_integrals, rows, &run, error);
    if (status == RF_OK)
        status = rf_fit_run_solve(&run, error);
    if (status == RF_OK) {
        rf_refined_axis_of(&run.fit, found->axis, found->sigma);
        found->summary = run.summary;
        /* The fit's tilt turns about the middle of its own grid. */
        found->axis[RF_AXIS_COLUMN] -= found->axis[RF_AXIS_TILT] * tilt_lever(&whole->geometry, rows);
    }
    rf_fit_run_destroy(&run);
    return status;
}

/* The line through two bands' columns. */
static rf_axis_fit join_bands(const rf_axis_fit bands[2], const double levers[2]) {
    const double apart = levers[1] - levers[0];
    const double factors[RF_AXIS_PARAMETERS][2] = {
        [RF_AXIS_COLUMN] = {levers[1] / apart, -levers[0] / apart}, [RF_AXIS_TILT] = {-1 / apart, 1 / apart}};
    rf_axis_fit both = {.summary = rf_fit_summary_join(bands[0].summary, bands[1].summary)};
    for (int i = 0; i < RF_AXIS_PARAMETERS; i++) {
        const double *f = factors[i];
        const double low = f[0] * bands[0].sigma[RF_AXIS_COLUMN],
                     high = f[1] * bands[1].sigma[RF_AXIS_COLUMN];
        both.axis[i] = f[0] * bands[0].axis[RF_AXIS_COLUMN] + f[1] * bands[1].axis[RF_AXIS_COLUMN];
        both.sigma[i] = sqrt(low * low + high * high);
    }
    return both;
}

static rf_status fit_two_bands(const rf_fit_run *whole, const rf_scan_images *images,
                               const rf_store *line_integrals, const rf_range rows[2], rf_axis_fit *found,
                               rf_error *error) {
    const rf_geometry *g = &whole->geometry;
    const double levers[2] = {tilt_lever(g, rows[0]), tilt_lever(g, rows[1])};
    *found = (rf_axis_fit){0};
    rf_heap heap = {0};
    double *vectors = rf_heap_take(&heap, g->views, sizeof(double[RF_VIEW_NUMBERS]));
    rf_status status = vectors ? RF_OK : RF_OUT_OF_MEMORY(error, "the views");
    for (int pass = 0; status == RF_OK && pass < MAX_PASSES; pass++) {
        rf_fit_run moved = *whole;
        moved.geometry = rf_geometry_with_axis(g, found->axis, vectors);
        rf_axis_fit bands[2];
        for (int i = 0; status == RF_OK && i < 2; i++)
            status = fit_band(&moved, images, line_integrals, rows[i], &bands[i], error);
        if (status != RF_OK)
            break;
        const rf_axis_fit before = *found, step = join_bands(bands, levers);
        *found = step;
        for (int i = 0; i < RF_AXIS_PARAMETERS; i++)
            found->axis[i] += before.axis[i];
        if (fabs(step.axis[RF_AXIS_TILT]) * 0.5 * (double)g->columns < SETTLED_ROWS)
            break;
    }
    rf_heap_free(&heap);
    return status;
}

rf_status rf_axis_bands_fit(const rf_fit_run *whole, const rf_scan_images *images,
                            const rf_store *line_integrals, rf_axis_fit *found, rf_error *error) {
    const rf_geometry *g = &whole->geometry;
    const rf_object_rows object = whole->survey->object_rows;
    if (band_count(g) == 2 && 2 * (object.high - object.low) >= RF_ROWS_FOR_TILT) {
        const rf_range rows[2] = {band_about(g, object.low), band_about(g, object.high)};
        return fit_two_bands(whole, images, line_integrals, rows, found, error);
    }
    return fit_band(whole, images, line_integrals, band_about(g, object.middle), found, error);
}
