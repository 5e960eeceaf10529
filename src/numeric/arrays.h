/* Map kernels on arrays of any strides, which rf_array_broadcast gave. */
#pragma once

#include "numeric/site.h"

enum { RF_TERM_SUM, RF_TERM_NOT_FINITE, RF_CONVERT_TERMS };

/* to = from factors. Both `factors` and `to` are optional. */
typedef struct rf_convert_arguments {
    rf_array from, factors, to;
} rf_convert_arguments;

RF_KERNEL void rf_map_convert(const rf_convert_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    const vd x = rf_broadcast_load(&a->from, s.index, s.count, 0) *
                 rf_broadcast_load(&a->factors, s.index, s.count, 1);
    if (rf_array_given(&a->to))
        rf_broadcast_store(&a->to, s.index, s.count, x);
    terms[RF_TERM_SUM] = x;
    terms[RF_TERM_NOT_FINITE] = vd_select(vd_finite(x), vd_set(0), vd_set(1));
}

/* `from` is so many arrays like `to`, one after another. They are added in their order. */
typedef struct rf_add_up_arguments {
    rf_array from, to;
    int64_t arrays, elements;
} rf_add_up_arguments;

RF_KERNEL void rf_map_add_up(const rf_add_up_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    vd sum = vd_set(0);
    for (int64_t i = 0; i < a->arrays; i++)
        sum += rf_broadcast_load(&a->from, i * a->elements + s.index, s.count, 0);
    rf_broadcast_store(&a->to, s.index, s.count, sum);
}
