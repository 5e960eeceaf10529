/* Enters and leaves a public call, and keeps its list of clean-up actions, which run in reverse order. */
#include "io/scope.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fpmode.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Later notes are passed to the caller, but not kept for the report and the record. */
enum { MAX_NOTES_BYTES = 64 << 10 };

typedef struct rf_cleanup {
    struct rf_cleanup *next;
    void *resource;
    void (*release)(void *resource);
} rf_cleanup;

rf_status rf_scope_enter(rf_scope *scope, const rf_job_options *options, rf_error *error) {
    *scope = (rf_scope){.options = rf_job_default(), .callers_mode = rf_fp_enter(), .since = rf_seconds()};
    scope->error = error ? error : &scope->unreported_error;
    H5Eget_auto2(H5E_DEFAULT, &scope->callers_hdf_handler, &scope->callers_hdf_handler_data);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    scope->callers_tiff_error_handler = TIFFSetErrorHandler(NULL);
    scope->callers_tiff_warning_handler = TIFFSetWarningHandler(NULL);
    scope->locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!scope->locale)
        return RF_OUT_OF_MEMORY(scope->error, "the C locale");
    scope->callers_locale = uselocale(scope->locale);
    if (options && options->size != sizeof *options)
        return RF_REFUSE(scope->error, "the options must start from rf_job_default()");
    if (options)
        scope->options = *options;
    if (!(scope->options.tolerance >= 0 && scope->options.memory >= 0))
        return RF_REFUSE(scope->error, "the tolerance and the memory must not be negative");
    return RF_OK;
}

void rf_scope_release_since(rf_scope *scope, const rf_cleanup *earlier) {
    while (scope->cleanups != earlier) {
        rf_cleanup *cleanup = scope->cleanups;
        scope->cleanups = cleanup->next;
        cleanup->release(cleanup->resource);
        free(cleanup);
    }
}

rf_status rf_scope_leave(rf_scope *scope, rf_status status, rf_report **report) {
    rf_scope_release_since(scope, NULL);
    free(scope->notes.data);
    if (scope->json_out_of_memory)
        status = RF_OUT_OF_MEMORY(scope->error, "JSON text");
    status = rf_report_finish(status, &scope->report, report, scope->error);
    if (scope->locale) {
        uselocale(scope->callers_locale);
        freelocale(scope->locale);
    }
    H5Eset_auto2(H5E_DEFAULT, scope->callers_hdf_handler, scope->callers_hdf_handler_data);
    TIFFSetErrorHandler(scope->callers_tiff_error_handler);
    TIFFSetWarningHandler(scope->callers_tiff_warning_handler);
    rf_fp_leave(&scope->callers_mode);
    return status;
}

rf_status rf_scope_try_reading(rf_scope *scope, rf_status (*try_reading)(rf_scope *nested, void *argument),
                               void *argument) {
    rf_scope nested;
    rf_error error = {.message = ""};
    rf_status status = rf_scope_enter(&nested, NULL, &error);
    if (status == RF_OK)
        status = try_reading(&nested, argument);
    status = rf_scope_leave(&nested, status, NULL);
    if (status != RF_NO_MEMORY && status != RF_SYSTEM)
        return RF_OK;
    if (*error.message)
        *scope->error = error;
    return status;
}

rf_status rf_scope_add_cleanup(rf_scope *scope, void *resource, void (*release)(void *resource)) {
    rf_cleanup *cleanup = rf_alloc(1, sizeof *cleanup);
    if (!cleanup) {
        release(resource);
        return RF_OUT_OF_MEMORY(scope->error, "the job's records");
    }
    *cleanup = (rf_cleanup){.next = scope->cleanups, .resource = resource, .release = release};
    scope->cleanups = cleanup;
    return RF_OK;
}

static void release_id(void *id) {
    H5Idec_ref(*(hid_t *)id);
}

rf_status rf_scope_add_hdf_cleanup(rf_scope *scope, hid_t id) {
    hid_t *kept = rf_scope_alloc(scope, 1, sizeof id, "the job's records");
    if (!kept) {
        release_id(&id);
        return RF_NO_MEMORY;
    }
    *kept = id;
    return rf_scope_add_cleanup(scope, kept, release_id);
}

void *rf_scope_alloc(rf_scope *scope, int64_t count, size_t item, const char *what) {
    void *memory = rf_alloc(count, item);
    if (!memory)
        rf_error_write(scope->error, "out of memory for %s (%.0f bytes)", what, (double)count * (double)item);
    return memory && rf_scope_add_cleanup(scope, memory, free) == RF_OK ? memory : NULL;
}

char *rf_scope_format(rf_scope *scope, const char *format, ...) {
    rf_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    rf_text_add_list(&text, format, arguments);
    va_end(arguments);
    if (text.failed)
        rf_error_write(scope->error, "out of memory for a name");
    return !text.failed && rf_scope_add_cleanup(scope, text.data, free) == RF_OK ? text.data : NULL;
}

rf_status rf_scope_add_source(rf_scope *scope, const char *path) {
    struct stat file;
    if (!path)
        return RF_REFUSE(scope->error, "a file's name is a null pointer");
    if (stat(path, &file) != 0 || access(path, R_OK) != 0)
        return RF_REFUSE(scope->error, "%s: cannot read it: %s", path, strerror(errno));
    if (S_ISDIR(file.st_mode))
        return RF_REFUSE(scope->error, "%s: it is a folder, but a file is needed", path);
    rf_source *source = rf_scope_alloc(scope, 1, sizeof *source, "the job's records");
    RF_NEED(source);
    *source = (rf_source){.next = scope->sources,
                          .device = file.st_dev,
                          .inode = file.st_ino,
                          .path = rf_scope_format(scope, "%s", path)};
    RF_NEED(source->path);
    scope->sources = source;
    return RF_OK;
}

const char *rf_scope_source(const rf_scope *scope, const struct stat *file) {
    for (const rf_source *source = scope->sources; source; source = source->next)
        if (source->device == file->st_dev && source->inode == file->st_ino)
            return source->path;
    return NULL;
}

rf_activity rf_scope_start_timing(rf_scope *scope, rf_activity activity) {
    const rf_activity before = scope->activity;
    const double now = rf_seconds();
    scope->seconds[before] += now - scope->since;
    scope->since = now;
    scope->activity = activity;
    return before;
}

/* A callback runs with the caller's locale and floating-point mode. */
static void restore_callers_settings(const rf_scope *scope) {
    uselocale(scope->callers_locale);
    rf_fp_leave(&scope->callers_mode);
}

static void apply_own_settings(const rf_scope *scope) {
    (void)rf_fp_enter();
    uselocale(scope->locale);
}

void rf_scope_note(rf_scope *scope, const char *format, ...) {
    if (scope->is_silent)
        return;
    rf_error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    if (scope->notes.length < MAX_NOTES_BYTES)
        rf_text_add(&scope->notes, "%s\n", line.message);
    if (!scope->options.on_note)
        return;
    restore_callers_settings(scope);
    scope->options.on_note(scope->options.user, line.message);
    apply_own_settings(scope);
}

rf_status rf_scope_progress(rf_scope *scope, double fraction) {
    if (!scope->options.on_progress)
        return RF_OK;
    restore_callers_settings(scope);
    const int stop = scope->options.on_progress(scope->options.user, fraction);
    apply_own_settings(scope);
    return stop ? RF_FAIL(scope->error, RF_CANCELLED, "stopped; no result was written") : RF_OK;
}

rf_status rf_scope_prefix_error(rf_scope *scope, rf_status status, const char *where) {
    if (status != RF_OK)
        rf_error_prepend(scope->error, "%s: ", where);
    return status;
}

rf_status rf_scope_connect_ranks(rf_scope *scope, bool computes) {
    const rf_ranks *given = scope->options.ranks;
    if (given && (given->size != sizeof *given || given->count < 1 || given->count > RF_MAX_RANKS))
        return RF_REFUSE(scope->error,
                         "a job takes from 1 to %d ranks, in a struct whose size is sizeof(rf_ranks)",
                         RF_MAX_RANKS);
    if (!given || given->count == 1 || !computes)
        return RF_OK;
    if (given->rank < 0 || given->rank >= given->count || given->neighbours < 1 || !given->share ||
        !given->trade)
        return RF_REFUSE(
            scope->error,
            "the ranks need both callbacks, a rank below their count, and at least 1 for the neighbours");
    RF_NEED(scope->communicator = rf_scope_alloc(scope, 1, sizeof *scope->communicator, "the ranks"));
    rf_communicator_init(scope->communicator, given);
    if (given->rank > 0) {
        scope->options.on_note = NULL;
        scope->options.on_progress = NULL;
    }
    return RF_OK;
}
