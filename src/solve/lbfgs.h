/* Preconditioned limited-memory BFGS with a backtracking line search (Nocedal and Wright, Numerical
   Optimization, 2nd edition, section 7.2).

   The solver never looks into a vector. Vectors are the caller's handles, and every operation on them is a
   callback, so they may lie on a device or be distributed over MPI ranks. The solver allocates nothing, and
   the caller decides when to stop. */
#pragma once

#include "numeric/coefficient.h"

#include <stdbool.h>
#include <stdint.h>

enum { RF_LBFGS_MAX_SLOTS = 8 };
/* The caller keeps so many dot products, wherever its vectors are. The first is always 0. */
enum { RF_LBFGS_DOTS = RF_LBFGS_MAX_SLOTS + 2 };

/* out = a x + b y, and then the dot product of that with z. The solver always needs these together, and one
   pass over a large vector costs half as much as two. `y` and `z` may be NULL, and `out` may be x or y. */
typedef struct rf_lbfgs_combination {
    void *out;
    double a;
    const void *x;
    rf_coefficient b; /* if it is 0, y may hold anything */
    const void *y, *z;
    int dot; /* the place for the dot product, once b has been worked out */
} rf_lbfgs_combination;

typedef struct rf_lbfgs_callbacks {
    void (*combine)(void *user, const rf_lbfgs_combination *combination);
    /* An iteration asks for two: its slope, directly after the first `value`, and its curvature. */
    double (*dot)(void *user, int place);
    /* The objective. It may be NaN or infinite where x is not allowed: the line search then steps back. It
       may already write those parts of the gradient that come with it at no cost. */
    double (*value)(void *user, const void *x, void *gradient);
    /* Completes the gradient at the x that `value` was given last. Returns false if it is not finite. */
    bool (*gradient)(void *user, const void *x, void *gradient);
    /* Optional. Multiplies x by a symmetric, positive definite approximation of the inverse Hessian. It may
       overwrite x, and returns the product, which must last until the next callback has returned. */
    const void *(*precondition)(void *user, void *x);
    /* Optional. The x that `value` was given last has become the iterate, by `step`; NULL at a start. */
    void (*accept)(void *user, const void *step);
} rf_lbfgs_callbacks;

/* With the vectors, this is all that a checkpoint needs. Every field has 8 bytes, so there is no padding. */
typedef struct rf_lbfgs_state {
    double value;                         /* of the objective at the iterate */
    int64_t pairs;                        /* the correction pairs (s, y) that are stored */
    int64_t next_slot;                    /* for the next pair, in a ring */
    double curvature[RF_LBFGS_MAX_SLOTS]; /* s . y of each slot */
    double scale;                         /* a factor on the preconditioner */
    double slope;                         /* the directional derivative along the last search direction */
} rf_lbfgs_state;

typedef struct rf_lbfgs {
    const rf_lbfgs_callbacks *callbacks;
    void *user;
    rf_lbfgs_state *state;
    void *x, *gradient;
    /* From 2 to RF_LBFGS_MAX_SLOTS. One slot holds the search direction, and the others hold pairs. */
    int slots;
    void *steps[RF_LBFGS_MAX_SLOTS], *gradient_changes[RF_LBFGS_MAX_SLOTS]; /* s and y */
} rf_lbfgs;

/* Forgets all pairs, and evaluates x. Returns false if the objective or its gradient is not finite there. */
bool rf_lbfgs_start(const rf_lbfgs *solver);

/* One iteration. Returns false if no step lowers the objective, even with all pairs forgotten. Then x has
   moved only by rounding, and another iteration needs rf_lbfgs_start first. */
bool rf_lbfgs_step(const rf_lbfgs *solver);

/* Whether a state that was read from a checkpoint can be this solver's. */
bool rf_lbfgs_state_is_valid(const rf_lbfgs *solver);
