/* Tests a circular scan's geometry against alternatives: another axis, the other direction, a fan, another
   scale of the angles. Measured scans never fit exactly, so an alternative counts only if it explains clearly
   more. */
#pragma once

#include "preprocess/axis_search.h"

/* What the two tests leave of perfect data: the slice as a fraction of the structure, and opposite views as a
   mismatch. */
#define RF_SLICE_ERROR 2e-6
#define RF_MISMATCH_ERROR 0.001
/* What rings and the sampling of edges add to a mismatch. */
#define RF_DETECTOR_MISMATCH 0.01
/* The most that a good measured scan leaves in the slice, as a fraction of the angular structure. */
#define RF_GOOD_SCAN_MISFIT 0.01
/* The gain in chi-squared that shows a wrong direction, or a closed half turn: 3.5 standard deviations. It
   needs no more, since the volume would be mirrored or warped however small the misfit is. */
#define RF_SIGNIFICANT_GAIN (3.5 * 3.5)

/* How well one guess explains the sinogram. */
typedef struct rf_guess_fit {
    rf_circle_guess guess;
    bool has_slice;
    rf_slice_fit slice;
    rf_mismatch opposite[RF_MAX_FILTER_LEVELS];
} rf_guess_fit;

/* With `axis_is_free`, the slice's fit is that of the best axis nearby. */
rf_guess_fit rf_fit_guess(rf_circle_tests *tests, rf_circle_guess guess, bool axis_is_free);
/* The same without the opposite views. */
rf_guess_fit rf_fit_guess_by_slice(rf_circle_tests *tests, rf_circle_guess guess, bool axis_is_free);

/* The slice's residual less its noise; and less two standard deviations of that noise as well. */
double rf_slice_excess(const rf_guess_fit *fit);
double rf_slice_certain_excess(const rf_guess_fit *fit);

/* Whether a guess leaves more unexplained than a sound scan does: in the slice, or in either test. */
bool rf_slice_fails(const rf_sinogram *sinogram, const rf_guess_fit *fit);
bool rf_guess_fails(rf_circle_tests *tests, const rf_guess_fit *fit);
/* Whether the scan could have contradicted a guess, and agrees with it closely. */
bool rf_guess_is_confirmed(rf_circle_tests *tests, const rf_guess_fit *fit);
/* Whether noise explains the slice's residual, even if it was estimated too low. False with no slice. */
bool rf_slice_leaves_only_noise(const rf_guess_fit *fit);

/* Whether the alternative explains clearly more: in the slice, or in either test. */
bool rf_slice_prefers(const rf_guess_fit *alternative, const rf_guess_fit *given);
bool rf_explains_clearly_more(const rf_circle_tests *tests, const rf_guess_fit *alternative,
                              const rf_guess_fit *given);

/* Whether the scan rotates in the other direction. If so, `reversed` is the fit of that guess. */
bool rf_direction_is_reversed(rf_circle_tests *tests, const rf_guess_fit *given, rf_guess_fit *reversed);

/* Whether a fan beam explains clearly more than the parallel one that is given. */
bool rf_beam_diverges(rf_circle_tests *tests, const rf_guess_fit *given);

/* angle_scale.c: a factor on the angles that explains clearly more, or 1. */
double rf_better_angle_scale(rf_circle_tests *tests, const rf_guess_fit *given);
