/* Finds the row that a cone's central ray meets, which is the source's height over the detector. No image
   shows it: it is the one for which a small volume explains a binned copy of the scan best. */
#pragma once

#include "fit/reconstruct/state.h"

/* In rows, by which it should move. The sigma is infinite where the data cannot tell. */
typedef struct rf_row_estimate {
    double change, sigma;
} rf_row_estimate;

/* On rank 0, after the survey. */
rf_status rf_find_central_row(const rf_reconstruction *reconstruction, rf_row_estimate *found,
                              rf_error *error);
