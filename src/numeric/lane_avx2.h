/* AVX2 with FMA. Include lane.h, not this. */
#pragma once

#include <immintrin.h>
#include <stdint.h>

#define RF_LANE_NAME "avx2"
#define RF_LANE_SYMBOL(name) name##_avx2
enum { RF_F_LANES = 8, RF_D_LANES = 4 };

typedef float vf __attribute__((vector_size(32)));
typedef double vd __attribute__((vector_size(32)));
typedef int32_t vi __attribute__((vector_size(32)));
typedef uint64_t vl __attribute__((vector_size(32)));
typedef vf mf;
typedef vd md;

RF_KERNEL vf vf_set(float x) {
    return _mm256_set1_ps(x);
}
RF_KERNEL vf vf_fma(vf a, vf b, vf c) {
    return _mm256_fmadd_ps(a, b, c);
}
/* x86 defines these as compare-and-select. */
RF_KERNEL vf vf_min(vf a, vf b) {
    return _mm256_min_ps(a, b);
}
RF_KERNEL vf vf_max(vf a, vf b) {
    return _mm256_max_ps(a, b);
}
RF_KERNEL mf vf_lt(vf a, vf b) {
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}
RF_KERNEL mf vf_eq(vf a, vf b) {
    return _mm256_cmp_ps(a, b, _CMP_EQ_OQ);
}
RF_KERNEL vf vf_select(mf m, vf yes, vf no) {
    return _mm256_blendv_ps(no, yes, m);
}
RF_KERNEL vi vf_truncate(vf x) {
    return (vi)_mm256_cvttps_epi32(x);
}
RF_KERNEL vf vf_fraction(vf x) {
    return x - _mm256_cvtepi32_ps(_mm256_cvttps_epi32(x));
}

RF_KERNEL vf load_two_quads(const float *base, const int32_t *offsets) {
    return _mm256_loadu2_m128(base + offsets[4], base + offsets[0]);
}

/* Transposes each square of four neighbouring lanes of the four vectors. */
RF_KERNEL void transpose_quads(vf a, vf b, vf c, vf d, vf out[4]) {
    const vf ab_low = _mm256_shuffle_ps(a, b, 0x44), ab_high = _mm256_shuffle_ps(a, b, 0xEE);
    const vf cd_low = _mm256_shuffle_ps(c, d, 0x44), cd_high = _mm256_shuffle_ps(c, d, 0xEE);
    out[0] = _mm256_shuffle_ps(ab_low, cd_low, 0x88);
    out[1] = _mm256_shuffle_ps(ab_low, cd_low, 0xDD);
    out[2] = _mm256_shuffle_ps(ab_high, cd_high, 0x88);
    out[3] = _mm256_shuffle_ps(ab_high, cd_high, 0xDD);
}

RF_KERNEL void vf_load_quads(const float *base, const int32_t *offsets, vf out[4]) {
    transpose_quads(load_two_quads(base, offsets), load_two_quads(base, offsets + 1),
                    load_two_quads(base, offsets + 2), load_two_quads(base, offsets + 3), out);
}

RF_KERNEL void vi_store_quads(int32_t *to, const vi in[4]) {
    const __m256i a = _mm256_unpacklo_epi32((__m256i)in[0], (__m256i)in[1]),
                  b = _mm256_unpacklo_epi32((__m256i)in[2], (__m256i)in[3]);
    const __m256i c = _mm256_unpackhi_epi32((__m256i)in[0], (__m256i)in[1]),
                  d = _mm256_unpackhi_epi32((__m256i)in[2], (__m256i)in[3]);
    const __m256i out[4] = {_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b),
                            _mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d)};
    for (int j = 0; j < 4; j++)
        _mm256_storeu_si256((__m256i *)to + j, out[j]);
}

RF_KERNEL void vf_store_pairs(float *to, vf a, vf b) {
    const vf low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
    _mm256_storeu_ps(to, _mm256_permute2f128_ps(low, high, 0x20));
    _mm256_storeu_ps(to + 8, _mm256_permute2f128_ps(low, high, 0x31));
}

RF_KERNEL void vf_load_pairs(const float *from, vf *a, vf *b) {
    const vf low = _mm256_loadu2_m128(from + 8, from), high = _mm256_loadu2_m128(from + 12, from + 4);
    *a = _mm256_shuffle_ps(low, high, 0x88);
    *b = _mm256_shuffle_ps(low, high, 0xDD);
}

RF_KERNEL void vf_transpose(vf *x) {
    vf quads[8];
    RF_UNROLL
    for (int i = 0; i < 8; i += 4)
        transpose_quads(x[i], x[i + 1], x[i + 2], x[i + 3], quads + i);
    RF_UNROLL
    for (int i = 0; i < 4; i++) {
        x[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        x[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

RF_KERNEL vd vd_set(double x) {
    return _mm256_set1_pd(x);
}
RF_KERNEL vd vd_fma(vd a, vd b, vd c) {
    return _mm256_fmadd_pd(a, b, c);
}
RF_KERNEL vd vd_sqrt(vd x) {
    return _mm256_sqrt_pd(x);
}
RF_KERNEL vd vd_floor(vd x) {
    return _mm256_floor_pd(x);
}
RF_KERNEL vd vd_min(vd a, vd b) {
    return _mm256_min_pd(a, b);
}
RF_KERNEL vd vd_max(vd a, vd b) {
    return _mm256_max_pd(a, b);
}
RF_KERNEL md vd_lt(vd a, vd b) {
    return _mm256_cmp_pd(a, b, _CMP_LT_OQ);
}
RF_KERNEL md vd_le(vd a, vd b) {
    return _mm256_cmp_pd(a, b, _CMP_LE_OQ);
}
RF_KERNEL md vd_eq(vd a, vd b) {
    return _mm256_cmp_pd(a, b, _CMP_EQ_OQ);
}
RF_KERNEL vd vd_select(md m, vd yes, vd no) {
    return _mm256_blendv_pd(no, yes, m);
}
RF_KERNEL vd vd_load_floats(const float *from) {
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
}
RF_KERNEL void vd_store_floats(float *to, vd x) {
    _mm_storeu_ps(to, _mm256_cvtpd_ps(x));
}

RF_KERNEL __m128i first_lanes(int count) {
    return _mm_cmpgt_epi32(_mm_set1_epi32(count), _mm_setr_epi32(0, 1, 2, 3));
}
RF_KERNEL vd vd_load_first(const double *from, int count) {
    return _mm256_maskload_pd(from, _mm256_cvtepi32_epi64(first_lanes(count)));
}
RF_KERNEL vd vd_load_first_floats(const float *from, int count) {
    return _mm256_cvtps_pd(_mm_maskload_ps(from, first_lanes(count)));
}

/* AVX2's masked stores are slow on AMD's processors. */
RF_KERNEL void vd_store_first(double *to, int count, vd x) {
    if (count >= 4)
        _mm256_storeu_pd(to, x);
    RF_UNROLL
    for (int i = 0; i < 3; i++)
        if (i < count && count < 4)
            to[i] = x[i];
}
RF_KERNEL void vd_store_first_floats(float *to, int count, vd x) {
    const __m128 narrow = _mm256_cvtpd_ps(x);
    if (count >= 4)
        _mm_storeu_ps(to, narrow);
    RF_UNROLL
    for (int i = 0; i < 3; i++)
        if (i < count && count < 4)
            to[i] = narrow[i];
}

RF_KERNEL void vd_transpose(vd *x) {
    const vd a = _mm256_unpacklo_pd(x[0], x[1]), b = _mm256_unpackhi_pd(x[0], x[1]);
    const vd c = _mm256_unpacklo_pd(x[2], x[3]), d = _mm256_unpackhi_pd(x[2], x[3]);
    x[0] = _mm256_permute2f128_pd(a, c, 0x20);
    x[1] = _mm256_permute2f128_pd(b, d, 0x20);
    x[2] = _mm256_permute2f128_pd(a, c, 0x31);
    x[3] = _mm256_permute2f128_pd(b, d, 0x31);
}

RF_KERNEL vl vl_multiply32(vl a, uint32_t b) {
    return (vl)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi64x(b));
}

RF_KERNEL md md_and(md a, md b) {
    return _mm256_and_pd(a, b);
}
RF_KERNEL md md_or(md a, md b) {
    return _mm256_or_pd(a, b);
}
RF_KERNEL md md_not(md a) {
    return (md) ~(vl)a;
}
RF_KERNEL unsigned md_bits(md m) {
    return (unsigned)_mm256_movemask_pd(m);
}
RF_KERNEL unsigned mf_bits(mf m) {
    return (unsigned)_mm256_movemask_ps(m);
}
