/* Renders radiographs through the known physics: each material's projection along each of a pixel's rays, the
   spectrum, scatter, blur and photon noise. */
#pragma once

#include "ops/material_volumes.h"

/* Gives one material's line integrals in the back end's memory, for something that is not one volume. */
typedef struct rf_depth_source {
    rf_status (*project)(void *user, const rf_geometry *geometry, int material, float *depths);
    void *user;
} rf_depth_source;

typedef struct rf_render_call {
    const rf_scene *scene; /* it is a band only if the physics is pointwise */
    const rf_material_volumes *volumes;
    rf_trial_pose trial;
    rf_depth_source source; /* optional, in place of those two */
    double photons;         /* in a pixel of the open beam; or 0 for -log(signal), with no noise */
    uint64_t seed;
    int64_t first_view; /* in the whole scan, for the noise */
    rf_array images;    /* out: dense, with one axis. F32, or U32 for the counts of a counting detector */
} rf_render_call;

/* What rf_render allocates, for these views or fewer. */
rf_footprint rf_render_bytes(const rf_context *context, const rf_physics *physics, const rf_scene *scene);

/* `bad_view` becomes the first view with a pixel that is not finite or counts too much, or -1. */
rf_status rf_render(const rf_physics_model *model, const rf_render_call *call, int64_t *bad_view,
                    rf_error *error);
