/* The figures of the tasks whose subject is radiographs. */
#include "io/page/figures.h"
#include "io/page/pixels.h"
#include "numeric/vec3.h"

void rf_draw_projection(rf_page *page, const rf_plan *plan) {
    const rf_geometry *g = &plan->views.geometry;
    const int64_t shape[3] = {g->views, g->rows, g->columns};
    const double spacing[3] = {1, v3_norm(v3_set(g->vectors + 9)), v3_norm(v3_set(g->vectors + 6))};
    rf_slices slices;
    if (!rf_slices_start(page, shape, spacing, 1, &slices))
        return;
    slices.pictures[0].label = rf_job_has(&plan->job, RF_KEY_SIMULATE) ? "counts" : "line integrals";
    slices.pictures[0].frame_name = "view";
    rf_page_blocks(page, "/exchange/data", shape, rf_slices_add, &slices);
    RF_HTML(page, "<section><h2>Views</h2>\n");
    rf_page_slices(page, &slices);
    RF_HTML(page, "</section>\n");
}

/* Half the mean side. */
static double radius_of(const rf_grid *grid) {
    const m3 axes = m3_transpose(m3_set(grid->affine, 4));
    double sum = 0;
    for (int i = 0; i < 3; i++)
        sum += v3_norm(axes.row[i]) * (double)grid->shape[2 - i];
    return sum / 6;
}

static void show_views(rf_page *page, const rf_pixels *p, const float *observed, const float *start,
                       const float *predicted, const float *residuals) {
    rf_picture measured = rf_pixels_picture(p, "observed", observed),
               model = rf_pixels_picture(p, "predicted", predicted);
    rf_picture_range(&measured);
    model.low = measured.low, model.high = measured.high;
    RF_HTML(page,
            "<section><h2>Views</h2>\n<p>Line integrals, and what is left between them. Red is where more is "
            "absorbed than was predicted. A good fit leaves only noise.</p>\n<figure data-kind=\"views\">\n");
    rf_page_picture(page, measured);
    rf_page_picture(page, model);
    rf_pixels_residuals(page, p, rf_pixels_picture(p, "residual", residuals));
    RF_HTML(page, "</figure></section>\n<section><h2>Before and after</h2>\n<p>The volume's edges on the "
                  "observed image: at the start pose left of the line, and at the fitted pose right of "
                  "it.</p>\n<figure data-kind=\"overlay\">\n");
    rf_page_picture(page, rf_pixels_picture(p, "start", start));
    RF_HTML(page, "</figure></section>\n");
}

void rf_draw_registration(rf_page *page, const rf_plan *plan, int64_t frame_step, int64_t frames) {
    const rf_geometry *g = &plan->views.geometry;
    const rf_grid *grid = &plan->volume.grid;
    const bool fitted = rf_result_find(page->result, "/nuisance/gain", NULL);
    const double *poses =
                     rf_page_need(page, frames > 1 ? "/poses/matrix" : "/pose/matrix", NULL, 16 * frames),
                 *gains = fitted ? rf_page_need(page, "/nuisance/gain", NULL, g->views) : NULL,
                 *offsets = fitted ? rf_page_need(page, "/nuisance/offset", NULL, g->views) : NULL;
    rf_pixels p;
    float *observed = rf_pixels_choose_views(page, plan, g->vectors, &p)
                          ? rf_page_alloc(page, p.count, sizeof(float[4]))
                          : NULL;
    if (!observed || !poses)
        return;
    float *start = observed + p.count, *predicted = start + p.count, *residuals = predicted + p.count;
    rf_pixels_project(page, &p, 0, p.views.count, grid, plan->voxels.data, plan->pose, start);
    for (int64_t i = 0, count = frames > 1 ? 1 : p.views.count; i < p.views.count; i += count) {
        const int64_t frame = frames > 1 ? (p.views.first + i * p.views.step) / frame_step % frames : 0;
        rf_pixels_project(page, &p, i, count, grid, plan->voxels.data, poses + 16 * frame, predicted);
    }
    if (page->status != RF_OK)
        return;
    rf_pixels_compare(&p, gains, offsets, predicted, observed, residuals);
    show_views(page, &p, observed, start, predicted, residuals);
    rf_page_pose(page, plan->centre, radius_of(grid), "mm");
    rf_page_history(page);
    rf_pixels_noise(page, &p, residuals);
}

static void show_beads(rf_page *page, const rf_plan *plan, const float *images, int64_t beads) {
    enum { MOST_MARKS = 20000 };
    const rf_geometry *g = &plan->views.geometry;
    const double *found = rf_page_need(page, "/beads/found", NULL, g->views * beads * 2);
    rf_pixels p;
    if (!rf_pixels_choose_views(page, plan, g->vectors, &p))
        return;
    const int64_t marked = rf_min(beads, MOST_MARKS / p.views.count);
    float *observed = rf_page_alloc(page, p.count, sizeof *observed);
    double *marks = rf_page_alloc(page, p.views.count * marked, sizeof(double[2]));
    if (!found || !observed || !marks)
        return;
    for (int64_t i = 0, at[3]; i < p.count; i++) {
        rf_pixels_place(&p, i, at);
        observed[i] = images[(at[0] * g->rows + at[1]) * g->columns + at[2]];
    }
    for (int64_t i = 0; i < p.views.count * marked * 2; i++) {
        const rf_picks along = i % 2 ? p.rows : p.columns;
        const int64_t view = p.views.first + i / (2 * marked) * p.views.step;
        marks[i] = (found[view * beads * 2 + i % (2 * marked)] - (double)along.first) / (double)along.step;
    }
    RF_HTML(page, "<section><h2>Beads</h2>\n<p>A ring marks each bead that was found and matched.</p>\n"
                  "<figure data-kind=\"views\"");
    rf_page_numbers(page, "marks", marks, p.views.count * marked * 2, 1);
    RF_HTML(page, ">\n");
    rf_page_picture(page, rf_pixels_picture(&p, "observed", observed));
    RF_HTML(page, "</figure></section>\n");
}

void rf_draw_calibration(rf_page *page, const rf_plan *plan, const float *line_integrals, int64_t beads) {
    enum { MOST = 1000 };
    show_beads(page, plan, line_integrals, beads);
    const rf_rows views = rf_page_rows(page, "/geometry/vectors", 12, MOST),
                  covariances = rf_page_rows(page, "/geometry/covariance", 144, MOST),
                  residuals = rf_page_rows(page, "/beads/residuals", 2 * beads, rf_max(50000 / beads, 1));
    double *sigmas = rf_page_alloc(page, views.count, sizeof(double[12]));
    if (!sigmas || covariances.count != views.count)
        return;
    for (int64_t i = 0; i < 12 * views.count; i++) {
        views.values[i] -= plan->views.geometry.vectors[i / 12 * views.step * 12 + i % 12];
        sigmas[i] = sqrt(covariances.values[i / 12 * 144 + i % 12 * 13]);
    }
    RF_HTML(page, "<section><h2>Before and after</h2>\n<p>How far each view has moved from the geometry "
                  "that the job gave, with error bars of one standard deviation.</p>\n");
    for (int i = 0; i < 6; i++) {
        if (i % 3 == 0)
            rf_page_chart(page, "view", i ? "the detector's centre, mm" : "the source, mm", "dots");
        rf_page_series(page, (const char[]){"xyz"[i % 3], 0}, 0, (double)views.step, views, i, sigmas);
        RF_HTML(page, "%s", i % 3 == 2 ? "</figure>\n" : "");
    }
    RF_HTML(page, "</section>\n");
    rf_page_history(page);
    rf_page_noise(page, (rf_noise){"Each is a bead's distance from the model's image of it, along the rows "
                                   "or the columns, in pixels.",
                                   residuals.values, residuals.count * residuals.width});
}
