/* The projection and its adjoint for arrays in the back end's memory. A scan whose views are all aligned (see
   projector/aligned.h) takes a much faster way, whose results differ by rounding. The choice depends on the
   scene alone, so it is the same on every back end. A context's team splits both operations, whose images
   must then be dense. */
#pragma once

#include "backend/memory.h"

bool rf_scene_is_aligned(const rf_scene *scene, const rf_trial *trial);

typedef enum rf_operations { RF_FORWARD = 1, RF_ADJOINT = 2, RF_ONLY_ALIGNED = 4 } rf_operations;

/* The size of `work`, for these views or fewer. */
int64_t rf_operator_bytes(const rf_context *context, const rf_scene *scene, unsigned operations);

/* The faults are pixels that are not finite; `first` is only a pixel of the first view with one, if `count`
 * is not 0. */
rf_faults rf_operator_forward(const rf_context *context, void *work, const rf_project_call *call);

/* Writes the scene's volume. False, and nothing is written, if the images are not finite. */
bool rf_operator_adjoint(const rf_context *context, void *work, const rf_scene *scene, rf_trial trial,
                         const rf_array *images);
