/* Converts a fit's scaled parameters and their covariances. Adding 0.0 to a result turns -0 into 0. */
#include "fit/statistical/refined_geometry.h"

#include "base/error.h"
#include "pose/so3.h"

/* In pixels: what the volume's own error adds to a standard deviation. book/src/reconstruction.md has the
   evidence. */
static const double VOLUME_ERROR = 0.01;

/* A parameter that is not free has a variance of 0. */
static double standard_deviation(const rf_statistical_fit *fit, double variance) {
    return variance > 0 ? sqrt(fit->state->subproblem.noise * variance + VOLUME_ERROR * VOLUME_ERROR) : 0;
}

static void convert_motions(const rf_statistical_fit *fit, rf_refined_geometry *refined) {
    const rf_motion *motion = &fit->problem.motion;
    const int64_t views = motion->nominal.views;
    for (int64_t view = 0; view < views; view++) {
        for (int i = 0; i < RF_MOTIONS; i++) {
            const int64_t index = view * RF_MOTIONS + i;
            const double parameter = fit->optimiser.at.parameters[index];
            const double variance = fit->problem.covariances[index * RF_MOTIONS + i];
            refined->motions[view][i] = motion->scale[i] * parameter + 0.0;
            refined->motion_sigmas[view][i] = motion->scale[i] * standard_deviation(fit, variance);
            refined->mean_squares[i] += parameter * parameter / (double)views;
        }
    }
}

void rf_refined_axis_of(const rf_statistical_fit *fit, double axis[RF_AXIS_PARAMETERS],
                        double sigma[RF_AXIS_PARAMETERS]) {
    const rf_motion *motion = &fit->problem.motion;
    const int64_t views = motion->nominal.views;
    const double *parameters = fit->optimiser.at.parameters + views * RF_MOTIONS;
    const double *variances = fit->problem.covariances + views * RF_MOTIONS * RF_MOTIONS;
    /* The parameter moves the detector, so the axis moves the other way on it. */
    const double scale[RF_AXIS_PARAMETERS] = {
        [RF_AXIS_COLUMN] = -1, [RF_AXIS_TILT] = motion->scale[RF_MOTION_RX]};
    for (int i = 0; i < RF_AXIS_PARAMETERS; i++) {
        axis[i] = scale[i] * parameters[i] + 0.0;
        sigma[i] = fabs(scale[i]) * standard_deviation(fit, variances[i]);
    }
}

rf_status rf_refined_geometry_of(const rf_statistical_fit *fit, rf_heap *heap, rf_refined_geometry *refined,
                                 rf_error *error) {
    const rf_motion *motion = &fit->problem.motion;
    const int64_t views = motion->nominal.views;
    double *vectors = rf_heap_take(heap, views, sizeof(double[RF_VIEW_NUMBERS]));
    *refined = (rf_refined_geometry){0};
    refined->motions = rf_heap_take(heap, views, sizeof *refined->motions);
    refined->motion_sigmas = rf_heap_take(heap, views, sizeof *refined->motion_sigmas);
    if (heap->failed)
        return RF_OUT_OF_MEMORY(error, "the geometry");
    rf_geometry moved = motion->nominal;
    rf_motion_apply(motion, fit->optimiser.at.parameters, &motion->nominal, vectors);
    moved.vectors = vectors;
    refined->geometry = rf_views_to_world(&fit->padded, &moved, vectors);
    convert_motions(fit, refined);
    rf_refined_axis_of(fit, refined->axis, refined->axis_sigma);
    return RF_OK;
}

rf_geometry rf_geometry_with_axis(const rf_geometry *geometry, const double axis[RF_AXIS_PARAMETERS],
                                  double *vectors) {
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view view = rf_view_at(geometry, i);
        const v3 ray = rf_view_direction_to_origin(&view);
        const rf_so3 tilt = rf_so3_exp(v3_scale(-axis[RF_AXIS_TILT] / v3_norm(ray), ray));
        const rf_view moved = rf_view_rotate(rf_view_shift(view, -axis[RF_AXIS_COLUMN], 0), tilt);
        rf_view_store(&moved, vectors, i);
    }
    rf_geometry moved = *geometry;
    moved.vectors = vectors;
    return moved;
}

rf_status rf_refined_axis_alone(const rf_geometry *geometry, const double axis[RF_AXIS_PARAMETERS],
                                const double sigma[RF_AXIS_PARAMETERS], rf_heap *heap,
                                rf_refined_geometry *refined, rf_error *error) {
    double *vectors = rf_heap_take(heap, geometry->views, sizeof(double[RF_VIEW_NUMBERS]));
    if (!vectors)
        return RF_OUT_OF_MEMORY(error, "the geometry");
    *refined = (rf_refined_geometry){.geometry = rf_geometry_with_axis(geometry, axis, vectors)};
    memcpy(refined->axis, axis, sizeof refined->axis);
    memcpy(refined->axis_sigma, sigma, sizeof refined->axis_sigma);
    return RF_OK;
}
