/* The kernels of the known physics: materials, the spectrum, blur, scatter and photon noise. */
#include "backend/kernels/driver.h"
#include "model/convolution.h"
#include "model/recording.h"
#include "model/scatter_kernel.h"
#include "model/spectrum.h"

RF_MAP_KERNEL(material_part, rf_material_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(spectrum, rf_spectrum_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(spectrum_derivative, rf_spectrum_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(spectrum_adjoint, rf_spectrum_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(spectrum_depth, rf_spectrum_depth_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(convolve, rf_convolution_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(to_coarse_rows, rf_coarse_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(from_coarse_rows, rf_coarse_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(scatter, rf_scatter_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(photon_noise, rf_noise_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(record, rf_record_arguments, RF_D_LANES, 1)
RF_MAP_KERNEL(signal_depth, rf_signal_depth_arguments, RF_D_LANES, 0)
