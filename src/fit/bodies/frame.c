#include "fit/bodies/frame.h"

#include "fit/bodies/search.h"
#include "fit/bodies/verdict.h"

#include <fenv.h>

/* A body that is followed starts so many levels above the finest. */
enum { FOLLOWING_LEVELS = 2, FOLLOWING_STEPS = 8, FINAL_STEPS = 40 };
/* In pixels. */
static const double FOLLOWING_TOLERANCE = 0.15, FINAL_TOLERANCE = 0.01;
/* A velocity is carried on over at most so many frames. */
enum { MAX_EXTRAPOLATION = 4 };
/* A body is looked for again if its mismatch has risen by this since the frame before. */
static const double SUSPICIOUS_RISE = 0.15;
/* The range of that search, in radians and in radii: at first, for each frame that was lost, and at most. */
static const double FIRST_RANGE = 0.3, RANGE_A_FRAME = 0.15, MAX_RANGE = 0.9;
/* Two poses that fit a first frame alike are both followed through up to so many frames. */
enum { LOOK_AHEAD = 30 };
/* The variance of a typical detector's blur, in squared pixels of the finest level. */
static const double FIRST_BLUR = 0.3;

typedef struct frame_fit {
    rf_tracker *tracker;
    int64_t frame;
    rf_body_fit *fits;
    rf_arrangement arrangement;
    int64_t last_found[RF_MAX_BODIES]; /* the frame, or -1 */
    rf_se3 predicted[RF_MAX_BODIES];
    rf_body_set searched;
    rf_body_rival rivals[RF_MAX_BODIES];
    bool has_settled;
} frame_fit;

static rf_status load_frame(rf_tracker *t, int64_t frame, rf_error *error) {
    const bool cancelled = t->options->read_frame(t->options->user, frame, t->problem.images) != 0;
    fesetenv(FE_DFL_ENV);
    if (cancelled)
        return RF_FAIL(error, RF_CANCELLED, "stopped at frame %lld", (long long)frame);
    const rf_geometry views = rf_tracker_views(t, frame);
    rf_bodies_problem_start_frame(&t->problem, frame, &views);
    return RF_OK;
}

/* Prediction. */

static int64_t found_before(const rf_tracker *t, int body, int64_t frame) {
    while (--frame >= 0 && !rf_body_is_found(rf_tracker_fits(t, frame)[body].stop)) {
    }
    return frame;
}

/* Goes on from `last` by so many times the step that led there. */
static rf_se3 extrapolate(rf_se3 earlier, rf_se3 last, double times) {
    double step[RF_POSE_PARAMETERS];
    rf_placement_difference(earlier, last, step);
    for (int i = 0; i < RF_POSE_PARAMETERS; i++)
        step[i] *= times;
    return rf_placement_step(last, step);
}

static void predict_body(frame_fit *f, int body) {
    const rf_tracker *t = f->tracker;
    rf_body_state *state = &f->arrangement.bodies[body];
    *state = (rf_body_state){.placement = t->starts[body].placements[0],
                             .opacity = rf_expected_opacity(&t->models[body])};
    const int64_t last = f->last_found[body] = found_before(t, body, f->frame);
    const bool is_free = t->problem.free & rf_body_bit(body);
    if (!is_free || (last >= 0 && last == f->frame - 1))
        f->arrangement.present |= rf_body_bit(body);
    if (last >= 0)
        state->opacity = rf_tracker_fits(t, last)[body].opacity;
    if (last >= 0 && is_free) {
        const rf_body_fit *fit = &rf_tracker_fits(t, last)[body];
        const int64_t earlier = found_before(t, body, last);
        state->placement = rf_fit_placement(fit);
        /* A free direction has wandered, and has no velocity. */
        if (earlier >= 0 && fit->stop != RF_UNDETERMINED)
            state->placement =
                extrapolate(rf_fit_placement(&rf_tracker_fits(t, earlier)[body]), state->placement,
                            (double)rf_min(f->frame - last, MAX_EXTRAPOLATION) / (double)(last - earlier));
    }
    f->predicted[body] = state->placement;
}

static double squared_bin(const rf_bodies_problem *p) {
    return (double)(1L << 2 * p->finest);
}

static void predict(frame_fit *f) {
    const rf_tracker *t = f->tracker;
    f->arrangement = (rf_arrangement){.blur = FIRST_BLUR, .polarity = (double)t->options->polarity};
    int64_t latest = -1;
    for (int b = 0; b < t->problem.count; b++) {
        predict_body(f, b);
        if (t->problem.free & rf_body_bit(b))
            latest = rf_max(latest, f->last_found[b]);
    }
    if (latest < 0)
        return;
    const rf_body_fit *fit = rf_tracker_fits(t, latest);
    f->arrangement.blur = vd_clamp(fit->blur / squared_bin(&t->problem), RF_MIN_BLUR, RF_MAX_BLUR);
    f->arrangement.polarity = (double)fit->polarity;
}

/* Fitting. */

static void come_near(rf_body_solver *solver, rf_arrangement *a) {
    const rf_bodies_problem *p = solver->comparer.problem;
    for (int level = (int)rf_min(p->finest + FOLLOWING_LEVELS, p->coarsest); level > p->finest; level--) {
        (void)rf_descend(solver, a,
                         (rf_descent){.level = level,
                                      .free = a->present & p->free,
                                      .holds_opacity = true,
                                      .max_steps = FOLLOWING_STEPS,
                                      .tolerance = FOLLOWING_TOLERANCE},
                         NULL);
    }
}

static bool settle(rf_body_solver *solver, rf_arrangement *a, rf_arrangement *compared) {
    const rf_descent descent = {.level = solver->comparer.problem->finest,
                                .free = a->present,
                                .max_steps = FINAL_STEPS,
                                .tolerance = FINAL_TOLERANCE};
    return rf_descend(solver, a, descent, compared);
}

/* The covariance and the verdict are those before the last step, whose layers are still there. */
static void settle_and_judge(frame_fit *f) {
    rf_tracker *t = f->tracker;
    rf_arrangement compared;
    f->has_settled = settle(&t->solver, &f->arrangement, &compared);
    const rf_comparison_call call = {
        .arrangement = &compared, .level = t->problem.finest, .free = compared.present};
    rf_body_covariance_measure(&t->covariance, &t->solver, call, t->options->geometry_sigma);
    for (int b = 0; b < t->problem.count; b++)
        f->fits[b].loss = -t->solver.comparer.evidence.total;
    rf_judge_bodies(&t->solver.comparer, &compared, f->fits);
}

static bool is_doubtful(const frame_fit *f, int body) {
    if (!(f->tracker->problem.free & rf_body_bit(body)))
        return false;
    if (!(f->arrangement.present & rf_body_bit(body)) || f->fits[body].stop != RF_CONVERGED)
        return true;
    const rf_body_fit *before = &rf_tracker_fits(f->tracker, f->last_found[body])[body];
    return f->fits[body].unexplained > before->unexplained + SUSPICIOUS_RISE;
}

/* With no polarity yet, it tries the other one too unless the first fits well. */
static void search_with(frame_fit *f, rf_body_search search) {
    rf_body_solver *solver = &f->tracker->solver;
    if (f->arrangement.polarity != 0) {
        (void)rf_search_body(solver, search, &f->arrangement, &f->rivals[search.body]);
        return;
    }
    rf_arrangement inverted = f->arrangement;
    rf_body_rival inverted_rival;
    f->arrangement.polarity = 1;
    inverted.polarity = -1;
    const rf_body_finding found = rf_search_body(solver, search, &f->arrangement, &f->rivals[search.body]);
    if (found.unexplained > RF_DOUBTFUL_MISMATCH &&
        rf_search_body(solver, search, &inverted, &inverted_rival).evidence > found.evidence) {
        f->arrangement = inverted;
        f->rivals[search.body] = inverted_rival;
    }
}

static void search_for(frame_fit *f, int body) {
    const rf_tracker *t = f->tracker;
    const rf_body_model *model = &t->models[body];
    const int64_t last = f->last_found[body];
    f->searched |= rf_body_bit(body);
    if (last < 0) {
        search_with(f, (rf_body_search){.body = body,
                                        .starts = t->starts[body].placements,
                                        .start_count = t->starts[body].count,
                                        .turn = model->given->search_turn,
                                        .shift = model->given->search_shift});
        return;
    }
    const rf_body_fit *fit = &rf_tracker_fits(t, last)[body];
    const rf_se3 starts[] = {f->predicted[body], rf_fit_placement(fit)};
    const double range = vd_min(FIRST_RANGE + RANGE_A_FRAME * (double)(f->frame - last), MAX_RANGE);
    f->arrangement.bodies[body].opacity = fit->opacity;
    search_with(f, (rf_body_search){.body = body,
                                    .starts = starts,
                                    .start_count =
                                        rf_placements_differ(&t->problem, body, starts[0], starts[1]) ? 2 : 1,
                                    .turn = range,
                                    .shift = range * model->radius});
    f->rivals[body].is_tied = false; /* the one nearer to the prediction has been taken */
}

/* The largest come first, as they are the easiest to find, and then explain their part of the images. */
static void search_doubtful(frame_fit *f) {
    const rf_tracker *t = f->tracker;
    rf_body_set waiting = 0;
    for (int b = 0; b < t->problem.count; b++)
        if (is_doubtful(f, b))
            waiting |= rf_body_bit(b);
    f->arrangement.present &= ~waiting;
    while (waiting) {
        int largest = -1;
        for (int b = 0; b < t->problem.count; b++)
            if (waiting & rf_body_bit(b) && (largest < 0 || t->models[b].radius > t->models[largest].radius))
                largest = b;
        search_for(f, largest);
        waiting &= ~rf_body_bit(largest);
    }
}

/* Follows both of a body's poses into the next frames, until one has clearly fitted them better. */
static rf_status break_tie(frame_fit *f, int body, rf_error *error) {
    rf_tracker *t = f->tracker;
    rf_arrangement tracks[2] = {f->arrangement, f->arrangement};
    tracks[1].bodies[body] = f->rivals[body].state;
    rf_lead lead = {0};
    const int64_t end = rf_min(f->frame + LOOK_AHEAD, t->options->frames);
    for (int64_t frame = f->frame + 1; frame < end && !rf_lead_is_clear(lead); frame++) {
        RF_TRY(load_frame(t, frame, error));
        rf_evidence evidence[2];
        for (int i = 0; i < 2; i++) {
            come_near(&t->solver, &tracks[i]);
            (void)settle(&t->solver, &tracks[i], NULL);
            evidence[i] = t->solver.comparer.evidence;
        }
        if (!rf_placements_differ(&t->problem, body, tracks[0].bodies[body].placement,
                                  tracks[1].bodies[body].placement))
            break;
        rf_lead_add(&lead, &evidence[0], &evidence[1]);
    }
    f->rivals[body].is_tied = !rf_lead_is_clear(lead);
    if (rf_lead_is_clear(lead) && lead.sum < 0) {
        const rf_body_state better = f->rivals[body].state;
        f->rivals[body].state = f->arrangement.bodies[body];
        f->arrangement.bodies[body] = better;
    }
    return end > f->frame + 1 ? load_frame(t, f->frame, error) : RF_OK;
}

/* Results. */

static void copy_covariance(const frame_fit *f) {
    const rf_tracker *t = f->tracker;
    const int64_t side = (int64_t)RF_POSE_PARAMETERS * t->problem.count,
                  pitch = rf_bodies_parameters(&t->problem);
    double *joint = rf_tracker_covariance(t, f->frame);
    for (int64_t i = 0; i < side; i++)
        for (int64_t j = 0; j < side; j++) {
            const int64_t row_body = i / RF_POSE_PARAMETERS, column_body = j / RF_POSE_PARAMETERS;
            joint[i * side + j] = t->covariance.matrix[(i + row_body) * pitch + j + column_body];
            if (row_body == column_body)
                f->fits[row_body]
                    .covariance[i % RF_POSE_PARAMETERS * RF_POSE_PARAMETERS + j % RF_POSE_PARAMETERS] =
                    joint[i * side + j];
        }
}

static double sigma_of(const rf_tracker *t, int64_t parameter) {
    return sqrt(t->covariance.matrix[parameter * (rf_bodies_parameters(&t->problem) + 1)]);
}

static void write_fit(const frame_fit *f, int body) {
    const rf_tracker *t = f->tracker;
    const rf_body_state *state = &f->arrangement.bodies[body];
    const v3 centre = t->models[body].centre;
    rf_body_fit *fit = &f->fits[body];
    fit->iterations = (int32_t)rf_min(t->solver.iterations, INT32_MAX);
    v3_store(fit->centre, centre);
    rf_placement_to_pose(state->placement, centre, fit->pose);
    if (f->rivals[body].exists)
        rf_placement_to_pose(f->rivals[body].state.placement, centre, fit->second_pose);
    fit->opacity = state->opacity;
    fit->opacity_sigma = state->opacity * sigma_of(t, RF_BODY_PARAMETERS * body + RF_OPACITY_PARAMETER);
    fit->blur = f->arrangement.blur * squared_bin(&t->problem);
    fit->blur_sigma = sigma_of(t, rf_bodies_parameters(&t->problem) - 1) * squared_bin(&t->problem);
    fit->polarity = (int64_t)f->arrangement.polarity;
}

/* Widens the covariance along what is free. */
static rf_freedom find_freedom(const frame_fit *f, int body, rf_stop before) {
    rf_tracker *t = f->tracker;
    rf_body_fit *fit = &f->fits[body];
    const bool tries_turn = f->searched & rf_body_bit(body) || before == RF_UNDETERMINED;
    double step[RF_POSE_PARAMETERS];
    const rf_freedom freedom =
        rf_find_free_direction(&t->solver.comparer, &f->arrangement, body, fit->covariance, tries_turn, step);
    const int64_t side = (int64_t)RF_POSE_PARAMETERS * t->problem.count;
    double *block = rf_tracker_covariance(t, f->frame) + (side + 1) * RF_POSE_PARAMETERS * body;
    for (int i = 0; freedom != RF_NOTHING_FREE && i < RF_POSE_PARAMETERS; i++)
        for (int j = 0; j < RF_POSE_PARAMETERS; j++)
            block[i * side + j] = fit->covariance[i * RF_POSE_PARAMETERS + j] += step[i] * step[j];
    return freedom;
}

/* A tie that the sequence could not break holds for as long as the body is followed. */
static rf_stop final_stop(const frame_fit *f, int body) {
    if (!(f->tracker->problem.free & rf_body_bit(body)))
        return RF_CONVERGED;
    if (f->fits[body].stop != RF_CONVERGED)
        return f->fits[body].stop;
    const int64_t last = f->last_found[body];
    const rf_stop before = last < 0 ? RF_CONVERGED : rf_tracker_fits(f->tracker, last)[body].stop;
    const rf_freedom freedom = find_freedom(f, body, before);
    /* A round body has a rival at every angle. */
    if (freedom != RF_TURN_FREE && (f->rivals[body].is_tied || before == RF_AMBIGUOUS))
        return RF_AMBIGUOUS;
    if (freedom != RF_NOTHING_FREE)
        return RF_UNDETERMINED;
    return f->has_settled ? RF_CONVERGED : RF_MAX_ITERATIONS;
}

rf_status rf_track_frame(rf_tracker *t, int64_t frame, rf_error *error) {
    const int count = t->problem.count;
    frame_fit f = {.tracker = t, .frame = frame, .fits = rf_tracker_fits(t, frame)};
    memset(f.fits, 0, (size_t)count * sizeof *f.fits);
    t->solver.iterations = 0;
    RF_TRY(load_frame(t, frame, error));
    predict(&f);
    if (f.arrangement.present & t->problem.free) {
        come_near(&t->solver, &f.arrangement);
        settle_and_judge(&f);
    }
    search_doubtful(&f);
    for (int b = 0; b < count; b++)
        if (f.rivals[b].is_tied)
            RF_TRY(break_tie(&f, b, error));
    if (f.searched)
        settle_and_judge(&f);
    copy_covariance(&f);
    for (int b = 0; b < count; b++) {
        write_fit(&f, b);
        f.fits[b].stop = final_stop(&f, b);
    }
    return rf_context_finish(t->problem.context, RF_OK, error);
}
