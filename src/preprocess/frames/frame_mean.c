/* Averages a stack of flats or darks. Each pixel is summed in the order of the frames, on any count of
 * threads. */
#include "preprocess/frames/frame_stack.h"

#include <math.h>

/* The pixels of one task, whose sums stay in the cache. */
enum { BLOCK_PIXELS = 1024 };

static void mean_of_block(void *argument, int64_t block) {
    const rf_frame_stack *stack = argument;
    const int64_t first = block * BLOCK_PIXELS;
    const int64_t length = rf_min(rf_frame_pixels(stack) - first, BLOCK_PIXELS);
    double sum[BLOCK_PIXELS] = {0};
    int32_t finite[BLOCK_PIXELS] = {0};
    for (int64_t frame = 0; frame < stack->count; frame++) {
        if (stack->frames[frame].verdict != RF_FRAME_SOUND)
            continue;
        const float *values = rf_frame_values(stack, frame) + first;
        for (int64_t i = 0; i < length; i++) {
            sum[i] += rf_finite_or_zero(values[i]);
            finite[i] += isfinite(values[i]) ? 1 : 0;
        }
    }
    for (int64_t i = 0; i < length; i++)
        stack->values[first + i] = finite[i] > 0 ? (float)(sum[i] / finite[i]) : NAN;
}

void rf_mean_frames(rf_pool *pool, const rf_frame_stack *stack) {
    rf_frame_stack argument = *stack;
    rf_pool_run(pool, rf_ceil_div(rf_frame_pixels(stack), BLOCK_PIXELS), mean_of_block, &argument);
}
