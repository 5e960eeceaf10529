/* Broadcasts the leading axes of volumes and poses, and picks the parts of arrays that belong to them. */
#include "ops/batch.h"

/* Along one of `rank` leading axes. An axis that the array lacks has the length 1. */
static int64_t leading_length(const rf_array *array, int item_rank, int rank, int axis) {
    const int own = axis - (rank - (array->rank - item_rank));
    return rf_array_given(array) && own >= 0 ? array->shape[own] : 1;
}

rf_status rf_batch_shape_of(const rf_array *volumes, const rf_array *poses, rf_batch_shape *batch,
                            rf_error *error) {
    const int rank = (int)rf_max(volumes->rank - 3, rf_array_given(poses) ? poses->rank - 2 : 0);
    if (rank > RF_MAX_BATCH_RANK)
        return RF_REFUSE(error, "a batch has %d leading axes, but may have at most %d", rank,
                         RF_MAX_BATCH_RANK);
    *batch = (rf_batch_shape){.rank = rank, .volumes = 1, .poses_a_volume = 1};
    for (int axis = 0; axis < rank; axis++) {
        const int64_t of_volumes = leading_length(volumes, 3, rank, axis);
        const int64_t of_poses = leading_length(poses, 2, rank, axis);
        if (of_volumes != of_poses && of_volumes != 1 && of_poses != 1)
            return RF_REFUSE(
                error,
                "the leading axes of the volumes, %s, and of the poses, %s, do not broadcast; to see "
                "each channel at each pose, give the poses an axis of length 1 for the channels",
                rf_shape_label(volumes->shape, volumes->rank - 3).text,
                rf_shape_label(poses->shape, poses->rank - 2).text);
        batch->shares_volume[axis] = of_volumes == 1;
        batch->shape[axis] = of_volumes == 1 ? of_poses : of_volumes;
        int64_t *count = of_volumes == 1 ? &batch->poses_a_volume : &batch->volumes;
        *count = rf_size_mul(*count, batch->shape[axis]);
    }
    if (batch->poses_a_volume > RF_MAX_BATCH_POSES)
        return RF_REFUSE(error, "a volume has %s poses, but may have at most %s in one call",
                         rf_count_label(batch->poses_a_volume).text, rf_count_label(RF_MAX_BATCH_POSES).text);
    return RF_OK;
}

rf_array rf_batch_like(const rf_batch_shape *batch, int item_rank, const int64_t *item_shape) {
    int64_t shape[RF_MAX_RANK];
    for (int axis = 0; axis < batch->rank + item_rank; axis++)
        shape[axis] = axis < batch->rank ? batch->shape[axis] : item_shape[axis - batch->rank];
    return rf_array_dense(NULL, RF_F32, batch->rank + item_rank, shape);
}

rf_array rf_batch_part(const rf_batch_shape *batch, const rf_array *array, int item_rank, int64_t volume,
                       int64_t pose) {
    if (!rf_array_given(array))
        return (rf_array){0};
    const int leading = array->rank - item_rank;
    int64_t index[RF_MAX_BATCH_RANK] = {0};
    int64_t rest[2] = {volume, rf_max(pose, 0)};
    for (int axis = batch->rank - 1; axis >= 0; axis--) {
        const int64_t length = rf_max(batch->shape[axis], 1);
        index[axis] = rest[batch->shares_volume[axis]] % length;
        rest[batch->shares_volume[axis]] /= length;
    }
    rf_array part = {.data = array->data, .type = array->type};
    for (int own = 0; own < array->rank; own++) {
        const int axis = own + batch->rank - leading;
        if (own >= leading || (pose == RF_ALL_POSES && batch->shares_volume[axis])) {
            part.shape[part.rank] = array->shape[own];
            part.strides[part.rank++] = array->strides[own];
        } else if (array->shape[own] > 1) {
            part.data = (char *)part.data + index[axis] * array->strides[own];
        }
    }
    return part;
}
