/* Losses and their seeds (derivatives), on the caller's arrays. book/src/objectives.md has the formulas. */
#ifndef RAYFIT_OBJECTIVE_H
#define RAYFIT_OBJECTIVE_H

#include "rayfit/array.h"
#include "rayfit/context.h"

#include <stddef.h>

/* The last two are 1 - correlation, summed over images, which are the last two axes. They are for
   rf_objective and rf_register. */
typedef enum rf_loss { RF_GAUSSIAN = 0, RF_POISSON, RF_QUASI_POISSON, RF_NCC, RF_GRADIENT_NCC } rf_loss;

/* How an optical depth t becomes a prediction p. */
typedef enum rf_domain {
    RF_COUNTS = 0, /* p = photons exp(-t) + dark */
    RF_LOG         /* p = -t; Gaussian loss only */
} rf_domain;

/* Observations and their noise model. The arrays broadcast as in NumPy: to an objective's prediction or
 * depth, and in other calls to `values`. */
typedef struct rf_observations {
    size_t size; /* sizeof(rf_observations) */
    rf_loss loss;
    rf_domain domain;     /* read by the depth form and by fits */
    double normalisation; /* multiplies every weight */
    rf_array values;      /* FP32 */
    rf_array weights;     /* FP32, optional */
    rf_array mask;        /* U8, optional: 1 uses a pixel, 0 ignores it whatever it holds */
    rf_array photons;     /* FP32 or FP64; the depth form needs it for RF_COUNTS */
    rf_array dark;        /* FP32 or FP64, optional, for RF_COUNTS */
} rf_observations;

static inline rf_observations rf_observations_default(void) {
    static rf_observations zero;
    rf_observations observations = zero;
    observations.size = sizeof observations;
    observations.normalisation = 1.0;
    return observations;
}

enum { RF_FLAG_BAD_INPUT = 1, RF_FLAG_BAD_RESULT = 2 };

typedef struct rf_faults {
    int64_t count;
    int64_t first; /* the lowest C-order index at fault, or -1 */
} rf_faults;

typedef struct rf_objective_result {
    double loss; /* the sum over all pixels; NaN when a flag is set */
    int32_t flags;
    rf_faults bad_input, bad_result;
} rf_objective_result;

/* These calls return RF_BAD_INPUT or RF_BAD_RESULT when they set that flag (the first wins), with a message
   that names the pixel. Outputs are optional, FP32 or FP64, and have the shape of the prediction or depth. An
   output may be the very same array as the prediction or depth; it must not overlap anything else. */

/* The loss of an FP32 or FP64 prediction, and its derivative by the prediction. */
RF_API rf_status rf_objective(rf_context *context, const rf_observations *observations,
                              const rf_array *prediction, const rf_array *seed, rf_objective_result *result,
                              rf_error *error);

/* The loss of an FP64 optical depth, the prediction that it gives, and the derivative by the depth. */
RF_API rf_status rf_depth_objective(rf_context *context, const rf_observations *observations,
                                    const rf_array *depth, const rf_array *prediction, const rf_array *seed,
                                    rf_objective_result *result, rf_error *error);

/* Either of those objectives, with more outputs. All arrays are FP32 or FP64, and all but `input` optional.
 */
typedef struct rf_objective_arrays {
    size_t size;      /* sizeof(rf_objective_arrays) */
    int64_t is_depth; /* 1 if the input is an FP64 depth, and 0 if it is a prediction */
    rf_array input, seed;
    /* Out: a loss for each index of the input's first axes, with the bits of a call on that part alone. Its
       shape is that of those axes. A correlation needs whole images. */
    rf_array losses;
    /* Out: derivatives by those arrays of the observations, in their shapes. A correlation has none. */
    rf_array photons_gradient, dark_gradient, weights_gradient;
    /* For those three: a factor on the loss of each index of the first axes, as a backward pass has it. */
    rf_array loss_seeds;
} rf_objective_arrays;

static inline rf_objective_arrays rf_objective_arrays_default(void) {
    static rf_objective_arrays zero;
    rf_objective_arrays arrays = zero;
    arrays.size = sizeof arrays;
    return arrays;
}

RF_API rf_status rf_objective_batch(rf_context *context, const rf_observations *observations,
                                    const rf_objective_arrays *arrays, rf_objective_result *result,
                                    rf_error *error);

/* Checks the observations alone. `result` may be NULL; its loss is 0 when they pass. */
RF_API rf_status rf_observations_validate(rf_context *context, const rf_observations *observations,
                                          rf_objective_result *result, rf_error *error);

#define RF_MAX_PHOTONS 1e9

/* Draws U32 counts with the mean photons exp(-depth) from an FP32 or FP64 depth of the same shape. A count
   depends only on the seed, its mean and its C-order index. `counts` may share an FP32 depth's memory. */
RF_API rf_status rf_simulate_counts(rf_context *context, const rf_array *depth, double photons, uint64_t seed,
                                    const rf_array *counts, rf_error *error);

#endif
