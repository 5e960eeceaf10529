#include "fit/register/view_fit.h"

#include "solve/covariance.h"

enum { POSE = RF_POSE_PARAMETERS };

/* The degree of the scatter in RF_TERMS_TEST. */
enum { TESTED_DEGREE = 2 };
/* More terms are needed if they lower chi-squared by this many of its standard deviations beyond their count.
   Noise alone does so in about 1 view of 200. */
static const double SIGNIFICANT_SIGMAS = 4;

/* The test is linear, so it is put off while the pose is still far from its minimum, at most this often. */
enum { MAX_TESTS = 4 };

/* No beam passes a greater optical depth, so such a volume has arbitrary units. */
static const double MAX_PHYSICAL_DEPTH = 100;
/* A step changes the scale by at most this fraction, as the image is not linear in it. */
static const double MAX_SCALE_STEP = 0.5;

/* The priors' standard deviations. They are far wider than any detector needs, and matter only where the
   images say nothing. That of the curve's second differences is the range of the image's values. */
static const double BLUR_SIGMA = 4, SHADING_SIGMA = 0.5;
/* Two coefficients that would turn the curve back are tied by a spring, this much stiffer than the data. */
static const double TIE_STIFFNESS = 100;

static bool is_fitted(const rf_view_fitter *fitter, const rf_view_fit *fit, rf_view_terms terms,
                      int parameter) {
    /* A curve holds a scale, a gain and a constant of its own. */
    const bool has_curve = rf_view_has_curve(&fit->model);
    if (parameter == RF_VIEW_SCALE)
        return terms >= RF_TERMS_SCALE && !has_curve;
    if (parameter == RF_VIEW_GAIN || parameter == RF_VIEW_SCATTER)
        return terms >= RF_TERMS_TEST && !has_curve;
    if (parameter < RF_VIEW_SHARPNESS)
        return terms >= RF_TERMS_BLUR;
    if (parameter < RF_VIEW_CURVE)
        return terms == RF_TERMS_ALL;
    if (parameter < RF_VIEW_SCATTER)
        return has_curve;
    if (terms == RF_TERMS_TEST)
        return parameter - RF_VIEW_SCATTER < RF_FIELD_TERMS(TESTED_DEGREE);
    return terms == RF_TERMS_ALL && fitter->scatter;
}

/* Adds weight / 2 times the square of a combination of consecutive unknowns, from `first` on. */
static void add_penalty(const rf_view_equations *view, const rf_view_model *model, int first, int count,
                        const double *combination, double weight) {
    double value = 0;
    for (int k = 0; k < count; k++)
        value += combination[k] * model->values[view->unknowns[first + k]];
    for (long row = 0; row < count; row++) {
        view->gradient[first + row] += weight * combination[row] * value;
        for (long column = 0; column < count; column++)
            view->hessian[(first + row) * view->count + first + column] +=
                weight * (combination[row] * combination[column]);
    }
}

static void add_priors(const rf_view_fitter *fitter, const rf_view_model *model) {
    static const double itself[] = {1}, second_difference[] = {1, -2, 1};
    const rf_view_equations *view = &fitter->equations;
    const double range = fitter->images.value_range;
    for (int k = 0; k < view->count; k++) {
        const int parameter = view->unknowns[k];
        if (parameter >= RF_VIEW_BLUR && parameter < RF_VIEW_CURVE)
            add_penalty(view, model, k, 1, itself, 1 / (BLUR_SIGMA * BLUR_SIGMA));
        else if (parameter >= RF_VIEW_CURVE && parameter + 2 < RF_VIEW_SCATTER && range > 0)
            add_penalty(view, model, k, RF_COUNT(second_difference), second_difference, 1 / (range * range));
        else if (parameter >= RF_VIEW_SHADING && parameter < RF_VIEW_POSE)
            add_penalty(view, model, k, 1, itself, 1 / (SHADING_SIGMA * SHADING_SIGMA));
    }
}

static void weigh_and_sum(rf_view_fitter *fitter, const rf_view_fit *fit, rf_view_terms terms, bool whitens,
                          bool with_pose) {
    /* Poisson counts that follow the plain model cannot vary less than it says. */
    const bool poisson = terms < RF_TERMS_ALL && fitter->images.problem->pyramid.settings.loss == RF_POISSON;
    rf_view_images_weigh(
        &fitter->images,
        (rf_weighting){.whitens = whitens, .local = fitter->robust, .min_dispersion = poisson ? 1 : 0});
    rf_view_equations *equations = &fitter->equations;
    equations->count = 0;
    for (int parameter = 0; parameter < RF_VIEW_UNKNOWNS; parameter++)
        if (parameter < RF_VIEW_POSE ? is_fitted(fitter, fit, terms, parameter) : with_pose)
            equations->unknowns[equations->count++] = parameter;
    rf_view_equations_sum(equations, &fitter->images, &fit->model);
    add_priors(fitter, &fit->model);
}

/* Eliminates the first `count` unknowns, and fits those that the terms have. Returns the decrease of the
 * loss.
 */
static double eliminate(const rf_view_fitter *fitter, const rf_view_fit *fit, rf_view_terms terms,
                        const rf_normal_equations *equations, int count) {
    bool is_free[RF_VIEW_UNKNOWNS];
    for (int k = 0; k < count; k++) {
        const int parameter = fitter->equations.unknowns[k];
        is_free[k] = parameter >= RF_VIEW_POSE || is_fitted(fitter, fit, terms, parameter);
    }
    double work[RF_VIEW_UNKNOWNS];
    return rf_normal_equations_eliminate(equations, count, is_free, work);
}

/* Newton's step for the eliminated unknowns, from a right side that the elimination has reduced. */
static void back_substitute(const rf_normal_equations *equations, int eliminated, const double *right,
                            long stride, double *step) {
    for (long k = eliminated - 1; k >= 0; k--) {
        const double *row = equations->hessian + k * equations->count;
        double sum = right[k * stride];
        for (long j = k + 1; j < eliminated; j++)
            sum += row[j] * step[j];
        step[k] = -sum / row[k];
    }
}

/* In the work space, which the next sum or copy overwrites. */
static rf_normal_equations copy_of(const rf_view_equations *view) {
    const rf_normal_equations equations = rf_view_normal_equations(view);
    const rf_normal_equations copy = {
        .count = view->count, .gradient = view->work, .hessian = view->work + view->count};
    rf_normal_equations_copy(&copy, &equations);
    return copy;
}

/* The model's parameters after Newton's step, with the pose held. */
static void solve_model(const rf_view_fitter *fitter, const rf_view_fit *fit,
                        double values[RF_VIEW_PARAMETERS]) {
    const rf_view_equations *view = &fitter->equations;
    int count = 0;
    while (count < view->count && view->unknowns[count] < RF_VIEW_POSE)
        count++;
    const rf_normal_equations copy = copy_of(view);
    (void)eliminate(fitter, fit, RF_TERMS_ALL, &copy, count);
    double step[RF_VIEW_UNKNOWNS];
    back_substitute(&copy, count, copy.gradient, 1, step);
    memcpy(values, fit->model.values, sizeof fit->model.values);
    for (int k = 0; k < count; k++)
        values[view->unknowns[k]] += step[k];
}

/* Fitting all terms. */

/* The curve rises or falls as its well determined part does. Ties are added until no step turns it back, as
   in the asymmetric penalty of Eilers, Journal of Chemometrics 19, 2005. */
static void keep_curve_monotone(const rf_view_fitter *fitter, const rf_view_fit *fit) {
    enum { PAIRS = RF_CURVE_TERMS - 1 };
    static const double difference[] = {-1, 1};
    const rf_view_equations *view = &fitter->equations;
    int first = 0;
    while (view->unknowns[first] != RF_VIEW_CURVE)
        first++;
    double information[RF_CURVE_TERMS];
    for (long k = 0; k < RF_CURVE_TERMS; k++)
        information[k] = view->hessian[(first + k) * (view->count + 1)];
    double values[RF_VIEW_PARAMETERS];
    const double *curve = values + RF_VIEW_CURVE;
    solve_model(fitter, fit, values);
    double trend = 0;
    for (int k = 0; k < PAIRS; k++)
        trend += vd_min(information[k], information[k + 1]) * (curve[k + 1] - curve[k]);

    bool tied[PAIRS] = {0};
    for (;;) {
        int worst = -1;
        double most = 0;
        for (int k = 0; k < PAIRS; k++) {
            const double reversal = copysign(1, trend) * (curve[k] - curve[k + 1]);
            if (!tied[k] && reversal > most) {
                worst = k;
                most = reversal;
            }
        }
        if (worst < 0)
            return;
        tied[worst] = true;
        add_penalty(view, &fit->model, first + worst, RF_COUNT(difference), difference,
                    TIE_STIFFNESS * (information[worst] + information[worst + 1]));
        solve_model(fitter, fit, values);
    }
}

static void sum_equations(rf_view_fitter *fitter, const rf_view_fit *fit, bool whitens, bool with_pose) {
    rf_view_images_expect(
        &fitter->images, &fit->model,
        (rf_wanted_planes){.by_pose = with_pose, .by_sharpness = fit->terms == RF_TERMS_ALL});
    weigh_and_sum(fitter, fit, fit->terms, whitens, with_pose);
    if (rf_view_has_curve(&fit->model))
        keep_curve_monotone(fitter, fit);
}

static void move_model(rf_view_model *model, const double values[RF_VIEW_PARAMETERS]) {
    const double scale = model->values[RF_VIEW_SCALE];
    memcpy(model->values, values, sizeof model->values);
    model->values[RF_VIEW_SCALE] =
        vd_clamp(values[RF_VIEW_SCALE], (1 - MAX_SCALE_STEP) * scale, (1 + MAX_SCALE_STEP) * scale);
}

/* The image is linear in the curve, the gain and the scatter, so one step from zeros fits them. The residuals
   are then the image itself, which weights each pixel by its own level. A second step has true weights. */
static void start_all_terms(rf_view_fitter *fitter, rf_view_fit *fit) {
    rf_view_model *model = &fit->model;
    const rf_curve_knots knots = rf_curve_knots_for(rf_plane(&fitter->images, RF_PLANE_DEPTH),
                                                    rf_window_pixels(fitter->images.window));
    fit->terms = RF_TERMS_ALL;
    fit->tests_left = 0;
    memset(model->values, 0, sizeof model->values);
    model->values[RF_VIEW_SCALE] = 1;
    if (fitter->response)
        model->knots = knots;
    else if (knots.last > MAX_PHYSICAL_DEPTH)
        model->values[RF_VIEW_SCALE] = 1 / knots.knee;
    for (int step = 0; step < 2; step++) {
        sum_equations(fitter, fit, step > 0, false);
        double values[RF_VIEW_PARAMETERS];
        solve_model(fitter, fit, values);
        move_model(model, values);
    }
}

/* Choosing the terms. */

typedef struct nested_fit {
    double chi_squared_decrease;
    int count; /* of the parameters that were determined */
} nested_fit;

static nested_fit fit_with(const rf_view_fitter *fitter, const rf_view_fit *fit, rf_view_terms terms) {
    const rf_normal_equations copy = copy_of(&fitter->equations);
    nested_fit result = {.chi_squared_decrease = 2 * eliminate(fitter, fit, terms, &copy, copy.count)};
    for (long k = 0; k < copy.count; k++)
        result.count += isfinite(copy.hessian[k * copy.count + k]) != 0;
    return result;
}

static bool explains_more(nested_fit larger, nested_fit smaller) {
    const double added = (double)rf_max(larger.count - smaller.count, 1);
    return larger.chi_squared_decrease - smaller.chi_squared_decrease >
           added + SIGNIFICANT_SIGMAS * sqrt(2 * added);
}

/* Sets the terms. Returns false if the plain model will not do. */
static bool test_plain_model(rf_view_fitter *fitter, rf_view_fit *fit) {
    rf_view_images_expect(&fitter->images, &fit->model, (rf_wanted_planes){.by_pose = true});
    weigh_and_sum(fitter, fit, RF_TERMS_TEST, false, true);
    const nested_fit with_more = fit_with(fitter, fit, RF_TERMS_TEST);
    const nested_fit with_blur = fit_with(fitter, fit, RF_TERMS_BLUR);
    const bool blurred =
        rf_view_has_blur(&fit->model) || explains_more(with_blur, fit_with(fitter, fit, RF_TERMS_SCALE));
    fit->terms = blurred ? RF_TERMS_BLUR : RF_TERMS_SCALE;
    if (!explains_more(with_more, with_blur)) {
        fit->tests_left = 0;
        return true;
    }
    const bool far_from_minimum = 2 * with_blur.chi_squared_decrease > with_more.chi_squared_decrease;
    return --fit->tests_left > 0 && far_from_minimum;
}

void rf_view_fit_continue(rf_view_fitter *fitter, rf_view_fit *fit) {
    if (fit->tests_left > 0) {
        if (test_plain_model(fitter, fit))
            return;
        start_all_terms(fitter, fit);
    }
    sum_equations(fitter, fit, fit->terms == RF_TERMS_ALL, true);
}

void rf_view_fit_start(rf_view_fitter *fitter, rf_view_fit *fit, rf_view_terms terms) {
    fit->terms = terms;
    fit->tests_left = terms == RF_TERMS_TEST ? MAX_TESTS : 0;
    if (terms == RF_TERMS_ALL)
        start_all_terms(fitter, fit);
    rf_view_fit_continue(fitter, fit);
}

/* Eliminating the model. */

static void keep_steps(const rf_view_equations *view, rf_view_fit *fit) {
    const rf_normal_equations equations = rf_view_normal_equations(view);
    const int eliminated = equations.count - POSE;
    memset(fit->step, 0, sizeof fit->step);
    memset(fit->step_by_pose, 0, sizeof fit->step_by_pose);
    double step[RF_VIEW_UNKNOWNS];
    back_substitute(&equations, eliminated, equations.gradient, 1, step);
    for (int k = 0; k < eliminated; k++)
        fit->step[view->unknowns[k]] = step[k];
    for (int n = 0; n < POSE; n++) {
        back_substitute(&equations, eliminated, equations.hessian + eliminated + n, equations.count, step);
        for (int k = 0; k < eliminated; k++)
            fit->step_by_pose[view->unknowns[k]][n] = step[k];
    }
}

/* With H = L D L', the diagonal of its inverse sums the squares of a column of L^-1 over D. */
static void keep_variances(const rf_view_equations *view, rf_view_fit *fit) {
    const rf_normal_equations equations = rf_view_normal_equations(view);
    const int eliminated = equations.count - POSE;
    memset(fit->variance, 0, sizeof fit->variance);
    for (int k = 0; k < eliminated; k++) {
        double column[RF_VIEW_UNKNOWNS] = {0};
        column[k] = 1;
        rf_normal_equations_reduce_gradient(&equations, eliminated, column);
        for (long j = k; j < eliminated; j++)
            fit->variance[view->unknowns[k]] +=
                column[j] * column[j] / equations.hessian[j * equations.count + j];
    }
}

void rf_view_fit_eliminate(rf_view_fitter *fitter, rf_view_fit *fit, const rf_normal_equations *pose,
                           double *gradient_scatter) {
    const rf_view_equations *view = &fitter->equations;
    const rf_normal_equations equations = rf_view_normal_equations(view);
    const int eliminated = equations.count - POSE;
    (void)eliminate(fitter, fit, fit->terms, &equations, eliminated);
    for (long row = 0; row < POSE; row++) {
        pose->gradient[row] += equations.gradient[eliminated + row];
        for (long column = 0; column < POSE; column++)
            pose->hessian[row * POSE + column] +=
                equations.hessian[(eliminated + row) * equations.count + eliminated + column];
    }
    for (int64_t block = 0; block < view->block_count; block++) {
        double gradient[RF_VIEW_UNKNOWNS];
        rf_view_block_gradient(view, block, gradient);
        rf_normal_equations_reduce_gradient(&equations, eliminated, gradient);
        rf_outer_product_add(POSE, gradient + eliminated, 1, gradient_scatter);
    }
    keep_steps(view, fit);
    keep_variances(view, fit);
}

void rf_view_fit_step(rf_view_fit *fit, const double pose_step[POSE]) {
    double values[RF_VIEW_PARAMETERS];
    for (int k = 0; k < RF_VIEW_PARAMETERS; k++) {
        values[k] = fit->model.values[k] + fit->step[k];
        for (int n = 0; n < POSE; n++)
            values[k] += fit->step_by_pose[k][n] * pose_step[n];
    }
    memcpy(fit->values_before, fit->model.values, sizeof values);
    move_model(&fit->model, values);
}

void rf_view_fit_retreat(rf_view_fit *fit) {
    for (int k = 0; k < RF_VIEW_PARAMETERS; k++)
        fit->model.values[k] = 0.5 * (fit->model.values[k] + fit->values_before[k]);
}

void rf_view_fit_set_sigmas(rf_view_fit *fit, const double *pose_covariance) {
    for (int k = 0; k < RF_VIEW_PARAMETERS; k++) {
        const double *by_pose = fit->step_by_pose[k];
        const double variance = fit->variance[k] + rf_quadratic_form(POSE, pose_covariance, by_pose, by_pose);
        fit->model.sigmas[k] = sqrt(vd_max(variance, 0));
    }
}
