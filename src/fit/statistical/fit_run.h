/* One statistical fit from its observations to its last iteration: of a whole scan, of a block of its slices,
   or of a few rows that show the axis. */
#pragma once

#include "fit/statistical/statistical_fit.h"

typedef struct rf_fit_callbacks {
    void *user;
    /* Optional. Before the first iteration. It may load a checkpoint into the fit. */
    rf_status (*on_start)(void *user, rf_statistical_fit *fit, rf_error *error);
    /* Optional. A failure stops the fit. */
    rf_status (*on_iteration)(void *user, const rf_statistical_fit *fit, const rf_iteration *iteration,
                              rf_error *error);
} rf_fit_callbacks;

/* Start from zeros and the inputs. Do not move it once it has run, and destroy it in any case. */
typedef struct rf_fit_run {
    const rf_context *context; /* all ranks of its communicator work on the fit together */
    const rf_survey *survey;
    const rf_corrections *corrections; /* optional */
    rf_geometry geometry;
    int64_t first_row; /* that rf_fit_run_crop has kept */
    rf_grid grid;
    rf_fit_settings settings;
    rf_fit_callbacks callbacks;
    rf_observations observations;
    const rf_store *stored; /* with several ranks: as in distribute.h */

    rf_fit_summary summary;
    rf_statistical_fit fit;
    rf_heap heap;
    rf_device_copies copies;
} rf_fit_run;

/* What it needs on one rank, with its band of the observations if there are several. It reads no pixel. */
rf_status rf_fit_run_needs(const rf_fit_run *run, rf_rank rank, rf_fit_needs *needs, rf_error *error);
rf_status rf_fit_run_solve(rf_fit_run *run, rf_error *error);
void rf_fit_run_destroy(rf_fit_run *run);

/* For least squares on dense images of minus the line integrals. `weights` may be NULL, and for planning
 * both. */
rf_observations rf_line_integral_observations(const rf_geometry *geometry, float *values, float *weights);

/* Narrows the geometry to some of its rows. Their views go in the run's heap. */
rf_status rf_fit_run_crop(rf_fit_run *run, rf_range rows, rf_error *error);
