/* The task `register` with bodies: calls rf_track_bodies, gives it the frames as it asks for them, and keeps
   the history and the checkpoints. */
#include "fit/bodies/track.h"
#include "job/bodies/motion.h"
#include "job/bodies/summary.h"
#include "job/history.h"
#include "job/inputs/describe.h"
#include "job/inputs/geometry.h"
#include "job/inputs/store_views.h"
#include "job/tasks/figure_inputs.h"
#include "numeric/trig.h"

typedef struct track_state {
    rf_task *task;
    rf_bodies_input bodies;
    rf_observations_input images;
    rf_views views;
    rf_sequence_reader reader;
    rf_geometry geometry; /* frame after frame */
    rf_body_motion motion;
    rf_history history;
} track_state;

/* The patches' own gains and planes take the place of all that these keys set. */
static rf_status refuse_keys_of_one_volume(rf_job *job) {
    const rf_key keys[] = {RF_KEY_OBJECTIVE, RF_KEY_PHYSICS, RF_KEY_AUTO_MASK, RF_KEY_MAX_ITERATIONS};
    for (int i = 0; i < RF_COUNT(keys); i++)
        if (rf_job_has(job, keys[i]))
            return RF_JOB_REFUSE(job, "a fit of \"bodies\" needs no \"%s\"; remove it",
                                 rf_keys[keys[i]].path);
    RF_TRY(rf_job_refuse_without(job, RF_KEY_ACCELERATION, RF_KEY_ANGULAR_ACCELERATION));
    return rf_job_refuse_without(job, RF_KEY_ANGULAR_ACCELERATION, RF_KEY_ACCELERATION);
}

static rf_status order_views(track_state *t) {
    const rf_frames frames = t->reader.frames;
    t->geometry = t->views.geometry;
    double *vectors =
        rf_scope_alloc(t->task->scope, t->geometry.views, sizeof(double[RF_VIEW_NUMBERS]), "the views");
    RF_NEED(vectors);
    for (int64_t frame = 0; frame < frames.count; frame++)
        for (int64_t i = 0; i < frames.views; i++) {
            const rf_view view =
                rf_view_at(&t->views.geometry, frame * frames.frame_step + i * frames.view_step);
            rf_view_store(&view, vectors, frame * frames.views + i);
        }
    t->geometry.vectors = vectors;
    return RF_OK;
}

static void count_inputs(track_state *t) {
    rf_budget *budget = &t->task->budget;
    budget->held_bytes = rf_size_add(rf_bodies_input_bytes(&t->bodies), rf_sequence_reader_bytes(&t->images));
    budget->held_bytes = rf_size_add(budget->held_bytes, rf_motion_bytes(&t->motion));
    budget->geometry_bytes = 2 * rf_geometry_input_bytes(&t->images.file, &t->views);
    budget->picture_values = rf_geometry_pixels(&t->geometry);
}

static rf_status open_task(rf_task *task) {
    rf_job *job = &task->job;
    track_state *t = rf_task_create_state(task, sizeof *t);
    RF_NEED(t);
    t->task = task;
    RF_TRY(refuse_keys_of_one_volume(job));
    RF_TRY(rf_motion_check_export(job));
    RF_TRY(rf_bodies_input_open(job, &t->bodies));
    RF_TRY(rf_observations_input_open(job, &t->images, &t->views));
    rf_job_forget(job, RF_KEY_LOSS);
    t->reader = (rf_sequence_reader){.job = job, .input = &t->images};
    RF_TRY(rf_frames_of(job, &t->views, &t->reader.frames));
    RF_TRY(order_views(t));
    t->motion.bodies = &t->bodies;
    t->motion.frames = t->reader.frames.count;
    RF_TRY(rf_joints_read(job, &t->motion));
    count_inputs(t);
    return RF_OK;
}

/* The rest is known only once the bodies are loaded. */
static rf_status plan_task(rf_task *task, rf_task_needs *needs) {
    const track_state *t = task->state;
    needs->work.host =
        rf_size_mul(t->reader.frames.views * t->geometry.rows * t->geometry.columns, sizeof(float));
    return RF_OK;
}

static rf_status load_task(rf_task *task) {
    track_state *t = task->state;
    RF_TRY(rf_bodies_input_load(&task->job, &t->views, &t->bodies));
    return rf_sequence_reader_load(&t->reader, task->context->pool);
}

static int read_frame(void *state, int64_t frame, float *images) {
    track_state *t = state;
    rf_status *status = &t->history.callback_status;
    for (int64_t view = 0; view < t->reader.frames.views && *status == RF_OK; view++)
        *status = rf_sequence_reader_read(&t->reader, frame, view,
                                          images + view * t->geometry.rows * t->geometry.columns);
    return *status != RF_OK;
}

/* The history has a row for each frame. */
static int on_frame(void *state, int64_t frame) {
    track_state *t = state;
    const rf_body_fit *fits = rf_motion_fit(&t->motion, frame, 0);
    const uint64_t checksum = rf_checksum(0, fits, (size_t)t->bodies.count * sizeof *fits);
    const int64_t level = 0;
    const void *const row[RF_HISTORY_COLUMNS] = {
        [RF_HISTORY_LOSS] = &fits->loss, [RF_HISTORY_LEVEL] = &level, [RF_HISTORY_DIGEST] = &checksum};
    t->history.callback_status =
        rf_history_add(&t->history, row, (double)(frame + 1) / (double)t->motion.frames);
    return t->history.callback_status != RF_OK;
}

static int64_t polarity_of(const track_state *t) {
    const rf_job *job = &t->task->job;
    if (rf_job_choice(job, RF_KEY_KIND) == RF_KIND_LINE_INTEGRAL)
        return -1;
    return rf_job_choice(job, RF_KEY_KIND) == RF_KIND_COUNTS ? 1 : 0;
}

static rf_track_options options_of(track_state *t) {
    const rf_job *job = &t->task->job;
    rf_track_options options = {.size = sizeof options,
                                .frames = t->reader.frames.count,
                                .views = t->reader.frames.views,
                                .read_frame = read_frame,
                                .on_frame = on_frame,
                                .user = t,
                                .polarity = polarity_of(t),
                                .acceleration = rf_job_number_or(job, RF_KEY_ACCELERATION, 0),
                                .angular_acceleration =
                                    rf_job_number_or(job, RF_KEY_ANGULAR_ACCELERATION, 0) * (RF_PI / 180)};
    rf_geometry_input_sigmas(job, options.geometry_sigma);
    return options;
}

static rf_status measure_needs(rf_task *task, rf_task_needs *needs) {
    track_state *t = task->state;
    const rf_track_options options = options_of(t);
    rf_track_plan plan;
    count_inputs(t);
    RF_TRY(rf_bodies_explain(&task->job, &t->bodies,
                             rf_track_check(task->context, t->bodies.bodies, t->bodies.count, &t->geometry,
                                            &options, &plan, task->scope->error)));
    needs->work = plan.memory;
    for (int i = 0; i < t->bodies.count; i++)
        rf_note_mending(task->scope, &t->bodies.items[i], plan.mendings[i]);
    return RF_OK;
}

static void describe(const rf_task *task, rf_text *text) {
    const track_state *t = task->state;
    rf_describe_bodies(&t->bodies, text);
    rf_describe_views(&task->job, &t->geometry, text);
    rf_text_add(text, "  observations  %s: %s frame%s\n", t->images.file.path,
                rf_count_label(t->motion.frames).text, t->motion.frames == 1 ? "" : "s");
}

/* The fits and their covariances are one block, which is all that a checkpoint holds beside the history. */
static rf_status allocate_and_resume(track_state *t) {
    rf_scope *scope = t->task->scope;
    rf_body_motion *m = &t->motion;
    const int64_t fits = m->frames * t->bodies.count, side = rf_motion_covariance_side(m);
    const int64_t bytes = fits * (int64_t)sizeof *m->fits + m->frames * side * side * (int64_t)sizeof(double);
    RF_NEED(m->fits = rf_scope_alloc(scope, bytes, 1, "the poses"));
    memset(m->fits, 0, (size_t)bytes);
    m->covariances = (double *)(m->fits + fits);
    t->history.state[0] =
        (rf_entry){.path = "/state", .set = rf_dataset_of('u', 1, 1, &bytes), .values = m->fits};
    rf_result stored;
    RF_TRY(rf_history_resume(&t->history, &stored));
    if (!t->history.rows)
        return RF_OK;
    const rf_entry *state = rf_checkpoint_bytes_at(&stored, "/state");
    if (rf_entry_slices(state) != bytes || t->history.rows > m->frames)
        return RF_REFUSE(scope->error, "%s: it lacks this job's frames; remove it to start afresh",
                         stored.name);
    return rf_entry_fetch(state, 0, bytes, m->fits);
}

static rf_status run_task(rf_task *task, const char *job_text, const char *checkpoint_path,
                          rf_outcome *outcome) {
    track_state *t = task->state;
    t->history = rf_history_start(task->scope, checkpoint_path, job_text, RF_HISTORY_NO_EXTRA);
    RF_TRY(allocate_and_resume(t));
    rf_track_options options = options_of(t);
    options.frames_done = t->history.rows;
    rf_error error;
    const rf_status status = rf_track_bodies(task->context, t->bodies.bodies, t->bodies.count, &t->geometry,
                                             &options, t->motion.fits, t->motion.covariances, &error);
    RF_TRY(rf_history_fit_status(&t->history, status, &error, task->job.path));
    RF_TRY(rf_joints_measure(task->scope, &t->motion));
    RF_TRY(rf_motion_summarise(task->scope, &t->motion, outcome));
    rf_result_start(task->scope, "this run", job_text, outcome->stop_reason, &outcome->result);
    rf_history_store(&t->history, &outcome->result);
    rf_result_add_views(&outcome->result, &t->views);
    return rf_motion_store(&t->motion, rf_job_has(&task->job, RF_KEY_SEQUENCE), &outcome->result);
}

static rf_status export_file(const rf_task *task, const rf_result *result, rf_output *output) {
    const track_state *t = task->state;
    return rf_motion_export(result->scope, &t->motion, output);
}

static rf_status export_folder(const rf_task *task, const rf_result *stored) {
    (void)stored;
    const track_state *t = task->state;
    return rf_motion_export_transforms(&task->job, &t->motion);
}

rf_track_figure_inputs rf_track_figures(const rf_task *task) {
    const track_state *t = task->state;
    return (rf_track_figure_inputs){.geometry = &t->geometry, .reader = &t->reader, .motion = &t->motion};
}

const rf_task_methods rf_track_methods = {.open = open_task,
                                          .plan = plan_task,
                                          .load = load_task,
                                          .replan = measure_needs,
                                          .describe = describe,
                                          .run = run_task,
                                          .export = export_file,
                                          .export_folder = export_folder};
