/* Fits the curve of model/hardening.h to a scan of one material, so that a slice through it comes out level,
   with nothing in the air around it (after Kachelriess, Sourbelle and Kalender, Med. Phys. 33, 2006). */
#pragma once

#include "fit/reconstruct/state.h"

/* On rank 0, after the survey. These fill the corrections' summary. */

/* With the curve for FBP. It is left out if the slice is as level without it. */
rf_status rf_fit_hardening(const rf_reconstruction *reconstruction, rf_error *error);
/* Only notes the cupping that such a curve would remove, if there is any. */
rf_status rf_look_for_cupping(const rf_reconstruction *reconstruction, rf_error *error);
/* The curve of a given spectrum, for the first of its materials. */
void rf_linearise_spectrum(const rf_reconstruction *reconstruction);
