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

#endif
