/* rf_track_bodies, the one driver for array calls and jobs: it checks the arguments, sets the fit up, and
   takes the frames in turn. */
#include "fit/bodies/track.h"

#include "base/fpmode.h"
#include "fit/bodies/frame.h"
#include "fit/bodies/smoothing.h"

#include <inttypes.h>
#include <stdlib.h>

/* The range of a standard deviation, in which the smoother's system stays within FP64's precision. */
static const double MIN_SIGMA = 1e-6, MAX_SIGMA = 1e6;

static rf_status check_options(const rf_track_options *options, const rf_geometry *geometry,
                               rf_error *error) {
    if (!options || !options->read_frame)
        return RF_REFUSE(error, "the options or their read_frame is a null pointer");
    RF_TRY(RF_CHECK_SIZE(options, rf_track_options, error));
    if (options->frames < 1 || options->frames > RF_MAX_VIEWS || options->frames_done < 0 ||
        options->frames_done > options->frames)
        return RF_REFUSE(error, "there must be from 1 to %d frames, and no more of them done", RF_MAX_VIEWS);
    if (geometry->views != options->views && geometry->views != rf_size_mul(options->views, options->frames))
        return RF_REFUSE(error,
                         "the geometry has %" PRId64 " views, but must have a frame's %" PRId64
                         ", or those of all %" PRId64 " frames",
                         geometry->views, options->views, options->frames);
    if (options->polarity < -1 || options->polarity > 1)
        return RF_REFUSE(error, "the polarity must be 1, -1 or 0");
    for (int i = 0; i < RF_POSE_PARAMETERS; i++)
        if (!(options->geometry_sigma[i] >= 0 && options->geometry_sigma[i] <= MAX_SIGMA))
            return RF_REFUSE(error, "the geometry's standard deviations must be from 0 to %g", MAX_SIGMA);
    const double least = vd_min(options->acceleration, options->angular_acceleration);
    const bool is_valid = least >= MIN_SIGMA && options->acceleration <= MAX_SIGMA &&
                          options->angular_acceleration <= MAX_SIGMA;
    if (!is_valid && (options->acceleration != 0 || options->angular_acceleration != 0))
        return RF_REFUSE(error, "to smooth, give both accelerations, from %g to %g", MIN_SIGMA, MAX_SIGMA);
    return RF_OK;
}

static rf_status find_start(rf_tracker *t, int body, rf_error *error) {
    const rf_body_model *model = &t->models[body];
    const rf_geometry views = rf_tracker_views(t, 0);
    t->starts[body] = (rf_landmark_poses){
        .count = 1, .placements = {rf_placement_from_pose(model->given->pose, model->centre)}};
    if (!model->given->landmark_count)
        return RF_OK;
    const rf_status status = model->given->pose ? RF_REFUSE(error, "a pose and landmarks exclude each other")
                                                : rf_solve_landmarks(model, &views, &t->starts[body], error);
    if (status != RF_OK)
        rf_error_prepend(error, "bodies[%d]: ", body);
    return status;
}

static rf_footprint lay_out(rf_tracker *t) {
    rf_arena host = {.base = t->host_memory}, arena = {.base = t->backend_memory};
    const rf_geometry views = rf_tracker_views(t, 0);
    rf_se3 placements[RF_MAX_BODIES];
    for (int b = 0; b < t->problem.count; b++)
        placements[b] = t->starts[b].placements[0];
    rf_bodies_problem_plan(&t->problem, &views, placements);
    rf_bodies_problem_lay_out(&t->problem, &views, placements, &host, &arena);
    rf_body_solver_lay_out(&t->solver, &t->problem, &host);
    rf_body_covariance_lay_out(&t->covariance, rf_bodies_parameters(&t->problem), &host);
    if (t->options->acceleration > 0)
        t->smoothing_work = rf_arena_take(&host, rf_smoothing_doubles(t->options->frames), sizeof(double));
    return (rf_footprint){.host = host.used, .backend = arena.used};
}

static rf_status set_up(rf_tracker *t, rf_context *context, const rf_body *bodies, int count,
                        rf_error *error) {
    RF_TRY(rf_body_models_create(context, bodies, count, t->geometry, t->models, error));
    RF_TRY(check_options(t->options, t->geometry, error));
    t->problem = (rf_bodies_problem){
        .context = context, .models = t->models, .count = count, .view_count = t->options->views};
    for (int b = 0; b < count; b++) {
        RF_TRY(find_start(t, b, error));
        if (!bodies[b].fixed)
            t->problem.free |= rf_body_bit(b);
    }
    return t->problem.free ? RF_OK : RF_REFUSE(error, "all bodies are fixed, so there is nothing to fit");
}

static rf_status allocate(rf_tracker *t, rf_error *error) {
    rf_bodies_problem *p = &t->problem;
    const rf_footprint bytes = lay_out(t);
    t->host_memory = rf_alloc(bytes.host, 1);
    t->backend_memory = rf_backend_alloc(p->context, bytes.backend);
    if (!t->host_memory || !t->backend_memory)
        return rf_context_finish(p->context, RF_OUT_OF_MEMORY(error, "the bodies' images"), error);
    (void)lay_out(t);
    for (int b = 0; b < p->count; b++)
        RF_TRY(rf_body_model_add_levels(&t->models[b], p->finest, p->coarsest, p->pixel, error));
    return RF_OK;
}

static rf_status run(rf_tracker *t, rf_error *error) {
    const rf_track_options *options = t->options;
    if (!t->fits || !t->covariances)
        return RF_REFUSE(error, "the place for the fits or for their covariances is a null pointer");
    RF_TRY(allocate(t, error));
    for (int64_t frame = options->frames_done; frame < options->frames; frame++) {
        RF_TRY(rf_track_frame(t, frame, error));
        const bool cancelled = options->on_frame && options->on_frame(options->user, frame) != 0;
        fesetenv(FE_DFL_ENV);
        if (cancelled)
            return RF_FAIL(error, RF_CANCELLED, "stopped after frame %" PRId64, frame);
    }
    if (options->acceleration > 0)
        rf_smooth_poses(t);
    return RF_OK;
}

static void write_plan(rf_tracker *t, rf_track_plan *plan) {
    plan->memory = lay_out(t);
    for (int b = 0; b < t->problem.count; b++) {
        const rf_footprint bytes = rf_body_model_bytes(t->models[b].given);
        plan->memory.host = rf_size_add(plan->memory.host, bytes.host);
        plan->memory.backend =
            rf_size_add(plan->memory.backend, t->problem.context->device ? bytes.backend : 0);
        plan->mendings[b] = t->models[b].mending;
    }
}

/* With a plan, it only writes that. */
static rf_status plan_or_run(rf_context *context, const rf_body *bodies, int count,
                             const rf_geometry *geometry, const rf_track_options *options, rf_body_fit *fits,
                             double *covariances, rf_track_plan *plan, rf_error *error) {
    rf_tracker *t = rf_alloc_zero(1, sizeof *t);
    if (!t)
        return RF_OUT_OF_MEMORY(error, "the bodies");
    t->options = options;
    t->geometry = geometry;
    t->fits = fits;
    t->covariances = covariances;
    const fenv_t mode = rf_fp_enter();
    rf_status status = set_up(t, context, bodies, count, error);
    if (status == RF_OK && plan)
        write_plan(t, plan);
    else if (status == RF_OK)
        status = run(t, error);
    rf_fp_leave(&mode);
    for (int b = 0; b < RF_MAX_BODIES; b++)
        rf_body_model_destroy(&t->models[b]);
    if (t->backend_memory)
        rf_backend_free(context, t->backend_memory);
    free(t->host_memory);
    free(t);
    return status;
}

rf_status rf_track_check(rf_context *context, const rf_body *bodies, int count, const rf_geometry *geometry,
                         const rf_track_options *options, rf_track_plan *plan, rf_error *error) {
    return plan_or_run(context, bodies, count, geometry, options, NULL, NULL, plan, error);
}

rf_status rf_track_bodies(rf_context *context, const rf_body *bodies, int count, const rf_geometry *geometry,
                          const rf_track_options *options, rf_body_fit *fits, double *covariances,
                          rf_error *error) {
    return plan_or_run(context, bodies, count, geometry, options, fits, covariances, NULL, error);
}
