/* A reconstruction's settings, from the sections "fit", "objective" and "physics" of its job. */
#pragma once

#include "fit/reconstruct/state.h"
#include "job/inputs/physics.h"

/* The settings point into `physics`. */
rf_status rf_reconstruction_settings_read(rf_job *job, const rf_geometry *geometry, rf_physics_input *physics,
                                          rf_reconstruction_settings *settings);
