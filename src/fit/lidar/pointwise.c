/* The filters that treat each point alone, fused into one pass: transform, crop, undistort and concatenate.
 */
#include "fit/lidar/preparer.h"
#include "points/lidar.h"
#include "pose/placement.h"

static rf_point_step rigid_step(rf_se3 motion) {
    double matrix[16];
    rf_placement_to_pose(motion, v3_zero(), matrix);
    rf_point_step step = {.action = RF_POINT_AFFINE};
    memcpy(step.numbers, matrix, sizeof step.numbers);
    return step;
}

/* The vehicle's motion from a sensor's reference time to the oldest stamp. */
static rf_se3 motion_to_common_time(const rf_preparer *p, const rf_sensor *s, double *uncovered) {
    const rf_prepare_stage *filter = p->stages;
    while (filter->kind != RF_PREPARE_CONCATENATE)
        filter++;
    const rf_track track = {.odometry = p->odometry, .stamp = s->stamp, .movement = filter->movement};
    return rf_track_between(&track, p->result.stamp - s->stamp, s->reference_time, uncovered);
}

static void append_step(rf_preparer *p, rf_pointwise_arguments *kernel, rf_point_step step) {
    p->steps[kernel->step_count++] = step;
}

static void add_undistortion(rf_preparer *p, const rf_sensor *s, rf_movement movement,
                             rf_pointwise_arguments *kernel) {
    const rf_track track = {.odometry = p->odometry, .stamp = s->stamp, .movement = movement};
    const int64_t knots = rf_track_knots(&track, s->min_time, s->max_time, s->reference_time, p->knots,
                                         p->knot_capacity, &p->result.uncovered);
    p->result.duration += s->max_time - s->min_time;
    kernel->knot_count = rf_min(p->knot_capacity, knots);
    const rf_point_step undistort = {.action = RF_POINT_UNDISTORT};
    if (!p->concatenated) {
        append_step(p, kernel, undistort);
        return;
    }
    /* The knots refer to the sensor's reference time, so the concatenation is undone around this step. */
    double already_counted = 0;
    const rf_se3 motion = motion_to_common_time(p, s, &already_counted);
    append_step(p, kernel, rigid_step(rf_se3_inv(motion)));
    append_step(p, kernel, undistort);
    append_step(p, kernel, rigid_step(motion));
}

static void add_steps(rf_preparer *p, const rf_sensor *s, const rf_prepare_stage *filter,
                      rf_pointwise_arguments *kernel) {
    if (filter->kind == RF_PREPARE_TRANSFORM) {
        rf_point_step step = {.action = RF_POINT_AFFINE};
        memcpy(step.numbers, filter->matrix, sizeof step.numbers);
        append_step(p, kernel, step);
    } else if (filter->kind == RF_PREPARE_CROP) {
        rf_point_step step = {.action = filter->outside ? RF_POINT_OUTSIDE : RF_POINT_INSIDE};
        memcpy(step.numbers, filter->low, sizeof filter->low);
        memcpy(step.numbers + 3, filter->high, sizeof filter->high);
        append_step(p, kernel, step);
    } else if (filter->kind == RF_PREPARE_CONCATENATE) {
        append_step(p, kernel, rigid_step(motion_to_common_time(p, s, &p->result.uncovered)));
        p->result.duration += fabs(p->result.stamp - s->stamp - s->reference_time);
        p->concatenated = true;
    } else {
        add_undistortion(p, s, filter->movement, kernel);
    }
}

void rf_lidar_pointwise(rf_preparer *p, const rf_prepare_stage *filters, int count) {
    const bool concatenated_before = p->concatenated;
    for (const rf_sensor *s = p->sensors; s < p->sensors + p->sensor_count; s++) {
        rf_pointwise_arguments kernel = {0};
        p->concatenated = concatenated_before;
        for (int i = 0; i < count; i++)
            add_steps(p, s, filters + i, &kernel);
        const int64_t points = s->end - s->first;
        if (!points)
            continue;
        kernel.points =
            rf_preparer_to_device(p, p->points + 4 * s->first, points * (int64_t)sizeof(double[4]));
        kernel.kept = rf_preparer_to_device(p, p->kept + s->first, points);
        kernel.steps = rf_preparer_to_device(p, p->steps, kernel.step_count * (int64_t)sizeof *p->steps);
        kernel.knots = rf_preparer_to_device(p, p->knots, kernel.knot_count * (int64_t)sizeof *p->knots);
        rf_map_run(p->context, RF_MAP_pointwise, &kernel, 1, 1, points);
        rf_preparer_from_device(p, p->points + 4 * s->first, points * (int64_t)sizeof(double[4]));
        rf_preparer_from_device(p, p->kept + s->first, points);
    }
    rf_preparer_compact(p);
}
