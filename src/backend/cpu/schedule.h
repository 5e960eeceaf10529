/* The order in which chunks cross a slab: in bands along v, and back and forth along u. Rays of several views
   then share voxels while these are in the cache. The order cannot change a result. */
#pragma once

#include "backend/cpu/packet.h"

#define rf_schedule_make RF_LANE_SYMBOL(rf_schedule_make)
#define rf_schedule_next RF_LANE_SYMBOL(rf_schedule_next)

enum { RF_MOST_BANDS = 64 };

/* Where a chunk crosses the slab. */
typedef struct rf_chunk_crossing {
    rf_plane_box box;
    int32_t key; /* by which chunks are sorted; -1 if it does not cross */
} rf_chunk_crossing;

typedef struct rf_schedule {
    /* Set by the caller, with an element for every chunk. */
    rf_chunk_crossing *crossings;
    int32_t *order;

    int32_t bands;
    int32_t count;          /* of the chunks that cross, which `order` lists */
    int64_t largest_floats; /* of a plane that holds one chunk's box */
    rf_plane_box boxes[RF_MOST_BANDS];
} rf_schedule;

/* `size` is of what is held of the volume along k, u and v, and `planes` is the whole volume's. */
void rf_schedule_make(rf_schedule *schedule, rf_pool *pool, const rf_chunk *chunks, int64_t count,
                      const rf_slab *slab, const int64_t size[3], int32_t planes);

/* In one plane of a part of a slab. */
typedef struct rf_part_size {
    int64_t voxels;     /* it ends with the band in which it reaches about so many */
    int64_t max_floats; /* or before it passes so many, with at least one chunk */
} rf_part_size;

/* Takes a part from the start of some chunks of `order`, and sets the slab's box to theirs. Returns how many.
 */
int64_t rf_schedule_next(const rf_schedule *schedule, rf_range chunks, rf_part_size size, rf_slab *slab);
