/* Finds the pixels that are far off in every view, because they are dead, hot or not linear. Gains that are a
   little off are left to rings.h. */
#pragma once

#include "preprocess/scan.h"

/* Work space. */
typedef struct rf_stripes {
    float *sums;      /* (sector, pixel) */
    uint16_t *counts; /* of the views in those sums */
    double *profiles; /* of one row: in each sector, and in all views */
} rf_stripes;

void rf_stripes_lay_out(rf_stripes *stripes, const rf_geometry *geometry, rf_arena *arena);

/* Masks them, and returns how many values that were. */
int64_t rf_mask_stripes(const rf_stripes *stripes, const rf_scan *scan, rf_axis_line axis);
