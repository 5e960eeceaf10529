/* A job's section "pose": a rotation and a translation, a matrix, or the pose in an earlier result. */
#pragma once

#include "job/job_file.h"

typedef struct rf_start_pose {
    double matrix[16];
    double centre[3]; /* the point of the object that rotations turn about */
    bool has_prior;
    double prior_covariance[36]; /* about that centre, from the earlier result */
} rf_start_pose;

typedef enum rf_posed_object {
    /* The pose is rigid. An alignment to a volume leads into the volume's space, and a volume's pose leads
       out of it, so such an earlier result is inverted by default. */
    RF_POSE_OF_VOLUME,
    RF_POSE_OF_CLOUD /* the pose may have a scale */
} rf_posed_object;

rf_status rf_start_pose_read(rf_job *job, rf_posed_object object, const double centre[3],
                             rf_start_pose *pose);
/* Of an earlier result with bodies, it takes the pose of the one with this name. */
rf_status rf_start_pose_read_body(rf_job *job, const char *body, const double centre[3], rf_start_pose *pose);

/* The standard deviations of the job's prior, in mm and radians. `sigmas` starts as zeros. */
void rf_start_pose_sigmas(const rf_job *job, double sigmas[6]);
