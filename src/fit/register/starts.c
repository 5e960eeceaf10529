#include "fit/register/starts.h"

/* The spacing of starts, in radians and in radii of the object. Closer ones miss fewer minima, at a cost that
   grows with the cube of each. */
static const double ROTATION_SPACING = 0.45, TRANSLATION_SPACING = 0.6;

static double cells_in_range(double range, double spacing) {
    const double across = range / spacing;
    return vd_max(across * across * across, 1);
}

int64_t rf_start_count(const rf_pose_problem *problem, rf_motion_range range) {
    const double cells = cells_in_range(vd_min(range.rotation, RF_PI), ROTATION_SPACING) *
                         cells_in_range(range.translation, TRANSLATION_SPACING * problem->object_radius);
    if (!(cells > 1))
        return RF_NEAR_STARTS;
    /* Even a range that is hardly wider than the spacing gets a whole batch of far starts. */
    return RF_NEAR_STARTS + (int64_t)vd_min(cells + RF_NEAR_STARTS, RF_MAX_FAR_STARTS);
}

rf_se3 rf_start_at(const rf_pose_problem *problem, rf_se3 start, rf_motion_range range, int64_t index) {
    if (index == 0)
        return start;
    const rf_motion_range near = {.rotation = ROTATION_SPACING,
                                  .translation = TRANSLATION_SPACING * problem->object_radius};
    const rf_se3 motion =
        index < RF_NEAR_STARTS ? rf_axial_motion(near, index - 1) : rf_spread_motion(range, index);
    return rf_move_about(start, problem->centroid, motion);
}
