/* A job's views, from its geometry keys and from a file. */
#pragma once

#include "io/job_file.h"
#include "io/scan_file.h"
#include "rayfit/geometry.h"

typedef struct rf_views {
    rf_geometry geometry;
    const double *angles_deg; /* if they were made from the circular keys, or NULL */
    double axis_column;
    bool circular;   /* and so has an axis column */
    int64_t cameras; /* the views that the job gave, before a sequence repeated them */
    /* The numbers that came from text files, for the digest. */
    const double *listed;
    int64_t listed_count;
} rf_views;

/* `file` may be one with no path. `images` is the shape that the views must have, or NULL. */
rf_status rf_views_resolve(rf_job *job, const rf_scan_file *file, const int64_t *images, rf_views *views);
