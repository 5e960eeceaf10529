#include "fit/bodies/projection.h"

#include "base/fpmode.h"
#include "mesh/raster.h"
#include "ops/operator.h"

#include <stdlib.h>

struct rf_body_projector {
    const rf_context *context;
    rf_body_model models[RF_MAX_BODIES];
    void *host_memory, *backend_memory;
    rf_projected_vertex *vertices;
    rf_ray_moments *rays;
    float *image;
    /* In the back end's memory. */
    void *work;
    float *projected;
};

/* Mending adds a vertex for each hole, so there are at most twice as many. */
static rf_footprint lay_out(rf_body_projector *p, const rf_body *bodies, int count,
                            const rf_geometry *geometry) {
    rf_arena host = {.base = p->host_memory}, arena = {.base = p->backend_memory};
    const int64_t pixels = geometry->rows * geometry->columns;
    int64_t vertices = 0, work_bytes = 0;
    for (const rf_body *body = bodies; body < bodies + count; body++) {
        const rf_scene scene = {
            .grid = body->grid, .geometry = rf_geometry_part(*geometry, 0, 1), .never_aligned = true};
        if (rf_array_given(&body->vertices))
            vertices = rf_max(vertices, 2 * body->vertices.shape[0]);
        else
            work_bytes = rf_max(work_bytes, rf_operator_bytes(p->context, &scene, RF_FORWARD));
    }
    p->vertices = rf_arena_take(&host, vertices, sizeof *p->vertices);
    p->rays = rf_arena_take(&host, vertices ? pixels : 0, sizeof *p->rays);
    p->image = rf_arena_take(&host, pixels, sizeof *p->image);
    p->work = rf_arena_take(&arena, work_bytes, 1);
    p->projected = rf_arena_take(&arena, pixels, sizeof *p->projected);
    return (rf_footprint){.host = host.used, .backend = arena.used};
}

rf_footprint rf_body_projector_bytes(const rf_context *context, const rf_body *bodies, int count,
                                     const rf_geometry *geometry) {
    rf_footprint bytes = lay_out(&(rf_body_projector){.context = context}, bodies, count, geometry);
    for (int b = 0; b < count; b++) {
        const rf_footprint model = rf_body_model_bytes(&bodies[b]);
        bytes.host = rf_size_add(bytes.host, model.host);
        bytes.backend = rf_size_add(bytes.backend, context->device ? model.backend : 0);
    }
    return bytes;
}

rf_status rf_body_projector_create(const rf_context *context, const rf_body *bodies, int count,
                                   const rf_geometry *geometry, rf_body_projector **projector,
                                   rf_error *error) {
    rf_body_projector *p = *projector = rf_alloc_zero(1, sizeof *p);
    if (!p)
        return RF_OUT_OF_MEMORY(error, "the bodies");
    p->context = context;
    RF_TRY(rf_body_models_create(context, bodies, count, geometry, p->models, error));
    for (int b = 0; b < count; b++)
        RF_TRY(rf_body_model_add_levels(&p->models[b], 0, 0, 0, error));
    const rf_footprint bytes = lay_out(p, bodies, count, geometry);
    p->host_memory = rf_alloc(bytes.host, 1);
    p->backend_memory = rf_backend_alloc(context, bytes.backend);
    if (!p->host_memory || !p->backend_memory)
        return rf_context_finish(context, RF_OUT_OF_MEMORY(error, "the bodies' images"), error);
    (void)lay_out(p, bodies, count, geometry);
    return RF_OK;
}

void rf_body_projector_destroy(rf_body_projector *p) {
    if (!p)
        return;
    for (int b = 0; b < RF_MAX_BODIES; b++)
        rf_body_model_destroy(&p->models[b]);
    if (p->backend_memory)
        rf_backend_free(p->context, p->backend_memory);
    free(p->host_memory);
    free(p);
}

const rf_body_model *rf_body_projector_model(const rf_body_projector *p, int body) {
    return &p->models[body];
}

/* This and the next fill the projector's image, or return false. */
static bool project_mesh(const rf_body_projector *p, const rf_mesh *mesh, rf_se3 placement,
                         const rf_view *view) {
    rf_mesh_image image = {.mesh = mesh, .vertices = p->vertices};
    if (!rf_mesh_image_project(&image, view, placement))
        return false;
    const rf_ray_lattice lattice = {
        .first = {.column = -0.5 * (double)(view->columns - 1), .row = -0.5 * (double)(view->rows - 1)},
        .rays_a_pixel = 1,
        .rows = view->rows,
        .columns = view->columns};
    rf_mesh_image_rasterise(&image, lattice, p->rays);
    for (int64_t row = 0, i = 0; row < view->rows; row++)
        for (int64_t column = 0; column < view->columns; column++, i++) {
            p->image[i] = 0;
            if (p->rays[i].length > 0)
                p->image[i] = (float)(p->rays[i].length *
                                      v3_norm(rf_depth_step(view, lattice.first.column + (double)column,
                                                            lattice.first.row + (double)row)));
        }
    return true;
}

static bool project_volume(const rf_body_projector *p, const rf_body_level *level, rf_se3 placement,
                           const rf_view *view) {
    const int64_t pixels = view->rows * view->columns;
    double vectors[RF_VIEW_NUMBERS];
    const rf_volume_view seen = rf_body_volume_view(level, placement, view, vectors);
    const rf_project_call call = {.scene = &seen.scene,
                                  .trial = seen.trial,
                                  .images = rf_array_dense(p->projected, RF_F32, 1, &pixels)};
    const rf_faults faults = rf_operator_forward(p->context, p->work, &call);
    rf_backend_copy(p->context, p->image, p->projected, pixels * (int64_t)sizeof(float));
    return faults.count == 0;
}

rf_status rf_body_projector_add(const rf_body_projector *p, int body, const double *pose, double factor,
                                const rf_view *view, float *image, rf_error *error) {
    const rf_body_model *model = &p->models[body];
    const rf_se3 placement = rf_placement_from_pose(pose, model->centre);
    if (model->is_mesh && !project_mesh(p, &model->whole.mesh, placement, view))
        return RF_REFUSE(
            error, "bodies[%d]: a part of the mesh is not in front of the source; check its pose and units",
            body);
    if (!model->is_mesh && !project_volume(p, &model->levels[0], placement, view))
        return RF_FAIL(error, RF_BAD_RESULT,
                       "bodies[%d]: its line integrals are not finite, as its values are huge", body);
    for (int64_t i = 0; i < view->rows * view->columns; i++)
        image[i] += (float)(factor * p->image[i]);
    return rf_context_finish(p->context, RF_OK, error);
}

static rf_status project_all(const rf_body_projector *p, int count, const rf_geometry *geometry,
                             const rf_array *images, rf_error *error) {
    const int64_t shape[3] = {geometry->views, geometry->rows, geometry->columns};
    const rf_array like = rf_array_dense(NULL, RF_F32, 3, shape);
    RF_TRY(rf_array_check(images, "the image array", RF_TYPES(RF_F32), RF_OUTPUT, &like, error));
    if (!rf_array_is_dense(images))
        return RF_REFUSE(error, "the image array must be dense, in C order");
    for (int b = 0; b < count; b++)
        if (!(rf_body_attenuation(p->models[b].given) > 0))
            return RF_REFUSE(error, "bodies[%d]: a mesh needs its attenuation to be projected", b);
    memset(images->data, 0, (size_t)rf_array_count(images) * sizeof(float));
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view view = rf_view_at(geometry, i);
        for (int b = 0; b < count; b++) {
            const rf_body *body = p->models[b].given;
            RF_TRY(rf_body_projector_add(p, b, body->pose, rf_body_attenuation(body), &view,
                                         (float *)images->data + i * view.rows * view.columns, error));
        }
    }
    return RF_OK;
}

rf_status rf_project_bodies(rf_context *context, const rf_body *bodies, int count,
                            const rf_geometry *geometry, const rf_array *images, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    rf_body_projector *projector;
    rf_status status = rf_body_projector_create(context, bodies, count, geometry, &projector, error);
    if (status == RF_OK)
        status = project_all(projector, count, geometry, images, error);
    rf_body_projector_destroy(projector);
    rf_fp_leave(&mode);
    return status;
}
