#include "points/track.h"

#include "base/array.h"

static const double STALE = 0.1;

/* The sample that holds just after `time`, or -1. Lowers `until` to when that changes. */
static int64_t sample_after(const rf_array *samples, double stamp, double time, double *until) {
    const int64_t count = rf_array_given(samples) ? samples->shape[0] : 0;
    if (!count)
        return -1;
    int64_t low = 0;
    for (int64_t high = count; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (rf_array_value(samples, middle * samples->shape[1]) - stamp > time)
            high = middle;
        else
            low = middle + 1;
    }
    const int64_t sample = rf_min(low, count - 1);
    const double own = rf_array_value(samples, sample * samples->shape[1]) - stamp;
    const double ends = low < count ? own : own + STALE;
    if (time >= ends)
        return -1;
    *until = vd_min(*until, time < own - STALE ? own - STALE : ends);
    return time < own - STALE ? -1 : sample;
}

/* Returns whether there is a twist. */
static bool velocity_after(const rf_track *track, double time, double *until, double velocity[6]) {
    const rf_odometry *o = track->odometry;
    const int64_t twist = sample_after(&o->twist, track->stamp, time, until),
                  imu = sample_after(&o->imu, track->stamp, time, until);
    for (int i = 0; i < 6; i++)
        velocity[i] = i >= 3 && imu >= 0 ? rf_array_value(&o->imu, 4 * imu + i - 2)
                      : twist >= 0       ? rf_array_value(&o->twist, 7 * twist + 1 + i)
                                         : 0;
    if (imu >= 0 && o->imu_mount)
        v3_store(velocity + 3, m3_apply(m3_set(o->imu_mount, 4), v3_set(velocity + 3)));
    for (int i = 0; i < 6; i++)
        if (track->movement == RF_MOVES_NOT || (track->movement == RF_MOVES_2D && i != 0 && i != 5))
            velocity[i] = 0;
    return twist >= 0 || track->movement == RF_MOVES_NOT;
}

/* Takes `pose` from one time to a later one. */
static int64_t follow(const rf_track *track, double time, double to, rf_se3 *pose, rf_knot *knots,
                      int64_t room, double *uncovered) {
    int64_t count = 0;
    do {
        rf_knot knot = {time, .q[3] = pose->q.w};
        v3_store(knot.t, pose->t);
        v3_store(knot.q, pose->q.v);
        double until = to;
        const bool covered = velocity_after(track, time, &until, knot.velocity);
        *uncovered += covered ? 0 : until - time;
        if (count < room)
            knots[count] = knot;
        count++;
        *pose = rf_se3_mul(*pose,
                           rf_se3_exp((rf_se3_tangent){v3_scale(until - time, v3_set(knot.velocity)),
                                                       v3_scale(until - time, v3_set(knot.velocity + 3))}));
        time = until;
    } while (time < to);
    return count;
}

rf_se3 rf_track_between(const rf_track *track, double from, double to, double *uncovered) {
    rf_se3 pose = {.q.w = 1};
    follow(track, vd_min(from, to), vd_max(from, to), &pose, NULL, 0, uncovered);
    return from <= to ? pose : rf_se3_inv(pose);
}

int64_t rf_track_knots(const rf_track *track, double from, double to, double origin, rf_knot *knots,
                       int64_t room, double *uncovered) {
    rf_se3 pose = rf_track_between(track, origin, from, &(double){0});
    return follow(track, from, to, &pose, knots, room, uncovered);
}
