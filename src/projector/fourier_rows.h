/* Interpolation along z, between the slices' sinograms of the Fourier projector and the detector's rows. On a
   rolled detector a slice falls on a sloping line. The weights are B-splines, as in aligned.h. */
#pragma once

#include "base/range.h"
#include "numeric/site.h"

/* Pixel (row, column) of the whole detector lies at the slice first + row per_row + column per_column. */
typedef struct rf_pixel_heights {
    double first, per_row, per_column;
} rf_pixel_heights;

typedef struct rf_fourier_rows_arguments {
    float *images;    /* (view, row, column) */
    float *sinograms; /* (slice, view, column) */
    /* Optional: the sinograms' derivatives by the column, and then the images' by the column and the row. */
    const float *slopes;
    float *by_column, *by_row;
    const rf_pixel_heights *heights;
    int64_t views, columns;
    rf_range rows, slices; /* that the two arrays hold */
    int64_t first_row;     /* that sinograms_to_rows works on */
    bool quadratic;        /* see rf_scene */
} rf_fourier_rows_arguments;

/* In slices: how far the spline reaches to each side. */
RF_INLINE double rf_spline_reach(bool quadratic) {
    return quadratic ? 1.5 : 1;
}

RF_INLINE double rf_within(double x, double low, double high) {
    const double at_least = x > low ? x : low;
    return at_least < high ? at_least : high;
}

/* The items of a range that lie between two positions, in either order, or within `reach` of one. One that
   is as far off as that to within rounding has no weight, and is left out. */
RF_INLINE rf_range rf_range_near(rf_range range, double a, double b, double reach) {
    const double rounding = 1e-9;
    const double first = (double)range.first, end = (double)rf_range_end(range);
    const int64_t low = (int64_t)rf_within((a < b ? a : b) - reach + rounding + 1, first, end);
    const int64_t high = (int64_t)rf_within((a < b ? b : a) + reach - rounding + 1, first, end);
    return (rf_range){.first = low, .count = high - low};
}

/* Of `rows`, those that are within `reach` slices of this one in some of the columns. */
RF_INLINE rf_range rf_rows_near_slice(rf_range rows, rf_pixel_heights heights, rf_range columns,
                                      int64_t slice, double reach) {
    const double first = (double)slice - heights.first - (double)columns.first * heights.per_column;
    const double last = first - (double)(columns.count - 1) * heights.per_column;
    return rf_range_near(rows, first / heights.per_row, last / heights.per_row,
                         reach / fabs(heights.per_row));
}

/* How far a row's first pixel lies above a slice. Rounding noise is rounded away, so that a row that lies on
   one slice has nothing to do with the next. */
RF_KERNEL float rf_height_above(rf_pixel_heights heights, int64_t row, int64_t slice) {
    const double height = fma((double)row, heights.per_row, heights.first) - (double)slice;
    return (float)((height + 0x1.8p28) - 0x1.8p28);
}

typedef struct rf_spline {
    vf weight, slope;
} rf_spline;

/* The linear spline has no slope at its corners, so only the quadratic one gives a derivative. */
RF_KERNEL rf_spline rf_spline_at(bool quadratic, vf distance) {
    const vf zero = vf_set(0), size = vf_max(distance, -distance);
    const vf to_edge = vf_max((float)rf_spline_reach(quadratic) - size, zero);
    if (!quadratic)
        return (rf_spline){.weight = to_edge, .slope = zero};
    const mf central = vf_lt(size, vf_set(0.5F));
    const vf outer_slope = vf_select(vf_lt(distance, zero), to_edge, -to_edge);
    return (rf_spline){.weight =
                           vf_select(central, vf_fma(-size, size, vf_set(0.75F)), 0.5F * to_edge * to_edge),
                       .slope = vf_select(central, -2.0F * distance, outer_slope)};
}

/* Where the weight is 0 the sum keeps its bits, so it does not matter how many such terms a site adds. */
RF_KERNEL void rf_add_weighted(float *sums, int count, vf weight, vf value) {
    const vf sum = vf_load_first(sums, count);
    vf_store_first(sums, count, vf_select(vf_eq(weight, vf_set(0)), sum, vf_fma(weight, value, sum)));
}

/* One row and one slice of one view. */
typedef struct rf_row_and_slice {
    int64_t pixel, sample; /* the indices of column 0 in the images and in the sinograms */
    float height, per_column, per_row;
} rf_row_and_slice;

RF_KERNEL rf_row_and_slice rf_row_and_slice_of(const rf_fourier_rows_arguments *a, int64_t view, int64_t row,
                                               int64_t slice) {
    const rf_pixel_heights heights = a->heights[view];
    return (rf_row_and_slice){.pixel = (view * a->rows.count + row - a->rows.first) * a->columns,
                              .sample = ((slice - a->slices.first) * a->views + view) * a->columns,
                              .height = rf_height_above(heights, row, slice),
                              .per_column = (float)heights.per_column,
                              .per_row = (float)heights.per_row};
}

RF_KERNEL void rf_interpolate_columns(const rf_fourier_rows_arguments *a, const rf_row_and_slice *pair,
                                      int64_t column, int count, bool adjoint) {
    const vf columns = vf_lane_numbers() + (float)column;
    const rf_spline spline =
        rf_spline_at(a->quadratic, vf_fma(columns, vf_set(pair->per_column), vf_set(pair->height)));
    const int64_t pixel = pair->pixel + column, sample = pair->sample + column;
    if (adjoint) {
        rf_add_weighted(a->sinograms + sample, count, spline.weight, vf_load_first(a->images + pixel, count));
        return;
    }
    const vf value = vf_load_first(a->sinograms + sample, count);
    rf_add_weighted(a->images + pixel, count, spline.weight, value);
    if (!a->slopes)
        return;
    rf_add_weighted(a->by_column + pixel, count, spline.weight, vf_load_first(a->slopes + sample, count));
    if (!a->by_row)
        return;
    rf_add_weighted(a->by_column + pixel, count, spline.slope * pair->per_column, value);
    rf_add_weighted(a->by_row + pixel, count, spline.slope * pair->per_row, value);
}

RF_KERNEL void rf_interpolate_site(const rf_fourier_rows_arguments *a, rf_row_and_slice pair, rf_site s,
                                   bool adjoint) {
    const int64_t end = s.column + s.count;
    int64_t column = s.column;
    for (; column + RF_F_LANES <= end; column += RF_F_LANES)
        rf_interpolate_columns(a, &pair, column, RF_F_LANES, adjoint);
    if (column < end)
        rf_interpolate_columns(a, &pair, column, (int)(end - column), adjoint);
}

/* On a rolled detector, the kernels' heights are off by the rounding of FP32. */
RF_INLINE double rf_reach_with_margin(const rf_fourier_rows_arguments *a, rf_pixel_heights heights) {
    return rf_spline_reach(a->quadratic) + (heights.per_column == 0 ? 0 : 0.01);
}

/* Over (view, row from first_row on, column): adds the slices in order. */
RF_KERNEL void rf_map_sinograms_to_rows(const rf_fourier_rows_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const int64_t view = s.group, row = a->first_row + s.row;
    const rf_pixel_heights heights = a->heights[view];
    const double first =
        heights.first + (double)row * heights.per_row + (double)s.column * heights.per_column;
    const rf_range slices = rf_range_near(a->slices, first, first + (s.count - 1) * heights.per_column,
                                          rf_reach_with_margin(a, heights));
    for (int64_t slice = slices.first; slice < rf_range_end(slices); slice++)
        rf_interpolate_site(a, rf_row_and_slice_of(a, view, row, slice), s, false);
}

/* Over (slice, view, column): the adjoint, which adds the rows in order to zeros. */
RF_KERNEL void rf_map_rows_to_sinograms(const rf_fourier_rows_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const int64_t view = s.row, slice = a->slices.first + s.group;
    const rf_pixel_heights heights = a->heights[view];
    const rf_range columns = {.first = s.column, .count = s.count};
    const rf_range rows =
        rf_rows_near_slice(a->rows, heights, columns, slice, rf_reach_with_margin(a, heights));
    for (int64_t row = rows.first; row < rf_range_end(rows); row++)
        rf_interpolate_site(a, rf_row_and_slice_of(a, view, row, slice), s, true);
}
