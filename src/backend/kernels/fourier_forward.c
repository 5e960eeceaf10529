#include "projector/fourier_forward.h"
#include "projector/fourier_rows.h"

#include "backend/kernels/driver.h"

RF_MAP_KERNEL(image_to_grid, rf_fourier_arguments, RF_F_LANES, 0)
RF_MAP_KERNEL(transform_grid, rf_fourier_arguments, RF_F_LANES, 0)
RF_MAP_KERNEL(grid_to_sinogram, rf_fourier_arguments, RF_F_LANES, 0)
RF_MAP_KERNEL(sinogram_slopes, rf_fourier_arguments, RF_F_LANES, 0)
RF_MAP_KERNEL(sinograms_to_rows, rf_fourier_rows_arguments, RF_TILE, 0)
