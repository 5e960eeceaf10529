/* A result once more: its volume as NIfTI or as a TIFF stack, or its pose as an ITK transform, for viewers
 * that do not read HDF5. */
#pragma once

#include "io/result.h"

/* Refuses a name whose ending is none of the formats'. */
rf_status rf_export_check(rf_scope *scope, const char *path, bool volume);

/* `lps` says that the pose is in DICOM's space already, and not in RAS. Writes and syncs it. The caller
 * commits. */
rf_status rf_export_write(const rf_result *result, bool lps, rf_output *output);
