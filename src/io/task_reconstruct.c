/* The task `reconstruct`: a survey of the scan, then the statistical fit, FBP, or the first for the geometry
   and the second for the volume. */
#include "backend/objective.h"
#include "base/checksum.h"
#include "fit/fbp.h"
#include "fit/scan_shape.h"
#include "io/export.h"
#include "io/history.h"
#include "io/images.h"
#include "io/json.h"
#include "io/page/figures.h"
#include "io/refinement.h"

#include <inttypes.h>
#include <stdlib.h>

enum { PIECE_BYTES = 4 << 20, MOST_SLAB_BYTES = 256 << 20 };

typedef struct task {
    rf_plan *plan;
    bool fbp;
    rf_reconstruction fit;
    rf_staging staging;
    rf_history history;
    float *depth; /* on the host, while it is needed */
    int64_t slab; /* of a plan that spills: the slices that are made at a time */
} task;

static void release(void *argument) {
    task *t = argument;
    rf_reconstruction_destroy(&t->fit);
    (void)rf_staging_finish(&t->staging, RF_OK, NULL);
    free(t->depth);
    t->depth = NULL;
}

static rf_status start_task(rf_plan *plan) {
    rf_job *job = &plan->job;
    RF_TRY(rf_job_fill(job, RF_KEY_METHOD));
    RF_TRY(rf_job_fill(job, RF_KEY_REFINE));
    task *t = plan->task_state = rf_scope_alloc(plan->scope, 1, sizeof *t, "the job's records");
    RF_NEED(t);
    *t = (task){plan,
                rf_job_choice(job, RF_KEY_METHOD) == RF_METHOD_FBP,
                {{plan->context},
                 .refine = rf_job_choices(job, RF_KEY_REFINE),
                 .wanted_voxels = rf_array_count(&plan->voxels)},
                {plan->context}};
    RF_TRY(rf_scope_hold(plan->scope, t, release));
    if (!t->fbp && rf_job_has(job, RF_KEY_FILTER))
        return RF_JOB_REFUSE(job, "\"fit.filter\" is for the method \"fbp\"; for \"statistical\", "
                                  "\"fit.prior\" sets the smoothness");
    if (t->fbp) {
        RF_TRY(rf_job_fill(job, RF_KEY_FILTER));
        RF_TRY(
            rf_scope_blame(plan->scope, rf_fbp_check(&plan->views.geometry, plan->scope->error), job->path));
    }
    RF_TRY(rf_job_fill(job, RF_KEY_PRIOR));
    t->fit.smoothing = rf_job_number(job, RF_KEY_PRIOR);
    return rf_job_has(job, RF_KEY_MAX_ITERATIONS)
               ? RF_OK
               : rf_job_set_number(job, RF_KEY_MAX_ITERATIONS,
                                   (double)rf_reconstruct_default().max_iterations);
}

static rf_status survey_spill(task *t) {
    static float unread;
    const rf_plan *plan = t->plan;
    rf_observations noise = plan->observations;
    rf_model model;
    rf_observed observed;
    noise.values.data = &unread;
    memset(noise.values.strides, 0, sizeof noise.values.strides);
    RF_TRY(rf_observations_prepare(&noise, RF_FORM_DEPTH, &model, &observed, plan->scope->error));
    return rf_survey_scan(&plan->views.geometry, model, &observed, NULL, &plan->spill->store, &t->fit.survey)
               ? rf_spill_status(plan->scope, plan->spill)
               : RF_OUT_OF_MEMORY(plan->scope->error, "the survey");
}

static rf_status survey(task *t) {
    rf_plan *plan = t->plan;
    rf_scope *scope = plan->scope;
    const rf_survey *found = &t->fit.survey;
    RF_TRY(plan->spill ? survey_spill(t)
                       : rf_reconstruction_survey(&t->fit, &plan->views.geometry, &plan->observations,
                                                  &t->depth, scope->error));
    if (!t->fbp) {
        free(t->depth);
        t->depth = NULL;
    }
    if (found->bright || found->striped)
        rf_scope_note(scope, "%s: pixels masked as bright spots: %s; as stripes: %s", plan->scan.path,
                      rf_count_label(found->bright).text, rf_count_label(found->striped).text);
    if (found->air != 0)
        rf_scope_note(scope, "%s: air has a line integral of %.3g, which is taken off", plan->scan.path,
                      found->air);
    if (found->wide)
        rf_scope_note(
            scope, "%s: the object is wider than the detector, so the level of the attenuation is uncertain",
            plan->scan.path);
    return RF_OK;
}

static rf_status report_fbp(void *scope, double share, rf_error *error) {
    (void)error;
    return rf_scope_progress(scope, share);
}

static rf_fbp_call fbp_call(const task *t) {
    const rf_plan *plan = t->plan;
    return (rf_fbp_call){plan->context,        plan->volume.grid,
                         plan->views.geometry, (rf_fbp_filter)rf_job_choice(&plan->job, RF_KEY_FILTER),
                         t->fit.survey,        plan->spill ? plan->spill->store : (rf_store){t->depth},
                         .slices = t->slab,    report_fbp,
                         plan->scope};
}

/* Two slabs, as `verify` holds the stored one too. */
static rf_footprint slab_bytes(const task *t) {
    const rf_fbp_call call = fbp_call(t);
    rf_footprint bytes = rf_fbp_bytes(&call);
    bytes.host =
        rf_max(bytes.host + 2 * t->slab * call.grid.shape[1] * call.grid.shape[2] * (int64_t)sizeof(float),
               rf_survey_bytes(&call.geometry, true));
    return bytes;
}

/* FBP that does not fit, or has several ranks, goes slab by slab. Thick slabs read and filter the least
 * twice. */
static void plan_slabs(task *t) {
    rf_plan *plan = t->plan;
    const int64_t *n = plan->volume.grid.shape;
    rf_images_plan_spill(plan);
    t->slab = rf_min(rf_max(MOST_SLAB_BYTES / (n[1] * n[2] * (int64_t)sizeof(float)), 1), n[0]);
    if (plan->ranks > 1)
        t->slab = rf_min(t->slab, rf_ceil_div(n[0], 8 * plan->ranks) * plan->ranks);
    while (t->slab > 1 && !rf_plan_fits(plan, slab_bytes(t)))
        t->slab = t->slab * 3 / 4;
}

/* The padding depends on the images, so the second plan can be larger than the first. */
static rf_status plan_task(rf_plan *plan, rf_footprint *bytes) {
    RF_TRY(plan->loaded ? survey(plan->task_state) : start_task(plan));
    task *t = plan->task_state;
    const rf_geometry *g = &plan->views.geometry;
    rf_pyramid *pyramid = &t->fit.problem.pyramid;
    rf_scene *scene = &pyramid->levels[0].scene;
    *scene = (rf_scene){
        rf_padded_grid(&plan->volume.grid, g, &t->fit.survey, t->fit.refine & ~RF_REFINE_AXIS), *g};
    pyramid->model.loss = plan->observations.loss;
    *bytes = (rf_footprint){0};
    if (!t->fbp || t->fit.refine) {
        RF_TRY(rf_scope_blame(plan->scope, rf_grid_check(&scene->grid, plan->scope->error),
                              "with the padding that the views need"));
        *bytes = rf_reconstruction_bytes(t->fit);
    }
    if (t->fbp) {
        const rf_fbp_call call = fbp_call(t);
        const rf_footprint own = rf_fbp_bytes(&call);
        bytes->host = rf_max(bytes->host, own.host) +
                      (rf_geometry_pixels(g) + t->fit.wanted_voxels) * (int64_t)sizeof(float);
        bytes->backend = rf_max(bytes->backend, own.backend);
    } else if (plan->context->device) {
        bytes->host += rf_geometry_pixels(g) * (int64_t)sizeof(float);
    }
    if (t->fbp && !t->fit.refine && !plan->loaded && (plan->ranks > 1 || !rf_plan_fits(plan, *bytes)))
        plan_slabs(t);
    if (plan->spills)
        *bytes = slab_bytes(t);
    plan->exchange_bytes = plan->spills ? 4 * t->fit.wanted_voxels
                                        : (t->fit.refine ? 28 : 4) * rf_geometry_pixels(g) +
                                              8 * rf_size_product(scene->grid.shape, 3);
    return RF_OK;
}

static rf_status copy_state(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    const task *t = entry->source;
    rf_backend_copy(t->plan->context, to, (const char *)t->fit.backend_state + first, count);
    return rf_context_finish(t->plan->context, RF_OK, t->plan->scope->error);
}

static rf_status resume(task *t) {
    rf_scope *scope = t->plan->scope;
    rf_reconstruction *fit = &t->fit;
    rf_result stored;
    RF_TRY(rf_history_resume(&t->history, &stored));
    if (!t->history.rows)
        return RF_OK;
    const rf_entry *host = rf_history_state(&stored, "/state"),
                   *volumes = rf_history_state(&stored, "/volumes");
    const bool fits = volumes && rf_entry_slices(host) == fit->host_state_bytes &&
                      rf_entry_slices(volumes) == fit->backend_state_bytes;
    char *piece = rf_scope_alloc(scope, PIECE_BYTES, 1, "the checkpoint");
    RF_NEED(piece);
    RF_TRY(fits ? rf_entry_fetch(host, 0, fit->host_state_bytes, fit->host_state) : RF_OK);
    for (int64_t first = 0; fits && first < fit->backend_state_bytes; first += PIECE_BYTES) {
        const int64_t count = rf_min(PIECE_BYTES, fit->backend_state_bytes - first);
        RF_TRY(rf_entry_fetch(volumes, first, count, piece));
        rf_backend_copy(t->plan->context, (char *)fit->backend_state + first, piece, count);
    }
    return fits && rf_reconstruction_resume(fit)
               ? RF_OK
               : RF_REFUSE(scope->error, "%s: its state does not come from this fit; run without --resume",
                           stored.name);
}

static rf_status run_fit(task *t, rf_outcome *outcome) {
    rf_scope *scope = t->plan->scope;
    rf_reconstruction *fit = &t->fit;
    rf_stage_observed(&t->staging, &fit->problem.pyramid.levels[0].observed, rf_stage_input);
    RF_TRY(rf_staging_status(&t->staging, scope->error));
    RF_TRY(rf_reconstruction_create(fit, scope->error));
    t->history.state[0] =
        (rf_entry){"/state", NULL, rf_set_of('u', 1, 1, &fit->host_state_bytes), .values = fit->host_state};
    t->history.state[1] =
        (rf_entry){"/volumes",         NULL,        rf_set_of('u', 1, 1, &fit->backend_state_bytes),
                   .make = copy_state, .source = t, .block = PIECE_BYTES};
    rf_checkpoints_expect(&t->history.checkpoints, fit->backend_state_bytes);
    RF_TRY(resume(t));
    const rf_reconstruction_state *s = fit->state;
    while (!rf_reconstruction_finished(fit) &&
           (double)s->iterations < rf_job_number(&t->plan->job, RF_KEY_MAX_ITERATIONS)) {
        RF_TRY(rf_reconstruction_iterate(fit, scope->error));
        const uint64_t checksum = rf_checksum(0, fit->host_state, (size_t)fit->host_state_bytes);
        const void *const row[RF_COLUMNS] = {&s->descent.value.loss, &s->stage.level,
                                             &checksum, [RF_HISTORY_OBJECTIVE] = &s->descent.value.total};
        RF_TRY(rf_history_add(&t->history, row, rf_reconstruction_progress(fit)));
    }
    outcome->converged = rf_reconstruction_finished(fit);
    outcome->stop_reason = outcome->converged ? "converged" : "max_iterations";
    outcome->iterations = s->iterations;
    outcome->loss = rf_reconstruction_conclude(fit);
    return rf_context_finish(t->plan->context, RF_OK, scope->error);
}

static rf_status crop(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    const task *t = entry->source;
    return rf_reconstruction_crop(&t->fit, entry->set.shape, first, count, to, t->plan->scope->error);
}

static rf_status make_slab(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    const task *t = entry->source;
    rf_scope *scope = t->plan->scope;
    const rf_activity before = rf_scope_clock(scope, RF_COMPUTING);
    rf_fbp_call call = fbp_call(t);
    call.volume = to, call.first_slice = first, call.slices = count;
    RF_TRY(rf_fbp(&call, scope->error));
    rf_scope_clock(scope, before);
    return rf_spill_status(scope, t->plan->spill);
}

static rf_status run_fbp(task *t, rf_entry *volume) {
    if (t->plan->spill) {
        volume->make = make_slab, volume->block = t->slab;
        return RF_OK;
    }
    rf_reconstruction_destroy(&t->fit);
    rf_fbp_call call = fbp_call(t);
    RF_NEED(volume->values = call.volume =
                rf_scope_alloc(t->plan->scope, t->fit.wanted_voxels, sizeof(float), "the volume"));
    volume->make = NULL;
    return rf_fbp(&call, t->plan->scope->error);
}

static rf_status run_task(rf_plan *plan, const char *job, const char *checkpoint, rf_outcome *outcome) {
    rf_scope *scope = plan->scope;
    task *t = plan->task_state;
    const int64_t *n = plan->volume.grid.shape;
    const bool fits = !t->fbp || t->fit.refine;
    t->history = (rf_history){scope, rf_checkpoints_start(scope, checkpoint, job), RF_HISTORY_OBJECTIVE};
    outcome->converged = true;
    outcome->stop_reason = "done";
    RF_TRY(fits ? run_fit(t, outcome) : RF_OK);

    rf_error text;
    rf_error_write(&text, "%" PRId64 " x %" PRId64 " x %" PRId64 " voxels (x, y, z)%s", n[2], n[1], n[0],
                   t->fbp ? " by filtered backprojection" : "");
    if (fits)
        rf_error_append(&text, "; %s after %" PRId64 " iterations\n  loss          %.9g (%s)",
                        outcome->converged ? "converged" : "NOT converged (max_iterations)",
                        outcome->iterations, outcome->loss, rf_job_text(&plan->job, RF_KEY_LOSS));
    rf_error_append(&text, "\n");
    rf_result *result = &outcome->result;
    rf_result_start(scope, "this run", job, outcome->stop_reason, result);
    RF_TRY(rf_refinement_store(plan, &t->fit, outcome, &text));
    rf_entry volume = {"/volume/data", NULL,        rf_set_of('f', 4, 3, n),
                       .make = crop,   .source = t, .block = rf_max(PIECE_BYTES / (4 * n[1] * n[2]), 1)};
    RF_TRY(t->fbp ? run_fbp(t, &volume) : RF_OK);
    rf_result_add(result, volume);
    rf_result_add_doubles(result, "/volume/data", "affine", plan->volume.grid.affine, 2,
                          (const int64_t[]){4, 4});
    rf_history_store(&t->history, result);
    rf_result_add_views(result, &plan->views);

    cJSON *masked = rf_summarise_masks(plan, outcome->summary);
    rf_json_put_number(scope, masked, "bright", (double)t->fit.survey.bright);
    rf_json_put_number(scope, masked, "striped", (double)t->fit.survey.striped);
    rf_json_put_number(scope, outcome->summary, "air", t->fit.survey.air);
    RF_NEED(outcome->text = rf_scope_format(scope, "%s", text.message));
    return result->status;
}

static void draw(rf_page *page, rf_plan *plan) {
    task *t = plan->task_state;
    const double air = t->fit.survey.air;
    release(t);
    rf_draw_reconstruction(page, plan, air);
}

const rf_task_kind rf_reconstruct_task = {rf_plan_open, plan_task,       rf_plan_load, rf_plan_describe,
                                          run_task,     rf_export_write, draw};
