/* A band of rows on the slices that it reaches, and a slab with the rows that reach it, give the whole
 * scene's bits. */
#include "blobs.h"

#include "base/alloc.h"
#include "numeric/philox.h"
#include "numeric/trig.h"
#include "ops/operator.h"
#include "ops/projector.h"
#include "projector/reach.h"

enum { VIEWS = 3, ROWS = 45, COLUMNS = 13, SLICES = 71, SLICE = 9 * 11, PIXELS = ROWS * COLUMNS };

static double uniform(int number, uint32_t which) {
    double pair[2];
    rf_uniform_pair(5, (uint64_t)number, which, pair);
    return pair[0];
}

static rf_range random_range(int number, int64_t items) {
    const int64_t first = (int64_t)(uniform(number, 0) * (double)items);
    return (rf_range){.first = first,
                      .count = 1 + (int64_t)(uniform(number, 1) * 0.6 * (double)(items - first))};
}

static void run(rf_context *context, rf_scene scene, rf_trial_pose trial, float *volume, float *images,
                bool adjoint) {
    const rf_array flat_images = DENSE(images, RF_F32, rf_geometry_pixels(&scene.geometry));
    scene.volume = DENSE(volume, RF_F32, rf_scene_slab(&scene).count, 9, 11);
    void *work = rf_alloc(rf_operator_bytes(context, &scene, RF_FORWARD | RF_ADJOINT), 1);
    const rf_project_call forward = {.scene = &scene, .trial = trial, .images = flat_images};
    if (adjoint)
        rf_operator_adjoint_of_part(context, work, &scene, rf_batch_of_one(&trial), &flat_images, PIXELS);
    else
        assert_int_equal(rf_operator_forward(context, work, &forward).count, 0);
    free(work);
}

/* Each part gets memory of just its size, so that a sanitizer sees a step past it. */
static float *copy_part(const float *from, int64_t runs, int64_t pitch, rf_range part) {
    float *to = zeros(runs * part.count, sizeof *to);
    for (int64_t i = 0; i < runs; i++)
        memcpy(to + i * part.count, from + i * pitch + part.first, (size_t)part.count * sizeof *to);
    return to;
}

/* Returns how many slices the band reached. */
static int64_t compare(rf_context *context, const rf_scene *whole, rf_trial_pose trial, int number,
                       bool adjoint) {
    static float volume[SLICES * SLICE], images[VIEWS * PIXELS];
    for (int i = 0; i < RF_COUNT(volume); i++) {
        volume[i] = (float)uniform(i, 2);
        images[i % RF_COUNT(images)] = (float)uniform(i, 3);
    }
    rf_range rows = random_range(number, ROWS), slices = random_range(number, SLICES);
    if (adjoint)
        rows = rf_rows_reaching(&whole->grid, &whole->geometry, &trial, whole->quadratic_slices, slices);
    else
        slices = rf_slices_reached(&whole->grid, &whole->geometry, &trial, whole->quadratic_slices, rows);
    rows.count = rf_max(rows.count, 1);
    slices.count = rf_max(slices.count, 1);
    const rf_range voxels = {.first = slices.first * SLICE, .count = slices.count * SLICE};
    const rf_range pixels = {.first = rows.first * COLUMNS, .count = rows.count * COLUMNS};
    float *slab = copy_part(volume, 1, 0, voxels);
    float *band = copy_part(images, VIEWS, PIXELS, pixels);
    run(context, *whole, trial, volume, images, adjoint);
    run(context, rf_scene_band(*whole, rows, slices), trial, slab, band, adjoint);
    assert_memory_equal(slab, volume + voxels.first, (size_t)voxels.count * sizeof *slab);
    for (int64_t view = 0; view < VIEWS; view++)
        assert_memory_equal(band + view * pixels.count, images + view * PIXELS + pixels.first,
                            (size_t)pixels.count * sizeof *band);
    free(slab);
    free(band);
    return slices.count;
}

static void parts_give_the_bits_of_the_whole(void **state) {
    /* Upright, leaning, so far over that rays run along z, and upside down. */
    static const double tilts[] = {0, 0.15, 1.2, RF_PI};
    int64_t reached = 0;
    for (int number = 0; number < 160; number++) {
        double vectors[VIEWS * 12], pose[16];
        rf_scene whole = {.geometry = circle((rf_beam)(number % 2), 0.6 + 2 * uniform(number, 4),
                                             (double[]){0, 50, 200}, VIEWS, ROWS, COLUMNS, vectors),
                          .quadratic_slices = number / 8 % 2};
        rf_grid_centred((int64_t[]){SLICES, 9, 11}, (double[]){number % 5 ? 2 : 50, 2, 1}, &whole.grid);
        rf_pose_compose((double[]){tilts[number / 2 % 4], 0, 0}, (double[]){0, 0, 9 * uniform(number, 5)},
                        (double[3]){0}, pose);
        rf_se3 placement;
        EXPECT_OK(rf_placement_read(&whole.grid, pose, &placement, &error));
        const rf_trial_pose trial = {.pose = rf_rigid_transform_of(placement),
                                     .anchor = rf_rigid_transform_of(placement)};
        const int64_t count = compare(*state, &whole, trial, number, false);
        reached += number / 2 % 4 ? 0 : count;
        compare(*state, &whole, trial, number, true);
    }
    assert_in_range(reached / 40, 4, SLICES / 3);
}

/* A wide fan, with the volume near enough to the source that its edges' shadows bend by several rows. */
static void so_do_those_of_a_curved_detector(void **state) {
    for (int number = 0; number < 80; number++) {
        const rf_circle scan = {.beam = RF_CONE,
                                .pixel = 6,
                                .source_to_axis = 45,
                                .source_to_detector = 60,
                                .axis_offset = 4 * uniform(number, 4),
                                .detector = RF_CURVED_DETECTOR};
        double vectors[VIEWS * RF_VIEW_NUMBERS];
        rf_circle_vectors(&scan, (double[]){0, 50, 200}, VIEWS, vectors);
        rf_scene whole = {.geometry = {.beam = RF_CONE,
                                       .views = VIEWS,
                                       .rows = ROWS,
                                       .columns = COLUMNS,
                                       .vectors = vectors,
                                       .detector = RF_CURVED_DETECTOR}};
        rf_grid_centred((int64_t[]){SLICES, 9, 11}, (double[]){4, 3, 2}, &whole.grid);
        compare(*state, &whole, RF_AT_REST, number, false);
        compare(*state, &whole, RF_AT_REST, number, true);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(parts_give_the_bits_of_the_whole),
                                       cmocka_unit_test(so_do_those_of_a_curved_detector)};
    return cmocka_run_group_tests(tests, open_context, close_context);
}
