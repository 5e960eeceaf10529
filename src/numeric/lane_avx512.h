/* AVX-512 F, DQ, BW and VL. Include lane.h, not this. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

#define RF_LANE_NAME "avx512"
#define RF_LANE_SYMBOL(name) name##_avx512
enum { RF_F_LANES = 16, RF_D_LANES = 8 };

typedef float vf __attribute__((vector_size(64)));
typedef double vd __attribute__((vector_size(64)));
typedef int32_t vi __attribute__((vector_size(64)));
typedef uint64_t vl __attribute__((vector_size(64)));
typedef __mmask16 mf;
typedef __mmask8 md;

RF_KERNEL vf vf_set(float x) {
    return _mm512_set1_ps(x);
}
RF_KERNEL vf vf_fma(vf a, vf b, vf c) {
    return _mm512_fmadd_ps(a, b, c);
}
/* x86 defines these as compare-and-select. */
RF_KERNEL vf vf_min(vf a, vf b) {
    return _mm512_min_ps(a, b);
}
RF_KERNEL vf vf_max(vf a, vf b) {
    return _mm512_max_ps(a, b);
}
RF_KERNEL mf vf_lt(vf a, vf b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
}
RF_KERNEL mf vf_eq(vf a, vf b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}
RF_KERNEL vf vf_select(mf m, vf yes, vf no) {
    return _mm512_mask_blend_ps(m, no, yes);
}
RF_KERNEL vi vf_truncate(vf x) {
    return (vi)_mm512_cvttps_epi32(x);
}
RF_KERNEL vf vf_fraction(vf x) {
    return _mm512_reduce_ps(x, _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC);
}

RF_KERNEL vf load_four_quads(const float *base, const int32_t *offsets) {
    const __m256 low = _mm256_loadu2_m128(base + offsets[4], base + offsets[0]);
    const __m256 high = _mm256_loadu2_m128(base + offsets[12], base + offsets[8]);
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}

/* Transposes each square of four neighbouring lanes of the four vectors. */
RF_KERNEL void transpose_quads(vf a, vf b, vf c, vf d, vf out[4]) {
    const vf ab_low = _mm512_shuffle_ps(a, b, 0x44), ab_high = _mm512_shuffle_ps(a, b, 0xEE);
    const vf cd_low = _mm512_shuffle_ps(c, d, 0x44), cd_high = _mm512_shuffle_ps(c, d, 0xEE);
    out[0] = _mm512_shuffle_ps(ab_low, cd_low, 0x88);
    out[1] = _mm512_shuffle_ps(ab_low, cd_low, 0xDD);
    out[2] = _mm512_shuffle_ps(ab_high, cd_high, 0x88);
    out[3] = _mm512_shuffle_ps(ab_high, cd_high, 0xDD);
}

RF_KERNEL void vf_load_quads(const float *base, const int32_t *offsets, vf out[4]) {
    transpose_quads(load_four_quads(base, offsets), load_four_quads(base, offsets + 1),
                    load_four_quads(base, offsets + 2), load_four_quads(base, offsets + 3), out);
}

RF_KERNEL void vi_store_quads(int32_t *to, const vi in[4]) {
    const __m512i a = _mm512_unpacklo_epi32((__m512i)in[0], (__m512i)in[1]),
                  b = _mm512_unpacklo_epi32((__m512i)in[2], (__m512i)in[3]);
    const __m512i c = _mm512_unpackhi_epi32((__m512i)in[0], (__m512i)in[1]),
                  d = _mm512_unpackhi_epi32((__m512i)in[2], (__m512i)in[3]);
    const __m512i out[4] = {_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b),
                            _mm512_unpacklo_epi64(c, d), _mm512_unpackhi_epi64(c, d)};
    for (int j = 0; j < 4; j++)
        _mm512_storeu_si512((__m512i *)to + j, out[j]);
}

RF_KERNEL void vf_store_pairs(float *to, vf a, vf b) {
    const vi order = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    _mm512_storeu_ps(to, _mm512_permutex2var_ps(a, (__m512i)order, b));
    _mm512_storeu_ps(to + 16, _mm512_permutex2var_ps(a, (__m512i)(order + 8), b));
}

RF_KERNEL void vf_load_pairs(const float *from, vf *a, vf *b) {
    const vi even = {0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
    const vf low = _mm512_loadu_ps(from), high = _mm512_loadu_ps(from + 16);
    *a = _mm512_permutex2var_ps(low, (__m512i)even, high);
    *b = _mm512_permutex2var_ps(low, (__m512i)(even + 1), high);
}

RF_KERNEL void vf_transpose(vf *x) {
    vf quads[16];
    RF_UNROLL
    for (int i = 0; i < 16; i += 4)
        transpose_quads(x[i], x[i + 1], x[i + 2], x[i + 3], quads + i);
    RF_UNROLL
    for (int i = 0; i < 4; i++) {
        const vf ab_low = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0x44);
        const vf ab_high = _mm512_shuffle_f32x4(quads[i], quads[i + 4], 0xEE);
        const vf cd_low = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0x44);
        const vf cd_high = _mm512_shuffle_f32x4(quads[i + 8], quads[i + 12], 0xEE);
        x[i] = _mm512_shuffle_f32x4(ab_low, cd_low, 0x88);
        x[i + 4] = _mm512_shuffle_f32x4(ab_low, cd_low, 0xDD);
        x[i + 8] = _mm512_shuffle_f32x4(ab_high, cd_high, 0x88);
        x[i + 12] = _mm512_shuffle_f32x4(ab_high, cd_high, 0xDD);
    }
}

RF_KERNEL vd vd_set(double x) {
    return _mm512_set1_pd(x);
}
RF_KERNEL vd vd_fma(vd a, vd b, vd c) {
    return _mm512_fmadd_pd(a, b, c);
}
RF_KERNEL vd vd_sqrt(vd x) {
    return _mm512_sqrt_pd(x);
}
RF_KERNEL vd vd_floor(vd x) {
    return _mm512_floor_pd(x);
}
RF_KERNEL vd vd_min(vd a, vd b) {
    return _mm512_min_pd(a, b);
}
RF_KERNEL vd vd_max(vd a, vd b) {
    return _mm512_max_pd(a, b);
}
RF_KERNEL md vd_lt(vd a, vd b) {
    return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
}
RF_KERNEL md vd_le(vd a, vd b) {
    return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
}
RF_KERNEL md vd_eq(vd a, vd b) {
    return _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ);
}
RF_KERNEL vd vd_select(md m, vd yes, vd no) {
    return _mm512_mask_blend_pd(m, no, yes);
}
RF_KERNEL vd vd_load_floats(const float *from) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
}
RF_KERNEL void vd_store_floats(float *to, vd x) {
    _mm256_storeu_ps(to, _mm512_cvtpd_ps(x));
}

RF_KERNEL md first_lanes(int count) {
    return (md)(count < 8 ? (1U << count) - 1 : 0xFFU);
}
RF_KERNEL vd vd_load_first(const double *from, int count) {
    return _mm512_maskz_loadu_pd(first_lanes(count), from);
}
RF_KERNEL vd vd_load_first_floats(const float *from, int count) {
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps(first_lanes(count), from));
}
RF_KERNEL void vd_store_first(double *to, int count, vd x) {
    _mm512_mask_storeu_pd(to, first_lanes(count), x);
}
RF_KERNEL void vd_store_first_floats(float *to, int count, vd x) {
    _mm256_mask_storeu_ps(to, first_lanes(count), _mm512_cvtpd_ps(x));
}

RF_KERNEL void vd_transpose(vd *x) {
    vd pairs[8], quads[8];
    RF_UNROLL
    for (int i = 0; i < 8; i += 2) {
        pairs[i / 2] = _mm512_unpacklo_pd(x[i], x[i + 1]);
        pairs[i / 2 + 4] = _mm512_unpackhi_pd(x[i], x[i + 1]);
    }
    RF_UNROLL
    for (int i = 0; i < 8; i += 2) {
        quads[i / 2] = _mm512_shuffle_f64x2(pairs[i], pairs[i + 1], 0x88);
        quads[i / 2 + 4] = _mm512_shuffle_f64x2(pairs[i], pairs[i + 1], 0xDD);
    }
    RF_UNROLL
    for (int i = 0; i < 8; i += 2) {
        x[i / 2] = _mm512_shuffle_f64x2(quads[i], quads[i + 1], 0x88);
        x[i / 2 + 4] = _mm512_shuffle_f64x2(quads[i], quads[i + 1], 0xDD);
    }
}

RF_KERNEL vl vl_multiply32(vl a, uint32_t b) {
    return (vl)_mm512_mul_epu32((__m512i)a, _mm512_set1_epi64(b));
}

RF_KERNEL md md_and(md a, md b) {
    return a & b;
}
RF_KERNEL md md_or(md a, md b) {
    return a | b;
}
RF_KERNEL md md_not(md a) {
    return (md)~a;
}
RF_KERNEL unsigned md_bits(md m) {
    return m;
}
RF_KERNEL unsigned mf_bits(mf m) {
    return m;
}
