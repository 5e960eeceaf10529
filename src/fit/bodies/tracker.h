/* The state of rf_track_bodies. All that one frame takes from the frames before it is in their fits, so a
   call can resume from those. */
#pragma once

#include "fit/bodies/covariance.h"
#include "fit/bodies/landmarks.h"

typedef struct rf_tracker {
    const rf_track_options *options;
    const rf_geometry *geometry;
    rf_body_fit *fits;
    double *covariances;

    rf_body_model models[RF_MAX_BODIES];
    rf_landmark_poses starts[RF_MAX_BODIES];
    rf_bodies_problem problem;
    rf_body_solver solver;
    rf_body_covariance covariance;
    double *smoothing_work;
    void *host_memory, *backend_memory;
} rf_tracker;

static inline rf_body_fit *rf_tracker_fits(const rf_tracker *tracker, int64_t frame) {
    return tracker->fits + frame * tracker->problem.count;
}

static inline double *rf_tracker_covariance(const rf_tracker *tracker, int64_t frame) {
    const int64_t side = (int64_t)RF_POSE_PARAMETERS * tracker->problem.count;
    return tracker->covariances + frame * side * side;
}

static inline rf_se3 rf_fit_placement(const rf_body_fit *fit) {
    return rf_placement_from_pose(fit->pose, v3_set(fit->centre));
}

/* The views of one frame. */
static inline rf_geometry rf_tracker_views(const rf_tracker *tracker, int64_t frame) {
    const int64_t views = tracker->options->views;
    return rf_geometry_part(*tracker->geometry, tracker->geometry->views > views ? frame * views : 0, views);
}
