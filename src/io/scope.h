/* The lifetime of one public call. It owns all that the call acquires, so that any function may return early
   without cleaning up. It also saves, replaces and restores the caller's floating-point mode, locale, and
   error handlers for HDF5 and libtiff. */
#pragma once

#include "base/text.h"
#include "parallel/communicator.h"
#include "rayfit/job.h"

#include <cJSON.h>
#include <fenv.h>
#include <hdf5.h>
#include <locale.h>
#include <sys/stat.h>
#include <tiffio.h>

typedef enum rf_activity { RF_READING, RF_COMPUTING, RF_WRITING, RF_ACTIVITIES } rf_activity;

/* An input: a file that the call has read. */
typedef struct rf_source {
    struct rf_source *next;
    dev_t device;
    ino_t inode;
    const char *path;
    bool is_hdf;
} rf_source;

typedef struct rf_scope {
    rf_error *error;
    rf_job_options options;
    rf_communicator *communicator; /* NULL for one rank */
    rf_report report;
    rf_text notes;           /* the first ones, a line each */
    bool is_silent;          /* notes are dropped */
    bool json_out_of_memory; /* some JSON could not be allocated */
    const char *job_file;    /* from the result's folder; NULL for a job that is no file */

    double seconds[RF_ACTIVITIES]; /* spent on each */
    rf_activity activity;
    double since; /* the clock when this activity began */

    struct rf_cleanup *cleanups;
    rf_source *sources;          /* the latest first */
    struct rf_pattern *patterns; /* the folders and patterns that have named sources */
    hid_t hdf_reading_driver;    /* 0 until an HDF5 file is opened */

    fenv_t callers_mode;
    locale_t locale, callers_locale;
    H5E_auto2_t callers_hdf_handler;
    void *callers_hdf_handler_data;
    TIFFErrorHandler callers_tiff_error_handler, callers_tiff_warning_handler;
    rf_error unreported_error; /* for a caller that gives no rf_error */
} rf_scope;

/* Whatever rf_scope_enter returns, pass the call's status to rf_scope_leave and return what that gives. */
rf_status rf_scope_enter(rf_scope *scope, const rf_job_options *options, rf_error *error);
rf_status rf_scope_leave(rf_scope *scope, rf_status status, rf_report **report);

/* Calls `try_reading` in a scope of its own, so that what it reads is closed again and does not count as an
   input. A file that it refuses is no failure. */
rf_status rf_scope_try_reading(rf_scope *scope, rf_status (*try_reading)(rf_scope *nested, void *argument),
                               void *argument);

/* Checks the options' ranks, and makes a communicator of them if the call computes. Only rank 0
   passes on notes and progress, and so only it can cancel. */
rf_status rf_scope_connect_ranks(rf_scope *scope, bool computes);
/* Whether this rank is the one that writes. */
static inline bool rf_scope_is_root(const rf_scope *scope) {
    return rf_communicator_is_root(scope->communicator);
}

/* These give NULL when they are out of memory, with the message written. */
void *rf_scope_alloc(rf_scope *scope, int64_t count, size_t item, const char *what);
char *rf_scope_format(rf_scope *scope, const char *format, ...) RF_PRINTF(2, 3);
/* Returns RF_NO_MEMORY to the caller if the pointer is NULL. */
#define RF_NEED(pointer) RF_TRY((pointer) ? RF_OK : RF_NO_MEMORY)

/* Has `release` called at the end, in reverse order; or at once, if this fails. */
rf_status rf_scope_add_cleanup(rf_scope *scope, void *resource, void (*release)(void *resource));
/* Releases what has been acquired since `cleanups` had this value. That must not include a source. */
void rf_scope_release_since(rf_scope *scope, const struct rf_cleanup *earlier);
/* The same for an HDF5 identifier. */
rf_status rf_scope_add_hdf_cleanup(rf_scope *scope, hid_t id);

/* Checks that a file can be read, and records it as one that no output may replace. */
rf_status rf_scope_add_source(rf_scope *scope, const char *path);
/* The name under which this file was read, or NULL. */
const char *rf_scope_source(const rf_scope *scope, const struct stat *file);

/* Adds the time so far to the current activity, and starts timing this one. Returns the one before. */
rf_activity rf_scope_start_timing(rf_scope *scope, rf_activity activity);

/* Tells the user something that is no error. */
void rf_scope_note(rf_scope *scope, const char *format, ...) RF_PRINTF(2, 3);
/* Reports the fraction that is done. RF_CANCELLED if the caller wants to stop. */
rf_status rf_scope_progress(rf_scope *scope, double fraction);

/* Puts "where: " before the message of a failure. */
rf_status rf_scope_prefix_error(rf_scope *scope, rf_status status, const char *where);
