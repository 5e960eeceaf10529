/* Orders a scan's views, and weighs lines that are measured twice. The weights generalise Parker's for short
   scans: a ray's weight is its own smooth window over the sum of that and the opposite ray's. */
#include "preprocess/arc.h"

#include "numeric/trig.h"

#include <stdlib.h>

static const double FULL_TURN = 2 * RF_PI;
/* A ray or a row is horizontal while the sine of its tilt is below this. It allows for a misaligned scanner,
   but not for laminography. */
static const double MAX_TILT = 0.2;
/* On a circle, and not a helix, the source rises by less than this fraction of the detector's height. */
static const double MAX_RISE_OF_HEIGHT = 0.25;
/* It is a circle too if the source rises by less than this fraction of its own distance. */
static const double MAX_RISE_OF_DISTANCE = 0.02;
/* A gap between views is where a short scan ends if it is this many times as wide as every other, and at
   least so many radians. */
static const double END_GAP_RATIO = 1.5, MIN_END_GAP = 0.1;
/* The window fades over so many radians at the ends of the arc, and over at least this fraction of half the
   detector at its sides. A wider fade streaks less, and uses the photons less evenly. */
static const double ANGLE_FADE = 0.35, MIN_COLUMN_FADE = 0.1;
/* It keeps a ray's weight at 1 where neither it nor its opposite has any window. */
static const double MIN_WINDOW = 1e-9;

static double wrap_angle(double angle) {
    return angle - FULL_TURN * floor(angle / FULL_TURN);
}

double rf_view_angle(const rf_geometry *geometry, int64_t view) {
    const rf_view own = rf_view_at(geometry, view);
    const v3 direction = rf_view_direction_to_origin(&own);
    return wrap_angle(rf_atan2(direction.y, direction.x));
}

static bool is_horizontal(v3 direction) {
    return fabs(direction.z) <= MAX_TILT * v3_norm(direction);
}

bool rf_rows_are_horizontal(const rf_view *view) {
    return is_horizontal(view->u);
}

static bool is_on_circle(const rf_view *view, double source_height) {
    const v3 to_origin = rf_view_direction_to_origin(view);
    const double max_rise = vd_max(MAX_RISE_OF_HEIGHT * (double)view->rows * v3_norm(view->v),
                                   MAX_RISE_OF_DISTANCE * v3_norm(to_origin));
    const bool sees_axis = fabs(rf_view_axis_column(view)) < 0.5 * (double)view->columns + 1;
    return is_horizontal(to_origin) && rf_rows_are_horizontal(view) &&
           fabs(view->source.z - source_height) <= max_rise && sees_axis;
}

int64_t rf_first_view_off_circle(const rf_geometry *geometry) {
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view view = rf_view_at(geometry, i);
        if (!is_on_circle(&view, rf_view_at(geometry, 0).source.z))
            return i;
    }
    return -1;
}

static int compare_views(const void *first, const void *second) {
    const rf_arc_view *a = first, *b = second;
    if (a->angle != b->angle)
        return a->angle > b->angle ? 1 : -1;
    if (a->height != b->height)
        return a->height > b->height ? 1 : -1;
    if (a->number != b->number)
        return a->number > b->number ? 1 : -1;
    return 0;
}

static void sort_views(rf_arc *arc) {
    const rf_geometry *geometry = arc->geometry;
    arc->count = 0;
    for (int64_t i = 0; i < geometry->views; i++)
        if (!arc->left_out || !arc->left_out[i])
            arc->views[arc->count++] = (rf_arc_view){
                .angle = rf_view_angle(geometry, i), .height = rf_view_at(geometry, i).centre.z, .number = i};
    qsort(arc->views, (size_t)arc->count, sizeof *arc->views, compare_views);
}

static double gap_after(const rf_arc *arc, int64_t i) {
    const double next = i + 1 < arc->count ? arc->views[i + 1].angle : arc->views[0].angle + FULL_TURN;
    return next - arc->views[i].angle;
}

void rf_arc_order(rf_arc *arc) {
    sort_views(arc);
    const int64_t count = arc->count;
    if (count == 0)
        return;
    int64_t last = count - 1; /* the view before the widest gap */
    double widest = 0, second_widest = 0;
    for (int64_t i = 0; i < count; i++) {
        const double gap = gap_after(arc, i);
        second_widest = vd_max(second_widest, vd_min(gap, widest));
        if (gap > widest) {
            last = i;
            widest = gap;
        }
        arc->views[i].step = gap;
    }
    const double mean_gap = count > 1 ? (FULL_TURN - widest) / (double)(count - 1) : RF_PI;
    const bool is_full_turn = widest < vd_max(END_GAP_RATIO * second_widest, MIN_END_GAP);
    arc->length = is_full_turn ? FULL_TURN : FULL_TURN - widest + mean_gap;
    arc->first = (last + 1) % count;
    arc->start = arc->views[arc->first].angle - 0.5 * mean_gap;
    arc->views[last].step = is_full_turn ? widest : mean_gap;

    /* Each view stands for half of the gap on either side. */
    double before = arc->views[count - 1].step;
    for (int64_t i = 0; i < count; i++) {
        const double after = arc->views[i].step;
        arc->views[i].step = 0.5 * (before + after);
        before = after;
    }
}

/* A ray's window is the product of these two. It falls smoothly to 0 at the ends of the arc and at the sides
   of the detector. */

static double angle_window(const rf_arc *arc, double angle) {
    if (arc->length >= FULL_TURN)
        return 1;
    const double along = wrap_angle(angle - arc->start);
    return rf_fade(vd_min(along, arc->length - along), ANGLE_FADE);
}

/* Columns count from the detector's centre. */
static double column_window(double column, double half_width, double fade) {
    const double from_side = half_width - fabs(column);
    return from_side >= fade ? 1 : rf_fade(from_side, fade);
}

void rf_redundancy_weights(const rf_arc *arc, const rf_arc_view *view, double *weights) {
    const rf_view own = rf_view_at(arc->geometry, view->number);
    const double axis = rf_view_axis_column(&own), half = 0.5 * (double)own.columns;
    /* With an offset axis, the fade spans the part that is measured twice. */
    const double fade = vd_max(MIN_COLUMN_FADE * half, 2 * vd_min(fabs(axis), half - fabs(axis)));
    const bool same_opposite = !rf_geometry_has_perspective(arc->geometry) || arc->length >= FULL_TURN;
    const double by_angle = angle_window(arc, view->angle);
    double by_opposite_angle = 0;
    for (int64_t i = 0; i < own.columns; i++) {
        const double column = (double)i - 0.5 * (double)(own.columns - 1);
        if (i == 0 || !same_opposite)
            by_opposite_angle = angle_window(arc, rf_view_opposite_angle(&own, view->angle, column));
        const double window = vd_max(by_angle * column_window(column, half, fade), MIN_WINDOW);
        const double opposite_window = by_opposite_angle * column_window(2 * axis - column, half, fade);
        weights[i] = opposite_window == 0 ? view->step : view->step * window / (window + opposite_window);
    }
}
