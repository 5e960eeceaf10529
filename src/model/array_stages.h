/* Map kernels that run the pointwise stages on the caller's arrays, and give the gradients by their
   parameters. Each is the forward pass, or with a seed the backward pass. */
#pragma once

#include "model/image_model.h"
#include "model/response.h"
#include "model/spectrum.h"
#include "rayfit/stages.h"

/* All from rf_array_broadcast. `result` is the output, or with a seed the input's gradient, and is optional.
 */
typedef struct rf_stage_arrays {
    rf_array input, seed, result;
    int64_t elements; /* of one material */
} rf_stage_arrays;

RF_KERNEL vd rf_stage_load(const rf_stage_arrays *a, const rf_array *array, int material, rf_site s) {
    return rf_broadcast_load(array, material * a->elements + s.index, s.count, 0);
}

RF_KERNEL void rf_stage_store(const rf_stage_arrays *a, int material, rf_site s, vd x) {
    if (rf_array_given(&a->result))
        rf_broadcast_store(&a->result, material * a->elements + s.index, s.count, x);
}

typedef struct rf_materials_stage_arguments {
    rf_stage_arrays arrays;
    rf_material_ramp ramps[RF_MAX_MATERIALS];
    int count;
} rf_materials_stage_arguments;

RF_KERNEL void rf_map_materials_stage(const rf_materials_stage_arguments *a, rf_site s, int width,
                                      vd *terms) {
    (void)width, (void)terms;
    const vd value = rf_stage_load(&a->arrays, &a->arrays.input, 0, s);
    for (int m = 0; m < a->count; m++) /* 0 times the value keeps a NaN */
        rf_stage_store(&a->arrays, m, s, rf_material_part(&a->ramps[m], value) + 0.0 * value);
}

/* Its terms are by the materials' attenuations. Between two of those, the parts sum to the value, and the
   upper one is (value - low) high / (high - low). */
RF_KERNEL void rf_map_materials_backward(const rf_materials_stage_arguments *a, rf_site s, int width,
                                         vd *terms) {
    (void)width;
    const vd value = rf_stage_load(&a->arrays, &a->arrays.input, 0, s), zero = vd_set(0);
    vd by_value = zero, lower_seed = zero;
    RF_UNROLL
    for (int m = 0; m < RF_MAX_MATERIALS; m++) {
        terms[m] = zero;
        if (m >= a->count)
            continue;
        const rf_material_ramp *ramp = &a->ramps[m];
        const vd seed = rf_stage_load(&a->arrays, &a->arrays.seed, m, s);
        by_value = vd_fma(rf_material_slope(ramp, value), seed, by_value);
        if (m > 0) {
            const double low = ramp->below, high = ramp->own;
            const md is_between = md_and(vd_le(vd_set(low), value), vd_lt(value, vd_set(high)));
            const vd factor = (seed - lower_seed) / ((high - low) * (high - low));
            terms[m - 1] += vd_select(is_between, factor * high * (value - high), zero);
            terms[m] = vd_select(is_between, factor * low * (low - value), zero);
        }
        lower_seed = seed;
    }
    rf_stage_store(&a->arrays, 0, s, by_value);
}

typedef struct rf_spectrum_stage_arguments {
    rf_stage_arrays arrays;
    rf_spectrum spectrum;
    double *signal; /* optional and dense: the backward pass leaves the output here, for the next kernel */
    int first_energy;
} rf_spectrum_stage_arguments;

RF_KERNEL void rf_map_spectrum_stage(const rf_spectrum_stage_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const rf_stage_arrays *arrays = &a->arrays;
    const bool is_backward = rf_array_given(&arrays->seed);
    vd depth[RF_MAX_MATERIALS];
    for (int m = 0; m < a->spectrum.materials; m++)
        depth[m] = rf_stage_load(arrays, &arrays->input, m, s);
    rf_spectrum_pass pass;
    rf_spectrum_forward(&a->spectrum, depth, is_backward, &pass);
    if (a->signal)
        vd_store_first(a->signal + s.index, s.count, pass.signal);
    if (!is_backward)
        rf_stage_store(arrays, 0, s, pass.signal);
    for (int m = 0; is_backward && m < a->spectrum.materials; m++)
        rf_stage_store(arrays, m, s, pass.slope[m] * rf_stage_load(arrays, &arrays->seed, 0, s));
}

/* Over (energy, the pixels). The terms are by that energy's ratios, and then by its share. A negative depth
   acts through the mean ratios, which depend on both. */
enum { RF_TERM_BY_SHARE = RF_MAX_MATERIALS, RF_SPECTRUM_GRADIENT_TERMS };

RF_KERNEL void rf_map_spectrum_gradient(const rf_spectrum_stage_arguments *a, rf_site s, int width,
                                        vd *terms) {
    (void)width;
    const rf_spectrum *spectrum = &a->spectrum;
    const double *row =
        spectrum->table + (a->first_energy + s.group) * rf_spectrum_columns(spectrum->materials);
    s.index -= s.group * a->arrays.elements;
    const vd zero = vd_set(0);
    vd positive[RF_MAX_MATERIALS], negative[RF_MAX_MATERIALS];
    vd own_depth = zero, mean_depth = zero, excess_depth = zero;
    RF_UNROLL
    for (int m = 0; m < RF_MAX_MATERIALS; m++) {
        positive[m] = negative[m] = zero;
        if (m >= spectrum->materials)
            continue;
        const vd depth = rf_stage_load(&a->arrays, &a->arrays.input, m, s);
        positive[m] = vd_max(depth, zero);
        negative[m] = depth - positive[m];
        own_depth += row[RF_SPECTRUM_RATIOS + m] * positive[m];
        mean_depth += spectrum->mean_ratio[m] * negative[m];
        excess_depth += (row[RF_SPECTRUM_RATIOS + m] - spectrum->mean_ratio[m]) * negative[m];
    }
    const vd passed = rf_transmission(vd_min(own_depth, vd_set(RF_OPAQUE_DEPTH)) + mean_depth);
    const vd signal = vd_load_first(a->signal + s.index, s.count);
    const vd seed = rf_stage_load(&a->arrays, &a->arrays.seed, 0, s) / spectrum->total_share;
    terms[RF_TERM_BY_SHARE] = seed * ((passed - signal) - signal * excess_depth);
    RF_UNROLL
    for (int m = 0; m < RF_MAX_MATERIALS; m++)
        terms[m] = -row[RF_SPECTRUM_SHARE] * seed * (passed * positive[m] + signal * negative[m]);
}

typedef struct rf_response_stage_arguments {
    rf_stage_arrays arrays;
    rf_curve_knots knots;
    double coefficients[RF_CURVE_TERMS];
} rf_response_stage_arguments;

/* One pixel at a time. The terms are by the coefficients. */
RF_KERNEL void rf_map_response_stage(const rf_response_stage_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    const rf_stage_arrays *arrays = &a->arrays;
    const rf_curve_basis basis = rf_curve_basis_at(&a->knots, rf_array_value(&arrays->input, s.index));
    const bool is_backward = rf_array_given(&arrays->seed);
    const double seed = is_backward ? rf_array_value(&arrays->seed, s.index) : 0;
    rf_array_store(&arrays->result, s.index,
                   is_backward ? seed * rf_curve_derivative(a->coefficients, &basis)
                               : rf_curve_forward(a->coefficients, &basis));
    RF_UNROLL
    for (int term = 0; term < RF_CURVE_TERMS; term++) {
        const int k = term - basis.first_term;
        terms[term] = vd_set(k >= 0 && k < RF_CURVE_ORDER ? seed * basis.weights[k] : 0);
    }
}

/* Each public parameter, its field of rf_model_parameters, and the value that leaves its stage out. */
// clang-format off
#define RF_COUNTS_PARAMETERS(DO)                                                            \
    DO(PHOTONS, flat, 1) DO(DARK, dark, 0) DO(GAIN, gain, 1) DO(OFFSET, offset, 0)          \
    DO(AIR, air, 0) DO(RING_OFFSET, ring_offset, 0) DO(RING_SLOPE, ring_slope, 0)           \
    DO(HARDENING_SCALE, hardening_scale, 1) DO(SOFT_FRACTION, soft_fraction, 0)             \
    DO(HARDENING_RATE, hardening_rate, 1)
// clang-format on

typedef struct rf_counts_stage_arguments {
    rf_stage_arrays arrays;
    rf_parameters parameters;
    double *gradients[RF_MAX_PARAMETERS]; /* optional and dense: each pixel's */
} rf_counts_stage_arguments;

RF_KERNEL void rf_map_counts_stage(const rf_counts_stage_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const rf_stage_arrays *arrays = &a->arrays;
    rf_model_parameters parameters = {.air = vd_set(0)};
#define RF_LOAD_PARAMETER(name, field, neutral) \
    parameters.field = rf_broadcast_load(&a->parameters.of[RF_PARAMETER_##name], s.index, s.count, neutral);
    RF_COUNTS_PARAMETERS(RF_LOAD_PARAMETER)
    const rf_chain_pass pass =
        rf_chain_run(RF_SCANNER_STAGES | RF_RESPONSE_STAGES | rf_domain_chain(RF_COUNTS), parameters,
                     rf_stage_load(arrays, &arrays->input, 0, s));
    if (!rf_array_given(&arrays->seed)) {
        rf_stage_store(arrays, 0, s, rf_chain_output(&pass));
        return;
    }
    rf_model_parameters by = parameters;
    rf_stage_store(arrays, 0, s, rf_chain_adjoint(&pass, rf_stage_load(arrays, &arrays->seed, 0, s), &by));
#define RF_STORE_GRADIENT(name, field, neutral) \
    if (a->gradients[RF_PARAMETER_##name])      \
        vd_store_first(a->gradients[RF_PARAMETER_##name] + s.index, s.count, by.field);
    RF_COUNTS_PARAMETERS(RF_STORE_GRADIENT)
}
