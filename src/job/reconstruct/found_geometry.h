/* The circular keys that a job may leave for the survey to find: the axis's column, the detector's roll and
   the central row. Each is rounded, so that the job in the result states exactly what was used. */
#pragma once

#include "job/inputs/views.h"

/* Which are left to find. */
typedef struct rf_open_keys {
    bool axis, roll, central_row;
} rf_open_keys;

rf_open_keys rf_open_keys_of(const rf_job *job, const rf_views *views);

/* These make the vectors again, in place. They take changes in the pixels that are read. */
void rf_views_move_axis(rf_views *views, double columns);
void rf_views_roll_detector(rf_views *views, double slope);
void rf_views_move_central_row(rf_views *views, double rows);

/* Of the whole detector. */
double rf_views_central_row(const rf_views *views);

/* All ranks call it together. They take what rank 0 has found, into their views and their job. */
rf_status rf_share_found_geometry(rf_job *job, rf_open_keys open, rf_views *views);
