/* How much of a reconstruction is done. Its steps report their own progress, which these put on one scale. */
#pragma once

#include "fit/reconstruct/state.h"

/* The next step takes this fraction of the work that is left. */
static inline void rf_start_step(rf_reconstruction *r, double fraction) {
    r->step_start = r->progress = r->step_start + r->step_length;
    r->step_length = fraction * (1 - r->step_start);
}

/* It never goes back, even if a step is made of several fits. */
static inline rf_iteration rf_overall_progress(rf_reconstruction *r, rf_iteration iteration) {
    r->progress = vd_max(r->progress, vd_min(r->step_start + r->step_length * iteration.progress, 1));
    iteration.progress = r->progress;
    return iteration;
}

static inline rf_status rf_report_progress(rf_reconstruction *r, rf_iteration iteration, rf_error *error) {
    iteration = rf_overall_progress(r, iteration);
    return r->callbacks.on_progress ? r->callbacks.on_progress(r->callbacks.user, &iteration, error) : RF_OK;
}

/* For rf_fit_callbacks, with the reconstruction as the user. */
static inline rf_status rf_report_part_iteration(void *user, const rf_statistical_fit *fit,
                                                 const rf_iteration *iteration, rf_error *error) {
    (void)fit;
    return rf_report_progress(user, *iteration, error);
}
