/* One lane. This is also the definition of every lane function. Include lane.h, not this. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define RF_LANE_NAME "scalar"
#define RF_LANE_SYMBOL(name) name##_scalar
enum { RF_F_LANES = 1, RF_D_LANES = 1 };

typedef float vf;
typedef double vd;
typedef int32_t vi;
typedef uint64_t vl;
typedef bool mf;
typedef bool md;

/* a < b ? a : b, and the same with >. nvcc would make these min and max, which differ for NaN and -0. */
#ifdef __CUDACC__
#define RF_PICK(test, op, type, kind)                                                       \
    asm("{.reg .pred p; setp." #test "." #type " p, %1, %2; selp." #type " %0, %1, %2, p;}" \
        : "=" #kind(a)                                                                      \
        : #kind(a), #kind(b));                                                              \
    return a
#else
#define RF_PICK(test, op, type, kind) return a op b ? a : b
#endif

RF_KERNEL vf vf_set(float x) {
    return x;
}
RF_KERNEL vf vf_fma(vf a, vf b, vf c) {
    return fmaf(a, b, c);
}
RF_KERNEL vf vf_min(vf a, vf b) {
    RF_PICK(lt, <, f32, f);
}
RF_KERNEL vf vf_max(vf a, vf b) {
    RF_PICK(gt, >, f32, f);
}
RF_KERNEL mf vf_lt(vf a, vf b) {
    return a < b;
}
RF_KERNEL mf vf_eq(vf a, vf b) {
    return a == b;
}
RF_KERNEL vf vf_select(mf m, vf yes, vf no) {
    return m ? yes : no;
}
/* Both need |x| < 2^31, and vf_fraction also needs x >= 0. */
RF_KERNEL vi vf_truncate(vf x) {
    return (vi)x;
}
RF_KERNEL vf vf_fraction(vf x) {
    return x - (vf)(vi)x;
}

/* Each lane reads four neighbouring floats at its own offset; out[j] gets the j-th of every lane. */
RF_KERNEL void vf_load_quads(const float *base, const int32_t *offsets, vf out[4]) {
    for (int j = 0; j < 4; j++)
        out[j] = base[offsets[0] + j];
}

/* Stores each lane's four numbers together: lane i's at (i % 4) RF_F_LANES + (i / 4) 4. */
RF_KERNEL void vi_store_quads(int32_t *to, const vi in[4]) {
    for (int j = 0; j < 4; j++)
        to[j] = in[j];
}

/* Stores a[0], b[0], a[1], b[1], ... */
RF_KERNEL void vf_store_pairs(float *to, vf a, vf b) {
    to[0] = a;
    to[1] = b;
}

/* The inverse of vf_store_pairs. */
RF_KERNEL void vf_load_pairs(const float *from, vf *a, vf *b) {
    *a = from[0];
    *b = from[1];
}

/* Lane j of x[i] becomes lane i of x[j]. */
RF_KERNEL void vf_transpose(vf *x) {
    (void)x;
}

RF_KERNEL vd vd_set(double x) {
    return x;
}
RF_KERNEL vd vd_fma(vd a, vd b, vd c) {
    return fma(a, b, c);
}
RF_KERNEL vd vd_sqrt(vd x) {
    return sqrt(x);
}
RF_KERNEL vd vd_floor(vd x) {
    return floor(x);
}
RF_KERNEL vd vd_min(vd a, vd b) {
    RF_PICK(lt, <, f64, d);
}
RF_KERNEL vd vd_max(vd a, vd b) {
    RF_PICK(gt, >, f64, d);
}
RF_KERNEL md vd_lt(vd a, vd b) {
    return a < b;
}
RF_KERNEL md vd_le(vd a, vd b) {
    return a <= b;
}
RF_KERNEL md vd_eq(vd a, vd b) {
    return a == b;
}
RF_KERNEL vd vd_select(md m, vd yes, vd no) {
    return m ? yes : no;
}
RF_KERNEL vd vd_load_floats(const float *from) {
    return *from;
}
RF_KERNEL void vd_store_floats(float *to, vd x) {
    *to = (float)x;
}

/* The first `count` lanes, which is at least 1 and may be more than there are. The other lanes read as 0, and
 * their memory is not touched. */
RF_KERNEL vd vd_load_first(const double *from, int count) {
    (void)count;
    return *from;
}
RF_KERNEL vd vd_load_first_floats(const float *from, int count) {
    (void)count;
    return *from;
}
RF_KERNEL void vd_store_first(double *to, int count, vd x) {
    (void)count;
    *to = x;
}
RF_KERNEL void vd_store_first_floats(float *to, int count, vd x) {
    (void)count;
    *to = (float)x;
}

/* Lane j of x[i] becomes lane i of x[j]. */
RF_KERNEL void vd_transpose(vd *x) {
    (void)x;
}

/* The full product of the low 32 bits of each. */
RF_KERNEL vl vl_multiply32(vl a, uint32_t b) {
    return (a & 0xFFFFFFFFU) * b;
}

RF_KERNEL md md_and(md a, md b) {
    return a && b;
}
RF_KERNEL md md_or(md a, md b) {
    return a || b;
}
RF_KERNEL md md_not(md a) {
    return !a;
}
/* Bit i is lane i. */
RF_KERNEL unsigned md_bits(md m) {
    return m;
}
RF_KERNEL unsigned mf_bits(mf m) {
    return m;
}
