#include "fit/align/icp.h"

#include "base/checksum.h"
#include "solve/iteration.h"
#include "solve/levenberg_marquardt.h"

enum { MAX_DOF = RF_SIMILARITY_DOF };

/* Student's degrees of freedom. Fewer resist outliers better, and use the other points less well. */
static const double STUDENT_DOF = 3;
/* Sampling leaves some misfit even without noise: this variance, as a fraction of a sample's area. */
static const double SAMPLING_VARIANCE = 1e-6;
/* Rounding to FP32 leaves this variance, in normalised lengths. */
static const double ROUNDING_VARIANCE = 1e-14;

/* The subset is used only if it is under half of all pairs. */
enum { SUBSET_PAIRS = 1024 };

/* Relative to the mean curvature. The least keeps steps short where the surfaces nearly slide. */
static const double START_DAMPING = 1e-5, MIN_DAMPING = 1e-7;

/* A step is taken without a test of the loss if it is within one standard deviation, or too short for the
   FP32 samples to show, in normalised lengths. */
static const double UNTESTED_DECREMENT = 1, STEP_TOLERANCE = 1e-9;

/* New matches can undo a step for ever. So the fraction of each step that is taken is halved when the
   direction reverses, and such a cycle dies out. Otherwise it grows back to 1. */
static const double REVERSAL_FACTOR = 0.5, RECOVERY_FACTOR = 1.25;

/* A level has converged when the squared length of its step, in standard deviations, is under this, and sigma
   is within a factor of the residuals' own. The subset only has to come near. */
static const double DECREMENT_TOLERANCE[RF_ICP_LEVELS] = {[RF_ICP_ALL_PAIRS] = 0.05, [RF_ICP_SUBSET] = 4};
static const double SIGMA_TOLERANCE = 1.2;

/* After so many iterations, the reported progress is a half. */
static const double HALFWAY_ITERATIONS = 10;

rf_status rf_icp_create(const rf_context *context, const rf_align_options *options,
                        const rf_normalisation *normalisation, const rf_surface *moving,
                        const rf_surface *fixed, rf_icp *icp, rf_error *error) {
    *icp = (rf_icp){.options = options,
                    .normalisation = normalisation,
                    .dof = options->scale ? RF_SIMILARITY_DOF : RF_RIGID_DOF};
    rf_matcher_settings settings = {.moving = moving,
                                    .fixed = fixed,
                                    .radius = options->radius / normalisation->unit,
                                    .point_to_plane = options->method == RF_ALIGN_PLANE,
                                    .max_pairs = moving->count,
                                    .max_trials = 1};
    RF_TRY(rf_matcher_create(context, &settings, &icp->matchers[RF_ICP_ALL_PAIRS], error));
    settings.max_pairs = SUBSET_PAIRS;
    return rf_matcher_create(context, &settings, &icp->matchers[RF_ICP_SUBSET], error);
}

void rf_icp_destroy(rf_icp *icp) {
    for (int level = 0; level < RF_ICP_LEVELS; level++)
        rf_matcher_destroy(&icp->matchers[level]);
}

rf_icp_estimate rf_icp_start_far(const rf_icp *icp, rf_sim3 pose) {
    const rf_matcher *matcher = &icp->matchers[RF_ICP_ALL_PAIRS];
    return (rf_icp_estimate){.pose = pose, .sigma = vd_min(matcher->settings.radius, 1) / 2};
}

rf_icp_estimate rf_icp_start_near(const rf_icp *icp, rf_sim3 pose) {
    const rf_matcher *matcher = &icp->matchers[RF_ICP_ALL_PAIRS];
    return (rf_icp_estimate){.pose = pose,
                             .sigma = vd_min(matcher->settings.radius / 2, sqrt(matcher->kernel.across))};
}

double rf_icp_residual_sigma(const rf_icp *icp, const rf_pair_sums *sums) {
    const double variance = (STUDENT_DOF + 1) / STUDENT_DOF * sums->terms[RF_PAIR_SQUARES] /
                            vd_max(sums->terms[RF_PAIR_FOUND], 1);
    const double area = icp->matchers[RF_ICP_ALL_PAIRS].settings.fixed->area;
    return sqrt(variance + SAMPLING_VARIANCE * area + ROUNDING_VARIANCE);
}

rf_status rf_icp_report(rf_icp *icp, rf_icp_level level, const rf_icp_estimate *estimate, rf_error *error) {
    icp->iterations++;
    const double unit = icp->normalisation->unit;
    rf_iteration iteration = {.number = icp->iterations,
                              .level = level,
                              .loss = estimate->sums.terms[RF_PAIR_LOSS] * unit * unit,
                              .checksum = rf_checksum(0, estimate->sums.terms, sizeof estimate->sums.terms),
                              .progress =
                                  1 - HALFWAY_ITERATIONS / (HALFWAY_ITERATIONS + (double)icp->iterations)};
    rf_denormalise_pose(icp->normalisation, estimate->pose, iteration.pose);
    return rf_iteration_report(icp->options->on_iteration, icp->options->user, &iteration, error);
}

/* Student's t is Cauchy's loss, with a squared scale of its degrees of freedom times sigma squared. */
static rf_pair_sums evaluate(rf_matcher *matcher, rf_sim3 pose, double sigma, rf_matches matches) {
    rf_matcher_set_trial(matcher, 0, pose, STUDENT_DOF * sigma * sigma);
    rf_matcher_run(matcher, 1, matches);
    return matcher->sums[0];
}

void rf_icp_match(rf_icp *icp, rf_icp_estimate *estimate) {
    estimate->sums =
        evaluate(&icp->matchers[RF_ICP_ALL_PAIRS], estimate->pose, estimate->sigma, RF_FIND_MATCHES);
}

/* The solver of one level, and what it remembers from one set of matches to the next. */
typedef struct stepper {
    rf_lm solver;
    double gradient[MAX_DOF], hessian[MAX_DOF * MAX_DOF];
    double step[MAX_DOF];
    double work[RF_LM_WORK_DOUBLES(MAX_DOF)];
    double previous_step[MAX_DOF];
    double fraction; /* of a step that is taken */
} stepper;

static rf_lm_arrays arrays_of(const rf_icp *icp, stepper *state) {
    return (rf_lm_arrays){
        .equations = {.count = icp->dof, .gradient = state->gradient, .hessian = state->hessian},
        .step = state->step,
        .work = state->work};
}

/* Gives the sums at a pose to the solver. Returns whether it accepts that pose. */
static bool advance(const rf_icp *icp, stepper *state, rf_sim3 pose, const rf_pair_sums *sums) {
    double gradient[MAX_DOF], hessian[MAX_DOF * MAX_DOF];
    const double sigma = rf_icp_residual_sigma(icp, sums);
    const rf_lm_evaluation evaluation = {
        .loss = sums->terms[RF_PAIR_LOSS],
        .equations = {.count = icp->dof, .gradient = gradient, .hessian = hessian},
        .noise_variance = sigma * sigma};
    rf_pair_sums_unpack(sums, &evaluation.equations);
    rf_sliding_forbid(&icp->forbidden, pose, &evaluation.equations);
    const rf_lm_settings settings = {.max_step = RF_ALIGN_MAX_STEP,
                                     .step_tolerance = STEP_TOLERANCE,
                                     .decrement_tolerance = UNTESTED_DECREMENT};
    const rf_lm_arrays arrays = arrays_of(icp, state);
    return rf_lm_advance(&state->solver, &settings, &arrays, &evaluation);
}

static void shorten_after_reversal(const rf_icp *icp, stepper *state) {
    double along_previous = 0;
    for (int i = 0; i < icp->dof; i++)
        along_previous += state->previous_step[i] * state->step[i];
    memcpy(state->previous_step, state->step, sizeof state->step);
    if (along_previous < 0)
        state->fraction *= REVERSAL_FACTOR;
    else
        state->fraction = vd_min(state->fraction * RECOVERY_FACTOR, 1);
    const rf_lm_arrays arrays = arrays_of(icp, state);
    rf_lm_shorten_step(&state->solver, &arrays, state->fraction);
}

typedef struct taken_step {
    double length;
    double decrement; /* its squared length in standard deviations */
} taken_step;

/* Runs the solver with the estimate's matches, until it accepts a step or finds one too small to test. */
static taken_step take_step(const rf_icp *icp, rf_matcher *matcher, stepper *state,
                            rf_icp_estimate *estimate) {
    rf_lm *solver = &state->solver;
    /* New matches are a new loss. Only the damping carries over. */
    *solver = rf_lm_start(vd_max(solver->damping.value, MIN_DAMPING));
    advance(icp, state, estimate->pose, &estimate->sums);
    const double full_decrement = 2 * solver->step.predicted_decrease / solver->noise_variance;
    shorten_after_reversal(icp, state);
    taken_step taken = {.length = solver->step.length,
                        .decrement = state->fraction * state->fraction * full_decrement};
    rf_sim3 trial = rf_similarity_step(estimate->pose, state->step);
    while (solver->status != RF_LM_CONVERGED) {
        const rf_pair_sums at_trial = evaluate(matcher, trial, estimate->sigma, RF_KEEP_MATCHES);
        if (advance(icp, state, trial, &at_trial))
            break;
        taken = (taken_step){.length = solver->step.length,
                             .decrement = 2 * solver->step.predicted_decrease / solver->noise_variance};
        trial = rf_similarity_step(estimate->pose, state->step);
    }
    estimate->pose = trial;
    return taken;
}

static rf_status run_level(rf_icp *icp, rf_icp_level level, int64_t last_iteration, rf_icp_estimate *estimate,
                           rf_error *error) {
    rf_matcher *matcher = &icp->matchers[level];
    stepper state = {.solver = rf_lm_start(START_DAMPING), .fraction = 1};
    estimate->converged = false;
    while (icp->iterations < last_iteration && !estimate->converged) {
        estimate->sums = evaluate(matcher, estimate->pose, estimate->sigma, RF_FIND_MATCHES);
        RF_TRY(rf_icp_report(icp, level, estimate, error));
        if (estimate->sums.terms[RF_PAIR_FOUND] == 0)
            return RF_OK;
        const taken_step taken = take_step(icp, matcher, &state, estimate);
        const double residual_sigma = rf_icp_residual_sigma(icp, &estimate->sums);
        estimate->converged = taken.decrement < DECREMENT_TOLERANCE[level] &&
                              estimate->sigma < SIGMA_TOLERANCE * residual_sigma;
        /* Far pairs keep their weight while the pose still moves. */
        estimate->sigma = vd_max(residual_sigma, vd_min(estimate->sigma, taken.length));
    }
    return RF_OK;
}

rf_status rf_icp_run(rf_icp *icp, rf_icp_estimate *estimate, rf_error *error) {
    const int64_t first = icp->iterations;
    const int64_t allowed = rf_min(icp->options->max_iterations, INT32_MAX);
    if (icp->matchers[RF_ICP_ALL_PAIRS].pair_count > 2L * SUBSET_PAIRS)
        RF_TRY(run_level(icp, RF_ICP_SUBSET, first + allowed / 2, estimate, error));
    RF_TRY(run_level(icp, RF_ICP_ALL_PAIRS, first + allowed, estimate, error));
    rf_icp_match(icp, estimate);
    return RF_OK;
}
