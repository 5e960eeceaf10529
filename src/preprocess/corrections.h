/* What the survey has found wrong with a scan's images, view by view and pixel by pixel. With this, a rank
   that reads some rows for itself needs no survey of its own. */
#pragma once

#include "base/alloc.h"
#include "rayfit/geometry.h"

/* Pixels by their index in the whole scan. Start from zeros, and free `indices`. */
typedef struct rf_pixel_list {
    int64_t *indices;
    int64_t count, capacity;
    bool failed; /* there was no memory for all */
} rf_pixel_list;

void rf_pixel_list_reserve(rf_pixel_list *list, int64_t count);
void rf_pixel_list_add(rf_pixel_list *list, int64_t index);

typedef struct rf_corrections {
    uint8_t *left_out; /* for each view, as in preprocess/blank_views.h */
    uint8_t *striped;  /* for each pixel of the detector: it is masked in every view */
    rf_pixel_list zingers;
} rf_corrections;

/* Zeros, in `heap`. Returns false when out of memory. */
bool rf_corrections_allocate(rf_corrections *corrections, const rf_geometry *geometry, rf_heap *heap);
int64_t rf_corrections_bytes(const rf_geometry *geometry);
