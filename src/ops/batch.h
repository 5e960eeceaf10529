/* The leading axes of a projector's call, along which volumes and poses broadcast against each other. A call
   takes the volumes in turn, each with all of its poses. */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "rayfit/projector.h"

typedef struct rf_batch_shape {
    int rank;
    int64_t shape[RF_MAX_BATCH_RANK];
    bool shares_volume[RF_MAX_BATCH_RANK];
    int64_t volumes, poses_a_volume;
} rf_batch_shape;

/* The arrays are checked, and have at least 3 and 2 axes. `poses` may be left out. */
rf_status rf_batch_shape_of(const rf_array *volumes, const rf_array *poses, rf_batch_shape *batch,
                            rf_error *error);

/* A dense array with no data, whose leading axes are followed by those of one item. */
rf_array rf_batch_like(const rf_batch_shape *batch, int item_rank, const int64_t *item_shape);

enum { RF_ALL_POSES = -1 };

/* The item of an array for one volume at one of its poses. For RF_ALL_POSES, the items of all its poses, in
   C order; then the array must have all leading axes in full. An array that is left out stays so. */
rf_array rf_batch_part(const rf_batch_shape *batch, const rf_array *array, int item_rank, int64_t volume,
                       int64_t pose);
