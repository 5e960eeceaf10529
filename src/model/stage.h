/* What the stages of the image model have in common. The model is a chain of stages from a ray's optical
   depth (its line integral) to the value that a pixel is expected to hold: see model/chain.h.

   A stage NAME maps an input x to an output y, and is these five things:

     rf_NAME_stage                          its halo, and its parameters with their priors
     rf_NAME_forward(p, x)                  y
     rf_NAME_derivative(at, dx, dp)         the change of y for a change dx of x and dp of the parameters;
                                            dp may be NULL, which holds the parameters fixed
     rf_NAME_adjoint(at, seed, gradient)    the transpose of that. From the derivative of a loss by y, it
                                            returns the derivative by x and writes those by its parameters
     rf_NAME_inverse(p, y)                  x

   The functions are lane-typed, so one source serves every back end and is inlined into the projector's
   kernels. On the host `vd` is a double, and they can be called as they are. They see one energy channel
   and hold no state: for several channels, a chain runs once for each, with that channel's parameters. */
#pragma once

#include "numeric/lane.h"

#include <stddef.h>

/* The parameters of all stages, as they apply to one pixel. A chain reads only those of its own stages. */
typedef struct rf_model_parameters {
    vd hardening_scale, soft_fraction, hardening_rate;
    vd air;
    vd ring_offset, ring_slope;
    vd contrast, scatter, inverse_transmission;
    vd gain, offset;
    vd flat, dark;
} rf_model_parameters;

/* Where a stage is differentiated. */
typedef struct rf_stage_point {
    const rf_model_parameters *parameters;
    vd input, output;
} rf_stage_point;

/* Which pixels have the same value of a parameter. */
typedef enum rf_parameter_scope { RF_PER_SCAN, RF_PER_VIEW, RF_PER_PIXEL } rf_parameter_scope;

/* A Gaussian, cut off below `lowest`. Its mean is the value that holds if none is given or fitted. A sigma of
   0 marks a parameter that is measured and not fitted, and an infinite one a uniform prior. */
typedef struct rf_parameter_prior {
    double mean, sigma, lowest;
} rf_parameter_prior;

typedef struct rf_parameter_info {
    const char *name;
    size_t field; /* its offset in rf_model_parameters */
    rf_parameter_scope scope;
    rf_parameter_prior prior;
} rf_parameter_info;

enum { RF_MAX_STAGE_PARAMETERS = 3 };

typedef struct rf_stage_info {
    const char *name;
    int halo; /* in pixels: how far from an output pixel the input is read. 0 for a pointwise stage */
    int parameter_count;
    rf_parameter_info parameters[RF_MAX_STAGE_PARAMETERS];
} rf_stage_info;
