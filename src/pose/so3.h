/* Rotations, as Hamilton quaternions (x, y, z, w); their tangents are rotation vectors phi. */
#pragma once

#include "numeric/trig.h"
#include "numeric/vec3.h"

typedef struct rf_so3 {
    v3 v;
    vd w;
} rf_so3;

/* sin(x) / x, from both. */
RF_KERNEL vd rf_sinc(vd x, vd sine) {
    return vd_select(vd_zero(x), vd_set(1), sine / x);
}

RF_KERNEL rf_so3 rf_so3_exp(v3 phi) {
    const vd half = 0.5 * v3_norm(phi);
    const rf_sine_cosine of_half = rf_sincos(half);
    return (rf_so3){v3_scale(0.5 * rf_sinc(half, of_half.sin), phi), of_half.cos};
}

/* The angle is at most pi, so q and -q agree. */
RF_KERNEL v3 rf_so3_log(rf_so3 q) {
    const vd sine = v3_norm(q.v), cosine = vd_abs(q.w);
    const vd ratio = vd_select(vd_zero(sine), 1.0 / cosine, rf_atan2(sine, cosine) / sine);
    return v3_scale(vd_select(vd_negative(q.w), vd_set(-2), vd_set(2)) * ratio, q.v);
}

RF_KERNEL rf_so3 rf_so3_inv(rf_so3 q) {
    return (rf_so3){v3_neg(q.v), q.w};
}

RF_KERNEL rf_so3 rf_so3_mul(rf_so3 a, rf_so3 b) {
    return (rf_so3){v3_fma(a.w, b.v, v3_fma(b.w, a.v, v3_cross(a.v, b.v))), a.w * b.w - v3_dot(a.v, b.v)};
}

RF_KERNEL v3 rf_so3_act(rf_so3 q, v3 p) {
    const v3 twice = v3_scale(vd_set(2), v3_cross(q.v, p));
    return v3_add(p, v3_fma(q.w, twice, v3_cross(q.v, twice)));
}

RF_KERNEL rf_so3 rf_so3_normalise(rf_so3 q) {
    const vd norm = vd_sqrt(vd_fma(q.w, q.w, v3_dot(q.v, q.v)));
    return (rf_so3){{q.v.x / norm, q.v.y / norm, q.v.z / norm}, q.w / norm};
}

RF_KERNEL m3 rf_so3_matrix(rf_so3 q) {
    const vd x = q.v.x, y = q.v.y, z = q.v.z, w = q.w;
    return (m3){{{1.0 - 2.0 * (y * y + z * z), 2.0 * (x * y - z * w), 2.0 * (x * z + y * w)},
                 {2.0 * (x * y + z * w), 1.0 - 2.0 * (x * x + z * z), 2.0 * (y * z - x * w)},
                 {2.0 * (x * z - y * w), 2.0 * (y * z + x * w), 1.0 - 2.0 * (x * x + y * y)}}};
}

RF_KERNEL rf_so3 rf_so3_select(md m, rf_so3 yes, rf_so3 no) {
    return (rf_so3){v3_select(m, yes.v, no.v), vd_select(m, yes.w, no.w)};
}

/* Each candidate is the quaternion times four times one of its components; the largest cannot cancel. */
RF_KERNEL rf_so3 rf_so3_from_matrix(m3 m) {
    const v3 a = m.row[0], b = m.row[1], c = m.row[2];
    const rf_so3 by_w = {{c.y - b.z, a.z - c.x, b.x - a.y}, 1.0 + a.x + b.y + c.z};
    const rf_so3 by_x = {{1.0 + a.x - b.y - c.z, a.y + b.x, a.z + c.x}, by_w.v.x};
    const rf_so3 by_y = {{by_x.v.y, 1.0 - a.x + b.y - c.z, b.z + c.y}, by_w.v.y};
    const rf_so3 by_z = {{by_x.v.z, by_y.v.z, 1.0 - a.x - b.y + c.z}, by_w.v.z};
    const rf_so3 first = rf_so3_select(vd_lt(by_w.w, by_x.v.x), by_x, by_w);
    const rf_so3 second = rf_so3_select(vd_lt(by_y.v.y, by_z.v.z), by_z, by_y);
    return rf_so3_normalise(
        rf_so3_select(vd_lt(vd_max(by_w.w, by_x.v.x), vd_max(by_y.v.y, by_z.v.z)), second, first));
}

/* p + a phi x p + b phi x (phi x p): the form of the left Jacobian and of its inverse. */
RF_KERNEL v3 rf_so3_quadratic(v3 phi, vd a, vd b, v3 p) {
    const v3 once = v3_cross(phi, p);
    return v3_fma(b, v3_cross(phi, once), v3_fma(a, once, p));
}

/* The closed forms below cancel at small angles, and give way to their series there. */
RF_KERNEL md rf_so3_small(vd theta) {
    return vd_lt(theta, vd_set(0.25));
}

/* Jl(phi) p */
RF_KERNEL v3 rf_so3_left_jacobian(v3 phi, v3 p) {
    const double series[] = {1.0 / 6,       -1.0 / 120,     1.0 / 5040,
                             -1.0 / 362880, 1.0 / 39916800, -1.0 / 6227020800};
    const vd theta = v3_norm(phi), square = theta * theta;
    const rf_sine_cosine of_half = rf_sincos(0.5 * theta);
    const vd sinc = rf_sinc(0.5 * theta, of_half.sin);
    const vd b =
        vd_select(rf_so3_small(theta), RF_POLYNOMIAL(square, series), (1.0 - sinc * of_half.cos) / square);
    return rf_so3_quadratic(phi, 0.5 * sinc * sinc, b, p);
}

/* Jl(phi)^-1 p */
RF_KERNEL v3 rf_so3_left_jacobian_inverse(v3 phi, v3 p) {
    const double series[] = {1.0 / 12,      1.0 / 720,      1.0 / 30240,
                             1.0 / 1209600, 1.0 / 47900160, 691.0 / 1307674368000};
    const vd theta = v3_norm(phi), square = theta * theta;
    const rf_sine_cosine of_half = rf_sincos(0.5 * theta);
    const vd b = vd_select(rf_so3_small(theta), RF_POLYNOMIAL(square, series),
                           (1.0 - of_half.cos / rf_sinc(0.5 * theta, of_half.sin)) / square);
    return rf_so3_quadratic(phi, vd_set(-0.5), b, p);
}
