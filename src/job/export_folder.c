#include "job/export_folder.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

static const char *path_of(rf_scope *scope, const rf_numbered_files *files, const char *folder,
                           int64_t number) {
    return rf_scope_format(scope, "%s/%s_%05" PRId64 "%s", folder, files->stem, number, files->ending);
}

/* Checks the names of the first `count` files, and those of all that follow them without a gap. Gives their
 * end. */
static rf_status check_names(const rf_numbered_files *files, const char *folder, int64_t count,
                             int64_t *end) {
    rf_scope *scope = files->job->scope;
    for (*end = 0;; ++*end) {
        const char *path = path_of(scope, files, folder, *end);
        RF_NEED(path);
        const bool is_taken = rf_file_has_contents(path);
        if (is_taken && !scope->options.force) {
            rf_error cause;
            rf_error_write(&cause, "\"%s\" replaces no files", rf_keys[files->key].path);
            return rf_output_refuse(scope, path, cause.message);
        }
        if (!is_taken && *end >= count)
            return RF_OK;
        RF_TRY(rf_output_check(scope, path));
    }
}

rf_status rf_numbered_files_check(const rf_numbered_files *files) {
    rf_scope *scope = files->job->scope;
    const char *folder = rf_job_file(files->job, files->key);
    RF_NEED(folder);
    int64_t end;
    if (access(folder, F_OK) == 0)
        return check_names(files, folder, 1, &end);
    /* Whether the folder could be made is whether a file of its name could. */
    size_t length = strlen(folder);
    while (length && folder[length - 1] == '/')
        length--;
    RF_NEED(folder = rf_scope_format(scope, "%.*s", (int)length, folder));
    return rf_output_check(scope, folder);
}

typedef struct one_file {
    const char *path;
    int64_t number;
    rf_numbered_file_writer *write;
    void *argument;
} one_file;

static rf_status write_one(rf_scope *scope, const one_file *file) {
    rf_output *output;
    RF_TRY(rf_output_open(scope, file->path, &output));
    RF_TRY(file->write(file->argument, file->number, output));
    return rf_output_commit(scope, output, false);
}

rf_status rf_numbered_files_write(const rf_numbered_files *files, int64_t count,
                                  rf_numbered_file_writer *write, void *argument) {
    rf_scope *scope = files->job->scope;
    const char *folder = rf_job_file(files->job, files->key);
    RF_NEED(folder);
    if (mkdir(folder, 0777) != 0 && errno != EEXIST)
        return RF_FAIL(scope->error, RF_SYSTEM, "%s: %s", folder, strerror(errno));
    int64_t end;
    RF_TRY(check_names(files, folder, count, &end));
    for (one_file file = {.write = write, .argument = argument}; file.number < end; file.number++) {
        RF_NEED(file.path = path_of(scope, files, folder, file.number));
        if (file.number >= count) {
            unlink(file.path);
            continue;
        }
        /* An output holds a buffer and a descriptor, and there may be thousands. */
        const struct rf_cleanup *before = scope->cleanups;
        RF_TRY(write_one(scope, &file));
        rf_scope_release_since(scope, before);
    }
    return RF_OK;
}

static rf_status write_slice(void *exporter, int64_t z, rf_output *output) {
    return rf_export_tiff(exporter, (rf_range){.first = z, .count = 1}, output);
}

rf_status rf_export_slices(const rf_job *job, const rf_result *result) {
    const rf_numbered_files files = {
        .job = job, .key = RF_KEY_EXPORT_SLICES, .stem = "slice", .ending = ".tif"};
    if (!result)
        return rf_numbered_files_check(&files);
    rf_volume_exporter exporter;
    RF_TRY(rf_volume_exporter_start(result, rf_export_levels_of(job), &exporter));
    return rf_numbered_files_write(&files, rf_entry_slices(exporter.volume), write_slice, &exporter);
}
