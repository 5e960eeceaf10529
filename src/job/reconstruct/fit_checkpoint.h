/* A statistical fit in a job's history and checkpoints. A checkpoint holds /state, the bytes on the host, and
   /volumes. Those are whole, so any count of ranks can go on from it. */
#pragma once

#include "fit/statistical/statistical_fit.h"
#include "job/history.h"

/* Loads the checkpoint into the fit, if there is one and the user has asked for that. Rank 0 alone reads it.
 */
rf_status rf_fit_checkpoint_resume(rf_history *history, rf_statistical_fit *fit);

/* Adds an iteration to the history, which saves a checkpoint if one is due. */
rf_status rf_fit_checkpoint_add(rf_history *history, const rf_statistical_fit *fit,
                                const rf_iteration *iteration);
