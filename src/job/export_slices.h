/* The key "export_slices": a folder with one TIFF for each slice of a result's volume. */
#pragma once

#include "job/export.h"

/* Before any work: refuses a folder that has slices already, unless the options force it. */
rf_status rf_export_slices_check(const rf_job *job);
/* Makes the folder, and writes the slices. Those of an earlier, taller volume are removed. */
rf_status rf_export_slices(const rf_job *job, const rf_result *result);
