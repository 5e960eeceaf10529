/* A CPU's rf_volume_layouts: for each axis, the whole volume as one slab. Each takes twice the volume's
   memory, which the system provides only once it is written. */
#pragma once

#include "backend/cpu/slab.h"

#define rf_layout_make RF_LANE_SYMBOL(rf_layout_make)
#define rf_layout_slab RF_LANE_SYMBOL(rf_layout_slab)

/* Unless it has been made. */
void rf_layout_make(rf_pool *pool, const rf_scene *scene, int axis);

/* The filled slab with the axis and the planes of `wanted`. */
rf_slab rf_layout_slab(const rf_scene *scene, const rf_slab *wanted);
