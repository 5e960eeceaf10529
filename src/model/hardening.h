/* Beam hardening of one material, with no spectrum given (Baur, Uhlmann, Pöschel and Schröter, Rev. Sci.
   Instrum. 90, 2019, compare such curves). The beam's attenuation coefficient is a constant part plus a part
   that has a gamma distribution over its photons, and so dies away with depth:

     t = scale ((1 - soft) x + soft log(1 + rate x) / rate)

   x is proportional to the path through the material. Below 0 the curve goes on straight. model/stage.h
   describes the functions of a stage. */
#pragma once

#include "model/stage.h"
#include "numeric/exp_log.h"

static const rf_stage_info rf_hardening_stage = {
    .name = "hardening",
    .parameter_count = 3,
    .parameters = {{.name = "hardening_scale",
                    .field = offsetof(rf_model_parameters, hardening_scale),
                    .scope = RF_PER_SCAN,
                    .prior = {.mean = 1, .sigma = INFINITY, .lowest = 0}},
                   {.name = "soft_fraction",
                    .field = offsetof(rf_model_parameters, soft_fraction),
                    .scope = RF_PER_SCAN,
                    .prior = {.mean = 0, .sigma = INFINITY, .lowest = 0}},
                   {.name = "hardening_rate",
                    .field = offsetof(rf_model_parameters, hardening_rate),
                    .scope = RF_PER_SCAN,
                    .prior = {.mean = 1, .sigma = INFINITY, .lowest = 0}}}};

/* The soft part's log(1 + rate x) / rate, and its slope. */
RF_KERNEL vd rf_soft_depth(const rf_model_parameters *p, vd x) {
    const vd positive = vd_max(x, vd_set(0));
    return rf_log1p(p->hardening_rate * positive) / p->hardening_rate + (x - positive);
}

RF_KERNEL vd rf_soft_slope(const rf_model_parameters *p, vd x) {
    return 1.0 / (1.0 + p->hardening_rate * vd_max(x, vd_set(0)));
}

RF_KERNEL vd rf_hardening_forward(const rf_model_parameters *p, vd x) {
    return p->hardening_scale * (x + p->soft_fraction * (rf_soft_depth(p, x) - x));
}

RF_KERNEL vd rf_hardening_slope(const rf_model_parameters *p, vd x) {
    return p->hardening_scale * (1.0 + p->soft_fraction * (rf_soft_slope(p, x) - 1.0));
}

RF_KERNEL vd rf_hardening_adjoint(rf_stage_point at, vd seed, rf_model_parameters *gradient) {
    const rf_model_parameters *p = at.parameters;
    const vd x = at.input, soft = rf_soft_depth(p, x);
    gradient->hardening_scale = at.output / p->hardening_scale * seed;
    gradient->soft_fraction = p->hardening_scale * (soft - x) * seed;
    gradient->hardening_rate =
        p->hardening_scale * p->soft_fraction * (x * rf_soft_slope(p, x) - soft) / p->hardening_rate * seed;
    return rf_hardening_slope(p, x) * seed;
}

RF_KERNEL vd rf_hardening_derivative(rf_stage_point at, vd dx, const rf_model_parameters *dp) {
    const vd from_input = rf_hardening_slope(at.parameters, at.input) * dx;
    if (!dp)
        return from_input;
    rf_model_parameters by = *dp;
    (void)rf_hardening_adjoint(at, vd_set(1), &by);
    return from_input + by.hardening_scale * dp->hardening_scale + by.soft_fraction * dp->soft_fraction +
           by.hardening_rate * dp->hardening_rate;
}

/* The curve is concave, so Newton's method rises to the root from its tangent at 0. */
RF_KERNEL vd rf_hardening_inverse(const rf_model_parameters *p, vd t) {
    enum { NEWTON_STEPS = 8 };
    vd x = t / p->hardening_scale;
    for (int i = 0; i < NEWTON_STEPS; i++)
        x += (t - rf_hardening_forward(p, x)) / rf_hardening_slope(p, x);
    return x;
}
