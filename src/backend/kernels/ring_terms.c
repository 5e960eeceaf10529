#include "objectives/ring_terms.h"

#include "backend/kernels/driver.h"

RF_RUN_KERNEL(ring_start, rf_ring_arguments, 0)
RF_RUN_KERNEL(ring_offsets, rf_ring_arguments, 1)
RF_RUN_KERNEL(ring_seeds, rf_ring_arguments, 0)
