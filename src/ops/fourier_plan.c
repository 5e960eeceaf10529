/* Sizes the Fourier projector's grid, fills its tables, and runs its kernels. */
#include "ops/fourier_plan.h"

#include "numeric/trig.h"

/* A batch has enough slices to keep the context busy, unless that needs more than so many bytes. */
enum { MAX_BATCH_BYTES = 512 << 20 };
/* Of the midpoint rule over half of the window, which gives its transform to about 1e-6. */
enum { QUADRATURE_NODES = 48 };

/* The voxel that counts as position 0. It is even, since real rows are transformed in pairs of voxels. */
static int64_t origin_of(int64_t side) {
    return (side + 1) / 4 * 2;
}

static int64_t least_grid_side(int64_t side) {
    const int64_t reach = rf_max(origin_of(side), side - 1 - origin_of(side));
    return rf_max((int64_t)ceil(2 * RF_GRID_OVERSAMPLING * (double)reach), RF_WINDOW_CELLS);
}

static int64_t grid_floats(const rf_fourier_arguments *a) {
    return 2 * rf_stored_grid_rows(a) * a->padded_grid_columns;
}

static int64_t spectrum_floats(const rf_fourier_arguments *a) {
    return 2 * rf_max((a->along_x.size + 1L) * a->padded_height, (a->along_view.size + 1L) * a->padded_views);
}

void rf_fourier_plan_lay_out(rf_fourier_plan *plan, const rf_context *context, rf_fourier_shape shape,
                             int64_t slices, rf_arena *host, rf_arena *arena) {
    plan->shape = shape;
    const int64_t period = rf_max(shape.period, shape.columns);
    rf_fft_plan_lay_out(&plan->along_x, rf_fft_size(rf_ceil_div(least_grid_side(shape.width), 2)), host,
                        arena);
    rf_fft_plan_lay_out(&plan->along_y, rf_fft_size(least_grid_side(shape.height)), host, arena);
    rf_fft_plan_lay_out(&plan->along_view, rf_fft_size(rf_ceil_div(period, 2)), host, arena);
    /* The highest frequency is half a cycle a column. The vectors that cover its window may end further on.
     */
    const int64_t last_cell = (int64_t)(shape.max_per_x * plan->along_x.fft.size + 0.5);
    rf_fourier_arguments *a = &plan->arguments;
    *a =
        (rf_fourier_arguments){.along_x = plan->along_x.fft,
                               .along_y = plan->along_y.fft,
                               .along_view = plan->along_view.fft,
                               .width = (int32_t)shape.width,
                               .height = (int32_t)shape.height,
                               .view_count = (int32_t)shape.views,
                               .columns = (int32_t)shape.columns,
                               .padded_height = (int32_t)rf_padded_lines(shape.height),
                               .padded_views = (int32_t)rf_padded_lines(shape.views),
                               .padded_grid_columns = (int32_t)rf_padded_lines(last_cell + RF_MAX_FFT_LINES)};
    plan->views = rf_arena_take(host, a->padded_views, sizeof(float[RF_SPOKE_TABLE_ROWS]));
    a->views = rf_arena_take(arena, a->padded_views, sizeof(float[RF_SPOKE_TABLE_ROWS]));
    plan->scales = rf_arena_take(host, a->width, sizeof(float));
    a->scales = rf_arena_take(arena, a->width, sizeof(float));
    plan->grid_rows = rf_arena_take(host, a->along_y.size, sizeof(rf_grid_row));
    a->grid_rows = rf_arena_take(arena, a->along_y.size, sizeof(rf_grid_row));
    plan->grid_columns = rf_arena_take(host, a->padded_grid_columns, sizeof(rf_grid_column));
    a->grid_columns = rf_arena_take(arena, a->padded_grid_columns, sizeof(rf_grid_column));

    const int64_t slice_bytes = (grid_floats(a) + spectrum_floats(a)) * (int64_t)sizeof(float);
    const int64_t lines = rf_lines_to_fill(context, a->along_y.size);
    const int64_t wanted = rf_min(RF_SLICES_TOGETHER * rf_ceil_div(lines, a->padded_grid_columns),
                                  MAX_BATCH_BYTES / slice_bytes);
    plan->batch = rf_max(rf_min(wanted, slices), 1);
    plan->work_bytes = plan->batch * slice_bytes;
}

/* 1 over the window's Fourier transform, at a position of the slice as a fraction of the grid's side. */
static float window_correction(const double *window, double position) {
    const double node_spacing = 0.5 * RF_WINDOW_CELLS / QUADRATURE_NODES;
    double cosine = rf_sincos(RF_PI * position * node_spacing).cos, before = cosine, sum = 0;
    const double twice_step_cosine = 4 * cosine * cosine - 2;
    for (int i = 0; i < QUADRATURE_NODES; i++) {
        const double next = twice_step_cosine * cosine - before;
        sum += window[i] * cosine;
        before = cosine;
        cosine = next;
    }
    return (float)(1 / (2 * node_spacing * sum));
}

static void make_scales_and_rows(const rf_fourier_plan *plan) {
    const rf_fourier_arguments *a = &plan->arguments;
    double window[QUADRATURE_NODES];
    for (int i = 0; i < QUADRATURE_NODES; i++)
        window[i] = rf_gridding_window((float)((i + 0.5) * 0.5 * RF_WINDOW_CELLS / QUADRATURE_NODES));
    for (int32_t x = 0; x < a->width; x++)
        plan->scales[x] =
            window_correction(window, (double)(x - origin_of(a->width)) / (2 * a->along_x.size));

    const int32_t rows = a->along_y.size;
    rf_grid_row *table = plan->grid_rows;
    for (int32_t y = 0; y < rows; y++) {
        rf_grid_row row = {.y = y, .place = plan->along_y.host_places[y]};
        if (y < a->height)
            row.scale = window_correction(window, (double)(y - origin_of(a->height)) / rows);
        table[row.place] = row;
    }
    for (int32_t i = 0, filled = 0; i < rows; i++)
        if (table[i].y < a->height) {
            const rf_grid_row row = table[i];
            table[i] = table[filled];
            table[filled++] = row;
        }
}

/* The spectrum of a real row repeats, and is its own conjugate backwards. */
static rf_grid_column fold_frequency(int32_t frequency, int32_t period) {
    const int32_t wrapped = (frequency + period) % period;
    if (2 * wrapped > period)
        return (rf_grid_column){.frequency = period - wrapped, .sign = -1};
    return (rf_grid_column){.frequency = wrapped, .sign = 1};
}

static void upload(const rf_context *context, const void *to, const void *from, int64_t count, size_t item) {
    rf_backend_copy(context, (void *)to, from, count * (int64_t)item);
}

void rf_fourier_plan_make(const rf_context *context, const rf_fourier_plan *plan) {
    const rf_fourier_arguments *a = &plan->arguments;
    rf_fft_plan_make(context, &plan->along_x, origin_of(a->width) / 2);
    rf_fft_plan_make(context, &plan->along_y, origin_of(a->height));
    rf_fft_plan_make(context, &plan->along_view, 0);
    make_scales_and_rows(plan);
    for (int32_t i = 0; i < a->padded_grid_columns; i++)
        plan->grid_columns[i] = fold_frequency(i - RF_WINDOW_BEFORE, 2 * a->along_x.size);
    for (int64_t i = 0; i < a->padded_views; i++)
        rf_fourier_plan_set_view(plan, i, (rf_fourier_view){.blur = 1});
    upload(context, a->scales, plan->scales, a->width, sizeof(float));
    upload(context, a->grid_rows, plan->grid_rows, a->along_y.size, sizeof(rf_grid_row));
    upload(context, a->grid_columns, plan->grid_columns, a->padded_grid_columns, sizeof(rf_grid_column));
}

void rf_fourier_plan_set_view(const rf_fourier_plan *plan, int64_t number, rf_fourier_view view) {
    const rf_fourier_arguments *a = &plan->arguments;
    const double period = 2.0 * a->along_view.size;
    const double sign = view.per_x < 0 ? -1 : 1;
    const double centre =
        view.origin + view.per_x * (double)origin_of(a->width) + view.per_y * (double)origin_of(a->height);
    const double shift = centre / period;
    /* These limits keep every sample on the grid, even for a view that is not finite. */
    const double per_x = vd_clamp(fabs(view.per_x), 0, plan->shape.max_per_x);
    const double max_per_y = 2.0 * RF_MAX_FOURIER_SIDE / a->height;
    const double per_y = vd_clamp(sign * view.per_y, -max_per_y, max_per_y);
    const double row[RF_SPOKE_TABLE_ROWS] = {[RF_SPOKE_STEP_X] = per_x * 2 * a->along_x.size / period,
                                             [RF_SPOKE_STEP_Y] = per_y * a->along_y.size / period,
                                             [RF_SPOKE_SIGN] = sign,
                                             [RF_SPOKE_SHIFT] = shift,
                                             [RF_SPOKE_SHIFT_REST] = shift - (float)shift,
                                             [RF_SPOKE_SHIFT_A_SLICE] = view.per_z / period,
                                             [RF_SPOKE_BLUR] = view.blur / period,
                                             [RF_SPOKE_GAIN] = view.gain};
    for (int64_t i = 0; i < RF_SPOKE_TABLE_ROWS; i++)
        plan->views[i * a->padded_views + number] = (float)row[i];
}

void rf_fourier_plan_upload_views(const rf_context *context, const rf_fourier_plan *plan) {
    const rf_fourier_arguments *a = &plan->arguments;
    upload(context, a->views, plan->views, a->padded_views, sizeof(float[RF_SPOKE_TABLE_ROWS]));
}

static rf_fourier_arguments arguments_for(const rf_fourier_plan *plan, rf_fourier_batch batch) {
    rf_fourier_arguments a = plan->arguments;
    a.images = batch.images;
    a.sinograms = batch.sinograms;
    a.slopes = batch.slopes;
    a.first_slice = (int32_t)batch.slices.first;
    a.slice_count = (int32_t)batch.slices.count;
    a.grids = batch.work;
    a.spectra = a.grids + batch.slices.count * grid_floats(&a);
    return a;
}

void rf_fourier_plan_forward(const rf_context *context, const rf_fourier_plan *plan, rf_fourier_batch batch) {
    const rf_fourier_arguments a = arguments_for(plan, batch);
    rf_map_lines(context, RF_MAP_image_to_grid, &a, batch.slices.count * a.padded_height);
    rf_map_lines(context, RF_MAP_transform_grid, &a, batch.slices.count * a.padded_grid_columns);
    rf_map_lines(context, RF_MAP_grid_to_sinogram, &a, batch.slices.count * a.padded_views);
    if (a.slopes)
        rf_map_lines(context, RF_MAP_sinogram_slopes, &a, batch.slices.count * a.padded_views);
}

void rf_fourier_plan_adjoint(const rf_context *context, const rf_fourier_plan *plan, rf_fourier_batch batch) {
    const rf_fourier_arguments a = arguments_for(plan, batch);
    rf_map_lines(context, RF_MAP_sinogram_to_spectra, &a, batch.slices.count * a.padded_views);
    rf_map_lines(context, RF_MAP_spectra_to_grid, &a,
                 rf_ceil_div(batch.slices.count, RF_SLICES_TOGETHER) * a.padded_grid_columns);
    rf_map_lines(context, RF_MAP_grid_to_image, &a, batch.slices.count * a.padded_height);
}
