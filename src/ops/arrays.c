/* Runs the kernels of numeric/arrays.h, and others, over whole arrays. */
#include "ops/arrays.h"

#include "base/alloc.h"
#include "numeric/arrays.h"

#include <stdlib.h>

/* A site lies within one row of every array that broadcasts to `like`, unless it has a group to itself. */
void rf_map_over(rf_device_copies *copies, rf_map map, const void *arguments, const rf_array *like,
                 int group_rank, double *sums) {
    int64_t shape[3] = {rf_size_product(like->shape, group_rank), 1, 1};
    for (int axis = group_rank; axis < like->rank; axis++) {
        shape[1] *= like->shape[axis] == 1 ? 1 : shape[2];
        shape[2] = like->shape[axis] == 1 ? shape[2] : like->shape[axis];
    }
    const int terms = rf_map_terms(map);
    if (sums)
        memset(sums, 0, (size_t)(shape[0] * terms) * sizeof *sums);
    if (copies->status != RF_OK || !rf_array_count(like))
        return;
    const rf_context *context = copies->context;
    double *work =
        sums ? rf_backend_alloc(context, rf_map_doubles(shape, terms) * (int64_t)sizeof *work) : NULL;
    if (sums && !work) {
        copies->status = RF_NO_MEMORY;
        return;
    }
    context->backend->map(context, &(rf_map_call){.map = map,
                                                  .arguments = arguments,
                                                  .shape = {shape[0], shape[1], shape[2]},
                                                  .work = work,
                                                  .sums = sums});
    rf_backend_free(context, work);
}

rf_array rf_scratch_array(rf_device_copies *copies, const rf_array *like) {
    const void *memory =
        rf_device_copies_scratch(copies, rf_array_count(like) * (int64_t)sizeof(double), false);
    return memory ? rf_array_dense(memory, RF_F64, like->rank, like->shape) : (rf_array){0};
}

void rf_array_copy(rf_device_copies *copies, const rf_array *from, const rf_array *to) {
    const rf_convert_arguments a = {.from = rf_array_merged(from), .to = rf_array_merged(to)};
    rf_map_over(copies, RF_MAP_convert, &a, from, 0, NULL);
}

int64_t rf_count_not_finite(rf_device_copies *copies, const rf_array *array) {
    double sums[RF_CONVERT_TERMS];
    rf_map_over(copies, RF_MAP_convert, &(rf_convert_arguments){.from = rf_array_merged(array)}, array, 0,
                sums);
    return (int64_t)sums[RF_TERM_NOT_FINITE];
}

double rf_array_dot(rf_device_copies *copies, const rf_array *a, const rf_array *b) {
    double sums[RF_CONVERT_TERMS];
    const rf_convert_arguments product = {.from = rf_array_merged(a), .factors = rf_array_merged(b)};
    rf_map_over(copies, RF_MAP_convert, &product, a, 0, sums);
    return sums[RF_TERM_SUM];
}

/* Appends the axes of `from` that `to` has too, or else the others. */
static void append_axes(const rf_array *from, const rf_array *to, bool kept, rf_array *reordered) {
    for (int axis = 0; axis < from->rank; axis++) {
        const int own = axis - (from->rank - to->rank);
        if ((own >= 0 && to->shape[own] != 1) != kept)
            continue;
        reordered->shape[reordered->rank] = from->shape[axis];
        reordered->strides[reordered->rank++] = from->strides[axis];
    }
}

/* Long sums go through the tree. Many short ones are added in order, side by side. */
void rf_array_sum_to(rf_device_copies *copies, const rf_array *from, const rf_array *to) {
    const int64_t count = rf_array_count(to);
    if (copies->status != RF_OK || !count)
        return;
    const int64_t length = rf_array_count(from) / count;
    const bool by_tree = length > count;
    rf_array reordered = {.data = from->data, .type = from->type};
    append_axes(from, to, by_tree, &reordered);
    const int first_axes = reordered.rank;
    append_axes(from, to, !by_tree, &reordered);
    if (!by_tree) {
        const rf_add_up_arguments a = {.from = rf_array_merged(&reordered),
                                       .to = rf_array_merged(to),
                                       .arrays = length,
                                       .elements = count};
        rf_map_over(copies, RF_MAP_add_up, &a, to, 0, NULL);
        return;
    }
    double *sums = rf_device_copies_scratch(copies, count * (int64_t)sizeof(double[RF_CONVERT_TERMS]), true);
    if (!sums)
        return;
    rf_map_over(copies, RF_MAP_convert, &(rf_convert_arguments){.from = rf_array_merged(&reordered)},
                &reordered, first_axes, sums);
    for (int64_t i = 0; i < count; i++)
        sums[i] = sums[i * RF_CONVERT_TERMS + RF_TERM_SUM];
    rf_array_write(copies, sums, to);
}

void rf_array_read(rf_device_copies *copies, const rf_array *from, double *values) {
    rf_array on_host = *from;
    rf_copy_input_to_host(copies, &on_host);
    for (int64_t i = 0; i < rf_array_count(from); i++)
        values[i] = copies->status == RF_OK ? rf_array_value(&on_host, i) : 0;
}

void rf_array_write(rf_device_copies *copies, const double *values, const rf_array *to) {
    if (!rf_array_given(to))
        return;
    rf_array from = rf_array_dense(values, RF_F64, to->rank, to->shape);
    rf_copy_input_to_device(copies, &from);
    rf_array_copy(copies, &from, to);
}
