/* Finds the air's line integral, which is not 0 if the flats were taken in a brighter or a dimmer beam. It is
   that of each view's lower side, if those sides are level, and could not be a wide object. What they change
   by from view to view is the flux, if the whole views change with them. */
#include "preprocess/flux.h"

#include "numeric/quantile.h"
#include "numeric/trig.h"

enum {
    MIN_COLUMNS = 8, /* a narrower detector has no sides to tell from its middle */
    SIDES_PER_ROW =
        40 /* a side is this part of a row; a wider one has less noise, and meets the object sooner */
};
/* Air's slope, continued to the middle, rises by less than this fraction of the object's line integrals. */
static const double MAX_AIR_RISE = 0.3;
/* From view to view, air varies by less than this fraction of them. */
static const double MAX_AIR_VARIATION = 0.2;
/* A side that is above this fraction of them is not air. */
static const double OBJECT_FRACTION = 0.08;
/* The outer part of a wide object is smooth too. So air is suspect above this fraction of the object. */
static const double HIGH_AIR_FRACTION = 0.25;
/* It is also suspect above this line integral. */
static const double HIGH_AIR = 0.4;
/* Suspect air must rise by less than this fraction of itself. A disc three times as wide as the detector
   rises by more. */
static const double MAX_HIGH_AIR_RISE = 0.1;
/* The object is wide if the higher side shows it at this quantile of the views: in a tenth of them. */
static const double WIDE_QUANTILE = 0.9;
/* The quantiles one standard deviation below and above the middle of normal noise. */
static const double LOW_QUANTILE = 0.16, HIGH_QUANTILE = 0.84;
/* Every ray can cross one plate only if each has at least this cosine with its normal. */
static const double MIN_PLATE_COSINE = 0.05;
/* A plate could explain the sides unless its thickness varies, relative to its median, by this many times as
   much as the sides do, plus the margin. */
static const double PLATE_VARIATION_FACTOR = 1.5, PLATE_VARIATION_MARGIN = 0.02;
/* As a fraction of the normal matrix's trace. Rays in one plane leave the normal's part across it open. */
static const double RIDGE = 1e-6;

/* With its noise, the sides' rise to the middle must be less than this fraction of the view's mean above
 * them. */
static const double MAX_RISE_FOR_FLUX = 0.5;
/* The whole views must follow the sides by at least this fraction, in so many of their rows. */
static const double MIN_FOLLOWING = 0.6;
enum { MEAN_ROWS = 8 };
/* A side is not air in a view where it rises inwards by so many more standard deviations than usual, and by
   the fraction of the object's line integrals that follows. Smaller changes of flux than the last do no harm.
 */
static const double EDGE_SIGMAS = 5, EDGE_FRACTION = 0.002, HARMLESS_FLUX_FRACTION = 2e-4;
/* The flux is steady unless a varying one lowers Mallows' Cp by this much, which noise does about once in a
   million scans. The smoothing is tried at stiffnesses that are this factor apart. */
static const double MIN_CP_GAIN = 30, STIFFNESS_FACTOR = 3;

/* Each array has one number for each view in use. */
typedef struct sides {
    int64_t views;
    double *lower, *higher; /* the two sides' mean line integrals */
    double *slope;          /* from the lower side inwards, over one side's width */
    double *mean;           /* of the whole view */
    double *flux;
    double *scratch;
} sides;

static double mean_of_columns(const rf_geometry *geometry, const float *view, int64_t first, int64_t count) {
    rf_mean mean = {0};
    for (int64_t row = 0; row < geometry->rows; row++)
        rf_mean_add(&mean, view + row * geometry->columns + first, count);
    return rf_mean_value(mean);
}

static int64_t side_width(const rf_geometry *geometry) {
    return rf_max(geometry->columns / SIDES_PER_ROW, 1);
}

static void measure_sides(const rf_geometry *geometry, const float *view, int64_t place, const sides *side) {
    const int64_t width = side_width(geometry);
    const double left = mean_of_columns(geometry, view, 0, width);
    const double right = mean_of_columns(geometry, view, geometry->columns - width, width);
    const int64_t next_inwards = left < right ? width : geometry->columns - 2 * width;
    side->lower[place] = vd_min(left, right);
    side->higher[place] = vd_max(left, right);
    side->slope[place] = mean_of_columns(geometry, view, next_inwards, width) - side->lower[place];
}

/* Fills the sides, and returns the greater mean of the end rows. */
static double read_borders(const rf_scan *scan, const sides *side) {
    const rf_geometry *geometry = scan->geometry;
    rf_mean top = {0}, bottom = {0};
    for (int64_t place = 0; place < side->views; place++) {
        const float *view = rf_scan_read_view(scan, rf_arc_at(&scan->arc, place)->number, 0);
        rf_mean_add(&top, view, geometry->columns);
        rf_mean_add(&bottom, view + (geometry->rows - 1) * geometry->columns, geometry->columns);
        rf_mean mean = {0};
        const int64_t rows = rf_min(geometry->rows, MEAN_ROWS);
        for (int64_t i = 0; i < rows; i++)
            rf_mean_add(&mean, view + (2 * i + 1) * geometry->rows / (2 * rows) * geometry->columns,
                        geometry->columns);
        side->mean[place] = rf_mean_value(mean);
        if (geometry->columns >= MIN_COLUMNS)
            measure_sides(geometry, view, place, side);
    }
    /* vd_max ignores a NaN in its first argument, which a masked row gives. */
    return vd_max(rf_mean_value(bottom), vd_max(rf_mean_value(top), -INFINITY));
}

static double quantile_over_views(const sides *side, const double *values, double fraction) {
    memcpy(side->scratch, values, (size_t)side->views * sizeof *values);
    return rf_quantile(side->scratch, side->views, fraction);
}

static double variation(const sides *side, const double *values) {
    return quantile_over_views(side, values, HIGH_QUANTILE) - quantile_over_views(side, values, LOW_QUANTILE);
}

static double relative_variation(const sides *side, const double *values) {
    return variation(side, values) / quantile_over_views(side, values, 0.5);
}

static v3 central_direction(const rf_scan *scan, int64_t place) {
    const rf_view view = rf_scan_view_at(scan, place);
    const v3 ray = rf_view_direction_to(&view, view.centre);
    return v3_scale(1 / v3_norm(ray), ray);
}

/* Least squares for the vector n that makes n . (line integral times direction) nearest to 1 in all views. */
static v3 fit_plate_normal(const rf_scan *scan, const sides *side) {
    m3 normal_matrix = {0};
    v3 right_side = {0};
    double trace = 0;
    for (int64_t place = 0; place < side->views; place++) {
        if (isnan(side->lower[place]))
            continue;
        const v3 path = v3_scale(side->lower[place], central_direction(scan, place));
        normal_matrix = m3_add_outer(normal_matrix, 1, path);
        right_side = v3_add(right_side, path);
        trace += v3_dot(path, path);
    }
    const m3 ridge = m3_diagonal(RIDGE * trace);
    for (int i = 0; i < 3; i++)
        normal_matrix.row[i] = v3_add(normal_matrix.row[i], ridge.row[i]);
    return m3_apply(m3_inverse(normal_matrix), right_side);
}

/* In laminography and tomosynthesis, a plate that is wider than the detector has level sides too. Its
   thickness is their line integral times the cosine to its normal, so some normal must make that product
   steady. This overwrites the flux. */
static bool could_be_a_plate(const rf_scan *scan, const sides *side) {
    const v3 normal = fit_plate_normal(scan, side);
    double *thickness = side->flux;
    for (int64_t place = 0; place < side->views; place++) {
        const double cosine = v3_dot(normal, central_direction(scan, place)) / v3_norm(normal);
        if (!(cosine > MIN_PLATE_COSINE))
            return false;
        thickness[place] = side->lower[place] * cosine;
    }
    return relative_variation(side, thickness) <
           PLATE_VARIATION_FACTOR * relative_variation(side, side->lower) + PLATE_VARIATION_MARGIN;
}

/* Whether the sides look like air, whatever they change by. */
static bool sides_are_level(const rf_scan *scan, const sides *side, double level, double height) {
    const double rise = quantile_over_views(side, side->slope, 0.5) * 0.5 * (double)scan->geometry->columns /
                        (double)side_width(scan->geometry);
    const bool is_wide_object =
        level > vd_min(HIGH_AIR_FRACTION * height, HIGH_AIR) && rise > MAX_HIGH_AIR_RISE * level;
    return rise < MAX_AIR_RISE * height && !is_wide_object &&
           !(level > variation(side, side->lower) && could_be_a_plate(scan, side));
}

/* An object that fills the views can rise and fall as a whole, as the flux does. But its sides slope, by
   about as much as the rest of it stands above them. This overwrites the flux. */
static bool object_stands_apart(const rf_scan *scan, const sides *side) {
    const double to_middle = 0.5 * (double)scan->geometry->columns / (double)side_width(scan->geometry);
    const double noise = variation(side, side->slope) / sqrt((double)side->views);
    for (int64_t place = 0; place < side->views; place++)
        side->flux[place] = side->mean[place] - side->lower[place];
    return (quantile_over_views(side, side->slope, 0.5) + noise) * to_middle <
           MAX_RISE_FOR_FLUX * quantile_over_views(side, side->flux, 0.5);
}

/* The sides' levels in the order in which the views were taken, with NaN where a view shows no air. */
typedef struct series {
    int64_t count;
    double *levels, *smooth, *pivots;
} series;

/* Whittaker's smoother: minimises the squared residuals plus `stiffness` times the squared steps. Returns
   Mallows' Cp, for noise of this variance. */
static double smooth_series(const series *s, double stiffness, double variance) {
    double *x = s->smooth, *pivots = s->pivots, known = 0;
    for (int64_t i = 0; i < s->count; i++) {
        const bool has_level = !isnan(s->levels[i]);
        const double carried = i > 0 ? stiffness / pivots[i - 1] : 0;
        pivots[i] = has_level + stiffness * ((i > 0) + (i + 1 < s->count) - carried);
        x[i] = (has_level ? s->levels[i] : 0) + (i > 0 ? carried * x[i - 1] : 0);
        known += has_level;
    }
    double squares = 0, freedom = 0;
    for (int64_t i = s->count - 1; i >= 0; i--) {
        x[i] = (x[i] + (i + 1 < s->count ? stiffness * x[i + 1] : 0)) / pivots[i];
        if (!isnan(s->levels[i]))
            squares += (x[i] - s->levels[i]) * (x[i] - s->levels[i]);
        const double sine = rf_sincos(0.5 * RF_PI * (double)i / (double)s->count).sin;
        freedom += 1 / (1 + 4 * stiffness * sine * sine);
    }
    return squares / variance + 2 * (1 + (freedom - 1) * known / (double)s->count);
}

/* Returns the best stiffness, or 0 if the series is steady. */
static double choose_stiffness(const series *s, double variance) {
    const double stiffest = (double)(s->count * s->count);
    double best = 0, lowest = smooth_series(s, stiffest, variance) - MIN_CP_GAIN;
    for (double stiffness = stiffest; stiffness > 1e-3;) {
        stiffness /= STIFFNESS_FACTOR;
        const double cp = smooth_series(s, stiffness, variance);
        if (cp < lowest) {
            lowest = cp;
            best = stiffness;
        }
    }
    return best;
}

/* The regression of the views' means on the flux. Matter that crosses a side does not add to the whole view.
 */
static bool views_follow(const sides *side) {
    double count = 0, fluxes = 0, means = 0, squares = 0, products = 0;
    for (int64_t place = 0; place < side->views; place++) {
        const double flux = side->flux[place], mean = side->mean[place];
        if (isnan(mean))
            continue;
        count++;
        fluxes += flux;
        means += mean;
        squares += flux * flux;
        products += flux * mean;
    }
    return products - fluxes * means / count > MIN_FOLLOWING * (squares - fluxes * fluxes / count);
}

/* Fills the flux about `level` in the order of the arc, and returns its standard deviation in one view; or 0
   if it is steady. The side's slope is the difference of two means like its level, so it measures their
   noise. */
static double fit_flux(const rf_scan *scan, const sides *side, double level, double height, const series *s) {
    const double usual_slope = quantile_over_views(side, side->slope, 0.5),
                 slope_sigma = 0.5 * variation(side, side->slope);
    const double harmless = HARMLESS_FLUX_FRACTION * height;
    const double variance = 0.5 * slope_sigma * slope_sigma + harmless * harmless;
    for (int64_t view = 0; view < s->count; view++)
        s->levels[view] = NAN;
    for (int64_t place = 0; place < side->views; place++)
        if (side->slope[place] - usual_slope < EDGE_SIGMAS * slope_sigma + EDGE_FRACTION * height)
            s->levels[rf_arc_at(&scan->arc, place)->number] = side->lower[place] - level;
    const double stiffness = variance > 0 ? choose_stiffness(s, variance) : 0;
    if (stiffness == 0)
        return 0;
    (void)smooth_series(s, stiffness, variance);
    for (int64_t place = 0; place < side->views; place++)
        side->flux[place] = s->smooth[rf_arc_at(&scan->arc, place)->number];
    /* The smoother's own leverage, far from the ends. */
    return views_follow(side) ? sqrt(variance / sqrt(1 + 4 * stiffness)) : 0;
}

/* Takes the flux off the sides too. */
static void correct_flux(const rf_scan *scan, const sides *side, double level, double height, double *work) {
    rf_corrections *corrections = scan->corrections;
    const int64_t views = scan->geometry->views;
    const series s = {.count = views, .levels = work, .smooth = work + views, .pivots = work + 2 * views};
    corrections->summary->flux_sigma = fit_flux(scan, side, level, height, &s);
    corrections->summary->has_flux = corrections->summary->flux_sigma > 0;
    for (int64_t place = 0; corrections->summary->has_flux && place < side->views; place++) {
        corrections->flux[rf_arc_at(&scan->arc, place)->number] = (float)side->flux[place];
        side->lower[place] -= side->flux[place];
        side->higher[place] -= side->flux[place];
    }
}

rf_borders rf_measure_borders(const rf_scan *scan, double highest, bool with_flux, double *work) {
    const int64_t views = scan->arc.count;
    const sides side = {.views = views,
                        .lower = work,
                        .higher = work + views,
                        .slope = work + 2 * views,
                        .mean = work + 3 * views,
                        .flux = work + 4 * views,
                        .scratch = work + 5 * views};
    memset(scan->corrections->flux, 0, (size_t)scan->geometry->views * sizeof(float));
    scan->corrections->summary->has_flux = false;
    rf_borders borders = {.end_rows = read_borders(scan, &side)};
    if (scan->geometry->columns < MIN_COLUMNS)
        return borders;
    const double level = quantile_over_views(&side, side.lower, 0.5), height = highest - level;
    if (sides_are_level(scan, &side, level, height)) {
        if (with_flux && object_stands_apart(scan, &side))
            correct_flux(scan, &side, level, height, work + 6 * views);
        const double level_variation = variation(&side, side.lower);
        const bool differs_from_zero = fabs(level) > level_variation || scan->corrections->summary->has_flux;
        if (level_variation < MAX_AIR_VARIATION * height && differs_from_zero)
            borders.air = level;
    }
    const double object_level = borders.air + OBJECT_FRACTION * (highest - borders.air);
    borders.wide = quantile_over_views(&side, side.higher, WIDE_QUANTILE) > object_level;
    borders.interior = quantile_over_views(&side, side.lower, WIDE_QUANTILE) > object_level;
    return borders;
}
