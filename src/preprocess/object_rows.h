/* Which of the detector's rows show the object. */
#pragma once

#include "preprocess/scan.h"

/* Gives each row's mean line integral above the air's, and its count of unmasked pixels, in a few views. */
void rf_probe_rows(const rf_scan *scan, double *attenuation, double *unmasked);

/* Of the rows that show the object well: one near each end, and the one that is best on its own, which in a
   cone is the nearest to the plane of the source. */
typedef struct rf_object_rows {
    int64_t low, middle, high;
} rf_object_rows;

/* `work` has two doubles for each row. */
rf_object_rows rf_find_object_rows(const rf_scan *scan, double *work);
