/* A body as fits use it: checked, mended, about its centre, and at a series of resolutions. */
#pragma once

#include "backend/memory.h"
#include "mesh/mend.h"
#include "pose/placement.h"
#include "rayfit/bodies.h"

/* Each level of an image pyramid has pixels twice as wide as the one before. */
enum { RF_BODY_LEVELS = 14 };

/* One of the two is used. */
typedef struct rf_body_level {
    rf_mesh mesh;   /* about the body's centre */
    rf_scene scene; /* with no views; its volume is in the back end's memory */
    v3 offset;      /* of that grid's centre from the body's */
} rf_body_level;

typedef struct rf_body_model {
    const rf_body *given;
    bool is_mesh;
    rf_mending mending;
    v3 centre;
    double radius;        /* of a sphere about the centre that holds it */
    v3 centroid;          /* from the centre */
    m3 principal_axes;    /* as rows */
    double typical_depth; /* a ray's path through a mesh in mm, or its line integral through a volume */
    double voxel;         /* a volume's shortest side */
    rf_body_level whole;  /* a volume's is on the host, and cropped to what is not zero */
    rf_body_level levels[RF_BODY_LEVELS];
    /* What it owns. */
    const rf_context *context;
    rf_heap heap;
    void *volumes[RF_BODY_LEVELS];
} rf_body_model;

/* Checks a list of bodies and makes their models, which start as zeros. Destroy them even if this fails. */
rf_status rf_body_models_create(const rf_context *context, const rf_body *bodies, int count,
                                const rf_geometry *geometry, rf_body_model *models, rf_error *error);
void rf_body_model_destroy(rf_body_model *model);

/* Fills in the levels from `first` to `last`, for pixels that are `pixel` mm wide at level 0. A mesh's first
   is the mesh itself. */
rf_status rf_body_model_add_levels(rf_body_model *model, int first, int last, double pixel, rf_error *error);

/* The most that those calls take. The arrays need only their shapes. */
rf_footprint rf_body_model_bytes(const rf_body *body);

/* As rf_view_shadow. */
bool rf_body_shadow(const rf_body_level *level, rf_se3 placement, const rf_view *view,
                    rf_pixel_bounds *shadow);

/* A volume's level, in one view. */
typedef struct rf_volume_view {
    rf_scene scene;
    rf_trial_pose trial;
} rf_volume_view;
rf_volume_view rf_body_volume_view(const rf_body_level *level, rf_se3 placement, const rf_view *view,
                                   double vectors[RF_VIEW_NUMBERS]);
