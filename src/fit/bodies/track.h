/* What a job needs of rf_track_bodies beyond the public call. */
#pragma once

#include "fit/bodies/body.h"

/* What rf_track_bodies finds of its bodies before it reads an image. */
typedef struct rf_track_plan {
    rf_footprint memory; /* beside its arguments */
    rf_mending mendings[RF_MAX_BODIES];
} rf_track_plan;

/* It refuses what rf_track_bodies would. */
rf_status rf_track_check(rf_context *context, const rf_body *bodies, int count, const rf_geometry *geometry,
                         const rf_track_options *options, rf_track_plan *plan, rf_error *error);
