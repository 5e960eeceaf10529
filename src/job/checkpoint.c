#include "job/checkpoint.h"

#include "base/clock.h"
#include "job/compare.h"

#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The fraction of a run's time that checkpoints may take, in all and since the last one. The second limit
   keeps a long run from saving up time, and then spending it all at once. */
static const double MOST_TIME_FRACTION = 0.02;
static const double MOST_RECENT_TIME_FRACTION = 0.08;
/* A guess at the first checkpoint's cost: so many seconds, and its bytes at this speed. */
static const double FIRST_COST = 1e-3;
static const double BYTES_PER_SECOND = 5e8;
/* In seconds. A kill does not lose what the kernel has been given, so only a power cut needs the far slower
   sync. */
static const double SYNC_INTERVAL = 30;
/* For HDF5's own structures, the job's text and the run's record. */
static const double SPARE_BYTES = 1 << 20;

rf_checkpoints rf_checkpoints_start(rf_scope *scope, const char *path, const char *job) {
    const double now = rf_seconds();
    return (rf_checkpoints){.scope = scope,
                            .path = path,
                            .job = job,
                            .start_time = now,
                            .last_save_time = now,
                            .last_sync_time = now,
                            .expected_cost = FIRST_COST};
}

void rf_checkpoints_expect(rf_checkpoints *checkpoints, int64_t bytes) {
    checkpoints->expected_cost += (double)bytes / BYTES_PER_SECOND;
}

/* Sets `difference` to why the checkpoint cannot serve this job, or to NULL. */
static rf_status find_difference(const rf_checkpoints *checkpoints, const rf_result *stored,
                                 const char **difference) {
    rf_scope *scope = checkpoints->scope;
    *difference = NULL;
    if (rf_result_version(stored, "numerics") != RF_NUMERICS) {
        *difference = "the numerics version changed";
        return RF_OK;
    }
    rf_comparison c;
    RF_TRY(rf_comparison_start(scope, "the checkpoint", "the job", &c));
    RF_TRY(rf_compare_jobs(&c, rf_result_text(stored, "/job", NULL), checkpoints->job));
    if (scope->json_out_of_memory)
        return RF_NO_MEMORY;
    for (const cJSON *finding = c.findings->child; finding && !*difference; finding = finding->next)
        if (rf_finding_is_fatal(finding))
            *difference = rf_finding_message(finding);
    return RF_OK;
}

static rf_status check_same_job(const rf_checkpoints *checkpoints, const rf_result *stored, bool *same) {
    rf_scope *scope = checkpoints->scope;
    const char *difference;
    RF_TRY(find_difference(checkpoints, stored, &difference));
    *same = !difference;
    if (difference && scope->options.resume)
        return RF_REFUSE(scope->error,
                         "%s: this checkpoint belongs to other inputs or settings: %s; run without --resume "
                         "to start afresh",
                         checkpoints->path, difference);
    if (difference)
        rf_scope_note(scope, "%s: the fit starts afresh, as this checkpoint is not its own: %s",
                      checkpoints->path, difference);
    return RF_OK;
}

rf_status rf_checkpoint_load(const rf_checkpoints *checkpoints, rf_result *stored, bool *found) {
    rf_scope *scope = checkpoints->scope;
    *found = false;
    if (!checkpoints->path)
        return RF_OK;
    if (access(checkpoints->path, F_OK) != 0) {
        if (scope->options.resume)
            rf_scope_note(scope, "%s: there is no such checkpoint, so the fit starts afresh",
                          checkpoints->path);
        return RF_OK;
    }
    rf_status status = rf_result_open(scope, checkpoints->path, stored);
    if (status == RF_OK)
        status = rf_result_intact(stored, found);
    if (status != RF_OK && status != RF_BAD_INPUT)
        return status;
    if (*found)
        return check_same_job(checkpoints, stored, found);
    rf_scope_note(scope, "%s: this checkpoint is damaged, so the fit starts afresh", checkpoints->path);
    return RF_OK;
}

bool rf_checkpoint_due(const rf_checkpoints *c) {
    if (!c->path || c->disk_full)
        return false;
    const double now = rf_seconds();
    return c->time_spent + c->expected_cost <= MOST_TIME_FRACTION * (now - c->start_time) &&
           c->expected_cost <= MOST_RECENT_TIME_FRACTION * (now - c->last_save_time);
}

/* `failure` is the errno of a write that failed. */
static rf_status save(rf_scope *scope, const rf_checkpoints *c, void (*fill)(void *task, rf_result *result),
                      void *task, bool durable, int *failure) {
    rf_result result;
    rf_output *output = NULL;
    rf_digest digest;
    rf_result_start(scope, c->path, c->job, "checkpoint", &result);
    if (c->scope->job_file)
        rf_result_add_text(&result, "/", "job_file", c->scope->job_file);
    fill(task, &result);
    rf_status status = rf_output_open(scope, c->path, &output);
    if (status == RF_OK)
        status = rf_result_write(&result, output, &digest);
    if (status == RF_OK && durable)
        rf_output_sync(output);
    if (status == RF_OK)
        status = rf_output_commit(scope, output, durable);
    *failure = output ? output->failure : 0;
    return status;
}

rf_status rf_checkpoint_save(rf_checkpoints *c, void (*fill)(void *task, rf_result *result), void *task,
                             bool last) {
    if (!c->path)
        return RF_OK;
    const rf_activity before = rf_scope_start_timing(c->scope, RF_WRITING);
    const double start = rf_seconds();
    const bool durable = last || start - c->last_sync_time >= SYNC_INTERVAL;
    /* A scope of its own, so that a long run holds on to nothing. */
    rf_scope scope;
    int failure = 0;
    rf_status status = rf_scope_enter(&scope, NULL, c->scope->error);
    if (status == RF_OK)
        status = save(&scope, c, fill, task, durable, &failure);
    status = rf_scope_leave(&scope, status, NULL);
    c->disk_full = failure == ENOSPC || failure == EDQUOT || failure == EFBIG;
    if (c->disk_full) {
        rf_scope_note(c->scope, "%s: there is no room for this checkpoint (%s), so no more are saved",
                      c->path, strerror(failure));
        status = RF_OK;
    }
    const double end = rf_seconds();
    c->last_save_time = end;
    c->time_spent += end - start;
    if (durable)
        c->last_sync_time = end;
    else
        c->expected_cost = end - start;
    rf_scope_start_timing(c->scope, before);
    return status;
}

void rf_checkpoint_remove_for_space(const rf_output *checkpoint, const rf_result *result, int copies) {
    struct stat file;
    struct statvfs disk;
    if (stat(checkpoint->target, &file) != 0 || statvfs(checkpoint->target, &disk) != 0)
        return;
    double needed = SPARE_BYTES;
    for (const rf_entry *entry = result->entries; entry < result->entries + result->count; entry++)
        needed += copies * (double)rf_entry_slices(entry) * (double)rf_entry_slice_bytes(entry);
    const double free_bytes = (double)disk.f_bavail * (double)disk.f_frsize;
    if (free_bytes < needed && free_bytes + (double)file.st_size >= needed - SPARE_BYTES)
        rf_output_remove(checkpoint);
}
