/* Paganin's phase retrieval for one material (J. Microsc. 206, 2002). It turns an image with Fresnel fringes
   into the transmission T that would be measured in contact, by solving

     (1 - length^2 Laplacian) T = image

   The Laplacian is that of the pixels' grid (Paganin et al., J. Opt. 22, 2020), and the image is mirrored at
   its edges. */
#pragma once

#include "base/pool.h"

/* In mm. `distance` is the effective one: from the object to the detector, over the magnification. */
double rf_paganin_length(double energy_kev, double distance, double delta_over_beta);

typedef struct rf_phase_filter {
    int64_t rows, columns;
    double row_length, column_length; /* in the pixels' heights and widths */
} rf_phase_filter;

int64_t rf_phase_filter_work(const rf_phase_filter *filter); /* in doubles */

/* The first rows x columns of `work` hold the image, and then T. A NaN takes the value of a pixel nearby. */
void rf_retrieve_phase(const rf_phase_filter *filter, rf_pool *pool, double *work);
