/* Statistical (model-based) reconstruction: minimises the objective of volume_problem.h by L-BFGS, from the
   coarse levels of a pyramid to the fine ones. book/src/reconstruction.md has the method.

   It solves a series of subproblems. If the geometry is refined, the first is a warm-up, in which the views
   stay fixed so that there is an object to align them to. Then there is one for each level. */
#pragma once

#include "fit/statistical/padded_grid.h"
#include "fit/statistical/volume_optimiser.h"

/* The stopping rule looks at so many iterations together. */
enum { RF_STOP_WINDOW = 6 };

/* Part of a checkpoint, so every field has 8 bytes. */
typedef struct rf_statistical_fit_state {
    int64_t iterations;
    int64_t subproblem_iterations;
    int64_t subproblem_solved;
    int64_t stalled; /* it ended on a failed line search, far from its minimum */
    rf_subproblem subproblem;
    rf_volume_optimiser_state optimiser;
    /* Rings over the last iterations: the objective before each, and how far each moved the views. */
    double objectives[RF_STOP_WINDOW], view_movements[RF_STOP_WINDOW];
} rf_statistical_fit_state;

typedef struct rf_fit_settings {
    unsigned refine; /* RF_REFINE_ flags */
    double prior;    /* a factor on the prior's strength */
    int64_t max_iterations;
    const rf_physics *physics; /* NULL unless the beam has a spectrum */
    double sample_diameter;    /* in mm, or 0 */
    bool is_part;              /* of a larger scan, whose object may lie in other rows */
} rf_fit_settings;

typedef struct rf_statistical_fit {
    /* The caller sets these: of the problem its context, and its pyramid's model, rank and observations. */
    rf_volume_problem problem;
    const rf_survey *survey;
    rf_fit_settings settings;
    const rf_corrections *corrections; /* optional */
    int64_t first_row;                 /* of the geometry, among the rows of the corrections */

    /* From rf_statistical_fit_place. */
    int64_t wanted_voxels;
    rf_padded_grid padded;

    /* A checkpoint is this block of bytes, which starts with `state`, and these volumes. */
    void *host_state;
    int64_t host_state_bytes;
    float *volumes[3 + 2 * RF_LBFGS_MAX_SLOTS];
    int volume_count;

    rf_statistical_fit_state *state;
    rf_volume_optimiser optimiser;
    void *host_memory, *backend_memory;
} rf_statistical_fit;

/* Sets the fit's scene: a padded grid that holds the wanted one, and the views about its centre, which it
   writes to `vectors`. */
rf_status rf_statistical_fit_place(rf_statistical_fit *fit, const rf_grid *wanted,
                                   const rf_geometry *geometry, double *vectors, rf_error *error);

typedef struct rf_fit_needs {
    rf_footprint memory;
    int64_t fetched_bytes; /* from other ranks, in one evaluation */
} rf_fit_needs;

/* Of a fit that is placed. It reads no pixel. */
rf_fit_needs rf_statistical_fit_needs(const rf_statistical_fit *fit);

/* Allocates. Destroy it even if this fails, and do not move it. */
rf_status rf_statistical_fit_create(rf_statistical_fit *fit, rf_error *error);
/* Then brings the observations to the back end and bins them. With several ranks, distribute.h has filled all
   levels in between. */
rf_status rf_statistical_fit_observe(rf_statistical_fit *fit, rf_device_copies *copies, rf_error *error);
void rf_statistical_fit_destroy(rf_statistical_fit *fit);

/* After `host_state` has been overwritten from a checkpoint. Returns false if that cannot be this fit's. */
bool rf_statistical_fit_resume(rf_statistical_fit *fit);

rf_status rf_statistical_fit_iterate(rf_statistical_fit *fit, rf_error *error);
bool rf_statistical_fit_is_done(const rf_statistical_fit *fit);
/* A rough fraction of the work, from 0 to 1. */
double rf_statistical_fit_progress(const rf_statistical_fit *fit);

/* Part of a checkpoint, so every field has 8 bytes. */
typedef struct rf_fit_summary {
    int64_t stop; /* RF_CONVERGED, RF_MAX_ITERATIONS or RF_STALLED */
    int64_t iterations;
    double loss, pixels; /* the count of those that are used */
    int64_t allows_negative;
    /* Of a used pixel's residual, over the noise model's. It counts only if the fit has converged. */
    double expected_variance;
} rf_fit_summary;

/* Of two parts of a scan together. It has the iterations of the slower. */
rf_fit_summary rf_fit_summary_join(rf_fit_summary a, rf_fit_summary b);

/* After the last iteration, done or not. Takes the volume to the full resolution, clears what is left below
   zero unless the data need it, and sets the motions' covariances for the noise that the residuals show. */
rf_fit_summary rf_statistical_fit_finish(rf_statistical_fit *fit);
