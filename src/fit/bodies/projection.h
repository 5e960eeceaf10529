/* Line integrals through bodies, one view at a time, for rf_project_bodies, the task `project` and reports.
 */
#pragma once

#include "fit/bodies/body.h"

/* It has all that it needs for views of up to the geometry's size. */
typedef struct rf_body_projector rf_body_projector;

/* The bodies must outlive it. Destroy it even if this fails. */
rf_status rf_body_projector_create(const rf_context *context, const rf_body *bodies, int count,
                                   const rf_geometry *geometry, rf_body_projector **projector,
                                   rf_error *error);
void rf_body_projector_destroy(rf_body_projector *projector);
rf_footprint rf_body_projector_bytes(const rf_context *context, const rf_body *bodies, int count,
                                     const rf_geometry *geometry);

const rf_body_model *rf_body_projector_model(const rf_body_projector *projector, int body);

/* Adds `factor` times a mesh's path lengths in mm, or a volume's line integrals, to an image on the host.
   `pose` may be NULL. */
rf_status rf_body_projector_add(const rf_body_projector *projector, int body, const double *pose,
                                double factor, const rf_view *view, float *image, rf_error *error);

/* What `factor` is for a body's own line integrals. */
static inline double rf_body_attenuation(const rf_body *body) {
    return rf_array_given(&body->vertices) ? body->attenuation : 1;
}
