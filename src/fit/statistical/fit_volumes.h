/* Copies a statistical fit's volumes between the ranks' back ends and the host of rank 0. All ranks call each
   function together, and `values` counts only on rank 0. */
#pragma once

#include "fit/statistical/statistical_fit.h"

/* Some slices of the wanted volume, which has this shape, out of a finished fit's padded one. */
rf_status rf_fit_read_volume(const rf_statistical_fit *fit, const int64_t shape[3], rf_range slices,
                             float *values, rf_error *error);

/* For checkpoints, all volumes of the fit's state are stacked along z, at the current level. */
void rf_fit_stack_shape(const rf_statistical_fit *fit, int64_t shape[3]);
void rf_fit_read_stack(const rf_statistical_fit *fit, rf_range slices, float *values);
void rf_fit_write_stack(const rf_statistical_fit *fit, rf_range slices, const float *values);
