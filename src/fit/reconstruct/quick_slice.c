#include "fit/reconstruct/quick_slice.h"

#include "fit/reconstruct/small_scan.h"
#include "geometry/field_of_view.h"

#include <stdlib.h>

/* Of the pair. A report has space for no more. */
enum { MAX_COLUMNS = 320, MAX_VIEWS = 400 };

static rf_range middle_of(const rf_grid *grid) {
    return (rf_range){.first = grid->shape[0] / 2, .count = 1};
}

rf_status rf_middle_slice(const rf_reconstruction *r, double axis_shift, float *slice, rf_error *error) {
    rf_fbp_call call = rf_reconstruction_fbp(r, r->context, middle_of(&r->grid));
    double *vectors = rf_alloc(call.geometry.views, sizeof(double[RF_VIEW_NUMBERS]));
    if (!vectors)
        return RF_OUT_OF_MEMORY(error, "the views");
    for (int64_t i = 0; i < call.geometry.views; i++) {
        const rf_view moved = rf_view_shift(rf_view_at(&call.geometry, i), -axis_shift, 0);
        rf_view_store(&moved, vectors, i);
    }
    call.geometry.vectors = vectors;
    call.volume = slice;
    const rf_status status = rf_fbp(&call, error);
    free(vectors);
    return status;
}

static rf_status make_pair(const rf_reconstruction *r, rf_heap *heap, rf_heap *work, rf_slice_pair *pair,
                           rf_error *error) {
    for (int after = 0; after < 2; after++) {
        const rf_small_scan_size size = {.max_views = MAX_VIEWS,
                                         .rows = {.first = r->survey.object_rows.middle, .count = 1},
                                         .rows_a_bin = 1,
                                         .columns_a_bin = rf_ceil_div(r->geometry.columns, MAX_COLUMNS),
                                         .uncorrected = !after};
        rf_small_scan scan;
        RF_TRY(rf_small_scan_make(r, size, work, &scan, error));
        const int64_t side = scan.grid.shape[2];
        if (after)
            rf_linearise(&r->corrections.summary->curve, scan.values, rf_geometry_pixels(&scan.geometry));
        else
            *pair = (rf_slice_pair){.values = rf_heap_take(heap, 2 * side * side, sizeof(float)),
                                    .side = side,
                                    .spacing = rf_grid_spacing(&scan.grid, 0)};
        if (!pair->values)
            return RF_OUT_OF_MEMORY(error, "a picture");
        RF_TRY(rf_small_scan_slice(r, &scan, RF_SHEPP_LOGAN, pair->values + after * side * side, error));
    }
    return RF_OK;
}

rf_status rf_slices_before_and_after(const rf_reconstruction *r, rf_heap *heap, rf_slice_pair *pair,
                                     rf_error *error) {
    rf_heap work = {0};
    const rf_status status = make_pair(r, heap, &work, pair, error);
    rf_heap_free(&work);
    return status;
}
