#include "job/pose_summary.h"

#include "numeric/trig.h"
#include "rayfit/pose.h"

#include <inttypes.h>

void rf_say_stop(rf_stop stop, int64_t iterations, const char *advice, rf_error *text) {
    if (stop == RF_CONVERGED)
        rf_error_append(text, "converged after %" PRId64 " iterations\n", iterations);
    else
        rf_error_append(text, "NOT converged (%s) after %" PRId64 " iterations: %s\n", rf_stop_name(stop),
                        iterations, advice);
}

void rf_say_undetermined(const double direction[6], rf_error *text) {
    rf_error_append(text, "  undetermined  (tx, ty, tz, rx, ry, rz) = (%.3f, %.3f, %.3f, %.3f, %.3f, %.3f)\n",
                    direction[0], direction[1], direction[2], direction[3], direction[4], direction[5]);
}

void rf_say_second_pose(const double pose[16], const double centre[3], rf_error *text) {
    double turn[3], shift[3];
    rf_pose_decompose(pose, centre, turn, shift);
    for (int i = 0; i < 3; i++)
        turn[i] *= 180 / RF_PI;
    rf_error_append(text, "  second pose   translation [%.4f, %.4f, %.4f], rotation_deg [%.4f, %.4f, %.4f]\n",
                    shift[0], shift[1], shift[2], turn[0], turn[1], turn[2]);
}

static void say_vector(const char *name, const double value[3], const double sigma[3], rf_error *text) {
    rf_error_append(text, "  %-12s  [%.4f, %.4f, %.4f] +- [%.2g, %.2g, %.2g]\n", name, value[0], value[1],
                    value[2], sigma[0], sigma[1], sigma[2]);
}

cJSON *rf_summarise_pose(rf_scope *scope, rf_fitted_pose pose, cJSON *summary, rf_error *text) {
    double translation[3], sigma_translation[3];
    double rotation_deg[3], sigma_rotation_deg[3];
    rf_pose_decompose(pose.rigid, pose.centre, rotation_deg, translation);
    for (long i = 0; i < 3; i++) {
        rotation_deg[i] *= 180 / RF_PI;
        sigma_translation[i] = sqrt(pose.covariance[7 * i]);
        sigma_rotation_deg[i] = sqrt(pose.covariance[7 * (i + 3)]) * (180 / RF_PI);
    }
    say_vector("translation", translation, sigma_translation, text);
    say_vector("rotation_deg", rotation_deg, sigma_rotation_deg, text);
    cJSON *object = rf_json_put(scope, summary, "pose", cJSON_CreateObject());
    rf_json_put(scope, object, "matrix", rf_json_numbers(scope, pose.matrix, 4, 4));
    rf_json_put(scope, object, "translation", rf_json_numbers(scope, translation, 0, 3));
    rf_json_put(scope, object, "rotation_deg", rf_json_numbers(scope, rotation_deg, 0, 3));
    rf_json_put(scope, object, "sigma_translation", rf_json_numbers(scope, sigma_translation, 0, 3));
    rf_json_put(scope, object, "sigma_rotation_deg", rf_json_numbers(scope, sigma_rotation_deg, 0, 3));
    return object;
}
