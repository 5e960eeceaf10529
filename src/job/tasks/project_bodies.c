/* The task `project` with bodies, a view at a time. Each of the physics' materials has a projector of its
   own, for the part of every body that is of that material. */
#include "fit/bodies/projection.h"
#include "job/bodies/summary.h"
#include "job/inputs/describe.h"
#include "job/inputs/geometry.h"
#include "job/tasks/figure_inputs.h"
#include "job/tasks/projection_result.h"
#include "ops/render.h"

/* Relative. A mesh's material is one of the physics' if their attenuations agree within this. */
static const double SAME_MATERIAL = 1e-3;

typedef struct material_part {
    int count;
    rf_body bodies[RF_MAX_BODIES];
    rf_body_projector *projector;
} material_part;

typedef struct bodies_state {
    rf_task *task;
    rf_bodies_input bodies;
    rf_views views;
    rf_physics_input physics;
    rf_physics_model model;
    material_part parts[RF_MAX_MATERIALS];
    float *image;
} bodies_state;

static void release_state(void *state) {
    bodies_state *p = state;
    for (int m = 0; m < RF_MAX_MATERIALS; m++)
        rf_body_projector_destroy(p->parts[m].projector);
    rf_physics_model_destroy(&p->model);
}

static rf_status open_task(rf_task *task) {
    rf_job *job = &task->job;
    bodies_state *p = rf_task_create_state(task, sizeof *p);
    RF_NEED(p);
    p->task = task;
    RF_TRY(rf_scope_add_cleanup(task->scope, p, release_state));
    RF_TRY(rf_bodies_input_open(job, &p->bodies));
    RF_TRY(rf_geometry_input_open(job, NULL, &p->views));
    RF_TRY(rf_physics_input_read(job, &p->views.geometry, &p->physics));
    task->budget.held_bytes =
        rf_size_add(rf_physics_input_bytes(&p->physics), rf_bodies_input_bytes(&p->bodies));
    task->budget.geometry_bytes = rf_geometry_input_bytes(NULL, &p->views);
    task->budget.picture_values = rf_geometry_pixels(&p->views.geometry);
    return RF_OK;
}

/* rf_render takes only its views, as the bodies give the depths. */
static rf_scene scene_of_view(const bodies_state *p, int64_t view) {
    rf_scene scene = {.geometry = rf_geometry_part(p->views.geometry, view, 1)};
    rf_grid_centred((const int64_t[]){1, 1, 1}, (const double[]){1, 1, 1}, &scene.grid);
    return scene;
}

static rf_status plan_task(rf_task *task, rf_task_needs *needs) {
    enum { IMAGES = 3 }; /* a material's, the result's, and that which `verify` compares it with */
    const bodies_state *p = task->state;
    const rf_scene scene = scene_of_view(p, 0);
    if (rf_job_has(&task->job, RF_KEY_SIMULATE))
        RF_TRY(rf_job_fill(&task->job, RF_KEY_SEED));
    needs->work = rf_render_bytes(task->context, &p->physics.physics, &scene);
    needs->work.host += IMAGES * rf_geometry_pixels(&scene.geometry) * (int64_t)sizeof(float);
    return RF_OK;
}

static rf_status check_material(const bodies_state *p, int index) {
    const rf_job *job = &p->task->job;
    const rf_job item = rf_job_item(job, RF_KEY_BODIES, index);
    const rf_materials *materials = &p->physics.physics.materials;
    const double attenuation = rf_body_attenuation(&p->bodies.bodies[index]);
    if (!(attenuation > 0))
        return RF_JOB_REFUSE(job,
                             "the mesh \"%s\" needs a \"material\" or an \"attenuation\" to be projected",
                             p->bodies.items[index].name);
    bool is_listed = !p->physics.beam.count || !rf_job_has(&item, RF_KEY_BODY_MATERIAL);
    for (int m = 0; m < materials->count; m++)
        is_listed = is_listed || fabs(materials->attenuation[m] - attenuation) < SAME_MATERIAL * attenuation;
    if (!is_listed)
        return RF_JOB_REFUSE(
            job, "the material of \"%s\" must be in \"physics.materials\" too, with the same density",
            p->bodies.items[index].name);
    return RF_OK;
}

/* Leaves a body out if it has none of the material. */
static rf_status add_part(const bodies_state *p, rf_body body, int material, material_part *part) {
    const rf_materials *materials = &p->physics.physics.materials;
    const rf_material_ramp ramp = rf_material_ramp_of(materials, material);
    bool has_any = materials->count == 1;
    if (materials->count > 1 && rf_array_given(&body.vertices)) {
        body.attenuation = rf_material_part(&ramp, body.attenuation);
        has_any = body.attenuation > 0;
    } else if (materials->count > 1) {
        const float *whole = body.volume.data;
        float *values = body.volume.data =
            rf_scope_alloc(p->task->scope, rf_array_count(&body.volume), sizeof *values, "a body");
        RF_NEED(values);
        for (int64_t i = 0; i < rf_array_count(&body.volume); i++) {
            values[i] = (float)rf_material_part(&ramp, whole[i]);
            has_any = has_any || values[i] != 0;
        }
    }
    if (has_any)
        part->bodies[part->count++] = body;
    return RF_OK;
}

static rf_status load_task(rf_task *task) {
    bodies_state *p = task->state;
    rf_error *error = task->scope->error;
    RF_TRY(rf_bodies_input_load(&task->job, &p->views, &p->bodies));
    for (int i = 0; i < p->bodies.count; i++)
        RF_TRY(check_material(p, i));
    /* The whole bodies are checked, so that a message names the right one. */
    rf_body_projector *whole;
    const rf_status status = rf_body_projector_create(task->context, p->bodies.bodies, p->bodies.count,
                                                      &p->views.geometry, &whole, error);
    for (int i = 0; status == RF_OK && i < p->bodies.count; i++)
        rf_note_mending(task->scope, &p->bodies.items[i], rf_body_projector_model(whole, i)->mending);
    rf_body_projector_destroy(whole);
    return rf_bodies_explain(&task->job, &p->bodies, status);
}

/* Each material has a copy of the volumes, and its projector has more. */
static rf_status measure_needs(rf_task *task, rf_task_needs *needs) {
    const bodies_state *p = task->state;
    const rf_footprint one =
        rf_body_projector_bytes(task->context, p->bodies.bodies, p->bodies.count, &p->views.geometry);
    const int64_t materials = p->physics.physics.materials.count;
    task->budget.held_bytes =
        rf_size_add(rf_physics_input_bytes(&p->physics), rf_bodies_input_bytes(&p->bodies));
    needs->work.host = rf_size_add(needs->work.host, rf_size_mul(one.host, materials));
    needs->work.backend = rf_size_add(needs->work.backend, rf_size_mul(one.backend, materials));
    return RF_OK;
}

static void describe(const rf_task *task, rf_text *text) {
    const bodies_state *p = task->state;
    rf_describe_bodies(&p->bodies, text);
    rf_describe_views(&task->job, &p->views.geometry, text);
    rf_describe_physics(&task->job, &p->physics, text);
}

/* An rf_depth_source's `project`. */
static rf_status project_material(void *state, const rf_geometry *geometry, int material, float *depths) {
    const bodies_state *p = state;
    const material_part *part = &p->parts[material];
    const rf_view view = rf_view_at(geometry, 0);
    const int64_t bytes = rf_geometry_pixels(geometry) * (int64_t)sizeof(float);
    memset(p->image, 0, (size_t)bytes);
    for (int i = 0; i < part->count; i++)
        RF_TRY(rf_body_projector_add(part->projector, i, part->bodies[i].pose,
                                     rf_body_attenuation(&part->bodies[i]), &view, p->image,
                                     p->task->scope->error));
    rf_backend_copy(p->task->context, depths, p->image, bytes);
    return RF_OK;
}

static rf_status make_image(const rf_entry *entry, int64_t view, int64_t count, void *to) {
    (void)count;
    bodies_state *p = entry->source;
    rf_task *task = p->task;
    RF_TRY(rf_scope_progress(task->scope, (double)view / (double)p->views.geometry.views));
    const rf_scene scene = scene_of_view(p, view);
    const rf_render_call call = {
        .scene = &scene, .source = {.project = project_material, .user = p}, .first_view = view};
    const rf_activity before = rf_scope_start_timing(task->scope, RF_COMPUTING);
    const rf_status status = p->physics.is_plain && !rf_job_has(&task->job, RF_KEY_SIMULATE)
                                 ? project_material(p, &scene.geometry, 0, to)
                                 : rf_render_job_views(&task->job, &p->model, call, to);
    rf_scope_start_timing(task->scope, before);
    return status;
}

static rf_status run_task(rf_task *task, const char *job_text, const char *checkpoint_path,
                          rf_outcome *outcome) {
    (void)checkpoint_path;
    bodies_state *p = task->state;
    const rf_geometry *g = &p->views.geometry;
    rf_error *error = task->scope->error;
    RF_NEED(p->image = rf_scope_alloc(task->scope, g->rows * g->columns, sizeof(float), "an image"));
    RF_TRY(rf_physics_model_create(task->context, &p->physics.physics, &p->model, error));
    for (int m = 0; m < p->physics.physics.materials.count; m++) {
        material_part *part = &p->parts[m];
        for (int i = 0; i < p->bodies.count; i++)
            RF_TRY(add_part(p, p->bodies.bodies[i], m, part));
        if (part->count)
            RF_TRY(rf_body_projector_create(task->context, part->bodies, part->count, g, &part->projector,
                                            error));
    }
    RF_TRY(rf_projection_finish(task, job_text, &p->views, &p->physics,
                                (rf_entry){.make = make_image, .source = p, .block = 1}, outcome));
    for (int i = 0; i < p->bodies.count; i++) {
        static const double identity[16] = {[0] = 1, [5] = 1, [10] = 1, [15] = 1};
        const double *pose = p->bodies.bodies[i].pose;
        const char *path = rf_scope_format(task->scope, "/bodies/%s/pose/matrix", p->bodies.items[i].name);
        RF_NEED(path);
        rf_result_add_doubles(&outcome->result, path, NULL, pose ? pose : identity, 2,
                              (const int64_t[]){4, 4});
    }
    return outcome->result.status;
}

rf_project_figure_inputs rf_project_bodies_figures(const rf_task *task) {
    const bodies_state *p = task->state;
    return (rf_project_figure_inputs){.geometry = &p->views.geometry,
                                      .counts = rf_job_has(&task->job, RF_KEY_SIMULATE)};
}

const rf_task_methods rf_project_bodies_methods = {.open = open_task,
                                                   .plan = plan_task,
                                                   .load = load_task,
                                                   .replan = measure_needs,
                                                   .describe = describe,
                                                   .run = run_task};
