/* Fourier transforms of real lines, between rows in memory and the blocks of fft.h. A line's even and
   odd samples are the real and imaginary parts of a complex line of half its length. */
#pragma once

#include "numeric/fft.h"

/* One row in memory for each lane. */
typedef struct rf_real_lines {
    float *rows[RF_F_LANES]; /* NULL for a lane that has none */
    int32_t length;          /* the rest of a transform's samples are zeros, or are dropped */
    /* Optional: sample i of a row is multiplied by sample_scales[i] and by the row's own scale. */
    const float *sample_scales;
    float row_scales[RF_F_LANES];
} rf_real_lines;

RF_KERNEL float *rf_real_sample_at(const int32_t *places, float *z, int32_t sample) {
    return z + (2L * places[sample >> 1] + (sample & 1)) * RF_FFT_LINES;
}

/* Moves a square of samples from the rows to the block, or back. It has `count` samples of each row. */
RF_KERNEL void rf_real_move_square(const rf_real_lines *lines, const int32_t *places, float *z, int32_t first,
                                   int count, bool to_rows) {
    const bool scaled = lines->sample_scales != NULL;
    const vf scales = scaled ? vf_load_first(lines->sample_scales + first, count) : vf_set(1);
    vf square[RF_F_LANES];
    RF_UNROLL
    for (int i = 0; i < RF_F_LANES; i++) {
        square[i] = vf_set(0);
        if (to_rows && i < count)
            square[i] = vf_load(rf_real_sample_at(places, z, first + i));
        if (!to_rows && lines->rows[i])
            square[i] = vf_load_first(lines->rows[i] + first, count);
        if (!to_rows && scaled)
            square[i] *= scales * lines->row_scales[i];
    }
    vf_transpose(square);
    RF_UNROLL
    for (int i = 0; i < RF_F_LANES; i++) {
        if (to_rows && scaled)
            square[i] *= scales * lines->row_scales[i];
        if (to_rows && lines->rows[i])
            vf_store_first(lines->rows[i] + first, count, square[i]);
        if (!to_rows && i < count)
            vf_store(rf_real_sample_at(places, z, first + i), square[i]);
    }
}

RF_KERNEL void rf_real_move(const rf_real_lines *lines, const int32_t *places, float *z, bool to_rows) {
    const int32_t rest = lines->length % RF_F_LANES;
    RF_EACH_TURN(square, lines->length / RF_F_LANES) {
        rf_real_move_square(lines, places, z, (int32_t)square * RF_F_LANES, RF_F_LANES, to_rows);
    }
    if (rest)
        rf_real_move_square(lines, places, z, lines->length - rest, rest, to_rows);
}

/* From the complex line's spectrum to the real one's, or the adjoint. It combines frequencies k and size - k.
 */
RF_KERNEL void rf_real_untangle(const rf_fft *fft, float *z, bool adjoint) {
    const float *twiddles = fft->real_twiddles;
    const int64_t size = fft->size;
    RF_EACH_TURN(k, size / 2 + 1) {
        float *low = z + (int64_t)k * RF_FFT_PITCH, *high = z + (size - k) * RF_FFT_PITCH;
        const rf_complex a = rf_complex_load(low), b = rf_conjugate(rf_complex_load(high));
        const rf_complex twiddle = rf_complex_set(twiddles + 2L * k);
        const rf_complex sum = rf_complex_add(a, b);
        const rf_complex odd =
            rf_complex_mul(rf_complex_sub(a, b), adjoint ? rf_conjugate(twiddle) : twiddle);
        rf_complex_store(low, rf_complex_fma(0.5F, sum, odd));
        rf_complex_store(high, rf_complex_of(vf_fma(vf_set(0.5F), sum.re, -odd.re),
                                             vf_fma(vf_set(-0.5F), sum.im, odd.im)));
    }
}

/* X[k] = sum over n of x[n] exp(-2 pi i k n / (2 size)), for k from 0 to size. The block has x up to
 * `length`.
 */
RF_ROUTINE void rf_real_block_forward(const rf_fft *fft, float *z, int32_t length) {
    RF_EACH_TURN(i, 2 * fft->size - length) {
        vf_store(rf_real_sample_at(fft->places, z, length + (int32_t)i), vf_set(0));
    }
    rf_fft_forward(fft, z);
    RF_EACH_TURN(only, 1) {
        rf_complex_store(z + (int64_t)fft->size * RF_FFT_PITCH, rf_complex_load(z));
    }
    rf_real_untangle(fft, z, false);
}

/* x[n] = the real part of the sum over those k of X[k] exp(2 pi i k n / (2 size)). */
RF_ROUTINE void rf_real_block_adjoint(const rf_fft *fft, float *z) {
    RF_EACH_TURN(end, 2) {
        float *value = z + (int64_t)end * fft->size * RF_FFT_PITCH;
        rf_complex_store(value, rf_complex_of(2.0F * vf_load(value), vf_set(0)));
    }
    rf_real_untangle(fft, z, true);
    rf_fft_adjoint(fft, z);
}

/* The same from rows in memory, and back to them. */

RF_ROUTINE void rf_real_fft_forward(const rf_fft *fft, const rf_real_lines *lines, float *z) {
    rf_real_move(lines, fft->places, z, false);
    rf_real_block_forward(fft, z, lines->length);
}

RF_ROUTINE void rf_real_fft_adjoint(const rf_fft *fft, float *z, const rf_real_lines *lines) {
    rf_real_block_adjoint(fft, z);
    rf_real_move(lines, fft->places, z, true);
}

/* With these weights on the frequencies, the adjoint is the inverse. */
RF_INLINE float rf_real_fft_weight(const rf_fft *fft, int64_t k) {
    return (k == 0 || k == fft->size ? 0.5F : 1.0F) / (float)fft->size;
}
