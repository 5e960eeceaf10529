/* What fits and jobs share with the objective calls. */
#pragma once

#include "backend/backend.h"

/* Checks the struct and the arrays' types and shapes, not their contents. */
rf_status rf_observations_prepare(const rf_observations *observations, rf_form form, rf_model *model,
                                  rf_observed *observed, rf_error *error);

/* One pixel, for code on the host. */
rf_pixel rf_observed_pixel(const rf_observed *observed, int64_t index);
