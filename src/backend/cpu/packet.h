/* Rays march in packets of 16 neighbours, and a chunk of packets is one task. */
#pragma once

#include "backend/cpu/slab.h"
#include "projector/joseph.h"

#define rf_chunk_start RF_LANE_SYMBOL(rf_chunk_start)
#define rf_chunk_march RF_LANE_SYMBOL(rf_chunk_march)

enum { RF_PACKET = 16, RF_CHUNK_PACKETS = 16, RF_STRIP_PACKETS = 4 };

/* How packets cover some rows of a detector: 4 x 4 pixels each, or 16 x 1 where there are few rows. They run
   down strips of 4, so that a chunk is a square, and the next packet finds its voxels in the nearest cache.
 */
typedef struct rf_cover {
    int32_t first_row, rows, columns;
    int32_t width_bits, packet_rows, packet_columns;
} rf_cover;

static inline rf_cover rf_cover_rows(int64_t first_row, int64_t rows, int64_t columns) {
    const int32_t bits = rows < 3 ? 4 : 2;
    return (rf_cover){(int32_t)first_row,
                      (int32_t)rows,
                      (int32_t)columns,
                      bits,
                      (int32_t)rf_ceil_div(rows, RF_PACKET >> bits),
                      (int32_t)rf_ceil_div(columns, 1 << bits)};
}

static inline int64_t rf_cover_packets(const rf_cover *cover) {
    return (int64_t)cover->packet_rows * cover->packet_columns;
}

static inline int32_t rf_strip_height(const rf_cover *cover, int32_t top) {
    return (int32_t)rf_min(RF_STRIP_PACKETS, cover->packet_rows - top);
}

typedef struct rf_packet_summary {
    int32_t first_plane, end_plane;
    uint8_t axes; /* bit a: some ray has the main axis a; bit 3: some ray misses the volume */
    bool cut;     /* some ray's source may lie within its planes */
} rf_packet_summary;

/* Bounds on the rays of a chunk that share one main axis. */
typedef struct rf_reach {
    int32_t first_plane, end_plane;
    float low[4], high[4]; /* of u0, v0, du and dv */
} rf_reach;

typedef struct rf_chunk {
    const rf_frame *frame;
    const rf_cover *cover;
    int32_t first, count; /* packets, within the cover */
    int sum_count;        /* 1, or RF_RAY_SUMS for derivatives */
    rf_packet_summary *summaries;
    float (*tracks)[RF_TRACK_FIELDS][RF_PACKET];
    float (*sums)[RF_PACKET]; /* sum_count a packet */
    rf_reach reach[3];
} rf_chunk;

/* Sets up the rays, their bounds and zeroed sums. */
void rf_chunk_start(rf_chunk *chunk, const int64_t shape[3]);

/* Adds the slab's samples to the sums of the rays that run along its axis. `planes` is the whole volume's.
 * The rays of `next` are fetched meanwhile. */
void rf_chunk_march(const rf_chunk *chunk, const rf_chunk *next, const rf_slab *slab, int32_t planes);
