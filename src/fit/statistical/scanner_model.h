/* The scanner's stages of the image model, for one fit: the survey's corrections at each level of the pyramid
   and in the back end's memory, and the gains that the fit goes on to refine.

   A sample of known diameter that is wider than the grid is taken to be a uniform cylinder outside it. Its
   line integrals join the pixels' offsets, and the fit projects the volume less the cylinder's attenuation.
 */
#pragma once

#include "fit/pyramid.h"
#include "objectives/ring_terms.h"
#include "objectives/scan_terms.h"
#include "preprocess/corrections.h"

typedef struct rf_scanner_model {
    /* The owner sets these. */
    const rf_corrections *corrections; /* NULL for none */
    int64_t first_row;                 /* of the fit's rows, among those of the corrections */
    double air;
    double sample_diameter; /* 0 unless the sample is wider than the detector */
    bool may_refine_gains;

    rf_chain stages;
    bool refines_gains;
    /* In the back end's memory. */
    float *flux, *positions;
    float *rings[RF_MAX_LEVELS];     /* (term, pixel of the rank's band) */
    float *cylinders[RF_MAX_LEVELS]; /* the attenuation for each of the rank's slices, or NULL */
    float *gains;                    /* the arrays of rf_ring_arguments */
    float *staging;                  /* on the host */
} rf_scanner_model;

void rf_scanner_model_lay_out(rf_scanner_model *model, const rf_pyramid *pyramid, rf_arena *host,
                              rf_arena *arena);
void rf_scanner_model_upload(const rf_scanner_model *model, const rf_context *context,
                             const rf_pyramid *pyramid);

rf_scanner_arguments rf_scanner_arguments_of(const rf_scanner_model *model, const rf_pyramid *pyramid,
                                             int64_t level);

/* The curvature of the prior on what is left of a pixel's gain, or 0 if that is not fitted. `information` is
   the pixel's in all views. */
double rf_gain_precision(double spread, double noise, double information);
/* For the finest level. `noise` is as in rf_subproblem, and `information` is a typical pixel's in one view.
 */
void rf_scanner_model_set_gain_prior(const rf_scanner_model *model, const rf_context *context,
                                     const rf_pyramid *pyramid, double noise, double information);
rf_ring_arguments rf_ring_arguments_of(const rf_scanner_model *model, const rf_pyramid *pyramid,
                                       float *images);
