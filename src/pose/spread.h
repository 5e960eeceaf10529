/* Rigid motions that spread the starts of a search. */
#pragma once

#include "pose/se3.h"

typedef struct rf_motion_range {
    double rotation;    /* in radians */
    double translation; /* in mm */
} rf_motion_range;

/* Number 0 to 11. Each axis has four: a rotation and a translation along it, and then the same against it. */
rf_se3 rf_axial_motion(rf_motion_range size, int64_t number);

/* From index 1 on, any count of them fills the range evenly. */
rf_se3 rf_spread_motion(rf_motion_range range, int64_t index);

/* Moves a placement, turning it about one of its object's points. */
rf_se3 rf_move_about(rf_se3 placement, v3 pivot, rf_se3 motion);
