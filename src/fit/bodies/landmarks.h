/* A body's pose from points of it that the images show: the perspective-n-point problem, for any views. */
#pragma once

#include "fit/bodies/body.h"

/* Three points in one view have up to four solutions. */
enum { RF_MAX_LANDMARK_POSES = 4 };

/* The placements that put the points on their rays about equally well, the best first. */
typedef struct rf_landmark_poses {
    int count;
    rf_se3 placements[RF_MAX_LANDMARK_POSES];
} rf_landmark_poses;

/* `geometry` has the first frame's views. */
rf_status rf_solve_landmarks(const rf_body_model *model, const rf_geometry *geometry,
                             rf_landmark_poses *poses, rf_error *error);
