/* The task `register`: calls rf_register for each frame, and keeps the history and the checkpoints. */
#include "fit/register/register.h"
#include "geometry/view.h"
#include "job/export.h"
#include "job/history.h"
#include "job/inputs/describe.h"
#include "job/inputs/field_masks.h"
#include "job/inputs/frames.h"
#include "job/inputs/geometry.h"
#include "job/inputs/nuisances.h"
#include "job/inputs/physics.h"
#include "job/inputs/store_views.h"
#include "job/pose_summary.h"
#include "job/tasks/figure_inputs.h"
#include "numeric/trig.h"
#include "objectives/comparison.h"
#include "rayfit/pose.h"

#include <inttypes.h>

typedef struct register_state {
    rf_task *task;
    rf_volume_input volume;
    rf_observations_input images;
    rf_views views;
    rf_physics_input physics;
    unsigned nuisance;
    rf_start_pose start;
    rf_frames frames;
    double *frame_vectors; /* of the frame that is being fitted */

    rf_history history;
    /* One block of memory, which a checkpoint holds: a fit for each frame, and then a model for
       each of their views. A fit whose size is 0 is still to do. */
    rf_registration *fits;

    rf_view_model *models;
    int64_t fits_bytes;
    int64_t frames_done;
} register_state;

static rf_status open_task(rf_task *task) {
    rf_job *job = &task->job;
    register_state *r = rf_task_create_state(task, sizeof *r);
    RF_NEED(r);
    r->task = task;
    if (rf_job_has(job, RF_KEY_EXPORT))
        RF_TRY(rf_export_check_transform_name(task->scope, rf_job_text(job, RF_KEY_EXPORT)));
    RF_TRY(rf_volume_input_open_with_units(job, &r->volume));
    RF_TRY(rf_observations_input_open(job, &r->images, &r->views));
    RF_TRY(rf_physics_input_read(job, &r->views.geometry, &r->physics));
    RF_TRY(rf_volume_input_fill_water(job));
    RF_TRY(rf_job_fill(job, RF_KEY_AUTO_MASK));
    task->budget.held_bytes =
        rf_physics_input_bytes(&r->physics) + rf_field_masks_bytes(job, &r->images.file.stacks[RF_DATA]);
    task->budget.input_bytes = rf_size_add(rf_volume_input_bytes(&r->volume, false),
                                           rf_observations_input_bytes(&r->images, RF_IMAGES_IN_MEMORY));
    task->budget.geometry_bytes = rf_geometry_input_bytes(&r->images.file, &r->views);
    task->budget.picture_values =
        rf_size_add(rf_array_count(&r->volume.voxels), rf_geometry_pixels(&r->views.geometry));
    rf_budget_count_rays(&task->budget, &r->views.geometry, RF_TYPICAL_PASSES);
    return rf_start_pose_read(job, RF_POSE_OF_VOLUME, r->volume.centre, &r->start);
}

static rf_register_options options_of(const register_state *r) {
    const rf_job *job = &r->task->job;
    rf_register_options options = rf_register_default();
    options.start = r->start.matrix;
    options.max_iterations = (int64_t)rf_job_number(job, RF_KEY_MAX_ITERATIONS);
    options.robust = (rf_robust)rf_job_choice(job, RF_KEY_ROBUST);
    options.nuisance = r->nuisance;
    options.search_turn = rf_job_number_or(job, RF_KEY_SEARCH_TURN, 0) * (RF_PI / 180);
    options.search_shift = rf_job_number_or(job, RF_KEY_SEARCH_SHIFT, 0);
    rf_start_pose_sigmas(job, options.prior);
    rf_geometry_input_sigmas(job, options.geometry_sigma);
    options.prior_covariance = r->start.has_prior ? r->start.prior_covariance : NULL;
    return options;
}

static const rf_physics *physics_of(const register_state *r) {
    return r->physics.is_plain ? NULL : &r->physics.physics;
}

static rf_matching matching_of(const register_state *r) {
    const rf_register_options options = options_of(r);
    return rf_matching_of(r->images.observations.loss, &options, !r->physics.is_plain);
}

static void select_frame(const register_state *r, int64_t frame, rf_geometry *geometry,
                         rf_observations *observations) {
    rf_frame_at(&r->views.geometry, &r->images.observations, r->frames, frame, r->frame_vectors, geometry,
                observations);
}

/* The frames are fitted one at a time, and all need the same. */
static rf_status measure_needs(rf_task *task, rf_task_needs *needs) {
    const register_state *r = task->state;
    const rf_register_options options = options_of(r);
    rf_geometry geometry;
    rf_observations observations;
    select_frame(r, 0, &geometry, &observations);
    return rf_register_bytes(task->context, &r->volume.file.grid, &r->volume.voxels, &geometry, &observations,
                             &options, physics_of(r), &needs->work, &needs->exchange_bytes,
                             task->scope->error);
}

static rf_status plan_task(rf_task *task, rf_task_needs *needs) {
    register_state *r = task->state;
    rf_job *job = &task->job;
    RF_TRY(rf_job_fill_number(job, RF_KEY_MAX_ITERATIONS, (double)rf_register_default().max_iterations));
    RF_TRY(rf_job_fill(job, RF_KEY_ROBUST));
    RF_TRY(rf_nuisances_read(
        job, RF_NUISANCE_GAIN | RF_NUISANCE_OFFSET | RF_NUISANCE_RESPONSE | RF_NUISANCE_SCATTER,
        &r->nuisance));
    RF_TRY(rf_frames_of(job, &r->views, &r->frames));
    RF_NEED(r->frame_vectors =
                rf_scope_alloc(task->scope, r->frames.views, sizeof(double[RF_VIEW_NUMBERS]), "the views"));
    return measure_needs(task, needs);
}

static rf_status load_task(rf_task *task) {
    register_state *r = task->state;
    RF_TRY(rf_volume_input_read_attenuation(&task->job, &r->volume));
    return rf_observations_input_load(&task->job, task->context,
                                      (rf_image_loading){.storage = RF_IMAGES_IN_MEMORY}, &r->images);
}

static void describe(const rf_task *task, rf_text *text) {
    const register_state *r = task->state;
    rf_describe_volume_input(&r->volume, text);
    rf_describe_views(&task->job, &r->views.geometry, text);
    rf_describe_physics(&task->job, &r->physics, text);
    rf_describe_observations(&task->job, &r->images, text);
}

/* Fitting. */

static rf_status allocate_fits(register_state *r) {
    const int64_t frame_bytes = (int64_t)sizeof *r->fits + r->frames.views * (int64_t)sizeof *r->models;
    r->fits_bytes = r->frames.count * frame_bytes;
    RF_NEED(r->fits = rf_scope_alloc(r->task->scope, r->fits_bytes, 1, "the poses"));
    memset(r->fits, 0, (size_t)r->fits_bytes);
    r->models = (rf_view_model *)(r->fits + r->frames.count);
    r->history.state[1] =
        (rf_entry){.path = "/fits", .set = rf_dataset_of('u', 1, 1, &r->fits_bytes), .values = r->fits};
    return RF_OK;
}

static rf_status resume(register_state *r, rf_register_options *options) {
    rf_result stored;
    RF_TRY(rf_history_resume(&r->history, &stored));
    if (!r->history.rows)
        return RF_OK;
    const rf_entry *fits = rf_checkpoint_bytes_at(&stored, "/fits");
    if (!fits || rf_entry_slices(fits) != r->fits_bytes)
        return RF_REFUSE(r->task->scope->error, "%s: it lacks this job's frames; remove it to start afresh",
                         stored.name);
    RF_TRY(rf_entry_fetch(fits, 0, r->fits_bytes, r->fits));
    while (r->frames_done < r->frames.count - 1 && r->fits[r->frames_done].size)
        r->frames_done++;
    return rf_history_fetch_state(&r->history, &stored, &options->state, &options->state_bytes);
}

static int on_iteration(void *state, const rf_iteration *iteration) {
    register_state *r = state;
    const double progress = ((double)r->frames_done + iteration->progress) / (double)r->frames.count;
    return rf_history_on_iteration(&r->history, iteration, progress);
}

static bool explains_images(rf_stop stop) {
    return stop == RF_CONVERGED || stop == RF_UNDETERMINED || stop == RF_AMBIGUOUS;
}

/* The latest of the frames that are done whose pose can be trusted, or -1. */
static int64_t last_trusted_frame(const register_state *r) {
    for (int64_t frame = r->frames_done - 1; frame >= 0; frame--)
        if (explains_images(r->fits[frame].stop))
            return frame;
    return -1;
}

static rf_status fit_next_frame(register_state *r, rf_register_options options) {
    const int64_t frame = r->frames_done;
    const int64_t trusted = last_trusted_frame(r);
    if (trusted >= 0)
        options.start = r->fits[trusted].pose;
    /* The pose of the frame just before is near, so the search need not be wide. */
    if (trusted >= 0 && trusted == frame - 1) {
        options.search_turn = 0;
        options.search_shift = 0;
    }

    rf_geometry geometry;
    rf_observations observations;
    select_frame(r, frame, &geometry, &observations);
    rf_registration fit = {.size = sizeof fit};
    rf_error error;
    const rf_register_extras extras = {.physics = physics_of(r),
                                       .models = r->models + frame * r->frames.views};
    const rf_status status = rf_register_with(r->task->context, &r->volume.file.grid, &r->volume.voxels,
                                              &geometry, &observations, &options, extras, &fit, &error);
    RF_TRY(rf_history_fit_status(&r->history, status, &error, r->task->job.path));
    r->fits[frame] = fit;
    r->frames_done++;
    return RF_OK;
}

/* The outcome in words. */

static const char *covariance_source(const rf_registration *fit) {
    return fit->from_residuals ? "residuals" : "poisson";
}

static void say_verdict(const register_state *r, const rf_registration *fit, rf_error *text) {
    static const char *const advice_by_stop[] = {
        [RF_CONVERGED] = "",
        [RF_MAX_ITERATIONS] = "the fit had not settled; raise \"fit.max_iterations\"",
        [RF_NO_OVERLAP] =
            "at the start pose no ray meets the object; check the geometry, or give a nearer \"pose\"",
        [RF_BLANK_IMAGES] = "the images are blank: they show nothing but noise",
        [RF_POOR_FIT] = "the pose does not explain the images; check that they show this object and are not "
                        "mirrored or swapped, and the "
                        "geometry and units, and give a nearer \"pose\" or a wider \"fit.search_deg\"",
        [RF_UNDETERMINED] = "the images leave some directions undetermined, and the others are fitted; add a "
                            "view from another side",
        [RF_AMBIGUOUS] = "a second pose fits as well; add a view from another side, or a prior with "
                         "\"pose.sigma_rotation_deg\""};
    rf_error advice;
    rf_error_write(&advice, "%s", advice_by_stop[fit->stop]);
    const rf_matching matching = matching_of(r);
    if (fit->stop == RF_POOR_FIT && !matching.models && !matching.gain && !matching.offset)
        rf_error_append(&advice, ". Measured radiographs need \"objective.nuisance\": \"auto\"");
    rf_say_stop(fit->stop, fit->iterations, advice.message, text);
    if (fit->stop == RF_UNDETERMINED)
        for (int n = 0; n < fit->undetermined_count; n++)
            rf_say_undetermined(fit->undetermined[n], text);
    if (fit->stop == RF_AMBIGUOUS)
        rf_say_second_pose(fit->second_pose, r->start.centre, text);
}

static void summarise_fit(const register_state *r, const rf_registration *fit, cJSON *summary,
                          rf_error *text) {
    rf_scope *scope = r->task->scope;
    const rf_fitted_pose fitted = {
        .matrix = fit->pose, .rigid = fit->pose, .centre = r->start.centre, .covariance = fit->covariance};
    cJSON *pose = rf_summarise_pose(scope, fitted, summary, text);
    rf_error_append(
        text, "  loss          %.9g (%s; dispersion %.3g; %.1f%% of the volume's structure unconfirmed)\n",
        fit->loss, rf_job_text(&r->task->job, RF_KEY_LOSS), fit->dispersion, 100 * fit->unexplained);
    rf_json_put_text(scope, pose, "covariance_from", covariance_source(fit));
    rf_json_put_number(scope, summary, "dispersion", fit->dispersion);
    rf_json_put_number(scope, summary, "robust_scale", fit->robust_scale);
    rf_json_put_number(scope, summary, "unexplained", fit->unexplained);
}

static void note_noise(const register_state *r, const rf_registration *fit) {
    rf_scope *scope = r->task->scope;
    if (fit->robust_scale > 0 && rf_job_choice(&r->task->job, RF_KEY_ROBUST) == RF_ROBUST_AUTO)
        rf_scope_note(scope, "some pixels fit far worse than noise explains, so the last iterations gave "
                             "them less weight; \"objective.robust\": \"off\" prevents that");
    /* Scatter and a response curve leave no Poisson model to speak of. */
    if (r->images.observations.loss == RF_POISSON && fit->from_residuals && !matching_of(r).models)
        rf_scope_note(
            scope,
            "the residuals vary %.2f times as much as Poisson noise, so the covariance comes from them",
            fit->dispersion);
}

/* The pose is the last frame's. The verdict is that of the first frame that failed, or else of the last. */
static rf_status summarise(const register_state *r, rf_outcome *outcome) {
    rf_scope *scope = r->task->scope;
    const int64_t frames = r->frames.count;
    const rf_registration *last = &r->fits[frames - 1];
    int64_t deciding = frames - 1;
    int64_t converged = 0;
    for (int64_t frame = 0; frame < frames; frame++) {
        if (r->fits[frame].stop == RF_CONVERGED)
            converged++;
        else
            deciding = rf_min(deciding, frame);
        outcome->iterations += r->fits[frame].iterations;
        outcome->loss += r->fits[frame].loss;
    }
    rf_outcome_set_stop(outcome, r->fits[deciding].stop);

    rf_error text = {""};
    if (frames > 1)
        rf_error_write(&text, "%" PRId64 " of %" PRId64 " frames converged; frame %" PRId64 " ", converged,
                       frames, deciding);
    say_verdict(r, &r->fits[deciding], &text);
    if (deciding != frames - 1)
        rf_error_append(&text, "the last frame:\n");
    summarise_fit(r, last, outcome->summary, &text);
    RF_NEED(outcome->text = rf_scope_format(scope, "%s", text.message));
    if (last->stop == RF_CONVERGED)
        note_noise(r, last);
    if (rf_job_has(&r->task->job, RF_KEY_SEQUENCE)) {
        rf_json_put_number(scope, outcome->summary, "frames", (double)frames);
        rf_json_put_number(scope, outcome->summary, "frames_converged", (double)converged);
    }
    (void)rf_summarise_bad_pixels(scope, &r->images.bad_pixels, outcome->summary);
    return RF_OK;
}

/* The result. */

/* A field of rf_registration: one number, or a square matrix. */
typedef struct fit_field {
    const char *path;
    size_t offset;
    char kind;
    int bytes;
    int64_t side;
} fit_field;

static rf_status store_field_of_frames(const register_state *r, fit_field field, rf_result *result) {
    const int64_t shape[3] = {r->frames.count, field.side, field.side};
    const size_t field_bytes = (size_t)(field.bytes * field.side * field.side);
    char *values = rf_scope_alloc(result->scope, r->frames.count, field_bytes, "the poses");
    RF_NEED(values);
    for (int64_t frame = 0; frame < r->frames.count; frame++)
        memcpy(values + (size_t)frame * field_bytes, (const char *)&r->fits[frame] + field.offset,
               field_bytes);
    const int rank = field.side > 1 ? 3 : 1;
    rf_result_add(result, (rf_entry){.path = field.path,
                                     .set = rf_dataset_of(field.kind, field.bytes, rank, shape),
                                     .values = values});
    return RF_OK;
}

static rf_status store_sequence(const register_state *r, rf_result *result) {
    static const fit_field fields[] = {{.path = "/poses/matrix",
                                        .offset = offsetof(rf_registration, pose),
                                        .kind = 'f',
                                        .bytes = 8,
                                        .side = 4},
                                       {.path = "/poses/covariance",
                                        .offset = offsetof(rf_registration, covariance),
                                        .kind = 'f',
                                        .bytes = 8,
                                        .side = 6},
                                       {.path = "/poses/loss",
                                        .offset = offsetof(rf_registration, loss),
                                        .kind = 'f',
                                        .bytes = 8,
                                        .side = 1},
                                       {.path = "/poses/iterations",
                                        .offset = offsetof(rf_registration, iterations),
                                        .kind = 'i',
                                        .bytes = 8,
                                        .side = 1},
                                       {.path = "/poses/stop",
                                        .offset = offsetof(rf_registration, stop),
                                        .kind = 'i',
                                        .bytes = sizeof(rf_stop),
                                        .side = 1}};
    for (int i = 0; i < RF_COUNT(fields); i++)
        RF_TRY(store_field_of_frames(r, fields[i], result));
    return RF_OK;
}

/* In the order of the job's images. Returns the values, or NULL if there is no memory. */
static double *store_model_part(const register_state *r, rf_view_model_part part, rf_result *result) {
    const rf_frames frames = r->frames;
    const int64_t images = frames.count * frames.views;
    double *values = rf_scope_alloc(result->scope, images * part.count, sizeof(double), "the views' models");
    if (!values)
        return NULL;
    for (int64_t frame = 0; frame < frames.count; frame++)
        for (int64_t view = 0; view < frames.views; view++)
            memcpy(values + (frame * frames.frame_step + view * frames.view_step) * part.count,
                   (const char *)&r->models[frame * frames.views + view] + part.offset,
                   (size_t)part.count * sizeof(double));
    rf_result_add_doubles(result, part.path, NULL, values, part.count > 1 ? 2 : 1,
                          (const int64_t[]){images, part.count});
    return values;
}

static rf_status store_gains_and_offsets(const register_state *r, rf_result *result) {
    static const rf_view_model_part parts[] = {RF_FITTED_PART("gain", RF_VIEW_GAIN, 1),
                                               RF_FITTED_PART("offset", RF_VIEW_SCATTER, 1)};
    enum { OFFSETS = 2 };
    double *values[RF_COUNT(parts)];
    for (int i = 0; i < RF_COUNT(parts); i++)
        RF_NEED(values[i] = store_model_part(r, parts[i], result));
    const rf_domain domain = rf_compared_domain(r->images.observations.loss, r->images.observations.domain);
    for (int64_t i = 0; i < r->frames.count * r->frames.views; i++)
        values[OFFSETS][i] = rf_reported_offset(domain, values[OFFSETS][i]);
    return RF_OK;
}

static rf_status store(const register_state *r, rf_result *result) {
    const rf_registration *last = &r->fits[r->frames.count - 1];
    rf_history_store(&r->history, result);
    rf_result_add_views(result, &r->views);
    rf_result_add_doubles(result, "/pose/matrix", NULL, last->pose, 2, (const int64_t[]){4, 4});
    rf_result_add_doubles(result, "/pose/covariance", NULL, last->covariance, 2, (const int64_t[]){6, 6});
    rf_result_add_doubles(result, "/pose/covariance", "dispersion", &last->dispersion, 0, NULL);
    rf_result_add_text(result, "/pose/covariance", "from", covariance_source(last));
    rf_result_add_doubles(result, "/pose/covariance", "robust_scale", &last->robust_scale, 0, NULL);
    rf_result_add_doubles(result, "/pose/undetermined", NULL, last->undetermined[0], 2,
                          (const int64_t[]){last->undetermined_count, 6});
    if (last->stop == RF_AMBIGUOUS)
        rf_result_add_doubles(result, "/pose/second_matrix", NULL, last->second_pose, 2,
                              (const int64_t[]){4, 4});
    const rf_matching matching = matching_of(r);
    if (matching.gain || matching.offset)
        RF_TRY(store_gains_and_offsets(r, result));
    for (int i = 0; matching.models && i < RF_VIEW_MODEL_PARTS; i++)
        RF_NEED(store_model_part(r, rf_view_model_parts[i], result));
    if (rf_job_has(&r->task->job, RF_KEY_SEQUENCE))
        RF_TRY(store_sequence(r, result));
    return result->status;
}

static rf_status run_task(rf_task *task, const char *job_text, const char *checkpoint_path,
                          rf_outcome *outcome) {
    register_state *r = task->state;
    r->history = rf_history_start(task->scope, checkpoint_path, job_text, RF_HISTORY_POSE);
    RF_TRY(allocate_fits(r));
    rf_register_options options = options_of(r);
    options.on_iteration = on_iteration;
    options.user = r;
    RF_TRY(resume(r, &options));
    while (r->frames_done < r->frames.count) {
        RF_TRY(fit_next_frame(r, options));
        options.state = NULL; /* a checkpoint's state is that of one frame */
    }
    RF_TRY(summarise(r, outcome));
    rf_result_start(task->scope, "this run", job_text, outcome->stop_reason, &outcome->result);
    return store(r, &outcome->result);
}

static rf_status export_file(const rf_task *task, const rf_result *result, rf_output *output) {
    const register_state *r = task->state;
    return rf_export_transform(result->scope, r->fits[r->frames.count - 1].pose, &r->volume.file, output);
}

rf_register_figure_inputs rf_register_figures(const rf_task *task) {
    const register_state *r = task->state;
    return (rf_register_figure_inputs){.geometry = &r->views.geometry,
                                       .images = &r->images,
                                       .volume = &r->volume,
                                       .start = &r->start,
                                       .physics = physics_of(r),
                                       .matching = matching_of(r),
                                       .frames = r->frames.count,
                                       .frame_step = r->frames.frame_step};
}

const rf_task_methods rf_register_methods = {.open = open_task,
                                             .plan = plan_task,
                                             .load = load_task,
                                             .replan = measure_needs,
                                             .describe = describe,
                                             .run = run_task,
                                             .export = export_file};
