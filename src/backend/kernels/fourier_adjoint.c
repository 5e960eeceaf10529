#include "projector/fourier_adjoint.h"
#include "projector/fourier_rows.h"

#include "backend/kernels/driver.h"

RF_MAP_KERNEL(rows_to_sinograms, rf_fourier_rows_arguments, RF_TILE, 0)
RF_LINE_KERNEL(sinogram_to_spectra, rf_fourier_arguments)
RF_LINE_KERNEL(grid_to_image, rf_fourier_arguments)
