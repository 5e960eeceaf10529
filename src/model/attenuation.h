/* The stages of the image model that take an optical depth t to the transmission of the beam, or to its
   logarithm. model/stage.h describes the functions of a stage. */
#pragma once

#include "model/stage.h"
#include "numeric/exp_log.h"

/* Air: t + air. A ray that misses the object measures this optical depth, which is not 0 if the flat field
   was taken in a brighter or dimmer beam. It follows the flux from view to view. */
static const rf_stage_info rf_air_stage = {
    .name = "air",
    .parameter_count = 1,
    .parameters = {{.name = "air",
                    .field = offsetof(rf_model_parameters, air),
                    .scope = RF_PER_VIEW,
                    .prior = {.mean = 0, .sigma = INFINITY, .lowest = -INFINITY}}}};

RF_KERNEL vd rf_air_forward(const rf_model_parameters *p, vd t) {
    return t + p->air;
}

RF_KERNEL vd rf_air_derivative(rf_stage_point at, vd dt, const rf_model_parameters *dp) {
    (void)at;
    return dp ? dt + dp->air : dt;
}

RF_KERNEL vd rf_air_adjoint(rf_stage_point at, vd seed, rf_model_parameters *gradient) {
    (void)at;
    gradient->air = seed;
    return seed;
}

RF_KERNEL vd rf_air_inverse(const rf_model_parameters *p, vd y) {
    return y - p->air;
}

/* Rings: t + offset + slope t, for a pixel whose gain is not that of the flat field, and depends on the
   intensity. The spread of these parameters is measured on each detector. */

static const rf_stage_info rf_rings_stage = {
    .name = "rings",
    .parameter_count = 2,
    .parameters = {{.name = "ring_offset",
                    .field = offsetof(rf_model_parameters, ring_offset),
                    .scope = RF_PER_PIXEL,
                    .prior = {.mean = 0, .sigma = INFINITY, .lowest = -INFINITY}},
                   {.name = "ring_slope",
                    .field = offsetof(rf_model_parameters, ring_slope),
                    .scope = RF_PER_PIXEL,
                    .prior = {.mean = 0, .sigma = INFINITY, .lowest = -1}}}};

RF_KERNEL vd rf_rings_forward(const rf_model_parameters *p, vd t) {
    return t + (p->ring_offset + p->ring_slope * t);
}

RF_KERNEL vd rf_rings_derivative(rf_stage_point at, vd dt, const rf_model_parameters *dp) {
    const vd from_input = (1.0 + at.parameters->ring_slope) * dt;
    return dp ? from_input + dp->ring_offset + at.input * dp->ring_slope : from_input;
}

RF_KERNEL vd rf_rings_adjoint(rf_stage_point at, vd seed, rf_model_parameters *gradient) {
    gradient->ring_offset = seed;
    gradient->ring_slope = at.input * seed;
    return (1.0 + at.parameters->ring_slope) * seed;
}

RF_KERNEL vd rf_rings_inverse(const rf_model_parameters *p, vd y) {
    return (y - p->ring_offset) / (1.0 + p->ring_slope);
}

/* Beer's law: the transmission exp(-t). */
static const rf_stage_info rf_beer_stage = {.name = "beer"};

// ANCHOR: beer
RF_KERNEL vd rf_beer_forward(const rf_model_parameters *p, vd t) {
    (void)p;
    return rf_exp(-t);
}

RF_KERNEL vd rf_beer_derivative(rf_stage_point at, vd dt, const rf_model_parameters *dp) {
    (void)dp;
    return -at.output * dt;
}

RF_KERNEL vd rf_beer_adjoint(rf_stage_point at, vd seed, rf_model_parameters *gradient) {
    (void)gradient;
    return -at.output * seed;
}

RF_KERNEL vd rf_beer_inverse(const rf_model_parameters *p, vd transmission) {
    (void)p;
    return -rf_log(transmission);
}
// ANCHOR_END: beer

/* The logarithm of the transmission, -t. It takes the place of Beer's law for images in the log domain. */
static const rf_stage_info rf_log_transmission_stage = {.name = "log_transmission"};

RF_KERNEL vd rf_log_transmission_forward(const rf_model_parameters *p, vd t) {
    (void)p;
    return -t;
}

RF_KERNEL vd rf_log_transmission_derivative(rf_stage_point at, vd dt, const rf_model_parameters *dp) {
    (void)at;
    (void)dp;
    return -dt;
}

RF_KERNEL vd rf_log_transmission_adjoint(rf_stage_point at, vd seed, rf_model_parameters *gradient) {
    (void)at;
    (void)gradient;
    return -seed;
}

RF_KERNEL vd rf_log_transmission_inverse(const rf_model_parameters *p, vd y) {
    (void)p;
    return -y;
}
