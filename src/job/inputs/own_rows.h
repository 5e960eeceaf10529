/* Under MPI each rank reads the rows that it works on from the scan's file. Rank 0 has read all of it before,
   for its digest, and so can tell whether the others found the same values. */
#pragma once

#include "job/inputs/observations.h"

/* The memory that so many rows take. */
int64_t rf_own_rows_bytes(const rf_observations_input *whole, int64_t rows, rf_image_storage storage);

/* All ranks call it together, and `whole` is loaded on rank 0 with `checksums_rows`. It widens `rows` to
   those that `own` gets. */
rf_status rf_own_rows_load(rf_job *job, const rf_context *context, rf_observations_input *whole,
                           rf_image_loading loading, rf_range *rows, rf_observations_input *own);
