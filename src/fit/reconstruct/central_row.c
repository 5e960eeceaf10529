/* A profile likelihood: fits the small scan for three heights of the source, and takes the minimum of the
   parabola through their losses. The rows keep their heights at the axis, so the volume stays in its grid. */
#include "fit/reconstruct/central_row.h"

#include "fit/reconstruct/small_scan.h"
#include "geometry/field_of_view.h"

/* The small scan's width and views, and the iterations of each fit. */
enum { COLUMNS = 32, VIEWS = 36, ITERATIONS = 36 };
/* The fit needs so many binned rows. */
enum { MIN_ROWS = 8 };
/* On a narrower detector, a wrong central row does little harm. */
enum { MIN_DETECTOR_COLUMNS = 96 };
/* The parabola is moved to its minimum, at most so often, until that lies within its points. */
enum { MAX_PARABOLAS = 3 };
/* In widths of the detector: between the trials, and the farthest that one parabola moves them. */
static const double STEP = 0.15, MAX_MOVE = 0.45;
/* The data are smoothed, so the prior can be weak, and its bias with it. */
static const double PRIOR = 0.1;
/* Most of the loss is what the model lacks, and not noise, so the residuals count as only so many numbers. */
static const double INDEPENDENT_RESIDUALS = 30;

/* The filter 1 2 1 along rows and columns, which lets voxels hold a sharp edge. The log domain takes minus
   the line integrals. */
static void smooth_and_negate(const rf_geometry *g, const float *from, float *to) {
    for (int64_t line = 0; line < g->views * g->rows; line++)
        for (int64_t column = 0; column < g->columns; column++) {
            const int64_t row = line % g->rows;
            float sum = 0;
            for (int64_t y = -1; y <= 1; y++)
                for (int64_t x = -1; x <= 1; x++) {
                    const int64_t other_line = line - row + rf_min(rf_max(row + y, 0), g->rows - 1);
                    const int64_t other_column = rf_min(rf_max(column + x, 0), g->columns - 1);
                    sum += (float)((2 - y * y) * (2 - x * x)) * from[other_line * g->columns + other_column];
                }
            to[line * g->columns + column] = -sum / 16;
        }
}

typedef struct profile {
    rf_fit_run fit;
    rf_geometry geometry;
    double *vectors;
    double row_height; /* of a binned row at the axis, in mm along z */
} profile;

static rf_status loss_at(const profile *p, double rows, double *loss, rf_error *error) {
    for (int64_t i = 0; i < p->geometry.views; i++) {
        rf_view view = rf_view_translate(rf_view_at(&p->geometry, i), rows, (v3){0, 0, p->row_height});
        view = rf_view_shift(view, 0, -rows);
        rf_view_store(&view, p->vectors, i);
    }
    rf_fit_run run = p->fit;
    run.geometry.vectors = p->vectors;
    const rf_status status = rf_fit_run_solve(&run, error);
    *loss = run.summary.loss;
    rf_fit_run_destroy(&run);
    return status;
}

static rf_status find_minimum(const profile *p, rf_row_estimate *found, rf_error *error) {
    const double step = STEP * (double)p->geometry.columns, max_move = MAX_MOVE * (double)p->geometry.columns;
    double middle = 0;
    for (int parabola = 0; parabola < MAX_PARABOLAS; parabola++) {
        double losses[3];
        for (int i = 0; i < 3; i++)
            RF_TRY(loss_at(p, middle + (i - 1) * step, &losses[i], error));
        const double curvature = (losses[0] - 2 * losses[1] + losses[2]) / (step * step);
        if (!(curvature > 0))
            return RF_OK;
        const double move = (losses[0] - losses[2]) / (2 * step * curvature);
        middle += vd_clamp(move, -max_move, max_move);
        if (fabs(move) <= step) {
            const double least = vd_max(losses[1] - 0.5 * curvature * move * move, 0.1 * losses[1]);
            *found = (rf_row_estimate){.change = middle,
                                       .sigma = sqrt(2 * least / (INDEPENDENT_RESIDUALS * curvature))};
            return RF_OK;
        }
    }
    return RF_OK;
}

static rf_status search(const rf_reconstruction *r, int64_t bin, rf_heap *heap, rf_row_estimate *found,
                        rf_error *error) {
    const rf_small_scan_size size = {
        .max_views = VIEWS, .rows = {.count = r->geometry.rows}, .rows_a_bin = bin, .columns_a_bin = bin};
    rf_small_scan scan;
    RF_TRY(rf_small_scan_make(r, size, heap, &scan, error));
    const rf_geometry *g = &scan.geometry;
    float *values = rf_heap_take(heap, rf_geometry_pixels(g), sizeof *values);
    double *vectors = rf_heap_take(heap, g->views, sizeof(double[RF_VIEW_NUMBERS]));
    if (heap->failed)
        return RF_OUT_OF_MEMORY(error, "a binned scan");
    smooth_and_negate(g, scan.values, values);

    const rf_context host = rf_context_on_host(r->context);
    const rf_survey survey = {
        .attenuation = r->survey.attenuation * (double)bin, .wide = r->survey.wide, .tall = true};
    const rf_view view = rf_view_at(g, 0);
    profile p = {.fit = {.context = &host,
                         .survey = &survey,
                         .geometry = *g,
                         .grid = scan.grid,
                         .settings = {.prior = PRIOR, .max_iterations = ITERATIONS},
                         .observations = rf_line_integral_observations(g, values, NULL)},
                 .geometry = *g,
                 .vectors = vectors,
                 .row_height = rf_view_demagnification(&view) * view.v.z};
    RF_TRY(find_minimum(&p, found, error));
    found->change *= (double)bin;
    found->sigma *= (double)bin;
    return RF_OK;
}

rf_status rf_find_central_row(const rf_reconstruction *r, rf_row_estimate *found, rf_error *error) {
    const rf_geometry *g = &r->geometry;
    *found = (rf_row_estimate){.sigma = INFINITY};
    const int64_t bin = rf_ceil_div(rf_max(g->columns, g->rows / 2), COLUMNS);
    if (!rf_geometry_has_perspective(g) || g->columns < MIN_DETECTOR_COLUMNS || g->rows / bin < MIN_ROWS ||
        !r->survey.verdict.is_circle || rf_verdict_stop(&r->survey.verdict) != RF_CONVERGED)
        return RF_OK;
    rf_heap heap = {0};
    const rf_status status = search(r, bin, &heap, found, error);
    rf_heap_free(&heap);
    return status;
}
