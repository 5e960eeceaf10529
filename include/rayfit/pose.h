/* Rigid poses: 4x4 matrices, stored by rows, from object space to world space. */
#ifndef RAYFIT_POSE_H
#define RAYFIT_POSE_H

#include "rayfit/status.h"

/* The pose x -> R (x - centre) + centre + translation, with R given as a rotation vector in radians. */
RF_API rf_status rf_pose_compose(const double rotation[3], const double translation[3],
                                 const double centre[3], double pose[16]);

/* The inverse of rf_pose_compose, with an angle of at most pi. */
RF_API rf_status rf_pose_decompose(const double pose[16], const double centre[3], double rotation[3],
                                   double translation[3]);

/* Refuses a matrix that is not finite, that mirrors, or that scales or shears by more than rounding to four
   decimals can explain. Calls that take a pose apply this check, then remove what rounding is left. */
RF_API rf_status rf_pose_check(const double pose[16], rf_error *error);

#endif
