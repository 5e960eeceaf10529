#include "fit/bodies/covariance.h"

#include "solve/covariance.h"

/* The fit without a block is H^-1 g from the fit with it, to first order. Each round takes one more power of
   the block's own part of H into account. Few rounds keep a block that alone decides a direction finite. */
enum { LEVERAGE_ROUNDS = 3 };

void rf_body_covariance_lay_out(rf_body_covariance *c, int parameters, rf_arena *host) {
    const int64_t square = (int64_t)parameters * parameters;
    c->matrix = rf_arena_take(host, square, sizeof(double));
    c->block = rf_take_equations(parameters, host);
    for (int i = 0; i < RF_COUNT(c->vectors); i++)
        c->vectors[i] = rf_arena_take(host, parameters, sizeof(double));
}

typedef struct jackknife {
    const rf_body_covariance *covariance;
    const rf_body_solver *solver;
} jackknife;

/* to += M x */
static void add_product(int count, const double *matrix, const double *x, double *to) {
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; j < count; j++)
            to[i] += matrix[i * count + j] * x[j];
}

static void add_block(void *argument, const rf_normal_equations *block) {
    const jackknife *j = argument;
    const size_t bytes = (size_t)block->count * sizeof(double);
    double *change = j->covariance->vectors[0], *next = j->covariance->vectors[1];
    memset(change, 0, bytes);
    for (int round = 0; round < LEVERAGE_ROUNDS; round++) {
        memcpy(next, block->gradient, bytes);
        add_product(block->count, block->hessian, change, next);
        rf_body_solver_divide(j->solver, next);
        memcpy(change, next, bytes);
    }
    rf_outer_product_add(block->count, change, 1, j->covariance->matrix);
}

/* A few dozen blocks leave the jackknife too small in some directions by chance, and it is 0 in those that no
   block sees. */
static void add_inverse_information(const rf_body_covariance *c, const rf_body_solver *solver) {
    const int count = solver->system.count;
    double *column = c->vectors[0];
    for (int64_t i = 0; i < count; i++) {
        memset(column, 0, (size_t)count * sizeof(double));
        column[i] = 1;
        if (rf_body_solver_holds(solver, (int)i))
            continue;
        rf_body_solver_divide(solver, column);
        for (int64_t j = 0; j <= i; j++) {
            c->matrix[i * count + j] += column[j];
            c->matrix[j * count + i] = c->matrix[i * count + j];
        }
    }
}

/* To move a view is to move all bodies the other way in that view alone. It turns about their mean centre. */
static void add_view_motion(const rf_body_covariance *c, const rf_body_solver *solver,
                            const rf_arrangement *a, int64_t view, v3 shift, v3 turn) {
    const rf_bodies_problem *p = solver->comparer.problem;
    const int count = solver->system.count;
    double *motion = c->vectors[0], *change = c->vectors[1];
    memset(motion, 0, (size_t)count * sizeof(double));
    memset(change, 0, (size_t)count * sizeof(double));
    v3 middle = v3_zero();
    for (int b = 0; b < p->count; b++)
        middle = v3_fma(1.0 / p->count, a->bodies[b].placement.t, middle);
    for (int64_t b = 0; b < p->count; b++) {
        const v3 arm = v3_sub(a->bodies[b].placement.t, middle);
        v3_store(motion + RF_BODY_PARAMETERS * b, v3_add(shift, v3_cross(turn, arm)));
        v3_store(motion + RF_BODY_PARAMETERS * b + 3, turn);
    }
    add_product(count, solver->comparer.views[view].equations.hessian, motion, change);
    rf_body_solver_divide(solver, change);
    rf_outer_product_add(count, change, 1, c->matrix);
}

static void add_uncertain_geometry(const rf_body_covariance *c, const rf_body_solver *solver,
                                   const rf_arrangement *a, const double sigma[6]) {
    const rf_bodies_problem *p = solver->comparer.problem;
    for (int64_t i = 0; i < p->view_count; i++) {
        const rf_view *view = &p->views[i].levels[0];
        const v3 axes[3] = {view->u, view->v, v3_cross(view->u, view->v)};
        for (int n = 0; n < RF_POSE_PARAMETERS; n++) {
            const v3 motion = v3_scale(sigma[n] / v3_norm(axes[n % 3]), axes[n % 3]);
            if (sigma[n] > 0)
                add_view_motion(c, solver, a, i, n < 3 ? motion : v3_zero(), n < 3 ? v3_zero() : motion);
        }
    }
}

void rf_body_covariance_measure(const rf_body_covariance *c, const rf_body_solver *solver,
                                rf_comparison_call call, const double geometry_sigma[6]) {
    const int count = solver->system.count;
    memset(c->matrix, 0, (size_t)count * (size_t)count * sizeof(double));
    rf_visit_blocks(&solver->comparer, call, c->block, add_block,
                    &(jackknife){.covariance = c, .solver = solver});
    add_inverse_information(c, solver);
    add_uncertain_geometry(c, solver, call.arrangement, geometry_sigma);
}
