/* The Fourier projector of one slice. By the Fourier slice theorem, the spectrum of a parallel projection is
   a line through the slice's spectrum. A non-uniform FFT evaluates it there: the slice is divided by the
   transform of a small window, padded and transformed, and each sample is the sum of the grid's cells around
   it, weighted by that window (Fessler and Sutton, IEEE Trans. Signal Process. 51, 2003).

   The kernels are in fourier_forward.h, fourier_adjoint.h and fourier_spread.h. Their lanes are rows, views,
   or the grid's columns, all of one slice. So one slice is as fast as many, and slices never affect each
   other. */
#pragma once

#include "numeric/real_fft.h"

/* The window covers so many cells along each axis, of which the first RF_WINDOW_BEFORE lie before the cell
   that holds the sample. */
enum { RF_WINDOW_CELLS = 6, RF_WINDOW_BEFORE = 2 };
/* The adjoint takes so many slices at a time where it can, which changes no bit. */
enum { RF_SLICES_TOGETHER = 4 };
/* The grid is at least this many times as large as the slice. */
#define RF_GRID_OVERSAMPLING 1.25

/* The rows of the table of views. Steps are in cells of the grid, from one frequency of a view to the next.
 */
enum {
    RF_SPOKE_STEP_X, /* never negative, since a real slice needs only half of its spectrum */
    RF_SPOKE_STEP_Y,
    RF_SPOKE_SIGN,          /* -1 if the steps were reversed for that, which conjugates the samples */
    RF_SPOKE_SHIFT,         /* where the slice's origin falls, in periods of the projection */
    RF_SPOKE_SHIFT_REST,    /* what a float leaves of that */
    RF_SPOKE_SHIFT_A_SLICE, /* on a rolled detector */
    RF_SPOKE_BLUR,          /* the half width of a voxel's triangular shadow, in periods */
    RF_SPOKE_GAIN,
    RF_SPOKE_TABLE_ROWS
};

/* A row of the slice, and the row of the grid that holds it while y is a position. */
typedef struct rf_grid_row {
    int32_t y, place;
    float scale; /* 1 over the window's transform */
} rf_grid_row;

/* A column of the grid is this frequency of a real row, or with the sign -1 its conjugate. */
typedef struct rf_grid_column {
    int32_t frequency;
    float sign;
} rf_grid_column;

typedef struct rf_fourier_arguments {
    float *images;    /* (slice, y, x) */
    float *sinograms; /* (slice, view, column) */
    float *slopes;    /* the same shape */
    /* For each slice, the grid's columns as blocks of lines. Column c has the frequency c - RF_WINDOW_BEFORE.
       The first rows are repeated after the last, so that no window wraps round. */
    float *grids;
    float *spectra; /* blocks of lines: of the views, or of the slices' rows */
    rf_fft along_x, along_y, along_view;
    const float *views;  /* (RF_SPOKE_TABLE_ROWS, padded_views) */
    const float *scales; /* 1 over the window's transform, for each x */
    /* Those that hold a row of the slice, in the grid's order, and then the empty ones. */
    const rf_grid_row *grid_rows;
    const rf_grid_column *grid_columns;
    int32_t width, height, view_count, columns;
    int32_t first_slice, slice_count; /* of the batch, in the whole volume */
    int32_t padded_height, padded_views, padded_grid_columns;
} rf_fourier_arguments;

/* At this distance from the sample, in cells. The coefficients minimise the aliases for this oversampling:
   they are 3e-5 of the signal at the slice's centre, 2e-4 three quarters of the way out, and 1e-3 at its
   edge. Those of a Kaiser-Bessel window are about as large. It is exactly 0 outside. */
RF_KERNEL vf rf_gridding_window(vf distance) {
    const float radius_squared = 0.25F * RF_WINDOW_CELLS * RF_WINDOW_CELLS;
    const vf s = vf_max(vf_fma(-distance, distance, vf_set(radius_squared)), vf_set(0));
    const vf quadratic =
        vf_fma(vf_fma(s, vf_set(4.8617375e-05F), vf_set(0.0013064523F)), s, vf_set(0.032311268F));
    const vf cubic = vf_fma(quadratic, s, vf_set(0.14528415F));
    const vf square = cubic * cubic;
    return s * (square * square);
}

/* The nearest whole number, for |x| < 2^22. */
RF_KERNEL vf rf_nearest_whole(vf x) {
    return (x + 0x1.8p23F) - 0x1.8p23F;
}

/* The weight of the window's cell i, for a sample that `cell` holds. */
RF_KERNEL vf rf_window_weight(vf cell, int i, vf position) {
    return rf_gridding_window((cell + (float)(i - RF_WINDOW_BEFORE)) - position);
}

/* The weights of the cells around a sample. Returns the cell that holds it; on a border either one,
   but at 0 the cell 0. */
RF_KERNEL vf rf_window_weights(vf position, vf weights[RF_WINDOW_CELLS]) {
    const vf cell = rf_nearest_whole(position - 0.5F);
    RF_UNROLL
    for (int i = 0; i < RF_WINDOW_CELLS; i++)
        weights[i] = rf_window_weight(cell, i, position);
    return cell;
}

/* The weights along y, and the offset in a block of the first row that they apply to. */
RF_KERNEL vi rf_window_rows(float grid_rows, vf position, vf weights[RF_WINDOW_CELLS]) {
    const vf first = rf_window_weights(position, weights) - (float)RF_WINDOW_BEFORE;
    const vf turns = rf_nearest_whole((first - 0.5F * (grid_rows - 1)) * (1 / grid_rows));
    return vf_truncate(vf_fma(turns, vf_set(-grid_rows), first)) * (int32_t)RF_FFT_PITCH;
}

/* The sine and the cosine of pi x, for |x| <= 1/2, by their Taylor series. */
RF_KERNEL vf rf_sin_pi(vf x) {
    const vf z = x * x;
    const vf high = vf_fma(vf_fma(z, vf_set(-0.007370431F), vf_set(0.08214589F)), z, vf_set(-0.5992645F));
    return x *
           vf_fma(vf_fma(vf_fma(high, z, vf_set(2.550164F)), z, vf_set(-5.167713F)), z, vf_set(3.1415927F));
}

RF_KERNEL vf rf_cos_pi(vf x) {
    const vf z = x * x;
    const vf high = vf_fma(vf_fma(z, vf_set(-0.02580689F), vf_set(0.2353306F)), z, vf_set(-1.335263F));
    return vf_fma(vf_fma(vf_fma(high, z, vf_set(4.058712F)), z, vf_set(-4.934802F)), z, vf_set(1));
}

/* A site's views. */
typedef struct rf_view_lanes {
    vf step_x, step_y, sign, shift, shift_rest, blur, gain;
} rf_view_lanes;

RF_KERNEL const float *rf_view_table_row(const rf_fourier_arguments *a, int64_t row) {
    return a->views + row * a->padded_views;
}

/* The lines are (slice, padded view). */
RF_KERNEL rf_view_lanes rf_view_lanes_at(const rf_fourier_arguments *a, int64_t line) {
    const int64_t view = line % a->padded_views, slice = a->first_slice + line / a->padded_views;
    const vf shift_rest =
        vf_fma(vf_set((float)slice), vf_load(rf_view_table_row(a, RF_SPOKE_SHIFT_A_SLICE) + view),
               vf_load(rf_view_table_row(a, RF_SPOKE_SHIFT_REST) + view));
    return (rf_view_lanes){.step_x = vf_load(rf_view_table_row(a, RF_SPOKE_STEP_X) + view),
                           .step_y = vf_load(rf_view_table_row(a, RF_SPOKE_STEP_Y) + view),
                           .sign = vf_load(rf_view_table_row(a, RF_SPOKE_SIGN) + view),
                           .shift = vf_load(rf_view_table_row(a, RF_SPOKE_SHIFT) + view),
                           .shift_rest = shift_rest,
                           .blur = vf_load(rf_view_table_row(a, RF_SPOKE_BLUR) + view),
                           .gain = vf_load(rf_view_table_row(a, RF_SPOKE_GAIN) + view)};
}

/* What takes the slice's spectrum to the projection's: gain sinc^2(k blur) exp(-2 pi i k shift), with the
   weight of the inverse transform. */
RF_KERNEL rf_complex rf_view_response(const rf_view_lanes *views, const rf_fft *fft, int64_t k) {
    const vf frequency = vf_set((float)k);
    const vf blur = frequency * views->blur;
    const vf sinc = k ? rf_sin_pi(blur - rf_nearest_whole(blur)) / (3.1415927F * blur) : vf_set(1);
    const vf magnitude = sinc * sinc * (views->gain * rf_real_fft_weight(fft, k));
    const vf whole_turns = rf_nearest_whole(frequency * views->shift);
    const vf unwrapped = vf_fma(frequency, views->shift_rest, vf_fma(frequency, views->shift, -whole_turns));
    const vf turns = unwrapped - rf_nearest_whole(unwrapped);
    const vf minus_twice_sine = -2.0F * rf_sin_pi(turns);
    const vf cosine = vf_fma(-0.5F * minus_twice_sine, minus_twice_sine, vf_set(1));
    return rf_complex_scale(magnitude, rf_complex_of(cosine, minus_twice_sine * rf_cos_pi(turns)));
}

/* A site's rows of the sinograms, or of their slopes. */
RF_KERNEL void rf_sinogram_lines(const rf_fourier_arguments *a, float *sinograms, int64_t line,
                                 rf_real_lines *lines) {
    const int64_t slice = line / a->padded_views, first = line % a->padded_views;
    lines->length = a->columns;
    lines->sample_scales = NULL;
    for (int64_t i = 0; i < RF_F_LANES; i++) {
        const int64_t row = slice * a->view_count + first + i;
        lines->rows[i] = first + i < a->view_count ? sinograms + row * a->columns : NULL;
    }
}

RF_KERNEL float *rf_view_spectra(const rf_fourier_arguments *a, int64_t line) {
    return rf_fft_lines_at(a->spectra, line, a->along_view.size + 1);
}

/* A site's rows of the images, and their workplace. The lines are (slice, padded entry of `grid_rows`). */
RF_KERNEL float *rf_image_lines(const rf_fourier_arguments *a, int64_t line, rf_real_lines *lines) {
    const int64_t slice = line / a->padded_height, first = line % a->padded_height;
    lines->length = a->width;
    lines->sample_scales = a->scales;
    for (int64_t i = 0; i < RF_F_LANES; i++) {
        const rf_grid_row row = a->grid_rows[rf_min(first + i, a->height - 1)];
        lines->rows[i] = first + i < a->height ? a->images + (slice * a->height + row.y) * a->width : NULL;
        lines->row_scales[i] = row.scale;
    }
    const int64_t samples = a->along_x.size + 1;
    return rf_line_workplace(rf_fft_lines_at(a->spectra, line, samples), samples);
}

RF_INLINE int64_t rf_stored_grid_rows(const rf_fourier_arguments *a) {
    return a->along_y.size + RF_WINDOW_CELLS - 1;
}

/* A site's columns of the grids. The lines are (slice, padded column). */
RF_KERNEL float *rf_grid_lines(const rf_fourier_arguments *a, int64_t line) {
    return rf_fft_lines_at(a->grids, line, rf_stored_grid_rows(a));
}

/* For a vector of the grid's columns: copies a site's spectra along x into their rows, or adds the rows to
   the spectra. */
RF_KERNEL void rf_move_grid_square(const rf_fourier_arguments *a, int64_t slice, int64_t column,
                                   const int64_t *offsets, int64_t count, float *z, bool to_grid) {
    const rf_grid_column *columns = a->grid_columns + column;
    float *block = rf_grid_lines(a, slice * a->padded_grid_columns + column);
    for (int part = 0; part < RF_FFT_PITCH; part += RF_FFT_LINES) {
        vf square[RF_F_LANES];
        RF_UNROLL
        for (int i = 0; i < RF_F_LANES; i++) {
            const float *spectrum = z + (int64_t)columns[i].frequency * RF_FFT_PITCH + part;
            const float sign = part ? columns[i].sign : 1;
            square[i] = to_grid ? sign * vf_load(spectrum) : vf_load(block + offsets[i] + part);
        }
        vf_transpose(square);
        RF_UNROLL
        for (int i = 0; i < RF_F_LANES; i++) {
            float *spectrum = z + (int64_t)columns[i].frequency * RF_FFT_PITCH + part;
            const float sign = part ? columns[i].sign : 1;
            if (!to_grid)
                vf_store(spectrum, vf_fma(vf_set(sign), square[i], vf_load(spectrum)));
            else if (i < count)
                vf_store(block + offsets[i] + part, square[i]);
        }
    }
}

/* The same for all columns. A frequency adds its columns in their order, so a GPU's threads take together
   only those between two folds of the spectrum. The first fold is at the frequency 0. */
RF_KERNEL void rf_move_grid_rows(const rf_fourier_arguments *a, int64_t line, float *z, bool to_grid) {
    const int64_t slice = line / a->padded_height, first = line % a->padded_height;
    int64_t offsets[RF_F_LANES];
    for (int64_t i = 0; i < RF_F_LANES; i++)
        offsets[i] = (int64_t)a->grid_rows[rf_min(first + i, a->height - 1)].place * RF_FFT_PITCH;
    const int64_t squares = a->padded_grid_columns / RF_F_LANES;
    for (int64_t start = 0, end = RF_WINDOW_BEFORE; start < squares; start = end, end += a->along_x.size)
        RF_EACH_TURN(i, rf_min(end, squares) - start) {
            rf_move_grid_square(a, slice, (start + i) * RF_F_LANES, offsets, a->height - first, z, to_grid);
        }
}
