/* A result once more: its volume as NIfTI or as a TIFF stack, or its pose as an ITK transform, for viewers
 * that do not read HDF5. */
#pragma once

#include "io/plan.h"
#include "io/result.h"

/* Refuses a name whose ending is none of the formats'. */
rf_status rf_export_check(rf_scope *scope, const char *path, bool volume);

/* Writes and syncs it. The caller commits. */
rf_status rf_export_write(const rf_plan *plan, const rf_result *result, rf_output *output);
