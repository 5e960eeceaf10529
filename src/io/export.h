/* A result's volume once more, as NIfTI or as a TIFF stack, for viewers that do not read HDF5. */
#pragma once

#include "io/result.h"

/* Refuses a name whose ending is none of the formats'. */
rf_status rf_export_check(rf_scope *scope, const char *path);

/* Writes and syncs it. The caller commits. */
rf_status rf_export_write(const rf_result *result, rf_output *output);
