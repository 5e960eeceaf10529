/* What a run says of itself, in JSON. */
#include "io/json.h"
#include "runner/export_owner.h"
#include "runner/runner.h"

#include <math.h>
#include <time.h>
#include <unistd.h>

static void put_seconds(rf_scope *scope, cJSON *summary) {
    static const char *const names[RF_ACTIVITIES] = {
        [RF_READING] = "read", [RF_COMPUTING] = "compute", [RF_WRITING] = "write"};
    rf_scope_start_timing(scope, scope->activity);
    cJSON *seconds = rf_json_put(scope, summary, "seconds", cJSON_CreateObject());
    for (int i = 0; i < RF_ACTIVITIES; i++) {
        const int64_t microseconds = (int64_t)(1e6 * scope->seconds[i]);
        rf_json_put_number(scope, seconds, names[i], (double)microseconds / 1e6);
    }
}

void rf_runner_summarise(const rf_runner *runner, const char *digest) {
    const rf_task *task = &runner->task;
    const rf_run_outputs *outputs = &runner->outputs;
    const rf_outcome *outcome = &runner->outcome;
    rf_scope *scope = task->scope;
    cJSON *summary = outcome->summary;
    rf_json_put_text(scope, summary, "job", task->job.path);
    rf_json_put_text(scope, summary, "task", rf_job_text(&task->job, RF_KEY_TASK));
    rf_json_put_text(scope, summary, "result", outputs->result);
    rf_json_put_text(scope, summary, "export", outputs->export);
    rf_json_put_text(scope, summary, "report", outputs->draws_page ? outputs->page : NULL);
    rf_json_put(scope, summary, "converged",
                digest ? cJSON_CreateBool(outcome->converged) : cJSON_CreateNull());
    rf_json_put_text(scope, summary, "stop_reason", outcome->stop_reason);
    rf_json_put_number(scope, summary, "loss", digest ? outcome->loss : NAN);
    rf_json_put_number(scope, summary, "iterations", (double)outcome->iterations);
    rf_json_put_text(scope, summary, "digest", digest);
    rf_json_put_text(scope, summary, "version", RF_VERSION);
    rf_json_put_number(scope, summary, "numerics", RF_NUMERICS);
    rf_json_put_text(scope, summary, "backend", rf_context_backend(task->context));
    rf_json_put_number(scope, summary, "threads", rf_context_threads(task->context));
    rf_json_put_number(scope, summary, "ranks", (double)task->ranks);
    rf_json_put_number(scope, summary, "exchange_bytes",
                       task->ranks > 1 ? (double)runner->needs.exchange_bytes : 0);
    rf_json_put_number(scope, summary, "peak_bytes", (double)runner->peak_bytes);
    rf_json_put_number(scope, summary, "scratch_bytes", (double)task->scratch_bytes);
    rf_json_put_number(scope, summary, "device_bytes", (double)runner->device_bytes);
    put_seconds(scope, summary);
}

rf_status rf_runner_write_record(const rf_runner *runner, const rf_output *export, const char *digest,
                                 rf_output *output) {
    rf_scope *scope = runner->task.scope;
    cJSON *record = runner->outcome.summary;
    char host[256] = "";
    (void)gethostname(host, sizeof host - 1);
    char finished[32] = "";
    const time_t now = time(NULL);
    struct tm utc;
    (void)strftime(finished, sizeof finished, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    rf_json_put_text(scope, record, "host", host);
    rf_json_put_text(scope, record, "finished", finished);
    rf_json_put_text(scope, record, "account", runner->outcome.text);
    if (scope->notes.failed)
        return RF_OUT_OF_MEMORY(scope->error, "the notes");
    rf_json_put_text(scope, record, "notes", scope->notes.data ? scope->notes.data : "");
    rf_json_put_text(scope, record, "job_file", scope->job_file);
    cJSON *exports = rf_json_put(scope, record, "exports", cJSON_CreateArray());
    RF_TRY(rf_exports_list(&runner->outputs, export, digest, exports));
    return rf_json_write(scope, record, output);
}
