/* The command `preview`. Each of its slices comes from the job itself, cropped to a band of rows. */
#include "report/preview.h"

#include "fit/reconstruct/quick_slice.h"
#include "geometry/field_of_view.h"
#include "job/recognise.h"
#include "job/tasks/figure_inputs.h"
#include "parallel/split.h"
#include "runner/runner.h"

/* A band has at least so many rows, and for phase retrieval so many of its filter's lengths. */
enum { BAND_ROWS = 2, CONE_BAND_ROWS = 4, BAND_FILTER_LENGTHS = 8 };
/* The sweeps: in columns from the axis, and as factors on the prior. */
static const double AXIS_SHIFTS[] = {-16, -8, -4, -2, -1, -0.5, 0, 0.5, 1, 2, 4, 8, 16};
static const double PRIOR_FACTORS[] = {0.25, 0.5, 1, 2, 4};
_Static_assert(RF_COUNT(AXIS_SHIFTS) <= RF_MAX_PREVIEW_FRAMES, "a page holds a sweep");

typedef struct previewer {
    rf_runner *runner;
    rf_job job;             /* as it was read */
    rf_source *sources;     /* before any image was opened */
    rf_range rows, columns; /* that the job selects, of the whole detector */
    int64_t band_rows, bin, middle_row;
    bool has_perspective;
    rf_preview page;
    rf_grid grid; /* of the first slice, which the others follow */
    float *slice;
} previewer;

static rf_status measure_scan(previewer *p) {
    rf_task *task = &p->runner->task;
    task->job = p->job;
    RF_TRY(rf_reconstruct_methods.open(task));
    const rf_preview_inputs scan = rf_reconstruct_preview(task);
    const rf_geometry *g = &scan.views->geometry;
    RF_TRY(rf_scope_prefix_error(task->scope, rf_fbp_check(g, task->scope->error),
                                 "a preview is made by filtered backprojection"));
    const rf_selection *part = &scan.views->selection;
    p->bin = rf_max(part->bin, 1);
    p->rows = part->views ? part->rows : (rf_range){.count = g->rows};
    p->columns = part->views ? part->columns : (rf_range){.count = g->columns};
    p->has_perspective = rf_geometry_has_perspective(g);
    const int64_t for_phase = (int64_t)(BAND_FILTER_LENGTHS * scan.phase->row_length);
    p->band_rows =
        p->bin * rf_min(rf_max(p->has_perspective ? CONE_BAND_ROWS : BAND_ROWS, for_phase), g->rows);
    p->middle_row = p->rows.first + p->rows.count / 2;
    if (p->has_perspective)
        p->middle_row = (int64_t)vd_clamp(
            rf_job_number_or(&task->job, RF_KEY_CENTRAL_ROW, (double)p->middle_row), 0, RF_MAX_SIDE);
    return RF_OK;
}

/* The first band's grid stands for the others', so that all slices have one size. */
static rf_status set_grid_keys(const previewer *p, rf_job *job) {
    rf_job_forget(job, RF_KEY_SIZE);
    rf_job_forget(job, RF_KEY_CENTRE);
    const double size[3] = {(double)p->grid.shape[2], (double)p->grid.shape[1], (double)p->grid.shape[0]};
    return p->slice ? rf_job_set_numbers(job, RF_KEY_SIZE, size, 3) : RF_OK;
}

/* Reads and surveys the band about a row. With no prior, it is for FBP. Only the first band makes notes. */
static rf_status load_band(previewer *p, int64_t row, const double *prior) {
    rf_runner *r = p->runner;
    rf_scope *scope = p->job.scope;
    scope->is_silent = p->slice != NULL;
    /* A folder's series leaves out the files that are already inputs, such as its flats. */
    scope->sources = p->sources;
    r->task = (rf_task){.scope = scope, .context = &r->context, .job = p->job};
    r->needs = (rf_task_needs){0};
    rf_job *job = &r->task.job;
    const int64_t first =
        rf_min(rf_max(row - p->band_rows / 2, p->rows.first), rf_range_end(p->rows) - p->band_rows);
    const double crop[4] = {(double)first, (double)p->band_rows, (double)p->columns.first,
                            (double)p->columns.count};
    RF_TRY(rf_job_set_numbers(job, RF_KEY_CROP, crop, 4));
    rf_job_forget(job, RF_KEY_OBSERVATIONS_DIGEST);
    rf_job_forget(job, RF_KEY_REFINE);
    RF_TRY(set_grid_keys(p, job));
    RF_TRY(rf_job_set_choice(job, RF_KEY_METHOD, prior ? RF_METHOD_STATISTICAL : RF_METHOD_FBP));
    if (prior) {
        rf_job_forget(job, RF_KEY_FILTER);
        RF_TRY(rf_job_set_number(job, RF_KEY_PRIOR, *prior));
    }
    RF_TRY(rf_runner_plan(r));
    RF_TRY(rf_runner_load(r, false));
    if (p->slice)
        return RF_OK;
    p->grid = rf_reconstruct_preview(&r->task).reconstruction->grid;
    RF_NEED(p->slice = rf_scope_alloc(scope, p->grid.shape[1] * p->grid.shape[2], sizeof(float), "a slice"));
    return RF_OK;
}

static rf_status add_fbp_slice(previewer *p, int frame, double number, double axis_shift) {
    rf_scope *scope = p->job.scope;
    RF_TRY(rf_middle_slice(rf_reconstruct_preview(&p->runner->task).reconstruction, axis_shift, p->slice,
                           scope->error));
    return rf_preview_add(scope, &p->page, frame, number, &p->grid, p->slice);
}

/* A slice away from a cone's central plane needs most of the rows, so a cone shows that plane alone. */
static rf_status show_rows(previewer *p) {
    const int count = p->has_perspective || p->rows.count < 4 * p->band_rows ? 1 : 3;
    p->page = (rf_preview){.frame_name = "row", .capacity = count};
    for (int i = 0; i < count; i++) {
        const int frame = (i + count / 2) % count; /* the middle one comes first */
        const int64_t row = p->middle_row + (frame - count / 2) * (p->rows.count / 4);
        RF_TRY(load_band(p, row, NULL));
        RF_TRY(add_fbp_slice(p, frame, (double)row, 0));
    }
    return RF_OK;
}

static rf_status sweep_axis(previewer *p) {
    p->page = (rf_preview){.frame_name = "axis_column", .capacity = RF_COUNT(AXIS_SHIFTS)};
    RF_TRY(load_band(p, p->middle_row, NULL));
    const rf_views *views = rf_reconstruct_preview(&p->runner->task).views;
    for (int i = 0; i < RF_COUNT(AXIS_SHIFTS); i++)
        RF_TRY(add_fbp_slice(p, i, rf_views_whole_column(views, views->axis_column + AXIS_SHIFTS[i]),
                             AXIS_SHIFTS[i]));
    return RF_OK;
}

static rf_status sweep_prior(previewer *p) {
    rf_runner *r = p->runner;
    const double stated = rf_job_number_or(&p->job, RF_KEY_PRIOR, 1);
    p->page = (rf_preview){.frame_name = "prior", .capacity = RF_COUNT(PRIOR_FACTORS)};
    for (int i = 0; i < RF_COUNT(PRIOR_FACTORS); i++) {
        const double prior = PRIOR_FACTORS[i] * (stated > 0 ? stated : 1);
        RF_TRY(load_band(p, p->middle_row, &prior));
        RF_TRY(r->methods->run(&r->task, r->job_text, NULL, &r->outcome));
        RF_TRY(rf_entry_fetch(rf_result_find(&r->outcome.result, "/volume/data", NULL), p->grid.shape[0] / 2,
                              1, p->slice));
        RF_TRY(rf_preview_add(p->job.scope, &p->page, i, prior, &p->grid, p->slice));
        (void)rf_reconstruct_figures(&r->task); /* frees the fit */
    }
    return RF_OK;
}

static rf_status make_frames(previewer *p, const char *sweep) {
    if (!sweep)
        return show_rows(p);
    if (strcmp(sweep, "axis") == 0)
        return sweep_axis(p);
    if (strcmp(sweep, "prior") == 0)
        return sweep_prior(p);
    return RF_REFUSE(p->job.scope->error, "the sweep is \"%s\", but must be \"axis\" or \"prior\"", sweep);
}

static rf_status name_page(rf_job *job, const char **path) {
    *path = job->scope->options.result;
    job->scope->options.result = NULL;
    if (*path)
        return RF_OK;
    RF_TRY(rf_job_fill(job, RF_KEY_OUTPUT));
    RF_NEED(*path = rf_job_file(job, RF_KEY_OUTPUT));
    RF_NEED(*path = rf_output_beside(job->scope, *path, ".preview.html"));
    return RF_OK;
}

static rf_status preview_job(rf_scope *scope, rf_runner *runner, const char *job, const char *sweep) {
    previewer p = {.runner = runner};
    const char *path;
    runner->task = (rf_task){.scope = scope, .context = &runner->context};
    RF_TRY(rf_job_read(scope, job, &p.job));
    if (rf_job_choice(&p.job, RF_KEY_TASK) != RF_TASK_RECONSTRUCT)
        return RF_JOB_REFUSE(&p.job, "only the task \"reconstruct\" has a preview");
    RF_TRY(name_page(&p.job, &path));
    p.sources = scope->sources;
    RF_TRY(measure_scan(&p));
    RF_TRY(rf_check_page_output(scope, path, RF_PREVIEW_PAGE));
    RF_TRY(make_frames(&p, sweep));
    RF_TRY(rf_preview_draw(scope, &p.page, p.job.path, path));

    rf_text_add(&scope->report.text, "%s: a preview of %s\n", path, p.job.path);
    cJSON *summary = rf_json_root(scope);
    RF_NEED(summary);
    rf_json_put_text(scope, summary, "preview", path);
    rf_json_put(scope, summary, p.page.frame_name,
                rf_json_numbers(scope, p.page.numbers, 0, p.page.capacity));
    rf_json_print(summary, false, &scope->report.json);
    scope->report.passed = true;
    return RF_OK;
}

rf_status rf_job_preview(rf_context *context, const char *job, const char *sweep,
                         const rf_job_options *options, rf_report **report, rf_error *error) {
    rf_scope scope;
    rf_runner runner = {0};
    rf_status status = rf_scope_enter(&scope, options, error);
    scope.options.ranks = NULL;
    scope.options.no_page = true;
    if (status == RF_OK && !context)
        status = RF_REFUSE(scope.error, "the context is a null pointer");
    if (status == RF_OK) {
        runner.context = rf_context_with_communicator(*context, NULL);
        runner.context.may_take_gpu = false;
        status = preview_job(&scope, &runner, job, sweep);
    }
    return rf_scope_leave(&scope, status, report);
}
