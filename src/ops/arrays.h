/* Steps that public calls take on checked arrays in the back end's memory. Their work space belongs to the
   call's copies. Once those have failed, they do nothing, and give zeros. */
#pragma once

#include "backend/memory.h"

/* An array for kernels that index it in C order. */
static inline rf_array rf_array_merged(const rf_array *array) {
    return rf_array_broadcast(array, array);
}

/* Runs a map kernel over `like`, with a group for each index of its first `group_rank` axes. `sums` is
   optional, on the host, and (group, term). */
void rf_map_over(rf_device_copies *copies, rf_map map, const void *arguments, const rf_array *like,
                 int group_rank, double *sums);

/* Dense FP64, with the shape of `like`. It is left out after a failure. */
rf_array rf_scratch_array(rf_device_copies *copies, const rf_array *like);

/* Between arrays of one shape. */
void rf_array_copy(rf_device_copies *copies, const rf_array *from, const rf_array *to);

int64_t rf_count_not_finite(rf_device_copies *copies, const rf_array *array);

double rf_array_dot(rf_device_copies *copies, const rf_array *a, const rf_array *b);

/* The adjoint of broadcasting `to` to the shape of `from`. The order of its sums depends only on the shapes.
 */
void rf_array_sum_to(rf_device_copies *copies, const rf_array *from, const rf_array *to);

/* Between an array and as many doubles on the host, in C order. `to` may be left out. */
void rf_array_read(rf_device_copies *copies, const rf_array *from, double *values);
void rf_array_write(rf_device_copies *copies, const double *values, const rf_array *to);
