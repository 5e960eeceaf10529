/* The geometry that a reconstruction refines. Each view has RF_MOTIONS parameters, of which some are free,
   and the whole scan two more: the axis's column and its tilt. All are scaled so that 1 moves an image by
   about a pixel.

   Moving every view as the object could have moved changes no image. That gauge freedom is fixed by keeping
   the parameters orthogonal to all such motions: the volume lies where the views need the least correction.
 */
#pragma once

#include "base/alloc.h"
#include "geometry/view.h"
#include "objectives/scan_terms.h"
#include "preprocess/roll.h"
#include "rayfit/reconstruct.h"

/* A view's parameters: its detector's shift, and the object's translation and rotation vector. */
enum {
    RF_MOTION_COLUMN,
    RF_MOTION_ROW,
    RF_MOTION_TX,
    RF_MOTION_TY,
    RF_MOTION_TZ,
    RF_MOTION_RX,
    RF_MOTION_RY,
    RF_MOTION_RZ
};
_Static_assert(RF_MOTION_RZ + 1 == RF_MOTIONS, "the kernels give one derivative for each");
enum { RF_AXIS_COLUMN, RF_AXIS_TILT, RF_AXIS_PARAMETERS };

/* With fewer rows, a view's motion out of their plane cannot be told from the object's shape. */
enum { RF_ROWS_FOR_VERTICAL_SHIFT = 4 };

typedef struct rf_motion {
    rf_geometry nominal; /* the unmoved views, at the full resolution */
    int64_t count;       /* of parameters, or 0 if nothing is refined */
    bool free[RF_MOTIONS], axis_is_free[RF_AXIS_PARAMETERS];
    double scale[RF_MOTIONS]; /* pixels, mm or radians for a parameter of 1 */
    int gauge_count;
    double *gauges; /* orthonormal vectors of `count` parameters each */
} rf_motion;

/* The views' parameters, and then the axis's. */
static inline int64_t rf_motion_parameter_count(int64_t views) {
    return views * RF_MOTIONS + RF_AXIS_PARAMETERS;
}

/* A covariance matrix for each view, and then the axis's variances. */
static inline int64_t rf_motion_covariance_doubles(int64_t views) {
    return views * RF_MOTIONS * RF_MOTIONS + RF_AXIS_PARAMETERS;
}

/* Whether the views can rotate about another axis than z. */
static inline bool rf_motion_tilts_views(const rf_motion *motion) {
    return motion->axis_is_free[RF_AXIS_TILT] || motion->free[RF_MOTION_RX] || motion->free[RF_MOTION_RY];
}

static inline bool rf_motion_moves_rows(const rf_motion *motion) {
    return motion->free[RF_MOTION_ROW] || motion->axis_is_free[RF_AXIS_TILT];
}

/* Whether each view's rays keep their direction, so that only its detector shifts or rolls. */
static inline bool rf_motion_keeps_rays(const rf_motion *motion) {
    return !motion->free[RF_MOTION_TX] && !motion->free[RF_MOTION_RZ];
}

/* `refine` is a set of RF_REFINE_ flags, and `pixel` a pixel's width at the axis. */
void rf_motion_lay_out(rf_motion *motion, const rf_geometry *geometry, unsigned refine, double pixel,
                       rf_arena *host);
/* Once the motion has its memory. */
void rf_motion_find_gauges(rf_motion *motion);

/* Writes the moved views of one level of the pyramid. */
void rf_motion_apply(const rf_motion *motion, const double *parameters, const rf_geometry *level,
                     double *vectors);

/* The chain rule from the loss's derivatives by one view's motions at a level to those by the parameters. It
   writes the view's part of `gradient`, and adds to the axis's. */
void rf_motion_gradient(const rf_motion *motion, const double *parameters, const rf_geometry *level,
                        int64_t view, const double by_motion[RF_MOTIONS], double *gradient);

/* A weak Gaussian prior, so that what the images do not decide stays at 0. Returns its penalty, and adds its
   gradient. */
double rf_motion_prior(const rf_motion *motion, const double *parameters, double noise, double *gradient);

/* Inverts each view's Fisher information plus the prior's. `information` is (view, RF_MOTION_PAIRS). */
void rf_motion_covariances(const rf_motion *motion, const rf_geometry *level, const double *information,
                           double noise, double *covariances);

/* Multiplies a gradient by the covariances in place, and keeps it orthogonal to the gauges. */
void rf_motion_precondition(const rf_motion *motion, const double *covariances, double *gradient);

/* The root mean square over the views of how far these parameters move an image, in pixels. */
double rf_motion_rms(const rf_motion *motion, const double *parameters);
