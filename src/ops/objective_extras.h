/* What rf_objective_batch gives beyond a loss and its seed: the losses of parts, and the gradients by the
   observations' arrays. */
#pragma once

#include "backend/memory.h"
#include "ops/correlation.h"

/* The input and the observations have been checked. */
rf_status rf_objective_extras_check(const rf_observations *observations, const rf_objective_arrays *arrays,
                                    rf_error *error);

/* Writes the gradients, and returns the parts' losses if they are wanted. A correlation has yet to fill
 * those. */
rf_part_losses rf_objective_extras_run(rf_device_copies *copies, const rf_objective_call *call,
                                       const rf_objective_arrays *arrays, bool correlates);

/* Writes those losses. */
void rf_objective_extras_finish(rf_device_copies *copies, rf_part_losses parts,
                                const rf_objective_arrays *arrays);
