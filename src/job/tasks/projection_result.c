#include "job/tasks/projection_result.h"

#include "job/inputs/store_views.h"

#include <inttypes.h>

/* A detector that adds up energies gives no whole numbers. */
static rf_type image_type(const rf_job *job, const rf_physics *physics) {
    return rf_job_has(job, RF_KEY_SIMULATE) && !physics->integrating ? RF_U32 : RF_F32;
}

rf_status rf_render_job_views(const rf_job *job, const rf_physics_model *model, rf_render_call call,
                              void *images) {
    rf_error *error = job->scope->error;
    const int64_t pixels = rf_geometry_pixels(&call.scene->geometry);
    call.photons = rf_job_number_or(job, RF_KEY_SIMULATE_PHOTONS, 0);
    call.seed = (uint64_t)rf_job_number_or(job, RF_KEY_SEED, 0);
    call.images = rf_array_dense(images, image_type(job, &model->physics), 1, &pixels);
    rf_device_copies copies = {.context = model->context};
    rf_copy_output_from_device(&copies, &call.images);
    int64_t bad_view = -1;
    rf_status status = rf_device_copies_status(&copies, error);
    if (status == RF_OK)
        status = rf_render(model, &call, &bad_view, error);
    RF_TRY(rf_device_copies_finish(&copies, status, error));
    if (bad_view >= 0)
        return RF_FAIL(
            error, RF_BAD_RESULT,
            "the signal in view %s is not finite, or its count passes 32 bits: the volume holds huge "
            "values, or some far below 0; check \"volume.units\"",
            rf_count_label(call.first_view + bad_view).text);
    return RF_OK;
}

static rf_status make_flat(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    (void)first;
    const rf_job *job = entry->source;
    const float photons = (float)rf_job_number(job, RF_KEY_SIMULATE_PHOTONS);
    for (int64_t i = 0; i < count * entry->set.shape[1] * entry->set.shape[2]; i++)
        ((float *)to)[i] = photons;
    return RF_OK;
}

static void store_images(rf_job *job, const rf_geometry *g, const rf_physics *physics, rf_entry images,
                         rf_result *result) {
    const bool counts = rf_job_has(job, RF_KEY_SIMULATE);
    images.path = "/exchange/data";
    images.set = rf_dataset_of(image_type(job, physics) == RF_U32 ? 'u' : 'f', 4, 3,
                               (const int64_t[]){g->views, g->rows, g->columns});
    rf_result_add(result, images);
    rf_result_add_text(result, "/exchange/data", "kind",
                       rf_keys[RF_KEY_KIND].choices[counts ? RF_KIND_COUNTS : RF_KIND_LINE_INTEGRAL]);
    if (counts)
        rf_result_add(result,
                      (rf_entry){.path = "/exchange/data_white",
                                 .set = rf_dataset_of('f', 4, 3, (const int64_t[]){1, g->rows, g->columns}),
                                 .make = make_flat,
                                 .source = job,
                                 .block = 1});
}

rf_status rf_projection_finish(rf_task *task, const char *job_text, const rf_views *views,
                               const rf_physics_input *physics, rf_entry images, rf_outcome *outcome) {
    const rf_geometry *g = &views->geometry;
    rf_result *result = &outcome->result;
    rf_outcome_set_done(outcome);
    rf_result_start(task->scope, "this run", job_text, outcome->stop_reason, result);
    store_images(&task->job, g, &physics->physics, images, result);
    if (views->angles_deg) {
        rf_result_add_doubles(result, "/exchange/theta", NULL, views->angles_deg, 1, &g->views);
        rf_result_add_text(result, "/exchange/theta", "units", "degrees");
    }
    const int64_t energies = physics->beam.count;
    if (energies) {
        rf_result_add_doubles(result, "/physics/energies_kev", NULL, physics->beam.kev, 1, &energies);
        rf_result_add_doubles(result, "/physics/weights", NULL, physics->beam.photons, 1, &energies);
    }
    rf_result_add_views(result, views);
    rf_result_add_doubles(result, "/history/loss", NULL, NULL, 1, (const int64_t[]){0});
    const char *noise = physics->physics.integrating ? "an integrating detector's counts" : "Poisson counts";
    RF_NEED(outcome->text = rf_scope_format(
                task->scope, "projected %" PRId64 " view%s of %" PRId64 " x %" PRId64 " pixels, as %s\n",
                g->views, g->views == 1 ? "" : "s", g->rows, g->columns,
                rf_job_has(&task->job, RF_KEY_SIMULATE) ? noise : "line integrals"));
    return result->status;
}
