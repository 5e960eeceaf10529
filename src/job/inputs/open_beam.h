/* Counts with no flats: estimates "observations.photons" from the brightest parts of the images. The survey
   then finds the air's exact level, view by view. */
#pragma once

#include "io/contents/observations.h"
#include "job/job_file.h"

/* After the images are read and the darks averaged. `stored` is NULL if the file's stack holds the images. */
rf_status rf_estimate_photons(rf_job *job, const rf_observation_file *file, const rf_store *stored);
