/* Sizes and counts. Products saturate, so one that overflows fails every later limit and allocation. */
#pragma once

#include "base/inline.h"

#include <stdint.h>

#define RF_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t rf_size_mul(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static inline int64_t rf_size_add(int64_t a, int64_t b) {
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? INT64_MAX : sum;
}

static inline int64_t rf_size_product(const int64_t *shape, int rank) {
    int64_t product = 1;
    for (int i = 0; i < rank; i++)
        product = rf_size_mul(product, shape[i]);
    return product;
}

RF_INLINE int64_t rf_ceil_div(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}
RF_INLINE int64_t rf_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}
RF_INLINE int64_t rf_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}
