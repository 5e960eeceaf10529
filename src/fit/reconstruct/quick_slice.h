/* Single slices by FBP for a person to look at, straight after the survey. They are part of no result. */
#pragma once

#include "fit/reconstruct/state.h"

/* These run on rank 0, for a geometry that passes rf_fbp_check. */

/* The grid's middle slice, with the axis moved by so many columns. */
rf_status rf_middle_slice(const rf_reconstruction *reconstruction, double axis_shift, float *slice,
                          rf_error *error);

/* One binned slice without the scanner's corrections, and then the same with them. */
typedef struct rf_slice_pair {
    float *values; /* (2, side, side), in the heap that was given */
    int64_t side;
    double spacing;
} rf_slice_pair;

rf_status rf_slices_before_and_after(const rf_reconstruction *reconstruction, rf_heap *heap,
                                     rf_slice_pair *pair, rf_error *error);
