#include "job/export_slices.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

static const char *slice_path(rf_scope *scope, const char *folder, int64_t z) {
    return rf_scope_format(scope, "%s/slice_%05" PRId64 ".tif", folder, z);
}

/* Checks the names of the first `count` slices, and those of all that follow them without a gap. Gives their
 * end. */
static rf_status check_names(rf_scope *scope, const char *folder, int64_t count, int64_t *end) {
    for (*end = 0;; ++*end) {
        const char *path = slice_path(scope, folder, *end);
        RF_NEED(path);
        const bool is_taken = rf_file_has_contents(path);
        if (is_taken && !scope->options.force)
            return rf_output_refuse(scope, path, "\"export_slices\" replaces no slices");
        if (!is_taken && *end >= count)
            return RF_OK;
        RF_TRY(rf_output_check(scope, path));
    }
}

rf_status rf_export_slices_check(const rf_job *job) {
    const char *folder = rf_job_file(job, RF_KEY_EXPORT_SLICES);
    RF_NEED(folder);
    int64_t end;
    if (access(folder, F_OK) == 0)
        return check_names(job->scope, folder, 1, &end);
    /* Whether the folder could be made is whether a file of its name could. */
    size_t length = strlen(folder);
    while (length && folder[length - 1] == '/')
        length--;
    RF_NEED(folder = rf_scope_format(job->scope, "%.*s", (int)length, folder));
    return rf_output_check(job->scope, folder);
}

rf_status rf_export_slices(const rf_job *job, const rf_result *result) {
    rf_scope *scope = job->scope;
    const char *folder = rf_job_file(job, RF_KEY_EXPORT_SLICES);
    RF_NEED(folder);
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return RF_FAIL(scope->error, RF_SYSTEM, "%s: %s", folder, strerror(errno));
    rf_volume_exporter exporter;
    RF_TRY(rf_volume_exporter_start(result, rf_export_levels_of(job), &exporter));
    const int64_t slices = rf_entry_slices(exporter.volume);
    int64_t end;
    RF_TRY(check_names(scope, folder, slices, &end));
    for (int64_t z = 0; z < end; z++) {
        const char *path = slice_path(scope, folder, z);
        RF_NEED(path);
        if (z >= slices) {
            unlink(path);
            continue;
        }
        rf_output *output;
        RF_TRY(rf_output_open(scope, path, &output));
        RF_TRY(rf_export_tiff(&exporter, (rf_range){.first = z, .count = 1}, output));
        RF_TRY(rf_output_commit(scope, output, false));
    }
    return RF_OK;
}
