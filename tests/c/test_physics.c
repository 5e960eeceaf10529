/* The known physics against closed forms, and its derivatives by the pose. test_model.c checks each stage's
   derivative and adjoint. */
#include "image_stages.h"
#include "model/gaussian.h"
#include "ops/pose_renderer.h"
#include "ops/projector.h"

static images run_forward(void **state, stage_function *run, double scatter_rows, const images *x) {
    const rf_physics physics = test_physics(scatter_rows);
    rf_physics_model model;
    EXPECT_OK(rf_physics_model_create(*state, &physics, &model, &error));
    const images y = run(&model, FORWARD, x, x);
    rf_physics_model_destroy(&model);
    return y;
}

/* One ray has a quarter of its pixel. */
static void the_spectrum_sums_beers_law(void **state) {
    stream s = {{1}};
    images x = random_images(&s, MATERIALS, 0, 5, 1024);
    for (long m = 0; m < MATERIALS; m++)
        x.at[m * PIXELS] = 0;
    x.at[1] = 1e30;
    const images y = run_forward(state, run_spectrum, 0, &x);
    EXPECT_NEAR(y.at[0], 0.25, 0);
    EXPECT_NEAR(log(4 * y.at[1]), -RF_OPAQUE_DEPTH, 1e-9);
    for (int i = 2; i < PIXELS; i++) {
        double sum = 0;
        for (int e = 0; e < ENERGIES; e++) {
            double depth = 0;
            for (int m = 0; m < MATERIALS; m++)
                depth += SPECTRUM[e * rf_spectrum_columns(MATERIALS) + RF_SPECTRUM_RATIOS + m] *
                         x.at[m * PIXELS + i];
            sum += SPECTRUM[e * rf_spectrum_columns(MATERIALS) + RF_SPECTRUM_SHARE] / 8 * exp(-depth);
        }
        EXPECT_NEAR(4 * y.at[i] / sum, 1, 1e-13);
    }
}

static void a_voxel_mixes_its_two_nearest_materials(void **state) {
    (void)state;
    const rf_materials materials = {.count = 3, .attenuation = {2, 6, 10}};
    /* A value, and the volume of each material in its voxel. */
    const double cases[][4] = {{-1, -0.5, 0, 0}, {0, 0, 0, 0},       {1, 0.5, 0, 0},
                               {2, 1, 0, 0},     {3, 0.75, 0.25, 0}, {6, 0, 1, 0},
                               {8, 0, 0.5, 0.5}, {10, 0, 0, 1},      {15, 0, 0, 1.5}};
    for (int i = 0; i < RF_COUNT(cases); i++)
        for (int m = 0; m < materials.count; m++) {
            const rf_material_ramp ramp = rf_material_ramp_of(&materials, m);
            EXPECT_NEAR(rf_material_part(&ramp, cases[i][0]), cases[i][1 + m] * materials.attenuation[m],
                        1e-14);
        }
}

static void a_gaussian_has_its_variance_however_narrow(void **state) {
    (void)state;
    const double sigmas[] = {0.05, 0.3, 0.7, 0.999, 1, 2.5, 10};
    for (int i = 0; i < RF_COUNT(sigmas); i++) {
        double weights[64];
        const int64_t halo = rf_gaussian_halo(sigmas[i]);
        rf_gaussian_weights(sigmas[i], weights);
        double sum = weights[0], variance = 0;
        for (int64_t k = 1; k <= halo; k++) {
            sum += 2 * weights[k];
            variance += 2 * weights[k] * (double)(k * k);
        }
        EXPECT_NEAR(sum, 1, 1e-14);
        EXPECT_NEAR(sqrt(variance) / sigmas[i], 1, 1e-3);
    }
}

static void the_blur_loses_nothing(void **state) {
    stream s = {{3}};
    const images x = random_images(&s, 1, -1, 1, 1024);
    const images y = run_forward(state, run_blur, 0, &x);
    double lost = 0;
    for (int i = 0; i < PIXELS; i++)
        lost += x.at[i] - y.at[i];
    EXPECT_NEAR(lost, 0, 1e-12);
}

/* In every row, as coarse rows could favour some. The tolerance is for the Gaussians' tails, which are cut.
 */
static void one_ray_scatters_a_gaussian(void **state) {
    const double sigmas[] = {NARROW_SCATTER, WIDE_SCATTER};
    for (int n = 0; n < RF_COUNT(sigmas) * ROWS; n++) {
        const int row = n % ROWS, column = n % COLUMNS;
        const rf_physics physics = test_physics(sigmas[n / ROWS]);
        images x = {{0}};
        for (int i = 0; i < PIXELS; i++)
            x.at[i] = i == (ROWS + row) * COLUMNS + column ? exp(-2) : 1;
        const images y = run_forward(state, run_scatter, physics.scatter.rows, &x);
        const double peak = physics.scatter_amplitude * 2 * exp(-2) /
                            (2 * M_PI * physics.scatter.rows * physics.scatter.columns);
        for (int i = 0; i < PIXELS; i++) {
            const int view = i / (ROWS * COLUMNS), rows_away = i / COLUMNS % ROWS - row;
            const double distance =
                hypot(rows_away / physics.scatter.rows, (i % COLUMNS - column) / physics.scatter.columns);
            EXPECT_NEAR((y.at[i] - x.at[i]) / peak, view * exp(-0.5 * distance * distance), 1e-3);
        }
    }
}

enum { SIDE = 24, VIEW_PIXELS = ROWS * COLUMNS };

/* A smooth object that has all the materials. */
static rf_scene make_scene(void) {
    static float voxels[SIDE][SIDE][SIDE];
    static const double view[] = {3, -60, 2, 0, 40, 0, 0.5, 0, 0, 0, 0, 0.1};
    for (int z = 0; z < SIDE; z++)
        for (int y = 0; y < SIDE; y++)
            for (int x = 0; x < SIDE; x++)
                voxels[z][y][x] =
                    (float)(1.5 * exp(-pow(x - 10 + 0.3 * (y - 12), 2) / 14 - pow(y - 13, 2) / 20 -
                                      pow(z - 12.5 - 0.4 * (y - 12), 2) / 12));
    return (rf_scene){
        .grid = {.shape = {SIDE, SIDE, SIDE},
                 .affine = {0.2, 0, 0, -2.3, 0, 0.2, 0, -2.3, 0, 0, 0.2, -2.3, 0, 0, 0, 1}},
        .geometry = {.beam = RF_CONE, .views = 1, .rows = ROWS, .columns = COLUMNS, .vectors = view},
        .volume = DENSE(voxels, RF_F32, SIDE, SIDE, SIDE)};
}

static void all_stages_together_have_their_derivatives_by_the_pose(void **state) {
    const rf_context *context = *state;
    const rf_scene scene = make_scene();
    const rf_physics physics = test_physics(WIDE_SCATTER);
    rf_pose_renderer renderer;
    EXPECT_OK(rf_pose_renderer_create(context, &physics, &scene, &renderer, &error));
    void *work = rf_backend_alloc(context, context->backend->work_bytes(context, &scene, 1));
    rf_se3 placement;
    EXPECT_OK(rf_placement_read(&scene.grid, NULL, &placement, &error));
    placement = rf_placement_step(placement, (const double[]){0.1, 0, -0.2, 0.2, -0.1, 0.15});
    const rf_rigid_transform anchor = rf_rigid_transform_of(placement);
    static float at[1 + RF_POSE_PARAMETERS][VIEW_PIXELS], moved[2][1 + RF_POSE_PARAMETERS][VIEW_PIXELS];
    rf_pose_renderer_run(&renderer, work, &scene, (rf_trial_pose){.pose = anchor, .anchor = anchor}, at[0]);

    for (int n = 0; n < RF_POSE_PARAMETERS; n++) {
        const double length = n == 1 ? 0.05 : 0.002; /* a shift along the beam changes little */
        for (int side = 0; side < 2; side++) {
            double step[RF_POSE_PARAMETERS] = {0};
            step[n] = side ? length : -length;
            const rf_trial_pose trial = {.pose = rf_rigid_transform_of(rf_placement_step(placement, step)),
                                         .anchor = anchor};
            rf_pose_renderer_run(&renderer, work, &scene, trial, moved[side][0]);
        }
        double wrong = 0, all = 0;
        for (int i = 0; i < VIEW_PIXELS; i++) {
            const double truth = (moved[1][0][i] - moved[0][0][i]) / (2 * length);
            wrong = hypot(wrong, at[1 + n][i] - truth);
            all = hypot(all, truth);
        }
        EXPECT(wrong < 0.005 * all, "direction %d is off by %g of %g", n, wrong, all);
    }
    rf_backend_free(context, work);
    rf_pose_renderer_destroy(&renderer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_spectrum_sums_beers_law),
        cmocka_unit_test(a_voxel_mixes_its_two_nearest_materials),
        cmocka_unit_test(a_gaussian_has_its_variance_however_narrow),
        cmocka_unit_test(the_blur_loses_nothing),
        cmocka_unit_test(one_ray_scatters_a_gaussian),
        cmocka_unit_test(all_stages_together_have_their_derivatives_by_the_pose)};
    return cmocka_run_group_tests(tests, open_context, close_context);
}
