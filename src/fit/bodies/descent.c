#include "fit/bodies/descent.h"

#include "numeric/cholesky.h"
#include "numeric/exp_log.h"

/* A mesh of no known material starts with this line integral along a typical ray, between bone's and metal's.
 */
static const double UNKNOWN_DEPTH = 2.5;
/* A volume whose typical line integral is outside this range is in other units, and starts with a depth of 1.
 */
static const double MIN_PLAUSIBLE_DEPTH = 0.01, MAX_PLAUSIBLE_DEPTH = 20;
/* The standard deviations of the priors: of the logarithm of the opacity, and of the blur. */
static const double OPACITY_SIGMA = 1, BLUR_SIGMA = 1;
/* The opacity stays within e to this power of the expected one. */
static const double MAX_LOG_OPACITY = 5;
/* A step is damped as by a prior that is so many radii wide. It holds what the images leave free. */
static const double STEP_SIGMA = 0.5;
/* At coarse levels it is damped further, by this fraction of the body's mean curvature. Weak directions then
   wait for the finer levels. */
static const double COARSE_DAMPING = 0.01;
/* The longest step: in pixels, in the logarithm of the opacity, and in the blur. */
static const double MAX_MOTION = 1.5, MAX_OPACITY_STEP = 0.5, MAX_BLUR_STEP = 0.5;
/* The range of the factor on a step. */
static const double MIN_RELAXATION = 0.2, MAX_RELAXATION = 3;
/* A step is small too if it gains less than this in the log likelihood. It is then within the error bars. */
static const double SMALL_GAIN = 0.3;
/* The curvature that holds a parameter. Its inverse is as good as 0. */
static const double HELD = 1e150;

void rf_body_solver_lay_out(rf_body_solver *s, const rf_bodies_problem *problem, rf_arena *host) {
    const int count = rf_bodies_parameters(problem);
    rf_comparer_lay_out(&s->comparer, problem, host);
    s->system = rf_take_equations(count, host);
    s->step = rf_arena_take(host, count, sizeof(double));
    s->last_step = rf_arena_take(host, count, sizeof(double));
    s->diagonal = rf_arena_take(host, count, sizeof(double));
}

double rf_expected_opacity(const rf_body_model *model) {
    if (model->is_mesh)
        return model->given->attenuation > 0 ? model->given->attenuation
                                             : UNKNOWN_DEPTH / model->typical_depth;
    const bool is_plausible =
        model->typical_depth > MIN_PLAUSIBLE_DEPTH && model->typical_depth < MAX_PLAUSIBLE_DEPTH;
    return is_plausible ? 1 : 1 / model->typical_depth;
}

static double *diagonal_at(const rf_normal_equations *e, int64_t parameter) {
    return &e->hessian[parameter * e->count + parameter];
}

/* A parameter at a bound is held while the gradient pushes it outwards. */
static void add_prior(const rf_normal_equations *e, int parameter, double value, double sigma, double low,
                      double high) {
    e->gradient[parameter] += value / (sigma * sigma);
    *diagonal_at(e, parameter) += 1 / (sigma * sigma);
    if ((value <= low && e->gradient[parameter] > 0) || (value >= high && e->gradient[parameter] < 0))
        *diagonal_at(e, parameter) = HELD;
}

static double log_opacity(const rf_body_model *model, const rf_body_state *state) {
    return rf_log(state->opacity / rf_expected_opacity(model));
}

static void add_body_priors(const rf_normal_equations *e, int first, const rf_body_model *model,
                            const rf_body_state *state, double damping) {
    const double squared_radius = model->radius * model->radius;
    double curvature = 0;
    for (int i = 0; i < 3; i++)
        curvature += *diagonal_at(e, first + i) / 3;
    const double ridge = damping * curvature + 1 / (STEP_SIGMA * STEP_SIGMA * squared_radius);
    for (int i = 0; i < RF_POSE_PARAMETERS; i++)
        *diagonal_at(e, first + i) += i < 3 ? ridge : ridge * squared_radius / 4;
    /* Rounding leaves a clamped opacity just inside its bound. */
    const double bound = 0.999 * MAX_LOG_OPACITY;
    add_prior(e, first + RF_OPACITY_PARAMETER, log_opacity(model, state), OPACITY_SIGMA, -bound, bound);
}

static void factor_system(rf_body_solver *s, const rf_arrangement *a, rf_descent descent) {
    const rf_bodies_problem *p = s->comparer.problem;
    const rf_normal_equations *e = &s->system;
    const bool is_finest = descent.level == p->finest;
    rf_normal_equations_copy(e, &s->comparer.equations);
    for (int b = 0; b < p->count; b++) {
        const int first = RF_BODY_PARAMETERS * b;
        if (descent.free & rf_body_bit(b))
            add_body_priors(e, first, &p->models[b], &a->bodies[b], is_finest ? 0 : COARSE_DAMPING);
        if (!(descent.free & rf_body_bit(b)) || descent.holds_opacity)
            *diagonal_at(e, first + RF_OPACITY_PARAMETER) = HELD;
        for (int i = 0; !(descent.free & p->free & rf_body_bit(b)) && i < RF_POSE_PARAMETERS; i++)
            *diagonal_at(e, first + i) = HELD;
    }
    add_prior(e, e->count - 1, a->blur, BLUR_SIGMA, RF_MIN_BLUR, RF_MAX_BLUR);
    if (!is_finest)
        *diagonal_at(e, e->count - 1) = HELD;
    for (int i = 0; i < e->count; i++)
        s->diagonal[i] = *diagonal_at(e, i);
    (void)rf_cholesky(e->hessian, e->count, e->count, s->diagonal);
}

bool rf_body_solver_holds(const rf_body_solver *s, int parameter) {
    return s->diagonal[parameter] >= HELD;
}

void rf_body_solver_divide(const rf_body_solver *s, double *vector) {
    rf_cholesky_solve(s->system.hessian, s->system.count, s->system.count, vector);
    for (int i = 0; i < s->system.count; i++)
        if (rf_body_solver_holds(s, i) || !isfinite(vector[i]))
            vector[i] = 0;
}

static double dot(int count, const double *a, const double *b) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* Returns the largest motion of a body's image, in pixels. A body whose step is too long takes a part of it.
 */
static double take_step(const rf_body_solver *s, rf_descent descent, double factor, rf_arrangement *a) {
    const rf_bodies_problem *p = s->comparer.problem;
    double largest = 0;
    for (int b = 0; b < p->count; b++) {
        if (!(descent.free & rf_body_bit(b)))
            continue;
        rf_body_state *state = &a->bodies[b];
        const double *own = s->step + (int64_t)RF_BODY_PARAMETERS * b;
        const double motion =
            rf_body_image_motion(p, b, state->placement, own) / rf_bodies_pixel(p, descent.level);
        const double length = factor * motion > MAX_MOTION ? MAX_MOTION / motion : factor;
        double step[RF_POSE_PARAMETERS];
        for (int i = 0; i < RF_POSE_PARAMETERS; i++)
            step[i] = length * own[i];
        if (motion > 0)
            state->placement = rf_placement_step(state->placement, step);
        const double change =
            vd_clamp(length * own[RF_OPACITY_PARAMETER], -MAX_OPACITY_STEP, MAX_OPACITY_STEP);
        const double logarithm =
            vd_clamp(log_opacity(&p->models[b], state) + change, -MAX_LOG_OPACITY, MAX_LOG_OPACITY);
        state->opacity = rf_expected_opacity(&p->models[b]) * rf_exp(logarithm);
        largest = vd_max(largest, motion);
    }
    const double change = vd_clamp(factor * s->step[s->system.count - 1], -MAX_BLUR_STEP, MAX_BLUR_STEP);
    a->blur = vd_clamp(a->blur + change, RF_MIN_BLUR, RF_MAX_BLUR);
    return largest;
}

bool rf_descend(rf_body_solver *s, rf_arrangement *a, rf_descent descent, rf_arrangement *compared) {
    const int count = s->system.count;
    double relaxation = 1, last_gain = 0;
    for (int number = 0; number < descent.max_steps; number++) {
        rf_compare_bodies(&s->comparer, (rf_comparison_call){
                                            .arrangement = a, .level = descent.level, .free = descent.free});
        if (compared)
            *compared = *a;
        factor_system(s, a, descent);
        for (int i = 0; i < count; i++)
            s->step[i] = -s->system.gradient[i];
        rf_body_solver_divide(s, s->step);
        /* Aitken's relaxation: the slope that is left along the last step says how long that should have
         * been. */
        const double gain = -dot(count, s->step, s->system.gradient);
        if (last_gain > 0) {
            const double left = -dot(count, s->last_step, s->system.gradient) / last_gain;
            relaxation =
                left < 1 ? vd_clamp(relaxation / (1 - left), MIN_RELAXATION, MAX_RELAXATION) : MAX_RELAXATION;
        }
        last_gain = gain;
        memcpy(s->last_step, s->step, (size_t)count * sizeof(double));
        const double motion = take_step(s, descent, relaxation, a);
        s->iterations++;
        if (motion < descent.tolerance || 0.5 * gain < SMALL_GAIN)
            return true;
    }
    return false;
}
