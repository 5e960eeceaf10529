#include "job/inputs/start_pose.h"

#include "fit/align/align.h"
#include "io/hdf.h"
#include "pose/placement.h"
#include "rayfit/pose.h"

/* `where` names the matrix in a message. */
static rf_status check_matrix(rf_scope *scope, rf_posed_object object, const double matrix[16],
                              const char *where) {
    rf_sim3 unused;
    const rf_status status = object == RF_POSE_OF_CLOUD ? rf_similarity_read(matrix, &unused, scope->error)
                                                        : rf_pose_check(matrix, scope->error);
    return rf_scope_prefix_error(scope, status, where);
}

static rf_status read_square_matrix(rf_scope *scope, rf_hdf_file file, const char *path, int side,
                                    rf_dataset *set, double *to) {
    double *numbers;
    RF_TRY(rf_hdf_find(scope, file, path, set));
    if (!set->id || set->rank != 2 || set->shape[0] != side || set->shape[1] != side)
        return RF_REFUSE(scope->error, "%s: there is no %d x %d %s to take the pose from", file.path, side,
                         side, path);
    RF_TRY(rf_hdf_doubles(scope, set, &numbers));
    memcpy(to, numbers, (size_t)side * (size_t)side * sizeof *to);
    return RF_OK;
}

/* An alignment's covariance is about its own centre, and in the fixed cloud's axes. Inverting a pose also
   changes the signs of all its errors, which a covariance does not show. */
static void recentre_prior(const double stored_centre[3], bool inverted, rf_start_pose *pose) {
    v3 centre = v3_set(pose->centre);
    m3 rotation = m3_diagonal(1);
    if (inverted)
        rotation = m3_set(pose->matrix, 4);
    else
        centre = rf_placement_from_pose(pose->matrix, centre).t;
    const rf_frame_change change = {
        .rotation = rotation, .lever_arm = v3_sub(centre, v3_set(stored_centre)), .length_scale = 1};
    rf_covariance_change_frame(pose->prior_covariance, 6, &change);
}

/* "pose.prior" multiplies the stored standard deviations. */
static rf_status read_prior(const rf_job *job, rf_hdf_file file, bool inverted, rf_sha *sha,
                            rf_start_pose *pose) {
    rf_scope *scope = job->scope;
    rf_dataset set;
    double stored_centre[3];
    int centre_count;
    RF_TRY(read_square_matrix(scope, file, "/pose/covariance", 6, &set, pose->prior_covariance));
    RF_TRY(rf_hdf_numbers(scope, &set, "centre", 3, stored_centre, &centre_count));
    rf_sha_doubles(sha, "covariance", pose->prior_covariance, 36);
    if (centre_count == 3) {
        rf_sha_doubles(sha, "centre", stored_centre, 3);
        recentre_prior(stored_centre, inverted, pose);
    } else if (inverted) {
        return RF_REFUSE(scope->error, "%s: it does not say its centre, so it cannot be inverted", set.name);
    }
    const double factor = rf_job_number(job, RF_KEY_POSE_PRIOR);
    for (int i = 0; i < 36; i++)
        pose->prior_covariance[i] *= factor * factor;
    pose->has_prior = true;
    return RF_OK;
}

static rf_status read_earlier_result(rf_job *job, rf_posed_object object, const char *body,
                                     rf_start_pose *pose) {
    rf_scope *scope = job->scope;
    const char *path = rf_job_file(job, RF_KEY_POSE_FILE);
    RF_NEED(path);
    rf_hdf_file file;
    rf_dataset set;
    RF_TRY(rf_hdf_open(scope, path, &file));
    rf_error place = {"/pose/matrix"};
    RF_TRY(rf_hdf_find(scope, file, place.message, &set));
    if (body && !set.id)
        rf_error_write(&place, "/bodies/%s/pose/matrix", body);
    RF_TRY(read_square_matrix(scope, file, place.message, 4, &set, pose->matrix));
    RF_TRY(check_matrix(scope, object, pose->matrix, set.name));
    rf_sha sha = rf_sha_start(scope);
    rf_sha_doubles(&sha, "matrix", pose->matrix, 16);

    const char *into;
    RF_TRY(rf_hdf_text(scope, &set, "into", &into));
    if (into && object == RF_POSE_OF_VOLUME && !rf_job_has(job, RF_KEY_INVERT))
        RF_TRY(rf_job_set_choice(job, RF_KEY_INVERT, strcmp(into, "volume") == 0));
    const bool inverted = rf_job_is_on(job, RF_KEY_INVERT);
    if (inverted)
        rf_placement_to_pose(rf_se3_inv(rf_placement_from_pose(pose->matrix, v3_zero())), v3_zero(),
                             pose->matrix);
    if (rf_job_has(job, RF_KEY_POSE_PRIOR))
        RF_TRY(read_prior(job, file, inverted, &sha, pose));
    return rf_job_pin(job, RF_KEY_POSE_DIGEST, path, &sha);
}

static rf_status read_rotation_and_translation(rf_job *job, rf_start_pose *pose) {
    double rotation[3], translation[3];
    RF_TRY(rf_job_fill(job, RF_KEY_ROTATION));
    RF_TRY(rf_job_fill(job, RF_KEY_TRANSLATION));
    rf_job_numbers(job, RF_KEY_ROTATION, rotation);
    rf_job_numbers(job, RF_KEY_TRANSLATION, translation);
    for (int i = 0; i < 3; i++)
        rotation[i] *= RF_PI / 180;
    rf_pose_compose(rotation, translation, pose->centre, pose->matrix);
    return RF_OK;
}

static rf_status refuse_mixed_forms(rf_job *job) {
    for (rf_key key = RF_KEY_INVERT; key <= RF_KEY_POSE_DIGEST; key++)
        RF_TRY(rf_job_refuse_without(job, key, RF_KEY_POSE_FILE));
    RF_TRY(rf_job_refuse_pair(job, RF_KEY_MATRIX, RF_KEY_POSE_FILE));
    for (rf_key key = RF_KEY_ROTATION; key <= RF_KEY_TRANSLATION; key++) {
        RF_TRY(rf_job_refuse_pair(job, key, RF_KEY_MATRIX));
        RF_TRY(rf_job_refuse_pair(job, key, RF_KEY_POSE_FILE));
    }
    return RF_OK;
}

static rf_status read_pose(rf_job *job, rf_posed_object object, const char *body, const double centre[3],
                           rf_start_pose *pose) {
    *pose = (rf_start_pose){.centre = {centre[0], centre[1], centre[2]}};
    RF_TRY(refuse_mixed_forms(job));
    if (rf_job_has(job, RF_KEY_POSE_FILE))
        return read_earlier_result(job, object, body, pose);
    if (!rf_job_has(job, RF_KEY_MATRIX))
        return read_rotation_and_translation(job, pose);
    rf_job_numbers(job, RF_KEY_MATRIX, pose->matrix);
    return rf_scope_prefix_error(
        job->scope, check_matrix(job->scope, object, pose->matrix, "\"pose.matrix\""), job->path);
}

rf_status rf_start_pose_read(rf_job *job, rf_posed_object object, const double centre[3],
                             rf_start_pose *pose) {
    return read_pose(job, object, NULL, centre, pose);
}

rf_status rf_start_pose_read_body(rf_job *job, const char *body, const double centre[3],
                                  rf_start_pose *pose) {
    return read_pose(job, RF_POSE_OF_VOLUME, body, centre, pose);
}

void rf_start_pose_sigmas(const rf_job *job, double sigmas[6]) {
    rf_job_numbers_if_given(job, RF_KEY_SIGMA_TRANSLATION, sigmas);
    rf_job_numbers_if_given(job, RF_KEY_SIGMA_ROTATION, sigmas + 3);
    for (int i = 3; i < 6; i++)
        sigmas[i] *= RF_PI / 180;
}
