/* The task `register`: rf_register, with its history, its checkpoints and its verdict in words. */
#include "backend/objective.h"
#include "backend/projector.h"
#include "fit/pose_problem.h"
#include "io/history.h"
#include "io/images.h"
#include "io/task.h"
#include "rayfit/pose.h"
#include "rayfit/register.h"

#include <inttypes.h>
#include <stdlib.h>

/* Past this, the excess is worth a warning. A real CT gives about 1.5 at the true pose. */
static const double HIGH_DISPERSION = 1.25;

typedef struct task {
    rf_history history;
    rf_status stopped; /* why the callback ended the fit */
} task;

static rf_status plan_task(rf_plan *plan, rf_footprint *bytes) {
    if (!rf_job_has(&plan->job, RF_KEY_MAX_ITERATIONS))
        RF_TRY(rf_job_set_number(&plan->job, RF_KEY_MAX_ITERATIONS,
                                 (double)rf_register_default().max_iterations));
    RF_TRY(rf_job_fill(&plan->job, RF_KEY_ROBUST));
    const rf_observations *o = &plan->observations;
    const rf_scene scene = {plan->volume.grid, plan->views.geometry, plan->voxels};
    rf_se3 start;
    RF_TRY(rf_placement_read(&scene.grid, plan->pose, &start, plan->scope->error));
    *bytes = rf_pose_problem_bytes(plan->context, &scene, (rf_model){o->loss, o->domain, 1, 0},
                                   &(rf_observed){.dark = o->dark}, start.t);
    return RF_OK;
}

static rf_status resume(task *t, rf_register_options *options) {
    rf_result stored;
    RF_TRY(rf_history_resume(&t->history, &stored));
    if (!t->history.rows)
        return RF_OK;
    const rf_entry *state = rf_history_state(&stored, "/state");
    void *bytes = rf_scope_alloc(t->history.scope, rf_entry_slices(state), 1, "the checkpoint");
    RF_NEED(options->state = bytes);
    options->state_bytes = (size_t)rf_entry_slices(state);
    return rf_entry_fetch(state, 0, rf_entry_slices(state), bytes);
}

static rf_status record(task *t, const rf_iteration *iteration) {
    t->history.state[0] =
        (rf_entry){"/state", NULL, rf_set_of('u', 1, 1, (const int64_t[]){(int64_t)iteration->state_bytes}),
                   .values = iteration->state};
    const void *const row[RF_COLUMNS] = {&iteration->loss, &iteration->level, &iteration->checksum,
                                         iteration->pose};
    return rf_history_add(&t->history, row, iteration->progress);
}

static int on_iteration(void *argument, const rf_iteration *iteration) {
    task *t = argument;
    t->stopped = record(t, iteration);
    return t->stopped != RF_OK;
}

static void say_verdict(const rf_registration *r, rf_error *text) {
    static const char *const advice[] = {
        [RF_MAX_ITERATIONS] = "the fit had not settled; raise \"fit.max_iterations\"",
        [RF_NO_OVERLAP] =
            "at the start pose no ray meets the object; check the geometry, or give a nearer \"pose\"",
        [RF_BLANK_IMAGES] = "the images are blank: they show nothing but noise",
        [RF_POOR_FIT] = "the pose does not explain the images; check that they show this object, and the "
                        "geometry and units, or give a nearer \"pose\"",
        [RF_UNDETERMINED] = "the images leave some directions undetermined, and the others are fitted; add a "
                            "view from another side"};
    if (r->stop == RF_CONVERGED)
        rf_error_write(text, "converged after %" PRId64 " iterations\n", r->iterations);
    else
        rf_error_write(text, "NOT converged (%s) after %" PRId64 " iterations: %s\n", rf_stop_name(r->stop),
                       r->iterations, advice[r->stop]);
    for (int n = 0; r->stop == RF_UNDETERMINED && n < r->undetermined_count; n++) {
        const double *d = r->undetermined[n];
        rf_error_append(text,
                        "  undetermined  (tx, ty, tz, rx, ry, rz) = (%.3f, %.3f, %.3f, %.3f, %.3f, %.3f)\n",
                        d[0], d[1], d[2], d[3], d[4], d[5]);
    }
}

static rf_status summarise(const rf_plan *plan, const rf_registration *r, rf_outcome *outcome) {
    rf_scope *scope = plan->scope;
    double x[6], sigma[6]; /* mm, then degrees */
    rf_pose_decompose(r->pose, plan->centre, x + 3, x);
    for (long i = 0; i < 6; i++) {
        x[i] *= i < 3 ? 1 : 180 / RF_PI;
        sigma[i] = sqrt(r->covariance[7 * i]) * (i < 3 ? 1 : 180 / RF_PI);
    }
    rf_error text;
    say_verdict(r, &text);
    for (int i = 0; i < 6; i += 3)
        rf_error_append(&text, "  %-12s  [%.4f, %.4f, %.4f] +- [%.2g, %.2g, %.2g]\n",
                        i ? "rotation_deg" : "translation", x[i], x[i + 1], x[i + 2], sigma[i], sigma[i + 1],
                        sigma[i + 2]);
    rf_error_append(&text,
                    "  loss          %.9g (%s; dispersion %.3g; %.1f%% of the structure unexplained)\n",
                    r->loss, rf_job_text(&plan->job, RF_KEY_LOSS), r->dispersion, 100 * r->unexplained);
    RF_NEED(outcome->text = rf_scope_format(scope, "%s", text.message));
    if (r->stop == RF_CONVERGED && r->robust_scale > 0)
        rf_scope_note(scope, "some pixels fit far worse than noise explains, so the last iterations gave "
                             "them less weight; \"objective.robust\": \"off\" prevents that");
    if (r->stop == RF_CONVERGED && plan->observations.loss == RF_POISSON && r->dispersion > HIGH_DISPERSION)
        rf_scope_note(
            scope, "the residuals vary %.2f times as much as Poisson noise; the covariance is scaled by that",
            r->dispersion);

    cJSON *pose = rf_json_put(scope, outcome->summary, "pose", cJSON_CreateObject());
    rf_json_put(scope, pose, "matrix", rf_json_numbers(scope, r->pose, 4, 4));
    rf_json_put(scope, pose, "translation", rf_json_numbers(scope, x, 0, 3));
    rf_json_put(scope, pose, "rotation_deg", rf_json_numbers(scope, x + 3, 0, 3));
    rf_json_put(scope, pose, "sigma_translation", rf_json_numbers(scope, sigma, 0, 3));
    rf_json_put(scope, pose, "sigma_rotation_deg", rf_json_numbers(scope, sigma + 3, 0, 3));
    rf_json_put_number(scope, outcome->summary, "dispersion", r->dispersion);
    rf_json_put_number(scope, outcome->summary, "robust_scale", r->robust_scale);
    rf_json_put_number(scope, outcome->summary, "unexplained", r->unexplained);
    (void)rf_summarise_masks(plan, outcome->summary);
    return RF_OK;
}

static rf_status run_task(rf_plan *plan, const char *job, const char *checkpoint, rf_outcome *outcome) {
    rf_scope *scope = plan->scope;
    task t = {{scope, rf_checkpoints_start(scope, checkpoint, job), RF_HISTORY_POSE}};
    rf_register_options options = rf_register_default();
    options.start = plan->pose;
    options.max_iterations = (int64_t)rf_job_number(&plan->job, RF_KEY_MAX_ITERATIONS);
    options.on_iteration = on_iteration;
    options.user = &t;
    options.robust = (rf_robust)rf_job_choice(&plan->job, RF_KEY_ROBUST);
    RF_TRY(resume(&t, &options));

    rf_registration *r = rf_scope_alloc(scope, 1, sizeof *r, "the result");
    RF_NEED(r);
    r->size = sizeof *r;
    rf_error error;
    const rf_status status = rf_register(plan->context, &plan->volume.grid, &plan->voxels,
                                         &plan->views.geometry, &plan->observations, &options, r, &error);
    RF_TRY(t.stopped);
    if (status != RF_OK)
        return RF_FAIL(scope->error, status, "%s: %s", plan->job.path, error.message);

    outcome->converged = r->stop == RF_CONVERGED;
    outcome->stop_reason = rf_stop_name(r->stop);
    outcome->loss = r->loss;
    outcome->iterations = r->iterations;
    rf_result *result = &outcome->result;
    rf_result_start(scope, "this run", job, outcome->stop_reason, result);
    rf_history_store(&t.history, result);
    rf_result_add_views(result, &plan->views);
    rf_result_add_doubles(result, "/pose/matrix", NULL, r->pose, 2, (const int64_t[]){4, 4});
    rf_result_add_doubles(result, "/pose/covariance", NULL, r->covariance, 2, (const int64_t[]){6, 6});
    rf_result_add_doubles(result, "/pose/covariance", "dispersion", &r->dispersion, 0, NULL);
    rf_result_add_doubles(result, "/pose/covariance", "robust_scale", &r->robust_scale, 0, NULL);
    rf_result_add_doubles(result, "/pose/undetermined", NULL, r->undetermined[0], 2,
                          (const int64_t[]){r->undetermined_count, 6});
    RF_TRY(result->status);
    return summarise(plan, r, outcome);
}

const rf_task_kind rf_register_task = {plan_task, run_task};
