/* A volume from a scan, with the scan's geometry if that is asked for. book/src/reconstruction.md explains
   the methods. */
#ifndef RAYFIT_RECONSTRUCT_H
#define RAYFIT_RECONSTRUCT_H

#include "rayfit/fit.h"
#include "rayfit/geometry.h"
#include "rayfit/objective.h"

typedef enum rf_method { RF_METHOD_STATISTICAL = 0, RF_METHOD_FBP } rf_method;
typedef enum rf_fbp_filter { RF_RAMP = 0, RF_SHEPP_LOGAN, RF_COSINE, RF_HAMMING, RF_HANN } rf_fbp_filter;
enum { RF_REFINE_AXIS = 1, RF_REFINE_SHIFT = 2, RF_REFINE_ANGLE = 4, RF_REFINE_RIGID = 8 };

/* What is fitted of the scanner: a gain for each pixel, the beam's level in each view, and a curve for the
   beam hardening of an object of one material. RF_NUISANCE_AUTO is the first two. */
enum { RF_NUISANCE_RINGS = 16, RF_NUISANCE_FLUX = 32, RF_NUISANCE_HARDENING = 64 };

typedef struct rf_reconstruct_options {
    size_t size; /* sizeof(rf_reconstruct_options) */
    rf_method method;
    rf_fbp_filter filter; /* of RF_METHOD_FBP */
    double prior;         /* a factor on the prior's strength */
    int64_t max_iterations;
    uint64_t refine; /* a sum of RF_REFINE_ flags: what to fit of the geometry */
    /* Optional, out, one row a view, on the host. The motions are the image's shift along the columns and the
       rows in pixels, and then the object's (tx, ty, tz, rx, ry, rz) as the view sees it; an angle's
       correction is -rz. */
    double (*vectors)[12], (*motions)[8], (*motion_sigmas)[8];
    /* As in rf_register_options. The iteration has no state. FBP reports only its progress, with the number
     * 0. */
    int (*on_iteration)(void *user, const rf_iteration *iteration);
    void *user;
    uint64_t nuisance;      /* a sum of RF_NUISANCE_ flags */
    double sample_diameter; /* in mm, of a round sample about the axis that is wider than the field; or 0 */
} rf_reconstruct_options;

static inline rf_reconstruct_options rf_reconstruct_default(void) {
    static rf_reconstruct_options zero;
    rf_reconstruct_options options = zero;
    options.size = sizeof options;
    options.prior = 1;
    options.max_iterations = 2000;
    options.nuisance = RF_NUISANCE_AUTO;
    return options;
}

typedef struct rf_reconstruct_result {
    size_t size; /* set it to sizeof(rf_reconstruct_result) before the call */
    rf_stop stop;
    int64_t iterations;
    int64_t masked; /* pixels that were left out as bright spots or stripes */
    double loss;
    double air;                    /* the line integral that was taken off */
    double axis[2], axis_sigma[2]; /* its move in columns, and its tilt in radians */
    int64_t blank_views;           /* that had no beam, and were left out */
    double unexplained; /* the fraction of the scan's structure that no volume explains; NaN if unknown */
    char advice[256];   /* where the scan contradicts its geometry: what would fit better */
} rf_reconstruct_result;

/* The observations are (view, row, column). The grid is one of rf_grid_centred, whose origin may be moved.
   The volume is FP32, of its shape, and on the host. `options` may be NULL. Trust the volume only if `stop`
   is RF_CONVERGED. */
RF_API rf_status rf_reconstruct(rf_context *context, const rf_geometry *geometry,
                                const rf_observations *observations, const rf_grid *grid,
                                const rf_array *volume, const rf_reconstruct_options *options,
                                rf_reconstruct_result *result, rf_error *error);

#endif
