/* The Fisher information that a view's Poisson counts give about a pose, for each photon in a pixel of the
   open beam. With g the derivatives of a pixel's transmission T, it is the sum of g g' / T. A view's
   nuisances are its own, so they are marginalised view by view, and the views' informations add. */
#pragma once

#include "ops/pose_renderer.h"

typedef struct rf_information_call {
    const rf_context *context;
    rf_scene scene; /* its volume is in the back end's memory */
    rf_trial_pose trial;
    unsigned nuisance;         /* as in rf_register_options */
    const rf_physics *physics; /* optional */
    /* Optional: it is given the fraction of the views that are done, and its failure ends the call. */
    rf_status (*report)(void *user, double fraction);
    void *user;
} rf_information_call;

rf_footprint rf_information_bytes(const rf_information_call *call);

/* Writes 6 x 6 numbers for each view. */
rf_status rf_view_informations(const rf_information_call *call, double *informations, rf_error *error);
