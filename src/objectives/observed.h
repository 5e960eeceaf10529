/* The observations of a call, as flows. */
#pragma once

#include "base/array.h"
#include "objectives/loss.h"

/* The fields of rf_pixel, each broadcast over all pixels. Those left out read as 1; the dark as 0. */
typedef struct rf_observed {
    rf_array values, weights, mask, photons, dark;
} rf_observed;

RF_KERNEL double rf_value_or(const rf_array *array, int64_t index, double otherwise) {
    return rf_array_given(array) ? rf_array_value(array, index) : otherwise;
}

RF_KERNEL rf_pixel rf_observed_pixel(const rf_observed *o, int64_t index) {
    return (rf_pixel){vd_set(rf_array_value(&o->values, index)), vd_set(rf_value_or(&o->weights, index, 1)),
                      vd_set(rf_value_or(&o->mask, index, 1)), vd_set(rf_value_or(&o->photons, index, 1)),
                      vd_set(rf_value_or(&o->dark, index, 0))};
}
