/* Reads an export back, and compares its values with a stored result's. */
#pragma once

#include "job/job_file.h"

/* Whether an export of any task holds the volume, pose, points or vertices of a stored result. It does not if
   either file is missing or damaged. */
rf_status rf_export_matches(const rf_job *job, const char *export, const char *result, bool *matches);
