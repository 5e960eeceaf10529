/* Tells from a file's contents whether rayfit wrote it. */
#pragma once

#include "io/scope.h"

#include <limits.h>

typedef enum rf_file_kind {
    RF_FOREIGN_FILE,
    RF_DAMAGED_HDF5, /* it starts as HDF5 does, but cannot be opened */
    RF_RESULT_FILE,
    RF_CHECKPOINT_FILE,
    RF_REPORT_PAGE,
    RF_DIFFERENCES_PAGE,
    RF_PREVIEW_PAGE
} rf_file_kind;

typedef struct rf_recognised {
    rf_file_kind kind;
    char stop_reason[64];    /* of a result or a checkpoint */
    char job_file[PATH_MAX]; /* of a checkpoint that names its job's file; otherwise empty */
} rf_recognised;

/* A file that is not there, or cannot be read, is foreign. */
rf_status rf_recognise(rf_scope *scope, const char *path, rf_recognised *found);

/* Refuses, before any work, to write a page over anything but one of its kind. */
rf_status rf_check_page_output(rf_scope *scope, const char *path, rf_file_kind kind);
