/* The statistical fit of a parallel scan about z, in blocks of slices. Only the prior joins one slice to the
   next, and its reach is short. So each block is fitted on its own, with a few more rows on each side, whose
   slices are then dropped. The blocks depend on the grid and the geometry alone. So the bits are the same
   whether the scan is in memory or not, and on whichever rank a block runs. */
#pragma once

#include "fit/reconstruct/own_slices.h"
#include "fit/reconstruct/scan_images.h"
#include "fit/statistical/fit_run.h"

/* Whether a scan is fitted in blocks, and not as a whole. */
bool rf_blocks_apply(const rf_grid *grid, const rf_geometry *geometry);

/* Part of a checkpoint, so every field has 8 bytes. */
typedef struct rf_block_result {
    int64_t done;
    rf_fit_summary summary;
    double objective;
    uint64_t checksum; /* of the last iteration */
} rf_block_result;

typedef struct rf_slice_blocks {
    rf_fit_run whole; /* the inputs of a fit of the whole scan, with no communicator */
    int64_t count;
    rf_block_result *results;
} rf_slice_blocks;

int64_t rf_blocks_count(const rf_grid *grid, const rf_geometry *geometry);
/* Of some consecutive blocks. */
rf_range rf_blocks_slices(const rf_slice_blocks *blocks, rf_range numbers);
rf_range rf_blocks_rows(const rf_slice_blocks *blocks, rf_range numbers);

/* The most that a block needs, if it gets so many more rows on each side. */
rf_status rf_blocks_needs(const rf_slice_blocks *blocks, int64_t more_rows, rf_footprint *bytes,
                          rf_error *error);

/* Fits one block, keeps its slices in `own`, and fills its result. */
rf_status rf_blocks_solve(const rf_slice_blocks *blocks, int64_t number, const rf_scan_images *images,
                          rf_fit_callbacks callbacks, const rf_own_slices *own, rf_error *error);

/* Of all blocks together. It has the iterations of the slowest. */
rf_fit_summary rf_blocks_summary(const rf_slice_blocks *blocks);
