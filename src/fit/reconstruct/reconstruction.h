/* The driver of a reconstruction, which the array call and the job share. It runs the phases below in order,
   on one process or on all ranks of the context's communicator together. Its caller brings the inputs, and
   adds what it wants between the iterations through callbacks. */
#pragma once

#include "fit/reconstruct/state.h"

/* Also refuses settings that do not go together. */
rf_status rf_reconstruction_choose_route(rf_reconstruction *reconstruction, rf_error *error);

/* Runs the phases that have not run, up to and including `last`. */
rf_status rf_reconstruction_run(rf_reconstruction *reconstruction, rf_reconstruction_phase last,
                                rf_error *error);

/* After all phases: gives some slices of the volume to rank 0. */
rf_status rf_reconstruction_read(rf_reconstruction *reconstruction, rf_range slices, float *to,
                                 rf_error *error);

/* Frees all large arrays. The results stay, but the volume can no longer be read. */
void rf_reconstruction_free_work(rf_reconstruction *reconstruction);
void rf_reconstruction_destroy(rf_reconstruction *reconstruction);
