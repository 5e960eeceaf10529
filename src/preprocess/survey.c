/* Runs the survey's steps in order: blank views, noise and range, zingers, air and flux, axis, stripes and
   rings, roll, and the verdict. Each step sees the pixels that the earlier ones have masked. */
#include "preprocess/survey.h"

#include "numeric/quantile.h"
#include "preprocess/flux.h"
#include "preprocess/rings.h"
#include "preprocess/roll.h"
#include "preprocess/stripes.h"
#include "preprocess/view_zingers.h"
#include "rayfit/reconstruct.h"

#include <stdlib.h>

/* The pixels that the statistics come from. The noise model is slower to evaluate, so it weighs fewer. */
enum { SAMPLES = 20000, WEIGHTED_SAMPLES = 4000 };
static const double INVERSE_GOLDEN_RATIO = 0.6180339887498949;
/* Pixels so far apart share little of a detector's blur. A narrower detector has too few such. */
enum { BLUR_STRIDE = 3, MIN_COLUMNS_FOR_BLUR = 96 };
/* The noise counts as blurred if such pixels show this multiple of what neighbours do. The estimate's own
   standard deviation is about a tenth. */
static const double MIN_BLURRED_EXCESS = 1.5;
/* The quantiles that bound the range, and the upper one's distance from the median of normal noise, in
   standard deviations. */
static const double LOW_QUANTILE = 0.01, HIGH_QUANTILE = 0.99, HIGH_QUANTILE_SIGMAS = 2.33;
/* The noise that is taken off the range is that of the pixels at this quantile of information. One above the
   median takes off too little and not too much. */
static const double INFORMATION_QUANTILE = 0.75;
/* The typical line integral is at most this multiple of their root mean square. It bounds the estimate where
   their sum is near 0. */
static const double MAX_TYPICAL_OVER_RMS = 20;
/* The object is taken to span this fraction of the detector's width. Only a rough scale depends on it. */
static const double OBJECT_WIDTH_FRACTION = 0.6;
/* The object is tall if an end row is above the air by this fraction of the typical line integral. */
static const double TALL_FRACTION = 0.005;
/* In radians. Over a shorter arc, a part of the object can stay on one column throughout, as a stripe does.
 */
static const double MIN_ARC_FOR_STRIPES = 2;
/* A ray with fewer photons than this is starved. */
static const double STARVED_PHOTONS = 8;
/* That holds only if the open beam has so many times more. Otherwise the whole scan has a low dose. */
static const double MIN_BEAM_OVER_STARVED = 20;
/* A roll is taken if it is so many standard deviations, and moves the detector's edge by so many pixels. */
static const double ROLL_SIGMAS = 4, MIN_ROLL_PIXELS = 0.3;
/* The views from which each row's mean is taken. */
enum { ROW_MEAN_VIEWS = 32 };

typedef struct workspace {
    rf_scan scan;
    rf_stripes stripes;
    rf_rings rings;
    rf_roll_search roll;
    rf_circle_tests tests;
    double *samples;
    double noiseless_highest; /* the highest line integral, without its noise */
    double starved_depth;
} workspace;

/* The golden ratio spreads the samples evenly over the views in use, with no period in common with a row. */
static int64_t sample_place(const rf_scan *scan, int64_t sample) {
    const double turns = INVERSE_GOLDEN_RATIO * (double)sample;
    return (int64_t)((turns - floor(turns)) * (double)(scan->arc.count * rf_scan_view_pixels(scan)));
}

/* A place counts the pixels of the views in use, in the order of their angles. */
static int64_t pixel_at_place(const rf_scan *scan, int64_t place) {
    const int64_t pixels = rf_scan_view_pixels(scan);
    return rf_arc_at(&scan->arc, place / pixels)->number * pixels + place % pixels;
}

static int64_t sample_pixel(const rf_scan *scan, int64_t sample) {
    return pixel_at_place(scan, sample_place(scan, sample));
}

static double sample_value(const rf_scan *scan, int64_t sample) {
    return *rf_scan_read(scan, sample_pixel(scan, sample), 1);
}

/* Of four pixels of a row, `stride` apart, in the noise model's standard deviations. */
static double third_difference(const rf_scan *scan, int64_t pixel, int64_t stride) {
    if (pixel % scan->geometry->columns + 3 * stride >= scan->geometry->columns)
        return NAN;
    const float *t = rf_scan_read(scan, pixel, 3 * stride + 1);
    const double difference = t[3 * stride] - t[0] - 3.0 * (t[2 * stride] - t[stride]);
    const double information = rf_scan_information(scan, pixel + stride, t[stride]);
    return difference * sqrt(information / RF_THIRD_DIFFERENCE_VARIANCE);
}

/* The second difference of those over three successive views, which stripes and most of the object lack. */
static double difference_across_views(const rf_scan *scan, int64_t sample, int64_t stride) {
    const int64_t pixels = rf_scan_view_pixels(scan), place = sample_place(scan, sample);
    if (place / pixels + 2 >= scan->arc.count)
        return NAN;
    double d[3];
    for (int i = 0; i < 3; i++)
        d[i] = third_difference(scan, pixel_at_place(scan, place + i * pixels), stride);
    return (d[0] - 2 * d[1] + d[2]) / sqrt(6.0);
}

/* The median is blind to edges. */
static double variance_of_samples(double *sizes, int64_t count) {
    const double sigma = rf_quantile(sizes, count, 0.5) / RF_MEDIAN_ABSOLUTE_NORMAL;
    return vd_max(sigma * sigma, 0);
}

/* A scintillator spreads each photon over some pixels, so neighbours differ by less than their noise. Pixels
   further apart show all of it. What is left of the object grows with the stride, so the variance at two
   strides is extrapolated to none. */
static double dispersion_beyond_blur(const workspace *work) {
    if (work->scan.geometry->columns < MIN_COLUMNS_FOR_BLUR)
        return 0;
    double variances[2];
    for (int64_t n = 0; n < 2; n++) {
        for (int64_t i = 0; i < WEIGHTED_SAMPLES; i++)
            work->samples[i] = fabs(difference_across_views(&work->scan, i, (n + 1) * BLUR_STRIDE));
        variances[n] = variance_of_samples(work->samples, WEIGHTED_SAMPLES);
    }
    return 2 * variances[0] - variances[1];
}

/* Third differences are blind to smooth structure. */
static void measure_noise(workspace *work, rf_survey *survey) {
    rf_scan *scan = &work->scan;
    for (int64_t i = 0; i < SAMPLES; i++)
        work->samples[i] = fabs(third_difference(scan, sample_pixel(scan, i), 1));
    survey->measured_dispersion = variance_of_samples(work->samples, SAMPLES);
    const double beyond_blur = dispersion_beyond_blur(work);
    if (beyond_blur > MIN_BLURRED_EXCESS * survey->measured_dispersion)
        survey->measured_dispersion = beyond_blur;
    survey->dispersion = scan->settings.loss == RF_POISSON ? 1 : survey->measured_dispersion;
    scan->dispersion = survey->dispersion;
}

static void measure_range(workspace *work, double dispersion) {
    rf_scan *scan = &work->scan;
    double *samples = work->samples;
    int64_t count = 0;
    for (int64_t i = 0; i < SAMPLES; i++) {
        const double value = sample_value(scan, i);
        if (!isnan(value))
            samples[count++] = value;
    }
    scan->lowest = rf_quantile(samples, count, LOW_QUANTILE);
    scan->highest = rf_quantile(samples, count, HIGH_QUANTILE);
    const double median = rf_quantile(samples, count, 0.5);

    for (int64_t i = 0; i < WEIGHTED_SAMPLES; i++)
        samples[i] = rf_scan_information(scan, sample_pixel(scan, i), median);
    const double variance =
        vd_max(dispersion / rf_quantile(samples, WEIGHTED_SAMPLES, INFORMATION_QUANTILE), 0);
    const double photons = 1 / variance;
    work->starved_depth = median + rf_log(photons / STARVED_PHOTONS);
    const double above = scan->highest - median;
    const double by_noise_squared = HIGH_QUANTILE_SIGMAS * HIGH_QUANTILE_SIGMAS * variance;
    work->noiseless_highest = median + sqrt(vd_max(above * above - by_noise_squared, 0));
}

/* The mean of the line integrals above the air's, weighted by themselves, so that the air does not count. */
static double typical_line_integral(const rf_scan *scan) {
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < SAMPLES; i++) {
        const double value = sample_value(scan, i) - scan->air;
        if (isnan(value))
            continue;
        sum += value;
        squares += value * value;
    }
    const double rms = sqrt(squares / SAMPLES);
    return sum > 0 ? vd_min(squares / sum, MAX_TYPICAL_OVER_RMS * rms) : rms;
}

/* Of the line integrals about their mean, for one pixel, over the noise model's variance. */
static double normalised_variance(const rf_scan *scan) {
    double weights = 0, sum = 0, squares = 0, count = 0;
    for (int64_t i = 0; i < WEIGHTED_SAMPLES; i++) {
        const double value = sample_value(scan, i) - scan->air;
        if (isnan(value))
            continue;
        const double weight = rf_scan_information(scan, sample_pixel(scan, i), value + scan->air);
        weights += weight;
        sum += weight * value;
        squares += weight * value * value;
        count++;
    }
    return (squares - sum * sum / weights) / count;
}

static void measure_air_and_object(workspace *work, const rf_survey_call *call, rf_survey *survey) {
    rf_scan *scan = &work->scan;
    const rf_borders borders =
        rf_measure_borders(scan, work->noiseless_highest, call->nuisance & RF_NUISANCE_FLUX, work->samples);
    scan->air = survey->air = borders.air;
    const double typical = typical_line_integral(scan);
    survey->attenuation = typical / (OBJECT_WIDTH_FRACTION * (double)scan->geometry->columns);
    survey->typical = typical;
    survey->highest = scan->highest - scan->air;
    const double starved_depth = work->starved_depth - scan->air;
    if (scan->settings.loss != RF_GAUSSIAN && starved_depth > rf_log(MIN_BEAM_OVER_STARVED) &&
        isfinite(starved_depth))
        survey->starved_depth = starved_depth;
    survey->wide = borders.wide;
    survey->interior = borders.interior;
    survey->tall = vd_max(borders.end_rows - borders.air, 0) > TALL_FRACTION * typical;
    survey->structure = vd_max(normalised_variance(scan) - survey->measured_dispersion, 0);
}

/* Returns whether the data rule out the geometry's own axis. */
static bool find_axis(workspace *work, rf_survey *survey) {
    const rf_sinogram *sinogram = &work->tests.sinogram;
    if (!rf_circle_tests_start(&work->tests, &work->scan, 0))
        return false;
    const rf_axis_estimate axis = rf_axis_search(&work->tests, sinogram->stated);
    const bool differs = rf_axis_differs(sinogram, axis, sinogram->stated.axis);
    const double shift = (axis.column - sinogram->stated.axis) * (double)sinogram->bin;
    survey->axis_sigma = axis.sigma * (double)sinogram->bin;
    survey->axis_error = rf_correct_axis_shift(&work->tests, &work->scan, shift);
    return differs;
}

static void move_axis(const rf_survey_call *call, double columns, rf_survey *survey) {
    call->move_axis(call->user, columns);
    survey->axis_shift += columns;
    survey->axis_error = 0;
}

static rf_verdict check_geometry(workspace *work, unsigned refine) {
    const bool is_circle = rf_circle_tests_start(&work->tests, &work->scan, 0);
    return rf_check_scan_geometry(&work->scan, is_circle ? &work->tests : NULL, refine);
}

/* Returns false unless the rows of all views lie across the axis. */
static bool find_axis_line(const rf_scan *scan, double shift, rf_axis_line *axis) {
    *axis = (rf_axis_line){0};
    for (int64_t i = 0; i < scan->arc.count; i++) {
        const rf_view view = rf_scan_view_at(scan, i);
        if (!rf_rows_are_horizontal(&view))
            return false;
        axis->column += rf_view_axis_column(&view) / (double)scan->arc.count;
        axis->slope += rf_view_axis_slope(&view) / (double)scan->arc.count;
    }
    axis->column += 0.5 * (double)(scan->geometry->columns - 1) + shift;
    return isfinite(axis->column + axis->slope);
}

/* Returns by how many columns the data say that the geometry's axis is still off. */
static double settle_axis(workspace *work, const rf_survey_call *call, rf_survey *survey) {
    const bool refines_axis = call->refine & (RF_REFINE_AXIS | RF_REFINE_SHIFT);
    const bool axis_is_off = (call->move_axis || refines_axis) && find_axis(work, survey);
    if (call->move_axis && axis_is_off)
        move_axis(call, survey->axis_error, survey);
    return axis_is_off ? survey->axis_error : 0;
}

/* Returns whether it has changed the images. */
static bool correct_pixels(workspace *work, const rf_survey_call *call, double axis_error,
                           rf_survey *survey) {
    rf_scan *scan = &work->scan;
    rf_axis_line axis;
    if (scan->arc.length < MIN_ARC_FOR_STRIPES || !find_axis_line(scan, axis_error, &axis))
        return false;
    survey->striped = rf_mask_stripes(&work->stripes, scan, axis);
    if (survey->striped)
        measure_air_and_object(work, call, survey);
    if (call->nuisance & RF_NUISANCE_RINGS)
        rf_find_rings(&work->rings, call->pool, scan, axis);
    return scan->corrections->summary->has_rings;
}

/* What is left of rings is alike about the axis for which they were found, so they follow a better one. */
static void find_rings_again(workspace *work, const rf_survey_call *call, double axis_error) {
    rf_axis_line axis;
    if (work->scan.corrections->summary->has_rings && find_axis_line(&work->scan, axis_error, &axis))
        rf_find_rings(&work->rings, call->pool, &work->scan, axis);
}

static bool blames_axis(const rf_verdict *verdict) {
    return verdict->misfit == RF_MISFIT_AXIS || verdict->misfit == RF_MISFIT_SLIGHT_AXIS;
}

/* Returns whether it has rolled the detector. */
static bool settle_roll(workspace *work, const rf_survey_call *call, double axis_error, rf_survey *survey) {
    rf_axis_line axis;
    if ((!call->roll_detector && call->refine != RF_REFINE_AXIS) ||
        !find_axis_line(&work->scan, axis_error, &axis))
        return false;
    const rf_slope_estimate found = rf_find_axis_slope(&work->roll, &work->scan, axis);
    survey->slope_error = found.slope - axis.slope;
    survey->slope_sigma = found.sigma;
    const rf_geometry *g = call->geometry;
    const double size = fabs(survey->slope_error), edge = 0.5 * (double)rf_max(g->rows, g->columns);
    if (!call->roll_detector || size < ROLL_SIGMAS * found.sigma || size * edge < MIN_ROLL_PIXELS)
        return false;
    call->roll_detector(call->user, survey->slope_error);
    survey->slope_change = survey->slope_error;
    survey->slope_error = 0;
    return true;
}

static void measure_rows(const rf_scan *scan) {
    for (int64_t row = 0; row < scan->geometry->rows; row++) {
        rf_mean mean = {0};
        for (int64_t i = 0; i < ROW_MEAN_VIEWS; i++)
            rf_mean_add(&mean, rf_scan_read_rows(scan, rf_scan_pick_view(scan, i, ROW_MEAN_VIEWS), row, 1),
                        scan->geometry->columns);
        scan->corrections->row_means[row] = (float)vd_max(rf_mean_value(mean) - scan->air, 0);
    }
}

static void survey_views_in_use(workspace *work, const rf_survey_call *call, rf_survey *survey) {
    rf_scan *scan = &work->scan;
    survey->arc = scan->arc.length;
    measure_noise(work, survey);
    measure_range(work, survey->measured_dispersion);
    survey->zingers = rf_mask_zingers(scan);
    measure_air_and_object(work, call, survey);
    double axis_error = settle_axis(work, call, survey);
    if (settle_roll(work, call, axis_error, survey))
        axis_error = settle_axis(work, call, survey);
    /* Rings pull the axis towards the column about which they happen to be most alike, so the search starts
     * afresh. */
    if (correct_pixels(work, call, axis_error, survey) && (call->move_axis || call->refine)) {
        if (call->move_axis)
            move_axis(call, -survey->axis_shift, survey);
        find_rings_again(work, call, settle_axis(work, call, survey));
    }
    survey->object_rows = rf_find_object_rows(scan, work->tests.sinogram.work);
    if (call->measures_rows)
        measure_rows(scan);
    if (rf_scan_has_no_beam(scan))
        return;
    survey->verdict = check_geometry(work, call->refine);
    if (blames_axis(&survey->verdict) && scan->corrections->summary->has_rings) {
        find_rings_again(work, call, survey->verdict.value);
        survey->verdict = check_geometry(work, call->refine);
    }
    /* Strong stripes can have misled the first search for the axis. */
    if (call->move_axis && blames_axis(&survey->verdict)) {
        move_axis(call, survey->verdict.value, survey);
        survey->verdict = check_geometry(work, call->refine);
    }
}

static void lay_out(workspace *work, bool on_disk, int threads, rf_arena *arena) {
    const rf_geometry *geometry = work->scan.geometry;
    work->samples = rf_arena_take(arena, rf_max(SAMPLES, RF_BORDER_SERIES * geometry->views), sizeof(double));
    work->scan.arc.views = rf_arena_take(arena, geometry->views, sizeof(rf_arc_view));
    work->scan.buffer = rf_arena_take(
        arena, (on_disk ? RF_BUFFERED_VIEWS : 1) * rf_scan_view_pixels(&work->scan), sizeof(float));
    rf_stripes_lay_out(&work->stripes, geometry, arena);
    rf_rings_lay_out(&work->rings, geometry, threads, arena);
    rf_roll_search_lay_out(&work->roll, geometry, arena);
    rf_circle_tests_lay_out(&work->tests, geometry, arena);
}

int64_t rf_survey_bytes(const rf_geometry *geometry, bool on_disk, int threads) {
    rf_arena arena = {0};
    lay_out(&(workspace){.scan = {.geometry = geometry}}, on_disk, threads, &arena);
    return arena.used;
}

bool rf_survey_scan(const rf_survey_call *call, rf_survey *survey) {
    const rf_geometry *geometry = call->geometry;
    const bool on_disk = !call->line_integrals.values;
    const int threads = rf_pool_threads(call->pool);
    char *memory = rf_alloc_zero(rf_survey_bytes(geometry, on_disk, threads), 1);
    if (!memory)
        return false;
    workspace work = {.scan = {.geometry = geometry,
                               .settings = call->settings,
                               .observed = call->observed,
                               .noise_is_correlated = call->noise_is_correlated,
                               .line_integrals = &call->line_integrals,
                               .corrections = call->corrections,
                               .arc = {.geometry = geometry, .left_out = call->corrections->left_out}}};
    lay_out(&work, on_disk, threads, &(rf_arena){.base = memory});
    *survey = (rf_survey){.axis_sigma = INFINITY,
                          .slope_sigma = INFINITY,
                          .verdict = {.misfit = RF_MISFIT_NO_BEAM, .unexplained = NAN}};
    survey->blank = rf_find_blank_views(&work.scan, call->corrections->left_out, work.samples);
    rf_arc_order(&work.scan.arc);
    if (work.scan.arc.count)
        survey_views_in_use(&work, call, survey);
    free(memory);
    return !call->corrections->zingers.failed;
}
