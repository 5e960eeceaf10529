/* Filters lines of an array by FFT, in the back end's memory (see numeric/line_filter.h). */
#pragma once

#include "numeric/line_filter.h"
#include "ops/fft_plan.h"

typedef struct rf_filter {
    int32_t size;    /* of the transform, in real samples. It is even */
    float *response; /* on the host: the caller fills size / 2 + 1 values, for 0 to 1/2 cycles a sample */
    int64_t scratch_bytes; /* that rf_filter_apply needs in the back end's memory */

    rf_fft_plan plan;
    float *backend_response;
    int64_t batch_lines;
} rf_filter;

/* The transform has at least `length` samples; lines that are shorter are padded with zeros. `lines` is about
   the most that a call will filter. */
void rf_filter_lay_out(rf_filter *filter, const rf_context *context, int64_t length, int64_t lines,
                       rf_arena *host, rf_arena *arena);

/* Copies the response to the back end, and overwrites the host's. */
void rf_filter_upload(const rf_context *context, const rf_filter *filter);

/* Rows that follow each other, to be filtered in place. */
static inline rf_filter_lines rf_dense_rows(float *rows, int64_t count, int64_t length) {
    return (rf_filter_lines){.in = rows,
                             .out = rows,
                             .outer = 1,
                             .inner = count,
                             .inner_stride = length,
                             .stride = 1,
                             .length = (int32_t)length};
}

void rf_filter_apply(const rf_context *context, const rf_filter *filter, rf_filter_lines lines,
                     void *scratch);
