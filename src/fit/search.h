/* The search for a pose: Levenberg-Marquardt from several starts in step with one another, down the pyramid,
   keeping fewer candidates at each level. An iteration is one pass, which evaluates every live candidate. */
#pragma once

#include "fit/damping.h"
#include "fit/pose_problem.h"

typedef enum rf_phase { RF_FRESH, RF_MOVING, RF_SETTLED } rf_phase;

/* Every field here and below is 8 bytes wide, so the bytes of a search are the same on every machine. They
   are all of its state: a checkpoint is a copy of them. */
typedef struct rf_candidate {
    rf_se3 placement, anchor, trial;
    rf_pose_sums sums; /* at the placement */
    rf_damping damping;
    double promised;
    int64_t phase;
} rf_candidate;

typedef struct rf_search {
    int64_t iterations, level, top_level, level_iterations, count;
    int64_t rescalings;  /* how many more times the robust scale may fall */
    double robust_scale; /* 0 while the loss is the plain one */
    rf_se3 start;
    rf_candidate candidates[RF_MOST_CANDIDATES]; /* after an iteration, the best first */
} rf_search;

void rf_search_start(rf_search *search, const rf_pose_problem *problem, rf_se3 start, bool may_be_robust);
void rf_search_iterate(rf_search *search, const rf_pose_problem *problem);
bool rf_search_finished(const rf_search *search);

/* Whether a state from outside is one that this problem can go on from without harm. */
bool rf_search_fits(const rf_search *search, const rf_pose_problem *problem);
