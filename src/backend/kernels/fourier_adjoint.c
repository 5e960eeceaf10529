#include "projector/fourier_adjoint.h"
#include "projector/fourier_rows.h"

#include "backend/kernels/driver.h"

RF_MAP_KERNEL(rows_to_sinograms, rf_fourier_rows_arguments, RF_TILE, 0)
RF_MAP_KERNEL(sinogram_to_spectra, rf_fourier_arguments, RF_F_LANES, 0)
RF_MAP_KERNEL(spectra_to_grid, rf_fourier_arguments, RF_F_LANES, 0)
RF_MAP_KERNEL(grid_to_image, rf_fourier_arguments, RF_F_LANES, 0)
