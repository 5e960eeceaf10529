/* Adds up which blocks of a view confirm a body. One strong edge, such as a gap between two parts, can hold
   most of a view's structure. So the weights are winsorised: the heaviest are cut down until none has over a
   quarter of the new total. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct rf_block_vote {
    double weight; /* the body's structure in the block */
    bool confirms;
} rf_block_vote;

/* At most so many blocks can each have over a quarter of the weight. */
enum { RF_HEAVY_BLOCKS = 3 };

/* It starts as all zeros. */
typedef struct rf_block_votes {
    int64_t count;
    double total, confirmed;                 /* weights */
    rf_block_vote heaviest[RF_HEAVY_BLOCKS]; /* in falling order */
} rf_block_votes;

void rf_votes_add(rf_block_votes *votes, rf_block_vote vote);

/* The fraction of the weight that does not confirm the body, or 1 if there is no weight. */
double rf_votes_against(const rf_block_votes *votes);
