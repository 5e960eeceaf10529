/* Line integrals through a volume by Joseph's method, with their derivatives by the pose. */
#ifndef RAYFIT_PROJECTOR_H
#define RAYFIT_PROJECTOR_H

#include "rayfit/array.h"
#include "rayfit/context.h"
#include "rayfit/geometry.h"

typedef struct rf_projector rf_projector;

/* Copies the geometry, and allocates all that rf_project will need. The context must outlive it. */
RF_API rf_status rf_projector_create(rf_context *context, const rf_grid *grid, const rf_geometry *geometry,
                                     rf_projector **projector, rf_error *error);
RF_API void rf_projector_destroy(rf_projector *projector);

/* Projects an FP32 volume, of the grid's shape, at a pose (NULL: the identity) into FP32 or FP64 images
   (view, row, column). `derivative` is optional, FP32 or FP64, (view, row, column, 6): the derivative of each
   pixel by (tx, ty, tz, rx, ry, rz), along and about the world's axes through the posed volume's centre.
   A pixel that is not finite gives RF_BAD_RESULT. */
RF_API rf_status rf_project(rf_projector *projector, const rf_array *volume, const double *pose,
                            const rf_array *images, const rf_array *derivative, rf_error *error);

/* The exact adjoint of rf_project: from FP32 or FP64 images to an FP32 or FP64 volume, which it overwrites.
   The first call allocates more work space, about three volumes. */
RF_API rf_status rf_backproject(rf_projector *projector, const rf_array *images, const double *pose,
                                const rf_array *volume, rf_error *error);

/* From the derivative of a loss by each pixel, FP32 or FP64, to those by the pose and by the geometry. Both
   are optional, and on the host. The first is 4 x 4, and holds for changes that keep the matrix rigid. The
   second has 12 numbers a view. */
RF_API rf_status rf_project_backward(rf_projector *projector, const rf_array *volume, const double *pose,
                                     const rf_array *seeds, double *pose_gradient, double *vectors_gradient,
                                     rf_error *error);

/* Batches. */

#define RF_MAX_BATCH_RANK 4        /* leading axes */
#define RF_MAX_BATCH_POSES 1000000 /* of one volume in one call */

typedef struct rf_prepared_volumes rf_prepared_volumes;

/* Copies FP32 volumes (..., z, y, x), and keeps the reordered copies that a call would otherwise make anew.
   Later changes to the array do not show. A CPU needs twice the volumes' memory more for each axis that rays
   come to run along, and a GPU their memory once more. Any projector with this back end and shape can use
   them, one call at a time. The context must outlive them. */
RF_API rf_status rf_volumes_prepare(rf_projector *projector, const rf_array *volumes,
                                    rf_prepared_volumes **prepared, rf_error *error);
RF_API void rf_prepared_volumes_destroy(rf_prepared_volumes *prepared);

/* The leading axes of the volumes and the poses broadcast against each other, as in NumPy, and the images
   have them before (view, row, column). So channels (C, z, y, x) at poses (N, 1, 4, 4) give images (N, C,
   ...), and so do C bodies at poses (N, C, 4, 4). All poses of a volume share one pass over it. */
typedef struct rf_batch {
    size_t size;                   /* sizeof(rf_batch) */
    rf_array volumes;              /* (..., z, y, x) */
    rf_prepared_volumes *prepared; /* in place of those */
    rf_array poses;                /* FP32 or FP64, (..., 4, 4); optional */
} rf_batch;

static inline rf_batch rf_batch_default(void) {
    static rf_batch zero;
    rf_batch batch = zero;
    batch.size = sizeof batch;
    return batch;
}

/* Each image has the bits that rf_project gives. */
RF_API rf_status rf_project_batch(rf_projector *projector, const rf_batch *batch, const rf_array *images,
                                  const rf_array *derivative, rf_error *error);

/* Overwrites the batch's volumes, each with the sum over its poses. */
RF_API rf_status rf_backproject_batch(rf_projector *projector, const rf_array *images, const rf_batch *batch,
                                      rf_error *error);

/* `pose_gradients` is dense, with the shape of the poses. Each gradient is summed over all images that depend
 * on it. `derivative` is optional: that of rf_project_batch, which spares this call a pass over the volumes.
 */
RF_API rf_status rf_project_batch_backward(rf_projector *projector, const rf_batch *batch,
                                           const rf_array *seeds, const rf_array *derivative,
                                           double *pose_gradients, double *vectors_gradient, rf_error *error);

#endif
