/* The winsorised vote of a view's blocks, against sums by hand. */
#include "support.h"

#include "fit/bodies/votes.h"

/* Ten light blocks of weight 1 confirm the body, and the heavy ones come in their midst. */
static double against_with(const rf_block_vote *heavy, int count) {
    rf_block_votes votes = {0};
    for (int i = 0; i < 10; i++) {
        rf_votes_add(&votes, (rf_block_vote){.weight = 1, .confirms = true});
        if (i < count)
            rf_votes_add(&votes, heavy[i]);
    }
    return rf_votes_against(&votes);
}

static void no_block_has_over_a_quarter_of_the_vote(void **state) {
    (void)state;
    EXPECT_NEAR(against_with((const rf_block_vote[]){{2, false}}, 1), 2.0 / 12, 1e-12);
    EXPECT_NEAR(against_with((const rf_block_vote[]){{500, false}}, 1), 0.25, 1e-12);
    EXPECT_NEAR(against_with((const rf_block_vote[]){{90, false}, {500, true}}, 2), 0.25, 1e-12);
    EXPECT_NEAR(against_with((const rf_block_vote[]){{90, false}, {500, false}, {70, false}}, 3), 0.75,
                1e-12);
}

static void a_few_blocks_keep_their_weights(void **state) {
    (void)state;
    rf_block_votes votes = {0};
    EXPECT_NEAR(rf_votes_against(&votes), 1, 0);
    rf_votes_add(&votes, (rf_block_vote){.weight = 9, .confirms = true});
    rf_votes_add(&votes, (rf_block_vote){.weight = 1, .confirms = false});
    EXPECT_NEAR(rf_votes_against(&votes), 0.1, 1e-12);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_block_has_over_a_quarter_of_the_vote),
                                       cmocka_unit_test(a_few_blocks_keep_their_weights)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
