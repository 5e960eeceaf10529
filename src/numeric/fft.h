/* Filters lines of samples by a real, even frequency response, through a radix-2 FFT. Each lane transforms
   two lines of its own, as one complex line, so the order of operations is the same for any width. The
   forward transform leaves the frequencies in bit-reversed order, and the inverse takes them so. */
#pragma once

#include "numeric/site.h"

enum { RF_FFT_BLOCK = 16 }; /* pairs of lines that lie side by side in the scratch space */

typedef struct rf_filter_arguments {
    const float *in, *scale; /* `scale` is optional: it multiplies what is read, and what is written */
    float *out;
    bool accumulate;
    /* Sample i of line (j, k) is at j outer_stride + k inner_stride + i stride. The rounding of a pair mixes,
       so pairs keep to one j, and any range of j can be filtered apart. */
    int64_t outer, inner, outer_stride, inner_stride, stride;
    int64_t first_pair;
    int32_t length, size; /* of a line, and of the transform: a power of two */
    const float *table; /* the response in bit-reversed order, then the cosine and sine of 2 pi i / size, i <
                           size / 2 */
    float *scratch;
} rf_filter_arguments;

/* `z` holds the real parts of a sample for a block, then the imaginary parts. */
RF_KERNEL void rf_fft_stage(float *z, int32_t size, int32_t half, const float *circle, bool inverse) {
    const int64_t pitch = 2L * RF_FFT_BLOCK, turn = size / half;
    for (int64_t start = 0; start < size; start += 2L * half)
        for (int64_t j = 0; j < half; j++) {
            float *p = z + (start + j) * pitch, *q = p + half * pitch;
            const vf c = vf_set(circle[j * turn]), s = vf_set(circle[j * turn + 1]);
            const vf ar = vf_load(p), ai = vf_load(p + RF_FFT_BLOCK), br = vf_load(q),
                     bi = vf_load(q + RF_FFT_BLOCK);
            const vf tr = inverse ? vf_fma(br, c, -(bi * s)) : ar - br,
                     ti = inverse ? vf_fma(bi, c, br * s) : ai - bi;
            vf_store(p, ar + (inverse ? tr : br));
            vf_store(p + RF_FFT_BLOCK, ai + (inverse ? ti : bi));
            vf_store(q, inverse ? ar - tr : vf_fma(tr, c, ti * s));
            vf_store(q + RF_FFT_BLOCK, inverse ? ai - ti : vf_fma(ti, c, -(tr * s)));
        }
}

/* Moves the lines of a site into the scratch space, or back. */
RF_KERNEL void rf_filter_move(const rf_filter_arguments *a, rf_site s, float *z, bool back) {
    int64_t start[2 * RF_F_LANES] = {0};
    int places[2 * RF_F_LANES] = {0}, lines = 0;
    const int64_t pairs = (a->inner + 1) / 2;
    for (int j = 0; j < 2 * s.count; j++) {
        const int64_t pair = a->first_pair + s.column + j / 2, k = pair % pairs * 2 + j % 2;
        start[lines] = pair / pairs * a->outer_stride + k * a->inner_stride;
        places[lines] = j % 2 * RF_FFT_BLOCK + j / 2;
        lines += k < a->inner;
    }
    for (int64_t i = 0; i < a->length; i++, z += 2L * RF_FFT_BLOCK)
        for (int j = 0; j < lines; j++) {
            const int64_t at = start[j] + i * a->stride;
            const float scale = a->scale ? a->scale[at] : 1;
            float *own = z + places[j];
            if (back)
                a->out[at] = a->accumulate ? a->out[at] + scale * *own : scale * *own;
            else
                *own = scale * a->in[at];
        }
}

RF_KERNEL void rf_map_filter(const rf_filter_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const int64_t lane = s.column % RF_FFT_BLOCK, halves = 2L * a->size;
    float *z = a->scratch + (s.column - lane) * halves + lane;
    for (int64_t i = 0; i < halves; i++)
        vf_store(z + i * RF_FFT_BLOCK, vf_set(0));
    rf_filter_move(a, s, z, false);
    for (int32_t half = a->size / 2; half > 0; half /= 2)
        rf_fft_stage(z, a->size, half, a->table + a->size, false);
    for (int64_t i = 0; i < halves; i++)
        vf_store(z + i * RF_FFT_BLOCK, vf_load(z + i * RF_FFT_BLOCK) * a->table[i / 2]);
    for (int32_t half = 1; half < a->size; half *= 2)
        rf_fft_stage(z, a->size, half, a->table + a->size, true);
    rf_filter_move(a, s, z, true);
}
