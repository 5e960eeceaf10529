/* The weights of a Gaussian kernel on a row of pixels. Standard deviations are in pixels. */
#pragma once

#include <stdint.h>

/* The distance past which the kernel is 0. */
int64_t rf_gaussian_halo(double sigma);

/* Writes the weights at the distances 0 to the halo. Over both sides, they sum to 1. */
void rf_gaussian_weights(double sigma, double *weights);

/* Their derivatives by sigma. */
void rf_gaussian_weight_slopes(double sigma, double *slopes);
