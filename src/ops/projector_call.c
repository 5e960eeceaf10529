/* Checks the volumes and poses of a projector's call, and keeps prepared volumes. */
#include "ops/projector_call.h"

#include "base/alloc.h"
#include "ops/operator.h"

#include <stdlib.h>

/* An array whose last axes are those of an item. */
static rf_status check_items(const rf_array *array, const char *name, unsigned types, rf_array_use use,
                             int item_rank, const int64_t *item_shape, rf_error *error) {
    RF_TRY(rf_array_check(array, name, types, use, array, error));
    rf_array like = *array;
    like.rank = (int)rf_max(like.rank, item_rank);
    memcpy(like.shape + like.rank - item_rank, item_shape, (size_t)item_rank * sizeof *item_shape);
    return rf_array_check(array, name, types, use, &like, error);
}

static rf_status make_prepared(const rf_projector *projector, const rf_array *volumes,
                               rf_prepared_volumes *made) {
    rf_context *context = projector->context;
    made->volumes = *volumes;
    made->memory = rf_backend_duplicate(context, &made->volumes);
    for (int64_t i = 0; made->memory && i < made->count; i++) {
        made->layouts[i].memory =
            rf_backend_alloc(context, context->backend->layout_bytes(&projector->scene));
        if (!made->layouts[i].memory)
            return RF_NO_MEMORY;
    }
    return made->memory ? RF_OK : RF_NO_MEMORY;
}

rf_status rf_volumes_prepare(rf_projector *projector, const rf_array *volumes, rf_prepared_volumes **prepared,
                             rf_error *error) {
    if (!projector || !prepared)
        return RF_REFUSE(error, "the projector or the place for the prepared volumes is a null pointer");
    *prepared = NULL;
    RF_TRY(check_items(volumes, "the volume", RF_TYPES(RF_F32), RF_INPUT, 3, projector->scene.grid.shape,
                       error));
    const int64_t count = rf_size_product(volumes->shape, volumes->rank - 3);
    rf_prepared_volumes *made =
        rf_alloc_zero(rf_size_add(sizeof *made, rf_size_mul(count, sizeof *made->layouts)), 1);
    if (made)
        *made = (rf_prepared_volumes){.context = projector->context, .count = count};
    rf_status status = RF_OK;
    if (!made || make_prepared(projector, volumes, made) != RF_OK)
        status = RF_OUT_OF_MEMORY(error, "the prepared volumes");
    status = rf_context_finish(projector->context, status, error);
    if (status == RF_OK)
        *prepared = made;
    else
        rf_prepared_volumes_destroy(made);
    return status;
}

void rf_prepared_volumes_destroy(rf_prepared_volumes *prepared) {
    if (!prepared)
        return;
    for (int64_t i = 0; i < prepared->count; i++)
        rf_backend_free(prepared->context, prepared->layouts[i].memory);
    rf_backend_free(prepared->context, prepared->memory);
    (void)rf_context_finish(prepared->context, RF_OK, NULL);
    free(prepared);
}

rf_batch rf_single_batch(const rf_array *volume, const double *pose) {
    rf_batch batch = rf_batch_default();
    if (volume)
        batch.volumes = *volume;
    if (pose)
        batch.poses = rf_array_dense(pose, RF_F64, 2, (const int64_t[]){4, 4});
    return batch;
}

static rf_status check_batch(rf_projector_call *call, const rf_batch *batch, rf_array_use use,
                             rf_error *error) {
    if (!batch || batch->size != sizeof *batch)
        return RF_REFUSE(error, "the batch must start from rf_batch_default()");
    if (batch->prepared && (use == RF_OUTPUT || rf_array_given(&batch->volumes)))
        return RF_REFUSE(error,
                         "prepared volumes take the place of the batch's volumes, and cannot be written");
    if (batch->prepared && batch->prepared->context->backend != call->projector->context->backend)
        return RF_REFUSE(error, "the volumes were prepared for the %s back end, but the projector has %s",
                         batch->prepared->context->backend->name, call->projector->context->backend->name);
    call->prepared = batch->prepared;
    call->volumes = batch->prepared ? batch->prepared->volumes : batch->volumes;
    call->poses = batch->poses;
    RF_TRY(check_items(&call->volumes, "the volume", use == RF_OUTPUT ? RF_REAL_TYPES : RF_TYPES(RF_F32), use,
                       3, call->scene.grid.shape, error));
    if (rf_array_given(&call->poses))
        RF_TRY(check_items(&call->poses, "the pose", RF_REAL_TYPES, RF_INPUT, 2, (const int64_t[]){4, 4},
                           error));
    return rf_batch_shape_of(&call->volumes, &call->poses, &call->batch, error);
}

rf_status rf_projector_call_start(rf_projector_call *call, rf_projector *projector, const rf_batch *batch,
                                  rf_array_use use, rf_error *error) {
    *call = (rf_projector_call){.projector = projector};
    if (!projector)
        return RF_REFUSE(error, "the projector is a null pointer");
    call->copies.context = projector->context;
    call->scene = projector->scene;
    RF_TRY(check_batch(call, batch, use, error));
    const int64_t poses = call->batch.poses_a_volume;
    call->placements = poses > 1 ? rf_alloc(poses, sizeof(rf_se3)) : &projector->placement;
    call->trials = poses > 1 ? rf_alloc(poses, sizeof(rf_trial_pose)) : &projector->trial;
    if (!call->placements || !call->trials)
        return RF_OUT_OF_MEMORY(error, "the poses");
    rf_copy_input_to_host(&call->copies, &call->poses);
    (use == RF_OUTPUT ? rf_copy_output_from_device : rf_copy_input_to_device)(&call->copies, &call->volumes);
    return rf_device_copies_status(&call->copies, error);
}

rf_status rf_projector_call_finish(rf_projector_call *call, rf_status status, rf_error *error) {
    if (!call->projector)
        return status;
    if (call->batch.poses_a_volume > 1) {
        free(call->placements);
        free(call->trials);
    }
    return rf_device_copies_finish(&call->copies, status, error);
}

rf_status rf_projector_call_check(const rf_projector_call *call, const rf_array *array, const char *name,
                                  rf_array_use use, int64_t last, rf_error *error) {
    const rf_geometry *g = &call->scene.geometry;
    const rf_array like =
        rf_batch_like(&call->batch, last ? 4 : 3, (const int64_t[]){g->views, g->rows, g->columns, last});
    return rf_array_check(array, name, RF_REAL_TYPES, use, &like, error);
}

static rf_status read_pose(const rf_projector_call *call, const rf_array *pose, rf_se3 *placement,
                           rf_error *error) {
    double matrix[16];
    for (int i = 0; rf_array_given(pose) && i < RF_COUNT(matrix); i++)
        matrix[i] = rf_array_value(pose, i);
    return rf_placement_read(&call->scene.grid, rf_array_given(pose) ? matrix : NULL, placement, error);
}

/* The index of a pose among all, by its address. */
static rf_label pose_label(const rf_array *poses, const rf_array *pose) {
    rf_array corners = *poses;
    corners.rank -= 2;
    int64_t index = 0;
    while (rf_array_at(&corners, index) != pose->data)
        index++;
    return rf_index_label(corners.shape, corners.rank, index);
}

rf_status rf_projector_call_select(rf_projector_call *call, int64_t volume, rf_error *error) {
    call->scene.volume = rf_batch_part(&call->batch, &call->volumes, 3, volume, 0);
    call->scene.layouts = call->prepared ? &call->prepared->layouts[volume] : NULL;
    for (int64_t i = 0; i < call->batch.poses_a_volume; i++) {
        const rf_array pose = rf_batch_part(&call->batch, &call->poses, 2, volume, i);
        const rf_status status = read_pose(call, &pose, &call->placements[i], error);
        if (status != RF_OK && call->poses.rank > 2)
            rf_error_prepend(error, "poses%s: ", pose_label(&call->poses, &pose).text);
        RF_TRY(status);
        const rf_rigid_transform transform = rf_rigid_transform_of(call->placements[i]);
        call->trials[i] = (rf_trial_pose){.pose = transform, .anchor = transform};
    }
    return RF_OK;
}

rf_status rf_projector_reserve(rf_projector *projector, unsigned operation, int poses, rf_error *error) {
    rf_projector_work *work = operation == RF_FORWARD ? &projector->forward : &projector->adjoint;
    if (work->memory && poses <= work->poses)
        return RF_OK;
    const rf_context *context = projector->context;
    rf_backend_free(context, work->memory);
    work->poses = (int)rf_max(poses, 1);
    work->memory = rf_backend_alloc(
        context, rf_operator_batch_bytes(context, &projector->scene, operation, work->poses));
    return work->memory ? RF_OK
                        : RF_OUT_OF_MEMORY(error, operation == RF_FORWARD ? "the projector" : "the adjoint");
}
