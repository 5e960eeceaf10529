/* The built-in object, for examples and self-tests: a ball of soft tissue with 24 denser and lighter
   ellipsoids in it and no symmetry. It fills a box 128 mm wide, centred on the origin. */
#pragma once

#include "rayfit/geometry.h"

void rf_phantom_grid(const int64_t shape[3], rf_grid *grid);

/* Attenuation per mm, dense (z, y, x). */
void rf_phantom_fill(const int64_t shape[3], float *volume);
