/* How a reconstruction keeps within a job's memory budget: what goes to scratch files, and how thick FBP's
   slabs are. book/src/large.md describes both. */
#pragma once

#include "fit/reconstruct/reconstruction.h"
#include "job/budget.h"
#include "job/inputs/observations.h"

/* How many slices of a volume go to a result or a checkpoint at a time. */
int64_t rf_slices_per_block(const int64_t shape[3]);

typedef struct rf_memory_plan {
    /* The caller sets these. */
    const rf_reconstruction *reconstruction;
    const rf_observations_input *images;
    const rf_budget *budget;
    int64_t ranks; /* to plan for, with or without a communicator */
    rf_error *error;

    rf_image_storage storage; /* of all rows, on rank 0 */
    /* Of a volume that is made in parts. */
    rf_image_storage own_rows; /* with several ranks */
    bool volume_on_disk;
    int64_t slab_slices;

    rf_footprint work;      /* the most that any phase needs beside the images */
    int64_t exchange_bytes; /* as in rf_task_needs */
} rf_memory_plan;

/* Chooses where the images go, before they are loaded. `axis_is_open`: the survey has yet to find the axis.
 */
rf_status rf_plan_image_storage(rf_memory_plan *plan, bool axis_is_open);

/* Fills the rest, for a budget that counts the images. Call it again when the survey or the refinement has
   changed the geometry or the grid. */
rf_status rf_plan_reconstruction(rf_memory_plan *plan);
