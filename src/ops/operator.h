/* The projection and its adjoint, for arrays in the back end's memory. A scan whose views are all aligned
   (see projector/aligned.h) goes through much faster kernels, whose results differ by rounding. The choice
   depends on the scene alone, so it is the same on every back end. */
#pragma once

#include "backend/memory.h"

bool rf_scene_is_aligned(const rf_scene *scene, const rf_trial_pose *trial);

/* Flags for what will run. RF_ONLY_ALIGNED promises an aligned scene, and covers both directions. */
typedef enum rf_operations { RF_FORWARD = 1, RF_ADJOINT = 2, RF_ONLY_ALIGNED = 4 } rf_operations;

/* The size of `work`, for these views or fewer. */
int64_t rf_operator_bytes(const rf_context *context, const rf_scene *scene, unsigned operations);
/* The same for so many poses or fewer. */
int64_t rf_operator_batch_bytes(const rf_context *context, const rf_scene *scene, unsigned operations,
                                int poses);

/* The faults are pixels that are not finite. Their `first` is some pixel of the first view that has one. A
 * batch of poses always takes the general kernels. */
rf_faults rf_operator_forward(const rf_context *context, void *work, const rf_project_call *call);

/* Writes the scene's volume, summed over the poses. Returns false, with nothing written, if the images are
 * not finite. */
bool rf_operator_adjoint(const rf_context *context, void *work, const rf_scene *scene, rf_trial_batch batch,
                         const rf_array *images);

/* The adjoint adds in fixed point, so that the order of its sums does not matter. Its scale comes from a
   bound on the pixels: the fourth root of the largest of the views' sums of fourth powers. All parts of a
   scene must use the scale of the whole, so ranks take the two steps below in place of rf_operator_adjoint.
 */

/* The terms of RF_MAP_moments: the sums of x, x^2 and x^4. */
enum { RF_MOMENTS = 3 };

/* The largest sum of fourth powers in `moments`, which is (view, RF_MOMENTS), or `largest` if that is larger.
   NaN if one is not finite. */
double rf_largest_moment(const double *moments, int64_t views, double largest);

/* The adjoint for a part of a scene, given the finite rf_largest_moment of the whole. */
void rf_operator_adjoint_of_part(const rf_context *context, void *work, const rf_scene *scene,
                                 rf_trial_batch batch, const rf_array *images, double moment);
