/* The observations of a fit on several ranks. Rank 0 reads them a view at a time, bins that view for every
   level of the pyramid, and sends each rank its band of rows. */
#pragma once

#include "fit/pyramid.h"

/* The host's memory for the band of the pyramid's rank, and for distributing. `whole` needs only its types
   and shapes, here and in the next function. */
int64_t rf_band_bytes(const rf_pyramid *pyramid, const rf_observations *whole);

/* Gives observations for the band, which are not yet filled. */
rf_status rf_band_allocate(const rf_pyramid *pyramid, const rf_observations *whole, rf_heap *heap,
                           rf_observations *band, rf_error *error);

/* Fills the band, and the coarser levels of a pyramid that is laid out. On rank 0, `stored` has all line
   integrals, with NaN for masked pixels, and then all values; `whole` has the other arrays. */
rf_status rf_band_distribute(const rf_context *context, const rf_pyramid *pyramid,
                             const rf_observations *whole, const rf_store *stored, rf_heap *heap,
                             const rf_observations *band, rf_error *error);
