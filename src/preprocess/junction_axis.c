/* Each spatial frequency of the rows is a series over the views. An autoregression is fitted to it within the
   scan, and then predicts across the junction. The axis enters only as the phase of the mirrored views, so
   the likelihood is a sum of cosines of it. */
#include "preprocess/junction_axis.h"

#include "numeric/cholesky.h"
#include "numeric/trig.h"

/* A view is predicted from so many before it. The views at each end of the scan train that, and rows are
   binned to at most so many samples. */
enum { ORDER = 6, MIN_END_VIEWS = 4 * ORDER, MAX_END_VIEWS = 80, MAX_SAMPLES = 256, MIN_RADIUS = 16 };
/* A parabola is taken out of each row, which spoils the lowest frequencies. */
enum { TREND_TERMS = 3, FIRST_FREQUENCY = 2, MAX_FREQUENCIES = MAX_SAMPLES / 2 };
/* The window is centred on the axis, so it moves after each pass. */
enum { PASSES = 3 };
/* Fractions: of the Nyquist frequency that is used, of the window's radius that fades, of the detector that
   is searched to each side, and of a step by which an angle may be off. */
static const double BANDWIDTH = 0.8, TAPER = 0.25, SEARCHED_FRACTION = 0.2, ANGLE_TOLERANCE = 0.25;
/* In samples: the steps of the search and of the finite differences. */
static const double SEARCH_STEP = 0.25, DIFFERENCE_STEP = 0.05;
/* A sample that drifts during the scan moves the junction, as a shift of the axis does. This fraction of the
 * detector is allowed for that. */
static const double DRIFT_FRACTION = 1e-3;
/* The prediction errors are not independent, which widens the error bar by this factor in simulated scans. */
static const double SIGMA_FACTOR = 2;
/* The best axis must lead every other minimum by this log-likelihood, and its prediction errors may be so
   many times the usual ones in their square. */
static const double CLEAR_LEAD = 8, MAX_MISFIT = 3;

typedef struct complex_number {
    double re, im;
} complex_number;

/* Minus the log-likelihood of an axis at `centre` + x is `constant` + the real part of the sum of
   cross[j] exp(-2 i x j pi / radius). */
typedef struct likelihood {
    double centre, radius;
    double constant;
    double errors; /* the count of prediction errors */
    int64_t frequencies;
    complex_number cross[MAX_FREQUENCIES];
} likelihood;

typedef struct junction {
    const rf_sinogram *sinogram;
    int64_t views; /* of half a turn, without its last angle */
    int64_t end_views, bin, samples;
    float *rows; /* (the first views and then the last, sample) */
} junction;

void rf_junction_search_lay_out(rf_junction_search *search, rf_arena *arena) {
    search->rows = rf_arena_take(arena, 2L * MAX_END_VIEWS * MAX_SAMPLES, sizeof(float));
}

/* 0 unless even steps lead to half a turn. */
static int64_t views_in_half_turn(const rf_sinogram *sinogram) {
    const double step = rf_sinogram_span(sinogram) / (double)(sinogram->views - 1);
    const double steps = floor(RF_PI / step + 0.5);
    if (!(steps <= (double)sinogram->views))
        return 0;
    for (int64_t view = 0; view < (int64_t)steps; view++)
        if (fabs(sinogram->angles[view] * steps / RF_PI - (double)view) > ANGLE_TOLERANCE)
            return 0;
    return (int64_t)steps;
}

/* The window times each power of the distance from its centre. */
static void make_trends(const junction *j, const likelihood *l, double trends[TREND_TERMS][MAX_SAMPLES]) {
    for (int64_t i = 0; i < j->samples; i++) {
        const double x = ((double)i - l->centre) / l->radius;
        const double sine = rf_sincos(0.5 * RF_PI * vd_clamp((1 - fabs(x)) / TAPER, 0, 1)).sin;
        for (int term = 0; term < TREND_TERMS; term++)
            trends[term][i] = term ? x * trends[term - 1][i] : sine * sine;
    }
}

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Bins a band's rows, windows them, and takes their trends out. Returns false if they have a gap. */
static bool prepare_rows(const junction *j, const likelihood *l, int64_t band) {
    double trends[TREND_TERMS][MAX_SAMPLES], normal[TREND_TERMS][TREND_TERMS], diagonal[TREND_TERMS];
    make_trends(j, l, trends);
    for (int a = 0; a < TREND_TERMS; a++) {
        for (int b = 0; b < TREND_TERMS; b++)
            normal[a][b] = dot(trends[a], trends[b], j->samples);
        diagonal[a] = normal[a][a];
    }
    (void)rf_cholesky((double *)normal, TREND_TERMS, TREND_TERMS, diagonal);
    for (int64_t n = 0; n < 2 * j->end_views; n++) {
        const float *values =
            rf_sinogram_row(j->sinogram, n < j->end_views ? n : j->views - 2 * j->end_views + n, band);
        double row[MAX_SAMPLES] = {0}, amounts[TREND_TERMS];
        for (int64_t i = 0; i < j->samples * j->bin; i++)
            row[i / j->bin] += trends[0][i / j->bin] * values[i];
        for (int term = 0; term < TREND_TERMS; term++)
            amounts[term] = dot(trends[term], row, j->samples);
        if (isnan(amounts[0]))
            return false;
        rf_cholesky_solve((double *)normal, TREND_TERMS, TREND_TERMS, amounts);
        for (int64_t i = 0; i < j->samples; i++)
            j->rows[n * j->samples + i] = (float)(row[i] - amounts[0] * trends[0][i] -
                                                  amounts[1] * trends[1][i] - amounts[2] * trends[2][i]);
    }
    return true;
}

static void transform_rows(const junction *j, const likelihood *l, int64_t frequency,
                           complex_number *series) {
    rf_sine_cosine waves[MAX_SAMPLES];
    for (int64_t i = 0; i < j->samples; i++)
        waves[i] = rf_sincos(RF_PI * (double)frequency * ((double)i - l->centre) / l->radius);
    for (int64_t n = 0; n < 2 * j->end_views; n++) {
        complex_number sum = {0};
        for (int64_t i = 0; i < j->samples; i++) {
            sum.re += waves[i].cos * j->rows[n * j->samples + i];
            sum.im -= waves[i].sin * j->rows[n * j->samples + i];
        }
        series[n] = sum;
    }
}

/* Least squares, forwards and backwards, for the real filter with a last tap of 1 whose output is least.
   Returns the mean square of that output. */
static double fit_filter(const junction *j, const complex_number *series, double taps[ORDER + 1]) {
    double sums[ORDER + 1][ORDER + 1] = {{0}}, normal[ORDER][ORDER], diagonal[ORDER];
    for (int64_t n = 0; n + ORDER < 2 * j->end_views; n++) {
        if (n < j->end_views && n + ORDER >= j->end_views)
            continue;
        for (int a = 0; a <= ORDER; a++)
            for (int b = 0; b <= ORDER; b++) {
                const double product =
                    series[n + a].re * series[n + b].re + series[n + a].im * series[n + b].im;
                sums[a][b] += product;
                sums[ORDER - a][ORDER - b] += product;
            }
    }
    for (int a = 0; a < ORDER; a++) {
        memcpy(normal[a], sums[a], sizeof normal[a]);
        diagonal[a] = sums[a][a];
        taps[a] = -sums[a][ORDER];
    }
    (void)rf_cholesky((double *)normal, ORDER, ORDER, diagonal);
    rf_cholesky_solve((double *)normal, ORDER, ORDER, taps);
    taps[ORDER] = 1;
    return dot(taps, sums[ORDER], ORDER + 1) / (double)(4 * (j->end_views - ORDER));
}

/* A prediction error across the junction is a part from the last views, plus one from the mirrored first
 * views. */
static void add_frequency(const junction *j, int64_t frequency, likelihood *l) {
    complex_number series[2 * MAX_END_VIEWS];
    double taps[ORDER + 1];
    transform_rows(j, l, frequency, series);
    const double variance = fit_filter(j, series, taps);
    for (int start = -ORDER; variance > 0 && start < 0; start++) {
        complex_number last = {0}, first = {0};
        for (int n = start; n <= start + ORDER; n++) {
            const complex_number value = series[n < 0 ? 2 * j->end_views + n : n];
            complex_number *part = n < 0 ? &last : &first;
            part->re += taps[n - start] * value.re;
            part->im += taps[n - start] * (n < 0 ? value.im : -value.im);
        }
        l->constant +=
            (last.re * last.re + last.im * last.im + first.re * first.re + first.im * first.im) / variance;
        l->cross[frequency].re += 2 * (last.re * first.re + last.im * first.im) / variance;
        l->cross[frequency].im += 2 * (last.re * first.im - last.im * first.re) / variance;
        l->errors++;
    }
}

static likelihood likelihood_about(const junction *j, double centre) {
    likelihood l = {.centre = centre, .radius = vd_min(centre, (double)(j->samples - 1) - centre)};
    if (!(l.radius >= MIN_RADIUS))
        return l;
    l.frequencies = (int64_t)(BANDWIDTH * l.radius);
    for (int64_t band = 0; band < j->sinogram->bands; band++)
        if (prepare_rows(j, &l, band))
            for (int64_t frequency = FIRST_FREQUENCY; frequency < l.frequencies; frequency++)
                add_frequency(j, frequency, &l);
    return l;
}

static double cost_at(const likelihood *l, double axis) {
    double cost = l->constant;
    for (int64_t frequency = FIRST_FREQUENCY; frequency < l->frequencies; frequency++) {
        const rf_sine_cosine turn = rf_sincos(2 * RF_PI * (double)frequency * (axis - l->centre) / l->radius);
        cost += l->cross[frequency].re * turn.cos + l->cross[frequency].im * turn.sin;
    }
    return cost;
}

/* The lowest local minimum, and by how much it leads the next. The cost repeats after one radius. */
static double best_minimum(const likelihood *l, double reach, double *lead) {
    const int64_t steps = (int64_t)(vd_min(reach, 0.5 * l->radius) / SEARCH_STEP);
    double best = l->centre, lowest = INFINITY, second = INFINITY, before = -INFINITY, here = -INFINITY;
    for (int64_t i = -steps; i <= steps; i++) {
        const double after = cost_at(l, l->centre + (double)i * SEARCH_STEP);
        if (here < before && here <= after) {
            second = vd_min(second, vd_max(here, lowest));
            if (here < lowest)
                best = l->centre + (double)(i - 1) * SEARCH_STEP;
            lowest = vd_min(lowest, here);
        }
        before = here;
        here = after;
    }
    *lead = second - lowest;
    return best;
}

rf_axis_estimate rf_find_junction_axis(const rf_junction_search *search, const rf_sinogram *sinogram,
                                       rf_circle_guess guess) {
    const rf_axis_estimate unknown = {.column = guess.axis, .sigma = INFINITY};
    junction j = {.sinogram = sinogram,
                  .views = views_in_half_turn(sinogram),
                  .bin = rf_ceil_div(sinogram->columns, MAX_SAMPLES),
                  .rows = search->rows};
    j.end_views = rf_min(j.views / 2, MAX_END_VIEWS);
    j.samples = sinogram->columns / j.bin;
    if (guess.fan != 0 || guess.angle_scale != 1 || j.end_views < MIN_END_VIEWS)
        return unknown;
    const double bin = (double)j.bin, h = DIFFERENCE_STEP;
    double axis = (guess.axis + 0.5) / bin - 0.5, lead = 0, misfit = NAN, curvature = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        const likelihood l = likelihood_about(&j, axis);
        if (l.errors == 0)
            return unknown;
        axis = best_minimum(&l, SEARCHED_FRACTION * (double)j.samples, &lead);
        const double below = cost_at(&l, axis - h), here = cost_at(&l, axis), above = cost_at(&l, axis + h);
        curvature = (below - 2 * here + above) / (h * h);
        if (!(curvature > 0))
            return unknown;
        axis += vd_clamp((below - above) / (2 * h * curvature), -SEARCH_STEP, SEARCH_STEP);
        misfit = vd_max(cost_at(&l, axis) / l.errors, 1);
    }
    if (!(lead > CLEAR_LEAD * misfit) || misfit > MAX_MISFIT)
        return unknown;
    const double drift = DRIFT_FRACTION * (double)j.samples;
    const double variance = SIGMA_FACTOR * SIGMA_FACTOR * misfit / curvature + drift * drift;
    return (rf_axis_estimate){.column = (axis + 0.5) * bin - 0.5, .sigma = bin * sqrt(variance)};
}
