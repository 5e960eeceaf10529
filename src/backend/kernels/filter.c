#include "numeric/line_filter.h"

#include "backend/kernels/driver.h"

RF_LINE_KERNEL(filter, rf_filter_arguments)
