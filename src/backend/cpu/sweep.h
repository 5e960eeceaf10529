/* The sweep takes a batch of rays, from as many views and poses as fit, through the volume slab by slab. The
   volume is then read once a batch and axis, and not once a view. Finished rays are passed on in tiles. */
#pragma once

#include "backend/cpu/schedule.h"
#include "backend/cpu/tile.h"
#include "base/alloc.h"

#define rf_sweep_lay_out RF_LANE_SYMBOL(rf_sweep_lay_out)
#define rf_sweep_lay_out_rays RF_LANE_SYMBOL(rf_sweep_lay_out_rays)
#define rf_sweep_start RF_LANE_SYMBOL(rf_sweep_start)
#define rf_sweep_store_tile RF_LANE_SYMBOL(rf_sweep_store_tile)
#define rf_sweep_next RF_LANE_SYMBOL(rf_sweep_next)
#define rf_sweep_deliver RF_LANE_SYMBOL(rf_sweep_deliver)

/* Whole tiles of one image. Image i is view i % views at trial i / views. */
typedef struct rf_image_span {
    rf_ray_frame frame;
    rf_packet_grid packets;
    int64_t image, first_tile, tiles;
    int64_t first_packet, tiles_before; /* counted within the batch */
} rf_image_span;

typedef struct rf_sweep {
    /* Set by the caller. */
    rf_pool *pool;
    const rf_scene *scene;
    const rf_trial_pose *trials;
    int trial_count;
    bool derivative;

    /* Set by rf_sweep_lay_out. */
    int64_t image_tiles;
    int64_t most_packets, most_spans, most_tiles; /* of a batch */
    int32_t slab_planes[3];                       /* for each axis */
    rf_image_span *spans;
    rf_chunk *chunks;
    rf_schedule schedule;
    rf_packet_summary *summaries;
    float (*tracks)[RF_TRACK_FIELDS][RF_PACKET];
    float (*sums)[RF_PACKET];
    float *slab_buffer; /* for a whole slab, or for a part on each thread */
    int64_t slab_floats;
    float *read_buffer; /* for a slab of a volume on disk, as it is stored */

    /* The batch, and where the next one starts. */
    int64_t span_count, chunk_count, tile_count;
    int64_t next_image, next_tile;
} rf_sweep;

/* The rays of up to 256 consecutive pixels of one image. The padding has sums of zero. */
typedef struct rf_ray_tile {
    const rf_image_span *span;
    int64_t tile;  /* in the image */
    int64_t first; /* the first pixel's index in (trial, view, row, column) */
    int count;
    RF_ALIGNED float column[RF_TILE], row[RF_TILE], sum[RF_RAY_SUMS][RF_TILE];
} rf_ray_tile;

/* The rays of the tile's pixels from i on, and their first `sum_count` sums. */
RF_KERNEL rf_ray rf_ray_at(const rf_ray_tile *tile, int i, int sum_count, vd *sum) {
    for (int n = 0; n < sum_count; n++)
        sum[n] = vd_load_floats(tile->sum[n] + i);
    return rf_ray_through(&tile->span->frame, vd_load_floats(tile->column + i),
                          vd_load_floats(tile->row + i));
}

void rf_sweep_lay_out(rf_sweep *sweep, rf_arena *arena);

/* Marches the next batch; false when there is none. */
bool rf_sweep_next(rf_sweep *sweep);

/* Calls `consume` for every tile of the batch, on any thread. */
typedef void rf_tile_consumer(void *argument, rf_ray_tile *tile);
void rf_sweep_deliver(const rf_sweep *sweep, rf_tile_consumer *consume, void *argument);

/* The parts of the above, for the adjoint. */
void rf_sweep_lay_out_rays(rf_sweep *sweep, int sums, rf_arena *arena);
/* Sets up the next batch's rays, with sums of zero; false when there is none. */
bool rf_sweep_start(rf_sweep *sweep);
/* Copies a tile's sums back to its packets. */
void rf_sweep_store_tile(const rf_sweep *sweep, rf_ray_tile *tile);
