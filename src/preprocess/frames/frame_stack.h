/* Repeated exposures of one scene, flats or darks, which become one frame. The result is the plain mean, bit
   for bit, unless a whole frame or a single value is far outside the noise. No unit is assumed. */
#pragma once

#include "base/pool.h"
#include "base/size.h"

#include <string.h>

typedef enum rf_frame_verdict { RF_FRAME_SOUND, RF_FRAME_TOO_BRIGHT, RF_FRAME_TOO_DIM } rf_frame_verdict;

typedef struct rf_frame_statistics {
    double level, spread; /* the trimmed mean and the Winsorised standard deviation of some pixels */
    double level_error;   /* the level's standard error */
    rf_frame_verdict verdict;
    float scale, offset; /* value * scale + offset takes out the frame's drift in level */
} rf_frame_statistics;

typedef struct rf_frame_stack {
    float *values;
    int64_t count, rows, columns; /* a scan without such frames has a count of 0 */
    rf_frame_statistics *frames;  /* space for `count` */
    double *scratch;              /* the same */
} rf_frame_stack;

static inline int64_t rf_frame_pixels(const rf_frame_stack *stack) {
    return stack->rows * stack->columns;
}

static inline float *rf_frame_values(const rf_frame_stack *stack, int64_t frame) {
    return stack->values + frame * rf_frame_pixels(stack);
}

/* On the bits, because compilers do not vectorise a floating-point choice that might raise an exception. */
static inline float rf_finite_or_zero(float value) {
    const uint32_t exponent = 0x7F800000;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits &= 0U - ((bits & exponent) != exponent);
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* A whole frame is measured at no more than so many pixels, which give its level to 2% of one pixel's noise.
 */
enum { RF_FRAME_SAMPLES = 4096 };

static inline int64_t rf_frame_sample_count(const rf_frame_stack *stack) {
    return rf_min(rf_frame_pixels(stack), RF_FRAME_SAMPLES);
}

/* One pixel from each of equal spans. Knuth's multiplicative hash keeps them from lining up in columns. */
static inline int64_t rf_frame_sample_pixel(const rf_frame_stack *stack, int64_t sample) {
    const int64_t pixels = rf_frame_pixels(stack), samples = rf_frame_sample_count(stack);
    const int64_t hash = (uint32_t)(sample * 2654435761);
    return sample * pixels / samples + (hash * (pixels / samples) >> 32);
}

/* frame_levels.c: measures each frame of both stacks, and marks those to leave out. At least one frame of
 * each stays. */
void rf_check_frame_levels(const rf_frame_stack *flats, const rf_frame_stack *darks);

/* frame_zingers.c: replaces each outlying value of the sound frames by what the others predict. Returns their
 * count. */
int64_t rf_remove_frame_zingers(rf_pool *pool, const rf_frame_stack *stack);

/* frame_mean.c: overwrites the first frame with each pixel's mean over its finite values in the sound frames,
   or with NaN if it has none. */
void rf_mean_frames(rf_pool *pool, const rf_frame_stack *stack);
