/* Removes zingers from flats and darks, by sigma clipping of each pixel about its median over the frames,
   once their drift is taken out. The noise is the largest of three estimates: the nearby pixels', the pixel's
   own, and Poisson's. A single frame is left alone, because a zinger in it looks like a pixel with a high
   gain. */
#include "numeric/quantile.h"
#include "preprocess/frames/frame_stack.h"

#include <math.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
    BLOCK_PIXELS = 1024, /* consecutive pixels with one estimate of the noise */
    MEDIAN_FRAMES = 256, /* a pixel's median comes from at most so many */
    WINDOW_RADIUS = 3,   /* in pixels, of the neighbours that decide between two frames */
    WINDOW_PIXELS = (2 * WINDOW_RADIUS + 1) * (2 * WINDOW_RADIUS + 1),
    AGREEING_FRAMES = 3 /* so many zingers in one pixel are hardly ever equally bright */
};
/* A value is an outlier beyond so many standard deviations, which normal noise passes once in 10^8 values,
   plus so many steps of the digitiser, which cover the long tail of low counts. */
static const double OUTLIER_SIGMAS = 6, OUTLIER_STEPS = 6;
/* For normal noise, in standard deviations: the median of |x - median|, and of the gap between two values. */
static const double MEDIAN_DEVIATION = 0.6745, MEDIAN_GAP = 0.9539;
/* The digitiser's step shows where at least this fraction of the values repeat in the next frame, and at
   least this fraction change. Fewer changes could all be zingers. */
static const double STEP_FRACTION = 0.05;
/* A zinger covers less than the rest of a window; a beam that has moved covers more, and changes no pixel
   by more than so many times that quantile of the window's changes. */
static const double WINDOW_QUANTILE = 0.75, MAX_COMMON_CHANGE = 2;
/* A pixel that reads less than this fraction of its neighbours has dropped out. */
static const double DROPOUT_FRACTION = 0.1;

typedef struct frame_clipper {
    const rf_frame_stack *stack;
    int64_t sound_count;
    int64_t pair[2]; /* the first two sound frames */
    int64_t blocks;
    double step; /* of the digitiser */
    _Atomic int64_t replaced;
} frame_clipper;

typedef struct block_noise {
    double sigma, level; /* of a block's median pixel */
    double step;         /* of the digitiser */
} block_noise;

static bool is_sound(const rf_frame_stack *stack, int64_t frame) {
    return stack->frames[frame].verdict == RF_FRAME_SOUND;
}

/* Without the frame's drift. NaN if the value is not finite, or the frame is not sound. */
static double without_drift(const rf_frame_stack *stack, int64_t frame, int64_t pixel) {
    const rf_frame_statistics *facts = &stack->frames[frame];
    const float value = rf_frame_values(stack, frame)[pixel] * facts->scale + facts->offset;
    return is_sound(stack, frame) && isfinite(value) ? value : NAN;
}

static void replace(frame_clipper *clipper, int64_t frame, int64_t pixel, double corrected) {
    const rf_frame_statistics *facts = &clipper->stack->frames[frame];
    rf_frame_values(clipper->stack, frame)[pixel] = (float)((corrected - facts->offset) / facts->scale);
    atomic_fetch_add(&clipper->replaced, 1);
}

/* The least change between frames: 1 for counts, 16 for 12 bits stored in 16, and nearly 0 for fractions. */
static double digitiser_step(const rf_frame_stack *stack) {
    double least = INFINITY, repeats = 0, changes = 0;
    for (int64_t frame = 1; frame < stack->count; frame++) {
        if (!is_sound(stack, frame - 1) || !is_sound(stack, frame))
            continue;
        const float *before = rf_frame_values(stack, frame - 1), *after = rf_frame_values(stack, frame);
        for (int64_t i = 0; i < rf_frame_sample_count(stack); i++) {
            const int64_t pixel = rf_frame_sample_pixel(stack, i);
            const double gap = fabs((double)after[pixel] - before[pixel]);
            if (gap == 0) {
                repeats++;
            } else if (gap > 0) {
                changes++;
                least = gap < least ? gap : least;
            }
        }
    }
    const double enough = STEP_FRACTION * (repeats + changes);
    const bool shows = repeats > enough && changes > enough;
    return shows || least < 1 ? least : 1;
}

/* How far a sound value may be from a pixel's level. The variance grows with the level, as photons' does. */
static double outlier_limit(const block_noise *local, double level, double own_sigma) {
    double variance = local->sigma * local->sigma;
    if (level > local->level && local->level > 0)
        variance *= level / local->level;
    if (variance < local->step * level)
        variance = local->step * level;
    if (variance < own_sigma * own_sigma)
        variance = own_sigma * own_sigma;
    return OUTLIER_SIGMAS * sqrt(variance) + OUTLIER_STEPS * local->step;
}

/* A value far from the median is still sound if other frames agree with it, as they do where the beam has
   moved between two sets of flats, or where a pixel switches between two dark currents. */
static bool is_outlier(const rf_frame_stack *stack, int64_t pixel, double value, double median,
                       double limit) {
    if (!(fabs(value - median) > limit))
        return false;
    int agreeing = 0;
    for (int64_t frame = 0; frame < stack->count && agreeing < AGREEING_FRAMES; frame++)
        if (fabs(without_drift(stack, frame, pixel) - value) <= limit)
            agreeing++;
    return agreeing < AGREEING_FRAMES;
}

static void clip_about_median(frame_clipper *clipper, const block_noise *local, int64_t pixel) {
    const rf_frame_stack *stack = clipper->stack;
    const int64_t count = rf_min(stack->count, MEDIAN_FRAMES);
    double values[MEDIAN_FRAMES];
    for (int64_t i = 0; i < count; i++)
        values[i] = without_drift(stack, i * stack->count / count, pixel);
    const double median = rf_quantile(values, count, 0.5);
    for (int64_t i = 0; i < count; i++)
        values[i] = fabs(without_drift(stack, i * stack->count / count, pixel) - median);
    const double limit = outlier_limit(local, median, rf_quantile(values, count, 0.5) / MEDIAN_DEVIATION);

    double sum = 0, kept = 0;
    for (int64_t frame = 0; frame < stack->count; frame++) {
        const double value = without_drift(stack, frame, pixel);
        if (!isnan(value) && !is_outlier(stack, pixel, value, median, limit)) {
            sum += value;
            kept++;
        }
    }
    for (int64_t frame = 0; frame < stack->count; frame++)
        if (is_outlier(stack, pixel, without_drift(stack, frame, pixel), median, limit))
            replace(clipper, frame, pixel, sum / kept);
}

/* Two frames have no median. If they disagree at a pixel and not around it, the brighter holds a zinger,
   unless the dimmer has dropped out. */
static void clip_by_neighbours(frame_clipper *clipper, const block_noise *local, int64_t pixel) {
    const rf_frame_stack *stack = clipper->stack;
    const bool first_is_brighter =
        without_drift(stack, clipper->pair[0], pixel) > without_drift(stack, clipper->pair[1], pixel);
    const int64_t brighter = first_is_brighter ? clipper->pair[0] : clipper->pair[1];
    const int64_t dimmer = first_is_brighter ? clipper->pair[1] : clipper->pair[0];
    const int64_t row = pixel / stack->columns, column = pixel % stack->columns;
    const int64_t last_row = rf_min(row + WINDOW_RADIUS, stack->rows - 1);
    const int64_t last_column = rf_min(column + WINDOW_RADIUS, stack->columns - 1);
    double gaps[WINDOW_PIXELS], levels[WINDOW_PIXELS];
    int64_t count = 0;
    for (int64_t y = rf_max(row - WINDOW_RADIUS, 0); y <= last_row; y++)
        for (int64_t x = rf_max(column - WINDOW_RADIUS, 0); x <= last_column; x++) {
            if (y == row && x == column)
                continue;
            levels[count] = without_drift(stack, dimmer, y * stack->columns + x);
            gaps[count] = without_drift(stack, brighter, y * stack->columns + x) - levels[count];
            count++;
        }
    const double high = without_drift(stack, brighter, pixel), low = without_drift(stack, dimmer, pixel);
    const double common_change = rf_quantile(gaps, count, WINDOW_QUANTILE);
    const double excess = high - low - (common_change > 0 ? MAX_COMMON_CHANGE * common_change : 0);
    const bool isolated = excess > M_SQRT2 * outlier_limit(local, low, 0); /* both values are noisy */
    if (!isolated)
        return;
    const double around = rf_quantile(levels, count, 0.5);
    if (low < DROPOUT_FRACTION * around && fabs(high - around) < around - low)
        replace(clipper, dimmer, pixel, high);
    else
        replace(clipper, brighter, pixel, low);
}

/* Of each pixel in a block, over its values without drift. */
typedef struct block_summary {
    float lowest[AGREEING_FRAMES][BLOCK_PIXELS],
        highest[AGREEING_FRAMES][BLOCK_PIXELS]; /* the extreme first */
    float
        gap_sum[BLOCK_PIXELS]; /* between successive frames, which a slow change of the beam hardly affects */
    int32_t gap_count[BLOCK_PIXELS];
} block_summary;

/* Both give the second number if either is NaN. */
static inline float min_or_second(float a, float b) {
    return a < b ? a : b;
}
static inline float max_or_second(float a, float b) {
    return a > b ? a : b;
}

/* One step of an insertion sort at each end, which ignores NaN. */
static void rank_values(block_summary *restrict summary, const float *restrict values, int64_t length) {
    for (int place = AGREEING_FRAMES - 1; place > 0; place--)
        for (int64_t i = 0; i < length; i++) {
            summary->lowest[place][i] = min_or_second(max_or_second(summary->lowest[place - 1][i], values[i]),
                                                      summary->lowest[place][i]);
            summary->highest[place][i] = max_or_second(
                min_or_second(summary->highest[place - 1][i], values[i]), summary->highest[place][i]);
        }
    for (int64_t i = 0; i < length; i++) {
        summary->lowest[0][i] = min_or_second(values[i], summary->lowest[0][i]);
        summary->highest[0][i] = max_or_second(values[i], summary->highest[0][i]);
    }
}

static void summarise_block(const rf_frame_stack *stack, int64_t first, int64_t length,
                            block_summary *summary) {
    float latest[BLOCK_PIXELS];
    for (int64_t i = 0; i < BLOCK_PIXELS; i++) {
        latest[i] = NAN;
        for (int place = 0; place < AGREEING_FRAMES; place++) {
            summary->lowest[place][i] = INFINITY;
            summary->highest[place][i] = -INFINITY;
        }
        summary->gap_sum[i] = 0;
        summary->gap_count[i] = 0;
    }
    for (int64_t frame = 0; frame < stack->count; frame++) {
        if (!is_sound(stack, frame))
            continue;
        const float *values = rf_frame_values(stack, frame) + first;
        const float scale = stack->frames[frame].scale, offset = stack->frames[frame].offset;
        for (int64_t i = 0; i < length; i++) {
            const float value = values[i] * scale + offset;
            const float gap = fabsf(value - latest[i]);
            summary->gap_sum[i] += rf_finite_or_zero(gap);
            summary->gap_count[i] += isfinite(gap) ? 1 : 0;
            latest[i] = value;
        }
        rank_values(summary, latest, length);
    }
}

static block_noise noise_of_block(const block_summary *summary, int64_t length, double step) {
    double values[BLOCK_PIXELS];
    for (int64_t i = 0; i < length; i++)
        values[i] = summary->gap_count[i] ? (double)summary->gap_sum[i] / summary->gap_count[i] : NAN;
    const double gap = rf_quantile(values, length, 0.5);
    const double sigma = isnan(gap) ? 0 : gap / MEDIAN_GAP;
    for (int64_t i = 0; i < length; i++)
        values[i] = summary->gap_count[i] ? summary->lowest[0][i] : NAN;
    const double level = rf_quantile(values, length, 0.5);
    return (block_noise){.sigma = sigma, .level = level > sigma ? level : sigma, .step = step};
}

/* A quick test that nearly all sound pixels fail: whether an extreme value lacks frames that agree with it.
 */
static bool may_hold_outlier(const block_summary *summary, const block_noise *local, int64_t i) {
    const int last = AGREEING_FRAMES - 1;
    const double limit = outlier_limit(local, summary->lowest[0][i], 0);
    if (summary->highest[0][i] - summary->lowest[0][i] <= limit)
        return false;
    return summary->highest[0][i] - summary->highest[last][i] > limit ||
           summary->lowest[last][i] - summary->lowest[0][i] > limit;
}

static void clip_block(void *argument, int64_t block) {
    frame_clipper *clipper = argument;
    const int64_t pixels = rf_frame_pixels(clipper->stack);
    const int64_t first = block * pixels / clipper->blocks,
                  length = (block + 1) * pixels / clipper->blocks - first;
    block_summary summary;
    summarise_block(clipper->stack, first, length, &summary);
    const block_noise local = noise_of_block(&summary, length, clipper->step);
    for (int64_t i = 0; i < length; i++) {
        if (!may_hold_outlier(&summary, &local, i))
            continue;
        if (clipper->sound_count == 2)
            clip_by_neighbours(clipper, &local, first + i);
        else
            clip_about_median(clipper, &local, first + i);
    }
}

int64_t rf_remove_frame_zingers(rf_pool *pool, const rf_frame_stack *stack) {
    frame_clipper clipper = {.stack = stack,
                             .blocks = rf_ceil_div(rf_frame_pixels(stack), BLOCK_PIXELS),
                             .step = digitiser_step(stack)};
    for (int64_t frame = 0; frame < stack->count; frame++) {
        if (!is_sound(stack, frame))
            continue;
        if (clipper.sound_count < 2)
            clipper.pair[clipper.sound_count] = frame;
        clipper.sound_count++;
    }
    if (clipper.sound_count > 2)
        rf_pool_run(pool, clipper.blocks, clip_block, &clipper);
    /* A pair reads neighbours that other blocks replace, so its blocks keep their order. */
    if (clipper.sound_count == 2)
        for (int64_t block = 0; block < clipper.blocks; block++)
            clip_block(&clipper, block);
    return clipper.replaced;
}
