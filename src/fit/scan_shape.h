/* Lengths that follow from a scan's views. */
#pragma once

#include "fit/survey.h"

/* The mean width (`side` 0) or height of a pixel at the origin. */
double rf_pixel_at_axis(const rf_geometry *geometry, int side);

/* The grid that a fit needs so that it holds all that the rays meet: the wanted one, centred on the origin,
   with voxels added on both sides. With `moving`, views may yet shift. */
rf_grid rf_padded_grid(const rf_grid *wanted, const rf_geometry *geometry, const rf_survey *survey,
                       bool moving);
