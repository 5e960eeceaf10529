/* The pose of one body in the axes of another, with its Cardan angles and their covariances. */
#include "base/error.h"
#include "base/fpmode.h"
#include "fit/bodies/tracker.h"
#include "numeric/trig.h"
#include "rayfit/pose.h"

enum { DOF = RF_POSE_PARAMETERS, BOTH = 2 * DOF };

static rf_status check_joint(const rf_joint *joint, int count, rf_error *error) {
    RF_TRY(RF_CHECK_SIZE(joint, rf_joint, error));
    if (joint->parent < 0 || joint->parent >= count || joint->child < 0 || joint->child >= count ||
        joint->parent == joint->child)
        return RF_REFUSE(error, "a joint's parent and child must be two of the %d bodies", count);
    unsigned axes = 0;
    for (int i = 0; i < 3; i++)
        axes |= joint->order[i] >= 0 && joint->order[i] < 3 ? 1U << (unsigned)joint->order[i] : 0;
    if (axes != 7)
        return RF_REFUSE(error, "a joint's order must name each of the three axes once");
    if (joint->parent_axes)
        RF_TRY(rf_pose_check(joint->parent_axes, error));
    return joint->child_axes ? rf_pose_check(joint->child_axes, error) : RF_OK;
}

/* From a joint's axes in a body to the world. */
static rf_se3 axes_in_world(const rf_body_fit *fit, const double *axes) {
    return rf_se3_mul(rf_placement_from_pose(fit->pose, v3_zero()), rf_placement_from_pose(axes, v3_zero()));
}

/* A body's step moves the child's origin as if that were fixed to it. The child's counts, less the parent's.
 */
static void measure_covariance(const rf_joint *joint, const rf_body_fit *fits, int count,
                               const double *covariance, rf_se3 parent, v3 origin, double *relative) {
    const int bodies[2] = {joint->parent, joint->child};
    double effects[BOTH][DOF] = {0}; /* of each parameter */
    int64_t parameters[BOTH];
    for (int n = 0; n < BOTH; n++) {
        const int body = bodies[n / DOF];
        double step[DOF] = {0};
        step[n % DOF] = n < DOF ? -1 : 1;
        const v3 turn = v3_set(step + 3), arm = v3_sub(origin, rf_fit_placement(&fits[body]).t);
        v3_store(effects[n], rf_so3_act(rf_so3_inv(parent.q), v3_add(v3_set(step), v3_cross(turn, arm))));
        v3_store(effects[n] + 3, rf_so3_act(rf_so3_inv(parent.q), turn));
        parameters[n] = (int64_t)DOF * body + n % DOF;
    }
    for (int i = 0; i < DOF * DOF; i++) {
        relative[i] = 0;
        for (int a = 0; a < BOTH; a++)
            for (int b = 0; b < BOTH; b++)
                relative[i] += effects[a][i / DOF] * covariance[parameters[a] * DOF * count + parameters[b]] *
                               effects[b][i % DOF];
    }
}

/* The rotation is R_i(first) R_j(second) R_k(third). A small turn is the sum of the angles' changes along the
   axes as each finds them. */
static void measure_angles(const int32_t order[3], rf_joint_pose *pose) {
    const long i = order[0], j = order[1], k = order[2];
    const double *m = pose->matrix;
    const double sign = (i + 1) % 3 == j ? 1 : -1;
    const double cosine = sqrt(m[4 * i + i] * m[4 * i + i] + m[4 * i + j] * m[4 * i + j]);
    pose->angles[0] = rf_atan2(-sign * m[4 * j + k], m[4 * k + k]);
    pose->angles[1] = rf_atan2(sign * m[4 * i + k], cosine);
    pose->angles[2] = rf_atan2(-sign * m[4 * i + j], m[4 * i + i]);

    const m3 units = m3_diagonal(1);
    const m3 axes = {{units.row[i],
                      rf_so3_act(rf_so3_exp(v3_scale(pose->angles[0], units.row[i])), units.row[j]),
                      {m[k], m[4 + k], m[8 + k]}}};
    const m3 from_turn = m3_inverse(m3_transpose(axes));
    const m3 of_turn = m3_set(pose->covariance + 3L * (DOF + 1), DOF);
    const m3 of_angles = m3_multiply(m3_multiply(from_turn, of_turn), m3_transpose(from_turn));
    for (long row = 0; row < 3; row++)
        v3_store(pose->angle_covariance + 3 * row, of_angles.row[row]);
}

rf_status rf_joint_measure(const rf_joint *joint, const rf_body_fit *fits, int count,
                           const double *covariance, rf_joint_pose *pose, rf_error *error) {
    if (!joint || !fits || !covariance || !pose)
        return RF_REFUSE(error,
                         "the joint, the fits, their covariance or the place for the pose is a null pointer");
    RF_TRY(check_joint(joint, count, error));
    const fenv_t mode = rf_fp_enter();
    const rf_se3 parent = axes_in_world(&fits[joint->parent], joint->parent_axes);
    const rf_se3 child = axes_in_world(&fits[joint->child], joint->child_axes);
    rf_placement_to_pose(rf_se3_mul(rf_se3_inv(parent), child), v3_zero(), pose->matrix);
    measure_covariance(joint, fits, count, covariance, parent, child.t, pose->covariance);
    measure_angles(joint->order, pose);
    rf_fp_leave(&mode);
    return RF_OK;
}
