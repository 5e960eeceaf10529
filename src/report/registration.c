/* The figures of the task `register`: the observed and the predicted images, their residuals, and the pose.
 */
#include "fit/register/matching.h"
#include "ops/projector.h"
#include "ops/render.h"
#include "parallel/split.h"
#include "report/figures.h"
#include "report/image_residuals.h"
#include "report/view_models.h"

/* The observed image, the predicted one, that of the start pose, and the residuals. */
enum { PICTURES = 4, MATRIX_NUMBERS = 16 };
/* In voxels: about the margin of the window that a fit with a gain or an offset compares. */
static const double WINDOW_MARGIN = 3;

typedef struct drawing {
    rf_register_figure_inputs inputs;
    const double *poses; /* one for each frame */
    rf_compared_images images;
    float *at_start;  /* the projection at the start pose */
    float *at_fit;    /* and at the fitted pose, where a prediction may hold scatter too; otherwise NULL */
    bool is_windowed; /* in some view, only the pixels around the volume's shadow were compared */
} drawing;

/* In mm, along x, y and z. */
static v3 voxel_size(const rf_grid *grid) {
    const m3 axes = m3_transpose(m3_set(grid->affine, 4));
    return (v3){v3_norm(axes.row[0]), v3_norm(axes.row[1]), v3_norm(axes.row[2])};
}

static bool compares_gradients(const drawing *figure) {
    return figure->inputs.images->observations.loss == RF_GRADIENT_NCC;
}

/* `view` counts within the sample. */
static const double *pose_of_view(const drawing *figure, int64_t view) {
    if (figure->inputs.frames == 1)
        return figure->poses;
    const int64_t image = rf_picked(figure->images.sample.views, view);
    return figure->poses + MATRIX_NUMBERS * (image / figure->inputs.frame_step % figure->inputs.frames);
}

static rf_status render_view(const drawing *figure, const rf_physics_model *model, const rf_scene *whole,
                             const rf_material_volumes *volumes, int64_t view, rf_error *error) {
    const rf_scene scene = rf_scene_of_views(*whole, (rf_range){.first = view, .count = 1});
    rf_se3 placement;
    RF_TRY(rf_placement_read(&scene.grid, pose_of_view(figure, view), &placement, error));
    const rf_rigid_transform transform = rf_rigid_transform_of(placement);
    const int64_t pixels = rf_geometry_pixels(&scene.geometry);
    const rf_render_call call = {
        .scene = &scene,
        .volumes = volumes,
        .trial = {.pose = transform, .anchor = transform},
        .images = rf_array_dense(figure->images.predicted + view * pixels, RF_F32, 1, &pixels)};
    int64_t bad_view; /* a fault shows as a masked pixel */
    return rf_render(model, &call, &bad_view, error);
}

/* The fitted poses through the job's physics, as if the sample's pixels were the detector's. */
static rf_status render_poses(const rf_page *page, const drawing *figure) {
    const rf_sampled_pixels *sample = &figure->images.sample;
    const rf_volume_input *volume = figure->inputs.volume;
    const rf_scene scene = {
        .grid = volume->file.grid, .geometry = sample->geometry, .volume = volume->voxels};
    const rf_physics physics =
        rf_physics_bin(*figure->inputs.physics, sample->rows.step, sample->columns.step);
    const rf_context host = rf_context_on_host(page->context);
    rf_error *error = page->scope->error;
    rf_physics_model model = {0};
    rf_material_volumes volumes = {0};
    rf_status status = rf_physics_model_create(&host, &physics, &model, error);
    if (status == RF_OK)
        status = rf_material_volumes_create(&model, &scene, RF_KEEP_VOLUME, &volumes, error);
    for (int64_t view = 0; status == RF_OK && view < sample->views.count; view++)
        status = render_view(figure, &model, &scene, &volumes, view, error);
    rf_material_volumes_destroy(&volumes);
    rf_physics_model_destroy(&model);
    return status;
}

static void project_both_poses(rf_page *page, const drawing *figure) {
    const rf_sampled_pixels *sample = &figure->images.sample;
    const rf_grid *grid = &figure->inputs.volume->file.grid;
    const float *voxels = figure->inputs.volume->voxels.data;
    const rf_range all = {.first = 0, .count = sample->views.count};
    rf_sample_project(page, sample, all, grid, voxels, figure->inputs.start->matrix, figure->at_start);
    if (figure->inputs.physics && page->status == RF_OK) {
        page->status = render_poses(page, figure);
        return;
    }
    const int64_t views_per_call = figure->inputs.frames > 1 ? 1 : all.count;
    for (int64_t view = 0; view < all.count; view += views_per_call)
        rf_sample_project(page, sample, (rf_range){.first = view, .count = views_per_call}, grid, voxels,
                          pose_of_view(figure, view), figure->images.predicted);
}

/* A gain and an offset were fitted in the window, and say nothing of what lies outside it. */
static void mask_outside_window(rf_page *page, drawing *figure, int64_t view) {
    const rf_sampled_pixels *sample = &figure->images.sample;
    const rf_grid *grid = &figure->inputs.volume->file.grid;
    rf_se3 placement;
    if (!rf_page_ok(page,
                    rf_placement_read(grid, pose_of_view(figure, view), &placement, page->scope->error)))
        return;
    const v3 voxel = voxel_size(grid);
    const rf_region region =
        rf_region_around(grid, &placement, 1, WINDOW_MARGIN * (voxel.x + voxel.y + voxel.z) / 3);
    const rf_window window = rf_window_of(&region, &sample->geometry, view);
    float *residuals = figure->images.residuals + view * rf_sample_view_pixels(sample);
    for (int64_t row = 0; row < sample->rows.count; row++)
        for (int64_t column = 0; column < sample->columns.count; column++) {
            const bool inside = row >= window.top && row < window.top + window.rows &&
                                column >= window.left && column < window.left + window.columns;
            if (inside)
                continue;
            residuals[row * sample->columns.count + column] = NAN;
            figure->is_windowed = true;
        }
}

static void compare(rf_page *page, drawing *figure) {
    if (figure->at_fit)
        memcpy(figure->at_fit, figure->images.predicted, (size_t)figure->images.sample.count * sizeof(float));
    if (rf_result_find(page->result, "/nuisance/scale", NULL)) {
        figure->is_windowed = rf_compare_with_models(page, &figure->images, figure->inputs.geometry->views);
        return;
    }
    if (!rf_result_find(page->result, "/nuisance/gain", NULL)) {
        rf_compare_images(&figure->images, NULL, NULL);
        return;
    }
    const double *gains = rf_page_require(page, "/nuisance/gain", figure->inputs.geometry->views);
    const double *offsets = rf_page_require(page, "/nuisance/offset", figure->inputs.geometry->views);
    if (!gains || !offsets)
        return;
    rf_compare_images(&figure->images, gains, offsets);
    for (int64_t view = 0; view < figure->images.sample.views.count; view++)
        mask_outside_window(page, figure, view);
}

/* Where there is a window, it alone sets the range. A collimator's shadow elsewhere would leave a small bone,
   and so its edges, too few grey levels. */
static rf_picture observed_picture(const drawing *figure) {
    const rf_compared_images *images = &figure->images;
    rf_picture picture = rf_sample_picture(&images->sample, "observed", images->observed);
    if (figure->is_windowed) {
        picture.low = INFINITY;
        picture.high = -INFINITY;
        for (int64_t i = 0; i < images->sample.count; i++)
            if (!isnan(images->residuals[i])) {
                picture.low = vd_min(picture.low, images->observed[i]);
                picture.high = vd_max(picture.high, images->observed[i]);
            }
    }
    if (!(picture.high > picture.low))
        rf_picture_choose_range(&picture);
    return picture;
}

/* Afterwards the residuals are those that the loss is made of. */
static void add_views(rf_page *page, const drawing *figure) {
    const rf_compared_images *images = &figure->images;
    const rf_picture observed = observed_picture(figure);
    rf_picture predicted = rf_sample_picture(&images->sample, "predicted", images->predicted);
    predicted.low = observed.low;
    predicted.high = observed.high;
    RF_HTML(page, "<section><h2>Views</h2>\n<p>");
    if (figure->at_fit)
        RF_HTML(page, "The images, with absorption bright, and the predictions with their fitted response "
                      "and scatter. ");
    else
        RF_HTML(page, "Line integrals, and what is left between them. ");
    RF_HTML(page, "Red is where more is absorbed than was predicted. ");
    if (compares_gradients(figure))
        RF_HTML(page, "This fit compares gradients, so a smooth residual does no harm.");
    else
        RF_HTML(page, "A good fit leaves only noise.");
    if (figure->is_windowed)
        RF_HTML(page, " Only a window around the volume's shadow was compared.");
    RF_HTML(page, "</p>\n<figure data-kind=\"views\">\n");
    rf_page_picture(page, observed);
    rf_page_picture(page, predicted);
    rf_page_residual_picture(page, images, rf_sample_picture(&images->sample, "residual", images->residuals));
    if (compares_gradients(figure)) {
        rf_compare_gradients(images, rf_compensates_scatter(figure->inputs.matching));
        rf_page_residual_picture(page, images,
                                 rf_sample_picture(&images->sample, "gradient residual", images->residuals));
    }
    RF_HTML(page, "</figure></section>\n");
}

static void add_overlay(rf_page *page, const drawing *figure) {
    RF_HTML(
        page,
        "<section><h2>Before and after</h2>\n<p>The volume's edges on the observed image: at the start "
        "pose left of the line, and at the fitted pose right of it.</p>\n<figure data-kind=\"overlay\">\n");
    rf_page_picture(page, rf_sample_picture(&figure->images.sample, "start", figure->at_start));
    if (figure->at_fit)
        rf_page_picture(page, rf_sample_picture(&figure->images.sample, "fitted", figure->at_fit));
    RF_HTML(page, "</figure></section>\n");
}

void rf_draw_registration(rf_page *page, rf_register_figure_inputs inputs) {
    drawing figure = {.inputs = inputs, .images = {.input = inputs.images}};
    figure.poses = rf_page_require(page, inputs.frames > 1 ? "/poses/matrix" : "/pose/matrix",
                                   MATRIX_NUMBERS * inputs.frames);
    const bool has_curves = rf_result_has_response(page, inputs.geometry->views);
    const int pictures = compares_gradients(&figure) || has_curves ? PICTURES + 1 : PICTURES;
    if (!figure.poses || !rf_sample_views(page, inputs.geometry, pictures, &figure.images.sample))
        return;
    figure.at_start = rf_page_alloc(page, figure.images.sample.count, sizeof(float));
    if (has_curves)
        figure.at_fit = rf_page_alloc(page, figure.images.sample.count, sizeof(float));
    if (!rf_compared_images_allocate(page, &figure.images))
        return;
    project_both_poses(page, &figure);
    if (page->status == RF_OK)
        compare(page, &figure);
    if (page->status != RF_OK)
        return;
    add_views(page, &figure);
    add_overlay(page, &figure);
    rf_page_pose(page, (rf_posed_thing){.centre = inputs.start->centre,
                                        .radius = rf_half_mean_side(&inputs.volume->file.grid),
                                        .unit = "mm",
                                        .max_frames = RF_MAX_CHART_POINTS});
    rf_page_history(page);
    rf_page_image_residuals(page, &figure.images);
}
