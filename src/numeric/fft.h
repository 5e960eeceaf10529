/* Fast Fourier transforms of many lines at once, for lengths with the prime factors 2, 3 and 5. Each lane
   has a line of its own, so the order of operations is the same for any vector width, and no line affects
   another.

   The transforms work in place. Frequencies are always in their natural order, and positions in the
   digit-reversed order of rf_fft.places: the forward transform decimates in time, and its adjoint in
   frequency (Van Loan, Computational Frameworks for the Fast Fourier Transform, 1992). Neither is scaled. */
#pragma once

#include "numeric/line.h"

enum { RF_MAX_FFT_PASSES = 20, RF_MAX_RADIX = 8 };
/* A CPU runs the short passes on so many samples at a time, which stay in its L1 cache. */
#ifdef RF_FOR_DEVICE
enum { RF_FFT_CACHED_SAMPLES = INT32_MAX };
#else
enum { RF_FFT_CACHED_SAMPLES = 4096 / RF_FFT_PITCH };
#endif

/* ops/fft_plan.h makes one. */
typedef struct rf_fft {
    int32_t size; /* in complex samples. A real line has twice as many, and size + 1 frequencies */
    int32_t passes;
    uint8_t radices[RF_MAX_FFT_PASSES];
    /* Complex. For each pass, exp(-2 pi i k q / (span radix)) for k < span and 0 < q < radix, where the span
       is the product of the earlier radices. */
    const float *twiddles;
    const float *real_twiddles; /* complex: -i exp(-pi i k / size) / 2 for k <= size / 2 */
    const int32_t *places;      /* where each position lies in a block */
} rf_fft;

typedef struct rf_complex {
    vf re, im;
} rf_complex;

RF_KERNEL rf_complex rf_complex_of(vf re, vf im) {
    return (rf_complex){.re = re, .im = im};
}
RF_KERNEL rf_complex rf_complex_load(const float *from) {
    return rf_complex_of(vf_load(from), vf_load(from + RF_FFT_LINES));
}
RF_KERNEL void rf_complex_store(float *to, rf_complex x) {
    vf_store(to, x.re);
    vf_store(to + RF_FFT_LINES, x.im);
}
RF_KERNEL rf_complex rf_complex_set(const float *number) {
    return rf_complex_of(vf_set(number[0]), vf_set(number[1]));
}
RF_KERNEL rf_complex rf_conjugate(rf_complex x) {
    return rf_complex_of(x.re, -x.im);
}
RF_KERNEL rf_complex rf_complex_add(rf_complex a, rf_complex b) {
    return rf_complex_of(a.re + b.re, a.im + b.im);
}
RF_KERNEL rf_complex rf_complex_sub(rf_complex a, rf_complex b) {
    return rf_complex_of(a.re - b.re, a.im - b.im);
}
RF_KERNEL rf_complex rf_complex_mul(rf_complex a, rf_complex b) {
    return rf_complex_of(vf_fma(a.re, b.re, -(a.im * b.im)), vf_fma(a.re, b.im, a.im * b.re));
}
RF_KERNEL rf_complex rf_complex_scale(vf factor, rf_complex x) {
    return rf_complex_of(factor * x.re, factor * x.im);
}
/* factor x + y */
RF_KERNEL rf_complex rf_complex_fma(float factor, rf_complex x, rf_complex y) {
    return rf_complex_of(vf_fma(vf_set(factor), x.re, y.re), vf_fma(vf_set(factor), x.im, y.im));
}
RF_KERNEL rf_complex rf_times_minus_i(rf_complex x) {
    return rf_complex_of(x.im, -x.re);
}

/* Discrete Fourier transforms of a few numbers, in place. */

RF_KERNEL void rf_dft_2(rf_complex *x) {
    const rf_complex sum = rf_complex_add(x[0], x[1]);
    x[1] = rf_complex_sub(x[0], x[1]);
    x[0] = sum;
}

RF_KERNEL void rf_dft_3(rf_complex *x) {
    const float sin_60 = 0.866025404F;
    const rf_complex sum = rf_complex_add(x[1], x[2]), odd = rf_times_minus_i(rf_complex_sub(x[1], x[2]));
    const rf_complex even = rf_complex_fma(-0.5F, sum, x[0]);
    x[0] = rf_complex_add(x[0], sum);
    x[1] = rf_complex_fma(sin_60, odd, even);
    x[2] = rf_complex_fma(-sin_60, odd, even);
}

RF_KERNEL void rf_dft_4(rf_complex *x) {
    const rf_complex a = rf_complex_add(x[0], x[2]), b = rf_complex_sub(x[0], x[2]);
    const rf_complex c = rf_complex_add(x[1], x[3]), d = rf_times_minus_i(rf_complex_sub(x[1], x[3]));
    x[0] = rf_complex_add(a, c);
    x[1] = rf_complex_add(b, d);
    x[2] = rf_complex_sub(a, c);
    x[3] = rf_complex_sub(b, d);
}

RF_KERNEL void rf_dft_5(rf_complex *x) {
    const float cos_72 = 0.309016994F, cos_144 = -0.809016994F, sin_72 = 0.951056516F;
    const float sin_144_over_sin_72 = 0.618033989F;
    const rf_complex outer = rf_complex_add(x[1], x[4]), inner = rf_complex_add(x[2], x[3]);
    const rf_complex outer_odd = rf_complex_sub(x[1], x[4]), inner_odd = rf_complex_sub(x[2], x[3]);
    const rf_complex even_1 = rf_complex_fma(cos_144, inner, rf_complex_fma(cos_72, outer, x[0]));
    const rf_complex even_2 = rf_complex_fma(cos_72, inner, rf_complex_fma(cos_144, outer, x[0]));
    const rf_complex odd_1 = rf_times_minus_i(rf_complex_fma(sin_144_over_sin_72, inner_odd, outer_odd));
    const rf_complex odd_3 = rf_times_minus_i(rf_complex_fma(-sin_144_over_sin_72, outer_odd, inner_odd));
    x[0] = rf_complex_add(x[0], rf_complex_add(outer, inner));
    x[1] = rf_complex_fma(sin_72, odd_1, even_1);
    x[2] = rf_complex_fma(-sin_72, odd_3, even_2);
    x[3] = rf_complex_fma(sin_72, odd_3, even_2);
    x[4] = rf_complex_fma(-sin_72, odd_1, even_1);
}

RF_KERNEL void rf_dft_8(rf_complex *x) {
    const float cos_45 = 0.707106781F;
    rf_complex even[4] = {x[0], x[2], x[4], x[6]}, odd[4] = {x[1], x[3], x[5], x[7]};
    rf_dft_4(even);
    rf_dft_4(odd);
    const rf_complex odd_1 = rf_complex_add(rf_times_minus_i(odd[1]), odd[1]);
    const rf_complex odd_2 = rf_times_minus_i(odd[2]);
    const rf_complex odd_3 = rf_complex_sub(rf_times_minus_i(odd[3]), odd[3]);
    x[0] = rf_complex_add(even[0], odd[0]);
    x[4] = rf_complex_sub(even[0], odd[0]);
    x[1] = rf_complex_fma(cos_45, odd_1, even[1]);
    x[5] = rf_complex_fma(-cos_45, odd_1, even[1]);
    x[2] = rf_complex_add(even[2], odd_2);
    x[6] = rf_complex_sub(even[2], odd_2);
    x[3] = rf_complex_fma(cos_45, odd_3, even[3]);
    x[7] = rf_complex_fma(-cos_45, odd_3, even[3]);
}

RF_KERNEL void rf_dft(rf_complex *x, int radix) {
    switch (radix) {
    case 2: rf_dft_2(x); break;
    case 3: rf_dft_3(x); break;
    case 4: rf_dft_4(x); break;
    case 5: rf_dft_5(x); break;
    default: rf_dft_8(x);
    }
}

RF_KERNEL void rf_fft_twiddle(rf_complex *x, int radix, const float *twiddles) {
    RF_UNROLL
    for (int q = 1; q < radix; q++)
        x[q] = rf_complex_mul(x[q], rf_complex_set(twiddles + 2L * (q - 1)));
}

/* Butterfly k of those that start at the sample `start`. Exchanging the real and imaginary parts turns its
   transpose into its adjoint. */
RF_KERNEL void rf_fft_butterfly(float *z, int64_t start, int64_t k, int radix, int64_t span,
                                const float *twiddles, bool adjoint) {
    const int re = adjoint ? RF_FFT_LINES : 0, im = RF_FFT_LINES - re;
    const int64_t stride = span * RF_FFT_PITCH;
    float *at = z + (start + k) * RF_FFT_PITCH;
    rf_complex x[RF_MAX_RADIX];
    RF_UNROLL
    for (int q = 0; q < radix; q++)
        x[q] = rf_complex_of(vf_load(at + q * stride + re), vf_load(at + q * stride + im));
    if (k > 0 && !adjoint)
        rf_fft_twiddle(x, radix, twiddles + 2 * k * (radix - 1));
    rf_dft(x, radix);
    if (k > 0 && adjoint)
        rf_fft_twiddle(x, radix, twiddles + 2 * k * (radix - 1));
    RF_UNROLL
    for (int q = 0; q < radix; q++) {
        vf_store(at + q * stride + re, x[q].re);
        vf_store(at + q * stride + im, x[q].im);
    }
}

/* One pass over some samples. A CPU's two loops spare it a division. */
RF_KERNEL void rf_fft_butterflies_of(float *z, int64_t samples, int radix, int64_t span,
                                     const float *twiddles, bool adjoint) {
#ifdef RF_FOR_DEVICE
    RF_EACH_TURN(i, (int32_t)samples / radix) {
        const uint32_t k = (uint32_t)i % (uint32_t)span;
        rf_fft_butterfly(z, (int64_t)((uint32_t)i - k) * radix, k, radix, span, twiddles, adjoint);
    }
#else
    for (int64_t start = 0; start < samples; start += span * radix)
        for (int64_t k = 0; k < span; k++)
            rf_fft_butterfly(z, start, k, radix, span, twiddles, adjoint);
#endif
}

/* Runs some of the passes on each part of `samples`; the adjoint takes them backwards. */
RF_KERNEL void rf_fft_passes(const rf_fft *fft, float *z, int first, int end, int64_t samples, bool adjoint) {
    for (int i = first; i < end; i++) {
        const int pass = adjoint ? first + end - 1 - i : i;
        int64_t span = 1;
        for (int earlier = 0; earlier < pass; earlier++)
            span *= fft->radices[earlier];
        /* The earlier passes have span - 1 twiddle factors together. */
        const float *twiddles = fft->twiddles + 2 * (span - 1);
        switch (fft->radices[pass]) {
        case 2: rf_fft_butterflies_of(z, samples, 2, span, twiddles, adjoint); break;
        case 3: rf_fft_butterflies_of(z, samples, 3, span, twiddles, adjoint); break;
        case 4: rf_fft_butterflies_of(z, samples, 4, span, twiddles, adjoint); break;
        case 5: rf_fft_butterflies_of(z, samples, 5, span, twiddles, adjoint); break;
        default: rf_fft_butterflies_of(z, samples, 8, span, twiddles, adjoint);
        }
    }
}

RF_ROUTINE void rf_fft_forward_passes(const rf_fft *fft, float *z, int first, int end, int64_t samples) {
    rf_fft_passes(fft, z, first, end, samples, false);
}

RF_ROUTINE void rf_fft_adjoint_passes(const rf_fft *fft, float *z, int first, int end, int64_t samples) {
    rf_fft_passes(fft, z, first, end, samples, true);
}

/* The count of the first passes that stay within the cache, and the samples that they combine. */
RF_KERNEL int rf_fft_short_passes(const rf_fft *fft, int64_t *samples) {
    int passes = 0;
    for (*samples = 1; passes < fft->passes && *samples * fft->radices[passes] <= RF_FFT_CACHED_SAMPLES;
         passes++)
        *samples *= fft->radices[passes];
    return passes;
}

/* Z[k] = sum over n of z[n] exp(-2 pi i k n / size). */
RF_KERNEL void rf_fft_forward(const rf_fft *fft, float *z) {
    int64_t samples;
    const int passes = rf_fft_short_passes(fft, &samples);
    for (int64_t first = 0; first < fft->size; first += samples)
        rf_fft_forward_passes(fft, z + first * RF_FFT_PITCH, 0, passes, samples);
    rf_fft_forward_passes(fft, z, passes, fft->passes, fft->size);
}

/* z[n] = sum over k of Z[k] exp(2 pi i k n / size). */
RF_KERNEL void rf_fft_adjoint(const rf_fft *fft, float *z) {
    int64_t samples;
    const int passes = rf_fft_short_passes(fft, &samples);
    rf_fft_adjoint_passes(fft, z, passes, fft->passes, fft->size);
    for (int64_t first = 0; first < fft->size; first += samples)
        rf_fft_adjoint_passes(fft, z + first * RF_FFT_PITCH, 0, passes, samples);
}
