/* Refines a circular scan's axis by fitting a few of its rows. For a parallel beam these are two thin bands,
   far apart, whose difference gives the tilt. Off its middle plane a cone's rays cross many slices, so it has
   one thicker band there, in which the tilt is fitted too. */
#pragma once

#include "fit/reconstruct/fit_run.h"
#include "fit/reconstruct/refined_geometry.h"
#include "fit/reconstruct/scan_images.h"

/* Whether the scan has so many rows that this is quicker than a fit of them all. */
bool rf_axis_bands_apply(const rf_grid *grid, const rf_geometry *geometry);

/* The rows that are fitted in all, and the memory that a band needs. `whole` has the inputs of a fit of the
   whole scan, with no communicator. */
int64_t rf_axis_bands_rows(const rf_geometry *geometry);
rf_status rf_axis_bands_needs(const rf_fit_run *whole, rf_footprint *bytes, rf_error *error);

/* The axis's column and tilt, in the units of rf_refined_geometry. */
typedef struct rf_axis_fit {
    double axis[RF_AXIS_PARAMETERS], sigma[RF_AXIS_PARAMETERS];
    rf_fit_summary summary;
} rf_axis_fit;

/* `line_integrals` are those of all rows, whose noise model is that of `images`. */
rf_status rf_axis_bands_fit(const rf_fit_run *whole, const rf_scan_images *images,
                            const rf_store *line_integrals, rf_axis_fit *found, rf_error *error);
