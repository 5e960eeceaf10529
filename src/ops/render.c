#include "ops/render.h"

#include "base/alloc.h"
#include "geometry/view.h"
#include "model/recording.h"
#include "ops/operator.h"

#include <stdlib.h>

typedef struct render_work {
    /* In the back end's memory. */
    void *projector;
    float *depths;
    rf_stage_images signal;
    double *excess_variance, *partial_sums;
    /* On the host. */
    double *vectors, *bad_pixels;
    rf_status source_status;
} render_work;

static void lay_out(render_work *work, const rf_context *context, const rf_physics *physics,
                    const rf_scene *scene, rf_arena *host, rf_arena *arena) {
    const rf_geometry *g = &scene->geometry;
    const int64_t pixels = rf_geometry_pixels(g);
    const int64_t shape[3] = {g->views, g->rows, g->columns};
    *work = (render_work){.signal = {.views = g->views, .rows = g->rows, .columns = g->columns}};
    work->projector = rf_arena_take(arena, rf_operator_bytes(context, scene, RF_FORWARD), 1);
    work->depths = rf_arena_take(arena, rf_size_mul(pixels, physics->materials.count), sizeof(float));
    work->signal.values = rf_arena_take(arena, pixels, sizeof(double));
    for (int i = 0; i < rf_physics_scratch_images(physics); i++)
        work->signal.scratch[i] = rf_arena_take(arena, pixels, sizeof(double));
    if (physics->integrating)
        work->excess_variance = rf_arena_take(arena, pixels, sizeof(double));
    work->partial_sums =
        rf_arena_take(arena, rf_map_doubles(shape, rf_map_terms(RF_MAP_record)), sizeof(double));
    work->vectors = rf_arena_take(host, g->views, sizeof(double[RF_VIEW_NUMBERS]));
    work->bad_pixels = rf_arena_take(host, g->views, sizeof(double));
}

rf_footprint rf_render_bytes(const rf_context *context, const rf_physics *physics, const rf_scene *scene) {
    render_work work;
    rf_arena host = {0}, arena = {0};
    lay_out(&work, context, physics, scene, &host, &arena);
    return (rf_footprint){.host = host.used, .backend = arena.used};
}

/* Adds the signal of one ray in every pixel. Returns the first view that is not finite, or -1. */
static int64_t add_ray(const rf_physics_model *model, const rf_render_call *call, render_work *work,
                       int ray) {
    const rf_physics *physics = &model->physics;
    const rf_scene scene = rf_scene_of_ray(*call->scene, physics, ray, work->vectors);
    const rf_geometry *g = &scene.geometry;
    const int64_t pixels = rf_geometry_pixels(g);
    for (int m = 0; m < physics->materials.count; m++) {
        if (call->source.project) {
            work->source_status = call->source.project(call->source.user, g, m, work->depths + m * pixels);
            if (work->source_status != RF_OK)
                return 0;
            continue;
        }
        const rf_scene part = rf_scene_of_material(scene, call->volumes, m);
        rf_project_call projection = {.scene = &part,
                                      .trial = call->trial,
                                      .images =
                                          rf_array_dense(work->depths + m * pixels, RF_F32, 1, &pixels)};
        const rf_faults faults = rf_operator_forward(model->context, work->projector, &projection);
        if (faults.count)
            return faults.first / (g->rows * g->columns);
    }
    const rf_spectrum_arguments arguments = {.spectrum = physics->spectrum,
                                             .pixels = pixels,
                                             .depths = work->depths,
                                             .weight = rf_ray_weight(physics),
                                             .signal = work->signal.values,
                                             .excess_variance = work->excess_variance};
    rf_map_run(model->context, RF_MAP_spectrum, &arguments, g->views, g->rows, g->columns);
    return -1;
}

static void add_noise(const rf_physics_model *model, const rf_render_call *call, const render_work *work) {
    const rf_scene *scene = call->scene;
    const rf_geometry *g = &scene->geometry;
    const int64_t view_step = (scene->detector_rows ? scene->detector_rows : g->rows) * g->columns;
    const rf_noise_arguments arguments = {.signal = work->signal.values,
                                          .excess_variance = work->excess_variance,
                                          .mean_gain = model->physics.spectrum.mean_gain,
                                          .least_gain = model->physics.spectrum.least_gain,
                                          .photons = call->photons,
                                          .seed = call->seed,
                                          .first_index =
                                              call->first_view * view_step + scene->first_row * g->columns,
                                          .view_step = view_step,
                                          .columns = g->columns};
    rf_map_run(model->context, RF_MAP_photon_noise, &arguments, g->views, g->rows, g->columns);
}

/* Returns the first view with a bad pixel, or -1. */
static int64_t record(const rf_physics_model *model, const rf_render_call *call, const render_work *work) {
    const rf_geometry *g = &call->scene->geometry;
    const rf_record_arguments arguments = {
        .signal = work->signal.values, .as_depth = call->photons == 0, .images = call->images};
    const rf_map_call map = {.map = RF_MAP_record,
                             .arguments = &arguments,
                             .shape = {g->views, g->rows, g->columns},
                             .work = work->partial_sums,
                             .sums = work->bad_pixels};
    model->context->backend->map(model->context, &map);
    for (int64_t view = 0; view < g->views; view++)
        if (work->bad_pixels[view] > 0)
            return view;
    return -1;
}

static int64_t render(const rf_physics_model *model, const rf_render_call *call, render_work *work) {
    const rf_physics *physics = &model->physics;
    const int64_t signal_bytes = rf_geometry_pixels(&call->scene->geometry) * (int64_t)sizeof(double);
    rf_backend_zero(model->context, work->signal.values, signal_bytes);
    if (work->excess_variance)
        rf_backend_zero(model->context, work->excess_variance, signal_bytes);
    for (int ray = 0; ray < rf_rays_a_pixel(physics); ray++) {
        const int64_t bad_view = add_ray(model, call, work, ray);
        if (bad_view >= 0)
            return bad_view;
    }
    if (rf_physics_has_scatter(physics))
        rf_physics_scatter(model, work->signal);

    /* A counted photon lands whole in one pixel, so the counts stay independent however it strays. An
       integrating detector spreads each photon's light, and with it the noise. */
    if (rf_physics_has_blur(physics) && !physics->integrating)
        rf_physics_blur(model, work->signal);
    if (call->photons > 0)
        add_noise(model, call, work);
    if (rf_physics_has_blur(physics) && physics->integrating)
        rf_physics_blur(model, work->signal);
    return record(model, call, work);
}

rf_status rf_render(const rf_physics_model *model, const rf_render_call *call, int64_t *bad_view,
                    rf_error *error) {
    const rf_context *context = model->context;
    const rf_footprint bytes = rf_render_bytes(context, &model->physics, call->scene);
    rf_arena host = {.base = rf_alloc(bytes.host, 1)};
    rf_arena arena = {.base = rf_backend_alloc(context, bytes.backend)};
    *bad_view = -1;
    rf_status status = RF_OK;
    if (host.base && arena.base) {
        render_work work;
        lay_out(&work, context, &model->physics, call->scene, &host, &arena);
        *bad_view = render(model, call, &work);
        status = work.source_status;
    } else {
        status = RF_OUT_OF_MEMORY(error, "the images of the physics");
    }
    free(host.base);
    rf_backend_free(context, arena.base);
    return status;
}
