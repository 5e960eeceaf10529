/* Cuts rows out of a scan's observations, and masks their pixels. */
#include "fit/reconstruct/scan_images.h"

/* An array that is the same for all rows stays as it is. */
static rf_array rows_of(rf_array array, rf_range rows) {
    const int axis = array.rank - 2;
    if (axis < 0 || array.shape[axis] == 1)
        return array;
    if (array.data)
        array.data = (char *)array.data + rows.first * array.strides[axis];
    array.shape[axis] = rows.count;
    return array;
}

rf_observations rf_observations_of_rows(const rf_scan_images *images, rf_range rows) {
    rf_observations part = images->observations;
    rows.first -= images->rows.first;
    rf_array *const arrays[] = {&part.values, &part.weights, &part.mask, &part.photons, &part.dark};
    for (int i = 0; i < RF_COUNT(arrays); i++)
        *arrays[i] = rows_of(*arrays[i], rows);
    return part;
}

static void read_stored(const rf_scan_images *images, rf_range rows, const int64_t shape[3], float *values,
                        uint8_t *mask) {
    const int64_t band = shape[1] * shape[2], held = images->rows.count * shape[2];
    for (int64_t view = 0; view < shape[0]; view++) {
        const int64_t first = view * held + (rows.first - images->rows.first) * shape[2];
        float *to = values + view * band;
        rf_store_copy(images->stored, first, band, to);
        for (int64_t i = 0; i < band; i++)
            mask[view * band + i] = !isnan(to[i]);
        rf_store_copy(images->stored, shape[0] * held + first, band, to);
    }
}

static void copy_held(const rf_observations *part, float *values, uint8_t *mask) {
    const int64_t columns = part->values.shape[2];
    for (int64_t first = 0; first < rf_array_count(&part->values); first += columns) {
        const char *row = rf_array_at(&part->values, first);
        for (int64_t i = 0; i < columns; i++)
            memcpy(values + first + i, row + i * part->values.strides[2], sizeof *values);
        memcpy(mask + first, rf_array_at(&part->mask, first), (size_t)columns);
    }
}

rf_status rf_scan_images_read(const rf_scan_images *images, rf_range rows, rf_heap *heap,
                              rf_observations *observations, rf_error *error) {
    const rf_observations part = rf_observations_of_rows(images, rows);
    const int64_t *shape = part.values.shape;
    float *values = rf_heap_take(heap, rf_size_product(shape, 3), sizeof *values);
    uint8_t *mask = rf_heap_take(heap, rf_size_product(shape, 3), sizeof *mask);
    if (heap->failed)
        return RF_OUT_OF_MEMORY(error, "a block's images");
    if (images->stored)
        read_stored(images, rows, shape, values, mask);
    else
        copy_held(&part, values, mask);
    *observations = part;
    observations->values = rf_array_dense(values, RF_F32, 3, shape);
    observations->mask = rf_array_dense(mask, RF_U8, 3, shape);
    return RF_OK;
}

/* `pixel` counts from the whole detector's first, and may lie in a row that is not held. */
static void mask_pixel(const rf_scan_images *images, int64_t columns, int64_t view, int64_t pixel) {
    const int64_t held = images->rows.count * columns, in_view = pixel - images->rows.first * columns;
    if (in_view < 0 || in_view >= held)
        return;
    const int64_t index = view * held + in_view;
    if (!images->stored) {
        ((uint8_t *)images->observations.mask.data)[index] = 0;
        return;
    }
    float masked = NAN;
    if (images->stored->values)
        images->stored->values[index] = masked;
    rf_store_write(images->stored, index, 1, &masked);
}

void rf_scan_images_mask(const rf_scan_images *images, const rf_geometry *g,
                         const rf_corrections *corrections) {
    const int64_t pixels = g->rows * g->columns;
    const int64_t first = images->rows.first * g->columns, end = rf_range_end(images->rows) * g->columns;
    for (int64_t view = 0; view < g->views; view++)
        for (int64_t pixel = first; corrections->left_out[view] == RF_VIEW_BLANK && pixel < end; pixel++)
            mask_pixel(images, g->columns, view, pixel);
    for (int64_t pixel = first; pixel < end; pixel++)
        for (int64_t view = 0; corrections->striped[pixel] && view < g->views; view++)
            mask_pixel(images, g->columns, view, pixel);
    for (int64_t i = 0; i < corrections->zingers.count; i++)
        mask_pixel(images, g->columns, corrections->zingers.indices[i] / pixels,
                   corrections->zingers.indices[i] % pixels);
}
