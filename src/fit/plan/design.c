/* Adds the best view in turn, exchanges views while that helps, and balances their photons. */
#include "fit/plan/design.h"

#include "numeric/cholesky.h"
#include "numeric/vec3.h"

#include <string.h>

enum { POSE = 6 };
/* Both searches have nearly always settled long before. */
enum { MAX_EXCHANGE_ROUNDS = 8, BALANCING_STEPS = 200 };
/* A view that is left with less than this share of the photons is not worth taking. */
static const double MIN_SHARE = 0.01;

/* A target moves by the shift, plus the turn crossed with its lever. */
void rf_add_target(const double lever[3], double weight, double targets[RF_POSE_MATRIX]) {
    static const double axes[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    v3 moves[POSE];
    for (int n = 0; n < 3; n++) {
        moves[n] = v3_set(axes[n]);
        moves[3 + n] = v3_cross(moves[n], v3_set(lever));
    }
    for (int i = 0; i < RF_POSE_MATRIX; i++)
        targets[i] += weight * v3_dot(moves[i / POSE], moves[i % POSE]);
}

void rf_invert_pose_matrix(const double matrix[RF_POSE_MATRIX], double inverse[RF_POSE_MATRIX]) {
    double factor[RF_POSE_MATRIX], diagonal[POSE];
    memcpy(factor, matrix, sizeof factor);
    for (long i = 0; i < POSE; i++)
        diagonal[i] = matrix[i * (POSE + 1)];
    (void)rf_cholesky(factor, POSE, POSE, diagonal);
    memset(inverse, 0, sizeof factor);
    for (long row = 0; row < POSE; row++) {
        inverse[row * (POSE + 1)] = 1;
        rf_cholesky_solve(factor, POSE, POSE, inverse + row * POSE);
        for (long column = 0; column < row; column++)
            inverse[row * POSE + column] = inverse[column * POSE + row];
    }
}

static void information_of(const rf_design_problem *problem, const rf_design *design,
                           double information[RF_POSE_MATRIX]) {
    memcpy(information, problem->known, sizeof problem->known);
    for (int n = 0; n < design->count; n++)
        for (int i = 0; i < RF_POSE_MATRIX; i++)
            information[i] +=
                design->photons[n] * problem->informations[design->views[n] * RF_POSE_MATRIX + i];
}

void rf_design_covariance(const rf_design_problem *problem, const rf_design *design,
                          double covariance[RF_POSE_MATRIX]) {
    double information[RF_POSE_MATRIX];
    information_of(problem, design, information);
    rf_invert_pose_matrix(information, covariance);
}

/* Of a product of symmetric matrices. */
static double trace_of_product(const double *a, const double *b) {
    double sum = 0;
    for (int i = 0; i < RF_POSE_MATRIX; i++)
        sum += a[i] * b[i];
    return sum;
}

double rf_target_error(const double targets[RF_POSE_MATRIX], const double covariance[RF_POSE_MATRIX]) {
    return sqrt(fabs(trace_of_product(targets, covariance)));
}

double rf_design_error(const rf_design_problem *problem, const rf_design *design) {
    double covariance[RF_POSE_MATRIX];
    rf_design_covariance(problem, design, covariance);
    return rf_target_error(problem->targets, covariance);
}

/* Puts the best candidate in one place of the design, and returns whether that has changed it. A view may
   take several places, and so more photons. */
static bool fill_place(const rf_design_problem *problem, rf_design *design, int place) {
    rf_design_problem rest = *problem;
    rf_design others = *design;
    others.photons[place] = 0;
    information_of(problem, &others, rest.known);
    rf_design one = {.count = 1, .views = {design->views[place]}, .photons = {design->photons[place]}};
    const int64_t before = design->views[place];
    double least = rf_design_error(&rest, &one);
    for (one.views[0] = 0; one.views[0] < problem->candidates; one.views[0]++) {
        const double error = rf_design_error(&rest, &one);
        if (error < least) {
            least = error;
            design->views[place] = one.views[0];
        }
    }
    return design->views[place] != before;
}

static void multiply(const double *a, const double *b, double *product) {
    for (int i = 0; i < RF_POSE_MATRIX; i++) {
        product[i] = 0;
        for (int k = 0; k < POSE; k++)
            product[i] += a[i / POSE * POSE + k] * b[k * POSE + i % POSE];
    }
}

static void spend_all_photons(const rf_design_problem *problem, rf_design *design) {
    double sum = 0;
    for (int n = 0; n < design->count; n++)
        sum += design->photons[n];
    for (int n = 0; n < design->count; n++)
        design->photons[n] = problem->photons * (design->photons[n] / sum);
}

/* The multiplicative algorithm: each share grows with the root of what one more photon there would gain. */
static void balance_photons(const rf_design_problem *problem, rf_design *design) {
    for (int step = 0; step < BALANCING_STEPS; step++) {
        double covariance[RF_POSE_MATRIX], half[RF_POSE_MATRIX], sensitivity[RF_POSE_MATRIX];
        rf_design_covariance(problem, design, covariance);
        multiply(covariance, problem->targets, half);
        multiply(half, covariance, sensitivity);
        rf_design next = *design;
        for (int n = 0; n < design->count; n++)
            next.photons[n] *= sqrt(fabs(
                trace_of_product(sensitivity, problem->informations + design->views[n] * RF_POSE_MATRIX)));
        spend_all_photons(problem, &next);
        if (!(rf_design_error(problem, &next) < rf_design_error(problem, design)))
            return;
        *design = next;
    }
}

/* Sorts the views, joins equal ones, and drops those with next to no photons. */
static rf_design tidy(const rf_design_problem *problem, const rf_design *design) {
    rf_design tidied = {0};
    for (int64_t view = 0; view < problem->candidates; view++) {
        double photons = 0;
        for (int n = 0; n < design->count; n++)
            photons += design->views[n] == view ? design->photons[n] : 0;
        if (photons < MIN_SHARE * problem->photons)
            continue;
        tidied.views[tidied.count] = view;
        tidied.photons[tidied.count++] = photons;
    }
    spend_all_photons(problem, &tidied);
    return tidied;
}

rf_design rf_choose_design(const rf_design_problem *problem) {
    rf_design design = {0};
    while (design.count < problem->max_views) {
        design.photons[design.count++] = problem->photons / problem->max_views;
        (void)fill_place(problem, &design, design.count - 1);
    }
    bool has_changed = true;
    for (int round = 0; has_changed && round < MAX_EXCHANGE_ROUNDS; round++) {
        has_changed = false;
        for (int place = 0; place < design.count; place++)
            has_changed = fill_place(problem, &design, place) || has_changed;
    }
    balance_photons(problem, &design);
    return tidy(problem, &design);
}
