/* One public call of a stage of the image model, and the function that each stage has for it. */
#pragma once

#include "base/error.h"
#include "ops/arrays.h"
#include "rayfit/stages.h"

/* The arrays' types and strides are checked, and so are the shapes of the seed and the gradients. All but the
   parameters are in the back end's memory. */
typedef struct rf_stage_call {
    rf_device_copies copies;
    rf_array input;
    rf_array seed;   /* left out in the forward pass */
    rf_array result; /* the output, or else the input's gradient, which is optional */
    rf_parameters parameters, gradients;
    rf_error *error;
} rf_stage_call;

static inline bool rf_stage_is_backward(const rf_stage_call *call) {
    return rf_array_given(&call->seed);
}

/* stages.c */

typedef struct rf_parameter_rule {
    const char *name;
    int rank;
    int64_t shape[2];
    double low, high; /* of every number */
} rf_parameter_rule;

/* Checks a small parameter, and gives its numbers on the host. They last as long as the call. */
rf_status rf_stage_parameter(rf_stage_call *call, int number, rf_parameter_rule rule, double **values);

/* pointwise.c */
rf_status rf_run_materials(rf_stage_call *call);
rf_status rf_run_spectrum(rf_stage_call *call);
rf_status rf_run_response(rf_stage_call *call);
rf_status rf_run_expected_counts(rf_stage_call *call);

/* spreading.c */
rf_status rf_run_scatter(rf_stage_call *call);
rf_status rf_run_blur(rf_stage_call *call);
