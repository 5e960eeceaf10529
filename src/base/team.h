/* The ranks of one job. They run the same program on the same numbers, split its heavy loops, and exchange
   only bytes and integer sums, so their count cannot change a bit.

   Before each exchange they meet. A rank that has failed comes to one more meeting, to say so; the team has
   then parted, exchanges do nothing, and rf_team_status gives the reason. So nothing hangs. */
#pragma once

#include "base/error.h"
#include "rayfit/ranks.h"

#include <stdbool.h>

enum { RF_MAX_RANKS = 4096 };

typedef struct rf_team {
    rf_ranks ranks;
    bool parted;
    rf_status status;
    rf_error error;
    int64_t starts[RF_MAX_RANKS + 1], words[RF_MAX_RANKS][2];
} rf_team;

/* This rank's part of so many items. With no team it is all of them. */
typedef struct rf_share {
    int64_t first, count;
} rf_share;
rf_share rf_team_part(const rf_team *team, int64_t items);

/* Each rank has filled its part of an array on the host, and gets the others'. */
void rf_team_share(rf_team *team, void *data, int64_t items, int64_t item_bytes);
void rf_team_add(rf_team *team, int64_t *values, int64_t count);
int64_t rf_team_least(rf_team *team, int64_t value);

/* The team parts unless all ranks give the same `token`. */
void rf_team_agree(rf_team *team, uint64_t token);
/* Parts with a failure, or because this rank is done. It does nothing to a team that has parted. */
void rf_team_leave(rf_team *team, rf_status status, const rf_error *error);
/* `team` may be NULL. */
rf_status rf_team_status(const rf_team *team, rf_error *error);
