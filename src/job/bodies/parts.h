/* Bodies that are parts of a job's volume: its voxels with some labels, or in a range of Hounsfield units. */
#pragma once

#include "job/inputs/volume.h"
#include "rayfit/bodies.h"

static inline bool rf_body_is_part(const rf_job *item) {
    return rf_job_has(item, RF_KEY_BODY_LABELS) || rf_job_has(item, RF_KEY_BODY_HOUNSFIELD);
}

/* `labels` gets no path if the job has no label map. */
rf_status rf_parts_open(rf_job *job, rf_volume_input *volume, rf_volume_file *labels);
/* Of one body's keys, after that. */
rf_status rf_part_check(const rf_job *job, rf_job *item);

/* Beside the volume and the parts. */
int64_t rf_parts_bytes(const rf_volume_input *volume, const rf_volume_file *labels);

/* Reads both files, and gives each body that is a part the grid and the voxels of its bounding box. */
rf_status rf_parts_cut(rf_job *job, rf_volume_input *volume, rf_volume_file *labels, rf_body *bodies);
