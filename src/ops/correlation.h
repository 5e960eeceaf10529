/* The correlation losses of the array API: 1 - r, with r the weighted normalised cross-correlation of two
   images or of their gradients. */
#pragma once

#include "backend/backend.h"

/* On the host: the losses of so many equal parts of the images. NULL if they are not wanted. */
typedef struct rf_part_losses {
    double *losses;
    int64_t count;
} rf_part_losses;

/* The call's arrays are valid and in the back end's memory, with the shape of `like`. */
rf_status rf_correlate(const rf_context *context, rf_loss loss, const rf_objective_call *call,
                       const rf_array *like, rf_part_losses parts, double *sum, rf_error *error);
