/* The covariance of all bodies' parameters: a jackknife over the blocks of patches, plus the inverse
 * information. */
#pragma once

#include "fit/bodies/descent.h"

typedef struct rf_body_covariance {
    double *matrix; /* over the solver's parameters */
    /* Work space. */
    rf_normal_equations block;
    double *vectors[2];
} rf_body_covariance;

void rf_body_covariance_lay_out(rf_body_covariance *covariance, int parameters, rf_arena *host);

/* Straight after a descent at the finest level, whose last comparison `call` repeats. `geometry_sigma` is as
   in rf_register_options. */
void rf_body_covariance_measure(const rf_body_covariance *covariance, const rf_body_solver *solver,
                                rf_comparison_call call, const double geometry_sigma[6]);
