/* Direct backprojection, a batch of views at a time: FDK, and FBP of the parallel scans that the Fourier
   projector cannot take. The host weights the rows that the slab needs, and the back end filters and
   backprojects them. */
#include "fit/fbp/rows.h"
#include "projector/backproject.h"

/* A batch has 1 / this as many floats as the slab, since each batch passes over the slab once and the buffers
   should stay small beside it; but at least so many floats, so that a launch has enough work. */
enum { VOXELS_A_BATCH_FLOAT = 16, MIN_BATCH_FLOATS = 1 << 20 };
/* The corners of a square grid fall 1 / this of a row beyond its ends. */
enum { CORNER_DIVISOR = 4 };
/* Rows beyond the slab's shadow that are filtered too, for interpolation and rounding. */
enum { ROW_MARGIN = 2 };
/* Relative to the axis's depth: a voxel that is nearer to the source may fall on any row. */
static const double MIN_DEPTH = 0.05;

/* From a voxel (x, y, z, 1) to (column, row, 1) times its depth, as in rf_backproject_arguments. */
typedef float projection_matrix[3][4];

typedef struct fbp {
    const rf_fbp_call *call;
    int64_t shape[3];   /* of the slab */
    int64_t padding;    /* columns on each side of a row */
    int64_t width;      /* of a padded row */
    int64_t batch_rows; /* that the buffers hold */
    rf_arc arc;
    rf_filter filter;
    /* On the host. */
    double *column_weights; /* of one view; before that, work space for the filter */
    float *weighted;        /* a batch of padded rows */
    projection_matrix *matrices;
    /* In the back end's memory. */
    float *filtered;
    projection_matrix *backend_matrices;
    void *filter_scratch;
    rf_backproject_arguments backprojection; /* its rows are the band of the detector that the slab needs */
} fbp;

/* Filtered rows go on past the detector, to the volume's corners and to the far side of an offset axis. */
static int64_t padding_of(const rf_fbp_call *call) {
    const rf_geometry *g = &call->geometry;
    const rf_view first = rf_view_at(g, 0);
    const double axis_offset = vd_min(fabs(rf_view_axis_column(&first)), (double)g->columns);
    return rf_max(g->columns / CORNER_DIVISOR, rf_extrapolated_columns(call)) + 2 +
           (int64_t)(2 * axis_offset);
}

static void lay_out(fbp *f, rf_arena *host, rf_arena *arena) {
    const rf_fbp_call *call = f->call;
    const rf_geometry *g = &call->geometry;
    f->padding = padding_of(call);
    f->width = g->columns + 2 * f->padding;
    memcpy(f->shape, call->grid.shape, sizeof f->shape);
    f->shape[0] = call->slab.count;
    const int64_t batch_floats =
        rf_max(MIN_BATCH_FLOATS, rf_size_product(f->shape, 3) / VOXELS_A_BATCH_FLOAT);
    f->batch_rows = rf_min(rf_max(batch_floats / f->width, g->rows), g->views * g->rows);

    const int64_t floats = f->batch_rows * f->width;
    rf_filter_lay_out(&f->filter, call->context, f->width + g->columns, f->batch_rows, host, arena);
    f->arc = (rf_arc){.geometry = g,
                      .views = rf_arena_take(host, g->views, sizeof(rf_arc_view)),
                      .left_out = call->left_out};
    f->column_weights = rf_arena_take(host, 2L * f->filter.size, sizeof(double));
    f->matrices = rf_arena_take(host, g->views, sizeof(projection_matrix));
    f->filtered = rf_arena_take(arena, floats, sizeof(float));
    f->weighted = call->context->device ? rf_arena_take(host, floats, sizeof(float)) : f->filtered;
    f->backend_matrices = rf_arena_take(arena, g->views, sizeof(projection_matrix));
    f->filter_scratch = rf_arena_take(arena, f->filter.scratch_bytes, 1);
    f->backprojection =
        (rf_backproject_arguments){.filtered = f->filtered,
                                   .pairs = rf_arena_take(arena, 2 * floats, sizeof(float)),
                                   .columns = (int32_t)f->width,
                                   .size = {(int32_t)f->shape[2], (int32_t)f->shape[1], (int32_t)f->shape[0]},
                                   .first_slice = (int32_t)call->slab.first};
}

static v3 central_ray(const rf_view *view) {
    const v3 direction = rf_view_direction_to_origin(view);
    return v3_scale(1 / v3_norm(direction), direction);
}

/* The depth of the origin over that of the detector; 1 for a parallel beam. */
static double axis_depth(const rf_view_projection *projection) {
    return projection->perspective ? -v3_dot(projection->matrix.row[2], projection->origin) : 1;
}

/* Its columns and rows count from the first of a padded view, and its depth is 1 at the axis. */
static void make_matrix(const rf_grid *grid, int64_t width, const rf_view *view, projection_matrix matrix) {
    const rf_view_projection projection = rf_view_projection_of(view);
    const double middle[2] = {0.5 * (double)(width - 1), 0.5 * (double)(view->rows - 1)};
    m3 linear = projection.matrix;
    double constant[3] = {0};
    if (projection.perspective) {
        for (int i = 0; i < 2; i++)
            linear.row[i] = v3_fma(middle[i], linear.row[2], linear.row[i]);
    } else {
        linear.row[2] = v3_zero();
        v3_store(constant, (v3){middle[0], middle[1], 1});
    }
    const double *affine = grid->affine;
    const m3 steps = m3_transpose(m3_set(affine, 4));
    const v3 first_voxel = v3_sub((v3){affine[3], affine[7], affine[11]}, projection.origin);
    for (int i = 0; i < 3; i++) {
        const v3 row = v3_scale(1 / axis_depth(&projection), linear.row[i]);
        const v3 by_index = m3_apply(steps, row);
        matrix[i][0] = (float)by_index.x;
        matrix[i][1] = (float)by_index.y;
        matrix[i][2] = (float)by_index.z;
        matrix[i][3] = (float)(v3_dot(row, first_voxel) + constant[i]);
    }
}

static double apply_row(const float row[4], v3 voxel) {
    return voxel.x * row[0] + voxel.y * row[1] + voxel.z * row[2] + row[3];
}

/* The rows that the slab's corners span in any view. */
static rf_range rows_needed(const rf_fbp_call *call) {
    const rf_geometry *g = &call->geometry;
    const int64_t *shape = call->grid.shape;
    const double last = (double)(g->rows - 1);
    double low = last, high = 0;
    for (int64_t i = 0; i < g->views; i++) {
        const rf_view view = rf_view_at(g, i);
        projection_matrix matrix;
        make_matrix(&call->grid, g->columns, &view, matrix);
        for (int corner = 0; corner < 8; corner++) {
            const v3 voxel = {corner & 1 ? (double)(shape[2] - 1) : 0,
                              corner & 2 ? (double)(shape[1] - 1) : 0,
                              (double)(corner & 4 ? rf_range_end(call->slab) - 1 : call->slab.first)};
            const double depth = apply_row(matrix[2], voxel);
            const double row = apply_row(matrix[1], voxel) / depth;
            low = vd_min(low, depth > MIN_DEPTH ? vd_clamp(row - ROW_MARGIN, 0, last) : 0);
            high = vd_max(high, depth > MIN_DEPTH ? vd_clamp(row + (ROW_MARGIN + 1), 0, last) : last);
        }
    }
    return rf_range_between((int64_t)low, (int64_t)high + 1);
}

/* One view's band, for the threads that weight its rows. */
typedef struct band_weighting {
    const fbp *f;
    rf_view view;
    double per_length; /* 1 over the distance between neighbouring rays at the axis */
    int64_t number;    /* of the view */
    float *weighted;
} band_weighting;

static void weight_row(void *argument, int64_t index) {
    const band_weighting *band = argument;
    const fbp *f = band->f;
    const rf_view *view = &band->view;
    const int32_t columns = (int32_t)view->columns;
    const int64_t detector_row = f->backprojection.first_row + index;
    float *padded = band->weighted + index * f->width;
    memset(padded, 0, (size_t)f->width * sizeof *padded);
    float *row = padded + f->padding;
    rf_fbp_read(f->call, band->number, detector_row, (rf_range){.count = columns}, row);
    rf_fbp_complete_row(f->call, row);

    const double *weights = f->column_weights;
    const double per_length = band->per_length;
    if (rf_geometry_has_perspective(&f->call->geometry)) {
        /* FDK also weights each ray by the cosine of its angle to the central one. */
        const double height = (double)detector_row - 0.5 * (double)(view->rows - 1);
        const v3 first = rf_view_pixel_to_ray(view, -0.5 * (double)(columns - 1), height).direction;
        const v3 u = view->u, central = central_ray(view);
        for (int32_t c = 0; c < columns; c++) {
            const v3 d = {first.x + c * u.x, first.y + c * u.y, first.z + c * u.z};
            const double cosine = (d.x * central.x + d.y * central.y + d.z * central.z) /
                                  sqrt(d.x * d.x + d.y * d.y + d.z * d.z);
            row[c] = (float)(row[c] * weights[c] * cosine * per_length);
        }
    } else {
        for (int32_t c = 0; c < columns; c++)
            row[c] = (float)(row[c] * weights[c] * per_length);
    }
    if (f->call->survey->wide)
        rf_extrapolate_row(f->call, view, row);
}

/* Fills `weighted` with some views of the arc. */
static void weight_batch(const fbp *f, rf_range batch) {
    const rf_context *context = f->call->context;
    const int64_t rows = f->backprojection.rows;
    for (int64_t i = 0; i < batch.count; i++) {
        const rf_arc_view *in_arc = &f->arc.views[batch.first + i];
        const rf_view view = rf_view_at(&f->call->geometry, in_arc->number);
        const rf_view_projection projection = rf_view_projection_of(&view);
        band_weighting band = {
            .f = f,
            .view = view,
            .per_length = 1 / (axis_depth(&projection) * v3_norm(v3_cross(view.u, central_ray(&view)))),
            .number = in_arc->number,
            .weighted = f->weighted + i * rows * f->width};
        rf_redundancy_weights(&f->arc, in_arc, f->column_weights);
        rf_pool_run(context->pool, rows, weight_row, &band);
    }
}

static void filter_and_backproject(fbp *f, rf_range batch) {
    const rf_context *context = f->call->context;
    rf_backproject_arguments *a = &f->backprojection;
    const int64_t lines = batch.count * a->rows;
    if (context->device)
        rf_backend_copy(context, f->filtered, f->weighted, lines * f->width * (int64_t)sizeof(float));
    const rf_filter_lines rows = rf_dense_rows(f->filtered, lines, f->width);
    rf_filter_apply(context, &f->filter, rows, f->filter_scratch);
    a->matrices = (const float *)(f->backend_matrices + batch.first);
    a->views = (int32_t)batch.count;
    rf_map_run(context, RF_MAP_pair_rows, a, batch.count, a->rows, f->width);
    const int64_t patches = rf_ceil_div(f->shape[1], RF_PATCH_SIDE) * rf_ceil_div(f->shape[2], RF_PATCH_SIDE);
    rf_map_run(context, RF_MAP_backproject, a, rf_ceil_div(f->shape[0], RF_BACKPROJECTED_SLICES),
               patches * RF_PATCH_SIDE, RF_PATCH_SIDE);
}

static void set_views(fbp *f) {
    const rf_fbp_call *call = f->call;
    rf_arc_order(&f->arc);
    for (int64_t i = 0; i < f->arc.count; i++) {
        const rf_view view = rf_view_at(&call->geometry, f->arc.views[i].number);
        make_matrix(&call->grid, f->width, &view, f->matrices[i]);
    }
    rf_backend_copy(call->context, f->backend_matrices, f->matrices,
                    f->arc.count * (int64_t)sizeof(projection_matrix));
    const rf_range band = rows_needed(call);
    f->backprojection.first_row = (int32_t)band.first;
    f->backprojection.rows = (int32_t)band.count;
}

static rf_status run(const rf_fbp_call *call, rf_arena *host, rf_arena *arena, float *volume,
                     rf_error *error) {
    fbp f = {.call = call};
    lay_out(&f, host, arena);
    if (!host->base)
        return RF_OK;
    /* The kernel indexes a view's pairs of rows with 32 bits. */
    if (call->geometry.rows * f.width > INT32_MAX / 2)
        return RF_REFUSE(error, "fbp takes views of at most about 500 million pixels");
    rf_design_ramp(call, &f.filter, f.column_weights);
    set_views(&f);
    f.backprojection.volume = volume;
    rf_backend_zero(call->context, volume, rf_size_product(f.shape, 3) * (int64_t)sizeof(float));
    const int64_t views = f.arc.count, batch_views = f.batch_rows / rf_max(f.backprojection.rows, 1);
    for (int64_t first = 0; first < views; first += batch_views) {
        const rf_range batch = {.first = first, .count = rf_min(batch_views, views - first)};
        weight_batch(&f, batch);
        filter_and_backproject(&f, batch);
        RF_TRY(rf_fbp_report(call, (double)(f.shape[0] * rf_range_end(batch)) / (double)views, error));
    }
    return RF_OK;
}

const rf_fbp_method rf_fdk = {.run = run, .rows = rows_needed};
