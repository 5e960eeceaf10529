/* The task `project`: line integrals of a volume, or counts simulated from them, through the job's physics.
   The images are computed while they are written or compared, a block of views at a time. Ranks split a block
   by bands of detector rows if each then needs only a part of the volume, and otherwise by views. */
#include "base/alloc.h"
#include "job/inputs/describe.h"
#include "job/inputs/geometry.h"
#include "job/inputs/physics.h"
#include "job/tasks/figure_inputs.h"
#include "job/tasks/projection_result.h"
#include "ops/objective.h"
#include "ops/operator.h"
#include "ops/projector.h"
#include "ops/render.h"
#include "parallel/split.h"
#include "projector/reach.h"

#include <stdlib.h>

enum {
    /* The size of a block trades memory against passes over the volume, of which each block makes one. */
    LEAST_BLOCK_PIXELS = 4 << 20,
    VOXELS_PER_BLOCK_PIXEL = 16,
    MOST_RANKS_THAT_GROW_A_BLOCK = 4,
    /* A view takes about 500 bytes of work however few its pixels are. */
    MOST_BLOCK_VIEWS = 4096,
    /* While the volume is on disk, the size of the buffer for rays sets that of a block. */
    LEAST_RAY_BUFFER_BYTES = 1 << 20,
    RAY_BUFFER_BYTES_PER_BLOCK_PIXEL = 8,
    /* A pixel takes several times the memory with physics, so a block has fewer. */
    BLOCK_DIVISOR_WITH_PHYSICS = 4
};

/* Ranks take bands only if none then needs more than this fraction of the slices. */
static const double MOST_SLICES_OF_A_BAND = 0.75;

typedef struct project_state {
    rf_task *task;
    rf_volume_input volume;
    rf_views views;
    rf_physics_input physics;
    rf_start_pose pose;
    rf_trial_pose trial;

    /* The plan. */
    bool in_bands;            /* rank 0 alone reads the volume, and sends each rank its slices */
    bool spills;              /* the volume is read into a scratch file */
    int64_t ray_buffer_bytes; /* above 0 if the volume is also projected from there */
    int64_t block_views;
    rf_scene scene;     /* all views of this rank's band, with the slices that it holds */
    rf_context context; /* that projects: the CPU's for a volume on disk */

    rf_device_copies copies;
    float *band_slices; /* in the back end's memory */

    /* Unless the physics is plain. */
    rf_physics_model model;
    rf_material_volumes materials;
} project_state;

static void release_state(void *state) {
    project_state *p = state;
    rf_material_volumes_destroy(&p->materials);
    rf_physics_model_destroy(&p->model);
    rf_backend_free(p->task->context, p->band_slices);
    (void)rf_device_copies_finish(&p->copies, RF_OK, NULL);
}

static rf_status open_task(rf_task *task) {
    project_state *p = rf_task_create_state(task, sizeof *p);
    RF_NEED(p);
    p->task = task;
    RF_TRY(rf_volume_input_open_with_units(&task->job, &p->volume));
    RF_TRY(rf_geometry_input_open(&task->job, NULL, &p->views));
    RF_TRY(rf_physics_input_read(&task->job, &p->views.geometry, &p->physics));
    RF_TRY(rf_volume_input_fill_water(&task->job));
    task->budget.held_bytes = rf_physics_input_bytes(&p->physics);
    task->budget.input_bytes = rf_volume_input_bytes(&p->volume, false);
    task->budget.geometry_bytes = rf_geometry_input_bytes(NULL, &p->views);
    task->budget.picture_values =
        rf_size_add(rf_array_count(&p->volume.voxels), rf_geometry_pixels(&p->views.geometry));
    rf_budget_count_rays(&task->budget, &p->views.geometry, 1);
    return rf_start_pose_read(&task->job, RF_POSE_OF_VOLUME, p->volume.centre, &p->pose);
}

/* Planning. */

static int64_t views_in_block(const project_state *p) {
    const rf_geometry *g = &p->views.geometry;
    int64_t pixels = p->ray_buffer_bytes / RAY_BUFFER_BYTES_PER_BLOCK_PIXEL;
    if (!p->ray_buffer_bytes) {
        const int64_t ranks = rf_min(p->task->ranks, MOST_RANKS_THAT_GROW_A_BLOCK);
        pixels = rf_max(LEAST_BLOCK_PIXELS, rf_scene_voxels(&p->scene) / VOXELS_PER_BLOCK_PIXEL * ranks);
    }
    if (!p->physics.is_plain)
        pixels /= BLOCK_DIVISOR_WITH_PHYSICS;
    return rf_min(rf_max(pixels / (g->rows * g->columns), 1), rf_min(g->views, MOST_BLOCK_VIEWS));
}

/* Of projecting a part of a block, beside the images themselves. */
static rf_footprint projection_footprint(const project_state *p, const rf_scene *part) {
    if (p->physics.is_plain)
        return (rf_footprint){.backend = rf_operator_bytes(&p->context, part, RF_FORWARD)};
    const rf_physics *physics = &p->physics.physics;
    rf_footprint bytes = rf_render_bytes(&p->context, physics, part);
    bytes.backend += rf_physics_model_bytes(physics);
    bytes.backend =
        rf_size_add(bytes.backend, rf_material_volumes_bytes(&physics->materials, part, RF_OVERWRITE_VOLUME));
    return bytes;
}

static rf_footprint block_footprint(const project_state *p) {
    const rf_geometry *g = &p->views.geometry;
    const int64_t ranks = p->task->ranks;
    const int64_t views = views_in_block(p);
    rf_scene own_part = p->scene;
    own_part.geometry.views = p->in_bands ? views : rf_ceil_div(views, ranks);
    const int64_t block_bytes = views * g->rows * g->columns * (int64_t)sizeof(float);
    const int64_t own_bytes = rf_geometry_pixels(&own_part.geometry) * (int64_t)sizeof(float);
    const rf_footprint projection = projection_footprint(p, &own_part);

    /* `verify` holds a block of the stored images too. */
    rf_footprint bytes = {.host = 2 * block_bytes + projection.host};
    if (ranks > 1)
        bytes.host += own_bytes;
    if (p->ray_buffer_bytes) {
        bytes.host += projection.backend;
        return bytes;
    }
    bytes.backend = projection.backend;
    if (p->context.device)
        bytes.backend += 2 * own_bytes;
    if (p->in_bands)
        bytes.backend += rf_scene_voxels(&own_part) * (int64_t)sizeof(float);
    return bytes;
}

static rf_scene band_of_rank(const project_state *p, const rf_scene *whole, rf_rank rank) {
    const rf_range rows = rf_rank_range(rank, whole->geometry.rows);
    return rf_scene_band(*whole, rows,
                         rf_slices_reached(&whole->grid, &whole->geometry, &p->trial, false, rows));
}

/* Changes the plan to one in bands if that spares memory and fits, and returns whether it did. */
static bool plan_bands(project_state *p, rf_footprint *work) {
    rf_task *task = p->task;
    const rf_scene whole = p->scene;
    if (task->ranks < 2 || task->ranks > whole.geometry.rows || !rf_physics_is_pointwise(&p->physics.physics))
        return false;
    project_state thickest = *p;
    thickest.in_bands = true;
    thickest.spills = rf_volume_input_can_spill(&p->volume);
    for (int i = 0; i < RF_TYPICAL_RANKS; i++) {
        const rf_scene band = band_of_rank(p, &whole, rf_typical_rank(task->ranks, i));
        if (band.slab.count > thickest.scene.slab.count)
            thickest.scene = band;
    }
    if ((double)thickest.scene.slab.count > MOST_SLICES_OF_A_BAND * (double)whole.grid.shape[0])
        return false;
    rf_budget budget = task->budget;
    budget.input_bytes = rf_volume_input_bytes(&p->volume, thickest.spills);
    *work = block_footprint(&thickest);
    if (!rf_budget_fits(&budget, *work))
        return false;

    task->budget = budget;
    *p = thickest;
    p->block_views = views_in_block(p); /* of the thickest band, so that all ranks agree on it */
    if (task->scope->communicator)
        p->scene = band_of_rank(p, &whole, rf_communicator_rank(task->scope->communicator));
    return true;
}

/* Halves the buffer for rays until the plan fits. */
static rf_footprint plan_volume_on_disk(project_state *p) {
    rf_budget *budget = &p->task->budget;
    p->spills = true;
    p->context = rf_context_on_host(p->task->context);
    budget->input_bytes = rf_volume_input_bytes(&p->volume, true);
    for (p->ray_buffer_bytes = rf_max(budget->limit / 2, LEAST_RAY_BUFFER_BYTES);; p->ray_buffer_bytes /= 2) {
        p->scene.ray_buffer_bytes = p->ray_buffer_bytes;
        const rf_footprint work = block_footprint(p);
        if (rf_budget_fits(budget, work) || p->ray_buffer_bytes <= LEAST_RAY_BUFFER_BYTES)
            return work;
    }
}

static rf_status plan_task(rf_task *task, rf_task_needs *needs) {
    project_state *p = task->state;
    if (rf_job_has(&task->job, RF_KEY_SIMULATE))
        RF_TRY(rf_job_fill(&task->job, RF_KEY_SEED));
    rf_se3 placement;
    RF_TRY(rf_placement_read(&p->volume.file.grid, p->pose.matrix, &placement, task->scope->error));
    const rf_rigid_transform transform = rf_rigid_transform_of(placement);
    p->trial = (rf_trial_pose){.pose = transform, .anchor = transform};
    p->scene = (rf_scene){.grid = p->volume.file.grid, .geometry = p->views.geometry};
    p->scene.never_aligned = !rf_scene_is_aligned(&p->scene, &p->trial);
    p->context = *task->context;
    p->copies = (rf_device_copies){.context = task->context};

    if (!plan_bands(p, &needs->work)) {
        needs->work = block_footprint(p);
        if (!rf_budget_fits(&task->budget, needs->work) && rf_volume_input_can_spill(&p->volume))
            needs->work = plan_volume_on_disk(p);
        p->block_views = views_in_block(p);
    }
    needs->exchange_bytes = rf_geometry_pixels(&p->views.geometry) * (int64_t)sizeof(float);
    needs->only_root_loads = p->in_bands;
    return rf_scope_add_cleanup(task->scope, p, release_state);
}

static rf_status load_task(rf_task *task) {
    project_state *p = task->state;
    if (p->in_bands && !rf_scope_is_root(task->scope))
        return RF_OK;
    if (!p->spills)
        return rf_volume_input_read_attenuation(&task->job, &p->volume);
    RF_TRY(rf_volume_input_spill(&task->job, task->result_path, p->ray_buffer_bytes > 0, &p->volume));
    rf_task_count_spill(task, p->volume.spill);
    return RF_OK;
}

static void describe(const rf_task *task, rf_text *text) {
    const project_state *p = task->state;
    rf_describe_volume_input(&p->volume, text);
    rf_describe_views(&task->job, &p->views.geometry, text);
    rf_describe_physics(&task->job, &p->physics, text);
}

/* Computing a block of images. */

static rf_status project_views(const project_state *p, rf_range views, float *images) {
    rf_scope *scope = p->task->scope;
    const rf_scene scene = rf_scene_of_views(p->scene, views);
    const rf_geometry *g = &scene.geometry;
    const int64_t pixels = rf_geometry_pixels(g);
    rf_project_call call = {
        .scene = &scene, .trial = p->trial, .images = rf_array_dense(images, RF_F32, 1, &pixels)};
    rf_device_copies copies = {.context = &p->context};
    rf_copy_output_from_device(&copies, &call.images);
    void *work = rf_backend_alloc(&p->context, rf_operator_bytes(&p->context, &scene, RF_FORWARD));
    rf_faults faults = {0};
    if (work && copies.status == RF_OK)
        faults = rf_operator_forward(&p->context, work, &call);
    const rf_status status =
        work ? rf_spill_status(scope, p->volume.spill) : RF_OUT_OF_MEMORY(scope->error, "the projector");
    rf_backend_free(&p->context, work);
    RF_TRY(rf_device_copies_finish(&copies, status, scope->error));
    if (faults.count)
        return RF_FAIL(scope->error, RF_BAD_RESULT,
                       "the line integrals of view %s are not finite: the volume holds huge values",
                       rf_count_label(views.first + faults.first / (g->rows * g->columns)).text);
    return RF_OK;
}

/* Replaces line integrals by counts. A pixel's noise depends on its index in the whole scan, and on no block.
 */
static rf_status simulate_counts(const project_state *p, rf_range pixels, void *images) {
    const rf_task *task = p->task;
    const rf_simulate_call call = {.count = pixels.count,
                                   .depth = rf_array_dense(images, RF_F32, 1, &pixels.count),
                                   .counts = rf_array_dense(images, RF_U32, 1, &pixels.count),
                                   .photons = rf_job_number(&task->job, RF_KEY_SIMULATE_PHOTONS),
                                   .seed = (uint64_t)rf_job_number(&task->job, RF_KEY_SEED),
                                   .first_index = (uint64_t)pixels.first};
    rf_faults faults;
    RF_TRY(rf_simulate_part(task->context, call, &faults, task->scope->error));
    if (faults.count == 0)
        return RF_OK;
    const rf_geometry *g = &p->views.geometry;
    return RF_FAIL(
        task->scope->error, RF_BAD_RESULT,
        "the line integral at %s is so far below 0 that its count passes 32 bits; check \"volume.units\"",
        rf_index_label((const int64_t[]){g->views, g->rows, g->columns}, 3, pixels.first + faults.first)
            .text);
}

/* In place of those two steps, unless the physics is plain. */
static rf_status render_views(const project_state *p, rf_range views, void *images) {
    const rf_scene scene = rf_scene_of_views(p->scene, views);
    const rf_render_call call = {
        .scene = &scene, .volumes = &p->materials, .trial = p->trial, .first_view = views.first};
    const rf_status status = rf_render_job_views(&p->task->job, &p->model, call, images);
    RF_TRY(rf_spill_status(p->task->scope, p->volume.spill));
    return status;
}

/* The lines of `part` are views, and its items are the pixels of this rank's rows. */
static rf_status compute_own_part(const project_state *p, rf_array_block part) {
    const rf_geometry *g = &p->views.geometry;
    if (!part.lines.count)
        return RF_OK;
    if (!p->physics.is_plain)
        return render_views(p, part.lines, part.data);
    RF_TRY(project_views(p, part.lines, part.data));
    if (!rf_job_has(&p->task->job, RF_KEY_SIMULATE))
        return RF_OK;
    /* The pixels of a band are consecutive in the scan only within one view. */
    const int64_t views_in_run = p->in_bands ? 1 : part.lines.count;
    for (int64_t i = 0; i < part.lines.count; i += views_in_run) {
        const rf_range pixels = {.first = (part.lines.first + i) * g->rows * g->columns + part.items.first,
                                 .count = views_in_run * part.items.count};
        RF_TRY(simulate_counts(p, pixels, (float *)part.data + i * part.items.count));
    }
    return RF_OK;
}

/* Every rank computes its part in memory of its own, and rank 0 gathers the parts. */
static rf_status compute_and_gather(const project_state *p, rf_communicator *communicator,
                                    rf_array_block part, rf_array_block block) {
    rf_error *error = p->task->scope->error;
    part.data = rf_alloc(part.lines.count * part.items.count, sizeof(float));
    if (!part.data)
        return RF_OUT_OF_MEMORY(error, "a rank's images");
    const rf_status status = compute_own_part(p, part);
    if (status == RF_OK)
        rf_communicator_fetch(communicator, part, block, sizeof(float));
    free(part.data);
    return status == RF_OK ? rf_communicator_status(communicator, error) : status;
}

static rf_status make_images(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    const project_state *p = entry->source;
    rf_scope *scope = p->task->scope;
    const rf_geometry *g = &p->views.geometry;
    RF_TRY(rf_scope_progress(scope, (double)first / (double)g->views));
    const rf_range own_views = rf_communicator_range(p->in_bands ? NULL : entry->communicator, count);
    const rf_array_block part = {
        .data = to,
        .lines = {first + own_views.first, own_views.count},
        .items = {p->scene.first_row * g->columns, p->scene.geometry.rows * g->columns}};
    const rf_array_block block = {
        .data = to, .lines = {first, to ? count : 0}, .items = {0, g->rows * g->columns}};
    const rf_activity before = rf_scope_start_timing(scope, RF_COMPUTING);
    const rf_status status = entry->communicator ? compute_and_gather(p, entry->communicator, part, block)
                                                 : compute_own_part(p, part);
    rf_scope_start_timing(scope, before);
    return status;
}

/* Running. */

/* Only on rank 0, which has all slices. */
static float *slice_of_volume(const rf_volume_input *volume, int64_t z, float *buffer) {
    const int64_t voxels = volume->file.grid.shape[1] * volume->file.grid.shape[2];
    if (volume->spill)
        return rf_store_read(&volume->spill->store, z * voxels, voxels, buffer);
    return (float *)volume->voxels.data + z * voxels;
}

static rf_status distribute_slices(project_state *p) {
    rf_scope *scope = p->task->scope;
    rf_context *context = p->task->context;
    const int64_t *shape = p->volume.file.grid.shape;
    const rf_range voxels = {.first = 0, .count = shape[1] * shape[2]};
    const rf_range own = p->scene.slab;
    float *buffer = rf_scope_alloc(scope, voxels.count, sizeof *buffer, "a slice");
    RF_NEED(buffer);
    p->band_slices = rf_backend_alloc(context, rf_scene_voxels(&p->scene) * (int64_t)sizeof(float));
    if (!p->band_slices)
        return rf_context_finish(context, RF_OUT_OF_MEMORY(scope->error, "a rank's slices"), scope->error);

    for (int64_t z = 0; z < shape[0]; z++) {
        rf_array_block offered = {0}, wanted = {0};
        if (rf_scope_is_root(scope))
            offered = (rf_array_block){
                .data = slice_of_volume(&p->volume, z, buffer), .lines = {z, 1}, .items = voxels};
        if (z >= own.first && z < rf_range_end(own))
            wanted = (rf_array_block){
                .data = p->band_slices + (z - own.first) * voxels.count, .lines = {z, 1}, .items = voxels};
        rf_backend_fetch(context, offered, wanted, sizeof(float));
    }
    p->scene.volume =
        rf_array_dense(p->band_slices, RF_F32, 3, (const int64_t[]){own.count, shape[1], shape[2]});
    return rf_context_finish(context, rf_spill_status(scope, p->volume.spill), scope->error);
}

/* The volume goes to a device once, and not once a block. */
static rf_status give_volume_to_scene(project_state *p) {
    rf_error *error = p->task->scope->error;
    if (p->in_bands)
        return distribute_slices(p);
    if (p->volume.spill) {
        p->scene.volume_on_disk = &p->volume.spill->store;
        return RF_OK;
    }
    p->scene.volume = p->volume.voxels;
    rf_copy_input_to_device(&p->copies, &p->scene.volume);
    return rf_context_finish(p->task->context, rf_device_copies_status(&p->copies, error), error);
}

static rf_status prepare_physics(project_state *p) {
    rf_error *error = p->task->scope->error;
    RF_TRY(rf_physics_model_create(&p->context, &p->physics.physics, &p->model, error));
    return rf_material_volumes_create(&p->model, &p->scene, RF_OVERWRITE_VOLUME, &p->materials, error);
}

static rf_status run_task(rf_task *task, const char *job_text, const char *checkpoint_path,
                          rf_outcome *outcome) {
    (void)checkpoint_path;
    project_state *p = task->state;
    RF_TRY(give_volume_to_scene(p));
    if (!p->physics.is_plain)
        RF_TRY(prepare_physics(p));
    const rf_entry images = {
        .make = make_images, .source = p, .block = p->block_views, .communicator = task->scope->communicator};
    RF_TRY(rf_projection_finish(task, job_text, &p->views, &p->physics, images, outcome));
    rf_result_add_doubles(&outcome->result, "/pose/matrix", NULL, p->pose.matrix, 2, (const int64_t[]){4, 4});
    return outcome->result.status;
}

rf_project_figure_inputs rf_project_figures(const rf_task *task) {
    const project_state *p = task->state;
    return (rf_project_figure_inputs){.geometry = &p->views.geometry,
                                      .counts = rf_job_has(&task->job, RF_KEY_SIMULATE)};
}

const rf_task_methods rf_project_methods = {
    .open = open_task, .plan = plan_task, .load = load_task, .describe = describe, .run = run_task};
