/* Each .c file in this folder is compiled once for every lane type and once for the GPU. It holds only a few
   related kernels, so that a change to one is quick to rebuild.

   RF_MAP_KERNEL(name, type, width, terms) wraps the function rf_map_NAME in this back end's driver. `type` is
   that of its arguments, `width` the most columns that it takes at once on a CPU, and `terms` the count of
   the sums that it gives.

   RF_RUN_KERNEL(name, type, terms) is for a function that loops over a site of up to RF_RUN columns itself.
   In place of the width it gets a pitch, and it writes term n of its column i to terms[n pitch + i].

   RF_LINE_KERNEL(name, type) is for a function whose site is a whole line: see numeric/line.h. */
#pragma once

#ifdef RF_FOR_DEVICE
#include "backend/cuda/map.h"
#else
#include "backend/cpu/map.h"
#endif
