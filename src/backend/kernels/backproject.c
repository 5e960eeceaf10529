#include "projector/backproject.h"
#include "projector/enlarge.h"

#include "backend/kernels/driver.h"

RF_MAP_KERNEL(enlarge, rf_enlarge_arguments, 1, 0)
RF_MAP_KERNEL(pair_rows, rf_backproject_arguments, RF_TILE, 0)
RF_MAP_KERNEL(backproject, rf_backproject_arguments, RF_F_LANES, 0)
