/* The Fourier projector's three steps from slices to sinograms. See fourier.h. */
#pragma once

#include "projector/fourier.h"

/* Over the images' lines: transforms them along x. */
RF_KERNEL void rf_map_image_to_grid(const rf_fourier_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    rf_real_lines lines;
    float *z = rf_image_lines(a, s.index, &lines);
    rf_real_fft_forward(&a->along_x, &lines, z);
    rf_move_grid_rows(a, s.index, z, true);
}

/* Over the grids' lines: transforms them along y. Each row is left with its real and imaginary parts in
   turn, since a window then needs fewer vectors. */
RF_KERNEL void rf_map_transform_grid(const rf_fourier_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const int64_t rows = a->along_y.size, stored_rows = rf_stored_grid_rows(a);
    float *home = rf_grid_lines(a, s.index), *z = rf_line_workplace(home, stored_rows);
    RF_EACH_TURN(i, rows - a->height) {
        rf_complex_store(home + (int64_t)a->grid_rows[a->height + i].place * RF_FFT_PITCH,
                         rf_complex_of(vf_set(0), vf_set(0)));
    }
    rf_line_copy(z, home, rows);
    rf_fft_forward(&a->along_y, z);
    RF_EACH_TURN(i, rows) {
        float *row = z + (int64_t)i * RF_FFT_PITCH, pairs[2 * RF_F_LANES];
        vf_store_pairs(pairs, vf_load(row), vf_load(row + RF_FFT_LINES));
        rf_complex_store(row, rf_complex_of(vf_load(pairs), vf_load(pairs + RF_F_LANES)));
    }
    RF_EACH_TURN(i, stored_rows - rows) {
        rf_complex_store(z + (rows + i) * RF_FFT_PITCH, rf_complex_load(z + (int64_t)i * RF_FFT_PITCH));
    }
    rf_line_copy(home, z, stored_rows);
}

/* The aligned vectors that cover a row of a window, wherever it starts. */
enum { RF_WINDOW_FLOATS = 2 * RF_WINDOW_CELLS };
enum {
    RF_WINDOW_VECTORS =
        RF_F_LANES > 1 ? (RF_WINDOW_FLOATS + 2 * RF_F_LANES - 3) / RF_F_LANES : (int)RF_WINDOW_FLOATS
};

/* The window of one sample in each lane, summed along y. */
typedef struct rf_column_sums {
    float sums[RF_F_LANES * RF_WINDOW_VECTORS * RF_F_LANES];
    int32_t offsets[RF_F_LANES]; /* of each lane's first cell in `sums` */
    vf along_x[RF_WINDOW_CELLS];
} rf_column_sums;

/* Where the windows lie, and their weights along y. */
typedef struct rf_window_places {
    float row_weights[RF_WINDOW_CELLS][RF_F_LANES];
    int32_t first_floats[RF_F_LANES], rows[RF_F_LANES];
} rf_window_places;

RF_KERNEL void rf_place_windows(float grid_rows, vf x, vf y, rf_window_places *places,
                                rf_column_sums *columns) {
    vf along_y[RF_WINDOW_CELLS];
    const vi first_floats = 2 * vf_truncate(rf_window_weights(x, columns->along_x));
    const vi lane_starts = vf_truncate(vf_lane_numbers()) * (int32_t)(RF_WINDOW_VECTORS * RF_F_LANES);
    vi_store(places->first_floats, first_floats);
    vi_store(columns->offsets, lane_starts + (first_floats & (int32_t)(RF_F_LANES - 1)));
    vi_store(places->rows, rf_window_rows(grid_rows, y, along_y));
    RF_UNROLL
    for (int i = 0; i < RF_WINDOW_CELLS; i++)
        vf_store(places->row_weights[i], along_y[i]);
}

RF_KERNEL void rf_sum_along_y(float *grid, int64_t stored_rows, const rf_window_places *places, float *sums) {
    for (int lane = 0; lane < RF_F_LANES; lane++) {
        RF_UNROLL
        for (int n = 0; n < RF_WINDOW_VECTORS; n++) {
            const uint32_t vector = (uint32_t)places->first_floats[lane] / RF_F_LANES + n;
            const float *cells = rf_fft_lines_at(grid, (int64_t)(vector / 2) * RF_F_LANES, stored_rows) +
                                 (int64_t)(vector % 2) * RF_FFT_LINES + places->rows[lane];
            vf sum = places->row_weights[0][lane] * vf_load(cells);
            RF_UNROLL
            for (int64_t i = 1; i < RF_WINDOW_CELLS; i++)
                sum = vf_fma(vf_set(places->row_weights[i][lane]), vf_load(cells + i * RF_FFT_PITCH), sum);
            vf_store(sums + (int64_t)(lane * RF_WINDOW_VECTORS + n) * RF_F_LANES, sum);
        }
    }
}

RF_KERNEL rf_complex rf_sum_along_x(const rf_column_sums *columns) {
    const vf *weights = columns->along_x;
    rf_complex value = rf_complex_of(vf_set(0), vf_set(0));
    RF_UNROLL
    for (int i = 0; i < RF_WINDOW_CELLS; i += 2) {
        vf cells[4];
        vf_load_quads(columns->sums + 2L * i, columns->offsets, cells);
        value.re = vf_fma(weights[i + 1], cells[2], vf_fma(weights[i], cells[0], value.re));
        value.im = vf_fma(weights[i + 1], cells[3], vf_fma(weights[i], cells[1], value.im));
    }
    return value;
}

/* A CPU takes so many frequencies through each of those steps in turn, so that none waits for the one before.
 */
enum { RF_SAMPLED_TOGETHER = RF_F_LANES > 1 ? 8 : 1 };

/* Over the sinograms' lines: samples each view's spectrum, and transforms it back. */
RF_KERNEL void rf_map_grid_to_sinogram(const rf_fourier_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    rf_real_lines lines;
    rf_sinogram_lines(a, a->sinograms, s.index, &lines);
    const int64_t samples = a->along_view.size + 1;
    float *home = rf_view_spectra(a, s.index), *z = rf_line_workplace(home, samples);
    float *grid = rf_grid_lines(a, s.index / a->padded_views * a->padded_grid_columns);
    const rf_view_lanes views = rf_view_lanes_at(a, s.index);
    const int64_t stored_rows = rf_stored_grid_rows(a);
    const float grid_rows = (float)a->along_y.size;
    RF_EACH_TURN(turn, rf_ceil_div(samples, RF_SAMPLED_TOGETHER)) {
        const int64_t first = (int64_t)turn * RF_SAMPLED_TOGETHER;
        const int64_t count = rf_min(samples - first, RF_SAMPLED_TOGETHER);
        rf_window_places places[RF_SAMPLED_TOGETHER];
        rf_column_sums columns[RF_SAMPLED_TOGETHER];
        for (int64_t i = 0; i < count; i++) {
            const float k = (float)(first + i);
            rf_place_windows(grid_rows, k * views.step_x, k * views.step_y, &places[i], &columns[i]);
        }
        for (int64_t i = 0; i < count; i++)
            rf_sum_along_y(grid, stored_rows, &places[i], columns[i].sums);
        for (int64_t i = 0; i < count; i++) {
            rf_complex value = rf_sum_along_x(&columns[i]);
            value.im *= views.sign;
            rf_complex_store(z + (first + i) * RF_FFT_PITCH,
                             rf_complex_mul(value, rf_view_response(&views, &a->along_view, first + i)));
        }
    }
    rf_real_fft_adjoint(&a->along_view, z, &lines);
    if (a->slopes)
        rf_line_copy(home, z, a->along_view.size);
}

/* Directly after that, over the same lines. Its blocks still hold whole periods of the projections, so this
   derivative is exact. */
RF_KERNEL void rf_map_sinogram_slopes(const rf_fourier_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    const rf_fft *fft = &a->along_view;
    float *home = rf_view_spectra(a, s.index), *z = rf_line_workplace(home, fft->size + 1);
    rf_line_copy(z, home, fft->size);
    rf_real_block_forward(fft, z, 2 * fft->size);
    RF_EACH_TURN(k, fft->size + 1) {
        float *sample = z + (int64_t)k * RF_FFT_PITCH;
        const float factor = -3.1415927F * (float)k / (float)fft->size * rf_real_fft_weight(fft, k);
        const rf_complex value = rf_times_minus_i(rf_complex_load(sample));
        rf_complex_store(sample, rf_complex_scale(vf_set(factor), value));
    }
    rf_real_lines lines;
    rf_sinogram_lines(a, a->slopes, s.index, &lines);
    rf_real_fft_adjoint(fft, z, &lines);
}
