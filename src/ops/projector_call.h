/* What the projector's public calls have in common: their volumes and their poses, checked and in place. */
#pragma once

#include "backend/memory.h"
#include "ops/batch.h"
#include "ops/projector.h"

struct rf_prepared_volumes {
    rf_context *context;
    rf_array volumes; /* the copy, in the back end's memory */
    void *memory;
    int64_t count;
    rf_volume_layouts layouts[];
};

typedef struct rf_projector_call {
    rf_projector *projector;
    rf_device_copies copies;
    rf_batch_shape batch;
    rf_array volumes, poses;
    rf_prepared_volumes *prepared;
    /* Of the volume that is selected, and of each of its poses. */
    rf_scene scene;
    rf_se3 *placements;
    rf_trial_pose *trials;
} rf_projector_call;

/* `use` is RF_OUTPUT for the adjoint. Whatever this returns, the call must be finished. */
rf_status rf_projector_call_start(rf_projector_call *call, rf_projector *projector, const rf_batch *batch,
                                  rf_array_use use, rf_error *error);
rf_status rf_projector_call_finish(rf_projector_call *call, rf_status status, rf_error *error);

/* Checks an array with the batch's leading axes, then (view, row, column), then `last` unless that is 0. */
rf_status rf_projector_call_check(const rf_projector_call *call, const rf_array *array, const char *name,
                                  rf_array_use use, int64_t last, rf_error *error);

rf_status rf_projector_call_select(rf_projector_call *call, int64_t volume, rf_error *error);

/* Grows one of the projector's work spaces for so many poses. */
rf_status rf_projector_reserve(rf_projector *projector, unsigned operation, int poses, rf_error *error);

/* A batch of one. */
rf_batch rf_single_batch(const rf_array *volume, const double *pose);
