/* A binned copy of some of a scan's views and rows, on which the scanner's last parameters are fitted in a
 * moment. */
#pragma once

#include "fit/reconstruct/state.h"

typedef struct rf_small_scan {
    rf_geometry geometry;
    float *values; /* (view, row, column): line integrals without the air, the flux and the rings */
    rf_grid grid;  /* with a voxel for each pixel */
} rf_small_scan;

typedef struct rf_small_scan_size {
    int64_t max_views; /* spread evenly over the arc */
    rf_range rows;
    int64_t rows_a_bin, columns_a_bin;
    bool uncorrected; /* the flux and the rings stay in */
} rf_small_scan_size;

/* On rank 0, after the survey. Its memory is in `heap`. */
rf_status rf_small_scan_make(const rf_reconstruction *reconstruction, rf_small_scan_size size, rf_heap *heap,
                             rf_small_scan *scan, rf_error *error);

/* FBP of a small scan of one row, on the host. */
rf_status rf_small_scan_slice(const rf_reconstruction *reconstruction, const rf_small_scan *scan,
                              rf_fbp_filter filter, float *slice, rf_error *error);
