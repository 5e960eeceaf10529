/* The chains that fits, verdicts, simulations and reports use, from an optical depth t to an expected value:

     RF_COUNTS    flat (gain exp(-(t + air)) + offset) + dark
     RF_LOG       gain (-(t + air)) + offset

   and their inverse, from a measured value to an optical depth. Air, gain and offset are optional, and in a
   scan t may first pass through the stages of hardening and rings. */
#pragma once

#include "model/chain.h"
#include "rayfit/objective.h"

/* From the transmission to the recorded value. */
#define RF_DETECTOR_STAGES (RF_CHAIN(flat) | RF_CHAIN(dark))
/* What a registration may fit for each view. */
#define RF_RESPONSE_STAGES (RF_CHAIN(gain) | RF_CHAIN(offset))
/* What a reconstruction may fit for its scanner. */
#define RF_SCANNER_STAGES (RF_CHAIN(hardening) | RF_CHAIN(air) | RF_CHAIN(rings))
#define RF_NO_STAGES 0U

/* The stages that the domain always has. */
RF_INLINE rf_chain rf_domain_chain(rf_domain domain) {
    return domain == RF_COUNTS ? RF_CHAIN(beer) | RF_DETECTOR_STAGES : RF_CHAIN(log_transmission);
}

/* A value and its derivative by the optical depth. */
typedef struct rf_expectation {
    vd value, derivative;
    /* In these lanes the value is exactly scale exp(-exponent), and the derivative is minus the value. A loss
       can then take its logarithm even where it underflows. */
    md is_exponential;
    vd scale, exponent;
} rf_expectation;

/* Past this optical depth exp(-t) is about to be subnormal, although flat exp(-t) need not be. */
#define RF_UNDERFLOW_DEPTH 700.0

/* `chain` has Beer's law. */
RF_KERNEL rf_expectation rf_expect_counts(rf_chain chain, rf_model_parameters parameters, vd depth) {
    const rf_chain from_beer = chain & ~(RF_CHAIN(beer) - 1);
    const rf_chain_pass along_ray = rf_chain_run(chain & ~from_beer, parameters, depth);
    const vd exponent = rf_chain_output(&along_ray);
    const vd flat = parameters.flat;

    /* Where the flat follows Beer's law directly, it can move into the exponent. */
    const bool is_plain = from_beer == rf_domain_chain(RF_COUNTS);
    const md underflows = vd_lt(vd_set(RF_UNDERFLOW_DEPTH), exponent);
    vd t = exponent;
    if (is_plain && md_any(underflows)) {
        t = vd_select(underflows, t - rf_log(flat), t);
        parameters.flat = vd_select(underflows, vd_set(1), flat);
    }

    const rf_chain_pass pass = rf_chain_run(from_beer, parameters, t);
    const vd dt = rf_chain_derivative(&along_ray, vd_set(1), NULL);
    return (rf_expectation){.value = rf_chain_output(&pass),
                            .derivative = rf_chain_derivative(&pass, dt, NULL),
                            .is_exponential = is_plain ? vd_zero(parameters.dark) : md_all_if(false),
                            .scale = flat,
                            .exponent = exponent};
}

/* The expected value of a pixel, through the domain's stages and the `optional` ones. */
RF_KERNEL rf_expectation rf_expect(rf_domain domain, rf_chain optional, rf_model_parameters parameters,
                                   vd depth) {
    if (domain == RF_COUNTS)
        return rf_expect_counts(rf_domain_chain(RF_COUNTS) | optional, parameters, depth);
    const rf_chain_pass pass = rf_chain_run(rf_domain_chain(RF_LOG) | optional, parameters, depth);
    return (rf_expectation){.value = rf_chain_output(&pass),
                            .derivative = rf_chain_derivative(&pass, vd_set(1), NULL),
                            .is_exponential = md_all_if(false)};
}

/* The same for an ideal detector, with a flat of 1 and no dark: the transmission, or its logarithm. */
RF_KERNEL rf_expectation rf_expect_normalised(rf_domain domain, vd depth) {
    const rf_model_parameters none = {.air = vd_set(0)};
    const rf_chain_pass pass = domain == RF_COUNTS ? rf_chain_run(RF_CHAIN(beer), none, depth)
                                                   : rf_chain_run(RF_CHAIN(log_transmission), none, depth);
    return (rf_expectation){.value = rf_chain_output(&pass),
                            .derivative = rf_chain_derivative(&pass, vd_set(1), NULL),
                            .is_exponential = md_all_if(false)};
}

RF_KERNEL vd rf_transmission(vd depth) {
    return rf_beer_forward(NULL, depth);
}

/* Flat-field correction, (value - dark) / flat: what an ideal detector would have measured. */
RF_KERNEL vd rf_normalised_value(rf_model_parameters parameters, vd value) {
    return rf_chain_inverse(RF_DETECTOR_STAGES, parameters, value);
}

/* A starved pixel, which counted no more than its dark level, has no logarithm. It is given so many counts,
   or this transmission if that is less, which keeps it opaque under a flat of only a few counts. */
#define RF_STARVED_COUNTS 0.5
#define RF_STARVED_TRANSMISSION 1e-3

/* The inverse of the domain's stages: the optical depth that a measured value stands for. */
RF_KERNEL vd rf_depth_of_value(rf_domain domain, rf_model_parameters parameters, vd value) {
    if (domain == RF_LOG)
        return rf_chain_inverse(rf_domain_chain(RF_LOG), parameters, value);
    const vd transmission = rf_normalised_value(parameters, value);
    const vd starved = vd_min(RF_STARVED_COUNTS / parameters.flat, vd_set(RF_STARVED_TRANSMISSION));
    return rf_beer_inverse(&parameters, vd_select(vd_positive(transmission), transmission, starved));
}

/* The parameters of RF_RESPONSE_STAGES for one view. */
typedef struct rf_response {
    double gain, offset;
} rf_response;

#define RF_NEUTRAL_RESPONSE ((rf_response){.gain = 1, .offset = 0})

/* In the log domain, rayfit/register.h and result files give the offset of the optical depth, which is minus
   that of the image. This converts either way, and never gives -0. */
static inline double rf_reported_offset(rf_domain domain, double offset) {
    return domain == RF_LOG ? 0 - offset : 0 + offset;
}
