/* Refines a circular scan's axis on a few of its rows. The survey has given its tilt. Its column comes from a
   fit of a thin band, with the slices that the band sees. In an interior scan, matter outside the field can
   make up for a wrong column, so there the survey's stands. */
#pragma once

#include "fit/reconstruct/state.h"

enum { RF_AXIS_BAND_ROWS = 2 };

/* If not, the axis is refined in a fit of the whole scan. */
rf_status rf_axis_band_applies(const rf_geometry *geometry, bool *applies, rf_error *error);

rf_status rf_axis_band_needs(const rf_reconstruction *reconstruction, rf_footprint *bytes, rf_error *error);

/* The axis's column and tilt, in the units of rf_refined_geometry. */
typedef struct rf_axis_fit {
    double axis[RF_AXIS_PARAMETERS], sigma[RF_AXIS_PARAMETERS];
    rf_fit_summary summary;
} rf_axis_fit;

/* On rank 0, after the survey. */
rf_status rf_axis_band_fit(const rf_reconstruction *reconstruction, rf_fit_callbacks callbacks,
                           rf_axis_fit *found, rf_error *error);
