/* The ray kernels at a real size: their bits, and their counts for each sample, which must not rise. The
   volume has 256^3 voxels, and the detector is the middle band of one of 512^2. The views are two pairs of
   neighbours from a scan of 360, at oblique angles. */
#include "../../c/support.h"
#include "../counts.h"

enum { SIDE = 256, COLUMNS = 512, ROWS = 48, VIEWS = 4, WARP = 32 };
static const int64_t VOXELS = (int64_t)SIDE * SIDE * SIDE, PIXELS = (int64_t)VIEWS * ROWS * COLUMNS;
static const double TO_AXIS = 800, TO_DETECTOR = 400, ANGLES[VIEWS] = {29, 30, 57, 58};

static void make_view(double angle, double view[RF_VIEW_NUMBERS]) {
    const double s = sin(angle), c = cos(angle);
    memcpy(view,
           (const double[]){TO_AXIS * s, -TO_AXIS * c, 0, -TO_DETECTOR * s, TO_DETECTOR * c, 0, c, s, 0, 0, 0,
                            1},
           sizeof(double[RF_VIEW_NUMBERS]));
}

/* A ray has a sample for each mm that it goes along its main axis within the volume. */
static double count_samples(const double *vectors, const float *chords) {
    double samples = 0;
    for (int64_t i = 0; i < PIXELS; i++) {
        const double *view = vectors + RF_VIEW_NUMBERS * (i / (PIXELS / VIEWS));
        const double column = (double)(i % COLUMNS) - 0.5 * (COLUMNS - 1);
        const double x = view[3] + column * view[6] - view[0], y = view[4] + column * view[7] - view[1];
        samples += chords[i] * fmax(fabs(x), fabs(y)) / hypot(x, y);
    }
    return samples;
}

/* The images are the chords, and the volume is the adjoint of seeds of both signs. */
static void run(const char *backend, const double *vectors, float *images, float *volume) {
    const rf_geometry geometry = {
        .beam = RF_CONE, .views = VIEWS, .rows = ROWS, .columns = COLUMNS, .vectors = vectors};
    const rf_array voxels = DENSE(volume, RF_F32, SIDE, SIDE, SIDE);
    rf_grid grid;
    rf_context *context;
    rf_projector *projector;
    rf_grid_centred(voxels.shape, (const double[]){1, 1, 1}, &grid);
    EXPECT_OK(rf_context_create(backend, 1, &context, &error));
    EXPECT_OK(rf_projector_create(context, &grid, &geometry, &projector, &error));
    for (int64_t i = 0; i < VOXELS; i++)
        volume[i] = 1;
    const rf_array pixels = DENSE(images, RF_F32, VIEWS, ROWS, COLUMNS);
    EXPECT_OK(rf_project(projector, &voxels, NULL, &pixels, NULL, &error));
    const rf_array seeds = DENSE(images + PIXELS, RF_F32, VIEWS, ROWS, COLUMNS);
    for (int64_t i = 0; i < PIXELS; i++)
        images[PIXELS + i] = (float)sin(0.05 * (double)i);
    EXPECT_OK(rf_backproject(projector, &seeds, NULL, &voxels, &error));
    rf_projector_destroy(projector);
    rf_context_destroy(context);
}

static void the_kernels_keep_their_bits_and_their_shape(void **state) {
    (void)state;
    double vectors[VIEWS][RF_VIEW_NUMBERS];
    for (int i = 0; i < VIEWS; i++)
        make_view(ANGLES[i] * acos(-1) / 180, vectors[i]);
    const int64_t floats = 2 * PIXELS + VOXELS;
    float *cpu = calloc((size_t)floats, 2 * sizeof(float)), *gpu = cpu + floats;
    run("auto", vectors[0], cpu, cpu + 2 * PIXELS);
    run("cuda", vectors[0], gpu, gpu + 2 * PIXELS);
    assert_true(memcmp((const char *)cpu, (const char *)gpu, (size_t)floats * sizeof(float)) == 0);

    const double samples = count_samples(vectors[0], cpu);
    free(cpu);
    const kernel_counts forward = simulated_counts("rf_kernel_project"),
                        adjoint = simulated_counts("rf_kernel_adjoint");
    const double lines = (double)forward.lines / (double)forward.loads;
    const double atomics = (double)adjoint.global_atomics / samples;
    const kernel_counts both[] = {forward, adjoint};
    for (int i = 0; i < 2; i++)
        print_message("%s: %.1f instructions a sample, and %.1f with idle threads\n",
                      i ? "adjoint" : "forward", (double)both[i].instructions / samples,
                      WARP * (double)both[i].issues / samples);
    print_message("%.2f lines a load, and %.2f global atomics a sample\n", lines, atomics);
    assert_true((double)forward.instructions / samples < 45 && lines < 4.5);
    assert_true((double)adjoint.instructions / samples < 140 && atomics < 0.5);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_kernels_keep_their_bits_and_their_shape)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
