#include "objectives/pixel_gradients.h"

#include "backend/kernels/driver.h"

RF_MAP_KERNEL(pixel_gradients, rf_pixel_gradient_arguments, RF_D_LANES, 1)
