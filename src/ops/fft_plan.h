/* The tables of a Fourier transform (numeric/fft.h), and how kernels are run on its lines. */
#pragma once

#include "backend/memory.h"
#include "base/alloc.h"
#include "numeric/fft.h"

typedef struct rf_fft_plan {
    rf_fft fft; /* its tables are in the back end's memory */
    float *host_twiddles;
    int32_t *host_places;
} rf_fft_plan;

/* The smallest size that a transform can have, from `least` on. */
int64_t rf_fft_size(int64_t least);

/* `size` comes from rf_fft_size. */
void rf_fft_plan_lay_out(rf_fft_plan *plan, int64_t size, rf_arena *host, rf_arena *arena);

/* Fills the tables. The complex sample at `origin` counts as position 0, and those before it wrap round. */
void rf_fft_plan_make(const rf_context *context, const rf_fft_plan *plan, int64_t origin);

static inline int64_t rf_padded_lines(int64_t lines) {
    return rf_ceil_div(lines, RF_MAX_FFT_LINES) * RF_MAX_FFT_LINES;
}

/* How many lines of so many complex samples keep the context busy. */
int64_t rf_lines_to_fill(const rf_context *context, int64_t size);

/* Runs a map kernel on a padded count of lines. A site's index is its first line, and every site is full. */
void rf_map_lines(const rf_context *context, rf_map map, const void *arguments, int64_t lines);
