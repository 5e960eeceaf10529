#include "base/team.h"

#include "base/size.h"

enum { GOING = -1 }; /* in place of a status */

static int64_t start_of(const rf_team *team, int64_t rank, int64_t items) {
    const int64_t count = team->ranks.count;
    return rank * (items / count) + rf_min(rank, items % count);
}

rf_share rf_team_part(const rf_team *team, int64_t items) {
    if (!team)
        return (rf_share){0, items};
    const int64_t first = start_of(team, team->ranks.rank, items);
    return (rf_share){first, start_of(team, team->ranks.rank + 1, items) - first};
}

static void exchange(rf_team *team, void *data, int64_t items, int64_t item_bytes) {
    for (int64_t rank = 0; rank <= team->ranks.count; rank++)
        team->starts[rank] = start_of(team, rank, items) * item_bytes;
    team->ranks.share(team->ranks.user, data, team->starts);
}

/* Gives every rank the message of one. */
static void hear(rf_team *team, int64_t from) {
    for (int64_t rank = 0; rank <= team->ranks.count; rank++)
        team->starts[rank] = rank > from ? (int64_t)sizeof team->error : 0;
    team->ranks.share(team->ranks.user, &team->error, team->starts);
    if (from > 0)
        rf_error_prepend(&team->error, "rank %lld: ", (long long)from);
}

/* Returns whether all are going on. */
static bool meet(rf_team *team, int64_t state, int64_t word) {
    if (team->parted)
        return false;
    team->words[team->ranks.rank][0] = state, team->words[team->ranks.rank][1] = word;
    exchange(team, team->words, team->ranks.count, sizeof *team->words);
    for (int64_t rank = 0; rank < team->ranks.count; rank++) {
        team->parted = team->parted || team->words[rank][0] != GOING;
        if (team->words[rank][0] > RF_OK) {
            team->status = (rf_status)team->words[rank][0];
            hear(team, rank);
            return false;
        }
    }
    if (team->parted && state == GOING)
        team->status = RF_FAIL(&team->error, RF_CANCELLED, "another rank ended the job early");
    return !team->parted;
}

void rf_team_agree(rf_team *team, uint64_t token) {
    const bool going = meet(team, GOING, (int64_t)token);
    for (int64_t rank = 1; going && !team->parted && rank < team->ranks.count; rank++)
        if ((team->parted = team->words[rank][1] != team->words[0][1]))
            team->status = RF_REFUSE(&team->error,
                                     "rank %lld is out of step with rank 0: all must run one job with one "
                                     "version of rayfit, and see the same files",
                                     (long long)rank);
}

void rf_team_share(rf_team *team, void *data, int64_t items, int64_t item_bytes) {
    rf_team_agree(team, (uint64_t)(items * item_bytes));
    if (!team->parted)
        exchange(team, data, items, item_bytes);
}

void rf_team_add(rf_team *team, int64_t *values, int64_t count) {
    rf_team_agree(team, ~(uint64_t)count);
    if (!team->parted)
        team->ranks.add(team->ranks.user, values, count);
}

int64_t rf_team_least(rf_team *team, int64_t value) {
    const bool going = meet(team, GOING, value);
    for (int64_t rank = 0; going && rank < team->ranks.count; rank++)
        value = rf_min(value, team->words[rank][1]);
    return value;
}

void rf_team_leave(rf_team *team, rf_status status, const rf_error *error) {
    if (!team->parted && status != RF_OK)
        team->error = *error;
    meet(team, status, 0);
}

rf_status rf_team_status(const rf_team *team, rf_error *error) {
    return team && team->status != RF_OK ? RF_FAIL(error, team->status, "%s", team->error.message) : RF_OK;
}
