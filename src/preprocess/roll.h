/* Finds how the axis slopes across the detector's rows, as the line about which two images mirror each other.
   Over a full turn both are the mean of all views, for any beam. For half a turn of a parallel beam they are
   the first view and its opposite. */
#pragma once

#include "preprocess/scan.h"

/* With fewer rows, a slope cannot be told from the object's shape. */
enum { RF_ROWS_FOR_TILT = 16 };

/* Work space: three binned images. */
typedef struct rf_roll_search {
    int64_t bin, rows, columns;
    float *images[2], *scratch;
} rf_roll_search;

void rf_roll_search_lay_out(rf_roll_search *search, const rf_geometry *geometry, rf_arena *arena);

/* Whether a scan has such images, from its views alone. */
bool rf_scan_has_mirror_images(const rf_arc *arc);

/* In columns a row. Where the data cannot tell, it is the geometry's own with an infinite sigma. */
typedef struct rf_slope_estimate {
    double slope, sigma;
} rf_slope_estimate;

/* `axis` is the geometry's, on about the right column. */
rf_slope_estimate rf_find_axis_slope(const rf_roll_search *search, const rf_scan *scan, rf_axis_line axis);
