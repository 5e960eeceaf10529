/* L-BFGS: the two-loop recursion (Nocedal, 1980), and Armijo backtracking by quadratic interpolation. */
#include "solve/lbfgs.h"

#include "base/size.h"
#include "numeric/lane.h"

/* Evaluations in one line search. Each at least halves the step, and costs as much as half an iteration. */
enum { MAX_TRIALS = 12 };
/* Armijo's condition: a step must gain this fraction of what the slope predicts. It is the customary value.
 */
static const double SUFFICIENT_DECREASE = 1e-4;
/* Limits on the factor by which a rejected step shrinks, so that a poor parabola neither collapses the step
   nor leaves it nearly as it was. */
static const double MIN_BACKTRACK = 0.1, MAX_BACKTRACK = 0.5;
/* Limits on the factor by which one iteration changes the preconditioner's scale, so that a single unusual
   step cannot spoil it. */
static const double MIN_SCALE_CHANGE = 0.5, MAX_SCALE_CHANGE = 1.5;

/* The places of the dot products. That of a pair's alpha is FIRST_ALPHA plus its age. */
enum { ZERO, LATEST, FIRST_ALPHA };

static rf_coefficient constant(double value) {
    return (rf_coefficient){.value = value};
}

/* out = a x, and out . z goes to `dot` unless z is NULL. */
static void set_scaled(const rf_lbfgs *solver, void *out, double a, const void *x, const void *z, int dot) {
    solver->callbacks->combine(solver->user,
                               &(rf_lbfgs_combination){.out = out, .a = a, .x = x, .z = z, .dot = dot});
}

/* The same for out += b y. */
static void add_scaled(const rf_lbfgs *solver, void *out, rf_coefficient b, const void *y, const void *z,
                       int dot) {
    solver->callbacks->combine(
        solver->user,
        &(rf_lbfgs_combination){.out = out, .a = 1, .x = out, .b = b, .y = y, .z = z, .dot = dot});
}

static double evaluate(const rf_lbfgs *solver) {
    return solver->callbacks->value(solver->user, solver->x, solver->gradient);
}

static bool complete_gradient(const rf_lbfgs *solver) {
    return solver->callbacks->gradient(solver->user, solver->x, solver->gradient);
}

static void report_iterate(const rf_lbfgs *solver, const void *step) {
    if (solver->callbacks->accept)
        solver->callbacks->accept(solver->user, step);
}

bool rf_lbfgs_start(const rf_lbfgs *solver) {
    *solver->state = (rf_lbfgs_state){.value = evaluate(solver), .scale = 1};
    report_iterate(solver, NULL);
    return isfinite(solver->state->value) && complete_gradient(solver);
}

typedef struct correction_pair {
    const void *step, *gradient_change;
    double curvature;
} correction_pair;

/* The newest pair has age 0. Where there is no pair, the vectors are NULL. */
static correction_pair pair_of_age(const rf_lbfgs *solver, int64_t age) {
    const rf_lbfgs_state *state = solver->state;
    if (age < 0 || age >= state->pairs)
        return (correction_pair){0};
    const int64_t slot = (state->next_slot + solver->slots - 1 - age) % solver->slots;
    return (correction_pair){.step = solver->steps[slot],
                             .gradient_change = solver->gradient_changes[slot],
                             .curvature = state->curvature[slot]};
}

/* What the second loop takes a dot product with: a pair's y, and after the newest pair the gradient. */
static const void *second_loop_factor(const rf_lbfgs *solver, int64_t age) {
    return age >= 0 ? pair_of_age(solver, age).gradient_change : solver->gradient;
}

/* The two-loop recursion. Each pass over q also takes the dot product that the next pass needs. The latest
   one is then the slope of the objective along the direction q. */
static void find_direction(const rf_lbfgs *solver, void *q) {
    const int pairs = (int)solver->state->pairs;
    set_scaled(solver, q, -1, solver->gradient, pair_of_age(solver, 0).step, FIRST_ALPHA);
    for (int age = 0; age < pairs; age++) {
        const correction_pair pair = pair_of_age(solver, age);
        const rf_coefficient minus_alpha = {
            .kind = RF_QUOTIENTS, .first = ZERO, .second = FIRST_ALPHA + age, .value = pair.curvature};
        add_scaled(solver, q, minus_alpha, pair.gradient_change, pair_of_age(solver, age + 1).step,
                   FIRST_ALPHA + age + 1);
    }
    const void *preconditioned =
        solver->callbacks->precondition ? solver->callbacks->precondition(solver->user, q) : q;
    set_scaled(solver, q, solver->state->scale, preconditioned, second_loop_factor(solver, pairs - 1),
               LATEST);
    for (int age = pairs - 1; age >= 0; age--) {
        const correction_pair pair = pair_of_age(solver, age);
        const rf_coefficient alpha_less_beta = {
            .kind = RF_QUOTIENTS, .first = FIRST_ALPHA + age, .second = LATEST, .value = pair.curvature};
        add_scaled(solver, q, alpha_less_beta, pair.step, second_loop_factor(solver, age - 1), LATEST);
    }
}

static void move_along(const rf_lbfgs *solver, const void *direction, rf_coefficient length) {
    add_scaled(solver, solver->x, length, direction, NULL, LATEST);
}

/* Moves x in place, which saves a vector. Returns the length of the step that it took, or 0 for none. The
   first trial starts before the slope is known here, so that a device is waited for only once. */
static double search_line(const rf_lbfgs *solver, const void *direction) {
    double length = 1;
    move_along(solver, direction, (rf_coefficient){.kind = RF_IF_NEGATIVE, .first = LATEST, .value = length});
    double value = evaluate(solver);
    const double slope = solver->state->slope = solver->callbacks->dot(solver->user, LATEST);
    if (!(slope < 0))
        return 0;
    for (int trial = 1;; trial++) {
        const double rise = value - solver->state->value, taken = length;
        if (rise <= SUFFICIENT_DECREASE * length * slope && complete_gradient(solver)) {
            solver->state->value = value;
            return length;
        }
        if (trial == MAX_TRIALS)
            break;
        /* The minimum of the parabola through both values and the slope. NaN gives the lower limit. */
        length *= vd_clamp(-0.5 * slope * length / (rise - slope * length), MIN_BACKTRACK, MAX_BACKTRACK);
        move_along(solver, direction, constant(length - taken));
        value = evaluate(solver);
    }
    move_along(solver, direction, constant(-length));
    return 0;
}

static bool try_step(const rf_lbfgs *solver) {
    rf_lbfgs_state *state = solver->state;
    void *step = solver->steps[state->next_slot];
    void *change = solver->gradient_changes[state->next_slot];
    find_direction(solver, step);
    set_scaled(solver, change, 1, solver->gradient, NULL, LATEST);
    const double length = search_line(solver, step);
    if (length == 0)
        return false;
    if (length < 1)
        set_scaled(solver, step, length, step, NULL, LATEST);
    const rf_lbfgs_combination difference = {.out = change,
                                             .a = 1,
                                             .x = solver->gradient,
                                             .b = constant(-1),
                                             .y = change,
                                             .z = step,
                                             .dot = LATEST};
    solver->callbacks->combine(solver->user, &difference);
    const double curvature = solver->callbacks->dot(solver->user, LATEST);
    report_iterate(solver, step);
    /* A pair with no positive curvature would make the inverse Hessian indefinite. */
    if (!(curvature > 0))
        return true;
    /* The scale drifts towards the one at which a step of length 1 ends at the minimum along its line. */
    const double best_length = -length * length * state->slope / curvature;
    state->scale *= vd_clamp(sqrt(best_length), MIN_SCALE_CHANGE, MAX_SCALE_CHANGE);
    state->curvature[state->next_slot] = curvature;
    state->next_slot = (state->next_slot + 1) % solver->slots;
    state->pairs = rf_min(state->pairs + 1, solver->slots - 1);
    return true;
}

bool rf_lbfgs_step(const rf_lbfgs *solver) {
    if (try_step(solver))
        return true;
    /* Old pairs can mislead, so try once more without them. */
    return solver->state->pairs > 0 && rf_lbfgs_start(solver) && try_step(solver);
}

bool rf_lbfgs_state_is_valid(const rf_lbfgs *solver) {
    const rf_lbfgs_state *state = solver->state;
    return state->next_slot >= 0 && state->next_slot < solver->slots && state->pairs >= 0 &&
           state->pairs < solver->slots;
}
