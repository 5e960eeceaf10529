/* A stripe is an outlier in the mean of all views, from a profile that is otherwise smooth. The object can
   make such an outlier too, but in two ways only. A part that stays on one column for a while does not show
   in every sector of the arc. A wire on the axis or a tube about it does, but then also in the column that
   mirrors it about the axis. Both are kept. */
#include "preprocess/stripes.h"

#include "numeric/quantile.h"

enum {
    WINDOW_RADIUS = 4, /* in columns; the window's median ignores stripes up to this wide */
    WINDOW = 2 * WINDOW_RADIUS + 1,
    WALL_RADIUS = 3, /* in columns, from a tube's wall to where its inside and its outside are sampled */
    SECTORS = 4,
    MIN_VIEWS = 2 * SECTORS,
    MAX_VIEWS = 2048 /* that are summed, which bounds the time and keeps the counts within 16 bits */
};
/* A stripe is off by so many standard deviations, and by this fraction of the scan's range. */
static const double MIN_SIGMAS = 6, MIN_HEIGHT_FRACTION = 0.01;
/* Every sector of the scan shows at least this fraction of the height of a stripe. */
static const double MIN_IN_SECTOR = 0.4;
/* The column that mirrors it about the axis shows less than this fraction. */
static const double MAX_IN_MIRROR = 0.3;
/* The mirror image is looked for within so many columns, as the axis is not known exactly. */
static const double MIRROR_RADIUS = 1.5;
/* Extrapolation has more noise than one value, so a stripe on a slope must be this many times as high. */
static const double EXTRAPOLATION_FACTOR = 2;
/* The quantile of a window's steps that is its slope. A stripe makes the largest two of the eight. */
static const double SLOPE_QUANTILE = 0.75;

static bool may_have_stripes(const rf_geometry *geometry) {
    return geometry->columns >= WINDOW && geometry->views >= MIN_VIEWS;
}

void rf_stripes_lay_out(rf_stripes *stripes, const rf_geometry *geometry, rf_arena *arena) {
    const int64_t values = may_have_stripes(geometry) ? SECTORS * geometry->rows * geometry->columns : 0;
    stripes->sums = rf_arena_take(arena, values, sizeof *stripes->sums);
    stripes->counts = rf_arena_take(arena, values, sizeof *stripes->counts);
    stripes->profiles = rf_arena_take(arena, (SECTORS + 1) * geometry->columns, sizeof *stripes->profiles);
}

static void sum_sectors(const rf_stripes *stripes, const rf_scan *scan) {
    const int64_t pixels = rf_scan_view_pixels(scan);
    const int64_t views = rf_min(scan->arc.count, MAX_VIEWS);
    for (int64_t i = 0; i < views; i++) {
        const float *view = rf_scan_read_view(scan, rf_scan_pick_view(scan, i, views), 0);
        const int64_t sector = i * SECTORS / views;
        float *sums = stripes->sums + sector * pixels;
        uint16_t *counts = stripes->counts + sector * pixels;
        for (int64_t pixel = 0; pixel < pixels; pixel++) {
            sums[pixel] += isnan(view[pixel]) ? 0 : view[pixel];
            counts[pixel] += isnan(view[pixel]) ? 0 : 1;
        }
    }
}

/* The mean line integrals of one row. */
typedef struct profile {
    double *values;
    int64_t columns;
} profile;

/* The sector SECTORS is the whole arc. */
static profile profile_of(const rf_stripes *stripes, int sector, int64_t columns) {
    return (profile){.values = stripes->profiles + sector * columns, .columns = columns};
}

static bool is_near_end(profile row, int64_t column) {
    return column < WINDOW_RADIUS || column + WINDOW_RADIUS >= row.columns;
}

/* Near an end of the row, the window moves inwards. */
static const double *window_at(profile row, int64_t column) {
    return row.values + rf_min(rf_max(column - WINDOW_RADIUS, 0), row.columns - WINDOW);
}

static double median_of(const double window[WINDOW]) {
    double copy[WINDOW];
    memcpy(copy, window, sizeof copy);
    return rf_quantile(copy, WINDOW, 0.5);
}

/* Hampel's test: whether a value lies many median deviations from its window's median. On an edge of the
   object, the value is that median. */
static bool is_off_median(const double window[WINDOW], double value, double threshold) {
    const double median = median_of(window);
    double deviations[WINDOW];
    for (int i = 0; i < WINDOW; i++)
        deviations[i] = fabs(window[i] - median);
    return fabs(value - median) > vd_max(MIN_SIGMAS * median_of(deviations), threshold);
}

/* For a steep profile: whether both sides run smoothly towards the middle, and miss it in the same way. */
static bool is_off_slope(const double window[WINDOW], double threshold) {
    const double *middle = window + WINDOW_RADIUS;
    double miss[2];
    for (int side = 0; side < 2; side++) {
        const int64_t outwards = side == 0 ? -1 : 1;
        const double a = middle[outwards], b = middle[2 * outwards];
        const double c = middle[3 * outwards], d = middle[4 * outwards];
        miss[side] = *middle - (2 * a - b);
        const double roughness = vd_max(fabs(a - 2 * b + c), fabs(b - 2 * c + d));
        threshold = vd_max(threshold, MIN_SIGMAS * roughness);
    }
    return miss[0] * miss[1] > 0 && vd_min(fabs(miss[0]), fabs(miss[1])) > EXTRAPOLATION_FACTOR * threshold;
}

/* How much the profile's own slope changes it over the window. */
static double rise_over_window(const double window[WINDOW]) {
    double steps[WINDOW - 1];
    for (int i = 0; i < WINDOW - 1; i++)
        steps[i] = fabs(window[i + 1] - window[i]);
    return (WINDOW - 1) * rf_quantile(steps, WINDOW - 1, SLOPE_QUANTILE);
}

static bool is_outlier(profile row, int64_t column, double threshold) {
    const double *window = window_at(row, column);
    if (is_near_end(row, column))
        return is_off_median(window, row.values[column], vd_max(rise_over_window(window), threshold));
    return is_off_median(window, row.values[column], threshold) || is_off_slope(window, threshold);
}

/* Above the parabola through the columns two and four away on each side. */
static double height_at(profile row, int64_t column) {
    if (is_near_end(row, column))
        return row.values[column] - median_of(window_at(row, column));
    const double *at = row.values + column;
    return *at - (4 * (at[-2] + at[2]) - (at[-4] + at[4])) / 6;
}

static double clamped_value(profile row, int64_t column) {
    return row.values[rf_min(rf_max(column, 0), row.columns - 1)];
}

static bool could_be_the_object(profile mean, int64_t column, double axis) {
    const double height = height_at(mean, column);
    const double mirror = 2 * axis - (double)column;
    if (!(mirror >= 0 && mirror <= (double)(mean.columns - 1))) {
        /* A tube's other wall is off the detector, but its inside still absorbs more than its outside. */
        const int64_t inwards = (double)column < axis ? WALL_RADIUS : -WALL_RADIUS;
        const double step = clamped_value(mean, column + inwards) - clamped_value(mean, column - inwards);
        return step / height > MAX_IN_MIRROR;
    }
    const int64_t first = (int64_t)vd_max(mirror - MIRROR_RADIUS + 1, 0);
    for (int64_t other = first; (double)other < mirror + MIRROR_RADIUS && other < mean.columns; other++)
        if (height_at(mean, other) / height > MAX_IN_MIRROR)
            return true;
    return false;
}

/* A pixel with a nonlinear response is too dark behind some parts of the object and too bright behind others.
   It may be right in one sector, but is then an outlier by itself in all others. */
static bool shows_in_all_sectors(const rf_stripes *stripes, int64_t column, int64_t columns,
                                 double threshold) {
    const double height = height_at(profile_of(stripes, SECTORS, columns), column);
    int like_the_mean = 0, outliers = 0;
    for (int sector = 0; sector < SECTORS; sector++) {
        const profile row = profile_of(stripes, sector, columns);
        if (!(height_at(row, column) / height < MIN_IN_SECTOR))
            like_the_mean++;
        if (is_outlier(row, column, threshold))
            outliers++;
    }
    return like_the_mean == SECTORS || outliers >= SECTORS - 1;
}

static double views_of_pixel(const rf_stripes *stripes, const rf_scan *scan, int64_t pixel) {
    double views = 0;
    for (int64_t sector = 0; sector < SECTORS; sector++)
        views += stripes->counts[sector * rf_scan_view_pixels(scan) + pixel];
    return views;
}

static void make_profiles(const rf_stripes *stripes, const rf_scan *scan, int64_t row) {
    const int64_t columns = scan->geometry->columns;
    for (int64_t column = 0; column < columns; column++) {
        const int64_t pixel = row * columns + column;
        double total = 0;
        for (int sector = 0; sector < SECTORS; sector++) {
            const int64_t at = sector * rf_scan_view_pixels(scan) + pixel;
            profile_of(stripes, sector, columns).values[column] =
                (double)stripes->sums[at] / stripes->counts[at];
            total += stripes->sums[at];
        }
        profile_of(stripes, SECTORS, columns).values[column] = total / views_of_pixel(stripes, scan, pixel);
    }
}

/* Marks each stripe of a row by a NaN in its first sector's sum, and returns their count. */
static int64_t mark_row(const rf_stripes *stripes, const rf_scan *scan, int64_t row, double axis) {
    const int64_t columns = scan->geometry->columns;
    const int64_t first_view = rf_arc_at(&scan->arc, 0)->number * rf_scan_view_pixels(scan);
    const double min_height = MIN_HEIGHT_FRACTION * (scan->highest - scan->lowest);
    make_profiles(stripes, scan, row);
    const profile mean = profile_of(stripes, SECTORS, columns);
    int64_t count = 0;
    for (int64_t column = 0; column < columns; column++) {
        const double *window = window_at(mean, column);
        if (!(fabs(mean.values[column] - 0.5 * (window[0] + window[WINDOW - 1])) > min_height))
            continue;
        const int64_t pixel = row * columns + column;
        const double information = views_of_pixel(stripes, scan, pixel) *
                                   rf_scan_information(scan, first_view + pixel, mean.values[column]);
        const double threshold = vd_max(MIN_SIGMAS * sqrt(scan->dispersion / information), min_height);
        if (is_outlier(mean, column, threshold) &&
            shows_in_all_sectors(stripes, column, columns, threshold) &&
            !could_be_the_object(mean, column, axis)) {
            stripes->sums[pixel] = NAN;
            count++;
        }
    }
    return count;
}

/* Returns the count of marked pixels. */
static int64_t mark_stripes(const rf_stripes *stripes, const rf_scan *scan, rf_axis_line axis) {
    const rf_geometry *geometry = scan->geometry;
    sum_sectors(stripes, scan);
    int64_t count = 0;
    for (int64_t row = 0; row < geometry->rows; row++)
        count += mark_row(stripes, scan, row, rf_axis_in_row(axis, geometry, row));
    return count;
}

int64_t rf_mask_stripes(const rf_stripes *stripes, const rf_scan *scan, rf_axis_line axis) {
    if (!may_have_stripes(scan->geometry) || scan->arc.count < MIN_VIEWS)
        return 0;
    if (mark_stripes(stripes, scan, axis) == 0)
        return 0;
    for (int64_t pixel = 0; pixel < rf_scan_view_pixels(scan); pixel++)
        scan->corrections->striped[pixel] = isnan(stripes->sums[pixel]) != 0;
    int64_t count = 0;
    for (int64_t i = 0; i < scan->arc.count; i++) {
        const int64_t view = scan->arc.views[i].number;
        float *values = rf_scan_read_view(scan, view, 0);
        for (int64_t pixel = 0; pixel < rf_scan_view_pixels(scan); pixel++)
            if (isnan(stripes->sums[pixel]) && !isnan(values[pixel])) {
                values[pixel] = NAN;
                count++;
            }
        rf_scan_write_view(scan, view, values);
    }
    return count;
}
