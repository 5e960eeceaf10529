/* Filters lines of samples by a real, even frequency response. Each lane transforms a line of its own. */
#pragma once

#include "numeric/real_fft.h"

/* Sample i of line (j, k) is at j outer_stride + k inner_stride + i stride. One of the last two is 1. */
typedef struct rf_filter_lines {
    const float *in;
    float *out; /* may be `in` */
    int64_t outer, inner, outer_stride, inner_stride, stride;
    int32_t length;
} rf_filter_lines;

typedef struct rf_filter_arguments {
    rf_filter_lines lines;
    rf_fft fft;
    const float *response; /* for each frequency, with the weight of the inverse transform */
    float *scratch;
    int64_t first_line; /* of this batch */
} rf_filter_arguments;

/* Lines that lie side by side are loaded a vector at a time, so a site must not straddle two values of j. */
RF_INLINE int64_t rf_filter_inner_lines(const rf_filter_lines *lines) {
    return lines->stride == 1 ? lines->inner : rf_ceil_div(lines->inner, RF_MAX_FFT_LINES) * RF_MAX_FFT_LINES;
}

/* Moves a site's lines into its block, or out of it. */
RF_KERNEL void rf_filter_move(const rf_filter_arguments *a, int64_t line, float *z, bool to_output) {
    const rf_filter_lines *lines = &a->lines;
    const int64_t inner = rf_filter_inner_lines(lines);
    float *base = to_output ? lines->out : (float *)lines->in;
    if (lines->stride == 1) {
        rf_real_lines rows = {.length = lines->length};
        for (int64_t i = 0; i < RF_F_LANES && line + i < lines->outer * inner; i++)
            rows.rows[i] =
                base + (line + i) / inner * lines->outer_stride + (line + i) % inner * lines->inner_stride;
        rf_real_move(&rows, a->fft.places, z, to_output);
        return;
    }
    const int count = (int)rf_min(rf_max(lines->inner - line % inner, 0), RF_F_LANES);
    float *first = base + line / inner * lines->outer_stride + (count ? line % inner : 0);
    RF_EACH_TURN(i, lines->length) {
        float *sample = rf_real_sample_at(a->fft.places, z, (int32_t)i);
        if (to_output)
            vf_store_first(first + i * lines->stride, count, vf_load(sample));
        else
            vf_store(sample, vf_load_first(first + i * lines->stride, count));
    }
}

/* Over the lines of a batch. */
RF_KERNEL void rf_map_filter(const rf_filter_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const int64_t samples = a->fft.size + 1;
    float *z = rf_line_workplace(rf_fft_lines_at(a->scratch, s.index, samples), samples);
    rf_filter_move(a, a->first_line + s.index, z, false);
    rf_real_block_forward(&a->fft, z, a->lines.length);
    RF_EACH_TURN(k, samples) {
        float *value = z + (int64_t)k * RF_FFT_PITCH;
        rf_complex_store(value, rf_complex_scale(vf_set(a->response[k]), rf_complex_load(value)));
    }
    rf_real_block_adjoint(&a->fft, z);
    rf_filter_move(a, a->first_line + s.index, z, true);
}
