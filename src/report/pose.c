/* The section "Pose": a table with error bars, the direction that the data determine least, and for a
   sequence the poses of all frames. */
#include "rayfit/pose.h"
#include "geometry/field_of_view.h"
#include "numeric/eigen.h"
#include "numeric/trig.h"
#include "numeric/vec3.h"
#include "report/page.h"

enum { SHIFTS = 3, PARAMETERS = 6, MATRIX_NUMBERS = 16, COVARIANCE_NUMBERS = PARAMETERS * PARAMETERS };
/* A direction is "nearly" one parameter if that has this fraction of its squared length. */
static const double NEARLY_PURE = 0.8;
/* A smaller component prints as 0.00, and must not print as -0.00. */
static const double PRINTS_AS_ZERO = 0.005;

static const char *const NAMES[PARAMETERS] = {"shift along x", "shift along y", "shift along z",
                                              "turn about x",  "turn about y",  "turn about z"};

/* As a job gives a pose: a shift of the centre, and a rotation vector in degrees. The matrix may also scale.
 */
static void pose_parameters(const double *matrix, const double centre[3], double values[PARAMETERS]) {
    const double scale = v3_norm(v3_set(matrix));
    double rigid[MATRIX_NUMBERS];
    memcpy(rigid, matrix, sizeof rigid);
    for (int i = 0; i < 3 * 4; i++)
        rigid[i] /= scale;
    double radians[3], unused[3];
    rf_pose_decompose(rigid, centre, radians, unused);
    for (long axis = 0; axis < 3; axis++) {
        const double *row = matrix + 4 * axis;
        values[axis] = v3_dot(v3_set(row), v3_set(centre)) + row[3] - centre[axis];
        values[SHIFTS + axis] = radians[axis] * (180 / RF_PI);
    }
}

static void pose_sigmas(const double *covariance, double sigmas[PARAMETERS]) {
    for (long i = 0; i < PARAMETERS; i++) {
        const double sigma = sqrt(covariance[i * PARAMETERS + i]);
        sigmas[i] = i < SHIFTS ? sigma : sigma * 180 / RF_PI;
    }
}

/* How far one unit of a parameter, in length or in radians, moves a point of the object. */
static double lever(int parameter, double radius) {
    return parameter < SHIFTS ? 1 : radius;
}

static void add_table(rf_page *page, const double *values, const double *covariance, double radius,
                      const char *unit) {
    double sigmas[PARAMETERS], motions[PARAMETERS];
    pose_sigmas(covariance, sigmas);
    /* A parameter whose error moves the object by its own radius is free, and does not set the bars' scale.
     */
    double longest = 0;
    for (int i = 0; i < PARAMETERS; i++) {
        motions[i] = sqrt(covariance[i * PARAMETERS + i]) * lever(i, radius);
        if (motions[i] < radius)
            longest = vd_max(motions[i], longest);
    }
    RF_HTML(
        page,
        "<p>Error bars are one standard deviation. The bars compare them, with a turn as it moves a point "
        "%.3g %s from the centre.</p>\n<table class=\"pose\">\n",
        radius, unit);
    for (int i = 0; i < PARAMETERS; i++) {
        RF_HTML(page, "<tr><th scope=\"row\">%s</th><td>%.4f</td>", NAMES[i], values[i]);
        if (motions[i] < radius)
            RF_HTML(page, "<td>&plusmn; %.2g</td>", sigmas[i]);
        else
            RF_HTML(page, "<td>free</td>");
        RF_HTML(page, "<td>%s</td><td><div class=\"bar\" style=\"width: %.1f%%\"></div></td></tr>\n",
                i < SHIFTS ? unit : "degrees", motions[i] < longest ? 100 * motions[i] / longest : 100);
    }
    RF_HTML(page, "</table>\n");
}

/* The covariance's largest eigenvector, once rotations are scaled to lengths. */
static void add_weakest_direction(rf_page *page, const double *covariance, double radius, const char *unit) {
    double scaled[PARAMETERS][PARAMETERS], variances[PARAMETERS], directions[PARAMETERS][PARAMETERS];
    for (int i = 0; i < PARAMETERS; i++)
        for (int j = 0; j < PARAMETERS; j++)
            scaled[i][j] = covariance[i * PARAMETERS + j] * lever(i, radius) * lever(j, radius);
    rf_eigen_symmetric(PARAMETERS, scaled[0], variances, directions[0]);
    const double *direction = directions[PARAMETERS - 1];
    const double sigma = sqrt(variances[PARAMETERS - 1]);
    int leading = 0;
    for (int i = 1; i < PARAMETERS; i++)
        if (fabs(direction[i]) > fabs(direction[leading]))
            leading = i;
    RF_HTML(page, "The weakest direction is %s a <strong>%s</strong>",
            direction[leading] * direction[leading] > NEARLY_PURE ? "nearly" : "a mixture, led by",
            NAMES[leading]);
    if (sigma < radius)
        RF_HTML(page, ". Along it the object's points are uncertain by %.2g %s", sigma, unit);
    else
        RF_HTML(page, ", which the data leave free");
    RF_HTML(page, ". Its six parts, as in the table, are (");
    const double sign = direction[leading] < 0 ? -1 : 1;
    for (int i = 0; i < PARAMETERS; i++)
        RF_HTML(page, "%s%.2f", i > 0 ? ", " : "",
                fabs(direction[i]) < PRINTS_AS_ZERO ? 0 : sign * direction[i]);
    RF_HTML(page, ").</p>\n");
}

static rf_error path_of(const rf_posed_thing *thing, const char *rest) {
    rf_error path;
    rf_error_write(&path, "%s%s%s", thing->body ? "/bodies/" : "", thing->body ? thing->body : "", rest);
    return path;
}

static void add_sequence(rf_page *page, const rf_posed_thing *thing) {
    const double *centre = thing->centre;
    const rf_rows matrices =
        rf_page_rows(page, path_of(thing, "/poses/matrix").message, MATRIX_NUMBERS, thing->max_frames);
    const rf_rows covariances = rf_page_rows(page, path_of(thing, "/poses/covariance").message,
                                             COVARIANCE_NUMBERS, thing->max_frames);
    if (matrices.count < 2 || covariances.count != matrices.count)
        return;
    double *values = rf_page_alloc(page, matrices.count, sizeof(double[PARAMETERS]));
    double *sigmas = rf_page_alloc(page, matrices.count, sizeof(double[PARAMETERS]));
    if (!values || !sigmas)
        return;
    for (int64_t i = 0; i < matrices.count; i++) {
        pose_parameters(matrices.values + i * MATRIX_NUMBERS, centre, values + i * PARAMETERS);
        pose_sigmas(covariances.values + i * COVARIANCE_NUMBERS, sigmas + i * PARAMETERS);
    }
    const rf_rows table = {
        .values = values, .count = matrices.count, .width = PARAMETERS, .step = matrices.step};
    RF_HTML(page, "<p>That is the last frame. These are all of them:</p>\n");
    for (int first = 0; first < PARAMETERS; first += SHIFTS) {
        const rf_error_bar_chart chart = {.x_name = "frame",
                                          .y_name = first < SHIFTS ? "mm" : "degrees",
                                          .labels = {NAMES[first], NAMES[first + 1], NAMES[first + 2]},
                                          .first = first};
        rf_page_error_bars(page, chart, table, sigmas);
    }
}

void rf_page_pose(rf_page *page, rf_posed_thing thing) {
    const double *matrix = rf_page_require(page, path_of(&thing, "/pose/matrix").message, MATRIX_NUMBERS);
    const double *covariance =
        rf_page_require(page, path_of(&thing, "/pose/covariance").message, COVARIANCE_NUMBERS);
    if (!matrix || !covariance)
        return;
    double values[PARAMETERS];
    pose_parameters(matrix, thing.centre, values);
    RF_HTML(page, "<section><h2>Pose%s%s</h2>\n", thing.body ? " of " : "", thing.body ? thing.body : "");
    add_table(page, values, covariance, thing.radius, thing.unit);
    RF_HTML(page, thing.body ? "<p>" : "<p id=\"weakest\">");
    add_weakest_direction(page, covariance, thing.radius, thing.unit);
    add_sequence(page, &thing);
    RF_HTML(page, "</section>\n");
}

double rf_half_mean_side(const rf_grid *grid) {
    double sum = 0;
    for (int axis = 0; axis < 3; axis++)
        sum += rf_grid_spacing(grid, axis) * (double)grid->shape[2 - axis];
    return sum / 6;
}
