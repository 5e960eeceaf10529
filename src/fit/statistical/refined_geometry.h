/* The geometry that a statistical fit has found, in the user's units and with standard deviations. */
#pragma once

#include "fit/statistical/statistical_fit.h"

typedef struct rf_refined_geometry {
    rf_geometry geometry; /* in the world */
    /* One row a view, in pixels, mm or radians; 0 for a motion that was not free. NULL if none was. */
    double (*motions)[RF_MOTIONS], (*motion_sigmas)[RF_MOTIONS];
    double mean_squares[RF_MOTIONS]; /* over the views, of how many pixels each motion moves the image */
    /* In columns, and in radians. The sigma is 0 for one that was not free. */
    double axis[RF_AXIS_PARAMETERS], axis_sigma[RF_AXIS_PARAMETERS];
} rf_refined_geometry;

/* From a finished fit that refines something. The arrays are in `heap`, and so outlast the fit. */
rf_status rf_refined_geometry_of(const rf_statistical_fit *fit, rf_heap *heap, rf_refined_geometry *refined,
                                 rf_error *error);
void rf_refined_axis_of(const rf_statistical_fit *fit, double axis[RF_AXIS_PARAMETERS],
                        double sigma[RF_AXIS_PARAMETERS]);

/* Moves the axis by some columns, and tilts it about the world's origin. The views are written to `vectors`.
 */
rf_geometry rf_geometry_with_axis(const rf_geometry *geometry, const double axis[RF_AXIS_PARAMETERS],
                                  double *vectors);
rf_status rf_refined_axis_alone(const rf_geometry *geometry, const double axis[RF_AXIS_PARAMETERS],
                                const double sigma[RF_AXIS_PARAMETERS], rf_heap *heap,
                                rf_refined_geometry *refined, rf_error *error);
