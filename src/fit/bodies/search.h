/* Finds one body among the others that are present: descents from many starts at a coarse level, of which
   fewer and fewer go on to the finer ones. */
#pragma once

#include "fit/bodies/descent.h"

typedef struct rf_body_search {
    int body;
    const rf_se3 *starts;
    int start_count;
    double turn, shift; /* how far from a start the body may be, or 0 for the usual search */
} rf_body_search;

typedef struct rf_body_rival {
    bool exists;  /* a second minimum that fits nearly as well */
    bool is_tied; /* and not significantly worse */
    rf_body_state state;
} rf_body_rival;

typedef struct rf_body_finding {
    double evidence; /* that the body adds */
    double unexplained;
} rf_body_finding;

/* A body that is not refused, but leaves more than this unexplained, is worth another look. */
#define RF_DOUBTFUL_MISMATCH 0.2

/* Puts the body into the arrangement. */
rf_body_finding rf_search_body(rf_body_solver *solver, rf_body_search search, rf_arrangement *arrangement,
                               rf_body_rival *rival);

/* Whether two placements of a body are different answers, and not one that was found twice. */
bool rf_placements_differ(const rf_bodies_problem *problem, int body, rf_se3 a, rf_se3 b);

static inline bool rf_lead_is_clear(rf_lead lead) {
    const double sigmas = 3;
    return lead.sum * lead.sum > sigmas * sigmas * lead.variance;
}
