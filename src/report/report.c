/* Puts a job's report together: the verdict, the task's own figures, and where the result came from. */
#include "report/report.h"

#include "job/record.h"
#include "report/figures.h"

/* Estimates: what every page takes, and what each pixel of its pictures adds. */
enum { BASE_BYTES = 3 << 20, BYTES_PER_PIXEL = 8 };

static const char *const SUCCESSES[] = {[RF_TASK_PROJECT] = "The volume was projected.",
                                        [RF_TASK_REGISTER] = "The registration converged.",
                                        [RF_TASK_RECONSTRUCT] = "The reconstruction converged.",
                                        [RF_TASK_CALIBRATE] = "The scanner was calibrated.",
                                        [RF_TASK_ADJUST] = "The adjustment converged.",
                                        [RF_TASK_ALIGN] = "The clouds were aligned.",
                                        [RF_TASK_PREPARE] = "The scan was cleaned up.",
                                        [RF_TASK_PLAN] = "The views were chosen."};

static const struct {
    rf_stop stop;
    const char *verdict, *advice;
} FAILURES[] = {
    {.stop = RF_MAX_ITERATIONS,
     .verdict = "The fit ran out of iterations before it converged.",
     .advice = "Try a higher <code>fit.max_iterations</code>."},
    {.stop = RF_NO_OVERLAP,
     .verdict = "The fit failed: at the start, the model and the data do not overlap.",
     .advice = "Check the geometry and the units, and try a nearer <code>pose</code>."},
    {.stop = RF_BLANK_IMAGES,
     .verdict = "The fit failed: the images are blank.",
     .advice = "Check the images, their flats and their mask, and try <code>rayfit inspect</code> on them."},
    {.stop = RF_POOR_FIT,
     .verdict = "Do not trust this result: it does not explain the data.",
     .advice = "Check that the inputs show the same object in the same units, and try a nearer start."},
    {.stop = RF_UNDETERMINED,
     .verdict = "The data leave part of the answer undetermined.",
     .advice = "The rest is fitted. Try adding data from another side."},
    {.stop = RF_AMBIGUOUS,
     .verdict = "Do not trust this result: a second answer fits the data as well.",
     .advice = "Try adding data from another side, or a prior."},
    {.stop = RF_STALLED,
     .verdict = "The fit stalled before it converged.",
     .advice = "Try a better start, or a robust loss."}};

int64_t rf_report_bytes(int64_t picture_values) {
    return BASE_BYTES + BYTES_PER_PIXEL * rf_min(picture_values, RF_PAGE_PIXELS);
}

/* General advice would then only distract. */
static bool cause_is_among_warnings(rf_task_name task, rf_stop stop) {
    if (task == RF_TASK_RECONSTRUCT)
        return stop == RF_POOR_FIT || stop == RF_UNDETERMINED;
    return task == RF_TASK_PLAN || (task == RF_TASK_ADJUST && stop == RF_POOR_FIT);
}

static void set_verdict(rf_task_name task, const char *stop_reason, rf_page_header *header) {
    header->success = rf_is_success(stop_reason);
    if (header->success) {
        const bool is_fbp = task == RF_TASK_RECONSTRUCT && strcmp(stop_reason, "done") == 0;
        header->verdict =
            is_fbp ? "The volume was reconstructed by filtered backprojection." : SUCCESSES[task];
        return;
    }
    header->verdict = "The fit did not converge.";
    for (int i = 0; i < RF_COUNT(FAILURES); i++) {
        if (strcmp(stop_reason, rf_stop_name(FAILURES[i].stop)) != 0)
            continue;
        header->verdict = FAILURES[i].verdict;
        if (!cause_is_among_warnings(task, FAILURES[i].stop))
            header->advice = FAILURES[i].advice;
    }
}

static void draw_figures(rf_page *page, rf_task_name name, rf_task *task) {
    if (rf_job_has(&task->job, RF_KEY_BODIES)) {
        if (name == RF_TASK_PROJECT)
            rf_draw_projection(page, rf_project_bodies_figures(task));
        else
            rf_draw_bodies(page, rf_track_figures(task));
        return;
    }
    switch (name) {
    case RF_TASK_PROJECT: rf_draw_projection(page, rf_project_figures(task)); break;
    case RF_TASK_REGISTER: rf_draw_registration(page, rf_register_figures(task)); break;
    case RF_TASK_RECONSTRUCT: rf_draw_reconstruction(page, rf_reconstruct_figures(task)); break;
    case RF_TASK_CALIBRATE: rf_draw_calibration(page, rf_calibrate_figures(task)); break;
    case RF_TASK_ADJUST: rf_draw_graph(page, rf_adjust_figures(task)); break;
    case RF_TASK_ALIGN: rf_draw_alignment(page, rf_align_figures(task)); break;
    case RF_TASK_PREPARE: rf_draw_preparation(page, rf_prepare_figures(task)); break;
    case RF_TASK_PLAN: rf_draw_plan(page); break;
    }
}

rf_status rf_report_draw(rf_task *task, const rf_result *result, const char *account, const char *path) {
    rf_scope *scope = task->scope;
    if (scope->notes.failed)
        return RF_OUT_OF_MEMORY(scope->error, "the warnings");
    const char *last_slash = strrchr(result->name, '/');
    const char *title = rf_scope_format(scope, "%s: rayfit %s", last_slash ? last_slash + 1 : result->name,
                                        rf_job_text(&task->job, RF_KEY_TASK));
    RF_NEED(title);
    const rf_task_name name = (rf_task_name)rf_job_choice(&task->job, RF_KEY_TASK);
    const char *stop_reason = rf_result_text(result, "/", "stop_reason");
    rf_page_header header = {.title = title, .account = account, .notes = scope->notes.data};
    set_verdict(name, stop_reason ? stop_reason : "", &header);

    rf_page *page;
    RF_TRY(rf_page_start(scope, result, header, &page));
    page->context = task->context;
    draw_figures(page, name, task);
    rf_page_provenance(page, result, scope->options.text ? NULL : task->job.path);
    return rf_page_write(page, path);
}

rf_status rf_report_recall(rf_scope *scope, const char *path, const rf_result *result, const char **account) {
    const cJSON *record;
    *account = NULL;
    RF_TRY(rf_record_read(scope, path, &record));
    if (!rf_record_says(record, "digest", rf_result_text(result, "/", "digest")))
        return RF_OK;
    *account = rf_record_text(record, "account");
    const char *notes = rf_record_text(record, "notes");
    if (notes) {
        scope->notes.length = 0;
        rf_text_add(&scope->notes, "%s", notes);
    }
    return RF_OK;
}
