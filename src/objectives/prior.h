/* The edge-preserving prior, and positivity, as map kernels over (z, y, x). With d the forward differences of
   the volume per unit length, the prior is strength sum (sqrt(|d|^2 + knee^2) - knee): total variation,
   rounded where it would have a corner. A negative voxel x adds stiffness x^2 / 2. */
#pragma once

#include "numeric/site.h"

typedef struct rf_prior_arguments {
    const float *volume;
    float *weights, *gradient;
    int64_t shape[3];
    double per_length[3], strength, knee, stiffness;
    int64_t
        first_slice; /* at which the pointers are. The slices on both sides of the domain must be there too */
} rf_prior_arguments;

/* The next voxel along an axis (`side` 1) or the one before (-1), and 0 past the border. */
RF_KERNEL vd rf_neighbour(const rf_prior_arguments *a, const float *base, rf_site s, int axis, int side,
                          md *inside) {
    const int64_t place = (axis == 0 ? a->first_slice + s.group : axis == 1 ? s.row : s.column) + side;
    const int64_t index = s.index + side * (axis == 0   ? a->shape[1] * a->shape[2]
                                            : axis == 1 ? a->shape[2]
                                                        : 1);
    if (axis < 2) {
        const bool there = place >= 0 && place < a->shape[axis];
        *inside = md_all_if(there);
        return vd_load_lanes(base, index, 0, there ? s.count : 0);
    }
    const vd places = vd_lane_numbers() + (double)place;
    *inside = md_and(vd_le(vd_set(0), places), vd_lt(places, vd_set((double)a->shape[2])));
    return vd_load_lanes(base, index, place < 0, (int)rf_min(s.count, a->shape[2] - place));
}

RF_KERNEL vd rf_difference(const rf_prior_arguments *a, rf_site s, vd x, int axis, int side) {
    md inside;
    const vd other = rf_neighbour(a, a->volume, s, axis, side, &inside);
    return vd_select(inside, (x - other) * a->per_length[axis], vd_set(0));
}

/* The penalty, and each voxel's weight for the kernel after it. */
// ANCHOR: prior
RF_KERNEL void rf_map_prior(const rf_prior_arguments *a, rf_site s, int width, vd *terms) {
    (void)width;
    const vd x = rf_site_load(a->volume, s), below = vd_min(x, vd_set(0));
    vd square = vd_set(a->knee * a->knee);
    RF_UNROLL
    for (int axis = 0; axis < 3; axis++) {
        const vd d = rf_difference(a, s, x, axis, 1);
        square = vd_fma(d, d, square);
    }
    const vd root = vd_sqrt(square);
    rf_site_store(a->weights, s, a->strength / root);
    terms[0] = a->strength * (root - a->knee) + (0.5 * a->stiffness) * below * below;
}
// ANCHOR_END: prior

/* Adds the penalty's derivative to the gradient. */
RF_KERNEL void rf_map_prior_gradient(const rf_prior_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const vd x = rf_site_load(a->volume, s), own = rf_site_load(a->weights, s);
    vd sum = vd_fma(vd_set(a->stiffness), vd_min(x, vd_set(0)), rf_site_load(a->gradient, s));
    RF_UNROLL
    for (int axis = 0; axis < 3; axis++) {
        md inside;
        const vd before =
            rf_neighbour(a, a->weights, s, axis, -1, &inside) * rf_difference(a, s, x, axis, -1);
        sum = vd_fma(vd_set(a->per_length[axis]), vd_fma(own, rf_difference(a, s, x, axis, 1), before), sum);
    }
    rf_site_store(a->gradient, s, sum);
}
