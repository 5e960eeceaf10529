/* The starting poses of a multi-start search. */
#pragma once

#include "fit/register/pose_problem.h"
#include "pose/spread.h"

/* The near starts are the user's own, and that rotated and translated both ways along each axis. Those after
   them fill the range, up to a limit on the time that a search may take. */
enum { RF_NEAR_STARTS = 13, RF_MAX_FAR_STARTS = 20000, RF_MAX_STARTS = RF_NEAR_STARTS + RF_MAX_FAR_STARTS };

int64_t rf_start_count(const rf_pose_problem *problem, rf_motion_range range);
rf_se3 rf_start_at(const rf_pose_problem *problem, rf_se3 start, rf_motion_range range, int64_t index);
