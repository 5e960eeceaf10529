/* A job's section "joints". */
#include "job/bodies/motion.h"
#include "numeric/trig.h"
#include "rayfit/pose.h"

static rf_status find_body(const rf_job *item, rf_key key, const rf_bodies_input *bodies, int32_t *body) {
    for (*body = 0; *body < bodies->count; ++*body)
        if (strcmp(bodies->items[*body].name, rf_job_text(item, key)) == 0)
            return RF_OK;
    return RF_JOB_REFUSE(item, "\"%s\" is \"%.100s\", but no body has that name", rf_keys[key].path,
                         rf_job_text(item, key));
}

static rf_status read_axes(const rf_job *item, rf_key key, double matrix[16], const double **axes) {
    if (!rf_job_has(item, key))
        return RF_OK;
    rf_job_numbers(item, key, matrix);
    *axes = matrix;
    rf_error cause;
    return rf_pose_check(matrix, &cause) == RF_OK
               ? RF_OK
               : RF_JOB_REFUSE(item, "\"%s\": %s", rf_keys[key].path, cause.message);
}

static rf_status read_joint(rf_job *item, const rf_bodies_input *bodies, rf_joint_input *input) {
    rf_joint *joint = &input->joint;
    *input = (rf_joint_input){.name = rf_job_text(item, RF_KEY_JOINT_NAME), .joint = {.size = sizeof *joint}};
    RF_TRY(find_body(item, RF_KEY_JOINT_PARENT, bodies, &joint->parent));
    RF_TRY(find_body(item, RF_KEY_JOINT_CHILD, bodies, &joint->child));
    if (joint->parent == joint->child)
        return RF_JOB_REFUSE(item, "the joint \"%s\" needs two different bodies", input->name);
    RF_TRY(read_axes(item, RF_KEY_JOINT_PARENT_AXES, input->axes[0], &joint->parent_axes));
    RF_TRY(read_axes(item, RF_KEY_JOINT_CHILD_AXES, input->axes[1], &joint->child_axes));
    RF_TRY(rf_job_fill(item, RF_KEY_JOINT_ORDER));
    for (int i = 0; i < 3; i++)
        joint->order[i] = rf_job_text(item, RF_KEY_JOINT_ORDER)[i] - 'x';
    return RF_OK;
}

rf_status rf_joints_read(rf_job *job, rf_body_motion *motion) {
    const int64_t count = rf_job_has(job, RF_KEY_JOINTS) ? rf_job_length(job, RF_KEY_JOINTS) : 0;
    if (count > RF_MAX_JOINTS)
        return RF_JOB_REFUSE(job, "there may be at most %d joints", RF_MAX_JOINTS);
    motion->joint_count = (int)count;
    for (int i = 0; i < count; i++) {
        rf_job item = rf_job_item(job, RF_KEY_JOINTS, i);
        RF_TRY(rf_check_item_name(job, RF_KEY_JOINTS, RF_KEY_JOINT_NAME, i));
        RF_TRY(read_joint(&item, motion->bodies, &motion->joints[i]));
    }
    return RF_OK;
}

rf_status rf_joints_measure(rf_scope *scope, rf_body_motion *motion) {
    const int64_t side = rf_motion_covariance_side(motion);
    for (rf_joint_input *j = motion->joints; j < motion->joints + motion->joint_count; j++) {
        RF_NEED(j->poses = rf_scope_alloc(scope, motion->frames, sizeof *j->poses, "the joints"));
        for (int64_t frame = 0; frame < motion->frames; frame++)
            RF_TRY(rf_joint_measure(&j->joint, rf_motion_fit(motion, frame, 0), motion->bodies->count,
                                    motion->covariances + frame * side * side, &j->poses[frame],
                                    scope->error));
    }
    return RF_OK;
}

void rf_joint_angles(const rf_joint_pose *pose, double angles[3], double sigmas[3]) {
    for (long i = 0; i < 3; i++) {
        angles[i] = pose->angles[i] * (180 / RF_PI);
        sigmas[i] = sqrt(pose->angle_covariance[4 * i]) * (180 / RF_PI);
    }
}
