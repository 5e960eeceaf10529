/* The middle step of the Fourier projector's adjoint: from the views' spectra to the grid. See fourier.h. */
#pragma once

#include "projector/fourier.h"

/* While samples are spread, a row of a site's columns has its real and imaginary parts in turn. It is two
   vectors, and each of these halves takes only the samples that reach it. */
typedef struct rf_half_row {
    vf frequencies; /* along x, of each lane */
    mf is_real;
    double lowest, highest; /* the samples' positions that can reach it */
} rf_half_row;

RF_KERNEL rf_half_row rf_half_row_of(int64_t first_column, int half) {
    const double reach = 0.5 * RF_WINDOW_CELLS + 0.03; /* with room for the rounding of a position */
    float frequencies[RF_F_LANES], parts[RF_F_LANES];
    for (int lane = 0; lane < RF_F_LANES; lane++) {
        const int64_t number = half * RF_F_LANES + lane, column = first_column + number / 2;
        frequencies[lane] = (float)(column - RF_WINDOW_BEFORE);
        parts[lane] = (float)(number % 2);
    }
    return (rf_half_row){.frequencies = vf_load(frequencies),
                         .is_real = vf_eq(vf_load(parts), vf_set(0)),
                         .lowest = frequencies[0] - reach,
                         .highest = frequencies[RF_F_LANES - 1] + reach};
}

/* How many of a view's samples lie before this position along x. */
RF_KERNEL int32_t rf_samples_before(double position, double per_step, int32_t samples) {
    const double count = position * per_step + 1;
    if (position < 0)
        return 0;
    return count < samples ? (int32_t)count : samples;
}

#ifdef RF_FOR_DEVICE
/* A GPU has a thread for each slice and each remainder of a row's number by this. So a thread owns at most
   one row of a window, and all of a column's threads take the same samples in the same order. */
enum { RF_ROW_OWNERS = 8 };

RF_KERNEL void rf_spread_own_rows(const rf_fourier_arguments *a, int64_t slice, int64_t column,
                                  uint32_t owner) {
    const rf_half_row half = rf_half_row_of(column, 0);
    const int32_t samples = a->along_view.size + 1;
    float *z = rf_grid_lines(a, slice * a->padded_grid_columns + column);
    for (int64_t view = 0; view < a->view_count; view++) {
        const float step_x = rf_view_table_row(a, RF_SPOKE_STEP_X)[view];
        const float step_y = rf_view_table_row(a, RF_SPOKE_STEP_Y)[view];
        const double per_step = 1 / ((double)step_x + FLT_MIN);
        const float *spectrum = rf_view_spectra(a, slice * a->padded_views + view);
        const int32_t end = rf_samples_before(half.highest, per_step, samples);
        for (int32_t k = rf_samples_before(half.lowest, per_step, samples); k < end; k++) {
            float unused[RF_WINDOW_CELLS];
            const float y = (float)k * step_y;
            const uint32_t first = (uint32_t)rf_window_rows((float)a->along_y.size, y, unused) / RF_FFT_PITCH;
            const int32_t own = (int32_t)((owner - first) % RF_ROW_OWNERS);
            if (own >= RF_WINDOW_CELLS)
                continue;
            const float along_x = rf_gridding_window(half.frequencies - (float)k * step_x);
            const float along_y = rf_window_weight(rf_window_weights(y, unused), own, y);
            const rf_complex value = rf_complex_scale(along_x, rf_complex_load(spectrum + 2L * k));
            float *cell = z + (first + (int64_t)own) * RF_FFT_PITCH;
            rf_complex_store(cell, rf_complex_fma(along_y, value, rf_complex_load(cell)));
        }
    }
}

RF_KERNEL void rf_spread(const rf_fourier_arguments *a, int64_t first, int64_t count, int64_t column) {
    RF_EACH_TURN(i, count * RF_ROW_OWNERS) {
        rf_spread_own_rows(a, first + i / RF_ROW_OWNERS, column, (uint32_t)i % RF_ROW_OWNERS);
    }
}
#else
/* The samples whose weights are computed together. */
enum { RF_RUN_SAMPLES = RF_F_LANES > 1 ? 64 : 1 };

typedef struct rf_sample_run {
    float x[RF_RUN_SAMPLES];
    int32_t rows[RF_RUN_SAMPLES];
    float row_weights[RF_WINDOW_CELLS][RF_RUN_SAMPLES];
} rf_sample_run;

/* A site spreads into this many slices at once, which share the weights. */
typedef struct rf_slice_group {
    int count;
    int64_t spectrum_pitch, grid_pitch; /* from one slice to the next */
} rf_slice_group;

/* Adds some samples of a run to the half rows that start at `z`. */
RF_KERNEL void rf_spread_run(const rf_sample_run *run, int64_t first, int64_t end, const float *values,
                             const rf_half_row *half, rf_slice_group slices, float *z) {
    for (int64_t n = first; n < end; n++) {
        const vf along_x = rf_gridding_window(half->frequencies - run->x[n]);
        vf along_y[RF_WINDOW_CELLS];
        RF_UNROLL
        for (int i = 0; i < RF_WINDOW_CELLS; i++)
            along_y[i] = vf_set(run->row_weights[i][n]);
        const int32_t row = run->rows[n];
        RF_UNROLL
        for (int64_t slice = 0; slice < slices.count; slice++) {
            const float *value = values + slice * slices.spectrum_pitch + n * RF_FFT_PITCH;
            const vf weighted =
                vf_select(half->is_real, vf_set(value[0]), vf_set(value[RF_FFT_LINES])) * along_x;
            float *cells = z + slice * slices.grid_pitch + row;
            RF_UNROLL
            for (int i = 0; i < RF_WINDOW_CELLS; i++, cells += RF_FFT_PITCH)
                vf_store(cells, vf_fma(along_y[i], weighted, vf_load(cells)));
        }
    }
}

RF_KERNEL void rf_spread_view(const rf_fourier_arguments *a, int64_t slice, int64_t view,
                              const rf_half_row halves[2], rf_slice_group slices, float *z) {
    const float step_x = rf_view_table_row(a, RF_SPOKE_STEP_X)[view];
    const float step_y = rf_view_table_row(a, RF_SPOKE_STEP_Y)[view];
    const int32_t samples = a->along_view.size + 1;
    const double per_step = 1 / ((double)step_x + FLT_MIN);
    int32_t firsts[2], ends[2];
    for (int i = 0; i < 2; i++) {
        firsts[i] = rf_samples_before(halves[i].lowest, per_step, samples);
        ends[i] = rf_samples_before(halves[i].highest, per_step, samples);
    }
    const float *spectrum = rf_view_spectra(a, slice * a->padded_views + view);
    for (int64_t first = firsts[0]; first < ends[1]; first += RF_RUN_SAMPLES) {
        const int64_t count = rf_min(ends[1] - first, RF_RUN_SAMPLES);
        rf_sample_run run;
        for (int64_t n = 0; n < count; n += RF_F_LANES) {
            const vf k = vf_lane_numbers() + (float)(first + n);
            vf weights[RF_WINDOW_CELLS];
            vf_store(run.x + n, k * step_x);
            vi_store(run.rows + n, rf_window_rows((float)a->along_y.size, k * step_y, weights));
            RF_UNROLL
            for (int i = 0; i < RF_WINDOW_CELLS; i++)
                vf_store(run.row_weights[i] + n, weights[i]);
        }
        RF_UNROLL
        for (int64_t i = 0; i < 2; i++)
            rf_spread_run(&run, rf_max(firsts[i] - first, 0), rf_min(ends[i] - first, count),
                          spectrum + first * RF_FFT_PITCH, &halves[i], slices, z + i * RF_FFT_LINES);
    }
}

RF_KERNEL void rf_spread(const rf_fourier_arguments *a, int64_t first, int64_t count, int64_t column) {
    float *z = rf_grid_lines(a, first * a->padded_grid_columns + column);
    const rf_half_row halves[2] = {rf_half_row_of(column, 0), rf_half_row_of(column, 1)};
    rf_slice_group slices = {.count = RF_SLICES_TOGETHER,
                             .spectrum_pitch = 2L * (a->along_view.size + 1) * a->padded_views,
                             .grid_pitch = 2 * rf_stored_grid_rows(a) * a->padded_grid_columns};
    for (int64_t view = 0; count == RF_SLICES_TOGETHER && view < a->view_count; view++)
        rf_spread_view(a, first, view, halves, slices, z);
    slices.count = 1;
    for (int64_t slice = 0; count < RF_SLICES_TOGETHER && slice < count; slice++)
        for (int64_t view = 0; view < a->view_count; view++)
            rf_spread_view(a, first + slice, view, halves, slices, z + slice * slices.grid_pitch);
}
#endif

/* Adds the repeated rows to the first ones, parts the real and imaginary parts, and transforms back along y.
 */
RF_KERNEL void rf_finish_grid_lines(const rf_fourier_arguments *a, float *home) {
    const int64_t rows = a->along_y.size;
    RF_EACH_TURN(i, rf_stored_grid_rows(a) - rows) {
        float *row = home + (int64_t)i * RF_FFT_PITCH;
        rf_complex_store(row,
                         rf_complex_add(rf_complex_load(row), rf_complex_load(row + rows * RF_FFT_PITCH)));
    }
    float *z = rf_line_workplace(home, rows);
    RF_EACH_TURN(i, rows) {
        const int64_t row = (int64_t)i * RF_FFT_PITCH;
        float pairs[2 * RF_F_LANES];
        vf_store(pairs, vf_load(home + row) + 0.0F); /* turns -0 into 0 */
        vf_store(pairs + RF_F_LANES, vf_load(home + row + RF_FFT_LINES) + 0.0F);
        rf_complex cells;
        vf_load_pairs(pairs, &cells.re, &cells.im);
        rf_complex_store(z + row, cells);
    }
    rf_fft_adjoint(&a->along_y, z);
    rf_line_copy(home, z, rows);
}

/* Over (group of slices, the grid's lines): spreads the samples, and transforms the columns back along y. A
   site owns its columns, so each cell adds its samples by view and then by frequency, for any width. A wider
   site adds more zeros, which can only change the sign of a zero. */
RF_KERNEL void rf_map_spectra_to_grid(const rf_fourier_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const int64_t first = s.index / a->padded_grid_columns * RF_SLICES_TOGETHER,
                  column = s.index % a->padded_grid_columns;
    const int64_t count = rf_min(a->slice_count - first, RF_SLICES_TOGETHER);
    for (int64_t slice = first; slice < first + count; slice++)
        rf_line_clear(rf_grid_lines(a, slice * a->padded_grid_columns + column), rf_stored_grid_rows(a));
    rf_spread(a, first, count, column);
    for (int64_t slice = first; slice < first + count; slice++)
        rf_finish_grid_lines(a, rf_grid_lines(a, slice * a->padded_grid_columns + column));
}
