/* The memory of a scan's corrections. */
#include "preprocess/corrections.h"

#include <stdlib.h>
#include <string.h>

void rf_pixel_list_reserve(rf_pixel_list *list, int64_t count) {
    if (count <= list->capacity || list->failed)
        return;
    int64_t *larger = rf_alloc(2 * count, sizeof *larger);
    list->failed = !larger;
    if (!larger)
        return;
    if (list->count)
        memcpy(larger, list->indices, (size_t)list->count * sizeof *larger);
    free(list->indices);
    list->indices = larger;
    list->capacity = 2 * count;
}

void rf_pixel_list_add(rf_pixel_list *list, int64_t index) {
    rf_pixel_list_reserve(list, list->count + 1);
    if (!list->failed)
        list->indices[list->count++] = index;
}

bool rf_corrections_allocate(rf_corrections *corrections, const rf_geometry *g, rf_heap *heap) {
    corrections->left_out = rf_heap_take(heap, g->views, sizeof *corrections->left_out);
    corrections->striped = rf_heap_take(heap, g->rows * g->columns, sizeof *corrections->striped);
    return !heap->failed;
}

int64_t rf_corrections_bytes(const rf_geometry *g) {
    return g->views + g->rows * g->columns;
}
