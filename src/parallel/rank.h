/* One MPI rank among several, and the even division of a range of items among the ranks. */
#pragma once

#include "base/range.h"

/* All zeros is a process on its own. */
typedef struct rf_rank {
    int64_t index, count;
    /* The scan's rows run against z. Bands of rows then go to the ranks in reverse order, so that each lies
       beside its rank's slices. */
    bool rows_reversed;
} rf_rank;

/* The rank's consecutive items. The first ranks get one more each if the count does not divide evenly. */
static inline rf_range rf_rank_range(rf_rank rank, int64_t items) {
    const int64_t ranks = rf_max(rank.count, 1);
    const int64_t each = items / ranks, left_over = items % ranks;
    return (rf_range){.first = rank.index * each + rf_min(rank.index, left_over),
                      .count = rank.index < left_over ? each + 1 : each};
}

/* A plan for many ranks looks at three of them: the first, a middle one and the last. */
enum { RF_TYPICAL_RANKS = 3 };
static inline rf_rank rf_typical_rank(int64_t ranks, int which) {
    const int64_t indices[RF_TYPICAL_RANKS] = {0, ranks / 2, ranks - 1};
    return (rf_rank){.index = indices[which], .count = ranks};
}
