/* The outcome of a registration, in words and for --json. */
#pragma once

#include "backend/correlation.h"
#include "io/task.h"
#include "rayfit/register.h"

/* Takes the fits of all frames. The pose is the last one's, and the verdict that of the first that failed. */
rf_status rf_pose_summarise(const rf_plan *plan, const rf_registration *fits, int64_t frames,
                            rf_outcome *outcome);

static inline bool rf_plan_fits_nuisance(const rf_plan *plan) {
    return rf_job_choices(&plan->job, RF_KEY_NUISANCE) || rf_loss_correlates(plan->observations.loss);
}

static inline const char *rf_covariance_source(const rf_registration *fit) {
    return fit->from_residuals ? "residuals" : "poisson";
}
