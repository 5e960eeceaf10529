/* The section "Scanner" of a reconstruction's report: the flux, the pixels' gains and the beam hardening that
   were found. */
#include "report/figures.h"

/* A line through every `step`th of some numbers. */
static void add_line(rf_page *page, const char *label, const float *values, int64_t count, double x_step) {
    const int64_t step = (count + RF_MAX_CHART_POINTS - 1) / RF_MAX_CHART_POINTS;
    rf_rows table = {.count = (count + step - 1) / step, .width = 1, .step = step};
    table.values = rf_page_alloc(page, table.count, sizeof(double));
    if (!table.values)
        return;
    for (int64_t i = 0; i < table.count; i++)
        table.values[i] = values[i * step];
    rf_page_series(page, (rf_series){.label = label, .table = table, .x_step = x_step * (double)step});
}

static void add_gains(rf_page *page, const rf_corrections *corrections, const rf_geometry *geometry) {
    const int64_t first = geometry->rows / 2 * geometry->columns;
    rf_page_chart(page, "column of the middle row", "line integral that a pixel adds", "");
    add_line(page, "offset", corrections->rings[RF_RING_OFFSET] + first, geometry->columns, 1);
    add_line(page, "drift over the scan", corrections->rings[RF_RING_DRIFT] + first, geometry->columns, 1);
    add_line(page, "for each unit measured", corrections->rings[RF_RING_SLOPE] + first, geometry->columns, 1);
    rf_page_end_chart(page);
}

/* Both have the grey levels of the second. */
static void add_slices(rf_page *page, rf_slice_pair pair) {
    static const char *const labels[2] = {"before, by FBP", "after, by FBP"};
    const int64_t shape[3] = {1, pair.side, pair.side};
    rf_picture pictures[2];
    for (int i = 0; i < 2; i++)
        pictures[i] =
            (rf_picture){.label = labels[i],
                         .frame_name = "z",
                         .values = rf_array_dense(pair.values + i * pair.side * pair.side, RF_F32, 3, shape),
                         .frames = rf_pick(1, 1),
                         .pixel_width = pair.spacing,
                         .pixel_height = pair.spacing,
                         .unit = "mm"};
    rf_picture_choose_range(&pictures[1]);
    pictures[0].low = pictures[1].low;
    pictures[0].high = pictures[1].high;
    RF_HTML(page, "<figure data-kind=\"views\">\n");
    rf_page_picture(page, pictures[0]);
    rf_page_picture(page, pictures[1]);
    RF_HTML(page, "</figure>\n");
}

void rf_draw_scanner(rf_page *page, rf_reconstruct_figure_inputs inputs) {
    const rf_corrections *corrections = inputs.corrections;
    const rf_correction_summary *summary = corrections->summary;
    if (!rf_corrects_anything(summary))
        return;
    RF_HTML(
        page,
        "<section><h2>Scanner</h2>\n<p>What was found to be wrong with the images, and was corrected.</p>\n");
    if (inputs.before_and_after.values)
        add_slices(page, inputs.before_and_after);
    if (summary->has_flux) {
        rf_page_chart(page, "view", "line integral that the beam's level adds", "");
        add_line(page, "flux", corrections->flux, inputs.geometry->views, 1);
        rf_page_end_chart(page);
    }
    if (summary->has_rings)
        add_gains(page, corrections, inputs.geometry);
    if (summary->curve.step > 0) {
        rf_page_chart(page, "measured line integral", "without beam hardening", "");
        add_line(page, "hardening", summary->curve.values, RF_CURVE_NODES, summary->curve.step);
        rf_page_end_chart(page);
    }
    RF_HTML(page, "</section>\n");
}
