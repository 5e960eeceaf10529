/* Makes a volume in parts. Each rank takes a range of slices, reads the rows that see them, and works through
   them on its own: by FBP in slabs, or by the statistical fit in blocks. */
#pragma once

#include "fit/reconstruct/state.h"

typedef struct rf_rank_part {
    rf_range blocks, slices, rows;
} rf_rank_part;

rf_rank_part rf_part_of_rank(const rf_reconstruction *reconstruction, rf_rank rank);
/* Without results. `context` has no communicator. */
rf_slice_blocks rf_blocks_of(const rf_reconstruction *reconstruction, const rf_context *context);

/* `line_integrals` are those of all rows, for a process on its own. */
rf_status rf_make_parts(rf_reconstruction *reconstruction, const rf_store *line_integrals, rf_error *error);
