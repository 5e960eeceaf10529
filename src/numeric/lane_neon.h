/* 64-bit Arm's Advanced SIMD. Include lane.h, not this. */
#pragma once

#include <arm_neon.h>
#include <stdint.h>

#define RF_LANE_NAME "neon"
#define RF_LANE_SYMBOL(name) name##_neon
enum { RF_F_LANES = 4, RF_D_LANES = 2 };

typedef float32x4_t vf;
typedef float64x2_t vd;
typedef int32x4_t vi;
typedef uint64x2_t vl;
typedef uint32x4_t mf;
typedef uint64x2_t md;

RF_KERNEL vf vf_set(float x) {
    return vdupq_n_f32(x);
}
RF_KERNEL vf vf_fma(vf a, vf b, vf c) {
    return vfmaq_f32(c, a, b);
}
/* Arm's own minimum and maximum treat NaN and -0 in another way. */
RF_KERNEL vf vf_min(vf a, vf b) {
    return vbslq_f32(vcltq_f32(a, b), a, b);
}
RF_KERNEL vf vf_max(vf a, vf b) {
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}
RF_KERNEL mf vf_lt(vf a, vf b) {
    return vcltq_f32(a, b);
}
RF_KERNEL mf vf_eq(vf a, vf b) {
    return vceqq_f32(a, b);
}
RF_KERNEL vf vf_select(mf m, vf yes, vf no) {
    return vbslq_f32(m, yes, no);
}
RF_KERNEL vi vf_truncate(vf x) {
    return vcvtq_s32_f32(x);
}
RF_KERNEL vf vf_fraction(vf x) {
    return x - vrndq_f32(x);
}

RF_KERNEL void vf_load_quads(const float *base, const int32_t *offsets, vf out[4]) {
    const vf a = vld1q_f32(base + offsets[0]), b = vld1q_f32(base + offsets[1]);
    const vf c = vld1q_f32(base + offsets[2]), d = vld1q_f32(base + offsets[3]);
    const vf ab_even = vuzp1q_f32(a, b), ab_odd = vuzp2q_f32(a, b);
    const vf cd_even = vuzp1q_f32(c, d), cd_odd = vuzp2q_f32(c, d);
    out[0] = vuzp1q_f32(ab_even, cd_even);
    out[1] = vuzp1q_f32(ab_odd, cd_odd);
    out[2] = vuzp2q_f32(ab_even, cd_even);
    out[3] = vuzp2q_f32(ab_odd, cd_odd);
}

RF_KERNEL void vi_store_quads(int32_t *to, const vi in[4]) {
    const int32x4x4_t all = {{in[0], in[1], in[2], in[3]}};
    vst4q_s32(to, all);
}

RF_KERNEL void vf_store_pairs(float *to, vf a, vf b) {
    vst1q_f32(to, vzip1q_f32(a, b));
    vst1q_f32(to + 4, vzip2q_f32(a, b));
}

RF_KERNEL void vf_load_pairs(const float *from, vf *a, vf *b) {
    const vf low = vld1q_f32(from), high = vld1q_f32(from + 4);
    *a = vuzp1q_f32(low, high);
    *b = vuzp2q_f32(low, high);
}

RF_KERNEL void vf_transpose(vf *x) {
    const vf a = vzip1q_f32(x[0], x[2]), b = vzip2q_f32(x[0], x[2]);
    const vf c = vzip1q_f32(x[1], x[3]), d = vzip2q_f32(x[1], x[3]);
    x[0] = vzip1q_f32(a, c);
    x[1] = vzip2q_f32(a, c);
    x[2] = vzip1q_f32(b, d);
    x[3] = vzip2q_f32(b, d);
}

RF_KERNEL vd vd_set(double x) {
    return vdupq_n_f64(x);
}
RF_KERNEL vd vd_fma(vd a, vd b, vd c) {
    return vfmaq_f64(c, a, b);
}
RF_KERNEL vd vd_sqrt(vd x) {
    return vsqrtq_f64(x);
}
RF_KERNEL vd vd_floor(vd x) {
    return vrndmq_f64(x);
}
RF_KERNEL vd vd_min(vd a, vd b) {
    return vbslq_f64(vcltq_f64(a, b), a, b);
}
RF_KERNEL vd vd_max(vd a, vd b) {
    return vbslq_f64(vcgtq_f64(a, b), a, b);
}
RF_KERNEL md vd_lt(vd a, vd b) {
    return vcltq_f64(a, b);
}
RF_KERNEL md vd_le(vd a, vd b) {
    return vcleq_f64(a, b);
}
RF_KERNEL md vd_eq(vd a, vd b) {
    return vceqq_f64(a, b);
}
RF_KERNEL vd vd_select(md m, vd yes, vd no) {
    return vbslq_f64(m, yes, no);
}
RF_KERNEL vd vd_load_floats(const float *from) {
    return vcvt_f64_f32(vld1_f32(from));
}
RF_KERNEL void vd_store_floats(float *to, vd x) {
    vst1_f32(to, vcvt_f32_f64(x));
}

RF_KERNEL vd vd_load_first(const double *from, int count) {
    return (vd){from[0], count > 1 ? from[1] : 0};
}
RF_KERNEL vd vd_load_first_floats(const float *from, int count) {
    return (vd){from[0], count > 1 ? from[1] : 0};
}
RF_KERNEL void vd_store_first(double *to, int count, vd x) {
    to[0] = x[0];
    if (count > 1)
        to[1] = x[1];
}
RF_KERNEL void vd_store_first_floats(float *to, int count, vd x) {
    to[0] = (float)x[0];
    if (count > 1)
        to[1] = (float)x[1];
}

RF_KERNEL void vd_transpose(vd *x) {
    const vd first = vzip1q_f64(x[0], x[1]);
    x[1] = vzip2q_f64(x[0], x[1]);
    x[0] = first;
}

RF_KERNEL vl vl_multiply32(vl a, uint32_t b) {
    return vmull_n_u32(vmovn_u64(a), b);
}

RF_KERNEL md md_and(md a, md b) {
    return a & b;
}
RF_KERNEL md md_or(md a, md b) {
    return a | b;
}
RF_KERNEL md md_not(md a) {
    return ~a;
}
RF_KERNEL unsigned md_bits(md m) {
    return (unsigned)((vgetq_lane_u64(m, 0) & 1) | (vgetq_lane_u64(m, 1) & 2));
}
RF_KERNEL unsigned mf_bits(mf m) {
    return vaddvq_u32(m & (mf){1, 2, 4, 8});
}
