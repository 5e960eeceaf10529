#include "model/array_stages.h"

#include "backend/kernels/driver.h"

RF_MAP_KERNEL(materials_stage, rf_materials_stage_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(materials_backward, rf_materials_stage_arguments, RF_D_LANES, RF_MAX_MATERIALS)
RF_MAP_KERNEL(spectrum_stage, rf_spectrum_stage_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(spectrum_gradient, rf_spectrum_stage_arguments, RF_D_LANES, RF_SPECTRUM_GRADIENT_TERMS)
RF_MAP_KERNEL(response_stage, rf_response_stage_arguments, 1, RF_CURVE_TERMS)
RF_MAP_KERNEL(counts_stage, rf_counts_stage_arguments, RF_D_LANES, 0)
