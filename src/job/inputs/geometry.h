/* A job's section "geometry": opens the file that it names, resolves the views, and pins their digest. */
#pragma once

#include "job/inputs/views.h"

/* `scan` is the observations' file, or NULL for a task that has none. Its stacks are first given the shape
   that the views describe: a sinogram's rows become views, and images may be transposed. */
rf_status rf_geometry_input_open(rf_job *job, rf_observation_file *scan, rf_views *views);

/* The memory of all vectors: those that are used, those that they were chosen from, and those in `scan`. */
int64_t rf_geometry_input_bytes(const rf_observation_file *scan, const rf_views *views);

/* How uncertain the views are, as rf_register_options has it. `sigmas` starts as zeros. */
void rf_geometry_input_sigmas(const rf_job *job, double sigmas[6]);
