/* How the flat field changes between flats that were taken before a scan and after it. Each pixel follows a
   line through its flats, by their places in the file. */
#pragma once

#include "preprocess/frames/frame_stack.h"

#include <stdbool.h>

/* Before the flats are averaged. `places` has one for each frame. It writes each pixel's change in counts
   from one place to the next, and returns the place to which their mean belongs. */
double rf_flat_slopes(const rf_frame_stack *flats, const int64_t *places, float *slopes);

/* Makes the slopes relative to the photons, and shrinks them by their share of noise. `span` is the scan's
   length in places. Returns false if the flat field has not changed. */
bool rf_settle_flat_drift(const float *photons, int64_t pixels, double span, float *slopes);
