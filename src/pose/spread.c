#include "pose/spread.h"

#include "numeric/exp_log.h"

/* The Halton sequence, which spreads any number of points evenly. */
static double halton(int64_t index, int base) {
    double sum = 0;
    double place = 1;
    for (; index > 0; index /= base) {
        place /= base;
        sum += place * (double)(index % base);
    }
    return sum;
}

static v3 halton_in_unit_ball(int64_t index, const int bases[3]) {
    const double height = 2 * halton(index, bases[0]) - 1;
    const double ring = sqrt(1 - height * height);
    const rf_sine_cosine azimuth = rf_sincos_degrees(360 * halton(index, bases[1]));
    const double radius = rf_exp(rf_log(halton(index, bases[2])) / 3);
    return v3_scale(radius, (v3){ring * azimuth.cos, ring * azimuth.sin, height});
}

static rf_se3 motion_of(v3 translation, v3 rotation) {
    return (rf_se3){.t = translation, .q = rf_so3_exp(rotation)};
}

rf_se3 rf_axial_motion(rf_motion_range size, int64_t number) {
    double axis[3] = {0};
    axis[number / 4] = number % 4 < 2 ? 1 : -1;
    if (number % 2 == 0)
        return motion_of(v3_zero(), v3_scale(size.rotation, v3_set(axis)));
    return motion_of(v3_scale(size.translation, v3_set(axis)), v3_zero());
}

rf_se3 rf_spread_motion(rf_motion_range range, int64_t index) {
    static const int rotation_bases[3] = {2, 3, 5}, translation_bases[3] = {7, 11, 13};
    return motion_of(v3_scale(range.translation, halton_in_unit_ball(index, translation_bases)),
                     v3_scale(vd_min(range.rotation, RF_PI), halton_in_unit_ball(index, rotation_bases)));
}

rf_se3 rf_move_about(rf_se3 placement, v3 pivot, rf_se3 motion) {
    const rf_se3 to_pivot = {.t = rf_se3_act(placement, pivot), .q = {.w = 1}};
    return rf_se3_mul(to_pivot, rf_se3_mul(motion, rf_se3_mul(rf_se3_inv(to_pivot), placement)));
}
