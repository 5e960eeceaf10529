/* The SIMD types. A kernel is written once over them, and built once for each instruction set.

   vf, vi: RF_F_LANES floats or int32s, with the mask mf.
   vd, vl: RF_D_LANES doubles or uint64s, with the mask md.

   The arithmetic and bit operators work lane by lane, and widen a scalar operand. Lanes never mix, and every
   operation is correctly rounded, so the width cannot change a result. lane_scalar.h says what each function
   means; the other sets must agree with it bit for bit, for NaN and signed zeros too. */
#pragma once

#include "base/inline.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) || \
    defined(__RECIPROCAL_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error "rayfit's results are defined bit for bit, so it cannot be built with -ffast-math or any part of it"
#endif
#if FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16
#error "rayfit needs float and double arithmetic without excess precision"
#endif
#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "rayfit's digests and checkpoints assume a little-endian machine"
#endif

#if defined(RF_LANE_avx512)
#include "numeric/lane_avx512.h"
#elif defined(RF_LANE_avx2)
#include "numeric/lane_avx2.h"
#elif defined(RF_LANE_neon)
#include "numeric/lane_neon.h"
#else
#include "numeric/lane_scalar.h"
#endif

/* What follows is the same for every set. */

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define RF_LANE_MEMORY(type, item)                  \
    RF_KERNEL type type##_load(const item *from) {  \
        type x;                                     \
        RF_COPY(type, &x, from, 1);                 \
        return x;                                   \
    }                                               \
    RF_KERNEL void type##_store(item *to, type x) { \
        RF_COPY(type, to, &x, 1);                   \
    }

// NOLINTEND(bugprone-macro-parentheses)
RF_LANE_MEMORY(vf, float)
RF_LANE_MEMORY(vd, double)
RF_LANE_MEMORY(vi, int32_t)
RF_LANE_MEMORY(vl, uint64_t)

RF_KERNEL vl vd_bits(vd x) {
    vl bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

RF_KERNEL vd vd_from_bits(vl bits) {
    vd x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

#define RF_SIGN_BIT 0x8000000000000000U

RF_KERNEL vd vd_abs(vd x) {
    return vd_from_bits(vd_bits(x) & ~RF_SIGN_BIT);
}
RF_KERNEL vd vd_copysign(vd x, vd sign) {
    return vd_from_bits(vd_bits(vd_abs(x)) | (vd_bits(sign) & RF_SIGN_BIT));
}
RF_KERNEL md vd_finite(vd x) {
    return vd_le(vd_abs(x), vd_set(DBL_MAX));
}
RF_KERNEL md vd_positive(vd x) {
    return vd_lt(vd_set(0), x);
}
RF_KERNEL md vd_negative(vd x) {
    return vd_lt(x, vd_set(0));
}
RF_KERNEL md vd_zero(vd x) {
    return vd_eq(x, vd_set(0));
}
RF_KERNEL md md_all_if(bool condition) {
    return vd_positive(vd_set(condition));
}
RF_KERNEL bool md_any(md m) {
    return md_bits(m) != 0;
}

RF_KERNEL int rf_bit_count(unsigned bits) {
    return RF_F_LANES == 1 ? (int)bits : RF_POPCOUNT(bits);
}

/* NaN becomes `low`. */
RF_KERNEL vf vf_clamp(vf x, vf low, vf high) {
    return vf_min(vf_max(x, low), high);
}
RF_KERNEL vd vd_clamp(vd x, vd low, vd high) {
    return vd_min(vd_max(x, low), high);
}

/* 0, 1, 2, ... across the lanes. */
RF_KERNEL vd vd_lane_numbers(void) {
    const double numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    return vd_load(numbers);
}

RF_KERNEL vf vf_lane_numbers(void) {
    const float numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vf_load(numbers);
}

/* Whole numbers below 2^52, to and from their integers. */
RF_KERNEL vl vd_to_vl(vd x) {
    return vd_bits(x + 0x1p52) & 0xFFFFFFFFFFFFFU;
}
RF_KERNEL vd vl_to_vd(vl x) {
    return vd_from_bits(x | 0x4330000000000000U) - 0x1p52;
}
