/* Gauss-Newton steps on some bodies together, at one level. The patches' weights follow their residuals, and
   the answer is where the steps vanish. */
#pragma once

#include "fit/bodies/comparison.h"

typedef struct rf_body_solver {
    rf_comparer comparer;
    rf_normal_equations system; /* the comparer's with the priors, and then its Cholesky factor */
    double *step, *last_step, *diagonal;
    int64_t iterations; /* it only counts up */
} rf_body_solver;

void rf_body_solver_lay_out(rf_body_solver *solver, const rf_bodies_problem *problem, rf_arena *host);

/* A body's opacity before the images have shown it. */
double rf_expected_opacity(const rf_body_model *model);

typedef struct rf_descent {
    int level;
    rf_body_set free;
    bool holds_opacity;
    int max_steps;
    double tolerance; /* of a step, in the level's pixels */
} rf_descent;

/* Returns whether the steps have become small. The comparer is left with the sums before the last step, which
   `compared` gets if it is not NULL. */
bool rf_descend(rf_body_solver *solver, rf_arrangement *arrangement, rf_descent descent,
                rf_arrangement *compared);

/* After a descent: solves its last system in place. Parameters that were held come out as 0. */
void rf_body_solver_divide(const rf_body_solver *solver, double *vector);
bool rf_body_solver_holds(const rf_body_solver *solver, int parameter);
