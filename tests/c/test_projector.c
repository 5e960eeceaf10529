/* The projector against closed forms and finite differences. */
#include "blobs.h"

#include <sys/mman.h>

/* The caller frees the images. `derivative` may be NULL. */
static double *project_array(rf_context *context, const rf_grid *grid, const rf_array *volume,
                             const rf_geometry *g, const double *pose, double *derivative) {
    double *images = zeros(rf_geometry_pixels(g), sizeof *images);
    const rf_array out = DENSE(images, RF_F64, g->views, g->rows, g->columns);
    const rf_array derivatives = DENSE(derivative, RF_F64, g->views, g->rows, g->columns, 6);
    rf_projector *projector;
    EXPECT_OK(rf_projector_create(context, grid, g, &projector, &error));
    EXPECT_OK(rf_project(projector, volume, pose, &out, derivative ? &derivatives : NULL, &error));
    rf_projector_destroy(projector);
    return images;
}

static double *project(rf_context *context, const rf_grid *grid, const float *volume, const rf_geometry *g,
                       const double *pose, double *derivative) {
    const rf_array array = rf_array_dense(volume, RF_F32, 3, grid->shape);
    return project_array(context, grid, &array, g, pose, derivative);
}

static void expect_closed_form(rf_context *context, const rf_grid *grid, const rf_geometry *g,
                               const double *pose) {
    float *volume = sample_blobs(grid);
    double *images = project(context, grid, volume, g, pose, NULL);
    double error = 0, size = 0;
    for (int64_t i = 0; i < rf_geometry_pixels(g); i++) {
        const double truth = blob_integral(g, pose, i);
        error += pow(images[i] - truth, 2);
        size += truth * truth;
    }
    EXPECT_NEAR(sqrt(error / size), 0, 0.01);
    free(volume);
    free(images);
}

static const double *oblique_pose(double pose[16]) {
    rf_pose_compose((double[]){0.5, 0.35, 0.17}, (double[]){3, -2, 1}, (double[]){0, 0, 0}, pose);
    return pose;
}

/* The columns of `steps` are the grid's axes. */
static rf_grid grid_with(const double steps[9], int64_t nx, int64_t ny, int64_t nz) {
    rf_grid grid = {.shape = {nz, ny, nx}, .affine = {[15] = 1}};
    const v3 middle = {0.5 * (double)(nx - 1), 0.5 * (double)(ny - 1), 0.5 * (double)(nz - 1)};
    for (long i = 0; i < 3; i++) {
        memcpy(grid.affine + 4 * i, steps + 3 * i, sizeof(double[3]));
        grid.affine[4 * i + 3] = -v3_dot(v3_set(steps + 3 * i), middle);
    }
    return grid;
}

static void any_grid_gives_the_closed_form(void **state) {
    const rf_grid grids[] = {cube(60, 1), grid_with((double[]){0, 0, 1, 1, 0, 0, 0, 1, 0}, 59, 61, 60),
                             grid_with((double[]){-1, 0, 0, 0, 1, 0, 0, 0, 1}, 60, 60, 60),
                             grid_with((double[]){0.8, -0.6, 0.2, 0.6, 0.8, 0, 0, 0.3, -1}, 66, 66, 66),
                             grid_with((double[]){0.3, 0, 0, 0, 0.3, 0, 0, 0, 1.5}, 180, 180, 40)};
    double vectors[4 * 12], pose[16];
    for (int i = 0; i < 2 * RF_COUNT(grids); i++) {
        const rf_geometry g = circle((rf_beam)(i % 2), 2, (double[]){0, 45, 90, 200}, 4, 33, 38, vectors);
        expect_closed_form(*state, &grids[i / 2], &g, i % 3 ? oblique_pose(pose) : IDENTITY);
    }
}

static void any_view_gives_the_closed_form(void **state) {
    static const double views[][12] = {
        {3, -5, 2, 0, 60, 0, 4, 0, 0, 0, 0, 4},                 /* the source is inside */
        {0, -200, 0, 1, 2, 3, 1.5, 0, 0, 0, 0, 1.5},            /* the detector is inside */
        {0, -100, -170, 0, 50, 85, 2, 0, 0, 0, -1.7, 1},        /* laminography */
        {140, -140, 15, -70, 70, 15, 1.4, 1.4, 0.2, 0, 0.3, 2}, /* along a helix, with skewed pixels */
    };
    const rf_grid grid = cube(64, 0.9);
    for (int i = 0; i < RF_COUNT(views); i++)
        expect_closed_form(
            *state, &grid,
            &(rf_geometry){.beam = RF_CONE, .views = 1, .rows = 30, .columns = 31, .vectors = views[i]},
            IDENTITY);
}

static void derivatives_match_finite_differences(void **state) {

    double vectors[24], pose[16], moved[16];
    for (int kind = 0; kind < 4; kind++) {
        const rf_geometry g = circle((rf_beam)(kind % 2), 2, (double[]){10, 100}, 2, 24, 25, vectors);
        if (kind == 2) /* a source within the object */
            v3_store(vectors, (v3){2, -6, 1});
        /* The last is an aligned scan, which has kernels of its own. */
        const rf_grid grid =
            kind == 3 ? cube(60, 0.97)
                      : grid_with((double[]){0.9, -0.3, 0.1, 0.3, 0.9, 0, 0, 0.2, -1.2}, 64, 62, 50);
        float *volume = sample_blobs(&grid);
        rf_pose_compose((double[]){kind == 3 ? 0 : 0.5, kind == 3 ? 0 : 0.35, 0.17}, (double[]){3, -2, 1},
                        (double[]){0, 0, 0}, pose);
        double *derivative = zeros(6 * rf_geometry_pixels(&g), sizeof *derivative);
        free(project(*state, &grid, volume, &g, pose, derivative));
        for (int n = 0; n < 6; n++) {
            const double h = n < 3 ? 4e-3 : 2e-4;
            double *sides[2];
            double error = 0, size = 0;
            for (int side = 0; side < 2; side++) {
                nudge(pose, n, side ? h : -h, moved);
                sides[side] = project(*state, &grid, volume, &g, moved, NULL);
            }
            for (int64_t i = 0; i < rf_geometry_pixels(&g); i++) {
                error += fabs((sides[1][i] - sides[0][i]) / (2 * h) - derivative[6 * i + n]);
                size += fabs(derivative[6 * i + n]);
            }
            EXPECT(error < 5e-3 * size, "kind %d, parameter %d: off by %g", kind, n, error / size);
            free(sides[0]);
            free(sides[1]);
        }
        free(derivative);
        free(volume);
    }
}

static void the_adjoint_is_exact(void **state) {
    stream s = {.state = {11}};
    for (int trial = 0; trial < 60; trial++) {
        double vectors[5 * 12], angles[5], pose[16], spacing[3];
        int64_t shape[3];
        for (int i = 0; i < 5; i++)
            angles[i] = trial % 5 ? between(&s, 0, 360) : 45 * i;
        for (int i = 0; i < 3; i++) {
            shape[i] = 1 + (int64_t)between(&s, 0, 70);
            spacing[i] = between(&s, 0.5, 2);
        }
        rf_grid grid;
        rf_grid_centred(shape, spacing, &grid);
        const int rows = trial == 0 ? 300 : 1 + (int)between(&s, 0, 60);
        const int columns = trial == 0 ? 310 : 20 + (int)between(&s, 0, 60);
        const rf_geometry g =
            circle((rf_beam)(trial % 2), between(&s, 40, 120) / columns, angles, 5, rows, columns, vectors);
        if (trial % 8 == 2)
            v3_store(vectors, (v3){1, -2, 0.5});
        const int64_t voxels = rf_size_product(shape, 3), pixels = rf_geometry_pixels(&g);
        float *x = zeros(voxels, sizeof *x), *back = zeros(voxels, sizeof *back);
        float *y = zeros(pixels, sizeof *y);
        for (int64_t i = 0; i < voxels; i++)
            x[i] = (float)between(&s, -0.5, 1);
        for (int64_t i = 0; i < pixels; i++)
            y[i] = (float)between(&s, -0.5, 1);
        const double *at = trial % 4 == 1 ? NULL : oblique_pose(pose);
        double *ahead = project(*state, &grid, x, &g, at, NULL);
        double left = 0, right = 0;
        const rf_array images = DENSE(y, RF_F32, 5, rows, columns);
        const rf_array volume = rf_array_dense(back, RF_F32, 3, shape);
        rf_projector *projector;
        EXPECT_OK(rf_projector_create(*state, &grid, &g, &projector, &error));
        EXPECT_OK(rf_backproject(projector, &images, at, &volume, &error));
        for (int64_t i = 0; i < pixels; i++)
            left += ahead[i] * y[i];
        for (int64_t i = 0; i < voxels; i++)
            right += (double)x[i] * back[i];
        EXPECT(left > 0 && fabs(left - right) <= 1e-6 * left, "trial %d: %.9g and %.9g", trial, left, right);
        y[0] = NAN;
        EXPECT_FAILURE(rf_backproject(projector, &images, at, &volume, &error), RF_BAD_INPUT, "NaN");
        rf_projector_destroy(projector);
        free(x);
        free(back);
        free(y);
        free(ahead);
    }
}

/* From the detector's centre, in pixels. */
static void centroid(const double *image, const rf_geometry *g, double *row, double *column) {
    double mass = 0;
    *row = *column = 0;
    for (int r = 0; r < g->rows; r++)
        for (int c = 0; c < g->columns; c++, image++) {
            mass += *image;
            *row += *image * (r - 0.5 * (double)(g->rows - 1));
            *column += *image * (c - 0.5 * (double)(g->columns - 1));
        }
    *row /= mass;
    *column /= mass;
}

static void one_voxel_moves_as_the_pose_says(void **state) {
    const rf_grid grid = cube(21, 1);
    float *volume = zeros(21L * 21 * 21, sizeof *volume);
    volume[(16 * 21 + 6) * 21 + 17] = 1; /* at (7, -4, 6) */
    double vectors[12], pose[16], row, column;
    const rf_geometry g = circle(RF_CONE, 0.2, (double[]){0}, 1, 200, 200, vectors);
    for (int n = 0; n < 6; n++) {
        nudge(IDENTITY, n, n < 3 ? 2.5 : 0.2, pose);
        const double c = cos(0.2), s = sin(0.2);
        const v3 at[] = {{9.5, -4, 6},
                         {7, -1.5, 6},
                         {7, -4, 8.5},
                         {7, -4 * c - 6 * s, 6 * c - 4 * s},
                         {7 * c + 6 * s, -4, 6 * c - 7 * s},
                         {7 * c + 4 * s, 7 * s - 4 * c, 6}};
        double *image = project(*state, &grid, volume, &g, pose, NULL);
        centroid(image, &g, &row, &column);
        EXPECT_NEAR(column, at[n].x * 300 / (200 + at[n].y) / 0.2, 0.02);
        EXPECT_NEAR(row, at[n].z * 300 / (200 + at[n].y) / 0.2, 0.02);
        free(image);
    }
    free(volume);
}

static void a_centred_ball_lands_on_the_centre(void **state) {
    for (int odd = 0; odd < 8; odd++) {
        const int side = 16 + odd % 2;
        const rf_grid grid = cube(side, 1);
        float *volume = zeros((long)side * side * side, sizeof *volume);
        float *voxel = volume;
        for (int z = 0; z < side; z++)
            for (int y = 0; y < side; y++)
                for (int x = 0; x < side; x++)
                    *voxel++ = v3_norm(transform(grid.affine, (v3){x, y, z})) < 6 ? 1 : 0;
        double vectors[12], row, column;
        const rf_geometry g =
            circle((rf_beam)(odd / 4), 1, (double[]){90}, 1, 24 + odd / 2 % 2, 25 - odd / 2 % 2, vectors);
        double *image = project(*state, &grid, volume, &g, NULL, NULL);
        centroid(image, &g, &row, &column);
        EXPECT_NEAR(hypot(row, column), 0, 1e-3);
        free(volume);
        free(image);
    }
}

static void rays_along_axes_faces_and_diagonals_have_exact_lengths(void **state) {
    static const struct {
        double direction[3], point[3], length;
    } rays[] = {{{1, 0, 0}, {0, 1, 1}, 16},
                {{0, -1, 0}, {7, 0, -7}, 16},
                {{0, 0, 1}, {0.3, 2, 0}, 16},
                {{1, 0, 0}, {0, 8, 1}, 8},
                {{0, 0, 1}, {8, -8, 0}, 4},
                {{1, 1, 0}, {0, 0, 1}, 16 * M_SQRT2},
                {{1, -1, 1}, {0, 0, 0}, 16 * 1.7320508075688772},
                {{1, 0, 0}, {0, 9, 0}, 0},
                {{1, 2, 3}, {1e9, 0, 0}, 0}};
    const rf_grid grid = cube(8, 2);
    const rf_array ones = {.data = &(float){1}, .type = RF_F32, .rank = 3, .shape = {8, 8, 8}};
    for (int i = 0; i < RF_COUNT(rays); i++) {
        double view[12] = {[6] = 0.3, 0.5, 0.7, -0.9, 0.2, 0.4};
        double derivative[6] = {NAN};
        memcpy(view, &rays[i], sizeof(double[6]));
        double *image = project_array(
            *state, &grid, &ones,
            &(rf_geometry){.beam = RF_PARALLEL, .views = 1, .rows = 1, .columns = 1, .vectors = view}, NULL,
            derivative);
        EXPECT_NEAR(*image, rays[i].length, 1e-6);
        for (int n = 0; n < 6; n++)
            assert_true(isfinite(derivative[n]));
        free(image);
    }
}

static void the_unit_of_length_does_not_matter(void **state) {
    const rf_grid grids[2] = {cube(30, 2), cube(30, 2000)};
    float *volume = sample_blobs(&grids[0]);
    double vectors[12], *images[2];
    const rf_geometry g = circle(RF_CONE, 3, (double[]){33}, 1, 20, 20, vectors);
    images[0] = project(*state, &grids[0], volume, &g, NULL, NULL);
    for (int i = 0; i < 12; i++)
        vectors[i] *= 1000;
    for (int i = 0; i < 30 * 30 * 30; i++)
        volume[i] /= 1000;
    images[1] = project(*state, &grids[1], volume, &g, NULL, NULL);
    for (int i = 0; i < 400; i++)
        EXPECT_NEAR(images[1][i], images[0][i], 1e-6);
    free(volume);
    free(images[0]);
    free(images[1]);
}

static void layouts_and_batches_do_not_change_a_bit(void **state) {
    static const int64_t shapes[][3] = {{1, 1, 1}, {2, 3, 255}, {257, 2, 3}, {3, 257, 1}, {19, 20, 21}};
    stream s = {.state = {10}};
    double vectors[36], pose[16];
    for (int n = 0; n < RF_COUNT(shapes); n++) {
        const int64_t *shape = shapes[n];
        const int64_t count = rf_size_product(shape, 3);
        rf_grid grid;
        rf_grid_centred(shape,
                        (double[]){40.0 / (double)shape[2], 40.0 / (double)shape[1], 40.0 / (double)shape[0]},
                        &grid);
        float *plain = zeros(count, sizeof *plain), *odd = zeros(count, sizeof *odd);
        /* Fortran order, backwards. */
        const rf_array strided = {.data = odd + count - 1,
                                  .type = RF_F32,
                                  .rank = 3,
                                  .shape = {shape[0], shape[1], shape[2]},
                                  .strides = {-4, -4 * shape[0], -4 * shape[0] * shape[1]}};
        for (int64_t i = 0; i < count; i++)
            *(float *)rf_array_at(&strided, i) = plain[i] = (float)between(&s, 0, 1);
        /* The last needs more than one batch of rays. */
        const int rows = n == 4 ? 401 : 1 + n, columns = n == 4 ? 333 : 257;
        rf_geometry g = circle(RF_CONE, 70.0 / columns, (double[]){0, 50, 90}, 3, rows, columns, vectors);
        double *together = project(*state, &grid, plain, &g, oblique_pose(pose), NULL);
        for (g.views = 1; g.vectors < vectors + 36; g.vectors += 12) {
            double *alone = project_array(*state, &grid, &strided, &g, pose, NULL);
            assert_true(alone[rows / 2 * columns + columns / 2] > 0);
            assert_memory_equal(alone, together + (g.vectors - vectors) / 12 * rows * columns,
                                sizeof *alone * (size_t)(rows * columns));
            free(alone);
        }
        free(plain);
        free(odd);
        free(together);
    }
}

/* Only the last slice is ever written, so the volume takes address space and little memory. */
static void more_than_2_to_the_31_voxels(void **state) {
    if (!getenv("RAYFIT_LARGE_TESTS"))
        skip();
    enum { SIDE = 1300 };
    const size_t slice = (size_t)SIDE * SIDE, bytes = slice * SIDE * sizeof(float);
    float *volume =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EXPECT(volume != MAP_FAILED, "no address space");
    for (size_t i = 0; i < slice; i++)
        volume[(SIDE - 1) * slice + i] = 0.5F;
    const rf_grid grid = cube(SIDE, 1);
    const double top = 0.5 * (SIDE - 1);
    const double views[36] = {1, 0, 0, 0, 600, top, 0, 1, 0, 0,   0,   1, 0, 1, 0, 600, 0, top,
                              1, 0, 0, 0, 0,   1,   0, 0, 1, 600, 600, 0, 1, 0, 0, 0,   1, 0};
    double *images =
        project(*state, &grid, volume,
                &(rf_geometry){.beam = RF_PARALLEL, .views = 3, .rows = 1, .columns = 1, .vectors = views},
                NULL, NULL);
    assert_memory_equal(images, ((double[]){0.5 * SIDE, 0.5 * SIDE, 0.5}), sizeof(double[3]));
    free(images);
    munmap(volume, bytes);
}

static void bad_scenes_are_refused(void **state) {
    rf_grid grid = cube(4, 1);
    double vectors[12], image;
    rf_geometry g = circle(RF_CONE, 1, (double[]){0}, 1, 1, 1, vectors);
    rf_projector *projector;
    EXPECT_OK(rf_projector_create(*state, &grid, &g, &projector, &error));
    const rf_array volume = {.data = &(float){NAN}, .type = RF_F32, .rank = 3, .shape = {4, 4, 4}};
    const rf_array out = DENSE(&image, RF_F64, 1, 1, 1);
    EXPECT_FAILURE(rf_project(projector, &volume, NULL, &out, NULL, &error), RF_BAD_RESULT, "not finite");
    EXPECT_FAILURE(rf_project(projector, &out, NULL, &out, NULL, &error), RF_BAD_INPUT, "the volume");
    rf_projector_destroy(projector);
    g.beam = RF_PARALLEL;
    g.detector = RF_CURVED_DETECTOR;
    EXPECT_FAILURE(rf_projector_create(*state, &grid, &g, &projector, &error), RF_BAD_INPUT, "cone beam");
    g.beam = RF_CONE;
    vectors[6] = 0;
    EXPECT_FAILURE(rf_projector_create(*state, &grid, &g, &projector, &error), RF_BAD_INPUT, "degenerate");
    grid.affine[0] = 0;
    EXPECT_FAILURE(rf_projector_create(*state, &grid, &g, &projector, &error), RF_BAD_INPUT, "singular");
}

/* Ranks and last batches take some of the views through the same work space. */
static void fewer_views_need_no_more_work_space(void **state) {
    rf_scene scene = {.grid = {.shape = {64, 64, 64}},
                      .geometry = {.beam = RF_CONE, .views = 1, .rows = 200, .columns = 200}};
    for (const rf_backend *cpu = rf_backend_available(0); scene.geometry.views < 40;) {
        const int64_t forward = cpu->work_bytes(*state, &scene, 1), back = cpu->adjoint_bytes(&scene, 1);
        scene.geometry.views++;
        assert_true(cpu->work_bytes(*state, &scene, 1) >= forward && cpu->adjoint_bytes(&scene, 1) >= back);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_grid_gives_the_closed_form),
        cmocka_unit_test(any_view_gives_the_closed_form),
        cmocka_unit_test(derivatives_match_finite_differences),
        cmocka_unit_test(the_adjoint_is_exact),
        cmocka_unit_test(one_voxel_moves_as_the_pose_says),
        cmocka_unit_test(a_centred_ball_lands_on_the_centre),
        cmocka_unit_test(rays_along_axes_faces_and_diagonals_have_exact_lengths),
        cmocka_unit_test(the_unit_of_length_does_not_matter),
        cmocka_unit_test(layouts_and_batches_do_not_change_a_bit),
        cmocka_unit_test(more_than_2_to_the_31_voxels),
        cmocka_unit_test(fewer_views_need_no_more_work_space),
        cmocka_unit_test(bad_scenes_are_refused)};
    return cmocka_run_group_tests(tests, open_context, close_context);
}
