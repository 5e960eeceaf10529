#define RF_MAP_FULL_SITES true
#include "numeric/vector.h"

#include "backend/kernels/driver.h"

RF_MAP_KERNEL(coefficient, rf_coefficient_arguments, 1, 0)
RF_MAP_KERNEL(combine, rf_combine_arguments, RF_D_LANES, 1)
RF_MAP_KERNEL(multiply, rf_multiply_arguments, RF_F_LANES, 0)
RF_MAP_KERNEL(add_levels, rf_level_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(moments, rf_moment_arguments, RF_D_LANES, 3)
RF_MAP_KERNEL(rectify, rf_rectify_arguments, RF_D_LANES, 0)
RF_MAP_KERNEL(unfix, rf_from_fixed_point_arguments, RF_D_LANES, 0)
