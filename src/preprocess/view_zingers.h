/* Zingers in a scan's views: a stray photon in the camera makes a pixel far too bright, in one view. */
#pragma once

#include "preprocess/scan.h"

/* Masks them, and returns their count. */
int64_t rf_mask_zingers(const rf_scan *scan);
