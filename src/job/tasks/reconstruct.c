/* The task `reconstruct`. It runs the driver of fit/reconstruct/reconstruction.h, and adds the job's keys and
   files, a memory plan, checkpoints and the result. The helpers for those are in job/reconstruct. */
#include "fit/reconstruct/parts.h"
#include "io/memory.h"
#include "job/export_folder.h"
#include "job/inputs/describe.h"
#include "job/inputs/geometry.h"
#include "job/inputs/own_rows.h"
#include "job/inputs/store_views.h"
#include "job/reconstruct/block_checkpoint.h"
#include "job/reconstruct/fit_checkpoint.h"
#include "job/reconstruct/found_geometry.h"
#include "job/reconstruct/grid.h"
#include "job/reconstruct/memory_plan.h"
#include "job/reconstruct/settings.h"
#include "job/reconstruct/store_refinement.h"
#include "job/reconstruct/store_scanner.h"
#include "job/reconstruct/survey_findings.h"
#include "job/tasks/figure_inputs.h"
#include "job/tasks/task.h"
#include "ops/correlation.h"

#include <inttypes.h>

typedef struct reconstruct_state {
    rf_task *task;
    rf_scope *scope;
    rf_observations_input images;
    rf_observations_input own_rows; /* with several ranks */
    rf_memory_plan plan;
    rf_spill *volume_spill;
    rf_views views;
    rf_open_keys open;
    rf_physics_input physics;
    double centre[3]; /* of the grid */
    rf_reconstruction reconstruction;
    rf_history history;
    rf_slice_pair before_and_after; /* for the report */
    rf_error advice;                /* the latest that the log has */
} reconstruct_state;

/* A scratch file gives zeros after a failure, so this follows whatever reads from it. */
static rf_status check_scratch_files(const reconstruct_state *s) {
    RF_TRY(rf_spill_status(s->scope, s->volume_spill));
    RF_TRY(rf_spill_status(s->scope, s->own_rows.spill));
    return rf_spill_status(s->scope, s->images.spill);
}

/* The driver's callbacks. Their `error` is the scope's own. */

static void move_axis(void *user, double columns) {
    rf_views_move_axis(&((reconstruct_state *)user)->views, columns);
}

static void roll_detector(void *user, double slope) {
    rf_views_roll_detector(&((reconstruct_state *)user)->views, slope);
}

static void move_central_row(void *user, double rows) {
    rf_views_move_central_row(&((reconstruct_state *)user)->views, rows);
}

static rf_status on_fit_start(void *user, rf_statistical_fit *fit, rf_error *error) {
    (void)error;
    reconstruct_state *s = user;
    RF_TRY(check_scratch_files(s));
    return rf_fit_checkpoint_resume(&s->history, fit);
}

static rf_status on_iteration(void *user, const rf_statistical_fit *fit, const rf_iteration *iteration,
                              rf_error *error) {
    (void)error;
    return rf_fit_checkpoint_add(&((reconstruct_state *)user)->history, fit, iteration);
}

static rf_status on_progress(void *user, const rf_iteration *iteration, rf_error *error) {
    (void)error;
    const reconstruct_state *s = user;
    RF_TRY(check_scratch_files(s));
    return rf_scope_progress(s->scope, iteration->progress);
}

static rf_status open_volume_spill(reconstruct_state *s, int64_t voxels) {
    if (s->volume_spill)
        return RF_OK;
    RF_TRY(rf_spill_open(s->scope, s->task->result_path, voxels, &s->volume_spill));
    rf_task_count_spill(s->task, s->volume_spill);
    return RF_OK;
}

/* The refined geometry can need other rows than were planned for. */
static rf_status place_volume(void *user, int64_t voxels, rf_store *store, rf_error *error) {
    reconstruct_state *s = user;
    const rf_budget *budget = &s->task->budget;
    const int64_t allowed = rf_max(budget->limit, rf_budget_host_bytes(budget, s->plan.work));
    RF_TRY(rf_plan_reconstruction(&s->plan));
    const int64_t needed = rf_budget_host_bytes(budget, s->plan.work);
    if (needed > allowed)
        return RF_FAIL(error, RF_NO_MEMORY,
                       "%s: with the refined geometry this job needs %s of memory for its arrays, which is "
                       "more than is available",
                       s->task->job.path, rf_bytes_label(needed).text);
    s->reconstruction.slab_slices = s->plan.slab_slices;
    if (!s->plan.volume_on_disk) {
        RF_NEED(store->values = rf_scope_alloc(s->scope, voxels, sizeof(float), "the volume"));
        return RF_OK;
    }
    RF_TRY(open_volume_spill(s, voxels));
    *store = s->volume_spill->store;
    return RF_OK;
}

static rf_scan_images scan_images_of(const rf_observations_input *input, rf_range rows) {
    return (rf_scan_images){.rows = rows, .observations = input->observations, .stored = input->stored};
}

static rf_status load_rows(void *user, rf_range rows, rf_scan_images *images, rf_error *error) {
    (void)error;
    reconstruct_state *s = user;
    const rf_image_loading loading = {.storage = s->plan.own_rows, .spill_beside = s->task->result_path};
    RF_TRY(rf_own_rows_load(&s->task->job, s->task->context, &s->images, loading, &rows, &s->own_rows));
    *images = scan_images_of(&s->own_rows, rows);
    return RF_OK;
}

static rf_status on_blocks_start(void *user, const rf_slice_blocks *blocks, const rf_own_slices *own,
                                 rf_error *error) {
    (void)error;
    return rf_block_checkpoint_resume(&((reconstruct_state *)user)->history, blocks, own);
}

static rf_status on_blocks_round(void *user, const rf_slice_blocks *blocks, const rf_own_slices *own,
                                 bool last, rf_error *error) {
    (void)error;
    reconstruct_state *s = user;
    RF_TRY(check_scratch_files(s));
    return rf_block_checkpoint_save(&s->history, blocks, own, last);
}

static void destroy_reconstruction(void *reconstruction) {
    rf_reconstruction_destroy(reconstruction);
}

static rf_status choose_grid(rf_task *task, const rf_survey *survey) {
    reconstruct_state *s = task->state;
    rf_grid *grid = &s->reconstruction.grid;
    RF_TRY(rf_grid_choose(&task->job, &s->views.geometry, survey, grid, s->centre));
    task->budget.picture_values =
        rf_size_add(rf_size_product(grid->shape, 3), rf_geometry_pixels(&s->views.geometry));
    return RF_OK;
}

static rf_status open_task(rf_task *task) {
    rf_job *job = &task->job;
    reconstruct_state *s = rf_task_create_state(task, sizeof *s);
    RF_NEED(s);
    s->task = task;
    s->scope = task->scope;
    RF_TRY(rf_export_check_volume_keys(job));
    RF_TRY(rf_job_fill(job, RF_KEY_LOSS));
    if (rf_loss_correlates((rf_loss)rf_job_choice(job, RF_KEY_LOSS)))
        return RF_JOB_REFUSE(
            job, "the loss \"%s\" leaves the scale of a volume open, so it cannot reconstruct one",
            rf_job_text(job, RF_KEY_LOSS));
    RF_TRY(rf_observations_input_open(job, &s->images, &s->views));
    task->budget.input_bytes = rf_observations_input_bytes(&s->images, RF_IMAGES_IN_MEMORY);
    task->budget.geometry_bytes = rf_geometry_input_bytes(&s->images.file, &s->views);
    /* The Fourier projector of a parallel scan is not shaped for a GPU. */
    const bool is_fbp = rf_job_has(job, RF_KEY_METHOD) && rf_job_choice(job, RF_KEY_METHOD) == RF_METHOD_FBP;
    if (s->views.geometry.beam == RF_CONE)
        rf_budget_count_rays(&task->budget, &s->views.geometry, is_fbp ? 1 : RF_TYPICAL_PASSES);

    s->open = rf_open_keys_of(job, &s->views);
    s->reconstruction = (rf_reconstruction){
        .context = task->context,
        .callbacks = {.user = s,
                      .move_axis = s->open.axis ? move_axis : NULL,
                      .roll_detector = s->open.roll ? roll_detector : NULL,
                      .move_central_row = s->open.central_row ? move_central_row : NULL,
                      .on_fit_start = on_fit_start,
                      .on_iteration = on_iteration,
                      .on_progress = on_progress,
                      .place_volume = place_volume,
                      .load_rows = load_rows,
                      .on_blocks_start = on_blocks_start,
                      .on_blocks_round = on_blocks_round},
        .geometry = s->views.geometry,
        .images = scan_images_of(&s->images, (rf_range){.count = s->views.geometry.rows})};
    RF_TRY(rf_scope_add_cleanup(task->scope, &s->reconstruction, destroy_reconstruction));
    return choose_grid(task, NULL);
}

static rf_status plan_work(reconstruct_state *s, rf_task_needs *needs) {
    RF_TRY(rf_plan_reconstruction(&s->plan));
    needs->work = s->plan.work;
    needs->exchange_bytes = s->plan.exchange_bytes;
    return RF_OK;
}

static rf_status plan_task(rf_task *task, rf_task_needs *needs) {
    reconstruct_state *s = task->state;
    rf_reconstruction *r = &s->reconstruction;
    RF_TRY(rf_reconstruction_settings_read(&task->job, &r->geometry, &s->physics, &r->settings));
    RF_TRY(
        rf_scope_prefix_error(s->scope, rf_reconstruction_choose_route(r, s->scope->error), task->job.path));
    s->plan = (rf_memory_plan){.reconstruction = r,
                               .images = &s->images,
                               .budget = &task->budget,
                               .ranks = task->ranks,
                               .error = task->scope->error};
    task->budget.inputs_stay_on_host = r->route.fbp && !r->route.whole_fit;
    RF_TRY(rf_plan_image_storage(&s->plan, s->open.axis));
    task->budget.input_bytes =
        rf_observations_input_bytes(&s->images, s->plan.storage) + rf_physics_input_bytes(&s->physics);
    needs->only_root_loads = task->ranks > 1;
    return plan_work(s, needs);
}

static rf_status load_task(rf_task *task) {
    reconstruct_state *s = task->state;
    if (!rf_scope_is_root(task->scope))
        return RF_OK;
    const rf_image_loading loading = {.storage = s->plan.storage,
                                      .spill_beside = task->result_path,
                                      .keep_mask = true,
                                      .checksums_rows = task->ranks > 1};
    RF_TRY(rf_observations_input_load(&task->job, task->context, loading, &s->images));
    rf_task_count_spill(task, s->images.spill);
    s->reconstruction.images = scan_images_of(&s->images, s->reconstruction.images.rows);
    return RF_OK;
}

static void note_new_advice(reconstruct_state *s) {
    const rf_error advice = rf_advice_of(&s->views, &s->reconstruction);
    if (advice.message[0] && strcmp(advice.message, s->advice.message) != 0)
        rf_scope_note(s->scope, "%s: %s", s->images.file.path, advice.message);
    s->advice = advice;
}

/* Rank 0 alone has loaded and surveyed the images, so the others get what it has chosen and found. */
static rf_status survey_scan(rf_task *task) {
    reconstruct_state *s = task->state;
    rf_scope *scope = task->scope;
    rf_views *views = &s->views;
    RF_TRY(rf_reconstruction_run(&s->reconstruction, RF_PHASE_SURVEY, scope->error));
    RF_TRY(check_scratch_files(s));
    RF_TRY(rf_observations_input_share(&task->job, &s->images));
    s->reconstruction.images.observations.loss = s->images.observations.loss;
    RF_TRY(rf_share_found_geometry(&task->job, s->open, views));
    rf_note_survey(scope, s->images.file.path, views, &s->reconstruction);
    rf_reconstruction *r = &s->reconstruction;
    /* The user learns of a wrong geometry now, and not after a long fit. */
    if (rf_verdict_stop(&r->survey.verdict) != RF_CONVERGED)
        note_new_advice(s);
    if (scope->options.no_page || !rf_scope_is_root(scope) || !rf_corrects_anything(r->corrections.summary) ||
        rf_fbp_check(&r->geometry, NULL) != RF_OK)
        return RF_OK;
    return rf_slices_before_and_after(r, &r->results, &s->before_and_after, scope->error);
}

/* The axis, the default grid and the fit's padding depend on the survey, so this plan can exceed the first.
 */
static rf_status replan_task(rf_task *task, rf_task_needs *needs) {
    reconstruct_state *s = task->state;
    RF_TRY(survey_scan(task));
    RF_TRY(choose_grid(task, &s->reconstruction.survey));
    RF_TRY(plan_work(s, needs));
    /* So that `check` counts it, and a folder that cannot take it is found before the work. */
    const rf_reconstruction *r = &s->reconstruction;
    if (!s->plan.volume_on_disk)
        return RF_OK;
    const int64_t slices = rf_part_of_rank(r, (rf_rank){.count = task->ranks}).slices.count;
    return open_volume_spill(s, slices * r->grid.shape[1] * r->grid.shape[2]);
}

static void describe(const rf_task *task, rf_text *text) {
    const reconstruct_state *s = task->state;
    rf_describe_volume("to be made", &s->reconstruction.grid, s->centre, text);
    rf_describe_views(&task->job, &s->views.geometry, text);
    rf_describe_physics(&task->job, &s->physics, text);
    rf_describe_observations(&task->job, &s->images, text);
}

/* Sets the outcome's verdict, and starts its text. */
static void state_verdict(const rf_task *task, rf_outcome *outcome, rf_error *text) {
    reconstruct_state *s = task->state;
    const rf_reconstruction *r = &s->reconstruction;
    const bool has_fit = rf_reconstruction_has_fit(&r->settings);
    if (!has_fit && r->stop == RF_CONVERGED)
        rf_outcome_set_done(outcome);
    else
        rf_outcome_set_stop(outcome, r->stop);
    const int64_t *shape = r->grid.shape;
    rf_error_write(text, "%" PRId64 " x %" PRId64 " x %" PRId64 " voxels (x, y, z)%s", shape[2], shape[1],
                   shape[0], r->settings.method == RF_METHOD_FBP ? " by filtered backprojection" : "");
    if (!outcome->converged)
        rf_error_append(text, "; NOT %s (%s)", has_fit ? "converged" : "to be trusted", outcome->stop_reason);
    if (has_fit) {
        outcome->iterations = r->fit_summary.iterations;
        outcome->loss = r->fit_summary.loss;
        rf_error_append(text, "%s after %" PRId64 " iterations\n  loss          %.9g (%s)",
                        outcome->converged ? "; converged" : "", outcome->iterations, outcome->loss,
                        rf_job_text(&task->job, RF_KEY_LOSS));
    }
    rf_error_append(text, "\n");
    if (r->fit_summary.allows_negative)
        rf_scope_note(task->scope, "%s: the images need negative attenuation, so the fit allows it",
                      s->images.file.path);
    note_new_advice(s);
    rf_json_put_text(task->scope, outcome->summary, "advice",
                     s->advice.message[0] ? s->advice.message : NULL);
}

static rf_status read_slices(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    reconstruct_state *s = entry->source;
    const rf_range slices = {.first = first, .count = count};
    RF_TRY(rf_reconstruction_read(&s->reconstruction, slices, to, s->scope->error));
    return check_scratch_files(s);
}

static void store_volume(reconstruct_state *s, rf_result *result) {
    const rf_reconstruction *r = &s->reconstruction;
    const int64_t *shape = r->grid.shape;
    rf_entry volume = {.path = "/volume/data", .set = rf_dataset_of('f', sizeof(float), 3, shape)};
    if (r->own.store.values && !s->scope->communicator) {
        volume.values = r->own.store.values;
    } else {
        volume.make = read_slices;
        volume.source = s;
        volume.block =
            rf_min(rf_slices_per_block(shape), s->plan.volume_on_disk ? s->plan.slab_slices : INT64_MAX);
        volume.communicator = s->scope->communicator;
    }
    rf_result_add(result, volume);
    rf_result_add_doubles(result, volume.path, "affine", r->grid.affine, 2, (const int64_t[]){4, 4});
}

static rf_status run_task(rf_task *task, const char *job_text, const char *checkpoint_path,
                          rf_outcome *outcome) {
    reconstruct_state *s = task->state;
    rf_scope *scope = task->scope;
    s->history = rf_history_start(scope, checkpoint_path, job_text, RF_HISTORY_OBJECTIVE);
    RF_TRY(rf_reconstruction_run(&s->reconstruction, RF_PHASE_VERDICT, scope->error));
    RF_TRY(check_scratch_files(s));
    RF_TRY(rf_block_history(&s->history, &s->reconstruction.blocks));

    rf_error text;
    state_verdict(task, outcome, &text);
    rf_result *result = &outcome->result;
    rf_result_start(scope, "this run", job_text, outcome->stop_reason, result);
    RF_TRY(rf_store_refinement(&s->reconstruction, &s->views, result, &text));
    store_volume(s, result);
    RF_TRY(rf_store_scanner(&s->reconstruction.corrections, &s->views.geometry, s->reconstruction.survey.air,
                            result));
    rf_history_store(&s->history, result);
    rf_result_add_views(result, &s->views);
    rf_summarise_survey(scope, &s->images, &s->views, &s->reconstruction, outcome->summary);
    RF_NEED(outcome->text = rf_scope_format(scope, "%s", text.message));
    return result->status;
}

static rf_status export_volume(const rf_task *task, const rf_result *result, rf_output *output) {
    return rf_export_volume(result, rf_export_levels_of(&task->job), output);
}

rf_reconstruct_figure_inputs rf_reconstruct_figures(rf_task *task) {
    reconstruct_state *s = task->state;
    rf_reconstruction_free_work(&s->reconstruction);
    return (rf_reconstruct_figure_inputs){
        .geometry = &s->views.geometry,
        .images = &s->images,
        .grid = &s->reconstruction.grid,
        .air = s->reconstruction.survey.air,
        .corrections = &s->reconstruction.corrections,
        .refines_gains = !s->reconstruction.route.fbp &&
                         (s->reconstruction.route.axis_by_band || !s->reconstruction.settings.fit.refine),
        .dispersion = s->reconstruction.survey.dispersion,
        .before_and_after = s->before_and_after};
}

rf_preview_inputs rf_reconstruct_preview(const rf_task *task) {
    const reconstruct_state *s = task->state;
    return (rf_preview_inputs){
        .reconstruction = &s->reconstruction, .views = &s->views, .phase = &s->images.phase};
}

static rf_status export_folder(const rf_task *task, const rf_result *stored) {
    return rf_export_slices(&task->job, stored);
}

const rf_task_methods rf_reconstruct_methods = {.export_folder = export_folder,
                                                .open = open_task,
                                                .plan = plan_task,
                                                .load = load_task,
                                                .replan = replan_task,
                                                .describe = describe,
                                                .run = run_task,
                                                .export = export_volume};
