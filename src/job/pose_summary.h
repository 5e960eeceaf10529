/* A fitted pose in words and for --json, as the tasks `register` and `align_points` give it. Each call adds
   lines to a text. */
#pragma once

#include "io/json.h"
#include "rayfit/fit.h"

/* `advice` is for a fit that did not converge. */
void rf_say_stop(rf_stop stop, int64_t iterations, const char *advice, rf_error *text);

void rf_say_undetermined(const double direction[6], rf_error *text);

void rf_say_second_pose(const double pose[16], const double centre[3], rf_error *text);

typedef struct rf_fitted_pose {
    const double *matrix;     /* 4 x 4 */
    const double *rigid;      /* the same, without any scale about the centre */
    const double *centre;     /* of the object: the rotation turns about it */
    const double *covariance; /* 6 x 6, of the translation and then the rotation in radians */
} rf_fitted_pose;

/* Also adds the object "pose" to the summary, and returns it. */
cJSON *rf_summarise_pose(rf_scope *scope, rf_fitted_pose pose, cJSON *summary, rf_error *text);
