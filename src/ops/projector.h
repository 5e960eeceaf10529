/* The projector object, and the checks of its arguments that fits and jobs use too. */
#pragma once

#include "backend/backend.h"
#include "pose/placement.h"
#include "rayfit/projector.h"

typedef struct rf_projector_work {
    void *memory;
    int poses; /* that it has room for */
} rf_projector_work;

struct rf_projector {
    rf_context *context;
    rf_scene scene;
    rf_projector_work forward, adjoint;
    /* Of a call with one pose, which so allocates nothing. */
    rf_se3 placement;
    rf_trial_pose trial;
    double vectors[]; /* the copy that the scene points to */
};

static inline rf_rigid_transform rf_rigid_transform_of(rf_se3 placement) {
    const m3 rotation = rf_so3_matrix(placement.q);
    rf_rigid_transform transform;
    for (long i = 0; i < 3; i++)
        v3_store(transform.rotation + 3 * i, rotation.row[i]);
    v3_store(transform.centre, placement.t);
    return transform;
}

/* Checks a pose (NULL: the identity) and makes it a placement of the grid. */
rf_status rf_placement_read(const rf_grid *grid, const double *pose, rf_se3 *placement, rf_error *error);

rf_status rf_volume_check(const rf_grid *grid, const rf_array *volume, rf_error *error);
