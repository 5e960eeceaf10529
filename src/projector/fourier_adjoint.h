/* The adjoints of the first and the last step of fourier_forward.h. The one between is in fourier_spread.h.
 */
#pragma once

#include "projector/fourier.h"

/* Over the sinograms' lines: transforms each view. */
RF_KERNEL void rf_map_sinogram_to_spectra(const rf_fourier_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    rf_real_lines lines;
    rf_sinogram_lines(a, a->sinograms, s.index, &lines);
    const int64_t samples = a->along_view.size + 1;
    float *home = rf_view_spectra(a, s.index), *z = rf_line_workplace(home, samples);
    const rf_view_lanes views = rf_view_lanes_at(a, s.index);
    rf_real_fft_forward(&a->along_view, &lines, z);
    RF_EACH_TURN(k, samples) {
        const rf_complex response = rf_conjugate(rf_view_response(&views, &a->along_view, k));
        rf_complex value = rf_complex_mul(rf_complex_load(z + (int64_t)k * RF_FFT_PITCH), response);
        value.im *= views.sign;
        rf_complex_store(home + (int64_t)k * RF_FFT_PITCH, value);
    }
}

/* Over the images' lines: transforms them back along x. */
RF_KERNEL void rf_map_grid_to_image(const rf_fourier_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    rf_real_lines lines;
    float *z = rf_image_lines(a, s.index, &lines);
    rf_line_clear(z, a->along_x.size + 1);
    rf_move_grid_rows(a, s.index, z, false);
    rf_real_fft_adjoint(&a->along_x, z, &lines);
}
