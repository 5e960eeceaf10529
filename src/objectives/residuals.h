/* The residuals of the built-in factors, and their Jacobians by rows. Each skips the Jacobian if `j` is NULL.
 */
#pragma once

#include "pose/jacobian.h"

/* Writes a tangent down one column of a Jacobian. */
RF_KERNEL void rf_put_column(rf_group group, rf_tangent column, vd *j, long pitch) {
    vd numbers[8];
    rf_tangent_pack(group, column, numbers);
    for (int row = 0; row < rf_group_freedom(group); row++)
        j[row * pitch] = numbers[row];
}

RF_KERNEL rf_tangent rf_unit_step(rf_group group, int coordinate) {
    vd numbers[8];
    RF_UNROLL
    for (int i = 0; i < 8; i++)
        numbers[i] = vd_set(i == coordinate);
    return rf_tangent_unpack(group, numbers);
}

RF_KERNEL void rf_prior_residual(rf_group group, rf_sim3 x, rf_sim3 z, vd *r, vd *j) {
    const rf_group unmoved = rf_group_scales(group) ? RF_RXSO3 : RF_SO3;
    const rf_tangent step =
        rf_sim3_log(unmoved, (rf_sim3){v3_sub(x.t, z.t), rf_so3_mul(x.q, rf_so3_inv(z.q)), x.s / z.s});
    rf_tangent_pack(group, step, r);
    if (!j)
        return;
    rf_jacobian left;
    rf_jacobian_make(unmoved, step, true, RF_FIRST_DERIVATIVES, &left);
    for (int n = rf_group_freedom(group), c = 0; c < n; c++)
        rf_put_column(group, rf_jacobian_solve(&left, rf_unit_step(group, c)), j + c, n);
}

/* Positions are taken from X's, so that a graph far from the origin loses no digits. */
RF_KERNEL void rf_between_residual(rf_group group, rf_sim3 x, rf_sim3 y, rf_sim3 z, vd *r, vd *j) {
    y.t = v3_sub(y.t, x.t);
    x.t = v3_zero();
    const rf_sim3 back = rf_sim3_inv(rf_sim3_mul(x, z));
    const rf_tangent error = rf_sim3_log(group, rf_sim3_mul(back, y));
    rf_tangent_pack(group, error, r);
    if (!j)
        return;
    rf_jacobian left;
    rf_jacobian_make(group, error, true, RF_FIRST_DERIVATIVES, &left);
    for (int n = rf_group_freedom(group), c = 0; c < 2 * n; c++) {
        rf_tangent step = rf_unit_step(group, c % n);
        if (c < n)
            step = rf_tangent_neg(step);
        else
            step.tau = v3_fma(-step.sigma, y.t, v3_add(step.tau, v3_cross(y.t, step.phi)));
        rf_put_column(group, rf_jacobian_solve(&left, rf_sim3_adjoint(back, step)), j + c, 2L * n);
    }
}

RF_KERNEL vd rf_wrap_angle(vd angle) {
    return vd_fma(vd_floor(angle * (0.5 / RF_PI) + 0.5), vd_set(-2 * RF_PI), angle);
}

RF_KERNEL void rf_g2o_se2_residual(const vd *x, const vd *y, const vd *z, vd *r, vd *j) {
    const rf_sine_cosine both = rf_sincos(x[2] + z[2]), own = rf_sincos(z[2]);
    const vd dx = y[0] - x[0], dy = y[1] - x[1], zero = vd_set(0), one = vd_set(1);
    const vd along = vd_fma(both.cos, dx, both.sin * dy), across = vd_fma(both.cos, dy, -both.sin * dx);
    r[0] = along - vd_fma(own.cos, z[0], own.sin * z[1]);
    r[1] = across - vd_fma(own.cos, z[1], -own.sin * z[0]);
    r[2] = rf_wrap_angle((y[2] - x[2]) - z[2]);
    const vd rows[18] = {-both.cos, -both.sin, across, both.cos, both.sin, zero, both.sin, -both.cos, -along,
                         -both.sin, both.cos,  zero,   zero,     zero,     -one, zero,     zero,      one};
    for (int i = 0; j && i < 18; i++)
        j[i] = rows[i];
}

RF_KERNEL void rf_g2o_se3_residual(rf_sim3 x, rf_sim3 y, rf_sim3 z, vd *r, vd *j) {
    const rf_so3 back = rf_so3_inv(rf_so3_mul(x.q, z.q)), q = rf_so3_mul(back, y.q);
    const m3 a = rf_so3_matrix(back);
    const v3 d = v3_sub(y.t, x.t);
    const vd sign = vd_copysign(vd_set(1), q.w);
    v3_pack(v3_sub(m3_apply(a, d), rf_so3_act(rf_so3_inv(z.q), z.t)), r);
    v3_pack(v3_scale(sign, q.v), r + 3);
    if (!j)
        return;
    const m3 turn = m3_multiply((m3){{{q.w, q.v.z, -q.v.y}, {-q.v.z, q.w, q.v.x}, {q.v.y, -q.v.x, q.w}}}, a);
    RF_UNROLL
    for (long i = 0; i < 3; i++) {
        const v3 half = v3_scale(0.5 * sign, turn.row[i]), zero = v3_zero();
        const v3 parts[8] = {
            v3_neg(a.row[i]), v3_cross(a.row[i], d), a.row[i], zero, zero, v3_neg(half), zero, half};
        RF_UNROLL
        for (long n = 0; n < 8; n++)
            v3_pack(parts[n], j + 12 * (i + n / 4 * 3) + n % 4 * 3);
    }
}

/* The camera is (phi, t, f, k1, k2), and looks along -z. */
RF_KERNEL void rf_bal_residual(const vd *camera, v3 point, const vd *z, vd *r, vd *j) {
    const v3 phi = v3_unpack(camera);
    const rf_so3 q = rf_so3_exp(phi);
    const v3 turned = rf_so3_act(q, point), seen = v3_add(turned, v3_unpack(camera + 3));
    const vd f = camera[6], k1 = camera[7], k2 = camera[8], near = -1.0 / seen.z;
    const vd p[2] = {near * seen.x, near * seen.y}, square = vd_fma(p[0], p[0], p[1] * p[1]);
    const vd stretch = vd_fma(square, vd_fma(k2, square, k1), vd_set(1));
    r[0] = vd_fma(f * stretch, p[0], -z[0]);
    r[1] = vd_fma(f * stretch, p[1], -z[1]);
    if (!j)
        return;
    const rf_quadric left = rf_so3_jacobian(phi);
    RF_UNROLL
    for (long i = 0; i < 2; i++) {
        const vd bend = 2.0 * vd_fma(k2 + k2, square, k1) * p[i];
        const vd by_x = bend * p[0] + (double)(i == 0) * stretch,
                 by_y = bend * p[1] + (double)(i == 1) * stretch;
        const v3 g = v3_scale(f * near, (v3){by_x, by_y, vd_fma(by_x, p[0], by_y * p[1])});
        v3_pack(rf_quadric_apply(left, v3_neg(phi), v3_cross(turned, g)), j + 12 * i);
        v3_pack(g, j + 12 * i + 3);
        v3_pack(v3_scale(p[i], (v3){stretch, f * square, f * square * square}), j + 12 * i + 6);
        v3_pack(rf_so3_act(rf_so3_inv(q), g), j + 12 * i + 9);
    }
}
