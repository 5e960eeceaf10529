/* The views of a circular scan in the order of their angles, and each ray's redundancy weight for FBP. */
#pragma once

#include "geometry/view.h"

typedef struct rf_arc_view {
    double angle;   /* as from rf_view_angle */
    double step;    /* the arc that the view stands for, in radians */
    double height;  /* of the detector's centre, in mm */
    int64_t number; /* in the geometry */
} rf_arc_view;

typedef struct rf_arc {
    /* The caller sets these. */
    const rf_geometry *geometry;
    rf_arc_view *views;      /* space for all of the geometry's */
    const uint8_t *left_out; /* optional: not 0 for each view that has no part in the arc */

    int64_t count;        /* of the views that have */
    int64_t first;        /* which of them starts the arc */
    double start, length; /* of the arc that they cover, in radians */
} rf_arc;

/* Counts from the start of the arc, and wraps round. */
static inline const rf_arc_view *rf_arc_at(const rf_arc *arc, int64_t place) {
    return &arc->views[(arc->first + place) % arc->count];
}

/* The smoothstep function: it rises from 0 at a distance of 0 from an edge, to 1 at `width`. */
static inline double rf_fade(double distance, double width) {
    const double t = vd_clamp(distance / width, 0, 1);
    return t * t * (3 - 2 * t);
}

/* Of a line at this distance from a circle's centre; 0 if it misses. */
static inline double rf_half_chord(double radius, double distance) {
    return sqrt(vd_max(radius * radius - distance * distance, 0));
}

/* The direction of the ray through the origin: from x towards y, and from 0 to 2 pi. */
double rf_view_angle(const rf_geometry *geometry, int64_t view);

/* Whether the detector's rows are about perpendicular to z. */
bool rf_rows_are_horizontal(const rf_view *view);

/* The first view that is not on a circle about z, with horizontal rows and the axis on the detector; or -1.
 */
int64_t rf_first_view_off_circle(const rf_geometry *geometry);

/* Sorts the views, and finds the arc that they cover. */
void rf_arc_order(rf_arc *arc);

/* Each column's weight in one view: its part of the line that it measures, times the view's step. */
void rf_redundancy_weights(const rf_arc *arc, const rf_arc_view *view, double *weights);
