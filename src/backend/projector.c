#include "backend/projector.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/fpmode.h"
#include "rayfit/pose.h"
#include "rayfit/projector.h"

#include <stdlib.h>

struct rf_projector {
    rf_context *context;
    rf_scene scene;
    void *work;
};

/* The handle, its copy of the vectors and its work space are one allocation. */
static rf_projector *lay_out(rf_arena *arena, const rf_context *context, const rf_grid *grid,
                             const rf_geometry *geometry) {
    rf_projector *projector = rf_arena_take(arena, 1, sizeof *projector);
    double *vectors = rf_arena_take(arena, geometry->views, sizeof(double[12]));
    void *work = rf_arena_take(arena, context->backend->work_bytes(grid, geometry, 1), 1);
    if (projector) {
        *projector = (rf_projector){.scene = {.grid = *grid, .geometry = *geometry}, .work = work};
        projector->scene.geometry.vectors =
            memcpy(vectors, geometry->vectors, (size_t)geometry->views * sizeof(double[12]));
    }
    return projector;
}

int64_t rf_projector_bytes(const rf_context *context, const rf_grid *grid, const rf_geometry *geometry) {
    rf_arena arena = {0};
    lay_out(&arena, context, grid, geometry);
    return arena.used;
}

static rf_status create(rf_context *context, const rf_grid *grid, const rf_geometry *geometry,
                        rf_projector **projector, rf_error *error) {
    if (!context || !projector)
        return RF_REFUSE(error, "the context or the place for the projector is a null pointer");
    *projector = NULL;
    RF_TRY(rf_grid_check(grid, error));
    RF_TRY(rf_geometry_check(geometry, error));
    rf_arena arena = {rf_alloc(rf_projector_bytes(context, grid, geometry), 1), 0};
    if (!arena.base)
        return RF_OUT_OF_MEMORY(error, "the projector");
    *projector = lay_out(&arena, context, grid, geometry);
    (*projector)->context = context;
    return RF_OK;
}

rf_status rf_projector_create(rf_context *context, const rf_grid *grid, const rf_geometry *geometry,
                              rf_projector **projector, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    const rf_status status = create(context, grid, geometry, projector, error);
    rf_fp_leave(&mode);
    return status;
}

void rf_projector_destroy(rf_projector *projector) {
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

static rf_status project(rf_projector *projector, const rf_array *volume, const double *pose,
                         const rf_array *images, const rf_array *derivative, rf_error *error) {
    if (!projector)
        return RF_REFUSE(error, "the projector is a null pointer");
    rf_scene scene = projector->scene;
    const int64_t shape[4] = {scene.geometry.views, scene.geometry.rows, scene.geometry.columns, 6};
    const rf_array like = rf_array_dense(NULL, RF_F32, 3, shape),
                   like_six = rf_array_dense(NULL, RF_F32, 4, shape);
    rf_se3 placement;
    RF_TRY(rf_volume_check(&scene.grid, volume, error));
    RF_TRY(rf_placement_read(&scene.grid, pose, &placement, error));
    RF_TRY(rf_array_check(images, "the image array", RF_REAL_TYPES, RF_OUTPUT, &like, error));
    if (rf_array_given(derivative))
        RF_TRY(rf_array_check(derivative, "the derivative", RF_REAL_TYPES, RF_OUTPUT, &like_six, error));

    scene.volume = *volume;
    const rf_stance stance = rf_stance_of(placement);
    const rf_project_call call = {
        &scene, {stance, stance}, rf_array_flow(images, &like), rf_array_flow(derivative, &like_six)};
    const rf_faults faults =
        projector->context->backend->project(projector->context->pool, projector->work, &call);
    if (faults.count == 0)
        return RF_OK;
    return RF_FAIL(error, RF_BAD_RESULT,
                   "the line integral at %s is not finite (%s such pixels): the volume holds NaN, infinity "
                   "or huge values",
                   rf_index_label(shape, 3, faults.first).text, rf_count_label(faults.count).text);
}

rf_status rf_project(rf_projector *projector, const rf_array *volume, const double *pose,
                     const rf_array *images, const rf_array *derivative, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    const rf_status status = project(projector, volume, pose, images, derivative, error);
    rf_fp_leave(&mode);
    return status;
}
