/* The figures of the task `plan`: the error that each candidate would leave, and that at each target. */
#include "report/figures.h"

static void draw_errors(rf_page *page, const char *path, const char *x_name, const char *style) {
    const rf_rows errors = rf_page_rows(page, path, 1, RF_MAX_CHART_POINTS);
    rf_page_chart(page, x_name, "error, mm", style);
    rf_page_series(page, (rf_series){.label = "predicted", .table = errors, .x_step = (double)errors.step});
    rf_page_end_chart(page);
}

void rf_draw_plan(rf_page *page) {
    RF_HTML(page, "<section><h2>The candidates</h2>\n<p>The root mean square error at the targets, if all "
                  "the photons went to one view.</p>\n");
    draw_errors(page, "/plan/view_errors", "view", "log dots");
    RF_HTML(page, "</section>\n<section><h2>The targets</h2>\n<p>The error at each, with the views that were "
                  "chosen.</p>\n");
    draw_errors(page, "/plan/target_errors", "target", "dots");
    RF_HTML(page, "</section>\n");
}
