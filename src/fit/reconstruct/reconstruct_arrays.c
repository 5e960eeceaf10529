/* rf_reconstruct, the public call from arrays to arrays: checks its arguments, runs the driver of
   reconstruction.h, and copies the results out. */
#include "base/error.h"
#include "base/fpmode.h"
#include "fit/reconstruct/reconstruction.h"
#include "geometry/field_of_view.h"
#include "ops/correlation.h"
#include "ops/objective.h"
#include "ops/projector.h"
#include "solve/iteration.h"

#include <stdio.h>

/* Far beyond any use, and far from overflow. */
static const double MAX_PRIOR = 1e6;
/* The most that an affine may have off its diagonal, relative to the spacing: no more than rounding. */
static const double MAX_OBLIQUITY = 1e-9;

static rf_status check_options(const rf_reconstruct_options *options, rf_error *error) {
    const uint64_t known = RF_REFINE_AXIS | RF_REFINE_SHIFT | RF_REFINE_ANGLE | RF_REFINE_RIGID;
    if (options->size != sizeof *options || (unsigned)options->method > RF_METHOD_FBP ||
        (unsigned)options->filter > RF_HANN || (options->refine & ~known))
        return RF_REFUSE(
            error,
            "start the options from rf_reconstruct_default, and give a known method, filter and refinement");
    if (options->nuisance & ~(uint64_t)(RF_SCANNER_NUISANCES | RF_NUISANCE_AUTO))
        return RF_REFUSE(error, "a reconstruction's nuisances are rings, flux and hardening");
    if (!(options->sample_diameter >= 0))
        return RF_REFUSE(error, "the sample's diameter is %g, but must be above 0, or 0 if it is not known",
                         options->sample_diameter);
    if (!(options->prior >= 0 && options->prior <= MAX_PRIOR) || options->max_iterations < 1)
        return RF_REFUSE(error, "the prior must be from 0 to 1e6, and max_iterations at least 1");
    return RF_OK;
}

static bool lies_along_axes(const rf_grid *grid) {
    for (int row = 0; row < 3; row++) {
        const double spacing = rf_grid_spacing(grid, row);
        if (!(spacing > 0))
            return false;
        for (int column = 0; column < 3; column++)
            if (column != row && !(fabs(grid->affine[4 * row + column]) <= MAX_OBLIQUITY * spacing))
                return false;
    }
    return true;
}

static rf_status check_arrays(rf_context *context, const rf_geometry *g, const rf_observations *observations,
                              const rf_grid *grid, const rf_array *volume, rf_error *error) {
    RF_TRY(rf_grid_check(grid, error));
    RF_TRY(rf_geometry_check(g, error));
    if (!lies_along_axes(grid))
        return RF_REFUSE(
            error,
            "the grid must lie along the axes, as rf_grid_centred makes it; only its origin may differ");
    RF_TRY(rf_grid_check_scanned(grid, g, error));
    const rf_array voxels = rf_array_dense(NULL, RF_F32, 3, grid->shape);
    const rf_array pixels = rf_array_dense(NULL, RF_F32, 3, (const int64_t[]){g->views, g->rows, g->columns});
    RF_TRY(rf_array_check(volume, "the volume", RF_TYPES(RF_F32), RF_OUTPUT, &voxels, error));
    RF_TRY(rf_observations_validate(context, observations, NULL, error));
    RF_TRY(
        rf_array_check(&observations->values, "the observation", RF_TYPES(RF_F32), RF_INPUT, &pixels, error));
    if (rf_loss_correlates(observations->loss))
        return RF_REFUSE(error,
                         "a correlation leaves the scale of a volume open, so it cannot reconstruct one");
    return RF_OK;
}

/* The driver needs the observations on the host, with a dense mask that it may write to. */
static rf_status bring_to_host(rf_observations *o, rf_device_copies *copies, rf_heap *heap, rf_error *error) {
    rf_array *const arrays[] = {&o->values, &o->weights, &o->mask, &o->photons, &o->dark};
    for (int i = 0; i < RF_COUNT(arrays); i++)
        rf_copy_input_to_host(copies, arrays[i]);
    RF_TRY(rf_device_copies_status(copies, error));
    const int64_t count = rf_array_count(&o->values);
    const rf_array given = rf_array_broadcast(&o->mask, &o->values);
    uint8_t *mask = rf_heap_take(heap, count, sizeof *mask);
    if (!mask)
        return RF_OUT_OF_MEMORY(error, "the mask");
    for (int64_t i = 0; i < count; i++)
        mask[i] = rf_array_given(&given) ? *(const uint8_t *)rf_array_at(&given, i) : 1;
    if (!memchr(mask, 1, (size_t)count))
        return RF_REFUSE(error, "every pixel is masked, so there is nothing to fit");
    o->mask = rf_array_dense(mask, RF_U8, 3, o->values.shape);
    return RF_OK;
}

/* What the driver's callbacks need. */
typedef struct array_call {
    const rf_reconstruct_options *options;
    const rf_array *volume;
    rf_heap heap;
} array_call;

static rf_status report_progress(void *user, const rf_iteration *iteration, rf_error *error) {
    const rf_reconstruct_options *options = ((array_call *)user)->options;
    return rf_iteration_report(options->on_iteration, options->user, iteration, error);
}

static rf_status report_iteration(void *user, const rf_statistical_fit *fit, const rf_iteration *iteration,
                                  rf_error *error) {
    (void)fit;
    return report_progress(user, iteration, error);
}

/* Parts go straight into the caller's volume, if they can. */
static rf_status place_volume(void *user, int64_t voxels, rf_store *store, rf_error *error) {
    array_call *call = user;
    const bool direct = rf_array_is_dense(call->volume);
    store->values = direct ? call->volume->data : rf_heap_take(&call->heap, voxels, sizeof(float));
    return store->values ? RF_OK : RF_OUT_OF_MEMORY(error, "the volume");
}

static rf_status write_volume(rf_reconstruction *reconstruction, const rf_array *volume, rf_heap *heap,
                              rf_error *error) {
    const rf_range slices = {.count = volume->shape[0]};
    if (reconstruction->own.store.values == volume->data)
        return RF_OK;
    if (rf_array_is_dense(volume))
        return rf_reconstruction_read(reconstruction, slices, volume->data, error);
    const int64_t count = rf_array_count(volume);
    float *dense = rf_heap_take(heap, count, sizeof *dense);
    if (!dense)
        return RF_OUT_OF_MEMORY(error, "the volume");
    RF_TRY(rf_reconstruction_read(reconstruction, slices, dense, error));
    for (int64_t i = 0; i < count; i++)
        rf_array_store(volume, i, dense[i]);
    return RF_OK;
}

/* `to` is optional, and no `from` stands for zeros. */
static void write_motions(double (*to)[RF_MOTIONS], double (*from)[RF_MOTIONS], int64_t views) {
    if (to && from)
        memcpy(to, from, (size_t)views * sizeof *to);
    else if (to)
        memset(to, 0, (size_t)views * sizeof *to);
}

static void write_geometry(const rf_refined_geometry *refined, const rf_reconstruct_options *options) {
    const int64_t views = refined->geometry.views;
    if (options->vectors)
        memmove(options->vectors, refined->geometry.vectors, (size_t)views * sizeof *options->vectors);
    write_motions(options->motions, refined->motions, views);
    write_motions(options->motion_sigmas, refined->motion_sigmas, views);
}

static rf_reconstruct_result result_of(const rf_reconstruction *r) {
    rf_reconstruct_result result = {.size = sizeof result,
                                    .stop = r->stop,
                                    .iterations = r->fit_summary.iterations,
                                    .masked = r->survey.zingers + r->survey.striped,
                                    .loss = r->fit_summary.loss,
                                    .air = r->survey.air,
                                    .blank_views = r->survey.blank,
                                    .unexplained = r->survey.verdict.unexplained};
    memcpy(result.axis, r->refined.axis, sizeof result.axis);
    memcpy(result.axis_sigma, r->refined.axis_sigma, sizeof result.axis_sigma);
    rf_error advice;
    rf_verdict_explain(&r->survey.verdict, r->better_axis, &advice);
    (void)snprintf(result.advice, sizeof result.advice, "%.*s", (int)sizeof result.advice - 1,
                   advice.message);
    return result;
}

static rf_status reconstruct(const rf_context *context, const rf_geometry *geometry,
                             rf_observations observations, const rf_grid *grid, const rf_array *volume,
                             rf_reconstruct_options *options, rf_reconstruct_result *result,
                             rf_error *error) {
    array_call call = {.options = options, .volume = volume};
    rf_device_copies copies = {.context = context};
    rf_status status = bring_to_host(&observations, &copies, &call.heap, error);
    rf_reconstruction reconstruction = {
        .context = context,
        .settings = {.method = options->method,
                     .filter = options->filter,
                     .nuisance = rf_scanner_nuisances((unsigned)options->nuisance),
                     .fit = {.sample_diameter = options->sample_diameter,
                             .refine = (unsigned)options->refine,
                             .prior = options->prior,
                             .max_iterations = options->max_iterations}},
        .callbacks = {.user = &call,
                      .on_iteration = report_iteration,
                      .on_progress = report_progress,
                      .place_volume = place_volume},
        .geometry = *geometry,
        .images = {.rows = {.count = geometry->rows}, .observations = observations},
        .grid = *grid};
    if (status == RF_OK)
        status = rf_reconstruction_choose_route(&reconstruction, error);
    if (status == RF_OK)
        status = rf_reconstruction_run(&reconstruction, RF_PHASE_VERDICT, error);
    if (status == RF_OK)
        status = write_volume(&reconstruction, volume, &call.heap, error);
    /* Reading the volume has waited for the device, so no failure can follow. */
    if (status == RF_OK) {
        write_geometry(&reconstruction.refined, options);
        *result = result_of(&reconstruction);
    }
    status = rf_device_copies_finish(&copies, status, error);
    rf_reconstruction_destroy(&reconstruction);
    rf_heap_free(&call.heap);
    return status;
}

rf_status rf_reconstruct(rf_context *context, const rf_geometry *geometry,
                         const rf_observations *observations, const rf_grid *grid, const rf_array *volume,
                         const rf_reconstruct_options *options, rf_reconstruct_result *result,
                         rf_error *error) {
    if (!context || !result || result->size != sizeof *result)
        return RF_REFUSE(
            error,
            "a reconstruction needs a context, and a result whose size is sizeof(rf_reconstruct_result)");
    const fenv_t mode = rf_fp_enter();
    rf_status status = options ? check_options(options, error) : RF_OK;
    rf_reconstruct_options chosen = options && status == RF_OK ? *options : rf_reconstruct_default();
    if (status == RF_OK)
        status = check_arrays(context, geometry, observations, grid, volume, error);
    if (status == RF_OK && chosen.method == RF_METHOD_FBP)
        status = rf_fbp_check(geometry, error);
    if (status == RF_OK)
        status = reconstruct(context, geometry, *observations, grid, volume, &chosen, result, error);
    rf_fp_leave(&mode);
    return status;
}
