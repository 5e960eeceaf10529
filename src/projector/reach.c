/* Finds the rows and the slices that meet from the shadows of boxes of slices. */
#include "projector/reach.h"

/* In voxels, how far from a slice a sample can read it: 1 for linear and 1.5 for quadratic interpolation, and
   a quarter more for rounding. */
static const double LINEAR_MARGIN = 1.25, QUADRATIC_MARGIN = 1.75;

typedef struct posed_volume {
    const rf_grid *grid;
    const rf_rigid_transform *pose;
    double margin;
} posed_volume;

static posed_volume pose_volume(const rf_grid *grid, const rf_trial_pose *trial, bool even_blur) {
    return (posed_volume){
        .grid = grid, .pose = &trial->pose, .margin = even_blur ? QUADRATIC_MARGIN : LINEAR_MARGIN};
}

/* The corners, in the world, of the box in which a sample reads any of the slices. */
static void find_corners(const posed_volume *volume, rf_range slices, v3 corners[8]) {
    const int64_t *shape = volume->grid->shape;
    const double half_x = 0.5 * (double)shape[2] + 1, half_y = 0.5 * (double)shape[1] + 1;
    const double middle_slice = 0.5 * (double)(shape[0] - 1);
    const double bottom = (double)slices.first - volume->margin - middle_slice;
    const double top = (double)(rf_range_end(slices) - 1) + volume->margin - middle_slice;
    for (int i = 0; i < 8; i++) {
        const double index[3] = {i & 1 ? half_x : -half_x, i & 2 ? half_y : -half_y, i & 4 ? top : bottom};
        double world[3];
        rf_grid_point_to_world(volume->grid, volume->pose, index, world);
        corners[i] = v3_set(world);
    }
}

/* The Fourier projector is band-limited, so a slice reaches all columns. On a rolled detector, those beyond
   its shadow lie up to so many rows higher or lower. */
static double rows_beyond_shadow(const rf_view *view, rf_pixel_bounds shadow) {
    if (view->beam != RF_PARALLEL || !(fabs(view->u.z) < fabs(view->v.z)))
        return 0;
    const double edge = 0.5 * (double)view->columns;
    return fabs(view->u.z / view->v.z) *
           vd_max(vd_max(edge + shadow.low.column, edge - shadow.high.column), 0);
}

/* The rows in the shadow of some slices; all of them if a corner is not in front of the source. */
static rf_range shadowed_rows(const posed_volume *volume, const rf_view *view, rf_range slices) {
    if (!slices.count)
        return (rf_range){0};
    v3 corners[8];
    find_corners(volume, slices, corners);
    rf_pixel_bounds shadow;
    if (!rf_view_shadow(view, corners, 8, &shadow))
        return rf_range_between(0, view->rows);
    const double rows = (double)view->rows, middle = 0.5 * (rows - 1);
    const double beyond = rows_beyond_shadow(view, shadow);
    const double first = ceil(vd_clamp(shadow.low.row - beyond + middle, 0, rows));
    const double last = floor(vd_clamp(shadow.high.row + beyond + middle, -1, rows - 1));
    return rf_range_between((int64_t)first, (int64_t)last + 1);
}

rf_range rf_rows_reaching(const rf_grid *grid, const rf_geometry *geometry, const rf_trial_pose *trial,
                          bool even_blur, rf_range slices) {
    const posed_volume volume = pose_volume(grid, trial, even_blur);
    rf_range rows = {0};
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view view = rf_view_at(geometry, i);
        rows = rf_range_hull(rows, shadowed_rows(&volume, &view, slices));
    }
    return rows.count ? rows : (rf_range){0};
}

static bool shadow_meets(const posed_volume *volume, const rf_view *view, rf_range slices, rf_range rows) {
    return rf_range_intersection(shadowed_rows(volume, view, slices), rows).count > 0;
}

rf_range rf_slices_reached(const rf_grid *grid, const rf_geometry *geometry, const rf_trial_pose *trial,
                           bool even_blur, rf_range rows) {
    const posed_volume volume = pose_volume(grid, trial, even_blur);
    const int64_t slices = grid->shape[0];
    /* The slices before `first`, and those from `end` on, cast no shadow on the rows. */
    int64_t first = slices, end = 0;
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view view = rf_view_at(geometry, i);
        while (shadow_meets(&volume, &view, rf_range_between(0, first), rows))
            first--;
        while (shadow_meets(&volume, &view, rf_range_between(end, slices), rows))
            end++;
    }
    return first < end ? rf_range_between(first, end) : (rf_range){0};
}
