/* Grids, and the checks that grids and views pass before any kernel sees them. */
#include "geometry/geometry.h"

#include "base/error.h"
#include "base/fpmode.h"

#include <inttypes.h>

/* Bounds on lengths, in whatever unit, that keep every product of them finite and normal. */
static const double SHORTEST = 1e-15, LONGEST = 1e15;
/* Unit vectors that span no more than this area or volume count as parallel or coplanar. */
static const double LEAST_SPAN = 1e-6;
/* How far the last row of an affine may be from (0, 0, 0, 1), summed over its elements: rounding only. */
static const double LAST_ROW_TOLERANCE = 1e-9;

rf_status rf_grid_centred(const int64_t shape[3], const double spacing[3], rf_grid *grid) {
    if (!shape || !spacing || !grid)
        return RF_BAD_INPUT;
    const fenv_t mode = rf_fp_enter();
    *grid = (rf_grid){.shape = {shape[0], shape[1], shape[2]}, .affine = {[15] = 1}};
    for (long i = 0; i < 3; i++) {
        grid->affine[5 * i] = spacing[i];
        grid->affine[4 * i + 3] = 0.5 * spacing[i] * (double)(1 - shape[2 - i]);
    }
    rf_fp_leave(&mode);
    return RF_OK;
}

rf_status rf_grid_centre(const rf_grid *grid, double centre[3]) {
    if (!grid || !centre)
        return RF_BAD_INPUT;
    const fenv_t mode = rf_fp_enter();
    const double *a = grid->affine;
    const v3 middle = {0.5 * (double)(grid->shape[2] - 1), 0.5 * (double)(grid->shape[1] - 1),
                       0.5 * (double)(grid->shape[0] - 1)};
    v3_store(centre, v3_add(m3_apply(m3_set(a, 4), middle), (v3){a[3], a[7], a[11]}));
    rf_fp_leave(&mode);
    return RF_OK;
}

/* The index of the first number that is not finite or is past LONGEST, or -1. */
static int first_out_of_range(const double *numbers, int count) {
    for (int i = 0; i < count; i++)
        if (!(fabs(numbers[i]) <= LONGEST))
            return i;
    return -1;
}

static bool are_coplanar(v3 a, v3 b, v3 c) {
    return !(fabs(v3_dot(a, v3_cross(b, c))) > LEAST_SPAN * v3_norm(a) * v3_norm(b) * v3_norm(c));
}

rf_status rf_grid_check(const rf_grid *grid, rf_error *error) {
    if (!grid)
        return RF_REFUSE(error, "the grid is a null pointer");
    for (int i = 0; i < 3; i++)
        if (grid->shape[i] < 1 || grid->shape[i] > RF_MAX_SIDE)
            return RF_REFUSE(error, "the volume has %" PRId64 " voxels along %c, but must have 1 to %d",
                             grid->shape[i], "zyx"[i], RF_MAX_SIDE);
    for (int i = 0; i < 3; i++)
        if (grid->shape[i] * grid->shape[(i + 1) % 3] > RF_MAX_SLICE)
            return RF_REFUSE(error,
                             "a slice of the volume has %" PRId64 " x %" PRId64 " voxels, but may have %d",
                             grid->shape[i], grid->shape[(i + 1) % 3], RF_MAX_SLICE);
    const double *a = grid->affine;
    const int bad = first_out_of_range(a, 16);
    if (bad >= 0)
        return RF_REFUSE(error,
                         "element [%d, %d] of the volume's affine is %g, but must be finite and within %g",
                         bad / 4, bad % 4, a[bad], LONGEST);
    if (fabs(a[12]) + fabs(a[13]) + fabs(a[14]) + fabs(a[15] - 1) > LAST_ROW_TOLERANCE)
        return RF_REFUSE(
            error,
            "the last row of the volume's affine is [%g, %g, %g, %g], not [0, 0, 0, 1]; the origin "
            "belongs in the last column",
            a[12], a[13], a[14], a[15]);
    const m3 steps = m3_transpose(m3_set(a, 4));
    for (int i = 0; i < 3; i++)
        if (v3_norm(steps.row[i]) < SHORTEST)
            return RF_REFUSE(error, "the volume's affine is singular: its spacing along %c is %g", "xyz"[i],
                             v3_norm(steps.row[i]));
    if (are_coplanar(steps.row[0], steps.row[1], steps.row[2]))
        return RF_REFUSE(error, "the volume's affine is singular: its three axes lie in one plane");
    return RF_OK;
}

/* Why a view's vectors define no image, or NULL if they do. */
static const char *view_fault(const rf_geometry *geometry, int64_t index) {
    const rf_view view = rf_view_at(geometry, index);
    const bool cone = view.beam == RF_CONE;
    const v3 u = view.u, v = view.v;
    const v3 ray = rf_view_direction_to(&view, view.centre);
    if (first_out_of_range(geometry->vectors + RF_VIEW_NUMBERS * index, RF_VIEW_NUMBERS) >= 0)
        return "a number is not finite, or is past 1e15";
    if (v3_norm(u) < SHORTEST)
        return "the step u to the next column is zero";
    if (v3_norm(v) < SHORTEST)
        return "the step v to the next row is zero";
    if (v3_norm(v3_cross(u, v)) <= LEAST_SPAN * v3_norm(u) * v3_norm(v))
        return "the steps u and v are parallel";
    if (v3_norm(ray) < SHORTEST)
        return cone ? "the source is at the detector's centre" : "the ray direction is zero";
    if (are_coplanar(ray, u, v))
        return cone ? "the source lies in the detector's plane" : "the rays lie in the detector's plane";
    return NULL;
}

static rf_status check_fan(const rf_geometry *geometry, int64_t index, rf_error *error) {
    const rf_view view = rf_view_at(geometry, index);
    const double fan_deg = (double)view.columns * rf_view_fan(&view).column_angle * (180 / RF_PI);
    if (fan_deg <= RF_WIDEST_FAN_DEG)
        return RF_OK;
    return RF_REFUSE(error,
                     "the curved detector of view %" PRId64
                     " spans %g degrees about the source, but may span %d; "
                     "a pixel's width is its arc in mm",
                     index, fan_deg, RF_WIDEST_FAN_DEG);
}

rf_status rf_geometry_check(const rf_geometry *geometry, rf_error *error) {
    if (!geometry || !geometry->vectors)
        return RF_REFUSE(error, "the geometry or its vectors are a null pointer");
    if (geometry->beam != RF_CONE && geometry->beam != RF_PARALLEL)
        return RF_REFUSE(error, "the beam must be RF_CONE or RF_PARALLEL");
    if (geometry->detector != RF_FLAT_DETECTOR && geometry->detector != RF_CURVED_DETECTOR)
        return RF_REFUSE(error, "the detector must be RF_FLAT_DETECTOR or RF_CURVED_DETECTOR");
    if (geometry->detector == RF_CURVED_DETECTOR && geometry->beam != RF_CONE)
        return RF_REFUSE(error, "a curved detector needs a cone beam, but the beam is parallel");
    if (geometry->views < 1 || geometry->views > RF_MAX_VIEWS)
        return RF_REFUSE(error, "there are %" PRId64 " views, but there must be 1 to %d", geometry->views,
                         RF_MAX_VIEWS);
    if (geometry->rows < 1 || geometry->rows > RF_MAX_SIDE || geometry->columns < 1 ||
        geometry->columns > RF_MAX_SIDE)
        return RF_REFUSE(
            error, "the detector has %" PRId64 " rows and %" PRId64 " columns, but must have 1 to %d of each",
            geometry->rows, geometry->columns, RF_MAX_SIDE);
    for (int64_t i = 0; i < geometry->views; i++) {
        const char *fault = view_fault(geometry, i);
        if (fault)
            return RF_REFUSE(error,
                             "the vectors of view %" PRId64
                             " are degenerate: %s; a view is the %s, the detector's "
                             "centre, u and v",
                             i, fault, geometry->beam == RF_CONE ? "source" : "ray direction");
        RF_TRY(check_fan(geometry, i, error));
    }
    return RF_OK;
}

rf_grid rf_grid_slab(rf_grid grid, rf_range slices) {
    grid.shape[0] = slices.count;
    for (long axis = 0; axis < 3; axis++) {
        double *row = grid.affine + 4 * axis;
        row[3] += (double)slices.first * row[2];
    }
    return grid;
}
