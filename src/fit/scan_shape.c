#include "fit/scan_shape.h"

/* How much wider than the field of view an object is taken to be, if it is wider at all; and how far views
   may shift, in widths of the detector. */
static const double WIDER = 1.4, SHIFTS = 0.07;

static double shrinkage(const rf_geometry *g, const double *view) {
    const v3 normal = v3_cross(v3_set(view + 6), v3_set(view + 9)), source = v3_set(view);
    return g->beam == RF_PARALLEL
               ? 1
               : fabs(v3_dot(source, normal) / v3_dot(v3_sub(v3_set(view + 3), source), normal));
}

double rf_pixel_at_axis(const rf_geometry *g, int side) {
    /* As differences from the first view's, so that equal pixels give exactly their own size. */
    const double first = shrinkage(g, g->vectors) * v3_norm(v3_set(g->vectors + 6 + 3L * side));
    double sum = 0;
    for (const double *view = g->vectors; view < g->vectors + 12 * g->views; view += 12)
        sum += shrinkage(g, view) * v3_norm(v3_set(view + 6 + 3L * side)) - first;
    return first + sum / (double)g->views;
}

static void widen(double reach[3], v3 point) {
    double at[3];
    v3_store(at, point);
    for (int i = 0; i < 3; i++)
        reach[i] = vd_max(reach[i], fabs(at[i]));
}

/* The point nearest to the origin, and the direction, of the ray through a place on the detector, in pixels.
 */
static v3 nearest_point(const rf_geometry *g, const double *view, double column, double row, v3 *direction) {
    const v3 pixel = v3_fma(column, v3_set(view + 6), v3_fma(row, v3_set(view + 9), v3_set(view + 3)));
    const v3 d = g->beam == RF_CONE ? v3_sub(pixel, v3_set(view)) : v3_set(view);
    *direction = v3_scale(1 / v3_norm(d), d);
    return v3_fma(-v3_dot(pixel, *direction), *direction, pixel);
}

rf_grid rf_padded_grid(const rf_grid *wanted, const rf_geometry *g, const rf_survey *survey, bool moving) {
    const double spacing[3] = {wanted->affine[0], wanted->affine[5], wanted->affine[10]};
    const double half_width = 0.5 * (double)(g->columns - 1), half_height = 0.5 * (double)(g->rows - 1);
    const double margin =
        moving && survey->tall && g->rows >= 4 ? vd_min(SHIFTS * (double)g->columns, (double)g->rows) : 0;
    const double radius = (survey->wide ? WIDER : 1) * half_width * rf_pixel_at_axis(g, 0);
    double reach[3] = {0};
    for (const double *view = g->vectors; view < g->vectors + 12 * g->views; view += 12)
        for (int side = -1; side <= 1; side += 2) {
            v3 d;
            widen(reach,
                  v3_scale(survey->wide ? WIDER : 1, nearest_point(g, view, side * half_width, 0, &d)));
            /* The top and bottom rays, all the way through an object that is there. */
            const v3 middle = nearest_point(g, view, 0, side * (half_height + margin), &d);
            for (int end = -1; end <= 1; end += 2)
                widen(reach, (v3){0, 0, middle.z + (survey->tall ? end * radius * d.z : 0)});
            widen(reach, middle);
        }
    int64_t shape[3];
    for (int i = 0; i < 3; i++) {
        const double missing = reach[i] / spacing[i] - 0.5 * (double)(wanted->shape[2 - i] - 1);
        shape[2 - i] = wanted->shape[2 - i] + 2 * (int64_t)vd_clamp(missing + 0.75, 0, RF_MAX_SIDE);
    }
    rf_grid grid;
    rf_grid_centred(shape, spacing, &grid);
    return grid;
}
