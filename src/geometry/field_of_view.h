/* What a scan has seen, from its views alone: the pixel size at the rotation axis, and the field of view.
   Coordinate axes are 0, 1 and 2 for x, y and z, lengths are in mm, and grids lie along those axes. */
#pragma once

#include "rayfit/geometry.h"

#include <stdbool.h>

static inline double rf_grid_spacing(const rf_grid *grid, int axis) {
    return grid->affine[4L * axis + axis];
}

/* Of a pixel, projected to the origin: the mean over the views. */
double rf_pixel_width_at_axis(const rf_geometry *geometry);
double rf_pixel_height_at_axis(const rf_geometry *geometry);

/* Along a coordinate axis, where rays cross it. */
typedef struct rf_extent {
    double low, high;      /* of the detector's edges, in all views together */
    double middle, travel; /* of the detector's centre: the middle and the length of its path */
} rf_extent;

rf_extent rf_scanned_extent(const rf_geometry *geometry, int axis);
/* Whether the detector moves further along the axis than it could by jitter, as in a helical scan. */
bool rf_detector_travels(const rf_geometry *geometry, int axis);

/* The box that holds what was scanned, and the pixels' sizes at the axis, along x, y and z. */
typedef struct rf_field_of_view {
    double centre[3], size[3], pixel[3];
} rf_field_of_view;

/* `truncated`: the object runs past a side of the detector. */
rf_field_of_view rf_scanned_field(const rf_geometry *geometry, bool truncated);

/* A grid that holds that box, with a voxel for each pixel. */
rf_grid rf_grid_of_field(const rf_geometry *geometry, bool truncated);

/* Along the rotation axis: the length that a grid and the scanned extent have in common, over the shorter. */
double rf_scanned_overlap(const rf_grid *grid, const rf_geometry *geometry);
/* Refuses a grid that lies wholly above or below what was scanned. */
rf_status rf_grid_check_scanned(const rf_grid *grid, const rf_geometry *geometry, rf_error *error);
