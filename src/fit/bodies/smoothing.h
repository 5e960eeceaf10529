/* Smooths each body's poses under a Gaussian prior on its acceleration. It is the Rauch-Tung-Striebel
   smoother's answer, from one banded system. */
#pragma once

#include "fit/bodies/tracker.h"

int64_t rf_smoothing_doubles(int64_t frames);

/* Frames in which a body was not found are interpolated. A body that was found in fewer than two stays as it
   is. The covariances between bodies become 0. */
void rf_smooth_poses(const rf_tracker *tracker);
