/* The map kernels of an optimiser: sums and dot products of FP32 vectors, in FP64. */
#pragma once

#include "numeric/coefficient.h"
#include "numeric/site.h"

/* On a single site. */
typedef struct rf_coefficient_arguments {
    rf_coefficient formula;
    const double *dots;
    double *value;
} rf_coefficient_arguments;

RF_KERNEL void rf_map_coefficient(const rf_coefficient_arguments *a, rf_site s, int width, vd *terms) {
    (void)s, (void)width, (void)terms;
    *a->value = rf_coefficient_value(a->formula, a->dots);
}

/* out = a x + b y, and the dot product of that, as stored, with z. Any of y, z and out may be NULL. */
typedef struct rf_combine_arguments {
    double a, b;
    const double *stored_b; /* optional, in place of b. If it is 0, y may hold anything */
    const float *x, *y, *z;
    float *out;
} rf_combine_arguments;

RF_KERNEL void rf_map_combine(const rf_combine_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    vd sum = a->a * rf_site_load(a->x, s);
    const double b = a->stored_b ? *a->stored_b : a->b;
    if (a->y && b != 0)
        sum = vd_fma(vd_set(b), rf_site_load(a->y, s), sum);
    if (a->out)
        rf_site_store(a->out, s, sum);
    terms[0] = vd_set(0);
    if (a->z)
        terms[0] = (a->out ? rf_site_load(a->out, s) : sum) * rf_site_load(a->z, s);
}

/* out = factors (x + y), in FP32. y may be NULL. */
typedef struct rf_multiply_arguments {
    const float *factors, *x, *y;
    float *out;
} rf_multiply_arguments;

RF_KERNEL void rf_map_multiply(const rf_multiply_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    vf sum = vf_load_first(a->x + s.index, s.count);
    if (a->y)
        sum += vf_load_first(a->y + s.index, s.count);
    vf_store_first(a->out + s.index, s.count, vf_load_first(a->factors + s.index, s.count) * sum);
}

/* out = x + a times a level for each group. */
typedef struct rf_level_arguments {
    double a;
    const float *x, *levels;
    float *out;
} rf_level_arguments;

RF_KERNEL void rf_map_add_levels(const rf_level_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    rf_site_store(a->out, s, rf_site_load(a->x, s) + a->a * a->levels[s.group]);
}

/* The sums of x, x^2 and x^4 over an array that rf_array_broadcast gave. */
typedef struct rf_moment_arguments {
    rf_array x;
    int64_t first;
} rf_moment_arguments;

RF_KERNEL void rf_map_moments(const rf_moment_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    terms[0] = rf_broadcast_load(&a->x, a->first + s.index, s.count, 0);
    terms[1] = terms[0] * terms[0];
    terms[2] = terms[1] * terms[1];
}

/* x = max(x, 0), or with a `shift` above 0, x = 1 / sqrt(max(x, 0) + shift). */
typedef struct rf_rectify_arguments {
    float *x;
    double shift;
} rf_rectify_arguments;

RF_KERNEL void rf_map_rectify(const rf_rectify_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const vd x = vd_max(rf_site_load(a->x, s), vd_set(0));
    rf_site_store(a->x, s, a->shift > 0 ? 1.0 / vd_sqrt(x + a->shift) : x);
}

/* Converts fixed-point sums to floating point: out = unit * sums. */
typedef struct rf_from_fixed_point_arguments {
    const int64_t *sums;
    double unit;
    rf_array out;
} rf_from_fixed_point_arguments;

RF_KERNEL void rf_map_unfix(const rf_from_fixed_point_arguments *a, rf_site s, int width, vd *terms) {
    (void)terms;
    double lanes[RF_D_LANES] = {0};
    for (int i = 0; i < width && i < s.count; i++)
        lanes[i] = (double)a->sums[s.index + i];
    rf_broadcast_store(&a->out, s.index, s.count, a->unit * vd_load(lanes));
}
