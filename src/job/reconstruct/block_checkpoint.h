/* The checkpoints and the history of a fit in blocks. A checkpoint holds the blocks that are done, and the
   history has a row for each block. */
#pragma once

#include "fit/reconstruct/blocks.h"
#include "job/history.h"

/* All ranks call these two together. They are the driver's on_blocks_start and on_blocks_round. */
rf_status rf_block_checkpoint_resume(rf_history *history, const rf_slice_blocks *blocks,
                                     const rf_own_slices *own);
rf_status rf_block_checkpoint_save(rf_history *history, const rf_slice_blocks *blocks,
                                   const rf_own_slices *own, bool last);

/* When all blocks are done. */
rf_status rf_block_history(rf_history *history, const rf_slice_blocks *blocks);
