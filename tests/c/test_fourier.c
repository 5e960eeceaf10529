/* The transforms against a direct DFT, and the Fourier projector against a direct sum over voxels and
   frequencies, closed forms, its adjoint, and its own parts. */
#include "blobs.h"

#include "ops/fourier_operator.h"
#include "ops/operator.h"
#include "pose/so3.h"
#include "projector/reach.h"

#include <complex.h>

enum { MAX_VIEWS = 37 };

static float *random_floats(stream *s, int64_t count) {
    float *values = zeros(rf_min(count, INT32_MAX), sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)between(s, -1, 1);
    return values;
}

/* Each buffer has just its size, so that a sanitizer sees a step past it. The caller frees `base`. */
static rf_arena allocate(rf_arena counted) {
    char *base = rf_alloc(counted.used, 1);
    EXPECT(base, "out of memory");
    return (rf_arena){.base = memset(base, 0xFF, (size_t)counted.used)};
}

static void check_real_transform(rf_context *context, int64_t size, stream *s) {
    rf_fft_plan plan;
    rf_arena arena = {0};
    rf_fft_plan_lay_out(&plan, size, &arena, &arena);
    arena = allocate(arena);
    rf_fft_plan_lay_out(&plan, size, &arena, &arena);
    const int64_t origin = size / 3, length = 2 * size - size / 2;
    rf_fft_plan_make(context, &plan, origin);
    float *line = random_floats(s, length), *back = zeros(length, sizeof *back);
    float *z = zeros((size + 1) * RF_FFT_PITCH, sizeof *z);
    rf_real_fft_forward(&plan.fft, &(rf_real_lines){.rows = {line}, .length = (int32_t)length}, z);
    for (int64_t k = 0; k <= size; k++) {
        double complex sum = 0;
        for (int64_t n = 0; n < length; n++)
            sum += line[n] * cexp(-I * M_PI * (double)(k * (n - 2 * origin)) / (double)size);
        float *value = z + k * RF_FFT_PITCH;
        EXPECT_NEAR(cabs(value[0] + I * value[RF_FFT_LINES] - sum), 0, 1e-6 * sqrt((double)length));
        rf_complex_store(value, rf_complex_scale(rf_real_fft_weight(&plan.fft, k), rf_complex_load(value)));
    }
    rf_real_fft_adjoint(&plan.fft, z, &(rf_real_lines){.rows = {back}, .length = (int32_t)length});
    for (int64_t n = 0; n < length; n++)
        EXPECT_NEAR(back[n], line[n], 1e-6);
    free(line), free(back), free(z), free(arena.base);
}

static void transforms_match_a_direct_dft(void **state) {
    stream s = {{1}};
    for (int64_t size = 1; size < 140; size = rf_fft_size(size + 1))
        check_real_transform(*state, size, &s);
    check_real_transform(*state, 720, &s);
    assert_int_equal(rf_fft_size(1201), 1215);
    assert_int_equal(rf_fft_size(2560), 2560);
}

/* Returns the period of the projections. */
static int64_t run_with_derivatives(const rf_context *context, const rf_scene *whole, const rf_scene *part,
                                    float *volume, rf_fourier_images images, rf_operations direction) {
    assert_true(rf_fourier_applies(&whole->grid, &whole->geometry));
    const rf_fourier_shape shape = rf_fourier_shape_of(&whole->grid, &whole->geometry, 0);
    rf_fourier_operator op;
    rf_arena arena = {0};
    rf_fourier_lay_out(&op, context, shape, whole->grid.shape[0], images.by_column, &arena, &arena);
    arena = allocate(arena);
    rf_fourier_lay_out(&op, context, shape, whole->grid.shape[0], images.by_column, &arena, &arena);
    void *work = allocate((rf_arena){.used = op.work_bytes}).base;
    rf_fourier_start(&op);
    rf_fourier_set_views(&op, whole);
    if (direction == RF_FORWARD)
        rf_fourier_project(&op, work, part, volume, images);
    else
        rf_fourier_backproject(&op, work, part, images.values, volume);
    free(work), free(arena.base);
    return 2L * op.plan.along_view.fft.size;
}

static int64_t run(const rf_context *context, const rf_scene *whole, const rf_scene *part, float *volume,
                   float *images, rf_operations direction) {
    return run_with_derivatives(context, whole, part, volume, (rf_fourier_images){.values = images},
                                direction);
}

/* Any angles, with views along the axes among them; each view has its own shift, and some are mirrored. With
   several rows, some are rolled. */
static rf_geometry random_views(stream *s, double pixel, int views, int rows, int columns, double *vectors) {
    double angles[MAX_VIEWS] = {0};
    for (int i = 0; i < views; i++)
        angles[i] = i < 8 ? 45 * i : between(s, -360, 360);
    const rf_geometry geometry = circle(RF_PARALLEL, pixel, angles, views, rows, columns, vectors);
    for (int i = 0; i < views; i++) {
        rf_view view =
            rf_view_shift(rf_view_at(&geometry, i), between(s, -4, 4), rows > 1 ? between(s, -2, 2) : 0);
        if (rows > 1 && i % 2)
            view = rf_view_rotate(view, rf_so3_exp(v3_scale(between(s, -0.09, 0.09), view.direction)));
        view.u = i % 3 ? view.u : v3_neg(view.u);
        view.v = i % 5 ? view.v : v3_neg(view.v);
        rf_view_store(&view, vectors, i);
    }
    return geometry;
}

/* Voxels from half a pixel to three pixels wide, on a grid that is off the axis. */
static rf_scene random_scene(stream *s, int slices, int rows, double *vectors) {
    rf_scene scene = {.geometry = random_views(s, 1, (int)between(s, 1, MAX_VIEWS), rows,
                                               (int)any_size(s, 1, 50), vectors)};
    const int64_t shape[3] = {slices, (int64_t)any_size(s, 1, 40), (int64_t)any_size(s, 1, 40)};
    const double spacing[3] = {any_size(s, 0.5, 3), any_size(s, 0.5, 3), any_size(s, 0.5, 3)};
    rf_grid_centred(shape, spacing, &scene.grid);
    scene.grid.affine[3] += between(s, -3, 3);
    scene.grid.affine[7] += between(s, -3, 3);
    return scene;
}

/* Adds one view of one slice to `row`: each voxel's triangle, as a Fourier series up to half a cycle a
 * column. */
static void project_directly(const rf_scene *scene, int64_t view, int64_t period, const float *slice,
                             double *row) {
    const double *numbers = scene->geometry.vectors + 12 * view, *affine = scene->grid.affine;
    const v3 u = v3_set(numbers + 6);
    const double blur = fmax(fabs(u.x * affine[0]), fabs(u.y * affine[5]));
    const int64_t width = scene->grid.shape[2], columns = scene->geometry.columns;
    for (int64_t k = 0; 2 * k <= period; k++) {
        const double frequency = (double)k / (double)period, angle = M_PI * frequency * blur;
        double complex sum = 0;
        for (int64_t y = 0; y < scene->grid.shape[1]; y++)
            for (int64_t x = 0; x < width; x++) {
                const v3 voxel = transform(affine, (v3){(double)x, (double)y, 0});
                const double column =
                    v3_dot(u, v3_sub(voxel, v3_set(numbers + 3))) + 0.5 * (double)(columns - 1);
                sum += slice[y * width + x] * cexp(-2 * M_PI * I * frequency * column);
            }
        sum *= affine[0] * affine[5] * (k ? pow(sin(angle) / angle, 2) : 1) * (2 * k % period ? 2 : 1) /
               (double)period;
        for (int64_t c = 0; c < columns; c++)
            row[c] += creal(sum * cexp(2 * M_PI * I * frequency * (double)c));
    }
}

static void projections_match_a_direct_sum(void **state) {
    stream s = {{2}};
    for (int trial = 0; trial < 24; trial++) {
        double vectors[MAX_VIEWS * 12];
        const rf_scene scene = random_scene(&s, 1, 1, vectors);
        const rf_geometry *g = &scene.geometry;
        float *volume = random_floats(&s, rf_scene_voxels(&scene));
        float *images = zeros(rf_geometry_pixels(g), sizeof *images);
        double *truth = zeros(rf_geometry_pixels(g), sizeof *truth);
        const int64_t period = run(*state, &scene, &scene, volume, images, RF_FORWARD);
        for (int64_t view = 0; view < g->views; view++)
            project_directly(&scene, view, period, volume, truth + view * g->columns);
        /* The size of a sum of random voxels along the longest ray. */
        const double *affine = scene.grid.affine;
        const double size =
            fmax(affine[0], affine[5]) * sqrt((double)rf_max(scene.grid.shape[1], scene.grid.shape[2]));
        for (int64_t i = 0; i < rf_geometry_pixels(g); i++)
            EXPECT_NEAR(images[i], truth[i], 1.5e-3 * size);
        free(volume), free(images), free(truth);
    }
}

/* The error is that of linear interpolation, so it falls with the square of the voxels' side. The detector is
   narrower than the object, whose shadow must not wrap round. */
static void projections_approach_the_closed_form(void **state) {
    double errors[2] = {0}, largest = 0;
    for (int fine = 0; fine < 2; fine++) {
        stream s = {{3}};
        double vectors[MAX_VIEWS * 12];
        const rf_scene scene = {.grid = cube(fine ? 80 : 40, fine ? 0.8 : 1.6),
                                .geometry = random_views(&s, 1.1, 19, 7, 24, vectors)};
        float *volume = sample_blobs(&scene.grid), images[19 * 7 * 24];
        run(*state, &scene, &scene, volume, images, RF_FORWARD);
        for (int i = 0; i < RF_COUNT(images); i++) {
            const double truth = blob_integral(&scene.geometry, IDENTITY, i);
            errors[fine] = fmax(errors[fine], fabs(images[i] - truth));
            largest = fmax(largest, truth);
        }
        free(volume);
    }
    EXPECT_NEAR(errors[1], 0, 0.01 * largest);
    EXPECT_NEAR(errors[0] / errors[1], 4, 0.6);
}

/* Against central differences of the closed form. */
static void derivatives_approach_the_closed_form(void **state) {
    enum { VIEWS = 12, ROWS = 5, COLUMNS = 24, PIXELS = VIEWS * ROWS * COLUMNS };
    stream s = {{6}};
    double vectors[VIEWS * 12], shifted[2][VIEWS * 12];
    const rf_scene scene = {.grid = cube(80, 0.8),
                            .geometry = random_views(&s, 1.1, VIEWS, ROWS, COLUMNS, vectors),
                            .quadratic_slices = true};
    float *volume = sample_blobs(&scene.grid), images[PIXELS], derivatives[2][PIXELS];
    const rf_fourier_images outputs = {
        .values = images, .by_column = derivatives[0], .by_row = derivatives[1]};
    run_with_derivatives(*state, &scene, &scene, volume, outputs, RF_FORWARD);
    for (int axis = 0; axis < 2; axis++) {
        const double step = 1e-3;
        rf_geometry sides[2] = {scene.geometry, scene.geometry};
        for (int side = 0; side < 2; side++) {
            const double by = side ? step : -step;
            for (int i = 0; i < VIEWS; i++) {
                const rf_view view =
                    rf_view_shift(rf_view_at(&scene.geometry, i), axis ? 0 : by, axis ? by : 0);
                rf_view_store(&view, shifted[side], i);
            }
            sides[side].vectors = shifted[side];
        }
        double error = 0, size = 0;
        for (int i = 0; i < PIXELS; i++) {
            const double truth =
                (blob_integral(&sides[1], IDENTITY, i) - blob_integral(&sides[0], IDENTITY, i)) / (2 * step);
            error = fmax(error, fabs(derivatives[axis][i] - truth));
            size = fmax(size, fabs(truth));
        }
        EXPECT_NEAR(error, 0, 0.03 * size);
    }
    free(volume);
}

static double dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static void the_adjoint_is_exact(void **state) {
    stream s = {{4}};
    for (int trial = 0; trial < 40; trial++) {
        double vectors[MAX_VIEWS * 12];
        rf_scene scene = random_scene(&s, 1 + trial % 5, 1 + trial % 7, vectors);
        scene.quadratic_slices = trial % 2;
        const int64_t voxels = rf_scene_voxels(&scene), pixels = rf_geometry_pixels(&scene.geometry);
        float *x = random_floats(&s, voxels), *y = random_floats(&s, pixels);
        float *projected = random_floats(&s, pixels), *backprojected = random_floats(&s, voxels);
        run(*state, &scene, &scene, x, projected, RF_FORWARD);
        run(*state, &scene, &scene, backprojected, y, RF_ADJOINT);
        const double size =
            sqrt(dot(projected, projected, pixels) + dot(backprojected, backprojected, voxels));
        EXPECT_NEAR(dot(projected, y, pixels), dot(x, backprojected, voxels), 2e-5 * size);
        free(x), free(y), free(projected), free(backprojected);
    }
}

static void compare_part(const rf_context *whole_on, const rf_context *part_on, const rf_scene *whole,
                         stream *s, rf_operations direction) {
    const rf_geometry *g = &whole->geometry;
    rf_range rows = {.first = (int64_t)between(s, 0, 8), .count = 3}, slices = rows;
    if (direction == RF_ADJOINT)
        rows = rf_rows_reaching(&whole->grid, g, &RF_AT_REST, whole->quadratic_slices, slices);
    else
        slices = rf_slices_reached(&whole->grid, g, &RF_AT_REST, whole->quadratic_slices, rows);
    const rf_scene part = rf_scene_band(*whole, rows, slices);
    const int64_t band_pixels = part.geometry.rows * g->columns, view_pixels = g->rows * g->columns;
    const size_t slab_bytes = (size_t)rf_scene_voxels(&part) * sizeof(float);
    const size_t band_bytes = (size_t)band_pixels * sizeof(float);
    float *volume = random_floats(s, rf_scene_voxels(whole)),
          *images = random_floats(s, g->views * view_pixels);
    const float *slab_in_whole = volume + part.slab.first * whole->grid.shape[1] * whole->grid.shape[2];
    const float *band_in_whole = images + part.first_row * g->columns;
    float *slab = memcpy(zeros(1, slab_bytes), slab_in_whole, slab_bytes),
          *band = zeros(g->views, band_bytes);
    for (int64_t view = 0; view < g->views; view++)
        memcpy(band + view * band_pixels, band_in_whole + view * view_pixels, band_bytes);
    run(whole_on, whole, whole, volume, images, direction);
    run(part_on, whole, &part, slab, band, direction);
    assert_memory_equal(slab, slab_in_whole, slab_bytes);
    for (int64_t view = 0; view < g->views; view++)
        assert_memory_equal(band + view * band_pixels, band_in_whole + view * view_pixels, band_bytes);
    free(volume), free(images), free(slab), free(band);
}

static void parts_on_one_lane_give_the_bits_of_the_whole(void **state) {
    stream s = {{5}};
    rf_context *scalar;
    EXPECT_OK(rf_context_create("scalar", 1, &scalar, &error));
    for (int trial = 0; trial < 60; trial++) {
        double vectors[MAX_VIEWS * 12];
        rf_scene scene = random_scene(&s, 11, 11, vectors);
        scene.quadratic_slices = trial % 2;
        compare_part(*state, scalar, &scene, &s, RF_FORWARD);
        compare_part(*state, scalar, &scene, &s, RF_ADJOINT);
    }
    rf_context_destroy(scalar);
}

static void other_scans_are_left_to_the_rays(void **state) {
    (void)state;
    double vectors[12];
    rf_grid grid = cube(64, 1);
    rf_geometry geometry = circle(RF_CONE, 1, (double[]){20}, 1, 64, 64, vectors);
    assert_false(rf_fourier_applies(&grid, &geometry));
    geometry = circle(RF_PARALLEL, 1, (double[]){20}, 1, 64, 64, vectors);
    assert_true(rf_fourier_applies(&grid, &geometry));
    for (int i = 2; i < 12; i += 6) { /* tilts the rays, and then the rows */
        vectors[i] = i == 2 ? 1e-3 : 0.2;
        assert_false(rf_fourier_applies(&grid, &geometry));
        vectors[i] = 0;
    }
    grid.affine[3] = 1e4;
    assert_false(rf_fourier_applies(&grid, &geometry));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(transforms_match_a_direct_dft),
                                       cmocka_unit_test(projections_match_a_direct_sum),
                                       cmocka_unit_test(projections_approach_the_closed_form),
                                       cmocka_unit_test(derivatives_approach_the_closed_form),
                                       cmocka_unit_test(the_adjoint_is_exact),
                                       cmocka_unit_test(parts_on_one_lane_give_the_bits_of_the_whole),
                                       cmocka_unit_test(other_scans_are_left_to_the_rays)};
    return cmocka_run_group_tests(tests, open_context, close_context);
}
