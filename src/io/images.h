/* From an observation file and a job's keys to observations that a fit can use. */
#pragma once

#include "io/plan.h"

rf_status rf_images_open(rf_plan *plan);
rf_status rf_images_load(rf_plan *plan);

/* The key in a summary, for each rf_defect. */
extern const char *const rf_defect_names[RF_DEFECTS];
