#include "numeric/line_filter.h"

#include "backend/kernels/driver.h"

RF_MAP_KERNEL(filter, rf_filter_arguments, RF_F_LANES, 0)
