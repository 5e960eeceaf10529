/* What one core of this machine can do, with the kernels' own lane functions, as a library for
   bench/limits.py. Each call does `count` items, and returns a number so that the work cannot be left out. */
#include "numeric/lane.h"

#include <pthread.h>
#include <stdatomic.h>

float multiply_add(const float *data, int64_t floats, int64_t count);
float load(const float *data, int64_t floats, int64_t count);
float gather(const float *data, int64_t floats, int64_t count);

int pass_line(int64_t count);

enum { CHAINS = 12, PATTERN = 1024 };

static float total(const vf *sums, int count) {
    float lanes[RF_F_LANES], sum = 0;
    for (int n = 0; n < count; n++) {
        vf_store(lanes, sums[n]);
        sum += lanes[0] + lanes[RF_F_LANES - 1];
    }
    return sum;
}

float multiply_add(const float *data, int64_t floats, int64_t count) {
    (void)floats;
    const vf factor = vf_load(data);
    vf sums[CHAINS];
    for (int n = 0; n < CHAINS; n++)
        sums[n] = vf_set((float)n);
    for (int64_t i = 0; i < count; i += (int64_t)CHAINS * RF_F_LANES) {
        RF_UNROLL
        for (int n = 0; n < CHAINS; n++)
            sums[n] = vf_fma(factor, factor, sums[n]);
    }
    return total(sums, CHAINS);
}

/* Floats in order. `floats` is a power of two. */
float load(const float *data, int64_t floats, int64_t count) {
    vf sums[8] = {0};
    for (int64_t i = 0; i < count; i += 8L * RF_F_LANES) {
        RF_UNROLL
        for (int64_t n = 0; n < 8; n++)
            sums[n] += vf_load(data + (i & (floats - 1)) + n * RF_F_LANES);
    }
    return total(sums, 8);
}

/* Four corners for each lane, at scattered places 8 bytes apart, as the projectors fetch them. */
float gather(const float *data, int64_t floats, int64_t count) {
    int32_t offsets[PATTERN];
    for (uint32_t i = 0; i < PATTERN; i++)
        offsets[i] = (int32_t)((i * 2654435761U >> 8) % (uint32_t)(floats / 2) / 2 * 2);
    vf sums[4] = {0}, corner[4];
    for (int64_t i = 0; i < count; i += RF_F_LANES) {
        vf_load_quads(data + (i / PATTERN * 7918 & (floats / 2 - 8)), offsets + (i & (PATTERN - 1)), corner);
        RF_UNROLL
        for (int n = 0; n < 4; n++)
            sums[n] += corner[n];
    }
    return total(sums, 4);
}

static _Atomic int64_t passes_left;

static void *take_turns(void *odd) {
    for (int64_t left = passes_left; left > 0; left = passes_left)
        if (left % 2 == (odd != NULL))
            passes_left = left - 1;
    return NULL;
}

/* Two threads hand a cache line to and fro. */
int pass_line(int64_t count) {
    pthread_t other;
    passes_left = count;
    if (pthread_create(&other, NULL, take_turns, &other) != 0)
        return 1;
    take_turns(NULL);
    return pthread_join(other, NULL);
}
