#pragma once

#include <stdint.h>

/* Of the values that are not NaN; NaN if there are none. It reorders them. */
double rf_quantile(double *values, int64_t count, double share);
