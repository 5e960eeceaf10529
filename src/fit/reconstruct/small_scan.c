/* Picks views, corrects and bins their rows, and crops their geometry to match. */
#include "fit/reconstruct/small_scan.h"

#include "fit/fbp/rows.h"
#include "geometry/field_of_view.h"

static void bin_view(const rf_fbp_call *source, int64_t view, rf_small_scan_size size,
                     const rf_geometry *small, float *line, float *to) {
    const float weight = 1 / (float)(size.rows_a_bin * size.columns_a_bin);
    for (int64_t row = 0; row < small->rows * size.rows_a_bin; row++) {
        rf_fbp_read(source, view, size.rows.first + row, (rf_range){.count = source->geometry.columns}, line);
        rf_fill_gaps(line, source->geometry.columns);
        float *bins = to + row / size.rows_a_bin * small->columns;
        for (int64_t bin = 0; bin < small->columns; bin++)
            for (int64_t i = 0; i < size.columns_a_bin; i++)
                bins[bin] += weight * line[bin * size.columns_a_bin + i];
    }
}

rf_status rf_small_scan_make(const rf_reconstruction *r, rf_small_scan_size size, rf_heap *heap,
                             rf_small_scan *scan, rf_error *error) {
    rf_fbp_call source = rf_reconstruction_fbp(r, r->context, (rf_range){0});
    if (size.uncorrected)
        source.corrections = NULL;
    const rf_geometry *g = &source.geometry;
    rf_arc arc = {.geometry = g,
                  .views = rf_heap_take(heap, g->views, sizeof(rf_arc_view)),
                  .left_out = source.left_out};
    rf_geometry *small = &scan->geometry;
    *small = *g;
    small->rows = size.rows.count / size.rows_a_bin;
    small->columns = g->columns / size.columns_a_bin;
    const int64_t most_views = rf_min(size.max_views, g->views), pixels = small->rows * small->columns;
    double *vectors = rf_heap_take(heap, most_views, sizeof(double[RF_VIEW_NUMBERS]));
    float *line = rf_heap_take(heap, g->columns, sizeof *line);
    scan->values = rf_heap_take(heap, most_views * pixels, sizeof(float));
    if (heap->failed)
        return RF_OUT_OF_MEMORY(error, "a binned scan");
    rf_arc_order(&arc);
    small->views = rf_min(most_views, arc.count);
    small->vectors = vectors;
    for (int64_t i = 0; i < small->views; i++) {
        const int64_t number = rf_arc_at(&arc, i * arc.count / small->views)->number;
        const rf_view cropped =
            rf_view_crop(rf_view_at(g, number), size.rows, (rf_range){.count = g->columns});
        const rf_view binned = rf_view_bin(cropped, size.rows_a_bin, size.columns_a_bin);
        rf_view_store(&binned, vectors, i);
        bin_view(&source, number, size, small, line, scan->values + i * pixels);
    }
    scan->grid = rf_grid_of_field(small, r->survey.wide);
    return RF_OK;
}

rf_status rf_small_scan_slice(const rf_reconstruction *r, const rf_small_scan *scan, rf_fbp_filter filter,
                              float *slice, rf_error *error) {
    const rf_context host = rf_context_on_host(r->context);
    const rf_survey survey = {.wide = r->survey.wide};
    const rf_fbp_call call = {.context = &host,
                              .grid = scan->grid,
                              .geometry = scan->geometry,
                              .filter = filter,
                              .survey = &survey,
                              .line_integrals = {.values = scan->values},
                              .rows = {.count = 1},
                              .slab = {.first = scan->grid.shape[0] / 2, .count = 1},
                              .volume = slice};
    return rf_fbp(&call, error);
}
