/* Turns a scene's views into those of the Fourier projector, and runs it on a few slices at a time. */
#include "ops/fourier_operator.h"

/* In pixels, over the whole grid: rays that rise by less than this count as level. */
static const double MAX_RISE = 1e-3;
/* The tangent of the detector's roll. Interpolation along a steeper line would blur across the columns. */
static const double MAX_ROLL = 0.1;
/* The period may be so many times the detector's width, plus so many columns. */
enum { MAX_PERIOD_FACTOR = 8, MAX_PERIOD_EXCESS = 256 };
/* The columns between a shadow's copy and the detector, over which its ringing dies down. */
enum { GUARD_COLUMNS = 8 };

/* Where voxel (0, 0, 0) falls, from the detector's first pixel, and how far a step along x, y or z moves it.
 */
typedef struct pixel_map {
    double column, row;
    v3 column_steps, row_steps;
} pixel_map;

static pixel_map pixel_map_of(const rf_grid *grid, const rf_view *view) {
    const rf_view_projection projection = rf_view_projection_of(view);
    const double *affine = grid->affine;
    const m3 steps = m3_transpose(m3_set(affine, 4));
    const v3 first = rf_projection_of_point(&projection, (v3){affine[3], affine[7], affine[11]});
    return (pixel_map){.column = first.x + 0.5 * (double)(view->columns - 1),
                       .row = first.y + 0.5 * (double)(view->rows - 1),
                       .column_steps = m3_apply(steps, projection.matrix.row[0]),
                       .row_steps = m3_apply(steps, projection.matrix.row[1])};
}

rf_fourier_view rf_fourier_view_of(const rf_grid *grid, const rf_view *view) {
    const pixel_map map = pixel_map_of(grid, view);
    const double per_x = map.column_steps.x, per_y = map.column_steps.y;
    /* A step along the ray, whose length is a voxel's area over a column's width. */
    const v3 along_ray = m3_apply(m3_set(grid->affine, 4), (v3){-per_y, per_x, 0});
    return (rf_fourier_view){.origin = map.column,
                             .per_x = per_x,
                             .per_y = per_y,
                             .per_z = map.column_steps.z,
                             .blur = vd_max(fabs(per_x), fabs(per_y)),
                             .gain = v3_norm(along_ray)};
}

/* Of the line on which a slice falls, in rows for each column. */
static double slope_of(const pixel_map *map) {
    const v3 c = map->column_steps, r = map->row_steps;
    return (c.x * r.x + c.y * r.y) / (c.x * c.x + c.y * c.y);
}

rf_pixel_heights rf_pixel_heights_of(const rf_grid *grid, const rf_view *view) {
    const pixel_map map = pixel_map_of(grid, view);
    const double slope = fabs(slope_of(&map)) * (double)view->columns < MAX_RISE ? 0 : slope_of(&map);
    const double per_row = 1 / (map.row_steps.z - slope * map.column_steps.z);
    return (rf_pixel_heights){.first = (slope * map.column - map.row) * per_row,
                              .per_row = per_row,
                              .per_column = -slope * per_row};
}

void rf_fourier_shadow(const rf_grid *grid, const rf_geometry *geometry, double shadow[2]) {
    shadow[0] = INFINITY;
    shadow[1] = -INFINITY;
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view view = rf_view_at(geometry, i);
        const pixel_map map = pixel_map_of(grid, &view);
        const double across_x = map.column_steps.x * (double)(grid->shape[2] - 1);
        const double across_y = map.column_steps.y * (double)(grid->shape[1] - 1);
        const double across_z = map.column_steps.z * (double)(grid->shape[0] - 1);
        shadow[0] =
            vd_min(shadow[0], map.column + vd_min(across_x, 0) + vd_min(across_y, 0) + vd_min(across_z, 0));
        shadow[1] =
            vd_max(shadow[1], map.column + vd_max(across_x, 0) + vd_max(across_y, 0) + vd_max(across_z, 0));
    }
}

/* The most columns that a voxel's side along x (0) or y (1) spans, at any angle of these views. */
static double voxel_columns(const rf_grid *grid, const rf_geometry *geometry, int axis) {
    const double side = v3_norm(m3_transpose(m3_set(grid->affine, 4)).row[axis]);
    double most = 0;
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view view = rf_view_at(geometry, i);
        most = vd_max(most, side * v3_norm(rf_view_projection_of(&view).matrix.row[0]));
    }
    return most;
}

rf_fourier_shape rf_fourier_shape_of(const rf_grid *grid, const rf_geometry *geometry, double drift) {
    double shadow[2];
    rf_fourier_shadow(grid, geometry, shadow);
    const double per_x = voxel_columns(grid, geometry, 0);
    const double blur = vd_max(per_x, voxel_columns(grid, geometry, 1));
    const double distance = vd_max((double)(geometry->columns - 1) - shadow[0], shadow[1]) + blur + drift;
    return (rf_fourier_shape){.width = grid->shape[2],
                              .height = grid->shape[1],
                              .views = geometry->views,
                              .columns = geometry->columns,
                              .period = (int64_t)vd_min(distance, INT32_MAX) + GUARD_COLUMNS,
                              .max_per_x = per_x};
}

rf_fourier_shape rf_fourier_shape_binned(rf_fourier_shape fine, const rf_scene *coarse, int voxels_a_bin,
                                         int columns_a_bin) {
    /* An odd side grows by a voxel, and an odd row loses a column. */
    const double max_per_x = fine.max_per_x * voxels_a_bin / columns_a_bin;
    return (rf_fourier_shape){.width = coarse->grid.shape[2],
                              .height = coarse->grid.shape[1],
                              .views = fine.views,
                              .columns = coarse->geometry.columns,
                              .period = (fine.period - GUARD_COLUMNS) / columns_a_bin + GUARD_COLUMNS + 1 +
                                        (int64_t)(2 * max_per_x),
                              .max_per_x = max_per_x};
}

/* Whether each slice falls on a line, which is about along the rows. */
static bool is_upright(const rf_grid *grid, const rf_view *view) {
    const pixel_map map = pixel_map_of(grid, view);
    const double slope = slope_of(&map);
    const v3 off_line = v3_fma(-slope, map.column_steps, map.row_steps);
    const double rows = fabs(off_line.x) * (double)grid->shape[2] + fabs(off_line.y) * (double)grid->shape[1];
    return rows < MAX_RISE && fabs(view->u.z) < MAX_ROLL * v3_norm(view->u);
}

bool rf_fourier_applies(const rf_grid *grid, const rf_geometry *geometry) {
    if (rf_geometry_has_perspective(geometry))
        return false;
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view view = rf_view_at(geometry, i);
        if (!is_upright(grid, &view))
            return false;
    }
    const rf_fourier_shape shape = rf_fourier_shape_of(grid, geometry, 0);
    const double widest = vd_max(shape.max_per_x * (double)shape.width,
                                 voxel_columns(grid, geometry, 1) * (double)shape.height);
    const double span = vd_max(widest, (double)rf_max(shape.period, shape.columns));
    return span <=
               (double)rf_min(MAX_PERIOD_FACTOR * shape.columns + MAX_PERIOD_EXCESS, RF_MAX_FOURIER_SIDE) &&
           rf_max(shape.width, shape.height) <= RF_MAX_FOURIER_SIDE;
}

static int64_t sinogram_floats(const rf_fourier_plan *plan) {
    return plan->batch * plan->shape.views * plan->shape.columns;
}

void rf_fourier_lay_out(rf_fourier_operator *op, const rf_context *context, rf_fourier_shape shape,
                        int64_t slices, bool differentiates, rf_arena *host, rf_arena *arena) {
    op->context = context;
    rf_fourier_plan_lay_out(&op->plan, context, shape, slices, host, arena);
    op->work_bytes =
        op->plan.work_bytes + (differentiates ? 2 : 1) * sinogram_floats(&op->plan) * (int64_t)sizeof(float);
    op->heights = rf_arena_take(host, shape.views, sizeof(rf_pixel_heights));
    op->backend_heights = rf_arena_take(arena, shape.views, sizeof(rf_pixel_heights));
}

void rf_fourier_start(const rf_fourier_operator *op) {
    rf_fourier_plan_make(op->context, &op->plan);
}

void rf_fourier_set_views(const rf_fourier_operator *op, const rf_scene *whole) {
    const int64_t views = op->plan.shape.views;
    for (int64_t i = 0; i < views; i++) {
        const rf_view view = rf_view_at(&whole->geometry, i);
        rf_fourier_plan_set_view(&op->plan, i, rf_fourier_view_of(&whole->grid, &view));
        op->heights[i] = rf_pixel_heights_of(&whole->grid, &view);
    }
    rf_fourier_plan_upload_views(op->context, &op->plan);
    rf_backend_copy(op->context, op->backend_heights, op->heights, views * (int64_t)sizeof(rf_pixel_heights));
}

/* A batch of the scene's slices, from this one of the slab on. */
typedef struct batch_call {
    rf_fourier_batch slices;
    rf_fourier_rows_arguments rows;
} batch_call;

static batch_call batch_at(const rf_fourier_operator *op, void *work, const rf_scene *scene, int64_t first,
                           const float *volume, const float *images) {
    const rf_fourier_shape *shape = &op->plan.shape;
    const rf_range slab = rf_scene_slab(scene);
    const rf_range slices = {.first = slab.first + first,
                             .count = rf_min(op->plan.batch, slab.count - first)};
    float *sinograms = (float *)((char *)work + op->plan.work_bytes);
    return (batch_call){.slices = {.slices = slices,
                                   .images = (float *)volume + first * shape->height * shape->width,
                                   .sinograms = sinograms,
                                   .work = work},
                        .rows = {.images = (float *)images,
                                 .sinograms = sinograms,
                                 .heights = op->backend_heights,
                                 .views = shape->views,
                                 .columns = shape->columns,
                                 .rows = {.first = scene->first_row, .count = scene->geometry.rows},
                                 .slices = slices,
                                 .quadratic = scene->quadratic_slices}};
}

/* The rows that a batch reaches in any view. */
static rf_range rows_reached(const rf_fourier_operator *op, const rf_fourier_rows_arguments *a) {
    rf_range rows = {0};
    for (int64_t view = 0; view < a->views; view++) {
        const rf_pixel_heights heights = op->heights[view];
        for (int64_t slice = a->slices.first; slice < rf_range_end(a->slices); slice++)
            rows = rf_range_hull(rows, rf_rows_near_slice(a->rows, heights, (rf_range){.count = a->columns},
                                                          slice, rf_reach_with_margin(a, heights)));
    }
    return rows;
}

void rf_fourier_project(const rf_fourier_operator *op, void *work, const rf_scene *scene, const float *volume,
                        rf_fourier_images images) {
    const rf_fourier_shape *shape = &op->plan.shape;
    float *const outputs[] = {images.values, images.by_column, images.by_row};
    for (int i = 0; i < RF_COUNT(outputs); i++)
        if (outputs[i])
            rf_backend_zero(op->context, outputs[i],
                            rf_geometry_pixels(&scene->geometry) * (int64_t)sizeof(float));
    for (int64_t first = 0; first < rf_scene_slab(scene).count; first += op->plan.batch) {
        batch_call call = batch_at(op, work, scene, first, volume, images.values);
        const rf_range rows = rows_reached(op, &call.rows);
        if (!rows.count)
            continue;
        if (images.by_column)
            call.rows.slopes = call.slices.slopes = call.slices.sinograms + sinogram_floats(&op->plan);
        call.rows.by_column = images.by_column;
        call.rows.by_row = images.by_row;
        call.rows.first_row = rows.first;
        rf_fourier_plan_forward(op->context, &op->plan, call.slices);
        rf_map_run(op->context, RF_MAP_sinograms_to_rows, &call.rows, shape->views, rows.count,
                   shape->columns);
    }
}

void rf_fourier_backproject(const rf_fourier_operator *op, void *work, const rf_scene *scene,
                            const float *images, float *volume) {
    const rf_fourier_shape *shape = &op->plan.shape;
    for (int64_t first = 0; first < rf_scene_slab(scene).count; first += op->plan.batch) {
        const batch_call call = batch_at(op, work, scene, first, volume, images);
        const int64_t slices = call.slices.slices.count;
        rf_backend_zero(op->context, call.slices.sinograms,
                        slices * shape->views * shape->columns * (int64_t)sizeof(float));
        rf_map_run(op->context, RF_MAP_rows_to_sinograms, &call.rows, slices, shape->views, shape->columns);
        rf_fourier_plan_adjoint(op->context, &op->plan, call.slices);
    }
}
