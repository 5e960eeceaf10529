#include "fit/bodies/body.h"

#include "geometry/field_of_view.h"
#include "numeric/eigen.h"
#include "numeric/exp_log.h"
#include "ops/projector.h"
#include "rayfit/pose.h"

#include <inttypes.h>

/* In mm. The bound keeps the fourth powers of lengths finite. */
static const double MAX_COORDINATE = 1e15;
/* In pixels of a level: the cell of a mesh's clusters, and the side up to which voxels are merged. */
static const double CLUSTER_CELL = 0.7, MAX_MERGED_VOXEL = 1.5;

/* The mean and the covariance of weighted points. */
typedef struct distribution {
    double weight;
    v3 sum;
    m3 squares;
} distribution;

static void add_point(distribution *d, double weight, v3 point) {
    d->weight += weight;
    d->sum = v3_fma(weight, point, d->sum);
    d->squares = m3_add_outer(d->squares, weight, point);
}

static void set_axes(rf_body_model *model, const distribution *d) {
    model->centroid = v3_scale(1 / d->weight, d->sum);
    const m3 scatter = m3_add_outer(d->squares, -d->weight, model->centroid);
    double matrix[3][3], variances[3], axes[3][3];
    for (int i = 0; i < 3; i++)
        v3_store(matrix[i], scatter.row[i]);
    rf_eigen_symmetric(3, matrix[0], variances, axes[0]);
    model->principal_axes = m3_set(axes[0], 3);
}

/* Meshes. */

static rf_status check_triples(const rf_array *array, const char *name, unsigned types, rf_error *error) {
    const rf_array like = rf_array_dense(NULL, RF_F32, 2, (const int64_t[]){array->shape[0], 3});
    RF_TRY(rf_array_check(array, name, types, RF_INPUT, &like, error));
    if (array->rank != 2 || array->shape[1] != 3 || array->shape[0] > 3 * (int64_t)RF_MAX_TRIANGLES)
        return RF_REFUSE(error, "%s must have 3 columns, and at most %d rows", name, 3 * RF_MAX_TRIANGLES);
    return RF_OK;
}

static rf_status copy_mesh(const rf_body *body, rf_heap *heap, rf_mesh *mesh, rf_error *error) {
    *mesh = (rf_mesh){.vertex_count = body->vertices.shape[0], .triangle_count = body->triangles.shape[0]};
    if (mesh->triangle_count > RF_MAX_TRIANGLES)
        return RF_REFUSE(error, "a mesh may have at most %d triangles", RF_MAX_TRIANGLES);
    mesh->vertices = rf_heap_take(heap, mesh->vertex_count, sizeof *mesh->vertices);
    mesh->triangles = rf_heap_take(heap, mesh->triangle_count, sizeof *mesh->triangles);
    if (heap->failed)
        return RF_OUT_OF_MEMORY(error, "a mesh");
    for (int64_t i = 0; i < mesh->vertex_count; i++) {
        double point[3];
        for (int axis = 0; axis < 3; axis++) {
            point[axis] = rf_array_value(&body->vertices, 3 * i + axis);
            if (!(fabs(point[axis]) <= MAX_COORDINATE))
                return RF_REFUSE(
                    error, "vertex %" PRId64 " has the coordinate %g, but it must be finite and within %g", i,
                    point[axis], MAX_COORDINATE);
        }
        mesh->vertices[i] = v3_set(point);
    }
    for (int64_t i = 0; i < 3 * mesh->triangle_count; i++) {
        const double vertex = rf_array_value(&body->triangles, i);
        if (vertex < 0 || vertex >= (double)mesh->vertex_count)
            return RF_REFUSE(error, "triangle %" PRId64 " has the vertex %.0f, but there are only %" PRId64,
                             i / 3, vertex, mesh->vertex_count);
        mesh->triangles[i / 3][i % 3] = (int32_t)vertex;
    }
    return RF_OK;
}

static void measure_mesh(rf_body_model *model) {
    const rf_mesh *mesh = &model->whole.mesh;
    for (v3 *vertex = mesh->vertices; vertex < mesh->vertices + mesh->vertex_count; vertex++) {
        *vertex = v3_sub(*vertex, model->centre);
        model->radius = vd_max(model->radius, v3_norm(*vertex));
    }
    distribution surface = {0};
    double volume = 0;
    for (int64_t t = 0; t < mesh->triangle_count; t++) {
        const double area = v3_norm(rf_triangle_normal(mesh, t));
        volume += rf_triangle_volume(mesh, t, v3_zero());
        /* The edges' midpoints integrate a quadratic over a triangle exactly. */
        for (int corner = 0; corner < 3; corner++) {
            const v3 a = mesh->vertices[mesh->triangles[t][corner]];
            const v3 b = mesh->vertices[mesh->triangles[t][(corner + 1) % 3]];
            add_point(&surface, area / 3, v3_scale(0.5, v3_add(a, b)));
        }
    }
    set_axes(model, &surface);
    model->typical_depth = 4 * fabs(volume) / surface.weight; /* Cauchy's mean chord */
}

static rf_status create_mesh(rf_body_model *model, const rf_body *body, rf_error *error) {
    rf_heap work = {0};
    rf_mesh mesh;
    rf_status status = copy_mesh(body, &work, &mesh, error);
    if (status == RF_OK)
        status = rf_mesh_mend(&mesh, &model->heap, &model->whole.mesh, &model->mending, error);
    if (status == RF_OK) {
        model->centre = rf_box_centre(rf_mesh_box(&mesh));
        measure_mesh(model);
    }
    rf_heap_free(&work);
    return status;
}

/* Volumes. */

static const char *row_of(const rf_array *volume, int64_t z, int64_t y) {
    return (const char *)volume->data + z * volume->strides[0] + y * volume->strides[1];
}

/* The ranges along z, y and x of the voxels that are not zero. Returns false if one is not finite. */
static bool find_extent(const rf_array *volume, rf_range extent[3]) {
    for (int64_t z = 0; z < volume->shape[0]; z++)
        for (int64_t y = 0; y < volume->shape[1]; y++)
            for (int64_t x = 0; x < volume->shape[2]; x++) {
                const double value = rf_load_value(row_of(volume, z, y) + x * volume->strides[2], RF_F32);
                if (!isfinite(value))
                    return false;
                const int64_t index[3] = {z, y, x};
                for (int axis = 0; value != 0 && axis < 3; axis++)
                    extent[axis] = rf_range_hull(extent[axis], (rf_range){.first = index[axis], .count = 1});
            }
    return true;
}

static v3 voxel_position(const rf_grid *grid, v3 index) {
    return v3_add(m3_apply(m3_set(grid->affine, 4), index),
                  (v3){grid->affine[3], grid->affine[7], grid->affine[11]});
}

static void place_grid(rf_body_level *level, v3 first_voxel, v3 body_centre) {
    rf_grid *grid = &level->scene.grid;
    grid->affine[3] = first_voxel.x;
    grid->affine[7] = first_voxel.y;
    grid->affine[11] = first_voxel.z;
    double centre[3];
    rf_grid_centre(grid, centre);
    level->offset = v3_sub(v3_set(centre), body_centre);
}

static void measure_volume(rf_body_model *model) {
    enum { SAMPLES_A_SIDE = 48 };
    const rf_grid *grid = &model->whole.scene.grid;
    const int64_t *shape = grid->shape;
    const float *values = model->whole.scene.volume.data;
    distribution matter = {0};
    double filled = 0, samples = 0;
    for (int64_t z = 0; z < shape[0]; z++)
        for (int64_t y = 0; y < shape[1]; y++)
            /* Rows start in different columns, so that no voxel's plane is passed over. */
            for (int64_t step = rf_ceil_div(shape[2], SAMPLES_A_SIDE), x = (y + z) % step; x < shape[2];
                 x += step) {
                const double value = fabsf(values[(z * shape[1] + y) * shape[2] + x]);
                samples++;
                if (value == 0)
                    continue;
                const v3 point =
                    v3_sub(voxel_position(grid, (v3){(double)x, (double)y, (double)z}), model->centre);
                add_point(&matter, value, point);
                model->radius = vd_max(model->radius, v3_norm(point));
                filled++;
            }
    model->voxel =
        vd_min(vd_min(rf_grid_spacing(grid, 0), rf_grid_spacing(grid, 1)), rf_grid_spacing(grid, 2));
    model->radius += model->voxel;
    if (filled == 0)
        add_point(&matter, 1, model->whole.offset);
    set_axes(model, &matter);
    /* Through a cube of the same size and mass. */
    const double voxels = vd_max(filled / samples * (double)rf_size_product(shape, 3), 1);
    const double side = rf_exp(rf_log(voxels * fabs(m3_determinant(m3_set(grid->affine, 4)))) / 3);
    model->typical_depth = filled > 0 ? side * matter.weight / filled : 1;
}

static rf_status create_volume(rf_body_model *model, const rf_body *body, rf_error *error) {
    rf_range extent[3] = {0};
    if (!find_extent(&body->volume, extent))
        return RF_REFUSE(error, "the volume holds NaN or infinity");
    if (!extent[0].count)
        return RF_REFUSE(error, "the volume holds nothing but zeros");
    double centre[3];
    rf_grid_centre(&body->grid, centre);
    model->centre = v3_set(centre);
    rf_scene *scene = &model->whole.scene;
    scene->grid = body->grid;
    scene->never_aligned = true;
    for (int axis = 0; axis < 3; axis++)
        scene->grid.shape[axis] = extent[axis].count;
    const v3 corner = {(double)extent[2].first, (double)extent[1].first, (double)extent[0].first};
    place_grid(&model->whole, voxel_position(&body->grid, corner), model->centre);
    float *values = rf_heap_take(&model->heap, rf_size_product(scene->grid.shape, 3), sizeof *values);
    if (!values)
        return RF_OUT_OF_MEMORY(error, "a body's volume");
    scene->volume = rf_array_dense(values, RF_F32, 3, scene->grid.shape);
    for (int64_t z = extent[0].first; z < rf_range_end(extent[0]); z++)
        for (int64_t y = extent[1].first; y < rf_range_end(extent[1]); y++)
            for (int64_t x = extent[2].first; x < rf_range_end(extent[2]); x++)
                memcpy(values++, row_of(&body->volume, z, y) + x * body->volume.strides[2], sizeof *values);
    measure_volume(model);
    return RF_OK;
}

/* Checks. */

static rf_status check_body(const rf_body *body, const rf_geometry *geometry, rf_error *error) {
    RF_TRY(RF_CHECK_SIZE(body, rf_body, error));
    if (rf_array_given(&body->vertices) == rf_array_given(&body->volume))
        return RF_REFUSE(error, "it needs either a mesh or a volume");
    if (body->pose)
        RF_TRY(rf_pose_check(body->pose, error));
    const double numbers[] = {body->attenuation, body->search_turn, body->search_shift};
    for (int i = 0; i < RF_COUNT(numbers); i++)
        if (!(numbers[i] >= 0 && numbers[i] <= MAX_COORDINATE))
            return RF_REFUSE(error, "an attenuation or a search range must be from 0 to %g, not %g",
                             MAX_COORDINATE, numbers[i]);
    if (rf_array_given(&body->volume)) {
        if (body->attenuation > 0)
            return RF_REFUSE(error, "a volume has its own attenuation");
        RF_TRY(rf_grid_check(&body->grid, error));
        return rf_volume_check(&body->grid, &body->volume, error);
    }
    if (geometry->detector != RF_FLAT_DETECTOR)
        return RF_REFUSE(error, "a mesh needs a flat detector");
    RF_TRY(check_triples(&body->vertices, "the array of vertices", RF_REAL_TYPES, error));
    return check_triples(&body->triangles, "the array of triangles", RF_TYPES(RF_I32) | RF_TYPES(RF_I64),
                         error);
}

static rf_status create(rf_body_model *model, const rf_geometry *geometry, rf_error *error) {
    RF_TRY(check_body(model->given, geometry, error));
    rf_body body = *model->given;
    rf_device_copies copies = {.context = model->context};
    rf_copy_input_to_host(&copies, &body.vertices);
    rf_copy_input_to_host(&copies, &body.triangles);
    rf_copy_input_to_host(&copies, &body.volume);
    model->is_mesh = rf_array_given(&body.vertices);
    rf_status status = rf_device_copies_status(&copies, error);
    if (status == RF_OK)
        status = model->is_mesh ? create_mesh(model, &body, error) : create_volume(model, &body, error);
    return rf_device_copies_finish(&copies, status, error);
}

rf_status rf_body_models_create(const rf_context *context, const rf_body *bodies, int count,
                                const rf_geometry *geometry, rf_body_model *models, rf_error *error) {
    if (!context || !bodies)
        return RF_REFUSE(error, "the context or the list of bodies is a null pointer");
    if (count < 1 || count > RF_MAX_BODIES)
        return RF_REFUSE(error, "there are %d bodies, but there must be from 1 to %d", count, RF_MAX_BODIES);
    RF_TRY(rf_geometry_check(geometry, error));
    for (int i = 0; i < count; i++) {
        models[i] = (rf_body_model){.given = &bodies[i], .context = context};
        const rf_status status = create(&models[i], geometry, error);
        if (status != RF_OK) {
            rf_error_prepend(error, "bodies[%d]: ", i);
            return status;
        }
    }
    return RF_OK;
}

void rf_body_model_destroy(rf_body_model *model) {
    rf_heap_free(&model->heap);
    for (int level = 0; level < RF_BODY_LEVELS; level++)
        if (model->volumes[level])
            rf_backend_free(model->context, model->volumes[level]);
}

/* Levels. */

/* Halves the axes whose voxels stay narrow enough, on the host. Returns false if there is none. */
static bool merge_voxels(rf_body_model *model, double pixel, rf_body_level *level) {
    rf_grid *grid = &level->scene.grid;
    rf_shrink_call call = {.volume = level->scene.volume};
    double first_centre[3];
    for (int axis = 0; axis < 3; axis++) {
        const bool halves =
            grid->shape[2 - axis] > 1 && 2 * rf_grid_spacing(grid, axis) <= MAX_MERGED_VOXEL * pixel;
        call.factor[2 - axis] = halves ? 2 : 1;
        first_centre[axis] = halves ? 0.5 : 0;
    }
    if (call.factor[0] * call.factor[1] * call.factor[2] == 1)
        return false;
    const v3 first_voxel = voxel_position(grid, v3_set(first_centre));
    for (int axis = 0; axis < 3; axis++) {
        grid->shape[2 - axis] = rf_ceil_div(grid->shape[2 - axis], call.factor[2 - axis]);
        for (int row = 0; row < 3; row++)
            grid->affine[4 * row + axis] *= call.factor[2 - axis];
    }
    place_grid(level, first_voxel, model->centre);
    float *values = rf_heap_take(&model->heap, rf_size_product(grid->shape, 3), sizeof *values);
    if (!values)
        return false;
    level->scene.volume = call.smaller = rf_array_dense(values, RF_F32, 3, grid->shape);
    const rf_context host = rf_context_on_host(model->context);
    host.backend->shrink(&host, &call);
    return true;
}

static bool add_volume_level(rf_body_model *model, int level, double pixel, rf_body_level *on_host) {
    while (merge_voxels(model, pixel, on_host)) {
    }
    model->levels[level] = *on_host;
    if (model->heap.failed || !model->context->device)
        return !model->heap.failed;
    const int64_t bytes = rf_array_count(&on_host->scene.volume) * (int64_t)sizeof(float);
    model->levels[level].scene.volume.data = model->volumes[level] = rf_backend_alloc(model->context, bytes);
    if (model->volumes[level])
        rf_backend_copy(model->context, model->volumes[level], on_host->scene.volume.data, bytes);
    return model->volumes[level];
}

static bool add_mesh_level(rf_body_model *model, int level, double pixel) {
    const double cell = vd_clamp(CLUSTER_CELL * pixel, 0x1p-18 * model->radius, model->radius);
    rf_heap work = {0};
    model->levels[level].mesh = rf_mesh_cluster(&model->levels[level - 1].mesh, cell, &work, &model->heap);
    const bool failed = work.failed || model->heap.failed;
    rf_heap_free(&work);
    return !failed;
}

rf_status rf_body_model_add_levels(rf_body_model *model, int first, int last, double pixel, rf_error *error) {
    rf_body_level on_host = model->whole;
    model->levels[first] = model->whole;
    for (int level = model->is_mesh ? first + 1 : first; level <= last; level++) {
        const double width = pixel * (double)(1L << level);
        if (!(model->is_mesh ? add_mesh_level(model, level, width)
                             : add_volume_level(model, level, width, &on_host)))
            return rf_context_finish(model->context, RF_OUT_OF_MEMORY(error, "a body"), error);
    }
    return RF_OK;
}

/* Levels that halve one axis at a time, or that a device holds twice over, stay within these. */
rf_footprint rf_body_model_bytes(const rf_body *body) {
    enum { VOLUME_COPIES = 2 };
    if (rf_array_given(&body->vertices))
        return (rf_footprint){.host = rf_mesh_mend_bytes(body->vertices.shape[0], body->triangles.shape[0])};
    const int64_t bytes = rf_size_mul(rf_array_count(&body->volume), VOLUME_COPIES * sizeof(float));
    return (rf_footprint){.host = bytes, .backend = bytes};
}

rf_volume_view rf_body_volume_view(const rf_body_level *level, rf_se3 placement, const rf_view *view,
                                   double vectors[RF_VIEW_NUMBERS]) {
    placement.t = rf_se3_act(placement, level->offset);
    const rf_rigid_transform transform = rf_rigid_transform_of(placement);
    rf_volume_view made = {.scene = level->scene, .trial = {.pose = transform, .anchor = transform}};
    made.scene.geometry = rf_view_as_geometry(view, vectors);
    return made;
}

bool rf_body_shadow(const rf_body_level *level, rf_se3 placement, const rf_view *view,
                    rf_pixel_bounds *shadow) {
    enum { CORNERS = 8 };
    if (!rf_array_given(&level->scene.volume)) {
        const rf_view in_body_frame = rf_view_transform(*view, rf_se3_inv(placement));
        return rf_view_shadow(&in_body_frame, level->mesh.vertices, (int)level->mesh.vertex_count, shadow);
    }
    const rf_grid *grid = &level->scene.grid;
    v3 corners[CORNERS];
    for (int corner = 0; corner < CORNERS; corner++) {
        double index[3];
        for (int axis = 0; axis < 3; axis++)
            index[axis] = (corner >> axis & 1 ? 0.5 : -0.5) * (double)(grid->shape[2 - axis] + 1);
        corners[corner] =
            rf_se3_act(placement, v3_add(level->offset, m3_apply(m3_set(grid->affine, 4), v3_set(index))));
    }
    return rf_view_shadow(view, corners, CORNERS, shadow);
}
