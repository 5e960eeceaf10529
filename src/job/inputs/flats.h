/* A scan's stacks of flats and darks become one frame of photons and one of the dark level. Frames and single
   values far outside the noise are left out of the means, with a note. */
#pragma once

#include "base/pool.h"
#include "io/contents/observations.h"

/* Of flats that were taken both before and after the scan. The photons at a place in the file are the mean's,
   times 1 + slope (place - the mean's place). */
typedef struct rf_flat_drift {
    float *slopes; /* for each pixel; NULL if the flat field does not change */
    double place;
} rf_flat_drift;

/* Whether the file shows that. */
bool rf_flats_surround_scan(const rf_observation_file *file);

/* Takes stacks that have been read; either may be absent. Each result is in the first frame of its stack.
   `drift` is NULL if it is not wanted. */
rf_status rf_flats_combine(rf_scope *scope, rf_pool *pool, const rf_observation_file *file,
                           rf_flat_drift *drift);

/* Scales some views' counts to what they would have been in the mean flat field. */
void rf_undo_flat_drift(const rf_flat_drift *drift, const rf_observation_file *file, rf_range views,
                        float *values);
