/* Drives the aligned kernels, a batch of views at a time. The projection copies the volume into a stack, sums
   each slice along its rays, and interpolates those sums to the detector's rows. The adjoint goes back. */
#include "ops/aligned_operator.h"

#include "base/alloc.h"
#include "projector/aligned_adjoint.h"
#include "projector/aligned_forward.h"
#include "projector/aligned_stack.h"

/* Every batch passes over the whole stack, so larger ones are faster. The slices' sums of a batch take 1 /
   this as many floats as the volume has voxels, but at least so many, for at most so many views. */
enum { VOXELS_A_BATCH_FLOAT = 4, MIN_BATCH_FLOATS = 1 << 20, MAX_BATCH_VIEWS = 64 };
enum { CACHE_LINE_FLOATS = 16 };

/* Keeps a count that is whole but for rounding from being rounded up once more. */
static const double ROUNDING_SLACK = 1e-9;

static rf_aligned_view aligned_view(const rf_ray_frame *frame, const rf_scene *scene) {
    const int64_t *shape = scene->grid.shape;
    const double row = (double)-scene->first_row; /* the whole detector's first */
    const rf_ray ray = rf_ray_through(frame, frame->centre_column, row);
    const rf_ray next = rf_ray_through(frame, frame->centre_column + 1, row);
    const int64_t voxels_across = ray.along_y ? shape[2] : shape[1];
    const double step = next.u0 - ray.u0;
    /* Linear interpolation reaches one voxel to each side. */
    const double columns_a_voxel = 2 / vd_max(fabs(step), 1.0 / RF_MAX_SIDE);
    return (rf_aligned_view){.z_first = ray.v0 + 0.5 * (double)(shape[0] - 1),
                             .z_step = frame->origin.at[2][2],
                             .length = ray.length,
                             .u_middle = (float)(ray.u0 + 0.5 * (double)(voxels_across - 1) + RF_BORDER),
                             .u_step = (float)step,
                             .per_u_step = (float)(1 / step),
                             .du = (float)ray.du,
                             .along_y = ray.along_y,
                             .taps = (int32_t)(columns_a_voxel + (1 - ROUNDING_SLACK))};
}

typedef struct aligned_work {
    rf_aligned_arguments arguments;
    int64_t stack_bytes;
    int64_t batch_views;
    double *partial_sums;
    float *slice; /* of a volume that is not in memory */
} aligned_work;

/* `sums` is the count for each ray and slice: 1, or RF_SLICE_SUMS for derivatives. The size does not depend
   on it. */
static aligned_work lay_out(rf_arena *arena, const rf_scene *scene, int sums) {
    int64_t shape[3];
    rf_scene_shape(scene, shape);
    const rf_geometry *g = &scene->geometry;
    /* An odd count of cache lines, so that the slices' rows fall in different sets of the cache. */
    const int64_t pitch = CACHE_LINE_FLOATS * (rf_ceil_div(g->columns + 2, CACHE_LINE_FLOATS) | 1);
    aligned_work w = {.arguments = {.size = {shape[2], shape[1], shape[0]},
                                    .rows = g->rows,
                                    .columns = g->columns,
                                    .pitch = pitch,
                                    .chunks = (int32_t)rf_ceil_div(shape[0], RF_CHUNK_SLICES),
                                    .sums = sums,
                                    .first_row = (int32_t)scene->first_row,
                                    .first_slice = (int32_t)scene->slab.first,
                                    .even_blur = scene->quadratic_slices}};
    rf_aligned_arguments *a = &w.arguments;
    const bool on_disk = scene->ray_buffer_bytes > 0;
    const int64_t slices = (int64_t)a->chunks * RF_CHUNK_SLICES;
    const int64_t batch_floats =
        rf_max(MIN_BATCH_FLOATS, on_disk ? scene->ray_buffer_bytes / (int64_t)sizeof(float)
                                         : rf_size_product(shape, 3) / VOXELS_A_BATCH_FLOAT);
    const int64_t sinograms = rf_max(batch_floats / (slices * pitch), RF_SLICE_SUMS); /* of one view each */
    w.batch_views = rf_min(sinograms / sums, MAX_BATCH_VIEWS);
    w.stack_bytes = (on_disk ? RF_CHUNK_SLICES : slices) * (shape[1] + 2L * RF_BORDER) *
                    (shape[2] + 2L * RF_BORDER) * (int64_t)sizeof(float);

    w.slice = rf_arena_take(arena, on_disk ? shape[1] * shape[2] : 0, sizeof(float));
    a->stack = rf_arena_take(arena, w.stack_bytes, 1);
    a->slices = rf_arena_take(
        arena, rf_min(sinograms, (int64_t)RF_SLICE_SUMS * MAX_BATCH_VIEWS) * slices * pitch, sizeof(float));
    a->views = rf_arena_take(arena, MAX_BATCH_VIEWS, sizeof(rf_aligned_view));
    a->frames = rf_arena_take(arena, MAX_BATCH_VIEWS, sizeof(rf_ray_frame));
    const int64_t batch[3] = {rf_min(MAX_BATCH_VIEWS, g->views), g->rows, g->columns};
    w.partial_sums = rf_arena_take(arena, rf_map_doubles(batch, 1), sizeof(double));
    return w;
}

int64_t rf_aligned_bytes(const rf_scene *scene) {
    rf_arena arena = {0};
    lay_out(&arena, scene, 1);
    return arena.used;
}

/* Moves on to the next batch and sends its views to the back end. Returns false when there is none. */
static bool next_batch(const rf_context *context, aligned_work *w, const rf_scene *scene,
                       const rf_trial_pose *trial) {
    rf_aligned_arguments *a = &w->arguments;
    a->first_view += a->view_count;
    a->view_count = rf_min(w->batch_views, scene->geometry.views - a->first_view);
    if (a->view_count == 0)
        return false;
    rf_ray_frame frames[MAX_BATCH_VIEWS];
    rf_aligned_view views[MAX_BATCH_VIEWS];
    for (int64_t i = 0; i < a->view_count; i++) {
        rf_scene_frame(scene, a->first_view + i, trial, &frames[i]);
        views[i] = aligned_view(&frames[i], scene);
    }
    rf_backend_copy(context, (void *)a->views, views, a->view_count * (int64_t)sizeof *views);
    if (a->sums > 1)
        rf_backend_copy(context, (void *)a->frames, frames, a->view_count * (int64_t)sizeof *frames);
    return true;
}

static void sum_slices(const rf_context *context, const rf_aligned_arguments *a, int64_t chunks) {
    rf_map_run(context, RF_MAP_slice_sums, a, chunks, 1, a->view_count * a->columns * RF_CHUNK_SLICES);
}

/* RF_MAP_stack copies the volume into the stack, and RF_MAP_unstack copies it back. */
static void copy_stack(const rf_context *context, rf_map map, const rf_aligned_arguments *a) {
    rf_map_run(context, map, a, rf_ceil_div(a->size[2], RF_CHUNK_SLICES),
               a->size[1] * rf_ceil_div(a->size[0], RF_CHUNK_SLICES), rf_min(a->size[2], RF_CHUNK_SLICES));
}

/* For a volume that is not in memory: the stack holds one chunk, which is filled a slice at a time. */
static void sum_stored_slices(const rf_context *context, const aligned_work *w, const rf_store *stored) {
    rf_aligned_arguments chunk = w->arguments, slice = w->arguments;
    const int64_t slices = chunk.size[2];
    const int64_t voxels = chunk.size[0] * chunk.size[1];
    slice.size[2] = 1;
    for (int64_t z = 0; z < slices; z++) {
        slice.volume =
            rf_array_dense(rf_store_read(stored, z * voxels, voxels, w->slice), RF_F32, 1, &voxels);
        slice.stack = chunk.stack + z % RF_CHUNK_SLICES;
        copy_stack(context, RF_MAP_stack, &slice);
        if ((z + 1) % RF_CHUNK_SLICES == 0 || z + 1 == slices) {
            chunk.first_chunk = (int32_t)(z / RF_CHUNK_SLICES);
            sum_slices(context, &chunk, 1);
        }
    }
}

/* Writes the batch's images, and adds their pixels that are not finite to `faults`, unless that is NULL. */
static void interpolate_rows(const rf_context *context, const aligned_work *w, rf_faults *faults) {
    const rf_aligned_arguments *a = &w->arguments;
    double counts[MAX_BATCH_VIEWS];
    const rf_map_call call = {.map = RF_MAP_slices_to_rows,
                              .arguments = a,
                              .shape = {a->view_count, a->rows, a->columns},
                              .work = w->partial_sums,
                              .sums = faults ? counts : NULL};
    context->backend->map(context, &call);
    for (int64_t i = 0; faults && i < a->view_count; i++) {
        if (counts[i] > 0 && faults->count == 0)
            faults->first = (a->first_view + i) * a->rows * a->columns;
        faults->count += (int64_t)counts[i];
    }
}

rf_faults rf_aligned_project(const rf_context *context, void *work, const rf_project_call *call) {
    const rf_scene *scene = call->scene;
    const int sums = rf_array_given(call->derivative) ? RF_SLICE_SUMS : 1;
    aligned_work w = lay_out(&(rf_arena){.base = work}, scene, sums);
    rf_aligned_arguments *a = &w.arguments;
    a->images = call->images;
    memcpy(a->derivative, call->derivative, sizeof a->derivative);
    rf_backend_zero(context, a->stack, w.stack_bytes);
    if (!scene->volume_on_disk) {
        a->volume = rf_array_broadcast(&scene->volume, &scene->volume);
        copy_stack(context, RF_MAP_stack, a);
    }
    rf_faults faults = {.count = 0, .first = -1};
    while (next_batch(context, &w, scene, &call->trial)) {
        if (scene->volume_on_disk)
            sum_stored_slices(context, &w, scene->volume_on_disk);
        else
            sum_slices(context, a, a->chunks);
        interpolate_rows(context, &w, call->ignores_faults ? NULL : &faults);
    }
    return faults;
}

void rf_aligned_backproject(const rf_context *context, void *work, const rf_scene *scene,
                            const rf_trial_pose *trial, const rf_array *images) {
    aligned_work w = lay_out(&(rf_arena){.base = work}, scene, 1);
    rf_aligned_arguments *a = &w.arguments;
    a->volume = rf_array_broadcast(&scene->volume, &scene->volume);
    a->images = *images;
    const int64_t blocks = rf_ceil_div(a->size[0], RF_VOXEL_BLOCK) * rf_ceil_div(a->size[1], RF_VOXEL_BLOCK);
    rf_backend_zero(context, a->stack, w.stack_bytes);
    while (next_batch(context, &w, scene, trial)) {
        rf_map_run(context, RF_MAP_rows_to_slices, a, a->view_count, (int64_t)a->chunks * RF_CHUNK_SLICES,
                   a->columns);
        rf_map_run(context, RF_MAP_smear, a, a->chunks, blocks, RF_ALIGNED_SITE_VALUES);
    }
    copy_stack(context, RF_MAP_unstack, a);
}
