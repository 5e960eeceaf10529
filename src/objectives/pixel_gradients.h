/* A map kernel for what the objective calls give on request: a loss for each group of pixels, and each
   pixel's derivatives by its photons, its dark and its weight. */
#pragma once

#include "objectives/observed.h"
#include "objectives/validate.h"

typedef struct rf_pixel_gradient_arguments {
    rf_evaluation how;
    rf_observed observed;
    rf_array input;
    /* All optional. The factors are the derivatives by the pixels' losses. */
    rf_array factors, by_photons, by_dark, by_weight;
} rf_pixel_gradient_arguments;

RF_KERNEL rf_loss_term rf_term_in_form(const rf_evaluation *how, rf_pixel pixel, vd input) {
    if (how->form == RF_FORM_DEPTH)
        return rf_mask_term(pixel, rf_depth_term(how->settings, pixel, input));
    return rf_mask_term(pixel, rf_plain_term(how->settings, pixel, input, how->input_is_fp64));
}

RF_KERNEL void rf_store_if_wanted(const rf_array *array, rf_site s, vd x) {
    if (rf_array_given(array))
        rf_broadcast_store(array, s.index, s.count, x);
}

RF_KERNEL void rf_map_pixel_gradients(const rf_pixel_gradient_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    rf_pixel pixel = rf_observed_pixels(&a->observed, s.index, s.count);
    const vd input = rf_broadcast_load(&a->input, s.index, s.count, 0);
    const vd factor = rf_broadcast_load(&a->factors, s.index, s.count, 1);
    const rf_loss_term term = rf_term_in_form(&a->how, pixel, input);
    terms[0] = term.loss;
    /* The prediction is photons exp(-depth) + dark, so its slope by the photons is minus that by the depth,
       over the photons. */
    rf_store_if_wanted(&a->by_photons, s,
                       vd_select(rf_pixel_active(pixel), -factor * term.seed / pixel.photons, vd_set(0)));
    if (rf_array_given(&a->by_dark))
        rf_store_if_wanted(
            &a->by_dark, s,
            factor * rf_mask_term(pixel, rf_plain_term(a->how.settings, pixel, term.prediction, true)).seed);
    pixel.weight = vd_set(1);
    if (rf_array_given(&a->by_weight))
        rf_store_if_wanted(&a->by_weight, s, factor * rf_term_in_form(&a->how, pixel, input).loss);
}
