/* The fitted motion of a job's bodies and of its joints, as a result stores it and as files for other
 * programs. */
#pragma once

#include "io/output.h"
#include "job/bodies/bodies.h"
#include "job/result.h"

enum { RF_MAX_JOINTS = 64 };

typedef struct rf_joint_input {
    const char *name;
    rf_joint joint;
    double axes[2][16];
    rf_joint_pose *poses; /* for each frame */
} rf_joint_input;

typedef struct rf_body_motion {
    const rf_bodies_input *bodies;
    int64_t frames;
    rf_body_fit *fits;   /* (frame, body) */
    double *covariances; /* of each frame's bodies together */
    int joint_count;
    rf_joint_input joints[RF_MAX_JOINTS];
} rf_body_motion;

static inline const rf_body_fit *rf_motion_fit(const rf_body_motion *motion, int64_t frame, int body) {
    return &motion->fits[frame * motion->bodies->count + body];
}

static inline int64_t rf_motion_covariance_side(const rf_body_motion *motion) {
    return 6L * motion->bodies->count;
}

/* joints.c. The first reads the section "joints", and the second measures them once the frames are fitted. */
rf_status rf_joints_read(rf_job *job, rf_body_motion *motion);
rf_status rf_joints_measure(rf_scope *scope, rf_body_motion *motion);
/* In degrees. */
void rf_joint_angles(const rf_joint_pose *pose, double angles[3], double sigmas[3]);

/* store_motion.c. `is_sequence` adds each body's /poses. */
rf_status rf_motion_store(const rf_body_motion *motion, bool is_sequence, rf_result *result);
int64_t rf_motion_bytes(const rf_body_motion *motion);

/* export_motion.c */
rf_status rf_motion_check_export(rf_job *job);
/* By the name's ending. It syncs the file, and the caller commits it. */
rf_status rf_motion_export(rf_scope *scope, const rf_body_motion *motion, rf_output *output);
/* The key "export_transforms". With no fits yet, it only checks that the folder can take them. */
rf_status rf_motion_export_transforms(const rf_job *job, const rf_body_motion *motion);
