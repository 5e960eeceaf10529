/* A layer is one body's transmission in a window of one view, with its derivatives. The bodies' layers
   multiply. */
#pragma once

#include "fit/bodies/body.h"
#include "mesh/raster.h"

/* The channels of a pixel. All but the first are derivatives: by a step of the placement, by the logarithm of
   the opacity, and by the blur's variance. */
enum {
    RF_LAYER_VALUE,
    RF_LAYER_BY_POSE,
    RF_LAYER_BY_OPACITY = RF_LAYER_BY_POSE + RF_POSE_PARAMETERS,
    RF_LAYER_BY_BLUR,
    RF_LAYER_CHANNELS
};

/* In squared pixels of a level. A negative variance sharpens, for a volume that is blurrier than its images.
 */
#define RF_MIN_BLUR (-0.3)
#define RF_MAX_BLUR 4.0

/* What a layer shows. It has no padding, so two can be compared as bytes. */
typedef struct rf_layer_setting {
    rf_se3 placement;
    double opacity, blur;
    int64_t level, frame;
    int64_t rays_a_side; /* of a pixel, for a mesh */
} rf_layer_setting;

typedef struct rf_layer {
    rf_layer_setting setting;
    rf_range rows, columns; /* empty if the body casts no shadow on the detector */
    float *pixels;   /* (row, column, channel), less 1 in the value, so that all is 0 beyond the shadow */
    double contrast; /* 1 less the least transmission */
    int64_t max_rows, max_columns; /* a larger shadow loses its rim */
} rf_layer;

/* Work space for one thread. */
typedef struct rf_layer_work {
    rf_projected_vertex *vertices;
    rf_ray_moments *rays;
    float *transmissions; /* of those */
    float *scratch;       /* as large as a layer's pixels */
} rf_layer_work;

/* The shadow's window has this many more pixels on each side, for the blur. */
enum { RF_LAYER_MARGIN = 5 };

/* The rays that a mesh needs for a layer of this size. They include a border, for the gradient. */
static inline int64_t rf_layer_rays(int64_t rows, int64_t columns, int64_t rays_a_side) {
    return (rows * rays_a_side + 2) * (columns * rays_a_side + 2);
}

/* `view` has the level's pixels. These two fill in all but the blur. */
void rf_layer_draw_mesh(rf_layer *layer, const rf_mesh *mesh, const rf_view *view, const rf_layer_work *work);

/* In the back end's memory. */
typedef struct rf_projection_work {
    void *projector;
    float *images; /* 1 + RF_POSE_PARAMETERS of a layer's size */
} rf_projection_work;
void rf_layer_draw_volume(rf_layer *layer, const rf_context *context, const rf_body_level *level,
                          const rf_view *view, rf_projection_work projection, const rf_layer_work *work);

void rf_layer_blur(const rf_layer *layer, const rf_layer_work *work);
