/* What a reconstruction learns from the measured line integrals before it starts, on the host. */
#pragma once

#include "backend/backend.h"

typedef struct rf_survey {
    double air;              /* the line integral of a ray that meets nothing */
    double noise;            /* the pixels' variance over the noise model's */
    double attenuation;      /* a rough typical line integral, per pixel across the object */
    bool wide, tall;         /* the object runs past the detector's sides, and past its top or bottom */
    int64_t bright, striped; /* pixels that were masked */
} rf_survey;

/* Writes the measured line integrals into `depth`, with NaN for pixels that are not used. `mask` is the dense
   one that `observed` refers to; bright spots and stripes are cleared in it. False when out of memory. */
bool rf_survey_scan(const rf_context *host, const rf_geometry *geometry, rf_model model,
                    const rf_observed *observed, uint8_t *mask, float *depth, rf_survey *survey);
