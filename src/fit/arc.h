/* The views of a circular scan in order, and how much each ray counts in FBP. */
#pragma once

#include "numeric/vec3.h"
#include "rayfit/geometry.h"

typedef struct rf_arc_view {
    double angle, step; /* of the ray through the axis; and the arc that the view stands for */
    int64_t number;
    double per_length; /* for the caller */
} rf_arc_view;

typedef struct rf_arc {
    const rf_geometry *geometry;
    rf_arc_view *views;
    double start, length; /* that the views cover */
} rf_arc;

static inline v3 rf_ray_to(const rf_geometry *g, const double *v, double column, double row) {
    const v3 pixel = v3_fma(column, v3_set(v + 6), v3_fma(row, v3_set(v + 9), v3_set(v + 3)));
    return g->beam == RF_CONE ? v3_sub(pixel, v3_set(v)) : v3_set(v);
}

/* The column, from the middle one, of the ray that meets the axis. */
static inline double rf_axis_offset(const double *v) {
    const v3 across = {-v[1], v[0], 0};
    return -v3_dot(across, v3_set(v + 3)) / v3_dot(across, v3_set(v + 6));
}

/* Rises smoothly from 0 at a distance of 0 from an edge to 1 at `width`. */
static inline double rf_fade(double distance, double width) {
    const double t = vd_clamp(distance / width, 0, 1);
    return t * t * (3 - 2 * t);
}

/* Takes an arc with its geometry and room for its views. */
void rf_arc_order(rf_arc *arc);

/* Each column's weight in one view. */
void rf_arc_share(const rf_arc *arc, const rf_arc_view *view, double *shares);
