/* The public gradient of a projection by its pose and its geometry. */
#include "base/alloc.h"
#include "base/error.h"
#include "base/fpmode.h"
#include "numeric/tree.h"
#include "ops/arrays.h"
#include "ops/operator.h"
#include "ops/projector_call.h"
#include "projector/view_terms.h"

#include <stdlib.h>

/* Poses, or else views, are taken in groups of about this many pixels, which bounds the memory for their
   derivatives. */
enum { GROUP_PIXELS = 1 << 19 };

typedef struct backward {
    rf_projector_call call;
    rf_array seeds;
    rf_array derivative; /* the caller's, or left out */
    rf_array by_poses;   /* dense, like the poses. It and the next may be left out */
    double *by_vectors;
    int64_t group_poses, group_views;
    /* For one group, in the back end's memory. `planes` has the six derivatives and then the images. */
    double *planes, *vectors, *work;
    char *memory;
    double *sums; /* on the host: RF_VIEW_TERMS for every view of the group's poses */
} backward;

static void lay_out(backward *b, rf_arena *arena) {
    const int64_t shape[3] = {b->group_views, b->call.scene.geometry.rows, b->call.scene.geometry.columns};
    b->planes = rf_arena_take(arena, (RF_POSE_PARAMETERS + 1) * b->group_poses * rf_size_product(shape, 3),
                              sizeof(double));
    b->vectors = rf_arena_take(arena, b->group_views, sizeof(double[RF_VIEW_NUMBERS]));
    b->work = rf_arena_take(arena, rf_map_doubles(shape, RF_VIEW_TERMS), sizeof(double));
}

static void project_with_derivatives(const backward *b, const rf_scene *scene, rf_range poses) {
    const rf_projector *projector = b->call.projector;
    const int64_t pixels = poses.count * rf_geometry_pixels(&scene->geometry);
    rf_project_call pass = {.scene = scene,
                            .batch = {.trials = b->call.trials + poses.first, .count = (int)poses.count},
                            .ignores_faults = true, /* they show in the sums */
                            .images =
                                rf_array_dense(b->planes + RF_POSE_PARAMETERS * pixels, RF_F64, 1, &pixels)};
    for (int n = 0; n < RF_POSE_PARAMETERS; n++)
        pass.derivative[n] = rf_array_dense(b->planes + n * pixels, RF_F64, 1, &pixels);
    (void)rf_operator_forward(projector->context, projector->forward.memory, &pass);
}

/* In place of that: the caller's derivatives, with their last axis first. */
static void copy_derivatives(backward *b, const rf_geometry *g, int64_t volume, rf_range poses,
                             int64_t first_view) {
    const int64_t pixels = rf_geometry_pixels(g),
                  shape[4] = {RF_POSE_PARAMETERS, g->views, g->rows, g->columns};
    for (int64_t i = 0; i < poses.count; i++) {
        const rf_array given = rf_batch_part(&b->call.batch, &b->derivative, 4, volume, poses.first + i);
        rf_array from =
            rf_array_dense((char *)given.data + first_view * given.strides[0], given.type, 4, shape);
        for (int axis = 0; axis < 4; axis++)
            from.strides[(axis + 1) % 4] = given.strides[axis];
        rf_array to = rf_array_dense(b->planes + i * pixels, RF_F64, 4, shape);
        to.strides[0] *= poses.count;
        rf_array_copy(&b->call.copies, &from, &to);
    }
}

static void sum_group(backward *b, int64_t volume, rf_range poses, int64_t first_view) {
    const rf_context *context = b->call.projector->context;
    rf_scene scene = b->call.scene;
    const int64_t views = scene.geometry.views;
    scene.geometry = rf_geometry_part(scene.geometry, first_view, rf_min(b->group_views, views - first_view));
    const rf_geometry *g = &scene.geometry;
    if (rf_array_given(&b->derivative))
        copy_derivatives(b, g, volume, poses, first_view);
    else
        project_with_derivatives(b, &scene, poses);

    rf_backend_copy(context, b->vectors, g->vectors, g->views * (int64_t)sizeof(double[RF_VIEW_NUMBERS]));
    for (int64_t i = 0; i < poses.count; i++) {
        rf_view_arguments arguments = {
            .derivative = b->planes + i * rf_geometry_pixels(g),
            .geometry = *g,
            .seeds = rf_batch_part(&b->call.batch, &b->seeds, 3, volume, poses.first + i),
            .pixels = poses.count * rf_geometry_pixels(g)};
        arguments.geometry.vectors = b->vectors;
        arguments.seeds.data = (char *)arguments.seeds.data + first_view * arguments.seeds.strides[0];
        v3_store(arguments.centre, b->call.placements[poses.first + i].t);
        context->backend->map(context,
                              &(rf_map_call){.map = RF_MAP_view_gradient,
                                             .arguments = &arguments,
                                             .shape = {g->views, g->rows, g->columns},
                                             .work = b->work,
                                             .sums = b->sums + (i * views + first_view) * RF_VIEW_TERMS,
                                             .defers = true});
    }
}

/* From the gradient by the pose's six parameters to one by its 4x4 matrix. The posed centre is R c + t, and
   <[g] R, [w] R> is 2 g . w, where [g] is the matrix of the cross product with g. */
static void add_to_matrix(const rf_grid *grid, rf_se3 placement, const double by[6], double *matrix) {
    double centre[3];
    rf_grid_centre(grid, centre);
    const m3 columns = m3_transpose(rf_so3_matrix(placement.q));
    for (int column = 0; column < 4; column++) {
        double own[3];
        v3_store(own, column < 3 ? v3_fma(centre[column], v3_set(by),
                                          v3_scale(0.5, v3_cross(v3_set(by + 3), columns.row[column])))
                                 : v3_set(by));
        for (int row = 0; row < 3; row++)
            matrix[4 * row + column] += own[row];
    }
}

/* Overwrites the sums of one pose. */
static rf_status add_gradients(const backward *b, int64_t volume, int64_t pose, double *sums,
                               rf_error *error) {
    const int64_t views = b->call.scene.geometry.views;
    for (int64_t i = 0; i < views * RF_VIEW_TERMS; i++)
        if (!isfinite(sums[i]))
            return RF_FAIL(error, RF_BAD_RESULT,
                           "the gradient of view %s is not finite: the volume or the seeds hold NaN, "
                           "infinity or huge values",
                           rf_count_label(i / RF_VIEW_TERMS).text);
    for (int64_t view = 0; b->by_vectors && view < views; view++)
        for (int n = 0; n < RF_VIEW_NUMBERS; n++)
            b->by_vectors[view * RF_VIEW_NUMBERS + n] += sums[view * RF_VIEW_TERMS + n];
    double by[RF_POSE_PARAMETERS];
    for (int n = 0; n < RF_POSE_PARAMETERS; n++)
        by[n] = rf_tree_sum(sums + RF_VIEW_NUMBERS + n, views, RF_VIEW_TERMS);
    if (rf_array_given(&b->by_poses))
        add_to_matrix(&b->call.scene.grid, b->call.placements[pose], by,
                      rf_batch_part(&b->call.batch, &b->by_poses, 2, volume, pose).data);
    return RF_OK;
}

static rf_status add_volume(backward *b, int64_t volume, rf_error *error) {
    RF_TRY(rf_projector_call_select(&b->call, volume, error));
    const int64_t views = b->call.scene.geometry.views, count = b->call.batch.poses_a_volume;
    for (int64_t first = 0; first < count; first += b->group_poses) {
        const rf_range poses = {.first = first, .count = rf_min(b->group_poses, count - first)};
        for (int64_t view = 0; view < views; view += b->group_views)
            sum_group(b, volume, poses, view);
        rf_backend_wait(b->call.projector->context);
        for (int64_t i = 0; i < poses.count; i++)
            RF_TRY(add_gradients(b, volume, first + i, b->sums + i * views * RF_VIEW_TERMS, error));
    }
    return RF_OK;
}

static rf_status run(backward *b, const rf_array *seeds, double *by_poses, rf_error *error) {
    rf_projector_call *c = &b->call;
    const rf_geometry *g = &c->scene.geometry;
    RF_TRY(rf_projector_call_check(c, seeds, "the array of seeds", RF_INPUT, 0, error));
    if (rf_array_given(&b->derivative))
        RF_TRY(rf_projector_call_check(c, &b->derivative, "the derivative", RF_INPUT, RF_POSE_PARAMETERS,
                                       error));
    b->group_views = rf_min(g->views, rf_max(GROUP_PIXELS / (g->rows * g->columns), 1));
    b->group_poses = rf_max(rf_min(c->batch.poses_a_volume, GROUP_PIXELS / rf_geometry_pixels(g)), 1);
    RF_TRY(rf_projector_reserve(c->projector, RF_FORWARD, (int)b->group_poses, error));
    rf_arena arena = {0};
    lay_out(b, &arena);
    b->memory = rf_backend_alloc(c->projector->context, arena.used);
    b->sums = rf_alloc(b->group_poses * g->views, sizeof(double[RF_VIEW_TERMS]));
    if (!b->memory || !b->sums)
        return RF_OUT_OF_MEMORY(error, "the derivatives");
    lay_out(b, &(rf_arena){.base = b->memory});
    b->seeds = *seeds;
    rf_copy_input_to_device(&c->copies, &b->seeds);
    rf_copy_input_to_device(&c->copies, &b->derivative);
    RF_TRY(rf_device_copies_status(&c->copies, error));

    if (by_poses) {
        const rf_array identity = rf_array_dense(NULL, RF_F64, 2, (const int64_t[]){4, 4});
        const rf_array *like = rf_array_given(&c->poses) ? &c->poses : &identity;
        b->by_poses = rf_array_dense(by_poses, RF_F64, like->rank, like->shape);
        memset(by_poses, 0, (size_t)rf_array_count(like) * sizeof *by_poses);
    }
    if (b->by_vectors)
        memset(b->by_vectors, 0, (size_t)g->views * sizeof(double[RF_VIEW_NUMBERS]));
    for (int64_t volume = 0; volume < c->batch.volumes; volume++)
        RF_TRY(add_volume(b, volume, error));
    return RF_OK;
}

rf_status rf_project_batch_backward(rf_projector *projector, const rf_batch *batch, const rf_array *seeds,
                                    const rf_array *derivative, double *pose_gradients,
                                    double *vectors_gradient, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    backward b = {.derivative = derivative ? *derivative : (rf_array){0}, .by_vectors = vectors_gradient};
    rf_status status = rf_projector_call_start(&b.call, projector, batch, RF_INPUT, error);
    if (status == RF_OK)
        status = run(&b, seeds, pose_gradients, error);
    if (b.memory)
        rf_backend_free(projector->context, b.memory);
    free(b.sums);
    status = rf_projector_call_finish(&b.call, status, error);
    rf_fp_leave(&mode);
    return status;
}

rf_status rf_project_backward(rf_projector *projector, const rf_array *volume, const double *pose,
                              const rf_array *seeds, double *pose_gradient, double *vectors_gradient,
                              rf_error *error) {
    const rf_batch batch = rf_single_batch(volume, pose);
    return rf_project_batch_backward(projector, &batch, seeds, NULL, pose_gradient, vectors_gradient, error);
}
