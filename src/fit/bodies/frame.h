/* Fits the bodies in one frame: from where the frames before it predict them, or else by a search. */
#pragma once

#include "fit/bodies/tracker.h"

rf_status rf_track_frame(rf_tracker *tracker, int64_t frame, rf_error *error);
