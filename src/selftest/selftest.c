/* Runs every case on every back end, and writes the table that `rayfit selftest` and `rayfit bench` print. */
#include "rayfit/selftest.h"

#include "base/fpmode.h"
#include "base/text.h"
#include "selftest/case.h"

#include <inttypes.h>

enum { MAX_SETTINGS = 16 };

/* A count of threads that divides few sizes evenly. */
enum { ODD_THREADS = 7 };

/* One column of the table. */
typedef struct setting {
    rf_context *context;
    bool changed_fp_mode;
} setting;

typedef struct harness {
    setting settings[MAX_SETTINGS];
    int count;
    rf_report report;
    rf_error *error;
} harness;

static rf_status add_setting(harness *h, const char *backend, int threads, bool changed_fp_mode) {
    h->settings[h->count].changed_fp_mode = changed_fp_mode;
    RF_TRY(rf_context_create(backend, threads, &h->settings[h->count].context, h->error));
    h->count++;
    return RF_OK;
}

/* A selftest takes scalar first, as the reference. It also runs the last back end again, with another count
   of threads and a floating-point mode that is not the default. */
static rf_status choose_settings(harness *h, const char *backend, int threads, bool timed) {
    if (!backend || strcmp(backend, "auto") == 0) {
        for (int i = 0; rf_backend_available(i); i++)
            RF_TRY(add_setting(h, rf_backend_available(i)->name, threads, false));
    } else {
        if (!timed && strcmp(backend, "scalar") != 0)
            RF_TRY(add_setting(h, "scalar", threads, false));
        RF_TRY(add_setting(h, backend, threads, false));
    }
    if (timed)
        return RF_OK;
    const rf_context *last = h->settings[h->count - 1].context;
    return add_setting(h, rf_context_backend(last), last->threads == ODD_THREADS ? 1 : ODD_THREADS, true);
}

static bool has_only_gpu(const harness *h) {
    return h->count == 1 && h->settings[0].context->device;
}

/* Only a failure of the machine is returned. A case that fails goes into the report, with the reason in
 * `why`. */
static rf_status run_case(const harness *h, const rf_case *c, const setting *s, bool timed, rf_run *run,
                          rf_error *why) {
    *run = (rf_run){.context = s->context,
                    .error = why,
                    .variant = c->variant,
                    .timed = timed,
                    .gpu_sizes = timed && has_only_gpu(h),
                    .changed_fp_mode = s->changed_fp_mode,
                    .copies = {.context = s->context}};
    const rf_status status = c->run(run);
    run->status = status;
    rf_run_release(run);
    if (status == RF_NO_MEMORY || status == RF_SYSTEM)
        return RF_FAIL(h->error, status, "%s on %s: %s", c->name, rf_context_backend(s->context),
                       why->message);
    return RF_OK;
}

static void report_run(harness *h, const rf_case *c, const setting *s, const rf_run *run, bool passed) {
    rf_text *json = &h->report.json;
    rf_text_add(
        json,
        "%s{\"case\":\"%s\",\"backend\":\"%s\",\"threads\":%d,\"passed\":%s,\"digest\":\"%016" PRIx64 "\"",
        json->data && json->data[json->length - 1] == '}' ? "," : "", c->name, rf_context_backend(s->context),
        s->context->threads, passed ? "true" : "false", run->checksum);
    /* Whole numbers only: the caller's locale may have another decimal point. */
    if (run->timed)
        rf_text_add(json, ",\"nanoseconds\":%.0f,\"items\":%.0f,\"unit\":\"%s\"}", 1e9 * run->seconds,
                    run->items, c->unit);
    else
        rf_text_add(json, ",\"changed_mode\":%s}", s->changed_fp_mode ? "true" : "false");

    const double each = run->seconds / run->items;
    if (!passed || !run->timed)
        rf_text_add(&h->report.text, " %12s", passed ? "ok" : "DIFFERS");
    else
        rf_text_add(&h->report.text, " %9.3f %s", each * (each < 1e-6 ? 1e9 : 1e3),
                    each < 1e-6 ? "ns" : "ms");
}

static rf_status find_cpus_checksum(const harness *h, const rf_case *c, uint64_t *checksum) {
    rf_context host = rf_context_on_host(h->settings[0].context);
    rf_run run;
    rf_error why;
    RF_TRY(run_case(h, c, &(setting){.context = &host}, true, &run, &why));
    *checksum = run.checksum;
    return RF_OK;
}

static rf_status run_row(harness *h, const rf_case *c, bool timed) {
    rf_text_add(&h->report.text, "%-22s", c->name);
    rf_error why;
    rf_error remarks = {""};
    uint64_t expected = c->checksum;
    if (timed && has_only_gpu(h))
        RF_TRY(find_cpus_checksum(h, c, &expected));
    for (int i = 0; i < h->count; i++) {
        rf_run run;
        RF_TRY(run_case(h, c, &h->settings[i], timed, &run, &why));
        /* Large sizes have no stored checksum, but the back ends must still agree. */
        if (timed && i == 0 && !has_only_gpu(h))
            expected = run.checksum;
        const bool passed = run.status == RF_OK && run.checksum == expected;
        report_run(h, c, &h->settings[i], &run, passed);
        h->report.passed = h->report.passed && passed;
        if (run.status != RF_OK)
            rf_error_append(&remarks, "    %s: %s\n", rf_context_backend(run.context), why.message);
        else if (!passed)
            rf_error_append(&remarks, "    %s gave %016" PRIx64 ", not %016" PRIx64 "\n",
                            rf_context_backend(run.context), run.checksum, expected);
    }
    rf_text_add(&h->report.text, "%s%s\n%s", timed ? "  a " : "", timed ? c->unit : "", remarks.message);
    return RF_OK;
}

static rf_status run_all(harness *h, const char *backend, int threads, bool timed) {
    RF_TRY(choose_settings(h, backend, threads, timed));
    rf_text *text = &h->report.text;
    rf_text *json = &h->report.json;
    rf_text_add(text, "%-22s", "back end/threads");
    for (int i = 0; i < h->count; i++) {
        rf_error heading;
        rf_error_write(&heading, "%s/%d%s", rf_context_backend(h->settings[i].context),
                       h->settings[i].context->threads, h->settings[i].changed_fp_mode ? "*" : "");
        rf_text_add(text, " %12s", heading.message);
    }
    rf_text_add(text, "\n");
    rf_text_add(json, "{\"numerics\":%d,\"runs\":[", RF_NUMERICS);
    for (int i = 0; i < rf_case_count; i++)
        if (!timed || rf_cases[i].unit)
            RF_TRY(run_row(h, &rf_cases[i], timed));
    rf_text_add(json, "],\"passed\":%s}", h->report.passed ? "true" : "false");
    if (!timed)
        rf_text_add(text, "* called with flush-to-zero and upward rounding\n");
    rf_text_add(text, "%s (numerics %d)\n",
                h->report.passed ? "all bits are equal" : "FAILED: some bits differ", RF_NUMERICS);
    return RF_OK;
}

static rf_status run_harness(const char *backend, int threads, bool timed, rf_report **report,
                             rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    harness h = {.report.passed = true, .error = error};
    const rf_status status = run_all(&h, backend, threads, timed);
    for (int i = 0; i < h.count; i++)
        rf_context_destroy(h.settings[i].context);
    rf_fp_leave(&mode);
    return rf_report_finish(status, &h.report, report, error);
}

rf_status rf_selftest(const char *backend, int threads, rf_report **report, rf_error *error) {
    return run_harness(backend, threads, false, report, error);
}
rf_status rf_bench(const char *backend, int threads, rf_report **report, rf_error *error) {
    return run_harness(backend, threads, true, report, error);
}
