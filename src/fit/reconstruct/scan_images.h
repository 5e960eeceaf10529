/* The images that a reconstruction holds: some rows of every view, on the host or in a scratch file. */
#pragma once

#include "preprocess/survey.h"

typedef struct rf_scan_images {
    rf_range rows; /* of the whole detector */
    /* Of these rows. Without a store, it has the values and a dense mask, to which the survey adds. */
    rf_observations observations;
    /* Optional, (view, row, column): the line integrals, with NaN for masked pixels, and after them the
       values if there is a fit. */
    const rf_store *stored;
} rf_scan_images;

/* The observations of some of the rows that are held. Their values and mask are not set if they are stored.
 */
rf_observations rf_observations_of_rows(const rf_scan_images *images, rf_range rows);

/* The same with a dense copy of the values and the mask, in `heap`. */
rf_status rf_scan_images_read(const rf_scan_images *images, rf_range rows, rf_heap *heap,
                              rf_observations *observations, rf_error *error);

/* Masks the views and the pixels that the survey has found bad. `geometry` is that of all rows. */
void rf_scan_images_mask(const rf_scan_images *images, const rf_geometry *geometry,
                         const rf_corrections *corrections);
