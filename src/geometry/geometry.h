/* Checks on grids and views. It also brings in the view type and its rays. */
#pragma once

#include "geometry/ray_frame.h"
#include "geometry/view.h"

rf_status rf_grid_check(const rf_grid *grid, rf_error *error);
/* Some of its slices, where they lie. */
rf_grid rf_grid_slab(rf_grid grid, rf_range slices);
rf_status rf_geometry_check(const rf_geometry *geometry, rf_error *error);
