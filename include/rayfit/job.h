/* Job files and their results: what the command does. book/src/commands.md describes each call and the keys
   of its report. A build with RAYFIT_IO=OFF has none of these. Make these calls from one thread at a time:
   the file libraries' error handlers are global. */
#ifndef RAYFIT_JOB_H
#define RAYFIT_JOB_H

#include "rayfit/array.h"
#include "rayfit/context.h"
#include "rayfit/ranks.h"
#include "rayfit/report.h"

#include <stddef.h>
#include <string.h>

/* Every call takes NULL for the defaults. Callbacks run on the caller's thread. */
typedef struct rf_job_options {
    size_t size;        /* sizeof(rf_job_options) */
    const char *result; /* the file to write or to verify, in place of the job's `output` */
    int resume;         /* refuse a checkpoint of other inputs or settings, and do not start afresh */
    double tolerance;   /* above 0: how far results of two numerics versions may differ and still pass */
    void (*on_note)(void *user, const char *line);
    /* `fraction` runs from 0 to 1. Returning other than 0 saves a checkpoint and gives RF_CANCELLED. */
    int (*on_progress)(void *user, double fraction);
    void *user;
    const char *text; /* the job itself. Its file is then not read, and only gives the folder and a name */
    int64_t no_page;  /* 1: a run writes no HTML report */
    int64_t memory;   /* the most bytes to plan for; 0 is what is available. It changes no result */
    const rf_ranks *ranks; /* optional, for run, check and verify. They change no result */
    int64_t force; /* 1: also replace files that rayfit did not write for this job, but never an input */
} rf_job_options;

static inline rf_job_options rf_job_default(void) {
    rf_job_options options;
    memset(&options, 0, sizeof options);
    options.size = sizeof options;
    return options;
}

/* Runs a job and writes its result. An output's name that is taken by a file which rayfit did not write for
 * this job is RF_BAD_INPUT, before any work. Whatever goes wrong, an earlier result stays whole. A failure of
 * the HTML report, which follows, is only a note. */
RF_API rf_status rf_job_run(rf_context *context, const char *job, const rf_job_options *options,
                            rf_report **report, rf_error *error);

/* Reads and validates a job and its inputs, and reports the plan. */
RF_API rf_status rf_job_check(rf_context *context, const char *job, const rf_job_options *options,
                              rf_report **report, rf_error *error);

/* Runs a job, writes nothing, and compares with its stored result. A mismatch is a report, not a failure. */
RF_API rf_status rf_job_verify(rf_context *context, const char *job, const rf_job_options *options,
                               rf_report **report, rf_error *error);

/* Writes the HTML report of a job's stored result again. */
RF_API rf_status rf_job_draw(rf_context *context, const char *job, const rf_job_options *options,
                             rf_report **report, rf_error *error);

/* Draws a few slices of a reconstruction on an HTML page, from a few rows of its scan. `sweep` is NULL,
   "axis" or "prior". The options' `result` names the page. */
RF_API rf_status rf_job_preview(rf_context *context, const char *job, const char *sweep,
                                const rf_job_options *options, rf_report **report, rf_error *error);

/* With `result` in the options, it also draws the differences in an HTML file of that name. */
RF_API rf_status rf_results_diff(const char *first, const char *second, const rf_job_options *options,
                                 rf_report **report, rf_error *error);

/* Called for each data set of a result, with NULL for `attribute`, and for each attribute. It gets either a
   text, or a dense array with no data. For an array it returns the memory to fill, or NULL to skip it. */
typedef void *rf_result_taker(void *user, const char *path, const char *attribute, const char *text,
                              const rf_array *array);
RF_API rf_status rf_result_read(const char *file, rf_result_taker *take, void *user, rf_error *error);

/* What a volume, observation or result file holds, and how a job would read it. */
RF_API rf_status rf_file_inspect(const char *file, rf_report **report, rf_error *error);

/* Writes a first job for some files, under the name `result` (default job.json), and reports what it lacks.
 */
RF_API rf_status rf_job_init(const char *const *files, int count, const rf_job_options *options,
                             rf_report **report, rf_error *error);

/* The JSON Schema of job files, as both the report's text and its JSON. */
RF_API rf_status rf_job_schema(rf_report **report, rf_error *error);

#endif
