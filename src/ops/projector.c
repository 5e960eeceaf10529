#include "ops/projector.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/fpmode.h"
#include "ops/operator.h"
#include "rayfit/pose.h"
#include "rayfit/projector.h"

#include <stdlib.h>

static rf_status create(rf_context *context, const rf_grid *grid, const rf_geometry *geometry,
                        rf_projector **projector, rf_error *error) {
    if (!context || !projector)
        return RF_REFUSE(error, "the context or the place for the projector is a null pointer");
    *projector = NULL;
    RF_TRY(rf_grid_check(grid, error));
    RF_TRY(rf_geometry_check(geometry, error));
    const size_t vector_bytes = (size_t)geometry->views * sizeof(double[RF_VIEW_NUMBERS]);
    rf_projector *made = rf_alloc(1, sizeof *made + vector_bytes);
    const rf_scene scene = {.grid = *grid, .geometry = *geometry};
    void *work = made ? rf_backend_alloc(context, rf_operator_bytes(context, &scene, RF_FORWARD)) : NULL;
    if (!work) {
        free(made);
        return rf_context_finish(context, RF_OUT_OF_MEMORY(error, "the projector"), error);
    }
    *made = (rf_projector){.context = context, .scene = scene, .forward = {.memory = work, .poses = 1}};
    made->scene.geometry.vectors = memcpy(made->vectors, geometry->vectors, vector_bytes);
    *projector = made;
    return rf_context_finish(context, RF_OK, error);
}

rf_status rf_projector_create(rf_context *context, const rf_grid *grid, const rf_geometry *geometry,
                              rf_projector **projector, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    const rf_status status = create(context, grid, geometry, projector, error);
    rf_fp_leave(&mode);
    return status;
}

void rf_projector_destroy(rf_projector *projector) {
    if (projector) {
        rf_backend_free(projector->context, projector->forward.memory);
        rf_backend_free(projector->context, projector->adjoint.memory);
        (void)rf_context_finish(projector->context, RF_OK, NULL);
    }
    free(projector);
}

rf_status rf_placement_read(const rf_grid *grid, const double *pose, rf_se3 *placement, rf_error *error) {
    if (pose)
        RF_TRY(rf_pose_check(pose, error));
    double centre[3];
    rf_grid_centre(grid, centre);
    *placement = rf_placement_from_pose(pose, v3_set(centre));
    return RF_OK;
}

rf_status rf_volume_check(const rf_grid *grid, const rf_array *volume, rf_error *error) {
    const rf_array like = rf_array_dense(NULL, RF_F32, 3, grid->shape);
    return rf_array_check(volume, "the volume", RF_TYPES(RF_F32), RF_INPUT, &like, error);
}
