/* The task `plan`: ranks candidate views by the error that they would leave at some targets, and chooses a
 * set. */
#include "fit/plan/design.h"
#include "fit/plan/information.h"
#include "job/inputs/describe.h"
#include "job/inputs/geometry.h"
#include "job/inputs/nuisances.h"
#include "job/inputs/physics.h"
#include "job/inputs/store_views.h"
#include "job/tasks/figure_inputs.h"
#include "ops/projector.h"
#include "rayfit/register.h"

#include <inttypes.h>
#include <stdlib.h>

/* In the volume's radii, and in radians: the standard deviation of a direction that nothing determines. */
static const double UNDETERMINED_SIGMA = 1000;

typedef struct ranked_view {
    double error;
    int64_t view;
} ranked_view;

typedef struct plan_state {
    rf_volume_input volume;
    rf_views views;
    rf_physics_input physics;
    rf_start_pose pose;
    rf_information_call call;
    double radius; /* half the volume's diagonal */
    int64_t target_count;
    double *targets, *taken; /* as their keys have them */

    rf_design_problem problem;
    rf_design design;
    double covariance[RF_POSE_MATRIX];
    double error_before, error;
} plan_state;

static v3 half_diagonal(const rf_grid *grid, int corner) {
    const v3 index = {(corner & 1 ? 0.5 : -0.5) * (double)grid->shape[2],
                      (corner & 2 ? 0.5 : -0.5) * (double)grid->shape[1],
                      (corner & 4 ? 0.5 : -0.5) * (double)grid->shape[0]};
    return m3_apply(m3_set(grid->affine, 4), index);
}

static rf_status read_targets(rf_job *job, plan_state *p) {
    enum { CORNERS = 8 };
    const bool is_given = rf_job_has(job, RF_KEY_TARGETS);
    p->target_count = is_given ? rf_job_length(job, RF_KEY_TARGETS) : CORNERS;
    RF_NEED(p->targets = rf_scope_alloc(job->scope, p->target_count, sizeof(double[3]), "the targets"));
    rf_job_numbers_if_given(job, RF_KEY_TARGETS, p->targets);
    for (int corner = 0; !is_given && corner < CORNERS; corner++)
        v3_store(p->targets + 3L * corner,
                 v3_fma(0.5, half_diagonal(&p->volume.file.grid, corner), v3_set(p->volume.centre)));
    return RF_OK;
}

static int64_t taken_count(const rf_job *job) {
    return rf_job_has(job, RF_KEY_TAKEN) ? rf_job_length(job, RF_KEY_TAKEN) : 0;
}

static rf_status read_taken(rf_job *job, plan_state *p) {
    RF_NEED(p->taken =
                rf_scope_alloc(job->scope, taken_count(job), sizeof(double[2]), "the views that were taken"));
    rf_job_numbers_if_given(job, RF_KEY_TAKEN, p->taken);
    for (int64_t i = 0; i < taken_count(job); i++) {
        const double view = p->taken[2 * i];
        if (view != floor(view) || view >= (double)p->views.geometry.views)
            return RF_JOB_REFUSE(job,
                                 "\"plan.taken\"[%" PRId64
                                 "] names view %g, but the views are numbered from 0 to %" PRId64,
                                 i, view, p->views.geometry.views - 1);
    }
    return RF_OK;
}

static rf_status open_task(rf_task *task) {
    rf_job *job = &task->job;
    plan_state *p = rf_task_create_state(task, sizeof *p);
    RF_NEED(p);
    RF_TRY(rf_volume_input_open_with_units(job, &p->volume));
    RF_TRY(rf_geometry_input_open(job, NULL, &p->views));
    RF_TRY(rf_physics_input_read(job, &p->views.geometry, &p->physics));
    RF_TRY(rf_volume_input_fill_water(job));
    RF_TRY(read_targets(job, p));
    RF_TRY(read_taken(job, p));
    p->radius = v3_norm(half_diagonal(&p->volume.file.grid, 0));
    task->budget.held_bytes = rf_physics_input_bytes(&p->physics);
    task->budget.input_bytes = rf_volume_input_bytes(&p->volume, false);
    task->budget.geometry_bytes = rf_geometry_input_bytes(NULL, &p->views);
    rf_budget_count_rays(&task->budget, &p->views.geometry, 1);
    return rf_start_pose_read(job, RF_POSE_OF_VOLUME, p->volume.centre, &p->pose);
}

static rf_status report_progress(void *scope, double fraction) {
    return rf_scope_progress(scope, fraction);
}

static rf_status plan_task(rf_task *task, rf_task_needs *needs) {
    plan_state *p = task->state;
    rf_se3 placement;
    RF_TRY(rf_placement_read(&p->volume.file.grid, p->pose.matrix, &placement, task->scope->error));
    const rf_rigid_transform transform = rf_rigid_transform_of(placement);
    p->call = (rf_information_call){.context = task->context,
                                    .scene = {.grid = p->volume.file.grid, .geometry = p->views.geometry},
                                    .trial = {.pose = transform, .anchor = transform},
                                    .physics = p->physics.is_plain ? NULL : &p->physics.physics,
                                    .report = report_progress,
                                    .user = task->scope};
    RF_TRY(rf_nuisances_read(
        &task->job, RF_NUISANCE_GAIN | RF_NUISANCE_OFFSET | RF_NUISANCE_RESPONSE | RF_NUISANCE_SCATTER,
        &p->call.nuisance));
    RF_TRY(rf_job_fill(&task->job, RF_KEY_PLAN_VIEWS));
    needs->work = rf_information_bytes(&p->call);
    needs->work.host +=
        p->views.geometry.views * (int64_t)(sizeof(double[RF_POSE_MATRIX]) + 2 * sizeof(ranked_view));
    return RF_OK;
}

static rf_status load_task(rf_task *task) {
    plan_state *p = task->state;
    return rf_volume_input_read_attenuation(&task->job, &p->volume);
}

static void describe(const rf_task *task, rf_text *text) {
    const plan_state *p = task->state;
    rf_describe_volume_input(&p->volume, text);
    rf_describe_views(&task->job, &p->views.geometry, text);
    rf_describe_physics(&task->job, &p->physics, text);
}

/* From the priors, and from the views that were taken. */
static void sum_known_information(const rf_job *job, plan_state *p) {
    double *known = p->problem.known, sigmas[RF_POSE_PARAMETERS] = {0};
    if (p->pose.has_prior)
        rf_invert_pose_matrix(p->pose.prior_covariance, known);
    rf_start_pose_sigmas(job, sigmas);
    for (long n = 0; n < RF_POSE_PARAMETERS; n++) {
        const double widest = UNDETERMINED_SIGMA * (n < 3 ? p->radius : 1);
        const double sigma = sigmas[n] > 0 ? sigmas[n] : widest;
        known[n * (RF_POSE_PARAMETERS + 1)] += 1 / (sigma * sigma);
    }
    for (const double *row = p->taken; row < p->taken + 2 * taken_count(job); row += 2)
        for (int i = 0; i < RF_POSE_MATRIX; i++)
            known[i] += row[1] * p->problem.informations[(int64_t)row[0] * RF_POSE_MATRIX + i];
}

static void add_target(const plan_state *p, int64_t target, double weight, double *matrix) {
    double lever[3];
    const v3 from_centre = v3_sub(v3_set(p->targets + 3 * target), v3_set(p->volume.centre));
    v3_store(lever, m3_apply(m3_set(p->call.trial.pose.rotation, 3), from_centre));
    rf_add_target(lever, weight, matrix);
}

static rf_status solve(rf_task *task, plan_state *p) {
    rf_error *error = task->scope->error;
    const int64_t views = p->views.geometry.views;
    double *informations =
        rf_scope_alloc(task->scope, views, sizeof(double[RF_POSE_MATRIX]), "the views' information");
    RF_NEED(informations);
    rf_device_copies copies = {.context = task->context};
    p->call.scene.volume = p->volume.voxels;
    rf_copy_input_to_device(&copies, &p->call.scene.volume);
    const rf_status status =
        copies.status == RF_OK ? rf_view_informations(&p->call, informations, error) : RF_OK;
    RF_TRY(rf_device_copies_finish(&copies, status, error));

    p->problem = (rf_design_problem){.informations = informations,
                                     .candidates = views,
                                     .photons = rf_job_number(&task->job, RF_KEY_PLAN_PHOTONS),
                                     .max_views = (int)rf_job_number(&task->job, RF_KEY_PLAN_VIEWS)};
    sum_known_information(&task->job, p);
    for (int64_t i = 0; i < p->target_count; i++)
        add_target(p, i, 1 / (double)p->target_count, p->problem.targets);
    p->error_before = rf_design_error(&p->problem, &(rf_design){0});
    p->design = rf_choose_design(&p->problem);
    rf_design_covariance(&p->problem, &p->design, p->covariance);
    p->error = rf_target_error(p->problem.targets, p->covariance);
    return RF_OK;
}

static int compare_ranked(const void *first, const void *second) {
    const ranked_view *a = first, *b = second;
    if (a->error != b->error)
        return a->error < b->error ? -1 : 1;
    return a->view < b->view ? -1 : 1;
}

static rf_status store_ranking(rf_scope *scope, const plan_state *p, rf_result *result) {
    const int64_t views = p->problem.candidates;
    ranked_view *ranked = rf_scope_alloc(scope, views, sizeof *ranked, "the ranking");
    double *errors = rf_scope_alloc(scope, views, sizeof *errors, "the ranking");
    int64_t *ranking = rf_scope_alloc(scope, views, sizeof *ranking, "the ranking");
    RF_NEED(ranked && errors && ranking);
    for (int64_t view = 0; view < views; view++) {
        errors[view] = rf_design_error(
            &p->problem, &(rf_design){.count = 1, .views = {view}, .photons = {p->problem.photons}});
        ranked[view] = (ranked_view){.error = errors[view], .view = view};
    }
    qsort(ranked, (size_t)views, sizeof *ranked, compare_ranked);
    for (int64_t i = 0; i < views; i++)
        ranking[i] = ranked[i].view;
    rf_result_add_doubles(result, "/plan/view_errors", NULL, errors, 1, &views);
    rf_result_add_integers(result, "/plan/ranking", NULL, ranking, 1, &views);
    return RF_OK;
}

static rf_status store(rf_scope *scope, const plan_state *p, rf_result *result) {
    double *errors = rf_scope_alloc(scope, p->target_count, sizeof *errors, "the targets");
    RF_NEED(errors);
    for (int64_t i = 0; i < p->target_count; i++) {
        double matrix[RF_POSE_MATRIX] = {0};
        add_target(p, i, 1, matrix);
        errors[i] = rf_target_error(matrix, p->covariance);
    }
    const int64_t chosen = p->design.count,
                  shape[3] = {p->problem.candidates, RF_POSE_PARAMETERS, RF_POSE_PARAMETERS};
    rf_result_add_doubles(result, "/plan/information", NULL, p->problem.informations, 3, shape);
    rf_result_add_integers(result, "/plan/views", NULL, p->design.views, 1, &chosen);
    rf_result_add_doubles(result, "/plan/photons", NULL, p->design.photons, 1, &chosen);
    rf_result_add_doubles(result, "/plan/covariance", NULL, p->covariance, 2, shape + 1);
    rf_result_add_doubles(result, "/plan/targets", NULL, p->targets, 2,
                          (const int64_t[]){p->target_count, 3});
    rf_result_add_doubles(result, "/plan/target_errors", NULL, errors, 1, &p->target_count);
    rf_result_add_doubles(result, "/pose/matrix", NULL, p->pose.matrix, 2, (const int64_t[]){4, 4});
    rf_result_add_doubles(result, "/history/loss", NULL, NULL, 1, (const int64_t[]){0});
    rf_result_add_views(result, &p->views);
    return store_ranking(scope, p, result);
}

static rf_status summarise(rf_scope *scope, const plan_state *p, rf_outcome *outcome) {
    rf_error text = {""};
    if (outcome->converged)
        rf_error_append(&text, "chose %d of %" PRId64 " views, for an error of %.3g mm at the targets\n",
                        p->design.count, p->problem.candidates, p->error);
    else
        rf_error_append(&text,
                        "NOT planned (undetermined): the best views leave an error of %.3g mm at the "
                        "targets; allow more views or photons, or offer other views\n",
                        p->error);
    if (p->error_before < p->radius)
        rf_error_append(&text, "  before        %.3g mm\n", p->error_before);
    for (int n = 0; n < p->design.count; n++) {
        rf_error_append(&text, "  view %-8" PRId64 " %.4g photons", p->design.views[n], p->design.photons[n]);
        if (p->views.angles_deg)
            rf_error_append(&text, ", at %g degrees", p->views.angles_deg[p->design.views[n]]);
        rf_error_append(&text, "\n");
    }
    rf_json_put_number(scope, outcome->summary, "target_error", p->error);
    rf_json_put_integers(scope, outcome->summary, "views", p->design.views, p->design.count);
    rf_json_put(scope, outcome->summary, "photons",
                rf_json_numbers(scope, p->design.photons, 0, p->design.count));
    RF_NEED(outcome->text = rf_scope_format(scope, "%s", text.message));
    return RF_OK;
}

static rf_status run_task(rf_task *task, const char *job_text, const char *checkpoint_path,
                          rf_outcome *outcome) {
    (void)checkpoint_path;
    plan_state *p = task->state;
    RF_TRY(solve(task, p));
    if (p->error < p->radius)
        rf_outcome_set_done(outcome);
    else
        rf_outcome_set_stop(outcome, RF_UNDETERMINED);
    rf_result_start(task->scope, "this run", job_text, outcome->stop_reason, &outcome->result);
    RF_TRY(store(task->scope, p, &outcome->result));
    RF_TRY(summarise(task->scope, p, outcome));
    return outcome->result.status;
}

const rf_task_methods rf_plan_methods = {
    .open = open_task, .plan = plan_task, .load = load_task, .describe = describe, .run = run_task};
