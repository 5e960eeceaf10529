/* Finds a scan's rotation axis, and measures the field of view across it and along it. */
#include "geometry/field_of_view.h"

#include "base/error.h"
#include "geometry/view.h"

/* The rotation axis is z, unless the views' directions have more than this fraction of their squared length
   along z. */
static const double CLEARLY_ALONG_AXIS = 0.1;
/* It is then another axis, if they have less than this fraction along that one. */
static const double CLEARLY_ACROSS_AXIS = 0.01;
/* A scan counts as a full turn if the mean of its unit directions is shorter than this, which is its length
   for three quarters of a turn. */
static const double FULL_TURN_MEAN_DIRECTION = 0.3;
/* An axis that is off the middle by less than this fraction of the detector was not put there to widen the
   field. */
static const double DELIBERATE_OFFSET = 0.05;
/* A detector that moves along the axis by less than this fraction of its height, or by less than so many
   pixels, only jitters. */
static const double JITTER_FRACTION = 0.25, JITTER_PIXELS = 8;
/* In pixels: a movement that is only rounding, and the steps to which a steady detector's height is rounded.
 */
static const double STEADY_PIXELS = 1e-6, STEADY_STEPS_A_PIXEL = 0x1p20;

typedef enum detector_side { ALONG_U, ALONG_V } detector_side;

static detector_side other_side(detector_side side) {
    return side == ALONG_U ? ALONG_V : ALONG_U;
}

static double pixels_along(const rf_geometry *g, detector_side side) {
    return (double)(side == ALONG_U ? g->columns : g->rows);
}

static double component(v3 vector, int axis) {
    double components[3];
    v3_store(components, vector);
    return components[axis];
}

static double pixel_at_origin(const rf_geometry *g, int64_t index, detector_side side) {
    const rf_view view = rf_view_at(g, index);
    return rf_view_demagnification(&view) * v3_norm(side == ALONG_U ? view.u : view.v);
}

/* It sums differences from the first view, so that equal pixels give exactly their own size. */
static double mean_pixel_at_origin(const rf_geometry *g, detector_side side) {
    const double first = pixel_at_origin(g, 0, side);
    double sum = 0;
    for (int64_t i = 0; i < g->views; i++)
        sum += pixel_at_origin(g, i, side) - first;
    return first + sum / (double)g->views;
}

double rf_pixel_width_at_axis(const rf_geometry *g) {
    return mean_pixel_at_origin(g, ALONG_U);
}

double rf_pixel_height_at_axis(const rf_geometry *g) {
    return mean_pixel_at_origin(g, ALONG_V);
}

static v3 direction_to_origin(const rf_geometry *g, int64_t index) {
    const rf_view view = rf_view_at(g, index);
    return rf_view_direction_to_origin(&view);
}

static int rotation_axis(const rf_geometry *g) {
    double squares[3] = {0};
    for (int64_t i = 0; i < g->views; i++) {
        const v3 direction = direction_to_origin(g, i);
        for (int axis = 0; axis < 3; axis++)
            squares[axis] += component(direction, axis) * component(direction, axis);
    }
    const int other = squares[1] <= squares[0] ? 1 : 0;
    const double total = squares[0] + squares[1] + squares[2];
    return squares[2] > CLEARLY_ALONG_AXIS * total && squares[other] < CLEARLY_ACROSS_AXIS * total ? other
                                                                                                   : 2;
}

/* The side of the detector that runs more nearly along a coordinate axis. */
static detector_side side_along(const rf_geometry *g, int64_t index, int axis) {
    const rf_view view = rf_view_at(g, index);
    const double of_v = fabs(component(view.v, axis)) * v3_norm(view.u);
    const double of_u = fabs(component(view.u, axis)) * v3_norm(view.v);
    return of_v >= of_u ? ALONG_V : ALONG_U;
}

/* In pixels along the side that runs across a coordinate axis: from the detector's centre to that axis. */
static double axis_offset(const rf_geometry *g, int64_t index, int axis) {
    const rf_view view = rf_view_at(g, index);
    const double offset = rf_view_axis_offset(&view, axis, side_along(g, index, axis) == ALONG_V);
    return isfinite(offset) ? offset : 0;
}

/* The place along a coordinate axis at which a ray passes nearest to it. */
static double height_of_ray(rf_world_ray ray, int axis) {
    double pixel[3], d[3];
    v3_store(pixel, ray.pixel);
    v3_store(d, ray.direction);
    const int a = (axis + 1) % 3, b = (axis + 2) % 3;
    const double across = d[a] * d[a] + d[b] * d[b];
    if (!(across > 0))
        return pixel[axis];
    return pixel[axis] - d[axis] * (pixel[a] * d[a] + pixel[b] * d[b]) / across;
}

/* Of the ray that meets the axis, at this fraction of the detector's height from its centre. */
static double height_in_view(const rf_geometry *g, int64_t index, int axis, double fraction) {
    const rf_view view = rf_view_at(g, index);
    const detector_side side = side_along(g, index, axis);
    double place[2];
    place[side] = fraction * pixels_along(g, side);
    place[other_side(side)] = axis_offset(g, index, axis);
    return height_of_ray(rf_view_pixel_to_ray(&view, place[ALONG_U], place[ALONG_V]), axis);
}

static void extend(rf_extent *extent, double height) {
    extent->low = vd_min(extent->low, height);
    extent->high = vd_max(extent->high, height);
}

rf_extent rf_scanned_extent(const rf_geometry *g, int axis) {
    rf_extent edges = {.low = INFINITY, .high = -INFINITY}, centres = edges;
    for (int64_t i = 0; i < g->views; i++) {
        extend(&edges, height_in_view(g, i, axis, -0.5));
        extend(&edges, height_in_view(g, i, axis, 0.5));
        extend(&centres, height_in_view(g, i, axis, 0));
    }
    edges.middle = 0.5 * (centres.low + centres.high);
    edges.travel = centres.high - centres.low;
    return edges;
}

/* The directions of views that go nearly all the way round cancel. */
static bool covers_a_turn(const rf_geometry *g, int axis) {
    double sum[3] = {0};
    for (int64_t i = 0; i < g->views; i++) {
        const v3 direction = direction_to_origin(g, i);
        for (int other = 0; other < 3; other++)
            if (other != axis)
                sum[other] += component(direction, other) / vd_max(v3_norm(direction), DBL_MIN);
    }
    return v3_norm(v3_set(sum)) < FULL_TURN_MEAN_DIRECTION * (double)g->views;
}

/* In pixels. Over a full turn, an axis that is off the middle widens the field by as much on each side. */
static double field_width(const rf_geometry *g, int axis, bool truncated) {
    const double pixels = pixels_along(g, other_side(side_along(g, 0, axis)));
    double offset = 0;
    for (int64_t i = 0; i < g->views; i++)
        offset += axis_offset(g, i, axis) / (double)g->views;
    if (covers_a_turn(g, axis) && (truncated || fabs(offset) > DELIBERATE_OFFSET * pixels))
        return pixels + 2 * floor(vd_min(fabs(offset), RF_MAX_SIDE) + 0.5);
    return pixels;
}

bool rf_detector_travels(const rf_geometry *g, int axis) {
    const detector_side side = side_along(g, 0, axis);
    const double jitter = vd_max(JITTER_FRACTION * pixels_along(g, side), JITTER_PIXELS);
    return rf_scanned_extent(g, axis).travel > jitter * mean_pixel_at_origin(g, side);
}

rf_field_of_view rf_scanned_field(const rf_geometry *g, bool truncated) {
    const int axis = rotation_axis(g);
    const detector_side side = side_along(g, 0, axis);
    const double pixel = mean_pixel_at_origin(g, side);
    const double pixel_across = mean_pixel_at_origin(g, other_side(side));
    const double width = field_width(g, axis, truncated) * pixel_across;
    rf_field_of_view field = {.size = {width, width, width},
                              .pixel = {pixel_across, pixel_across, pixel_across}};
    field.pixel[axis] = pixel;

    /* Along the axis, the field is the detector's height, unless the views cover another length by design. */
    const rf_extent extent = rf_scanned_extent(g, axis);
    const double height = pixel * pixels_along(g, side), length = extent.high - extent.low;
    const bool moves = extent.travel > STEADY_PIXELS * pixel;
    const bool only_jitters = moves && !rf_detector_travels(g, axis);
    field.size[axis] = !only_jitters && fabs(length - height) > 0.5 * pixel ? length : height;
    /* Steady rows keep their own heights. Adding 0.0 turns -0 into 0. */
    const double steps = moves ? 1 : STEADY_STEPS_A_PIXEL;
    field.centre[axis] = pixel * floor(extent.middle / pixel * steps + 0.5) / steps + 0.0;
    return field;
}

rf_grid rf_grid_of_field(const rf_geometry *g, bool truncated) {
    const rf_field_of_view field = rf_scanned_field(g, truncated);
    int64_t shape[3];
    for (int i = 0; i < 3; i++)
        shape[2 - i] = (int64_t)vd_clamp(field.size[i] / field.pixel[i] + 0.5, 1, RF_MAX_SIDE);
    rf_grid grid;
    rf_grid_centred(shape, field.pixel, &grid);
    for (int i = 0; i < 3; i++)
        grid.affine[4 * i + 3] += field.centre[i];
    return grid;
}

static rf_extent extent_of_grid(const rf_grid *grid, int axis) {
    const double spacing = rf_grid_spacing(grid, axis);
    const double low = grid->affine[4L * axis + 3] - 0.5 * spacing;
    return (rf_extent){.low = low, .high = low + spacing * (double)grid->shape[2 - axis]};
}

double rf_scanned_overlap(const rf_grid *grid, const rf_geometry *g) {
    const int axis = rotation_axis(g);
    const rf_extent own = extent_of_grid(grid, axis), scanned = rf_scanned_extent(g, axis);
    const double common = vd_min(own.high, scanned.high) - vd_max(own.low, scanned.low);
    return vd_max(common, 0) / vd_min(own.high - own.low, scanned.high - scanned.low);
}

rf_status rf_grid_check_scanned(const rf_grid *grid, const rf_geometry *g, rf_error *error) {
    const int axis = rotation_axis(g);
    const rf_extent own = extent_of_grid(grid, axis), scanned = rf_scanned_extent(g, axis);
    if (own.high > scanned.low && own.low < scanned.high)
        return RF_OK;
    return RF_REFUSE(
        error, "the grid reaches from %c = %g to %g mm, but the images show %g to %g; move its centre there",
        "xyz"[axis], own.low, own.high, scanned.low, scanned.high);
}
