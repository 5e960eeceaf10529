/* What the borders of the images show: air, whose level follows the beam's flux, or more of the object. */
#pragma once

#include "preprocess/scan.h"

typedef struct rf_borders {
    double air;      /* the line integral of a ray that meets nothing; 0 unless the sides clearly show it */
    double end_rows; /* the greater mean line integral of the top and the bottom row */
    bool wide;       /* the object runs past a side */
    bool interior;   /* past both */
} rf_borders;

enum { RF_BORDER_SERIES = 9 };

/* `highest` is the scan's highest line integral without its noise. `with_flux`: it also fills the
   corrections' flux, about `air`. `work` has RF_BORDER_SERIES numbers for each view. */
rf_borders rf_measure_borders(const rf_scan *scan, double highest, bool with_flux, double *work);
