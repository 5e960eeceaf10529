/* Copies slices between rank 0 and the ranks that keep them. */
#include "fit/reconstruct/own_slices.h"

static rf_array_block on_root(const rf_own_slices *own, int64_t slice, const float *values) {
    if (!rf_communicator_is_root(own->communicator))
        return (rf_array_block){0};
    return (rf_array_block){.data = (float *)values,
                            .lines = {.first = slice, .count = 1},
                            .items = {.count = own->slice_voxels}};
}

static rf_array_block on_owner(const rf_own_slices *own, int64_t slice) {
    if (slice < own->slices.first || slice >= rf_range_end(own->slices))
        return (rf_array_block){0};
    return (rf_array_block){.data = rf_own_slices_place(own, slice, own->buffer),
                            .lines = {.first = slice, .count = 1},
                            .items = {.count = own->slice_voxels}};
}

void rf_own_slices_gather(const rf_own_slices *own, rf_range slices, float *values) {
    for (int64_t i = 0; i < slices.count; i++) {
        const int64_t slice = slices.first + i;
        const rf_array_block has = on_owner(own, slice);
        if (has.data)
            (void)rf_store_read(&own->store, (slice - own->slices.first) * own->slice_voxels,
                                own->slice_voxels, has.data);
        const float *to = values ? values + i * own->slice_voxels : NULL;
        rf_communicator_fetch(own->communicator, has, on_root(own, slice, to), sizeof *values);
    }
}

void rf_own_slices_scatter(const rf_own_slices *own, rf_range slices, const float *values) {
    for (int64_t i = 0; i < slices.count; i++) {
        const int64_t slice = slices.first + i;
        const rf_array_block wants = on_owner(own, slice);
        const float *from = values ? values + i * own->slice_voxels : NULL;
        rf_communicator_fetch(own->communicator, on_root(own, slice, from), wants, sizeof *values);
        if (wants.data)
            rf_own_slices_keep(own, wants.lines, wants.data);
    }
}
