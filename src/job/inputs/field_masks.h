/* The key "observations.auto_mask": tells preprocess/radiographs/auto_mask.h what a job knows of its
 * radiographs. */
#pragma once

#include "io/stack.h"
#include "job/job_file.h"
#include "preprocess/frames/bad_pixels.h"

/* Both do nothing unless the job has the key on. */
int64_t rf_field_masks_bytes(const rf_job *job, const rf_stack *images);

/* Clears the pixels in `mask`, and moves their counts in `found`. */
rf_status rf_field_masks_apply(const rf_job *job, const rf_stack *images, const rf_bad_pixel_rules *rules,
                               uint8_t *mask, rf_bad_pixels *found);
