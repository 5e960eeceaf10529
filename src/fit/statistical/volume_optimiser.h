/* Connects L-BFGS to a reconstruction's objective. The volume and the views' motions are one vector. Taking
   turns between the two would stall, as the volume takes up most of a smooth error in the motions. */
#pragma once

#include "fit/statistical/volume_problem.h"
#include "solve/lbfgs.h"

/* Part of a checkpoint, so every field has 8 bytes. */
typedef struct rf_volume_optimiser_state {
    double loss; /* of the data alone; the solver's value includes the penalties */
    rf_lbfgs_state lbfgs;
    double view_movement; /* in the last step: the root mean square over the views, in pixels */
} rf_volume_optimiser_state;

/* The owner sets the first group. */
typedef struct rf_volume_optimiser {
    rf_volume_problem *problem;
    const rf_subproblem *subproblem;
    rf_volume_optimiser_state *state;
    int slots; /* as in rf_lbfgs */
    rf_unknowns at, gradient, steps[RF_LBFGS_MAX_SLOTS], gradient_changes[RF_LBFGS_MAX_SLOTS];
    double *backend_dots; /* RF_LBFGS_DOTS zeros, and a place for a coefficient */

    double dots[RF_LBFGS_DOTS]; /* the host's copy */
    bool dots_are_stale;
    double trial_loss;          /* at the point that was evaluated last */
    rf_unknowns preconditioned; /* the last result of the preconditioner */
} rf_volume_optimiser;

/* The solver points into the optimiser. */
rf_lbfgs rf_volume_optimiser_solver(rf_volume_optimiser *optimiser);
