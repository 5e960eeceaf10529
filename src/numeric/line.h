/* How a kernel works on a whole line of complex samples, such as that of a Fourier transform. On a CPU each
   lane has a line of its own, and a loop over the samples is a plain one. On a GPU, RF_LINE_THREADS threads
   share a line: they divide the turns of each loop, and wait for each other after it. */
#pragma once

#include "numeric/site.h"

/* A block holds lines side by side: for each sample their real parts, and then their imaginary parts. Counts
   of lines are padded to a multiple of RF_MAX_FFT_LINES, so that the sizes are the same for any width. */
enum { RF_MAX_FFT_LINES = 16, RF_FFT_LINES = RF_F_LANES, RF_FFT_PITCH = 2 * RF_FFT_LINES };

/* A GPU's block of 256 threads takes a pair of lines, unless the kernel's file says otherwise. */
#ifndef RF_LINE_THREADS
#define RF_LINE_THREADS 128
#endif

/* RF_EACH_TURN(i, count) is a loop whose turns do not depend on each other. All lines of a GPU's block must
   reach the same loops, though with any counts. The C build of the GPU's kernels runs it backwards. */
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#if defined(__CUDACC__)
#define RF_EACH_TURN(i, count)                          \
    for (int once = 1; once; once = 0, __syncthreads()) \
        for (int32_t i = (int32_t)(threadIdx.x % RF_LINE_THREADS); i < (count); i += RF_LINE_THREADS)
#elif defined(RF_FOR_DEVICE)
#define RF_EACH_TURN(i, count) for (int64_t i = (int64_t)(count)-1; i >= 0; i--)
#else
#define RF_EACH_TURN(i, count) for (int64_t i = 0, turns = (count); i < turns; i++)
#endif
// NOLINTEND(bugprone-macro-parentheses)

/* The first sample of a site's lines, among blocks of so many samples. */
RF_KERNEL float *rf_fft_lines_at(float *blocks, int64_t line, int64_t samples) {
    return blocks + line / RF_FFT_LINES * samples * RF_FFT_PITCH + line % RF_FFT_LINES;
}

/* Where to work on a line of so many samples: in a GPU's shared memory if it fits, and otherwise at `home`.
 */
RF_KERNEL float *rf_line_workplace(float *home, int64_t samples) {
#ifdef __CUDACC__
    enum { SHARED_SAMPLES = 6144 / (256 / RF_LINE_THREADS) }; /* the 48 KB that every GPU allows a block */
    __shared__ float shared[256 / RF_LINE_THREADS][RF_FFT_PITCH * SHARED_SAMPLES];
    if (samples <= SHARED_SAMPLES)
        return shared[threadIdx.x / RF_LINE_THREADS];
#endif
    (void)samples;
    return home;
}

RF_KERNEL void rf_line_clear(float *z, int64_t samples) {
    RF_EACH_TURN(i, 2 * samples) {
        vf_store(z + (int64_t)i * RF_FFT_LINES, vf_set(0));
    }
}

/* Between a line's home and its workplace. */
RF_KERNEL void rf_line_copy(float *to, const float *from, int64_t samples) {
    RF_EACH_TURN(i, to == from ? 0 : RF_FFT_PITCH * samples) {
        to[i] = from[i];
    }
}
