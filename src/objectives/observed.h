/* The observations of a call, and how kernels read a pixel of them. */
#pragma once

#include "base/array.h"
#include "numeric/site.h"
#include "objectives/loss.h"

/* The fields of rf_pixel, each broadcast over all pixels (see rf_array_broadcast). A field that is left out
   reads as 1, but the dark as 0. */
typedef struct rf_observed {
    rf_array values, weights, mask, photons, dark;
} rf_observed;

RF_KERNEL double rf_value_or(const rf_array *array, int64_t index, double otherwise) {
    return rf_array_given(array) ? rf_array_value(array, index) : otherwise;
}

/* One pixel, in every lane. */
RF_KERNEL rf_pixel rf_observed_pixel(const rf_observed *observed, int64_t index) {
    return (rf_pixel){.y = vd_set(rf_array_value(&observed->values, index)),
                      .weight = vd_set(rf_value_or(&observed->weights, index, 1)),
                      .mask = vd_set(rf_value_or(&observed->mask, index, 1)),
                      .photons = vd_set(rf_value_or(&observed->photons, index, 1)),
                      .dark = vd_set(rf_value_or(&observed->dark, index, 0))};
}

/* `count` neighbouring pixels of one row, one to a lane. */
RF_KERNEL rf_pixel rf_observed_pixels(const rf_observed *observed, int64_t first, int count) {
    return (rf_pixel){.y = rf_broadcast_load(&observed->values, first, count, 0),
                      .weight = rf_broadcast_load(&observed->weights, first, count, 1),
                      .mask = rf_broadcast_load(&observed->mask, first, count, 1),
                      .photons = rf_broadcast_load(&observed->photons, first, count, 1),
                      .dark = rf_broadcast_load(&observed->dark, first, count, 0)};
}

/* Up to RF_RUN neighbouring pixels of one row. */
typedef struct rf_pixel_run {
    double y[RF_RUN], weight[RF_RUN], mask[RF_RUN], photons[RF_RUN], dark[RF_RUN];
} rf_pixel_run;

RF_ROUTINE void rf_observed_run(const rf_observed *observed, int64_t first, int count, rf_pixel_run *run) {
    rf_broadcast_load_run(&observed->values, first, count, 0, run->y);
    rf_broadcast_load_run(&observed->weights, first, count, 1, run->weight);
    rf_broadcast_load_run(&observed->mask, first, count, 1, run->mask);
    rf_broadcast_load_run(&observed->photons, first, count, 1, run->photons);
    rf_broadcast_load_run(&observed->dark, first, count, 0, run->dark);
}

RF_KERNEL rf_pixel rf_pixels_in_run(const rf_pixel_run *run, int i) {
    return (rf_pixel){.y = vd_load(run->y + i),
                      .weight = vd_load(run->weight + i),
                      .mask = vd_load(run->mask + i),
                      .photons = vd_load(run->photons + i),
                      .dark = vd_load(run->dark + i)};
}
