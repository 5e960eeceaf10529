/* A reconstruction, prepared: the objective over a volume and the views' motions, its gradient, and an
   approximate inverse of its curvature. Once it is made, nothing allocates. */
#pragma once

#include "backend/filter.h"
#include "fit/motion.h"
#include "fit/pyramid.h"

/* Voxels in the back end's memory, and the motions' parameters in the host's. */
typedef struct rf_unknowns {
    float *voxels;
    double *parameters;
} rf_unknowns;

/* What stays fixed while one objective is minimised. It is part of a checkpoint, so every field has 8 bytes.
 */
typedef struct rf_stage {
    int64_t level, moves; /* whether the motions are free */
    double noise; /* the variance of the residuals over the noise model's, with what voxels cannot hold */
    double strength, knee, stiffness, information; /* of the prior; and a typical voxel's from the data */
    double pixels;
} rf_stage;

typedef struct rf_volume_problem {
    const rf_context *context;
    rf_pyramid pyramid;
    rf_motion motion;
    double air;
    int64_t derivative_pixels; /* that the buffer holds */
    int across[2];             /* the volume's axes across the scan's */
    rf_filter ramps[2];
    /* On the host. */
    double *vectors, *sums;
    /* In the back end's memory. `work` serves whichever operator runs. */
    float *images, *derivative, *scratch;
    double *moved, *partials;
    void *work;
    /* Set by the owner, whose state they are part of: each voxel's scale, and the motions' covariances. */
    float *scales;
    double *covariances;
} rf_volume_problem;

/* Takes a problem with its context, its air, and its pyramid's model and level 0. */
void rf_volume_problem_lay_out(rf_volume_problem *problem, unsigned refine, double pixel, rf_arena *host,
                               rf_arena *arena);

static inline const rf_scene *rf_stage_scene(const rf_volume_problem *problem, const rf_stage *stage) {
    return &problem->pyramid.levels[stage->level].scene;
}

/* Runs a map kernel with terms, and adds the groups' sums by the tree. */
void rf_volume_sum(const rf_volume_problem *problem, rf_map map, const void *arguments,
                   const int64_t shape[3], double *totals);

/* Sets the stage's prior, the voxels' scales and, if the motions are free, their covariances. `noise` is the
   pixels' own, `attenuation` a typical voxel's, and `smoothing` the user's factor on the prior. */
void rf_stage_prepare(const rf_volume_problem *problem, rf_stage *stage, rf_unknowns at, double noise,
                      double attenuation, double smoothing);

/* Inverts the motions' information into the covariances. */
void rf_stage_inform(const rf_volume_problem *problem, const rf_stage *stage, rf_unknowns at);

/* Makes the stage's filters; after rf_stage_prepare, or when going on from a checkpoint. */
void rf_stage_enter(const rf_volume_problem *problem, const rf_stage *stage);

typedef struct rf_value {
    double loss, total; /* of the data alone, and with the priors */
} rf_value;

/* Gives the value, and prepares rf_stage_gradient, whose parameters it writes already. */
rf_value rf_stage_value(const rf_volume_problem *problem, const rf_stage *stage, rf_unknowns at,
                        rf_unknowns gradient);
/* False if it is not finite. */
bool rf_stage_gradient(const rf_volume_problem *problem, const rf_stage *stage, rf_unknowns at,
                       rf_unknowns gradient);

/* Overwrites the parameters of `x`, and returns them with voxels in the scratch volume. */
rf_unknowns rf_stage_precondition(const rf_volume_problem *problem, const rf_stage *stage, rf_unknowns x);
