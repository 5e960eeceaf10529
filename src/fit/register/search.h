/* The search for a pose: multi-start Levenberg-Marquardt, from the coarsest level of the pyramid to the
   finest, as a state machine. An iteration runs the current phase once. That may first change the candidates
   or the objective, and it ends with one step of every candidate. */
#pragma once

#include "fit/register/candidates.h"
#include "fit/register/starts.h"

/* In the order in which they first occur. Only the second and the last occur in every search. */
typedef enum rf_search_phase {
    RF_PHASE_WIDE_SEARCH,     /* tries more starts than one pass holds, and keeps the best */
    RF_PHASE_COARSE_TO_FINE,  /* converges at each level, and takes the best candidates to the next */
    RF_PHASE_TRY_INTENSITIES, /* changes from image gradients to intensities, if those fit as well */
    RF_PHASE_REWEIGHT_PRIOR,  /* weights the prior by the noise that the fit has measured */
    RF_PHASE_ANNEAL,          /* lowers the scale of Cauchy's loss, if the residuals have heavy tails */
    RF_PHASE_REFIT,           /* converges again, after one of those three has changed the objective */
    RF_PHASE_FINISHED
} rf_search_phase;

/* How the images are read for a search, in the order in which that is tried. */
typedef enum rf_attempt {
    RF_ATTEMPT_PLAIN,     /* by the plain image model */
    RF_ATTEMPT_LOGARITHM, /* by the gradients of their logarithm */
    RF_ATTEMPT_NEGATIVE,  /* by the gradients of their negative, for images in which bone is bright */
    RF_ATTEMPT_LINEAR,    /* by their own gradients, which scatter does not flatten */
    RF_ATTEMPTS
} rf_attempt;

/* What a fit of several searches keeps between them: see fit/register/attempts.h. A search leaves it alone.
 */
typedef struct rf_attempts {
    int64_t index;              /* an rf_attempt: the one that this search belongs to */
    int64_t earlier_iterations; /* that the fit has reported, apart from this search's */
    int64_t refined;            /* whether this search's refinement is among them */
    rf_se3 best;                /* of the attempts that failed */
    double best_mismatch;
} rf_attempts;

/* This is all of a search's state, and a checkpoint is a copy of its bytes. It has no pointers and every
   field is 8 bytes wide, so those bytes are the same on every machine. */
typedef struct rf_search {
    int64_t phase; /* an rf_search_phase: what the next iteration does */
    int64_t iterations;
    int64_t top_level;       /* of the pyramid, where the search begins */
    int64_t starts_tried;    /* how many starts have become candidates */
    int64_t annealings_left; /* how many more times the robust scale may be lowered */
    rf_se3 start;
    rf_motion_range range;
    rf_pose_objective objective;
    rf_candidates candidates;
    /* The best other minimum, at the last level that had several. Only if `has_runner_up`. */
    rf_se3 runner_up;
    int64_t has_runner_up;
    rf_attempts attempts;
} rf_search;

/* The options have been checked. */
void rf_search_start(rf_search *search, const rf_pose_problem *problem, rf_se3 start,
                     const rf_register_options *options);

/* Only for a search that has not finished. */
void rf_search_iterate(rf_search *search, const rf_pose_problem *problem);

static inline bool rf_search_finished(const rf_search *search) {
    return search->phase == RF_PHASE_FINISHED;
}

/* Whether it has converged at this level, or has gone on from there. */
static inline bool rf_search_has_passed(const rf_search *search, int64_t level) {
    if (search->phase == RF_PHASE_WIDE_SEARCH || search->iterations == 0 || search->candidates.level > level)
        return false;
    return search->phase != RF_PHASE_COARSE_TO_FINE || search->candidates.level < level ||
           rf_candidates_converged(&search->candidates);
}

static inline const rf_candidate *rf_search_best(const rf_search *search) {
    return &search->candidates.items[0];
}

/* Whether a state that comes from outside keeps every index of this problem in range. */
bool rf_search_can_resume(const rf_search *search, const rf_pose_problem *problem);
