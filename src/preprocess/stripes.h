/* Stripes in the sinogram: detector pixels that are wrong in every view, and would give ring artefacts. */
#pragma once

#include "preprocess/scan.h"

typedef struct rf_stripes {
    float *sums;      /* (sector of the arc, row, column) */
    uint16_t *counts; /* of the views in those */
    double *profiles; /* of one row: the mean of each sector, and then of all */
} rf_stripes;

void rf_stripes_lay_out(rf_stripes *stripes, const rf_geometry *geometry, rf_arena *arena);

/* Masks them, and returns the count of pixels in all views. The axis lies `axis_shift` columns from where the
   geometry has it. The memory must start as zeros. */
int64_t rf_mask_stripes(const rf_stripes *stripes, const rf_scan *scan, double axis_shift, uint8_t *striped);
