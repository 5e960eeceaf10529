/* The commands that read files, and the handling of signals during a run. */
#include "cli/files.h"

#include "cli/junit.h"
#include "rayfit/job.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static volatile sig_atomic_t caught;

int caught_signal(void) {
    return caught;
}

static void on_signal(int number) {
    caught = number;
}

/* The first signal lets the job save a checkpoint; a second one ends it at once. */
static void catch_signals(void) {
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++) {
        struct sigaction old;
        const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    }
    /* Past a limit on file size, a write should fail as it does on a full disk. */
    signal(SIGXFSZ, SIG_IGN);
}

static void on_note(void *user, const char *line) {
    console_note(user, line);
}

static int on_progress(void *user, double fraction) {
    console_progress(user, fraction);
    return caught;
}

static bool names_job(const char *file) {
    const char *dot = strrchr(file, '.');
    return dot && strcasecmp(dot, ".json") == 0;
}

/* A run writes NAME.run.json beside its result NAME.h5. */
static bool names_record(const char *file) {
    static const char ending[] = ".run.json";
    const int stem = (int)strlen(file) - (int)strlen(ending);
    if (stem < 0 || strcmp(file + stem, ending) != 0)
        return false;
    char result[PATH_MAX];
    (void)snprintf(result, sizeof result, "%.*s.h5", stem, file);
    return access(result, F_OK) == 0;
}

/* A pattern such as *.json matches records too. If there is nothing else, they stay, and are refused. */
static arguments without_records(arguments a) {
    int kept = 0;
    for (int i = 0; i < a.file_count; i++)
        if (!names_record(a.files[i]))
            a.files[kept++] = a.files[i];
    if (kept > 0)
        a.file_count = kept;
    return a;
}

/* A name after a job is its result, unless it ends in .json. Returns the count of jobs. */
static int verify_each(const arguments *a, console *c, rf_context *context, rf_job_options options,
                       outcome *outcomes) {
    const bool several = a->file_count > 2 || (a->file_count == 2 && names_job(a->files[1]));
    int count = 0;
    bool passed = true;
    if (c->json && several)
        fputs("{\"jobs\":[", stdout);
    for (int i = 0; i < a->file_count; i++) {
        outcome *o = &outcomes[count++];
        o->subject = a->files[i];
        options.result = a->out;
        if (i + 1 < a->file_count && !names_job(a->files[i + 1]))
            options.result = a->files[++i];
        const double start = console_seconds();
        o->status = rf_job_verify(context, o->subject, &options, &o->report, &o->error);
        o->seconds = console_seconds() - start;
        if (c->json && count > 1)
            fputc(',', stdout);
        console_show(c, o);
        passed = passed && exit_status(o) == EXIT_DONE;
    }
    if (c->json && several)
        printf("],\"passed\":%s}", passed ? "true" : "false");
    return count;
}

static int verify(const arguments *a, console *c, rf_context *context, const rf_job_options *options) {
    outcome overall = {0}; /* failures that belong to no one job */
    outcome *outcomes = calloc((size_t)a->file_count, sizeof *outcomes);
    if (!outcomes)
        overall = (outcome){.status = RF_NO_MEMORY, .error = {"out of memory for the list of jobs"}};
    else if (a->junit)
        overall.status = junit_check(a->junit, a->force, &overall.error);
    overall.status = ranks_agree(options->ranks, overall.status, &overall.error);
    const int count =
        overall.status == RF_OK && outcomes ? verify_each(a, c, context, *options, outcomes) : 0;
    if (count && a->junit && options->ranks->rank == 0)
        overall.status = junit_write(a->junit, outcomes, count, &overall.error);
    int worst = overall.status == RF_OK ? EXIT_DONE : exit_status(&overall);
    if (overall.status != RF_OK)
        console_show(&(console){.json = c->json && !count, .silent = c->silent}, &overall);
    for (int i = 0; i < count; i++) {
        if (exit_status(&outcomes[i]) > worst)
            worst = exit_status(&outcomes[i]);
        rf_report_destroy(outcomes[i].report);
    }
    free(outcomes);
    return worst;
}

static void call_library(const arguments *a, rf_context *context, const rf_job_options *options, outcome *o) {
    switch (a->command) {
    case RUN: o->status = rf_job_run(context, a->files[0], options, &o->report, &o->error); break;
    case CHECK: o->status = rf_job_check(context, a->files[0], options, &o->report, &o->error); break;
    case PREVIEW:
        o->status = rf_job_preview(context, a->files[0], a->sweep, options, &o->report, &o->error);
        break;
    case REPORT: o->status = rf_job_draw(context, a->files[0], options, &o->report, &o->error); break;
    case DIFF: o->status = rf_results_diff(a->files[0], a->files[1], options, &o->report, &o->error); break;
    case INSPECT: o->status = rf_file_inspect(a->files[0], &o->report, &o->error); break;
    case INIT:
        o->status = rf_job_init((const char *const *)a->files, a->file_count, options, &o->report, &o->error);
        break;
    default: o->status = rf_job_schema(&o->report, &o->error); break;
    }
}

int run_file_command(const arguments *a, const rf_ranks *ranks, console *c) {
    const rf_ranks planned = {.size = sizeof planned, .rank = 0, .count = a->ranks};
    rf_job_options options = rf_job_default();
    options.result = a->out;
    options.resume = a->resume;
    options.memory = (int64_t)a->memory;
    if (a->ranks)
        options.ranks = &planned;
    else if (a->command != REPORT)
        options.ranks = ranks;
    options.no_page = a->no_report;
    options.force = a->force;
    options.tolerance = a->tolerance;
    options.on_note = on_note;
    options.on_progress = on_progress;
    options.user = c;
    if (a->command == RUN)
        catch_signals();

    outcome o = {0};
    rf_context *context = NULL;
    if (a->command == RUN || a->command == CHECK || a->command == PREVIEW || a->command == REPORT ||
        a->command == VERIFY)
        o.status =
            rf_context_create(a->backend, a->threads ? a->threads : ranks_threads(ranks), &context, &o.error);
    if (a->command == RUN || a->command == VERIFY)
        o.status = ranks_agree(ranks, o.status, &o.error);
    int status;
    if (o.status == RF_OK && a->command == VERIFY) {
        const arguments jobs = without_records(*a);
        status = verify(&jobs, c, context, &options);
    } else {
        if (o.status == RF_OK)
            call_library(a, context, &options, &o);
        console_show(c, &o);
        status = exit_status(&o);
    }
    /* A signal that came too late to stop the job must not make a finished one look stopped. */
    if (o.status != RF_CANCELLED)
        caught = 0;
    rf_report_destroy(o.report);
    rf_context_destroy(context);
    return status;
}
