/* The objective of a statistical reconstruction, over a volume and the motions of its views: the data's loss,
   an edge-preserving prior and a penalty on negative voxels. It gives the value, the gradient and an
   approximate inverse Hessian at any level of a pyramid.

   Volumes and images are a rank's shard of them. Once the problem is laid out, a process on its own allocates
   nothing. */
#pragma once

#include "fit/pyramid.h"
#include "fit/statistical/motion.h"
#include "fit/statistical/preconditioner.h"
#include "fit/statistical/scanner_model.h"
#include "ops/physics.h"

/* Voxels in the back end's memory, and the parameters of rf_motion in the host's. */
typedef struct rf_unknowns {
    float *voxels;
    double *parameters;
} rf_unknowns;

/* A fit minimises a series of objectives, from coarse to fine. This is what stays fixed during one of them.
   It is part of a checkpoint, so every field has 8 bytes. */
typedef struct rf_subproblem {
    int64_t level;           /* of the pyramid */
    int64_t views_are_free;  /* the motions are unknowns too */
    int64_t allows_negative; /* the data need negative voxels, so those have no penalty */
    /* The expected variance of a residual over the noise model's, with the error of sampling by voxels. */
    double noise;
    double strength, knee, stiffness; /* as in objectives/prior.h */
    double information;               /* a typical voxel's, from the data */
    double pixels;                    /* the count of those that are used */
    double pixel_information;         /* their mean */
} rf_subproblem;

typedef struct rf_volume_problem {
    /* The owner sets these, and of the pyramid its model, its rank and its level 0. */
    const rf_context *context;
    rf_pyramid pyramid;
    rf_scanner_model scanner;
    const rf_physics *physics; /* NULL unless the beam has a spectrum; then no view may move */
    /* The owner allocates these two, since its checkpoints hold them. */
    float *scales;       /* each voxel's information, for the preconditioner */
    double *covariances; /* of the motions; see rf_motion_covariance_doubles */

    rf_motion motion;
    rf_distributed_operator projector;
    bool uses_fourier;
    rf_fourier_operator fourier[RF_MAX_LEVELS];
    rf_preconditioner preconditioner;
    int64_t derivative_pixels; /* of the whole views that are differentiated at a time */
    /* On the host. */
    double *moved_views;
    double *sums, *slice_sums; /* of a map kernel, by view and by slice */
    double *moments;           /* of the images that are backprojected next, by view */
    double gain_penalty;
    /* In the back end's memory. */
    double *backend_moved_views;
    float *images, *derivative;
    float *scratch; /* a volume */
    float *material_images;
    double *spectrum_table;
} rf_volume_problem;

/* `refine` is a set of RF_REFINE_ flags, and `pixel` a pixel's width at the axis. */
void rf_volume_problem_lay_out(rf_volume_problem *problem, unsigned refine, double pixel, rf_arena *host,
                               rf_arena *arena);

/* Once the problem has its memory. */
void rf_volume_problem_start(rf_volume_problem *problem);

static inline const rf_scene *rf_subproblem_scene(const rf_volume_problem *problem,
                                                  const rf_subproblem *sub) {
    return &problem->pyramid.levels[sub->level].scene;
}

/* The rank's own. */
static inline rf_range rf_subproblem_slices(const rf_volume_problem *problem, const rf_subproblem *sub) {
    return rf_rank_range(problem->projector.rank, rf_subproblem_scene(problem, sub)->grid.shape[0]);
}

/* These run a map kernel on the rank's slices. With `totals`, all ranks get its sums over the whole volume.
   The second is for a kernel that needs no voxel's place, and takes a slice as one long row. */
void rf_volume_map(const rf_volume_problem *problem, const rf_subproblem *sub, rf_map map,
                   const void *arguments, double *totals);
void rf_volume_map_flat(const rf_volume_problem *problem, const rf_subproblem *sub, rf_map map,
                        const void *arguments, double *totals);

/* The second again, for one rank and one term, whose optional total stays in the back end's memory. */
void rf_volume_map_to_backend(const rf_volume_problem *problem, const rf_subproblem *sub, rf_map map,
                              const void *arguments, double *total);

typedef struct rf_voxel_moments {
    double sum, squares, fourth_powers;
} rf_voxel_moments;

rf_voxel_moments rf_volume_moments(const rf_volume_problem *problem, const rf_subproblem *sub, float *voxels);
/* The same for max(-x, 0). It overwrites the scratch volume. */
rf_voxel_moments rf_volume_negative_moments(const rf_volume_problem *problem, const rf_subproblem *sub,
                                            const float *voxels);
/* The mean of a volume, weighted by itself, so that air does not count. NaN unless its sum is above 0. */
double rf_volume_typical_value(const rf_volume_problem *problem, const rf_subproblem *sub, float *voxels);

/* Sets a volume of zeros to the sample's cylinder, if there is one. */
void rf_volume_start(const rf_volume_problem *problem, const rf_subproblem *sub, float *voxels);

/* What the penalties are scaled by. */
typedef struct rf_prior_scales {
    double noise;       /* the pixels' variance over the noise model's */
    double attenuation; /* a typical voxel's, per mm */
    double slope;       /* of a typical measured line integral by the true one */
    double factor;      /* the user's, on the prior's strength */
} rf_prior_scales;

/* Takes a subproblem with its first three fields, and fills the others. Also sets the voxels' scales and, if
   the views are free, the motions' covariances. */
void rf_subproblem_prepare(rf_volume_problem *problem, rf_subproblem *sub, rf_unknowns at,
                           rf_prior_scales scales);
/* After rf_subproblem_prepare, or when going on from a checkpoint. It makes what follows from the subproblem.
 */
void rf_subproblem_start(rf_volume_problem *problem, const rf_subproblem *sub);
/* From the motions' Fisher information, with the volume taken as known. */
void rf_subproblem_update_covariances(rf_volume_problem *problem, const rf_subproblem *sub, rf_unknowns at);

typedef struct rf_objective_value {
    double loss;  /* of the data alone */
    double total; /* with the penalties */
} rf_objective_value;

/* Also writes the gradient's parameters, and leaves what rf_subproblem_gradient needs for its voxels. */
rf_objective_value rf_subproblem_value(rf_volume_problem *problem, const rf_subproblem *sub, rf_unknowns at,
                                       rf_unknowns gradient);
/* Directly after rf_subproblem_value. Returns false if it is not finite. */
bool rf_subproblem_gradient(rf_volume_problem *problem, const rf_subproblem *sub, rf_unknowns at,
                            rf_unknowns gradient);

/* Overwrites the parameters of `x`, and returns them with voxels in the scratch volume. */
rf_unknowns rf_subproblem_precondition(const rf_volume_problem *problem, const rf_subproblem *sub,
                                       rf_unknowns x);
