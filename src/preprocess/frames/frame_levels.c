/* Finds whole frames that do not belong, such as a lit dark or a flat with no beam, by comparing each frame's
   level with the median frame's. */
#include "numeric/quantile.h"
#include "preprocess/frames/frame_stack.h"

#include <math.h>
#include <stdbool.h>

/* The fraction of a frame's brightest pixels that its level ignores: far more than zingers ever hit. */
static const double TRIMMED_FRACTION = 0.05;
/* In standard errors. Noise makes two levels differ by this much once in 10^8 frames. */
static const double SIGNIFICANT_SIGMAS = 6;
/* A sound dark drifts with the detector's temperature: by less than this fraction of its level, or than so
   many times the spread of its pixels where an offset has been subtracted... */
static const double DARK_DRIFT_FRACTION = 0.5, DARK_DRIFT_SPREADS = 5;
/* ...and never by this fraction of the beam. A dark that is within it of the brightest flat is fully lit. */
static const double LIT_FRACTION = 0.1;
/* A sound flat's beam differs from the median flat's by up to this fraction. */
static const double FLAT_DRIFT_FRACTION = 0.25;
/* Where all the flats vary, as when the source fades, it may differ by so many of their median deviations. */
static const double FLAT_DRIFT_DEVIATIONS = 5;
/* It never differs by more than this fraction. */
static const double MAX_FLAT_DRIFT_FRACTION = 0.5;
/* The quantiles that give the lower and the upper of two middle values. */
static const double LOWER_MEDIAN = 0.5 - 1e-9, UPPER_MEDIAN = 0.5;

/* The trimmed mean, with its standard error from the Winsorised variance. That is taken from the differences
   of successive samples, so that the beam's profile does not count as noise. */
static rf_frame_statistics measure_level(const float *samples, int64_t count) {
    double sorted[RF_FRAME_SAMPLES];
    for (int64_t i = 0; i < count; i++)
        sorted[i] = samples[i];
    const double top = rf_quantile(sorted, count, 1 - TRIMMED_FRACTION);
    double finite = 0, sum = 0, squares = 0, previous = 0;
    for (int64_t i = 0; i < count; i++) {
        if (isnan(samples[i]))
            continue;
        const double below_top = samples[i] < top ? top - samples[i] : 0;
        if (finite > 0)
            squares += (below_top - previous) * (below_top - previous);
        sum += below_top;
        previous = below_top;
        finite++;
    }
    const double mean = sum / finite;
    const double spread = sqrt(squares / (2 * finite));
    return (rf_frame_statistics){.level = top - mean / (1 - TRIMMED_FRACTION),
                                 .spread = spread,
                                 .level_error = spread / (sqrt(finite) * (1 - TRIMMED_FRACTION)),
                                 .verdict = RF_FRAME_SOUND,
                                 .scale = 1};
}

static void take_finite_samples(const rf_frame_stack *stack, int64_t frame, float *samples) {
    for (int64_t i = 0; i < rf_frame_sample_count(stack); i++) {
        const float value = rf_frame_values(stack, frame)[rf_frame_sample_pixel(stack, i)];
        if (isfinite(value))
            samples[i] = value;
    }
}

/* A missing value is taken from an earlier frame, so that all the levels come from the same pixels. */
static void measure_levels(const rf_frame_stack *stack) {
    float samples[RF_FRAME_SAMPLES];
    for (int64_t i = 0; i < RF_FRAME_SAMPLES; i++)
        samples[i] = NAN;
    for (int64_t frame = stack->count - 1; frame >= 0; frame--)
        take_finite_samples(stack, frame, samples);
    for (int64_t frame = 0; frame < stack->count; frame++) {
        take_finite_samples(stack, frame, samples);
        stack->frames[frame] = measure_level(samples, rf_frame_sample_count(stack));
    }
}

/* A quantile of the levels that lie between two bounds, or NaN if none does. */
static double level_quantile(const rf_frame_stack *stack, double above, double below, double fraction) {
    int64_t count = 0;
    for (int64_t i = 0; i < stack->count; i++)
        if (stack->frames[i].level > above && stack->frames[i].level < below)
            stack->scratch[count++] = stack->frames[i].level;
    return rf_quantile(stack->scratch, count, fraction);
}

/* The median frame of those between two bounds, or else of all. A stack with no level gives a level of 0. */
static rf_frame_statistics median_frame(const rf_frame_stack *stack, double above, double below,
                                        double median) {
    double level = level_quantile(stack, above, below, median);
    if (isnan(level))
        level = level_quantile(stack, -INFINITY, INFINITY, median);
    for (int64_t i = 0; i < stack->count; i++)
        if (stack->frames[i].level == level)
            return stack->frames[i];
    return (rf_frame_statistics){.level = 0};
}

static bool levels_differ(const rf_frame_statistics *a, const rf_frame_statistics *b, double tolerance) {
    const double gap = fabs(a->level - b->level);
    const double error = sqrt(a->level_error * a->level_error + b->level_error * b->level_error);
    return gap > tolerance && gap > SIGNIFICANT_SIGMAS * error;
}

static void mark_outlying_frames(const rf_frame_stack *stack, const rf_frame_statistics *median,
                                 double tolerance) {
    for (int64_t i = 0; i < stack->count; i++) {
        rf_frame_statistics *frame = &stack->frames[i];
        if (levels_differ(frame, median, tolerance))
            frame->verdict = frame->level > median->level ? RF_FRAME_TOO_BRIGHT : RF_FRAME_TOO_DIM;
    }
}

/* How far a dark's level may be from the median dark's. The flat's level is NaN if there is no flat. */
static double dark_tolerance(const rf_frame_statistics *dark, double brightest_flat) {
    const double by_level = DARK_DRIFT_FRACTION * fabs(dark->level);
    const double by_spread = DARK_DRIFT_SPREADS * dark->spread;
    const double drift = by_level > by_spread ? by_level : by_spread;
    const double lit = LIT_FRACTION * (brightest_flat - dark->level);
    return lit > 0 && lit < drift ? lit : drift;
}

static double flat_tolerance(const rf_frame_stack *flats, const rf_frame_statistics *median, double beam) {
    for (int64_t i = 0; i < flats->count; i++)
        flats->scratch[i] = fabs(flats->frames[i].level - median->level);
    const double usual = FLAT_DRIFT_DEVIATIONS * rf_quantile(flats->scratch, flats->count, UPPER_MEDIAN);
    if (usual > MAX_FLAT_DRIFT_FRACTION * beam)
        return MAX_FLAT_DRIFT_FRACTION * beam;
    return usual > FLAT_DRIFT_FRACTION * beam ? usual : FLAT_DRIFT_FRACTION * beam;
}

/* Darks drift by an offset. Light only adds, so of two the dimmer is right. Returns the median dark. */
static rf_frame_statistics check_darks(const rf_frame_stack *darks, double brightest_flat) {
    const double dimmest = level_quantile(darks, -INFINITY, INFINITY, 0);
    const double fully_lit = brightest_flat - LIT_FRACTION * (brightest_flat - dimmest);
    const rf_frame_statistics median = median_frame(darks, -INFINITY, fully_lit, LOWER_MEDIAN);
    mark_outlying_frames(darks, &median, dark_tolerance(&median, brightest_flat));
    for (int64_t i = 0; i < darks->count; i++)
        darks->frames[i].offset = rf_finite_or_zero((float)(median.level - darks->frames[i].level));
    return median;
}

/* Flats drift by a factor on the beam. Of two the brighter is right. */
static void check_flats(const rf_frame_stack *flats, const rf_frame_statistics *dark, double brightest_flat) {
    const double no_beam = dark->level + dark_tolerance(dark, brightest_flat);
    const rf_frame_statistics median = median_frame(flats, no_beam, INFINITY, UPPER_MEDIAN);
    const double beam = median.level - dark->level;
    if (beam <= 0 || !levels_differ(&median, dark, 0))
        return; /* the beam lights too few pixels to show in a level */
    mark_outlying_frames(flats, &median, flat_tolerance(flats, &median, beam));
    for (int64_t i = 0; i < flats->count; i++) {
        rf_frame_statistics *frame = &flats->frames[i];
        if (frame->level > dark->level) {
            const double scale = beam / (frame->level - dark->level);
            frame->scale = (float)scale;
            frame->offset = (float)(dark->level * (1 - scale));
        }
    }
}

void rf_check_frame_levels(const rf_frame_stack *flats, const rf_frame_stack *darks) {
    measure_levels(flats);
    measure_levels(darks);
    const double brightest_flat = level_quantile(flats, -INFINITY, INFINITY, 1);
    const rf_frame_statistics dark = check_darks(darks, brightest_flat);
    check_flats(flats, &dark, brightest_flat);
}
