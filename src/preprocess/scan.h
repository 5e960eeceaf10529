/* A CT scan's measured line integrals on the host, which every step of the survey reads. */
#pragma once

#include "backend/backend.h"
#include "base/alloc.h"
#include "base/store.h"
#include "preprocess/arc.h"
#include "preprocess/corrections.h"

/* The median of |x| for standard normal noise. */
#define RF_MEDIAN_ABSOLUTE_NORMAL 0.6745
/* The variance of x3 - 3 x2 + 3 x1 - x0 for independent values, over that of one of them. */
#define RF_THIRD_DIFFERENCE_VARIANCE 20.0

/* The most views that a step holds at once. */
enum { RF_BUFFERED_VIEWS = 3 };

typedef struct rf_scan {
    const rf_geometry *geometry;
    rf_loss_settings settings;
    const rf_observed *observed;    /* only its noise model counts */
    const rf_store *line_integrals; /* (view, row, column), with NaN for masked pixels */
    rf_corrections *corrections;
    float *buffer; /* for one view, or for RF_BUFFERED_VIEWS if the store is not in memory */
    /* The views in use. Every step takes them in this order, so their order in the file changes nothing. */
    rf_arc arc;
    double dispersion;        /* the pixels' variance over the noise model's */
    double air;               /* the line integral of a ray that meets nothing */
    double lowest, highest;   /* of the line integrals, without the outermost 1% */
    double trial_axis_shift;  /* a sinogram is sampled as if the axis lay so many columns further on */
    bool noise_is_correlated; /* between a view's pixels */
} rf_scan;

static inline int64_t rf_scan_view_pixels(const rf_scan *scan) {
    return scan->geometry->rows * scan->geometry->columns;
}

/* The geometry of the view at a place along the arc. */
static inline rf_view rf_scan_view_at(const rf_scan *scan, int64_t place) {
    return rf_view_at(scan->geometry, rf_arc_at(&scan->arc, place)->number);
}

/* The number of view `which`, of `count` that are spread evenly over the arc. */
static inline int64_t rf_scan_pick_view(const rf_scan *scan, int64_t which, int64_t count) {
    return rf_arc_at(&scan->arc, which * scan->arc.count / count)->number;
}

/* Where the z axis falls on the detector, in the mean of the views: on this column of the middle row, from
   the first, and so many further on in each next row. */
typedef struct rf_axis_line {
    double column, slope;
} rf_axis_line;

static inline double rf_axis_in_row(rf_axis_line axis, const rf_geometry *geometry, int64_t row) {
    return axis.column + axis.slope * ((double)row - 0.5 * (double)(geometry->rows - 1));
}

/* The readers return the values where they lie in memory, or else a copy in the buffer. */

static inline float *rf_scan_read(const rf_scan *scan, int64_t first_pixel, int64_t count) {
    return rf_store_read(scan->line_integrals, first_pixel, count, scan->buffer);
}

/* This one alone takes out the flux and the rings, as far as they have been found. */
static inline const float *rf_scan_read_rows(const rf_scan *scan, int64_t view, int64_t first,
                                             int64_t count) {
    const int64_t columns = scan->geometry->columns;
    const float *measured =
        rf_scan_read(scan, (view * scan->geometry->rows + first) * columns, count * columns);
    if (!scan->corrections->summary->has_flux && !scan->corrections->summary->has_rings)
        return measured;
    rf_correct_line_integrals(scan->corrections, view, first * columns, count * columns, measured,
                              scan->buffer);
    return scan->buffer;
}

/* `slot` says which of the buffer's views to use. */
static inline float *rf_scan_read_view(const rf_scan *scan, int64_t view, int64_t slot) {
    const int64_t pixels = rf_scan_view_pixels(scan);
    float *buffer = scan->line_integrals->values ? NULL : scan->buffer + slot * pixels;
    return rf_store_read(scan->line_integrals, view * pixels, pixels, buffer);
}

/* Call after changing a view from rf_scan_read_view. */
static inline void rf_scan_write_view(const rf_scan *scan, int64_t view, float *values) {
    const int64_t pixels = rf_scan_view_pixels(scan);
    rf_store_write(scan->line_integrals, view * pixels, pixels, values);
}

/* The inverse variance that the noise model gives to a pixel's line integral. */
static inline double rf_scan_information(const rf_scan *scan, int64_t pixel, double line_integral) {
    return rf_depth_term(scan->settings, rf_observed_pixel(scan->observed, pixel), line_integral).curvature;
}

/* The index of the first NaN, or `count`. Most runs have none, and the compiler can test a run at once. */
static inline int64_t rf_first_nan(const float *values, int64_t count) {
    enum { RUN = 32 };
    int64_t first = 0;
    for (; first + RUN <= count; first += RUN) {
        int found = 0;
        for (int i = 0; i < RUN; i++)
            found |= values[first + i] != values[first + i];
        if (found)
            break;
    }
    while (first < count && !isnan(values[first]))
        first++;
    return first;
}

/* Interpolates linearly across a row's NaNs. A gap at an end is filled level. */
static inline void rf_fill_gaps(float *row, int64_t columns) {
    for (int64_t first = rf_first_nan(row, columns); first < columns;) {
        int64_t end = first;
        while (end < columns && isnan(row[end]))
            end++;
        const float before = first > 0 ? row[first - 1] : 0;
        const float right = end < columns ? row[end] : before, left = first > 0 ? before : right;
        for (int64_t i = first; i < end; i++)
            row[i] = left + (right - left) * (float)(i - first + 1) / (float)(end - first + 1);
        first = end + rf_first_nan(row + end, columns - end);
    }
}

/* The mean of the values that are not NaN. It is NaN if there are none. */
typedef struct rf_mean {
    double sum, count;
} rf_mean;

static inline void rf_mean_add(rf_mean *mean, const float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (!isnan(values[i])) {
            mean->sum += values[i];
            mean->count++;
        }
}

static inline double rf_mean_value(rf_mean mean) {
    return mean.sum / mean.count;
}
