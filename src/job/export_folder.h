/* Exports of many numbered files to a folder. They replace no file, unless the run is forced. */
#pragma once

#include "job/export.h"

/* The files STEM_00000ENDING and so on, in the folder that the key names. */
typedef struct rf_numbered_files {
    const rf_job *job;
    rf_key key;
    const char *stem, *ending;
} rf_numbered_files;

/* Before any work. */
rf_status rf_numbered_files_check(const rf_numbered_files *files);

/* `write` also syncs its file. Those of an earlier, longer export are removed. */
typedef rf_status rf_numbered_file_writer(void *argument, int64_t number, rf_output *output);
rf_status rf_numbered_files_write(const rf_numbered_files *files, int64_t count,
                                  rf_numbered_file_writer *write, void *argument);

/* The key "export_slices": a result's volume as one TIFF a slice. With no result, it only checks. */
rf_status rf_export_slices(const rf_job *job, const rf_result *result);
