#include "ops/physics.h"

#include "base/alloc.h"
#include "geometry/view.h"
#include "model/gaussian.h"
#include "model/scatter_kernel.h"

rf_physics rf_plain_physics(void) {
    static const double one_energy[] = {
        [RF_SPECTRUM_SHARE] = 1, [RF_SPECTRUM_GAIN] = 1, [RF_SPECTRUM_RATIOS] = 1};
    return (rf_physics){.materials = {.count = 1, .attenuation = {1}},
                        .spectrum = rf_spectrum_of(one_energy, 1, 1),
                        .rays = 1};
}

rf_physics rf_physics_bin(rf_physics physics, int64_t rows_a_bin, int64_t columns_a_bin) {
    physics.blur.rows /= (double)rows_a_bin;
    physics.blur.columns /= (double)columns_a_bin;
    physics.scatter.rows /= (double)rows_a_bin;
    physics.scatter.columns /= (double)columns_a_bin;
    return physics;
}

rf_scene rf_scene_of_ray(rf_scene scene, const rf_physics *physics, int ray, double *vectors) {
    const int side = physics->rays;
    if (side == 1)
        return scene;
    const int row = ray / side, column = ray % side;
    for (int64_t i = 0; i < scene.geometry.views; i++) {
        const rf_view view = rf_view_shift(rf_view_at(&scene.geometry, i), (column + 0.5) / side - 0.5,
                                           (row + 0.5) / side - 0.5);
        rf_view_store(&view, vectors, i);
    }
    scene.geometry.vectors = vectors;
    /* Otherwise the choice of projector could depend on which views share a call. */
    scene.never_aligned = true;
    return scene;
}

/* The tables. */

/* Of the whole Gaussian. Coarse rows that are this close alias 5e-9 of it. */
static const double COARSE_STRIDE_IN_SIGMAS = 0.5;

enum { BLUR_ROWS, BLUR_COLUMNS, SCATTER_ROWS, SCATTER_COLUMNS, SCATTER_COARSE_ROWS, GAUSSIANS };

/* The spectrum comes first, and then the weights of each Gaussian. */
typedef struct table_layout {
    int64_t spectrum_doubles, doubles;
    struct gaussian {
        double sigma;
        int64_t first;
    } gaussians[GAUSSIANS];
} table_layout;

static table_layout layout_of(const rf_physics *physics) {
    const double sigmas[GAUSSIANS] = {[BLUR_ROWS] = physics->blur.rows,
                                      [BLUR_COLUMNS] = physics->blur.columns,
                                      [SCATTER_ROWS] = physics->scatter.rows,
                                      [SCATTER_COLUMNS] = physics->scatter.columns,
                                      [SCATTER_COARSE_ROWS] = physics->scatter.rows * sqrt(0.5)};
    table_layout layout = {.spectrum_doubles =
                               physics->spectrum.energies * rf_spectrum_columns(physics->spectrum.materials)};
    layout.doubles = layout.spectrum_doubles;
    for (int i = 0; i < GAUSSIANS; i++) {
        layout.gaussians[i] = (struct gaussian){.sigma = sigmas[i], .first = layout.doubles};
        layout.doubles += rf_gaussian_halo(sigmas[i]) + 1;
    }
    return layout;
}

int64_t rf_physics_model_bytes(const rf_physics *physics) {
    return layout_of(physics).doubles * (int64_t)sizeof(double);
}

static rf_taps taps_of(const double *tables, struct gaussian gaussian) {
    return (rf_taps){.halo = rf_gaussian_halo(gaussian.sigma), .weights = tables + gaussian.first};
}

rf_status rf_physics_model_create(const rf_context *context, const rf_physics *physics,
                                  rf_physics_model *model, rf_error *error) {
    *model = (rf_physics_model){.context = context, .physics = *physics};
    const table_layout layout = layout_of(physics);
    const struct gaussian *gaussians = layout.gaussians;
    double *tables = rf_alloc(layout.doubles, sizeof *tables);
    if (tables) {
        memcpy(tables, physics->spectrum.table, (size_t)layout.spectrum_doubles * sizeof *tables);
        for (int i = 0; i < GAUSSIANS; i++)
            rf_gaussian_weights(gaussians[i].sigma, tables + gaussians[i].first);
    }
    tables = rf_backend_adopt(context, tables, layout.doubles * (int64_t)sizeof *tables);
    if (!tables)
        return rf_context_finish(context, RF_OUT_OF_MEMORY(error, "the tables of the physics"), error);
    model->tables = tables;
    model->physics.spectrum.table = tables;
    model->blur = (rf_separable_kernel){.across_rows = taps_of(tables, gaussians[BLUR_ROWS]),
                                        .along_rows = taps_of(tables, gaussians[BLUR_COLUMNS]),
                                        .border = RF_MIRRORED_BORDER};
    const rf_coarse_rows coarse = {.taps = taps_of(tables, gaussians[SCATTER_COARSE_ROWS]),
                                   .stride = (int64_t)(COARSE_STRIDE_IN_SIGMAS * physics->scatter.rows)};
    model->scatter = (rf_separable_kernel){.across_rows = taps_of(tables, gaussians[SCATTER_ROWS]),
                                           .along_rows = taps_of(tables, gaussians[SCATTER_COLUMNS]),
                                           .coarse = coarse,
                                           .border = RF_ZERO_BORDER};
    return RF_OK;
}

void rf_physics_model_destroy(rf_physics_model *model) {
    if (model->tables)
        rf_backend_free(model->context, model->tables);
    model->tables = NULL;
}

/* The stages. */

/* Two coarse images share the first scratch array. */
static bool has_room_for_coarse_rows(const rf_separable_kernel *kernel, int64_t rows) {
    return kernel->coarse.stride > 0 && 2 * rf_coarse_row_count(kernel->coarse, rows) <= rows;
}

static void convolve_on_coarse_rows(const rf_context *context, const rf_separable_kernel *kernel,
                                    const double *from, rf_stage_images to) {
    const int64_t coarse_rows = rf_coarse_row_count(kernel->coarse, to.rows);
    double *coarse = to.scratch[0];
    double *convolved = coarse + to.views * coarse_rows * to.columns;
    rf_coarse_arguments across = {
        .from = from, .to = coarse, .rows = to.rows, .columns = to.columns, .coarse = kernel->coarse};
    rf_map_run(context, RF_MAP_to_coarse_rows, &across, to.views, coarse_rows, to.columns);
    const rf_convolution_arguments along = {.from = coarse,
                                            .to = convolved,
                                            .rows = coarse_rows,
                                            .columns = to.columns,
                                            .taps = kernel->along_rows,
                                            .border = kernel->border};
    rf_map_run(context, RF_MAP_convolve, &along, to.views, coarse_rows, to.columns);
    across.from = convolved;
    across.to = to.values;
    rf_map_run(context, RF_MAP_from_coarse_rows, &across, to.views, to.rows, to.columns);
}

void rf_physics_convolve(const rf_physics_model *model, const rf_separable_kernel *kernel, const double *from,
                         rf_stage_images to) {
    if (has_room_for_coarse_rows(kernel, to.rows)) {
        convolve_on_coarse_rows(model->context, kernel, from, to);
        return;
    }
    rf_convolution_arguments arguments = {.from = from,
                                          .to = to.scratch[0],
                                          .rows = to.rows,
                                          .columns = to.columns,
                                          .taps = kernel->along_rows,
                                          .border = kernel->border};
    rf_map_run(model->context, RF_MAP_convolve, &arguments, to.views, to.rows, to.columns);
    arguments.from = to.scratch[0];
    arguments.to = to.values;
    arguments.taps = kernel->across_rows;
    arguments.across_rows = true;
    rf_map_run(model->context, RF_MAP_convolve, &arguments, to.views, to.rows, to.columns);
}

void rf_physics_blur(const rf_physics_model *model, rf_stage_images images) {
    rf_physics_convolve(model, &model->blur, images.values, images);
}

/* The second scratch array holds what the kernel spreads. */
static void scatter_step(const rf_physics_model *model, rf_scatter_step step, const double *primary,
                         rf_stage_images images) {
    const rf_scatter_arguments arguments = {.step = step,
                                            .amplitude = model->physics.scatter_amplitude,
                                            .primary = primary,
                                            .images = images.values,
                                            .spread = images.scratch[1]};
    rf_map_run(model->context, RF_MAP_scatter, &arguments, images.views, images.rows, images.columns);
}

static void spread(const rf_physics_model *model, const double *from, rf_stage_images images) {
    images.values = images.scratch[1];
    rf_physics_convolve(model, &model->scatter, from, images);
}

void rf_physics_scatter(const rf_physics_model *model, rf_stage_images signal) {
    scatter_step(model, RF_SCATTER_SOURCE, signal.values, signal);
    spread(model, signal.scratch[1], signal);
    scatter_step(model, RF_SCATTER_ADD, signal.values, signal);
}

void rf_physics_scatter_derivative(const rf_physics_model *model, const double *primary,
                                   rf_stage_images change) {
    scatter_step(model, RF_SCATTER_SOURCE_CHANGE, primary, change);
    spread(model, change.scratch[1], change);
    scatter_step(model, RF_SCATTER_ADD, primary, change);
}

void rf_physics_scatter_adjoint(const rf_physics_model *model, const double *primary, rf_stage_images seed) {
    spread(model, seed.values, seed);
    scatter_step(model, RF_SCATTER_ADD_THROUGH_SOURCE, primary, seed);
}
