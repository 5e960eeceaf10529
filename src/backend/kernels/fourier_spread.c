/* A warp for each column: RF_ROW_OWNERS threads for each of RF_SLICES_TOGETHER slices. */
#define RF_LINE_THREADS 32
#include "projector/fourier_spread.h"

#include "backend/kernels/driver.h"

RF_LINE_KERNEL(spectra_to_grid, rf_fourier_arguments)
