/* The volume and the observations at a series of resolutions, for coarse-to-fine fits. Each level doubles a
   cell size in millimetres, and halves just those axes that are finer than it, so voxels and pixels of any
   shape stay matched. */
#pragma once

#include "parallel/shard.h"

enum { RF_MAX_LEVELS = 16 };

/* Lengths are in mm at the object, so a pixel's is less the magnification. */
typedef struct rf_level {
    rf_scene scene;
    rf_observed observed;
    double cell;         /* the finest detail that both the voxels and the pixels hold */
    double pixel, voxel; /* their shortest sides */
    double offset[3];    /* of this grid's centre from the full grid's, in object space */
    /* 1 or 2, from the level before: along (z, y, x), and along (row, column). */
    int voxel_factor[3], pixel_factor[2];
} rf_level;

/* If not, it has the very volume of the level before. */
static inline bool rf_level_averages_voxels(const rf_level *level) {
    return level->voxel_factor[0] * level->voxel_factor[1] * level->voxel_factor[2] > 1;
}

/* If not, it has the very observations of the level before. */
static inline bool rf_level_is_binned(const rf_level *level) {
    return level->pixel_factor[0] * level->pixel_factor[1] > 1;
}

typedef struct rf_pyramid {
    rf_loss_settings settings;
    rf_rank rank;  /* the levels' observations are the rows of this rank's shard */
    double extent; /* in mm, across what both the volume and the detector cover */
    int count;
    rf_level levels[RF_MAX_LEVELS]; /* the finest first */
} rf_pyramid;

/* Takes a pyramid with its loss settings and its level 0, and chooses the other levels and their memory. If
   level 0 has no volume, no level has, and all grids are centred on the origin. `centre` is where in the
   world the object is expected. View vectors go in `host`, and arrays in the back end's `arena`. */
void rf_pyramid_lay_out(rf_pyramid *pyramid, const double centre[3], rf_arena *host, rf_arena *arena);

/* Computes each level's volume and observations from those of the level before. */
void rf_pyramid_fill(const rf_pyramid *pyramid, const rf_context *context);

/* Replaces level 0's observations, also in the levels that do not bin them. */
void rf_pyramid_set_observations(rf_pyramid *pyramid, rf_observed observed);

/* The same levels for one whole view, on the host. The caller sets level 0's observations. */
rf_pyramid rf_pyramid_of_view(const rf_pyramid *pyramid, rf_arena *host);

/* The coarsest level with at least this many cells across a length, or level 0. */
int rf_pyramid_level(const rf_pyramid *pyramid, double length, double cells);
