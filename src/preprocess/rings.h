/* Estimates each pixel's gain from the stripes that it leaves in the sinogram. book/src/corrections.md has
   the method. */
#pragma once

#include "preprocess/scan.h"

/* Work space, for one row on each thread. */
typedef struct rf_rings {
    int threads;
    char *memory;
    int64_t thread_bytes;
} rf_rings;

void rf_rings_lay_out(rf_rings *rings, const rf_geometry *geometry, int threads, rf_arena *arena);

/* Fills the corrections' rings, their sigmas and spreads, and the views' positions. A row that shows no
   stripes keeps exact zeros. */
void rf_find_rings(const rf_rings *rings, rf_pool *pool, const rf_scan *scan, rf_axis_line axis);
