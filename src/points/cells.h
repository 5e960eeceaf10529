/* A cloud sorted into cells, and the boxes over them that a search descends.

   A counting sort puts the points into the cells of a uniform grid over their bounding box, in Morton's
   order. A cell that is still crowded gets a grid over its own points, so an outlier or a flat cloud costs
   one more pass and no memory. Halving that order again and again gives the tree of boxes. */
#pragma once

#include "base/array.h"
#include "base/pool.h"

/* A sorted point is four numbers of the cloud's type: three coordinates, and the point's index, which an FP32
   cloud stores as the bits of a uint32. */
RF_INLINE int64_t rf_sorted_bytes(bool wide) {
    return wide ? 32 : 16;
}

RF_INLINE uint32_t rf_sorted_index(const void *points, int64_t i, bool wide) {
    union {
        float narrow;
        uint32_t bits;
    } last = {wide ? 0 : ((const float *)points)[4 * i + 3]};
    return wide ? (uint32_t)((const double *)points)[4 * i + 3] : last.bits;
}

/* A box is this, and then its low and high corners in the cloud's type. A leaf holds `count` points from
   `first` on, and more than RF_LEAF only if they are all in one place. Any other box has the count 0, and two
   children from `first` on. Box 0 is the root. */
typedef struct rf_box {
    int32_t first, count;
} rf_box;

enum { RF_LEAF = 32, RF_BOX_DEPTH = 112 };

RF_INLINE int64_t rf_box_bytes(bool wide) {
    return wide ? 56 : 32;
}

typedef struct rf_sorting {
    rf_array cloud; /* (point, coordinate), on the host */
    double cell;    /* the edge that is wanted, or 0 */
    void *points;   /* out: the finite points in order, and then the others */
    uint8_t *cuts;  /* out, one more than the points: the depth of the cut before each, or 0 for none */
    void *work;     /* rf_sorting_bytes */
} rf_sorting;

static inline int64_t rf_sorting_bytes(int64_t count, bool wide) {
    return count * (rf_sorted_bytes(wide) + 2);
}

/* Returns the count of finite points. The order does not depend on the pool. */
int64_t rf_sort_into_cells(rf_pool *pool, const rf_sorting *sorting);

/* Returns the count of boxes, and makes them unless `boxes` is NULL. */
int64_t rf_make_boxes(const rf_sorting *sorted, int64_t finite, void *boxes);
