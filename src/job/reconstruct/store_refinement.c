/* Writes /geometry/axis, /geometry/shift, /geometry/angle and /geometry/rigid, with their standard
 * deviations. */
#include "job/reconstruct/store_refinement.h"

#include "numeric/trig.h"

/* Some consecutive motions of every view, as a data set. */
typedef struct motion_group {
    unsigned refine;
    const char *name, *path, *sigma_path;
    int first, count;
    double sign;
} motion_group;

static const motion_group GROUPS[] = {{.refine = RF_REFINE_SHIFT,
                                       .name = "shift",
                                       .path = "/geometry/shift",
                                       .sigma_path = "/geometry/shift_sigma",
                                       .first = RF_MOTION_COLUMN,
                                       .count = 2,
                                       .sign = 1},
                                      {.refine = RF_REFINE_ANGLE,
                                       .name = "angle",
                                       .path = "/geometry/angle",
                                       .sigma_path = "/geometry/angle_sigma",
                                       .first = RF_MOTION_RZ,
                                       .count = 1,
                                       .sign = -1}, /* the view turns against the object */
                                      {.refine = RF_REFINE_RIGID,
                                       .name = "rigid",
                                       .path = "/geometry/rigid",
                                       .sigma_path = "/geometry/rigid_sigma",
                                       .first = RF_MOTION_TX,
                                       .count = 6,
                                       .sign = 1}};

static rf_status store_motions(const rf_refined_geometry *refined, const motion_group *group,
                               rf_result *result, rf_error *text) {
    const int64_t shape[2] = {refined->geometry.views, group->count};
    double *values = rf_scope_alloc(result->scope, 2 * shape[0] * shape[1], sizeof *values, "the geometry");
    RF_NEED(values);
    double *sigmas = values + shape[0] * shape[1];
    double mean_square = 0;
    for (int i = 0; i < group->count; i++) {
        const int motion = group->first + i;
        mean_square += refined->mean_squares[motion];
        for (int64_t view = 0; view < shape[0]; view++) {
            /* Adding 0.0 turns -0 into 0. */
            values[view * group->count + i] = group->sign * refined->motions[view][motion] + 0.0;
            sigmas[view * group->count + i] = refined->motion_sigmas[view][motion];
        }
    }
    const int rank = group->count > 1 ? 2 : 1;
    rf_result_add_doubles(result, group->path, NULL, values, rank, shape);
    rf_result_add_doubles(result, group->sigma_path, NULL, sigmas, rank, shape);
    rf_error_append(text, "  %-12s  about %.3g pixels a view (root mean square); see %s\n", group->name,
                    sqrt(mean_square), group->path);
    return RF_OK;
}

/* The text counts in columns of the whole, unbinned detector. */
static void store_axis(const rf_refined_geometry *refined, rf_views *views, rf_result *result,
                       rf_error *text) {
    const int64_t count = RF_AXIS_PARAMETERS;
    rf_result_add_doubles(result, "/geometry/axis", NULL, refined->axis, 1, &count);
    rf_result_add_doubles(result, "/geometry/axis_sigma", NULL, refined->axis_sigma, 1, &count);
    views->axis_column += refined->axis[RF_AXIS_COLUMN];
    const double bin = (double)rf_max(views->selection.bin, 1);
    if (views->circular)
        rf_error_append(text, "  axis          on column %.3f",
                        rf_views_whole_column(views, views->axis_column));
    else
        rf_error_append(text, "  axis          moved in columns by %.3f",
                        bin * refined->axis[RF_AXIS_COLUMN]);
    rf_error_append(text, " +- %.2g", bin * refined->axis_sigma[RF_AXIS_COLUMN]);
    if (refined->axis_sigma[RF_AXIS_TILT] > 0)
        rf_error_append(text, ", tilted by %.4f +- %.2g degrees", refined->axis[RF_AXIS_TILT] * 180 / RF_PI,
                        refined->axis_sigma[RF_AXIS_TILT] * 180 / RF_PI);
    rf_error_append(text, "\n");
}

rf_status rf_store_refinement(const rf_reconstruction *reconstruction, rf_views *views, rf_result *result,
                              rf_error *text) {
    const rf_refined_geometry *refined = &reconstruction->refined;
    views->geometry = refined->geometry;
    if (refined->axis_sigma[RF_AXIS_COLUMN] > 0)
        store_axis(refined, views, result, text);
    /* A rigid motion includes the others. */
    unsigned refine = reconstruction->settings.fit.refine;
    if (refine & RF_REFINE_RIGID)
        refine = RF_REFINE_RIGID;
    for (int i = 0; i < RF_COUNT(GROUPS); i++)
        if (refine & GROUPS[i].refine)
            RF_TRY(store_motions(refined, &GROUPS[i], result, text));
    return RF_OK;
}
