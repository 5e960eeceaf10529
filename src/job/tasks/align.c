/* The task `align_points`: moves a cloud onto another cloud, or onto an isosurface of a volume. */
#include "fit/align/align.h"
#include "io/readers/cloud_file.h"
#include "job/history.h"
#include "job/pose_summary.h"
#include "job/tasks/figure_inputs.h"

/* In Hounsfield units. A CT pads what it has not scanned with values far below this. */
static const float AIR = -1000;
/* Fewer points span no plane. */
enum { LEAST_SURFACE_POINTS = 3 };

typedef struct align_state {
    rf_cloud_file *moving_file;
    rf_cloud_file *fixed_file; /* NULL if the fixed cloud is the surface of the volume */
    rf_volume_input volume;
    rf_cloud moving, fixed;
    rf_start_pose start;
    rf_align_options options;

    rf_history history;
    rf_alignment fit;
    /* Parts of the fit, as the result stores them. */
    double rigid_covariance[36];
    double undetermined[49];
    double scale_sigma;
} align_state;

static rf_status read_cloud(rf_task *task, const char *path, rf_sha *sha, rf_cloud_file **file,
                            rf_cloud *cloud) {
    rf_scope *scope = task->scope;
    rf_scope_start_timing(scope, RF_READING);
    RF_TRY(rf_cloud_file_read(scope, path, file));
    rf_scope_start_timing(scope, RF_COMPUTING);
    rf_sha_array(sha, "xyz", &(*file)->points);
    task->budget.held_bytes += (*file)->bytes;
    return rf_cloud_measure(&(*file)->points, path, cloud, scope->error);
}

static rf_status open_volume(rf_task *task, align_state *a) {
    const rf_key file_key = rf_job_has(&task->job, RF_KEY_FIXED) ? RF_KEY_FIXED : RF_KEY_VOLUME_FILE;
    RF_TRY(rf_volume_input_open(&task->job, file_key, &a->volume));
    task->budget.input_bytes = rf_volume_input_bytes(&a->volume, false);
    task->budget.picture_values = rf_array_count(&a->volume.voxels);
    return RF_OK;
}

static rf_status open_task(rf_task *task) {
    rf_job *job = &task->job;
    align_state *a = rf_task_create_state(task, sizeof *a);
    RF_NEED(a);
    RF_TRY(rf_job_refuse_pair(job, RF_KEY_FIXED, RF_KEY_VOLUME_FILE));
    RF_TRY(rf_job_refuse_pair(job, RF_KEY_FIXED, RF_KEY_PHANTOM));
    if (!rf_job_has(job, RF_KEY_FIXED) && !rf_job_has(job, RF_KEY_VOLUME))
        return RF_JOB_REFUSE(job, "the key \"points.fixed\" is missing. %s", rf_keys[RF_KEY_FIXED].help);
    const char *moving_path = rf_job_file(job, RF_KEY_MOVING);
    RF_NEED(moving_path);
    const char *fixed_path = NULL;
    bool fixed_is_cloud = false;
    if (rf_job_has(job, RF_KEY_FIXED)) {
        RF_NEED(fixed_path = rf_job_file(job, RF_KEY_FIXED));
        RF_TRY(rf_cloud_file_is(task->scope, fixed_path, &fixed_is_cloud));
    }

    rf_sha sha = rf_sha_start(task->scope);
    RF_TRY(read_cloud(task, moving_path, &sha, &a->moving_file, &a->moving));
    if (fixed_is_cloud && (rf_job_has(job, RF_KEY_LEVEL) || rf_job_has(job, RF_KEY_VOLUME)))
        return RF_JOB_REFUSE(job,
                             "%s is a cloud, so \"points.level\" and \"volume\" have no meaning; remove them",
                             fixed_path);
    if (fixed_is_cloud)
        RF_TRY(read_cloud(task, fixed_path, &sha, &a->fixed_file, &a->fixed));
    else
        RF_TRY(open_volume(task, a));
    RF_TRY(rf_job_pin(job, RF_KEY_POINTS_DIGEST, "the clouds", &sha));
    return rf_start_pose_read(job, RF_POSE_OF_CLOUD, a->moving.centroid, &a->start);
}

/* A volume's surface has no points until it is loaded. */
static rf_status plan_task(rf_task *task, rf_task_needs *needs) {
    const align_state *a = task->state;
    needs->work.host = rf_align_bytes(a->moving.finite_count, a->fixed.finite_count);
    needs->work.backend = task->context->device ? needs->work.host : 0;
    return RF_OK;
}

static void raise_padding_to_air(const rf_array *volume) {
    float *voxels = volume->data;
    const int64_t count = rf_array_count(volume);
    for (int64_t i = 0; i < count; i++)
        voxels[i] = voxels[i] < AIR ? AIR : voxels[i];
}

/* The level is in the file's own values. NaN has rf_iso_surface choose it. */
static rf_status extract_surface(rf_task *task, align_state *a) {
    rf_job *job = &task->job;
    rf_scope *scope = task->scope;
    const rf_grid *grid = &a->volume.file.grid;
    RF_TRY(rf_volume_input_read(job, &a->volume));
    double level = rf_job_number_or(job, RF_KEY_LEVEL, NAN);
    if (isnan(level) || level > AIR)
        raise_padding_to_air(&a->volume.voxels);

    int64_t count = 0;
    RF_TRY(rf_iso_surface(task->context, grid, &a->volume.voxels, &level, NULL, &count, scope->error));
    RF_TRY(rf_job_fill_number(job, RF_KEY_LEVEL, level));
    if (count < LEAST_SURFACE_POINTS || count > RF_MAX_POINTS)
        return RF_JOB_REFUSE(job,
                             "the volume crosses the level %g at %s places; give a \"points.level\" between "
                             "the values of the air and of the object",
                             level, rf_count_label(count).text);
    double *coordinates = rf_scope_alloc(scope, count, sizeof(double[3]), "the surface");
    RF_NEED(coordinates);
    task->budget.held_bytes += count * (int64_t)sizeof(double[3]);
    const rf_array points = rf_array_dense(coordinates, RF_F64, 2, (const int64_t[]){count, 3});
    RF_TRY(rf_iso_surface(task->context, grid, &a->volume.voxels, &level, &points, &count, scope->error));
    return rf_cloud_measure(&points, "the volume's surface", &a->fixed, scope->error);
}

/* The default radius and voxel depend on the clouds. */
static rf_status read_options(rf_job *job, align_state *a) {
    rf_align_options *options = &a->options;
    *options = rf_align_default();
    options->start = a->start.matrix;
    options->radius = rf_job_number_or(job, RF_KEY_RADIUS, 0);
    options->voxel = rf_job_number_or(job, RF_KEY_VOXEL, 0);
    rf_align_choose_defaults(&a->moving, &a->fixed, options);
    RF_TRY(rf_job_fill_number(job, RF_KEY_RADIUS, options->radius));
    RF_TRY(rf_job_fill_number(job, RF_KEY_VOXEL, options->voxel));
    RF_TRY(rf_job_fill_number(job, RF_KEY_MAX_ITERATIONS, (double)options->max_iterations));
    RF_TRY(rf_job_fill(job, RF_KEY_POINTS_METHOD));
    RF_TRY(rf_job_fill(job, RF_KEY_POINTS_SCALE));
    RF_TRY(rf_job_fill(job, RF_KEY_POINTS_SEARCH));
    options->max_iterations = (int64_t)rf_job_number(job, RF_KEY_MAX_ITERATIONS);
    options->method = (rf_align_method)rf_job_choice(job, RF_KEY_POINTS_METHOD);
    options->scale = rf_job_is_on(job, RF_KEY_POINTS_SCALE);
    options->search = (rf_align_search)rf_job_choice(job, RF_KEY_POINTS_SEARCH);
    return RF_OK;
}

static rf_status load_task(rf_task *task) {
    align_state *a = task->state;
    if (!a->fixed_file)
        RF_TRY(extract_surface(task, a));
    return read_options(&task->job, a);
}

static void describe(const rf_task *task, rf_text *text) {
    const align_state *a = task->state;
    rf_text_add(text, "  moving        %s: %s finite points\n", a->moving_file->words.path,
                rf_count_label(a->moving.finite_count).text);
    if (a->fixed_file)
        rf_text_add(text, "  fixed         %s", a->fixed_file->words.path);
    else
        rf_text_add(text, "  fixed         the surface of %s",
                    a->volume.file.path ? a->volume.file.path : "the built-in object");
    rf_text_add(text, ": %s finite points\n", rf_count_label(a->fixed.finite_count).text);
    rf_text_add(text, "  matches       within %g, on voxels of %g\n", a->options.radius, a->options.voxel);
}

static int on_iteration(void *history, const rf_iteration *iteration) {
    return rf_history_on_iteration(history, iteration, iteration->progress);
}

/* With a scale, a pose has a seventh parameter. */
static int parameter_count(const align_state *a) {
    return a->options.scale ? 7 : 6;
}

static void unpack_fit(align_state *a) {
    const rf_alignment *fit = &a->fit;
    const int parameters = parameter_count(a);
    for (int i = 0; i < 6; i++)
        for (int j = 0; j < 6; j++)
            a->rigid_covariance[6 * i + j] = fit->covariance[i][j];
    for (int n = 0; n < fit->undetermined_count; n++)
        for (int j = 0; j < parameters; j++)
            a->undetermined[parameters * n + j] = fit->undetermined[n][j];
    a->scale_sigma = fit->scale * sqrt(fit->covariance[6][6]);
}

static void store(const align_state *a, rf_result *result) {
    const rf_alignment *fit = &a->fit;
    rf_history_store(&a->history, result);
    rf_result_add_doubles(result, "/pose/matrix", NULL, fit->pose, 2, (const int64_t[]){4, 4});
    rf_result_add_text(result, "/pose/matrix", "into", a->fixed_file ? "points" : "volume");
    rf_result_add_doubles(result, "/pose/covariance", NULL, a->rigid_covariance, 2, (const int64_t[]){6, 6});
    rf_result_add_doubles(result, "/pose/covariance", "centre", fit->centre, 1, (const int64_t[]){3});
    rf_result_add_doubles(result, "/pose/undetermined", NULL, a->undetermined, 2,
                          (const int64_t[]){fit->undetermined_count, parameter_count(a)});
    if (a->options.scale) {
        rf_result_add_doubles(result, "/pose/scale", NULL, &fit->scale, 0, NULL);
        rf_result_add_doubles(result, "/pose/scale", "sigma", &a->scale_sigma, 0, NULL);
    }
}

/* The rigid pose that has the fit's rotation, and takes the centroid to where the fit takes it. */
static void remove_scale(const rf_alignment *fit, const double centroid[3], double rigid[16]) {
    memcpy(rigid, fit->pose, sizeof fit->pose);
    for (long i = 0; i < 3; i++) {
        const double *row = fit->pose + 4 * i;
        for (int j = 0; j < 3; j++)
            rigid[4 * i + j] = row[j] / fit->scale;
        rigid[4 * i + 3] = fit->centre[i] - v3_dot(v3_set(row), v3_set(centroid)) / fit->scale;
    }
}

static void say_verdict(const rf_alignment *fit, rf_error *text) {
    static const char *const advice[] = {
        [RF_MAX_ITERATIONS] = "the fit had not settled; raise \"fit.max_iterations\"",
        [RF_NO_OVERLAP] = "no point has a partner within \"points.radius\"; check the units, and give a "
                          "nearer \"pose\" or a wider radius",
        [RF_POOR_FIT] = "the surfaces do not agree; check that they show one object in one unit, crop away "
                        "what is not of it, or give a nearer \"pose\"",
        [RF_UNDETERMINED] =
            "the surfaces can slide on each other, so only the other directions are fitted; scan "
            "a part with more shape"};
    rf_say_stop(fit->stop, fit->iterations, advice[fit->stop], text);
    if (fit->stop == RF_UNDETERMINED)
        for (int n = 0; n < fit->undetermined_count; n++)
            rf_say_undetermined(fit->undetermined[n], text);
}

static rf_status summarise(rf_scope *scope, const align_state *a, rf_outcome *outcome) {
    const rf_alignment *fit = &a->fit;
    rf_outcome_set_stop(outcome, fit->stop);
    outcome->loss = fit->loss;
    outcome->iterations = fit->iterations;

    rf_error text = {""};
    say_verdict(fit, &text);
    double rigid[16];
    remove_scale(fit, a->start.centre, rigid);
    const rf_fitted_pose fitted = {
        .matrix = fit->pose, .rigid = rigid, .centre = a->start.centre, .covariance = a->rigid_covariance};
    cJSON *pose = rf_summarise_pose(scope, fitted, outcome->summary, &text);
    if (a->options.scale) {
        rf_error_append(&text, "  scale         %.7g +- %.2g\n", fit->scale, a->scale_sigma);
        rf_json_put_number(scope, pose, "scale", fit->scale);
        rf_json_put_number(scope, pose, "sigma_scale", a->scale_sigma);
    }
    rf_error_append(
        &text, "  points        %.0f%% matched and %.0f%% agreeing, %.3g apart%s; %s dropped as not finite\n",
        100 * fit->matched, 100 * fit->agreeing, fit->residual, fit->searched ? ", after a search" : "",
        rf_count_label(fit->dropped).text);
    rf_json_put_number(scope, outcome->summary, "matched", fit->matched);
    rf_json_put_number(scope, outcome->summary, "agreeing", fit->agreeing);
    rf_json_put_number(scope, outcome->summary, "residual", fit->residual);
    rf_json_put_number(scope, outcome->summary, "dropped", (double)fit->dropped);
    rf_json_put(scope, outcome->summary, "searched", cJSON_CreateBool(fit->searched != 0));
    RF_NEED(outcome->text = rf_scope_format(scope, "%s", text.message));
    return RF_OK;
}

/* An alignment takes seconds at most, so it keeps no checkpoint. */
static rf_status run_task(rf_task *task, const char *job_text, const char *checkpoint_path,
                          rf_outcome *outcome) {
    (void)checkpoint_path;
    align_state *a = task->state;
    a->history = rf_history_start(task->scope, NULL, job_text, RF_HISTORY_POSE);
    a->options.on_iteration = on_iteration;
    a->options.user = &a->history;
    rf_error error;
    const rf_status status =
        rf_align_clouds(task->context, &a->moving, &a->fixed, a->options, &a->fit, &error);
    RF_TRY(rf_history_fit_status(&a->history, status, &error, task->job.path));
    unpack_fit(a);
    RF_TRY(summarise(task->scope, a, outcome));
    rf_result_start(task->scope, "this run", job_text, outcome->stop_reason, &outcome->result);
    store(a, &outcome->result);
    return outcome->result.status;
}

rf_align_figure_inputs rf_align_figures(const rf_task *task) {
    const align_state *a = task->state;
    return (rf_align_figure_inputs){.moving = &a->moving.points,
                                    .fixed = &a->fixed.points,
                                    .start = &a->start,
                                    .moving_radius = a->moving.spread,
                                    .match_radius = a->options.radius};
}

const rf_task_methods rf_align_methods = {.open = open_task,
                                          .plan = plan_task,
                                          .load = load_task,
                                          .replan = plan_task,
                                          .describe = describe,
                                          .run = run_task};
