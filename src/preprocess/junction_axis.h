/* Finds the axis of half a turn of a parallel beam, which has only one pair of opposite views. Mirrored about
   the true axis, the first views carry on from the last ones as smoothly as any views follow each other. It
   needs no air, so it serves interior scans. */
#pragma once

#include "preprocess/sinogram.h"

/* In the sinogram's columns. Where the data cannot tell, it is the guess with an infinite sigma. */
typedef struct rf_axis_estimate {
    double column, sigma;
} rf_axis_estimate;

typedef struct rf_junction_search {
    float *rows;
} rf_junction_search;

void rf_junction_search_lay_out(rf_junction_search *search, rf_arena *arena);

/* It looks within a fifth of the detector from the guess's axis. */
rf_axis_estimate rf_find_junction_axis(const rf_junction_search *search, const rf_sinogram *sinogram,
                                       rf_circle_guess guess);
