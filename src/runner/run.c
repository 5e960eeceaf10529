/* The job runner: the commands run, check, verify and report. Each opens and plans the job in the same way.
 */
#include "base/checksum.h"
#include "io/memory.h"
#include "job/checkpoint.h"
#include "job/compare.h"
#include "job/recognise.h"
#include "parallel/split.h"
#include "report/report.h"
#include "runner/converged_inputs.h"
#include "runner/export_owner.h"
#include "runner/outputs.h"
#include "runner/runner.h"

static const rf_task_methods *const TASKS[] = {
    [RF_TASK_PROJECT] = &rf_project_methods,         [RF_TASK_REGISTER] = &rf_register_methods,
    [RF_TASK_RECONSTRUCT] = &rf_reconstruct_methods, [RF_TASK_CALIBRATE] = &rf_calibrate_methods,
    [RF_TASK_ADJUST] = &rf_adjust_methods,           [RF_TASK_ALIGN] = &rf_align_methods,
    [RF_TASK_PREPARE] = &rf_prepare_methods,         [RF_TASK_PLAN] = &rf_plan_methods};

static const rf_task_methods *const TASKS_WITH_BODIES[] = {
    [RF_TASK_PROJECT] = &rf_project_bodies_methods, [RF_TASK_REGISTER] = &rf_track_methods};

/* As the job names it, or NULL. */
static const char *export_folder_of(const rf_job *job) {
    return rf_job_text(job, rf_job_has(job, RF_KEY_EXPORT_SLICES) ? RF_KEY_EXPORT_SLICES
                                                                  : RF_KEY_EXPORT_TRANSFORMS);
}

/* Steps that the commands have in common. */

rf_status rf_runner_plan(rf_runner *r) {
    rf_task *task = &r->task;
    rf_scope *scope = task->scope;
    const int name = rf_job_choice(&task->job, RF_KEY_TASK);
    r->methods = rf_job_has(&task->job, RF_KEY_BODIES) ? TASKS_WITH_BODIES[name] : TASKS[name];
    RF_TRY(r->methods->open(task));
    if (!rf_job_has(&task->job, RF_KEY_BODIES))
        RF_TRY(rf_inputs_check_converged(&task->job));
    RF_TRY(rf_outputs_name(&task->job, task->export_suffix, &r->outputs));
    RF_NEED(r->outcome.summary = rf_json_root(scope));
    task->result_path = r->outputs.result;
    task->ranks = scope->options.ranks ? scope->options.ranks->count : 1;
    rf_runner_choose_gpu(r);
    RF_TRY(rf_runner_set_budget(r));
    RF_TRY(r->methods->plan(task, &r->needs));
    return rf_runner_check_memory(r, false);
}

/* Prints the job as it is now. With `compare_ranks`, fails unless all ranks have printed the same. */
static rf_status print_job(rf_runner *r, bool compare_ranks) {
    rf_scope *scope = r->task.scope;
    RF_TRY(rf_job_print(&r->task.job, &r->job_text));
    if (scope->communicator && compare_ranks)
        rf_communicator_check_equal(scope->communicator,
                                    rf_checksum(RF_NUMERICS, r->job_text, strlen(r->job_text)));
    return rf_communicator_status(scope->communicator, scope->error);
}

rf_status rf_runner_load(rf_runner *r, bool checks_outputs) {
    rf_task *task = &r->task;
    if (task->scope->communicator)
        RF_TRY(print_job(r, true));
    if (checks_outputs) {
        RF_TRY(rf_outputs_check_names(&r->outputs));
        RF_TRY(rf_outputs_check_owner(&r->outputs));
        if (export_folder_of(&task->job))
            RF_TRY(r->methods->export_folder(task, NULL));
    }
    if (r->methods->load)
        RF_TRY(r->methods->load(task));
    /* Reading may have followed links to more files. */
    if (checks_outputs)
        RF_TRY(rf_outputs_check_names(&r->outputs));
    if (rf_job_has(&task->job, RF_KEY_BODIES)) /* their poses have been read only now */
        RF_TRY(rf_inputs_check_converged(&task->job));
    if (r->methods->replan)
        RF_TRY(r->methods->replan(task, &r->needs));
    RF_TRY(rf_runner_check_memory(r, true));
    /* The job now holds the digests of what this rank has read. */
    RF_TRY(print_job(r, !r->needs.only_root_loads));
    return rf_scope_progress(task->scope, 0);
}

/* Some of a result is computed only as rank 0 reads it, by all ranks. So the others serve it here, until rank
   0 gets here too. From then on, rank 0 works alone. */
static rf_status finish_parallel_work(rf_scope *scope, rf_runner *r) {
    const rf_result *result = &r->outcome.result;
    const rf_entry *distributed = NULL;
    for (int i = 0; i < result->count; i++)
        if (result->entries[i].communicator)
            distributed = &result->entries[i];
    RF_TRY(rf_entry_serve(scope->communicator, distributed, scope->error));
    if (scope->communicator)
        rf_communicator_leave(scope->communicator, RF_OK, NULL);
    r->context.communicator = NULL;
    return rf_communicator_status(scope->communicator, scope->error);
}

/* What the ranks other than 0 do in a run or a verification. */
static rf_status work_for_root(rf_scope *scope, rf_runner *r, const char *checkpoint_path) {
    RF_TRY(rf_runner_load(r, false));
    if (r->needs.exchange_bytes)
        RF_TRY(r->methods->run(&r->task, r->job_text, checkpoint_path, &r->outcome));
    return finish_parallel_work(scope, r);
}

/* rayfit run */

/* A run's files. All are written under temporary names before any takes its place. */
typedef struct pending_files {
    rf_output *result, *export, *record; /* the export may be NULL */
    rf_output *checkpoint, *page;        /* to be removed */
    rf_digest digest;
} pending_files;

static rf_status write_temporary_files(rf_scope *scope, rf_runner *r, pending_files *files) {
    rf_run_outputs *outputs = &r->outputs;
    RF_TRY(rf_output_name(scope, outputs->checkpoint, &files->checkpoint));
    RF_TRY(rf_output_name(scope, outputs->page, &files->page));
    rf_checkpoint_remove_for_space(files->checkpoint, &r->outcome.result, outputs->export ? 2 : 1);
    RF_TRY(rf_output_open(scope, outputs->result, &files->result));
    RF_TRY(rf_result_write(&r->outcome.result, files->result, &files->digest));
    rf_output_sync(files->result);
    RF_TRY(rf_output_status(scope, files->result));
    if (outputs->export) {
        RF_TRY(rf_output_open(scope, outputs->export, &files->export));
        RF_TRY(r->methods->export(&r->task, &r->outcome.result, files->export));
    }
    RF_TRY(finish_parallel_work(scope, r));
    /* Again, as another job or the user may have taken a name while this one ran. */
    RF_TRY(rf_outputs_check_owner(outputs));
    rf_runner_summarise(r, files->digest.hex);
    RF_TRY(rf_output_open(scope, outputs->record, &files->record));
    return rf_runner_write_record(r, files->export, files->digest.hex, files->record);
}

static rf_status describe_run(rf_scope *scope, const rf_runner *r, const char *digest) {
    rf_report *report = &scope->report;
    const int threads = rf_context_threads(&r->context);
    report->passed = r->outcome.converged;
    rf_text_add(&report->text, "%s: %s", r->outputs.result, r->outcome.text);
    rf_text_add(&report->text, "  digest        %s\n", digest);
    rf_text_add(&report->text,
                "  seconds       %.3f reading, %.3f computing (%s, %d thread%s), %.3f writing\n",
                scope->seconds[RF_READING], scope->seconds[RF_COMPUTING], rf_context_backend(&r->context),
                threads, threads == 1 ? "" : "s", scope->seconds[RF_WRITING]);
    if (r->outputs.export)
        rf_text_add(&report->text, "  exported      %s\n", r->outputs.export);
    if (rf_job_has(&r->task.job, RF_KEY_EXPORT_SLICES))
        rf_text_add(&report->text, "  slices        %s\n", rf_job_text(&r->task.job, RF_KEY_EXPORT_SLICES));
    else if (export_folder_of(&r->task.job))
        rf_text_add(&report->text, "  transforms    %s\n", export_folder_of(&r->task.job));
    if (r->outputs.draws_page)
        rf_text_add(&report->text, "  report        %s\n", r->outputs.page);
    rf_json_print(r->outcome.summary, false, &report->json);
    return rf_report_reserve(report, scope->error);
}

/* The order holds through a kill at any point: the record names the job and the export before either file
   appears, and the earlier report is gone before its result is. */
static rf_status commit_files(rf_scope *scope, const rf_run_outputs *outputs, const pending_files *files) {
    RF_TRY(rf_output_commit(scope, files->record, false));
    if (files->export)
        RF_TRY(rf_output_commit(scope, files->export, true));
    if (outputs->removes_page)
        rf_output_remove(files->page);
    RF_TRY(rf_output_commit(scope, files->result, true));
    rf_output_remove(files->checkpoint);
    return RF_OK;
}

/* The result is safe by now, so a failure only costs the page. */
static void draw_after_run(rf_scope *scope, rf_runner *r) {
    rf_error *callers_error = scope->error;
    rf_error own_error = {""};
    scope->error = &own_error;
    rf_result stored;
    if (rf_result_open(scope, r->outputs.result, &stored) != RF_OK ||
        rf_report_draw(&r->task, &stored, r->outcome.text, r->outputs.page) != RF_OK)
        rf_scope_note(scope, "the result was written, but not its report: %s; \"rayfit report\" tries again",
                      scope->json_out_of_memory ? "out of memory" : own_error.message);
    scope->error = callers_error;
    scope->json_out_of_memory = false;
}

/* From the stored result, which is safe whatever happens here. */
static rf_status export_folder(rf_scope *scope, const rf_runner *r) {
    rf_result stored;
    RF_TRY(rf_result_open(scope, r->outputs.result, &stored));
    return rf_scope_prefix_error(scope, r->methods->export_folder(&r->task, &stored),
                                 "the result was written, but not all of its exported files");
}

static rf_status run_job(rf_scope *scope, rf_runner *r) {
    const rf_run_outputs *outputs = &r->outputs;
    if (!rf_scope_is_root(scope))
        return work_for_root(scope, r, outputs->checkpoint);
    RF_TRY(rf_runner_load(r, true));
    RF_TRY(r->methods->run(&r->task, r->job_text, outputs->checkpoint, &r->outcome));

    rf_scope_start_timing(scope, RF_WRITING);
    pending_files files = {0};
    /* All that can fail comes before the result is replaced. */
    RF_TRY(write_temporary_files(scope, r, &files));
    RF_TRY(describe_run(scope, r, files.digest.hex));
    RF_TRY(rf_scope_progress(scope, 1));
    struct stat old_page;
    const bool had_page = outputs->draws_page && stat(outputs->page, &old_page) == 0;
    RF_TRY(commit_files(scope, outputs, &files));
    if (outputs->draws_page)
        draw_after_run(scope, r);
    if (had_page)
        (void)chmod(outputs->page, old_page.st_mode & 0777); /* a private report stays private */
    return export_folder_of(&r->task.job) ? export_folder(scope, r) : RF_OK;
}

/* rayfit check */

static void describe_plan(const rf_runner *r, rf_text *text) {
    const rf_task *task = &r->task;
    rf_text_add(text, "%s: ready to %s\n", task->job.path, rf_job_text(&task->job, RF_KEY_TASK));
    r->methods->describe(task, text);
    rf_text_add(text, "  back end      %s, threads: %d\n", rf_context_backend(&r->context),
                rf_context_threads(&r->context));
    rf_text_add(text, "  peak memory   %s\n", rf_bytes_label(r->peak_bytes).text);
    rf_text_add(text, "  result        %s\n", r->outputs.result);
    if (task->ranks > 1)
        rf_text_add(text, "  ranks         %s, each with at most that memory, and receiving %s\n",
                    rf_count_label(task->ranks).text, rf_bytes_label(r->needs.exchange_bytes).text);
    if (task->scratch_folder)
        rf_text_add(text, "  scratch file  %s in %s\n", rf_bytes_label(task->scratch_bytes).text,
                    task->scratch_folder);
    if (r->context.device)
        rf_text_add(text, "  GPU memory    %s\n", rf_bytes_label(r->device_bytes).text);
}

static rf_status check_job(rf_scope *scope, rf_runner *r) {
    RF_TRY(rf_runner_load(r, true));
    describe_plan(r, &scope->report.text);
    rf_runner_summarise(r, NULL);
    rf_json_put(scope, r->outcome.summary, "settings", rf_job_settings(&r->task.job));
    rf_json_print(r->outcome.summary, false, &scope->report.json);
    scope->report.passed = true;
    return RF_OK;
}

/* rayfit verify */

static rf_status run_and_compare(rf_scope *scope, rf_runner *r, const rf_result *stored,
                                 rf_comparison *comparison) {
    rf_digest digest;
    RF_TRY(rf_runner_load(r, false));
    RF_TRY(r->methods->run(&r->task, r->job_text, NULL, &r->outcome));
    RF_TRY(rf_compare_results(comparison, stored, &r->outcome.result, &digest));
    RF_TRY(finish_parallel_work(scope, r));
    if (r->outputs.export)
        RF_TRY(rf_export_verify(&r->outputs, stored, comparison));
    rf_runner_summarise(r, digest.hex);
    return RF_OK;
}

static rf_status verify_job(rf_scope *scope, rf_runner *r) {
    if (!rf_scope_is_root(scope))
        return work_for_root(scope, r, NULL);
    const char *path = r->outputs.result;
    rf_comparison comparison;
    rf_result stored;
    RF_TRY(rf_scope_add_source(scope, path));
    RF_TRY(rf_comparison_start(scope, path, "this run", &comparison));
    rf_status status = rf_result_open(scope, path, &stored);
    if (status == RF_OK)
        status = rf_compare_intact(&comparison, &stored);
    if (status == RF_BAD_INPUT) {
        rf_comparison_add(&comparison, true, "damaged", path, "the stored result is damaged: %s",
                          scope->error->message);
        rf_runner_summarise(r, NULL);
    } else {
        RF_TRY(status);
        RF_TRY(run_and_compare(scope, r, &stored, &comparison));
    }
    rf_comparison_report(&comparison, r->task.job.path, r->outcome.summary);
    return RF_OK;
}

/* rayfit report */

/* The pictures set the result against the job's inputs, so those must be the ones that it was made from.
   Other settings only get a note. */
static rf_status check_same_inputs(rf_scope *scope, const rf_runner *r, const rf_result *stored) {
    rf_comparison comparison;
    RF_TRY(rf_comparison_start(scope, r->outputs.result, r->task.job.path, &comparison));
    RF_TRY(rf_compare_intact(&comparison, stored));
    RF_TRY(rf_compare_jobs(&comparison, rf_result_text(stored, "/job", NULL), r->job_text));
    for (const cJSON *finding = comparison.findings->child; finding && !scope->json_out_of_memory;
         finding = finding->next) {
        const char *cause = rf_finding_cause(finding);
        if (strcmp(cause, "input") == 0 || strcmp(cause, "damaged") == 0)
            return RF_REFUSE(scope->error, "%s; run the job again", rf_finding_message(finding));
        rf_scope_note(scope, "%s", rf_finding_message(finding));
    }
    return RF_OK;
}

static rf_status draw_job(rf_scope *scope, rf_runner *r) {
    rf_run_outputs *outputs = &r->outputs;
    rf_result stored;
    const char *account;
    outputs->draws_page = true;
    RF_TRY(rf_scope_add_source(scope, outputs->result));
    RF_TRY(rf_result_open(scope, outputs->result, &stored));
    RF_TRY(rf_check_page_output(scope, outputs->page, RF_REPORT_PAGE));
    RF_TRY(rf_runner_load(r, false));
    RF_TRY(rf_report_recall(scope, outputs->record, &stored, &account));
    RF_TRY(check_same_inputs(scope, r, &stored));
    RF_TRY(rf_report_draw(&r->task, &stored, account, outputs->page));
    rf_text_add(&scope->report.text, "%s: drawn from %s\n", outputs->page, outputs->result);
    rf_json_put_text(scope, r->outcome.summary, "report", outputs->page);
    rf_json_put_text(scope, r->outcome.summary, "digest", rf_result_text(&stored, "/", "digest"));
    rf_json_print(r->outcome.summary, false, &scope->report.json);
    scope->report.passed = true;
    return RF_OK;
}

/* The public calls. */

typedef rf_status job_command(rf_scope *scope, rf_runner *runner);

static rf_status open_and_call(job_command *command, rf_scope *scope, const rf_context *context,
                               const char *path, rf_runner *runner) {
    const bool computes = command == run_job || command == verify_job;
    RF_TRY(rf_scope_connect_ranks(scope, computes));
    if (!context)
        return RF_REFUSE(scope->error, "the context is a null pointer");
    runner->context = rf_context_with_communicator(*context, scope->communicator);
    runner->context.may_take_gpu = context->may_take_gpu && computes;
    runner->task = (rf_task){.scope = scope, .context = &runner->context};
    RF_TRY(rf_job_read(scope, path, &runner->task.job));
    RF_TRY(rf_runner_plan(runner));
    return command(scope, runner);
}

/* If a GPU that "auto" took fails or is too small, the cause goes into `gpu_failure`.
   A second call, on the CPU, finds the cause there and tells the user. */
static rf_status call_once(job_command *command, const rf_context *context, const char *path,
                           const rf_job_options *options, rf_error *gpu_failure, rf_report **report,
                           rf_error *error) {
    rf_scope scope;
    rf_runner runner = {0}; /* what the scope releases may point into it */
    rf_status status = rf_scope_enter(&scope, options, error);
    if (status == RF_OK && gpu_failure->message[0])
        rf_scope_note(&scope, "the GPU is not used: %s", gpu_failure->message);
    if (status == RF_OK)
        status = open_and_call(command, &scope, context, path, &runner);
    if (status != RF_OK && runner.gpu && runner.context.device &&
        (runner.gpu_is_too_small || rf_device_has_failed(runner.context.device)))
        *gpu_failure = *scope.error;
    if (scope.communicator)
        rf_communicator_leave(scope.communicator, status, scope.error);
    /* All ranks report the same failure. */
    if (status != RF_OK && rf_communicator_status(scope.communicator, NULL) != RF_OK)
        status = rf_communicator_status(scope.communicator, scope.error);
    status = rf_scope_leave(&scope, status, report);
    rf_context_destroy(runner.gpu);
    return status;
}

static rf_status call_in_scope(job_command *command, const rf_context *context, const char *path,
                               const rf_job_options *options, rf_report **report, rf_error *error) {
    rf_error gpu_failure = {""};
    const rf_status status = call_once(command, context, path, options, &gpu_failure, report, error);
    if (!gpu_failure.message[0])
        return status;
    const rf_context host = rf_context_on_host(context);
    return call_once(command, &host, path, options, &gpu_failure, report, error);
}

rf_status rf_job_run(rf_context *context, const char *job, const rf_job_options *options, rf_report **report,
                     rf_error *error) {
    return call_in_scope(run_job, context, job, options, report, error);
}

rf_status rf_job_check(rf_context *context, const char *job, const rf_job_options *options,
                       rf_report **report, rf_error *error) {
    return call_in_scope(check_job, context, job, options, report, error);
}

rf_status rf_job_draw(rf_context *context, const char *job, const rf_job_options *options, rf_report **report,
                      rf_error *error) {
    return call_in_scope(draw_job, context, job, options, report, error);
}

rf_status rf_job_verify(rf_context *context, const char *job, const rf_job_options *options,
                        rf_report **report, rf_error *error) {
    return call_in_scope(verify_job, context, job, options, report, error);
}
