/* FBP of a parallel scan, a few slices at a time. The host weights each slice's sinogram. The back end
   filters it, and backprojects it with the adjoint of the Fourier projector. */
#include "fit/fbp/rows.h"
#include "ops/fourier_operator.h"

/* The columns beyond the grid's shadow, over which the ringing of a row's cut ends dies down. */
enum { GUARD_COLUMNS = 8 };
/* The views that a thread weights at a time, and the pixels that it reads at a time from a second row. */
enum { TASK_VIEWS = 16, RUN_COLUMNS = 2048 };
/* In rows: a slice that is this near to a row is taken from that row alone. */
static const double ON_THE_ROW = 1e-6;

typedef struct fourier_fbp {
    const rf_fbp_call *call;
    rf_range columns; /* of the filtered rows, which go on past the detector to the grid's corners */
    rf_arc arc;
    rf_filter filter;
    rf_fourier_plan plan; /* its views are in the order of the arc */
    rf_range slices;      /* of the current batch */
    /* On the host. */
    double *work;
    float *weights; /* (view, column) */
    rf_pixel_heights *heights;
    float *weighted; /* the batch's sinograms */
    /* In the back end's memory. */
    float *filtered;
    void *scratch;
} fourier_fbp;

static void lay_out(fourier_fbp *f, rf_arena *host, rf_arena *arena) {
    const rf_fbp_call *call = f->call;
    const rf_geometry *g = &call->geometry;
    double shadow[2];
    rf_fourier_shadow(&call->grid, g, shadow);
    const int64_t beyond = call->survey->wide ? rf_extrapolated_columns(call) : 0;
    const rf_range measured = rf_range_between(-beyond, g->columns + beyond);
    const rf_range needed = rf_range_between((int64_t)floor(shadow[0]) - GUARD_COLUMNS,
                                             (int64_t)floor(shadow[1]) + 1 + GUARD_COLUMNS);
    f->columns = rf_range_hull(measured, needed);
    rf_fourier_shape shape = rf_fourier_shape_of(&call->grid, g, 0);
    shape.columns = shape.period = f->columns.count;
    rf_fourier_plan_lay_out(&f->plan, call->context, shape, call->slab.count, host, arena);
    /* The ramp must reach from every measured column to every needed one without wrapping round. */
    const int64_t reach =
        rf_max(rf_range_end(needed) - measured.first, rf_range_end(measured) - needed.first);
    rf_filter_lay_out(&f->filter, call->context, rf_max(2 * reach, f->columns.count),
                      f->plan.batch * g->views, host, arena);

    const int64_t floats = f->plan.batch * g->views * f->columns.count;
    f->arc = (rf_arc){.geometry = g,
                      .views = rf_arena_take(host, g->views, sizeof(rf_arc_view)),
                      .left_out = call->left_out};
    f->work = rf_arena_take(host, 2L * f->filter.size, sizeof(double));
    f->weights = rf_arena_take(host, g->views * g->columns, sizeof(float));
    f->heights = rf_arena_take(host, g->views, sizeof(rf_pixel_heights));
    f->filtered = rf_arena_take(arena, floats, sizeof(float));
    f->weighted = call->context->device ? rf_arena_take(host, floats, sizeof(float)) : f->filtered;
    f->scratch = rf_arena_take(arena, rf_max(f->plan.work_bytes, f->filter.scratch_bytes), 1);
}

static void set_views(const fourier_fbp *f) {
    const rf_fbp_call *call = f->call;
    rf_fourier_plan_make(call->context, &f->plan);
    for (int64_t i = 0; i < f->arc.count; i++) {
        const rf_view view = rf_view_at(&call->geometry, f->arc.views[i].number);
        rf_fourier_view placed = rf_fourier_view_of(&call->grid, &view);
        placed.origin -= (double)f->columns.first;
        /* As in direct backprojection, a voxel takes the row's value by linear interpolation. */
        placed.blur = placed.gain = 1;
        rf_fourier_plan_set_view(&f->plan, i, placed);
        f->heights[i] = rf_pixel_heights_of(&call->grid, &view);

        const v3 by_position = rf_view_projection_of(&view).matrix.row[0];
        const double columns_a_mm = sqrt(by_position.x * by_position.x + by_position.y * by_position.y);
        rf_redundancy_weights(&f->arc, &f->arc.views[i], f->work);
        for (int64_t column = 0; column < view.columns; column++)
            f->weights[i * view.columns + column] = (float)(f->work[column] * columns_a_mm);
    }
    rf_fourier_plan_upload_views(call->context, &f->plan);
}

/* The row at which a slice crosses a column. Past the detector's edge, its last row is repeated. */
static double row_of_slice(const rf_geometry *g, rf_pixel_heights heights, int64_t slice, int64_t column) {
    const double row =
        ((double)slice - heights.first - (double)column * heights.per_column) / heights.per_row;
    const double nearest = floor(row + 0.5);
    return vd_clamp(fabs(row - nearest) < ON_THE_ROW ? nearest : row, 0, (double)(g->rows - 1));
}

/* Interpolates along the line on which a slice falls, in runs that lie between the same two rows. */
static void read_slice(const rf_fbp_call *call, int64_t view, rf_pixel_heights heights, int64_t slice,
                       float *to) {
    const rf_geometry *g = &call->geometry;
    const bool level = heights.per_column == 0;
    for (rf_range run = {0}; rf_range_end(run) < g->columns;) {
        run = (rf_range){.first = rf_range_end(run)};
        const int64_t longest = rf_min(g->columns - run.first, RUN_COLUMNS);
        const double start = row_of_slice(g, heights, slice, run.first), below = floor(start);
        float fractions[RUN_COLUMNS], above[RUN_COLUMNS];
        bool between_rows = false;
        if (level && start == below)
            run.count = longest;
        for (; run.count < longest; run.count++) {
            const double row = level ? start : row_of_slice(g, heights, slice, run.first + run.count);
            if (row < below || row >= below + 1)
                break;
            fractions[run.count] = (float)(row - below);
            between_rows = between_rows || row > below;
        }
        float *values = to + run.first;
        rf_fbp_read(call, view, (int64_t)below, run, values);
        if (!between_rows)
            continue;
        rf_fbp_read(call, view, (int64_t)below + 1, run, above);
        for (int64_t i = 0; i < run.count; i++)
            values[i] += fractions[i] * (above[i] - values[i]);
    }
}

/* The views after the arc's are left out, and stay zeros. */
static void weight_views(void *argument, int64_t task) {
    const fourier_fbp *f = argument;
    const rf_fbp_call *call = f->call;
    const int64_t views = call->geometry.views, columns = call->geometry.columns;
    const int64_t end = rf_min((task + 1) * TASK_VIEWS, f->slices.count * views);
    for (int64_t line = task * TASK_VIEWS; line < end; line++) {
        const int64_t place = line % views;
        float *padded = f->weighted + line * f->columns.count, *row = padded - f->columns.first;
        memset(padded, 0, (size_t)f->columns.count * sizeof *padded);
        if (place >= f->arc.count)
            continue;
        read_slice(call, f->arc.views[place].number, f->heights[place], f->slices.first + line / views, row);
        rf_fbp_complete_row(call, row);
        for (int64_t column = 0; column < columns; column++)
            row[column] *= f->weights[place * columns + column];
        const rf_view view = rf_view_at(&call->geometry, f->arc.views[place].number);
        if (call->survey->wide)
            rf_extrapolate_row(call, &view, row);
    }
}

static void make_batch(fourier_fbp *f, float *slices) {
    const rf_context *context = f->call->context;
    const int64_t lines = f->slices.count * f->call->geometry.views, width = f->columns.count;
    rf_pool_run(context->pool, rf_ceil_div(lines, TASK_VIEWS), weight_views, f);
    if (context->device)
        rf_backend_copy(context, f->filtered, f->weighted, lines * width * (int64_t)sizeof(float));
    rf_filter_apply(context, &f->filter, rf_dense_rows(f->filtered, lines, width), f->scratch);
    const rf_fourier_batch batch = {
        .slices = f->slices, .images = slices, .sinograms = f->filtered, .work = f->scratch};
    rf_fourier_plan_adjoint(context, &f->plan, batch);
}

static rf_status run(const rf_fbp_call *call, rf_arena *host, rf_arena *arena, float *volume,
                     rf_error *error) {
    fourier_fbp f = {.call = call};
    lay_out(&f, host, arena);
    if (!host->base)
        return RF_OK;
    rf_design_ramp(call, &f.filter, f.work);
    rf_arc_order(&f.arc);
    set_views(&f);
    for (int64_t done = 0; done < call->slab.count; done += f.slices.count) {
        f.slices = (rf_range){.first = call->slab.first + done,
                              .count = rf_min(f.plan.batch, call->slab.count - done)};
        make_batch(&f, volume + done * call->grid.shape[1] * call->grid.shape[2]);
        RF_TRY(rf_fbp_report(call, (double)(done + f.slices.count), error));
    }
    return RF_OK;
}

static rf_range rows_needed(const rf_fbp_call *call) {
    const rf_geometry *g = &call->geometry;
    rf_range rows = {0};
    for (int64_t i = 0; i < g->views; i++) {
        const rf_view view = rf_view_at(g, i);
        const rf_pixel_heights heights = rf_pixel_heights_of(&call->grid, &view);
        for (int corner = 0; corner < 4; corner++) {
            const int64_t slice = corner & 1 ? rf_range_end(call->slab) - 1 : call->slab.first;
            const int64_t below = (int64_t)row_of_slice(g, heights, slice, corner & 2 ? g->columns - 1 : 0);
            rows = rf_range_hull(rows, rf_range_between(below, rf_min(below + 2, g->rows)));
        }
    }
    return rows;
}

const rf_fbp_method rf_fourier_fbp = {.run = run, .rows = rows_needed};
