#include "fit/bodies/votes.h"

#include "numeric/lane.h"

void rf_votes_add(rf_block_votes *votes, rf_block_vote vote) {
    if (!(vote.weight > 0))
        return;
    votes->count++;
    votes->total += vote.weight;
    if (vote.confirms)
        votes->confirmed += vote.weight;
    for (int i = 0; i < RF_HEAVY_BLOCKS; i++)
        if (vote.weight > votes->heaviest[i].weight) {
            const rf_block_vote displaced = votes->heaviest[i];
            votes->heaviest[i] = vote;
            vote = displaced;
        }
}

/* With too few blocks to outvote a heavy one, no weight is cut. */
static double weight_limit(const rf_block_votes *votes) {
    enum { PARTS = RF_HEAVY_BLOCKS + 1 };
    if (votes->count <= PARTS)
        return votes->total;
    int cut = 0;
    double uncut = votes->total;
    while (cut < RF_HEAVY_BLOCKS && votes->heaviest[cut].weight > uncut / (PARTS - cut))
        uncut -= votes->heaviest[cut++].weight;
    return uncut / (PARTS - cut);
}

double rf_votes_against(const rf_block_votes *votes) {
    const double limit = weight_limit(votes);
    double total = votes->total, confirmed = votes->confirmed;
    for (int i = 0; i < RF_HEAVY_BLOCKS; i++) {
        const double excess = vd_max(votes->heaviest[i].weight - limit, 0);
        total -= excess;
        if (votes->heaviest[i].confirms)
            confirmed -= excess;
    }
    return total > 0 ? vd_clamp(1 - confirmed / total, 0, 1) : 1;
}
