/* The stages of the image model, on the caller's arrays, with their backward passes. book/src/physics.md has
   the formulas. All arrays are FP32 or FP64, and the arithmetic is FP64. */
#ifndef RAYFIT_STAGES_H
#define RAYFIT_STAGES_H

#include "rayfit/array.h"
#include "rayfit/context.h"

/* A stage's parameters follow its name, in their order. The output has the input's shape, unless another is
   given. Images are the last two axes. */
typedef enum rf_stage {
    /* From attenuations (...) to each material's part of them (M, ...).
       attenuations (M): of up to 8 materials, positive and rising. */
    RF_MATERIALS = 0,
    /* From the line integrals of those parts (M, ...) to the signal (...), which is 1 in the open beam.
       weights (E): the signal of the open beam at each energy, at any scale.
       ratios (E, M): each material's attenuation at that energy, over that in the volume. */
    RF_SPECTRUM,
    /* Adds scatter to a positive signal. amplitude (); sigma: in pixels, one number or (rows, columns). */
    RF_SCATTER,
    /* A Gaussian blur. sigma: as above. */
    RF_BLUR,
    /* From optical depths to values, by a cubic spline.
       coefficients (13); knots (3): the knee, the first and the last depth. The knots have no gradient. */
    RF_RESPONSE,
    /* From optical depths to expected counts, through the pointwise stages. Its parameters are those of the
       next enum. Each is optional, and broadcasts to the input. */
    RF_EXPECTED_COUNTS
} rf_stage;

enum {
    RF_PARAMETER_PHOTONS,
    RF_PARAMETER_DARK,
    RF_PARAMETER_GAIN,
    RF_PARAMETER_OFFSET,
    RF_PARAMETER_AIR,
    RF_PARAMETER_RING_OFFSET,
    RF_PARAMETER_RING_SLOPE,
    RF_PARAMETER_HARDENING_SCALE,
    RF_PARAMETER_SOFT_FRACTION,
    RF_PARAMETER_HARDENING_RATE,
    RF_MAX_PARAMETERS
};

/* One for each parameter, with zeros after the last. */
typedef struct rf_parameters {
    rf_array of[RF_MAX_PARAMETERS];
} rf_parameters;

/* An output that is not finite gives RF_BAD_RESULT. Outputs must not overlap inputs. */
RF_API rf_status rf_stage_forward(rf_context *context, rf_stage stage, const rf_array *input,
                                  const rf_parameters *parameters, const rf_array *output, rf_error *error);

/* From `seed`, the derivative of a loss by the output, to those by the input and by the parameters. Each is
   optional, and has the shape of what it is by. */
RF_API rf_status rf_stage_backward(rf_context *context, rf_stage stage, const rf_array *input,
                                   const rf_parameters *parameters, const rf_array *seed,
                                   const rf_array *input_gradient, const rf_parameters *gradients,
                                   rf_error *error);

/* The last two need the build with files, which has xraylib's tables. */

/* The attenuation per mm of a formula or a NIST compound, at energies from 1 to 800 keV. A density of 0 is
   the tables' own, in g/cm^3. */
RF_API rf_status rf_attenuation(const char *material, double density, const double *kev, int64_t count,
                                double *attenuation, rf_error *error);

#define RF_TUBE_SPECTRUM_LENGTH 136

/* The energies of a tube with a thick tungsten anode, from 20 to 300 kV, and its photons before any filter,
   which sum to 1. */
RF_API rf_status rf_tube_spectrum(double kvp, double anode_angle_deg, double kev[RF_TUBE_SPECTRUM_LENGTH],
                                  double photons[RF_TUBE_SPECTRUM_LENGTH], rf_error *error);

#endif
