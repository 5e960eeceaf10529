/* The kernels over the pixels of a reconstruction. */
#include "objectives/scan_terms.h"

#include "backend/kernels/driver.h"

RF_RUN_KERNEL(measure, rf_scan_arguments, 0)
RF_MAP_KERNEL(information, rf_scan_arguments, RF_D_LANES, 2)
RF_RUN_KERNEL(seed, rf_scan_arguments, 1)
RF_RUN_KERNEL(seed_and_motion, rf_scan_arguments, 1 + RF_MOTIONS)
RF_RUN_KERNEL(motion_information, rf_scan_arguments, RF_MOTION_PAIRS)
