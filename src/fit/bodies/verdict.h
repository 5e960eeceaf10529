/* Whether the images confirm each body, and whether they determine its pose. */
#pragma once

#include "fit/bodies/descent.h"

/* Whether a body was found, so that the next frame can start from its pose. */
static inline bool rf_body_is_found(rf_stop stop) {
    return stop == RF_CONVERGED || stop == RF_UNDETERMINED || stop == RF_AMBIGUOUS ||
           stop == RF_MAX_ITERATIONS;
}

/* Straight after a comparison of this arrangement at the finest level. Sets `unexplained` in each body's fit,
   and `stop` to RF_CONVERGED or to why not. */
void rf_judge_bodies(rf_comparer *comparer, const rf_arrangement *arrangement, rf_body_fit *fits);

/* After that. */
int64_t rf_best_confirming_view(const rf_comparer *comparer, int body);

typedef enum rf_freedom { RF_NOTHING_FREE, RF_SHIFT_FREE, RF_TURN_FREE } rf_freedom;

/* Whether the images leave a shift of a body free or, with `tries_turn`, a turn. `step` then gets that, at a
   size that stands for an unknown value. */
rf_freedom rf_find_free_direction(rf_comparer *comparer, const rf_arrangement *arrangement, int body,
                                  const double covariance[36], bool tries_turn, double step[6]);
