/* A registration, prepared: its pyramid, its work space, and the means to evaluate poses. Once it is made,
   nothing allocates. */
#pragma once

#include "backend/memory.h"
#include "fit/pyramid.h"
#include "pose/placement.h"

enum { RF_MOST_CANDIDATES = 13 };

typedef struct rf_pose_problem {
    const rf_context *context;
    rf_pyramid pyramid;
    double radius; /* the root mean square distance of the volume's box from its centre */
    /* The attenuation's own centroid, from the grid's centre, and its radius about that. */
    v3 centroid;
    double object_radius;
    int judging_level;
    float *judging_images[2]; /* room for one view each, at that level */
    rf_observed judged;       /* the observations there, on the host */
    rf_staging staging;
    void *host_memory, *memory, *work;
    float *projection; /* one view at the judging level, in the back end's memory */
} rf_pose_problem;

/* The memory that rf_pose_problem_create takes. Reads no voxel and no pixel. */
rf_footprint rf_pose_problem_bytes(const rf_context *context, const rf_scene *scene, rf_model model,
                                   const rf_observed *observed, v3 expected_centre);

/* The scene's and the observations' arrays are in the back end's memory. Destroy it even if this fails. */
rf_status rf_pose_problem_create(const rf_context *context, const rf_scene *scene, rf_model model,
                                 const rf_observed *observed, v3 expected_centre, rf_pose_problem *problem,
                                 rf_error *error);
/* Returns `status`, unless the device has failed. */
rf_status rf_pose_problem_destroy(rf_pose_problem *problem, rf_status status, rf_error *error);

/* Where any sum is not finite, the loss is infinite and the rest are 0. */
typedef struct rf_pose_sums {
    double loss, gradient[6], information[36], scatter, plain_loss, pixels;
} rf_pose_sums;

/* Evaluates up to RF_MOST_CANDIDATES placements in one pass; rays choose their axes at the anchors. */
void rf_pose_evaluate(const rf_pose_problem *problem, int level, double robust_scale, int count,
                      const rf_se3 *placements, const rf_se3 *anchors, rf_pose_sums *sums);

/* The line integrals of one view, at the judging level. */
void rf_pose_project(const rf_pose_problem *problem, rf_se3 placement, int64_t view, float *image);
