/* The task `project`. Its images are made as they are written or compared, a block of views at a time. */
#include "backend/objective.h"
#include "backend/operator.h"
#include "backend/projector.h"
#include "base/alloc.h"
#include "io/page/figures.h"
#include "io/task.h"
#include "io/volume_values.h"
#include "rayfit/projector.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LEAST_ROOM = 1 << 20 };

/* Each block reads the whole volume, so a large volume gets large blocks. */
static int64_t block_views(const rf_plan *plan) {
    const rf_geometry *g = &plan->views.geometry;
    const int64_t pixels = plan->room ? plan->room / 8 : rf_max(4 << 20, rf_array_count(&plan->voxels) / 16);
    return rf_min(rf_max(pixels / (g->rows * g->columns), 1), g->views);
}

/* A spilled volume is projected by the CPU. */
static rf_context projecting_context(const rf_plan *plan) {
    rf_context context = plan->room ? rf_context_on_host(plan->context) : *plan->context;
    context.team = plan->context->team;
    return context;
}

static rf_footprint block_bytes(const rf_plan *plan) {
    const rf_context context = projecting_context(plan);
    rf_scene scene = {plan->volume.grid, plan->views.geometry, .room = plan->room};
    scene.geometry.views = block_views(plan);
    const int64_t images = rf_geometry_pixels(&scene.geometry) * (int64_t)sizeof(float),
                  work = rf_operator_bytes(&context, &scene, RF_FORWARD);
    return plan->room ? (rf_footprint){2 * images + work}
                      : (rf_footprint){images, work + (context.device ? 2 * images : 0)};
}

static rf_status plan_task(rf_plan *plan, rf_footprint *bytes) {
    const bool counts = rf_job_has(&plan->job, RF_KEY_SIMULATE);
    RF_TRY(counts ? rf_job_fill(&plan->job, RF_KEY_SEED) : RF_OK);
    plan->exchange_bytes = (1 + counts) * rf_geometry_pixels(&plan->views.geometry) * (int64_t)sizeof(float);
    if (!plan->loaded && !rf_plan_fits(plan, block_bytes(plan)) && rf_voxels_plan_spill(plan))
        for (plan->room = rf_max(plan->memory / 2, LEAST_ROOM);
             plan->room > LEAST_ROOM && !rf_plan_fits(plan, block_bytes(plan));)
            plan->room /= 2;
    *bytes = block_bytes(plan);
    return RF_OK;
}

static rf_status project_in_memory(const rf_plan *plan, const rf_geometry *block, float *to) {
    const rf_array images =
        rf_array_dense(to, RF_F32, 3, (const int64_t[]){block->views, block->rows, block->columns});
    rf_error *error = plan->scope->error;
    rf_projector *projector;
    RF_TRY(rf_projector_create(plan->context, &plan->volume.grid, block, &projector, error));
    const rf_status status = rf_project(projector, &plan->voxels, plan->pose, &images, NULL, error);
    rf_projector_destroy(projector);
    return status;
}

static rf_status project_spill(const rf_plan *plan, const rf_geometry *block, float *to) {
    const rf_context context = projecting_context(plan);
    const rf_scene scene = {plan->volume.grid, *block, .room = plan->room, &plan->spill->store};
    rf_error *error = plan->scope->error;
    rf_se3 placement;
    RF_TRY(rf_placement_read(&scene.grid, plan->pose, &placement, error));
    void *work = rf_alloc(rf_operator_bytes(&context, &scene, RF_FORWARD), 1);
    if (!work)
        return RF_OUT_OF_MEMORY(error, "the projector");
    const rf_stance stance = rf_stance_of(placement);
    const rf_project_call call = {
        &scene,
        {stance, stance},
        rf_array_dense(to, RF_F32, 1, (const int64_t[]){rf_geometry_pixels(block)})};
    const rf_faults faults = rf_operator_forward(&context, work, &call);
    free(work);
    RF_TRY(rf_context_finish(&context, rf_spill_status(plan->scope, plan->spill), error));
    return faults.count ? RF_FAIL(error, RF_BAD_RESULT,
                                  "the line integrals are not finite: the volume holds huge values")
                        : RF_OK;
}

static rf_status draw_counts(const rf_plan *plan, int64_t first_pixel, int64_t pixels, void *images) {
    const rf_simulate_call call = {pixels,
                                   rf_array_dense(images, RF_F32, 1, &pixels),
                                   rf_array_dense(images, RF_U32, 1, &pixels),
                                   rf_job_number(&plan->job, RF_KEY_SIMULATE_PHOTONS),
                                   (uint64_t)rf_job_number(&plan->job, RF_KEY_SEED),
                                   (uint64_t)first_pixel};
    rf_faults faults;
    RF_TRY(rf_simulate_part(plan->context, call, &faults, plan->scope->error));
    if (faults.count == 0)
        return RF_OK;
    const rf_geometry *g = &plan->views.geometry;
    return RF_FAIL(
        plan->scope->error, RF_BAD_RESULT,
        "the line integral at %s is so far below 0 that its count passes 32 bits; check \"volume.units\"",
        rf_index_label((const int64_t[]){g->views, g->rows, g->columns}, 3, first_pixel + faults.first).text);
}

static rf_status share_counts(const rf_plan *plan, int64_t first_pixel, int64_t pixels, float *images) {
    rf_team *team = plan->context->team;
    const rf_share own = rf_team_part(team, pixels);
    RF_TRY(own.count ? draw_counts(plan, first_pixel + own.first, own.count, images + own.first) : RF_OK);
    if (team)
        rf_team_share(team, images, pixels, sizeof *images);
    return rf_team_status(team, plan->scope->error);
}

static rf_status make_images(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    const rf_plan *plan = entry->source;
    rf_scope *scope = plan->scope;
    rf_geometry block = plan->views.geometry;
    RF_TRY(rf_scope_progress(scope, (double)first / (double)block.views));
    block.vectors += 12 * first;
    block.views = count;
    const rf_activity before = rf_scope_clock(scope, RF_COMPUTING);
    rf_status status = (plan->spill ? project_spill : project_in_memory)(plan, &block, to);
    if (status != RF_OK && first)
        rf_error_prepend(scope->error, "counting from view %" PRId64 ", ", first);
    if (status == RF_OK && entry->set.kind == 'u')
        status = share_counts(plan, first * block.rows * block.columns, rf_geometry_pixels(&block), to);
    rf_scope_clock(scope, before);
    return status;
}

static rf_status make_flat(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    (void)first;
    const rf_plan *plan = entry->source;
    const float photons = (float)rf_job_number(&plan->job, RF_KEY_SIMULATE_PHOTONS);
    for (int64_t i = 0; i < count * entry->set.shape[1] * entry->set.shape[2]; i++)
        ((float *)to)[i] = photons;
    return RF_OK;
}

static void release_volume(void *staging) {
    (void)rf_staging_finish(staging, RF_OK, NULL);
}

/* The volume goes to a device once, and not once a block. */
static rf_status stage_volume(rf_plan *plan) {
    rf_staging *staging = rf_scope_alloc(plan->scope, 1, sizeof *staging, "the job's records");
    RF_NEED(staging);
    *staging = (rf_staging){plan->context};
    RF_TRY(rf_scope_hold(plan->scope, staging, release_volume));
    rf_stage_input(staging, &plan->voxels);
    return rf_context_finish(plan->context, rf_staging_status(staging, plan->scope->error),
                             plan->scope->error);
}

static rf_status run_task(rf_plan *plan, const char *job, const char *checkpoint, rf_outcome *outcome) {
    (void)checkpoint;
    RF_TRY(plan->spill ? RF_OK : stage_volume(plan));
    const rf_geometry *g = &plan->views.geometry;
    const bool counts = rf_job_has(&plan->job, RF_KEY_SIMULATE);
    rf_result *result = &outcome->result;
    outcome->converged = true;
    outcome->stop_reason = "done";
    rf_result_start(plan->scope, "this run", job, outcome->stop_reason, result);
    rf_result_add(result, (rf_entry){"/exchange/data", NULL,
                                     rf_set_of(counts ? 'u' : 'f', 4, 3,
                                               (const int64_t[]){g->views, g->rows, g->columns}),
                                     .make = make_images, .source = plan, .block = block_views(plan)});
    rf_result_add_text(result, "/exchange/data", "kind",
                       rf_keys[RF_KEY_KIND].choices[counts ? RF_KIND_COUNTS : RF_KIND_LINE_INTEGRAL]);
    if (counts)
        rf_result_add(result, (rf_entry){"/exchange/data_white", NULL,
                                         rf_set_of('f', 4, 3, (const int64_t[]){1, g->rows, g->columns}),
                                         .make = make_flat, .source = plan, .block = 1});
    if (plan->views.angles_deg) {
        rf_result_add_doubles(result, "/exchange/theta", NULL, plan->views.angles_deg, 1, &g->views);
        rf_result_add_text(result, "/exchange/theta", "units", "degrees");
    }
    rf_result_add_views(result, &plan->views);
    rf_result_add_doubles(result, "/pose/matrix", NULL, plan->pose, 2, (const int64_t[]){4, 4});
    rf_result_add_doubles(result, "/history/loss", NULL, NULL, 1, (const int64_t[]){0});
    RF_NEED(outcome->text = rf_scope_format(
                plan->scope, "projected %" PRId64 " view%s of %" PRId64 " x %" PRId64 " pixels, as %s\n",
                g->views, g->views == 1 ? "" : "s", g->rows, g->columns,
                counts ? "Poisson counts" : "line integrals"));
    return result->status;
}

static void draw(rf_page *page, rf_plan *plan) {
    rf_draw_projection(page, plan);
}

const rf_task_kind rf_project_task = {rf_plan_open,     plan_task, rf_plan_load,
                                      rf_plan_describe, run_task,  .draw = draw};
