#include "numeric/arrays.h"

#include "backend/kernels/driver.h"

RF_MAP_KERNEL(convert, rf_convert_arguments, RF_D_LANES, RF_CONVERT_TERMS)
RF_MAP_KERNEL(add_up, rf_add_up_arguments, RF_D_LANES, 0)
