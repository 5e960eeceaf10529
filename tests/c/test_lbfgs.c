/* L-BFGS on plain arrays of doubles: against problems with known minima, and against the dense BFGS update.
 */
#include "support.h"

#include "solve/lbfgs.h"

enum { N = 12, MAX_ITERATIONS = 2000 };

typedef double vector[N];
typedef double objective(const double *x, double *gradient);

typedef struct problem {
    objective *function;
    const double *inverse_diagonal; /* the preconditioner, or NULL */
    int evaluations;
    vector x, gradient, steps[RF_LBFGS_MAX_SLOTS], changes[RF_LBFGS_MAX_SLOTS], preconditioned;
    vector accepted; /* the start plus all steps that were reported */
    rf_lbfgs_state state;
    double dots[RF_LBFGS_DOTS];
} problem;

static double dot(const double *a, const double *b) {
    double sum = 0;
    for (int i = 0; i < N; i++)
        sum += a[i] * b[i];
    return sum;
}

static void combine(void *user, const rf_lbfgs_combination *c) {
    problem *p = user;
    double *out = c->out;
    const double *x = c->x, *y = c->y, b = rf_coefficient_value(c->b, p->dots);
    for (int i = 0; i < N; i++)
        out[i] = c->a * x[i] + (y && b != 0 ? b * y[i] : 0);
    if (c->z)
        p->dots[c->dot] = dot(out, c->z);
}

static double kept_dot(void *user, int place) {
    return ((const problem *)user)->dots[place];
}

static double value(void *user, const void *x, void *gradient) {
    (void)gradient;
    problem *p = user;
    vector unused;
    p->evaluations++;
    return p->function(x, unused);
}

static bool gradient(void *user, const void *x, void *out) {
    ((problem *)user)->function(x, out);
    return isfinite(dot(out, out));
}

static const void *precondition(void *user, void *x) {
    problem *p = user;
    for (int i = 0; i < N; i++)
        p->preconditioned[i] = p->inverse_diagonal[i] * ((double *)x)[i];
    return p->preconditioned;
}

static void accept(void *user, const void *step) {
    problem *p = user;
    for (int i = 0; i < N; i++)
        p->accepted[i] = step ? p->accepted[i] + ((const double *)step)[i] : p->x[i];
}

static rf_lbfgs solver_of(problem *p, int slots) {
    static const rf_lbfgs_callbacks plain = {
        .combine = combine, .dot = kept_dot, .value = value, .gradient = gradient, .accept = accept};
    static const rf_lbfgs_callbacks preconditioned = {.combine = combine,
                                                      .dot = kept_dot,
                                                      .value = value,
                                                      .gradient = gradient,
                                                      .precondition = precondition};
    rf_lbfgs solver = {.callbacks = p->inverse_diagonal ? &preconditioned : &plain,
                       .user = p,
                       .state = &p->state,
                       .x = p->x,
                       .gradient = p->gradient,
                       .slots = slots};
    for (int i = 0; i < slots; i++) {
        solver.steps[i] = p->steps[i];
        solver.gradient_changes[i] = p->changes[i];
    }
    return solver;
}

/* Iterates until the gradient vanishes or no step helps. The objective must never rise. */
static void minimise(problem *p, int slots) {
    const rf_lbfgs solver = solver_of(p, slots);
    EXPECT(rf_lbfgs_start(&solver), "the start is not finite");
    for (int i = 0; i < MAX_ITERATIONS && dot(p->gradient, p->gradient) > 1e-20; i++) {
        const double before = p->state.value;
        if (!rf_lbfgs_step(&solver))
            return;
        EXPECT(p->state.value <= before, "the objective rose from %.17g to %.17g", before, p->state.value);
    }
}

/* Curvatures from 1 to 2048, and the minimum at x[i] = i. */
static double quadratic(const double *x, double *gradient) {
    double sum = 0;
    for (int i = 0; i < N; i++) {
        gradient[i] = ldexp(x[i] - i, i);
        sum += 0.5 * gradient[i] * (x[i] - i);
    }
    return sum;
}

/* Rosenbrock's valley in each pair of coordinates, with the minimum at all ones. */
static double rosenbrock(const double *x, double *gradient) {
    double sum = 0;
    for (int i = 0; i < N; i += 2) {
        const double across = x[i + 1] - x[i] * x[i], along = 1 - x[i];
        sum += 100 * across * across + along * along;
        gradient[i] = -400 * across * x[i] - 2 * along;
        gradient[i + 1] = 200 * across;
    }
    return sum;
}

/* NaN below zero, with the minimum at x[i] = 1 / (i + 2). */
static double log_barrier(const double *x, double *gradient) {
    double sum = 0;
    for (int i = 0; i < N; i++) {
        sum += (i + 2) * x[i] - log(x[i]);
        gradient[i] = i + 2 - 1 / x[i];
    }
    return sum;
}

/* Concave near zero, with minima at x[i] = 1 and -1. */
static double double_well(const double *x, double *gradient) {
    double sum = 0;
    for (int i = 0; i < N; i++) {
        sum += 0.25 * (x[i] * x[i] - 1) * (x[i] * x[i] - 1);
        gradient[i] = x[i] * (x[i] * x[i] - 1);
    }
    return sum;
}

static double wrong_gradient(const double *x, double *gradient) {
    for (int i = 0; i < N; i++)
        gradient[i] = -x[i];
    return 0.5 * dot(x, x);
}

static problem starting_at(objective *function, double even, double odd) {
    problem p = {.function = function};
    for (int i = 0; i < N; i++)
        p.x[i] = i % 2 ? odd : even;
    return p;
}

static void known_minima_are_found_with_any_history(void **state) {
    (void)state;
    for (int slots = 2; slots <= RF_LBFGS_MAX_SLOTS; slots++) {
        problem bowl = starting_at(quadratic, -3, 5), valley = starting_at(rosenbrock, -1.2, 1);
        problem barrier = starting_at(log_barrier, 1, 3), well = starting_at(double_well, 0.01, 0.01);
        minimise(&bowl, slots);
        minimise(&valley, slots);
        minimise(&barrier, slots);
        minimise(&well, slots);
        for (int i = 0; i < N; i++) {
            EXPECT_NEAR(bowl.x[i], i, 1e-8);
            EXPECT_NEAR(valley.x[i], 1, 1e-8);
            EXPECT_NEAR(barrier.x[i], 1.0 / (i + 2), 1e-6);
            EXPECT_NEAR(fabs(well.x[i]), 1, 1e-8);
            EXPECT_NEAR(valley.accepted[i], valley.x[i], 1e-10);
        }
    }
}

static void an_exact_preconditioner_needs_one_step(void **state) {
    (void)state;
    vector inverse;
    for (int i = 0; i < N; i++)
        inverse[i] = ldexp(1, -i);
    problem p = starting_at(quadratic, -3, 5);
    p.inverse_diagonal = inverse;
    minimise(&p, 4);
    assert_int_equal(p.evaluations, 2);
    for (int i = 0; i < N; i++)
        EXPECT_NEAR(p.x[i], i, 0);
}

/* H becomes (I - s y' / y.s) H (I - y s' / y.s) + s s' / y.s. */
static void update_inverse_hessian(double h[N][N], const double *s, const double *y) {
    vector hy;
    for (int i = 0; i < N; i++)
        hy[i] = dot(h[i], y);
    const double rho = 1 / dot(y, s), yhy = dot(y, hy);
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            h[i][j] += rho * ((1 + rho * yhy) * s[i] * s[j] - s[i] * hy[j] - hy[i] * s[j]);
}

static void steps_follow_the_dense_update_of_the_newest_pairs(void **state) {
    (void)state;
    enum { SLOTS = 4, STEPS = 10 };
    vector diagonal, s[STEPS], y[STEPS];
    for (int i = 0; i < N; i++)
        diagonal[i] = 0.01 / (1 + i * i);
    problem p = starting_at(quadratic, -3, 5);
    p.inverse_diagonal = diagonal;
    const rf_lbfgs solver = solver_of(&p, SLOTS);
    assert_true(rf_lbfgs_start(&solver));
    for (int k = 0; k < STEPS; k++) {
        const problem before = p;
        double h[N][N] = {0};
        for (int i = 0; i < N; i++)
            h[i][i] = before.state.scale * diagonal[i];
        for (int64_t old = rf_max(k - (SLOTS - 1), 0); old < k; old++)
            update_inverse_hessian(h, s[old], y[old]);
        assert_true(rf_lbfgs_step(&solver));
        vector direction;
        for (int i = 0; i < N; i++) {
            direction[i] = -dot(h[i], before.gradient);
            s[k][i] = p.x[i] - before.x[i];
            y[k][i] = p.gradient[i] - before.gradient[i];
        }
        EXPECT_NEAR(p.state.slope / dot(direction, before.gradient), 1, 1e-9);
        const double length = dot(s[k], direction) / dot(direction, direction);
        for (int i = 0; i < N; i++)
            EXPECT_NEAR(s[k][i], length * direction[i], 1e-9);
    }
}

static void a_failed_search_leaves_the_iterate(void **state) {
    (void)state;
    problem p = starting_at(wrong_gradient, 1, 2);
    const rf_lbfgs solver = solver_of(&p, 3);
    assert_true(rf_lbfgs_start(&solver));
    assert_false(rf_lbfgs_step(&solver));
    for (int i = 0; i < N; i++)
        EXPECT_NEAR(p.x[i], i % 2 ? 2 : 1, 1e-14);
    p = starting_at(log_barrier, 1, -1);
    assert_false(rf_lbfgs_start(&solver));
}

static void misleading_pairs_are_forgotten(void **state) {
    (void)state;
    problem p = starting_at(quadratic, -3, 5);
    const rf_lbfgs solver = solver_of(&p, 3);
    assert_true(rf_lbfgs_start(&solver) && rf_lbfgs_step(&solver));
    const double before = p.state.value;
    p.state.curvature[0] = NAN;
    assert_true(rf_lbfgs_step(&solver));
    assert_true(p.state.value < before);
    assert_int_equal(p.state.pairs, 1);
}

static void a_copy_of_the_state_and_the_vectors_goes_on_alike(void **state) {
    (void)state;
    problem p = starting_at(rosenbrock, -1.2, 1);
    const rf_lbfgs solver = solver_of(&p, 4);
    assert_true(rf_lbfgs_start(&solver));
    for (int i = 0; i < 7; i++)
        assert_true(rf_lbfgs_step(&solver));
    problem copy = p;
    const rf_lbfgs resumed = solver_of(&copy, 4);
    assert_true(rf_lbfgs_state_is_valid(&resumed));
    for (int i = 0; i < 7; i++)
        assert_true(rf_lbfgs_step(&solver) && rf_lbfgs_step(&resumed));
    assert_memory_equal(p.x, copy.x, sizeof p.x);
    copy.state.next_slot = 4;
    assert_false(rf_lbfgs_state_is_valid(&resumed));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(known_minima_are_found_with_any_history),
                                       cmocka_unit_test(an_exact_preconditioner_needs_one_step),
                                       cmocka_unit_test(steps_follow_the_dense_update_of_the_newest_pairs),
                                       cmocka_unit_test(a_failed_search_leaves_the_iterate),
                                       cmocka_unit_test(misleading_pairs_are_forgotten),
                                       cmocka_unit_test(a_copy_of_the_state_and_the_vectors_goes_on_alike)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
