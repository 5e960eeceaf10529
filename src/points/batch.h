/* Arrays whose first axis counts clouds. */
#pragma once

#include "base/array.h"

/* Gives a checked array that axis, unless it has it or is left out. */
static inline rf_array rf_as_batch(const rf_array *array, bool batched) {
    if (!rf_array_given(array) || batched)
        return rf_array_given(array) ? *array : (rf_array){0};
    rf_array batch = {array->data, array->type, array->rank + 1, {1}};
    for (int axis = 0; axis < array->rank; axis++)
        batch.shape[axis + 1] = array->shape[axis], batch.strides[axis + 1] = array->strides[axis];
    return batch;
}

RF_INLINE char *rf_element(const rf_array *array, int64_t cloud, int64_t row, int64_t column) {
    return (char *)array->data + cloud * array->strides[0] + row * array->strides[1] +
           column * array->strides[2];
}
