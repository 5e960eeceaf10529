/* The grid on which a statistical fit works. It must hold all matter that the rays meet, or that matter would
   be fitted into the voxels at its border. So it pads the wanted grid, whose voxels are among its own. The
   fit works in coordinates about its centre. */
#pragma once

#include "preprocess/survey.h"

typedef struct rf_padded_grid {
    rf_grid grid;      /* centred on the origin */
    double centre[3];  /* in the world, (x, y, z) */
    int64_t corner[3]; /* the index (z, y, x) of the wanted grid's first voxel */
} rf_padded_grid;

/* With `views_shift`, it allows for views that the fit will still move. */
rf_padded_grid rf_pad_grid(const rf_grid *wanted, const rf_geometry *geometry, const rf_survey *survey,
                           bool views_shift);

/* The views in the fit's coordinates, and back. They are written to `vectors`, which may be their own. */
rf_geometry rf_views_from_world(const rf_padded_grid *padded, const rf_geometry *geometry, double *vectors);
rf_geometry rf_views_to_world(const rf_padded_grid *padded, const rf_geometry *geometry, double *vectors);
