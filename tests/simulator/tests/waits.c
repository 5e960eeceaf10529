/* How often an iteration of a fit waits for the device. */
#include "../../c/support.h"
#include "../counts.h"

enum { SIDE = 24, ROWS = 4, VIEWS = 13, ITERATIONS = 8 };

typedef struct tally {
    int64_t waits, level;
    int iterations, quick_iterations;
} tally;

/* The first iteration of a level does more, and so does one whose line search steps back. */
static int count_waits(void *user, const rf_iteration *iteration) {
    tally *t = user;
    if (iteration->number > 1 && iteration->level == t->level) {
        t->iterations++;
        t->quick_iterations += simulated_waits() - t->waits <= 2;
    }
    t->waits = simulated_waits();
    t->level = iteration->level;
    return 0;
}

static void reconstruct(rf_beam beam) {
    double angles[VIEWS], vectors[VIEWS][RF_VIEW_NUMBERS];
    static float images[VIEWS][ROWS][SIDE], voxels[ROWS][SIDE][SIDE];
    for (int view = 0; view < VIEWS; view++) {
        angles[view] = 360.0 * view / VIEWS;
        for (int i = 0; i < ROWS * SIDE; i++) {
            const double x = i % SIDE - 0.5 * (SIDE - 1) - 3 * cos(angles[view] * acos(-1) / 180);
            images[view][i / SIDE][i % SIDE] = (float)-exp(-x * x / 12);
        }
    }
    const rf_circle circle = {.beam = beam, .pixel = 1, .source_to_axis = 400, .source_to_detector = 410};
    rf_circle_vectors(&circle, angles, VIEWS, vectors[0]);
    const rf_geometry geometry = {
        .beam = beam, .views = VIEWS, .rows = ROWS, .columns = SIDE, .vectors = vectors[0]};
    rf_observations observations = rf_observations_default();
    observations.domain = RF_LOG;
    observations.values = DENSE(images, RF_F32, VIEWS, ROWS, SIDE);
    const rf_array volume = DENSE(voxels, RF_F32, ROWS, SIDE, SIDE);
    rf_grid grid;
    rf_grid_centred(volume.shape, (const double[]){1, 1, 1}, &grid);
    tally t = {0};
    rf_reconstruct_options options = rf_reconstruct_default();
    options.max_iterations = ITERATIONS;
    options.on_iteration = count_waits;
    options.user = &t;
    rf_context *context;
    EXPECT_OK(rf_context_create("cuda", 1, &context, &error));
    EXPECT_OK(rf_reconstruct(context, &geometry, &observations, &grid, &volume, &options,
                             &(rf_reconstruct_result){.size = sizeof(rf_reconstruct_result)}, &error));
    rf_context_destroy(context);
    assert_true(t.iterations >= ITERATIONS - 2 && t.quick_iterations >= t.iterations - 1);
}

static void a_reconstructions_iteration_waits_twice(void **state) {
    (void)state;
    reconstruct(RF_CONE);
    reconstruct(RF_PARALLEL);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_reconstructions_iteration_waits_twice)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
