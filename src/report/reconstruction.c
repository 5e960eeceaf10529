/* The figures of the task `reconstruct`: slices, a sinogram with its residuals, and the recovered motion. The
   volume is read once, in slabs, whose projections add up. */
#include "report/figures.h"
#include "report/image_residuals.h"

/* The most that the sinogram shows. Its two pictures then fit in the pixels that the slices leave. */
enum { SINOGRAM_ROWS = 3, SINOGRAM_VIEWS = 180, SINOGRAM_COLUMNS = 400 };
/* A sinogram's width over its height, on the page. */
static const double SINOGRAM_ASPECT = 1.5;

typedef struct drawing {
    rf_page *page;
    const rf_grid *grid;
    rf_slices slices;
    rf_compared_images images;
} drawing;

static void add_slab(void *argument, int64_t first, int64_t count, const float *voxels) {
    drawing *figure = argument;
    rf_slices_add(&figure->slices, first, count, voxels);
    const rf_sampled_pixels *sample = &figure->images.sample;
    const rf_grid slab = rf_grid_slab(*figure->grid, (rf_range){.first = first, .count = count});
    const rf_range views = {.first = 0, .count = sample->views.count};
    float *projection = figure->images.residuals; /* they are not needed yet */
    rf_sample_project(figure->page, sample, views, &slab, voxels, NULL, projection);
    if (figure->page->status != RF_OK)
        return;
    for (int64_t i = 0; i < sample->count; i++)
        figure->images.predicted[i] += projection[i];
}

/* The outer rows of a cone see more than the volume, so the rows lie at the quarters of a tall detector. */
static rf_picks sinogram_rows(int64_t rows) {
    if (rows <= 2L * SINOGRAM_ROWS)
        return rf_pick(rows, SINOGRAM_ROWS);
    const int64_t step = rows / (SINOGRAM_ROWS + 1);
    return (rf_picks){.first = step, .step = step, .count = SINOGRAM_ROWS};
}

/* In the geometry that the result stores, which has the fit's corrections. */
static bool sample_sinogram(rf_page *page, rf_geometry geometry, rf_sampled_pixels *sample) {
    geometry.vectors = rf_page_require(page, "/geometry/vectors", RF_VIEW_NUMBERS * geometry.views);
    return geometry.vectors && rf_sample_pixels(page, &geometry, rf_pick(geometry.views, SINOGRAM_VIEWS),
                                                sinogram_rows(geometry.rows),
                                                rf_pick(geometry.columns, SINOGRAM_COLUMNS), sample);
}

/* Swaps the axes of the views and the rows, so that each frame is one row's sinogram. */
static rf_picture sinogram_picture(const rf_sampled_pixels *sample, const char *label, const float *values) {
    const rf_array by_view = rf_sample_picture(sample, label, values).values;
    rf_array by_row = by_view;
    for (int axis = 0; axis < 2; axis++) {
        by_row.shape[axis] = by_view.shape[1 - axis];
        by_row.strides[axis] = by_view.strides[1 - axis];
    }
    return (rf_picture){.label = label,
                        .frame_name = "row",
                        .values = by_row,
                        .frames = sample->rows,
                        .pixel_width = SINOGRAM_ASPECT / (double)sample->columns.count,
                        .pixel_height = 1 / (double)sample->views.count};
}

/* A pixel's Fisher information in one view, typically. */
static double typical_information(const rf_compared_images *images) {
    double standardised = 0, plain = 0;
    for (int64_t i = 0; i < images->sample.count; i++) {
        const double difference = images->observed[i] - images->predicted[i];
        if (!isfinite(images->residuals[i] + difference))
            continue;
        standardised += (double)images->residuals[i] * images->residuals[i];
        plain += difference * difference;
    }
    return plain > 0 ? standardised / plain : 0;
}

/* The fit eliminates the last part of each gain, so a result does not store it. It follows from the
   residuals, as in objectives/ring_terms.h. */
static void refine_gains(const rf_compared_images *images, rf_reconstruct_figure_inputs inputs) {
    const double information = typical_information(images) * (double)inputs.geometry->views;
    const int64_t count = images->sample.count, pixels = count / images->sample.views.count;
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        const double spread = inputs.corrections->gain_spreads[rf_sample_place(&images->sample, pixel).row];
        const double precision = rf_gain_precision(spread, inputs.dispersion, information);
        double sum = 0, used = 0;
        for (int64_t i = pixel; i < count; i += pixels)
            if (isfinite(images->residuals[i] + images->observed[i])) {
                sum += images->observed[i] - images->predicted[i];
                used++;
            }
        for (int64_t i = pixel; precision > 0 && used > 0 && i < count; i += pixels)
            images->predicted[i] += (float)(sum / used * information / (information + precision));
    }
    rf_compare_images(images, NULL, NULL);
}

static void add_sinogram(rf_page *page, const rf_compared_images *images) {
    RF_HTML(page,
            "<section><h2>Sinogram</h2>\n<p>One row of the detector, with the views running down. Red is "
            "where more is absorbed than the volume explains. Upright stripes are faults of the detector. "
            "Waves are motion, a wrong axis, or matter outside the volume.</p>\n"
            "<figure data-kind=\"views\">\n");
    rf_page_picture(page, sinogram_picture(&images->sample, "observed", images->observed));
    rf_page_residual_picture(page, images, sinogram_picture(&images->sample, "residual", images->residuals));
    RF_HTML(page, "</figure></section>\n");
}

/* A result has those that its job refined. */
static const struct {
    const char *path, *sigma_path;
    int width;
    rf_error_bar_chart chart;
} MOTIONS[] = {
    {.path = "/geometry/shift",
     .sigma_path = "/geometry/shift_sigma",
     .width = 2,
     .chart = {.x_name = "view", .y_name = "shift, pixels", .labels = {"across", "down"}}},
    {.path = "/geometry/angle",
     .sigma_path = "/geometry/angle_sigma",
     .width = 1,
     .chart = {.x_name = "view", .y_name = "angle, radians", .labels = {"correction"}}},
    {.path = "/geometry/rigid",
     .sigma_path = "/geometry/rigid_sigma",
     .width = 6,
     .chart = {.x_name = "view", .y_name = "shift, mm", .labels = {"x", "y", "z"}}},
    {.path = "/geometry/rigid",
     .sigma_path = "/geometry/rigid_sigma",
     .width = 6,
     .chart = {.x_name = "view", .y_name = "turn, radians", .labels = {"x", "y", "z"}, .first = 3}}};

static void add_motions(rf_page *page) {
    bool section_is_open = false;
    for (int i = 0; i < RF_COUNT(MOTIONS); i++) {
        const rf_rows values = rf_page_rows(page, MOTIONS[i].path, MOTIONS[i].width, RF_MAX_CHART_POINTS);
        const rf_rows sigmas =
            rf_page_rows(page, MOTIONS[i].sigma_path, MOTIONS[i].width, RF_MAX_CHART_POINTS);
        if (!values.count || sigmas.count != values.count)
            continue;
        if (!section_is_open)
            RF_HTML(page,
                    "<section><h2>Recovered motion</h2>\n<p>Each view's correction, with an error bar of "
                    "one standard deviation.</p>\n");
        section_is_open = true;
        rf_page_error_bars(page, MOTIONS[i].chart, values, sigmas.values);
    }
    if (section_is_open)
        RF_HTML(page, "</section>\n");
}

void rf_draw_reconstruction(rf_page *page, rf_reconstruct_figure_inputs inputs) {
    const rf_grid *grid = inputs.grid;
    const double spacing[3] = {grid->affine[10], grid->affine[5],
                               grid->affine[0]}; /* its diagonal, from z to x */
    drawing figure = {.page = page, .grid = grid, .images = {.input = inputs.images}};
    rf_compared_images *images = &figure.images;
    if (!rf_slices_start(page, grid->shape, spacing, 3, &figure.slices) ||
        !sample_sinogram(page, *inputs.geometry, &images->sample) ||
        !rf_compared_images_allocate(page, images))
        return;
    memset(images->predicted, 0, (size_t)images->sample.count * sizeof(float));
    rf_page_blocks(page, "/volume/data", grid->shape, add_slab, &figure);
    if (page->status != RF_OK)
        return;
    for (int64_t i = 0; i < images->sample.count; i++) {
        const rf_pixel_place place = rf_sample_place(&images->sample, i);
        images->predicted[i] = (float)rf_measured_line_integral(
            inputs.corrections, inputs.air, place.view, place.row * inputs.geometry->columns + place.column,
            images->predicted[i]);
    }
    rf_compare_images(images, NULL, NULL);
    if (inputs.refines_gains && inputs.corrections->summary->has_rings)
        refine_gains(images, inputs);

    RF_HTML(
        page,
        "<section><h2>Volume</h2>\n<p>Attenuation per mm. The result has every slice, at full depth.</p>\n");
    rf_page_slices(page, &figure.slices);
    RF_HTML(page, "</section>\n");
    rf_draw_scanner(page, inputs);
    add_sinogram(page, images);
    add_motions(page);
    rf_page_history(page);
    rf_page_image_residuals(page, images);
}
