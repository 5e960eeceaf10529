/* The keys "physics.delta_beta" and "physics.propagation": phase retrieval of a scan's views as they are
 * loaded. */
#pragma once

#include "io/contents/observations.h"
#include "job/job_file.h"
#include "preprocess/frames/phase_retrieval.h"
#include "rayfit/geometry.h"
#include "rayfit/objective.h"

/* Leaves the filter's rows 0 if the job asks for none. */
rf_status rf_phase_input_read(rf_job *job, const rf_observation_file *file, const rf_geometry *geometry,
                              rf_phase_filter *filter);

/* Replaces dense FP32 values, as the loss takes them, by those that a detector in contact would have
 * measured. */
void rf_retrieve_views(const rf_phase_filter *filter, rf_pool *pool, const rf_observations *views,
                       double *work);
