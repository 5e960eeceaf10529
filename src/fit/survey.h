/* What a reconstruction learns from the measured line integrals before it starts, on the host. */
#pragma once

#include "backend/backend.h"
#include "base/store.h"

typedef struct rf_survey {
    double air;              /* the line integral of a ray that meets nothing */
    double noise;            /* the pixels' variance over the noise model's */
    double attenuation;      /* a rough typical line integral, per pixel across the object */
    bool wide, tall;         /* the object runs past the detector's sides, and past its top or bottom */
    int64_t bright, striped; /* pixels that were masked */
} rf_survey;

/* Writes the measured line integrals, with NaN for pixels that are not used. They may replace the values. */
static inline void rf_measure_depth(const rf_context *host, const int64_t shape[3], rf_model model,
                                    const rf_observed *observed, float *depth) {
    rf_map_run(host, RF_MAP_measure, &(rf_scan_arguments){model, *observed, .images = depth}, shape[0],
               shape[1], shape[2]);
}

/* Bright spots and stripes become NaN in those line integrals, and an optional dense mask becomes 0 wherever
 * they are NaN. Of `observed`, only the noise model counts. False when out of memory. */
bool rf_survey_scan(const rf_geometry *geometry, rf_model model, const rf_observed *observed, uint8_t *mask,
                    const rf_store *depth, rf_survey *survey);
/* `stored`: the line integrals are not in memory. */
int64_t rf_survey_bytes(const rf_geometry *geometry, bool stored);
