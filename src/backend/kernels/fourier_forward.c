#include "projector/fourier_forward.h"
#include "projector/fourier_rows.h"

#include "backend/kernels/driver.h"

RF_LINE_KERNEL(image_to_grid, rf_fourier_arguments)
RF_LINE_KERNEL(transform_grid, rf_fourier_arguments)
RF_LINE_KERNEL(grid_to_sinogram, rf_fourier_arguments)
RF_LINE_KERNEL(sinogram_slopes, rf_fourier_arguments)
RF_MAP_KERNEL(sinograms_to_rows, rf_fourier_rows_arguments, RF_TILE, 0)
