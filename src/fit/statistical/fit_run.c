/* Places a fit, gives it its memory and its observations, and iterates. */
#include "fit/statistical/fit_run.h"

#include "base/checksum.h"
#include "fit/statistical/distribute.h"
#include "ops/objective.h"

/* Sets a fit up for one rank, as far as its memory can be planned. Its views go in `heap`. */
static rf_status place(const rf_fit_run *run, rf_rank rank, rf_heap *heap, rf_statistical_fit *fit,
                       rf_error *error) {
    double *vectors = rf_heap_take(heap, run->geometry.views, sizeof(double[RF_VIEW_NUMBERS]));
    if (!vectors)
        return RF_OUT_OF_MEMORY(error, "the views");
    *fit = (rf_statistical_fit){.problem = {.context = run->context},
                                .survey = run->survey,
                                .settings = run->settings,
                                .corrections = run->corrections,
                                .first_row = run->first_row};
    rank.rows_reversed = rf_view_at(&run->geometry, 0).v.z < 0;
    rf_pyramid *pyramid = &fit->problem.pyramid;
    pyramid->rank = rank;
    /* These two decide which arrays the binned levels have. */
    pyramid->settings.loss = run->observations.loss;
    pyramid->levels[0].observed.dark = run->observations.dark;
    return rf_statistical_fit_place(fit, &run->grid, &run->geometry, vectors, error);
}

rf_status rf_fit_run_needs(const rf_fit_run *run, rf_rank rank, rf_fit_needs *needs, rf_error *error) {
    rf_heap heap = {0};
    rf_statistical_fit fit;
    const rf_status status = place(run, rank, &heap, &fit, error);
    if (status == RF_OK) {
        *needs = rf_statistical_fit_needs(&fit);
        const int64_t band = rank.count > 1 ? rf_band_bytes(&fit.problem.pyramid, &run->observations) : 0;
        needs->memory.host += band;
        needs->memory.backend += run->context->device ? band : 0;
    }
    rf_heap_free(&heap);
    return status;
}

static rf_status create(rf_fit_run *run, rf_error *error) {
    const rf_communicator *communicator = run->context->communicator;
    rf_pyramid *pyramid = &run->fit.problem.pyramid;
    RF_TRY(place(run, rf_communicator_rank(communicator), &run->heap, &run->fit, error));
    rf_observations own = run->observations;
    if (communicator)
        RF_TRY(rf_band_allocate(pyramid, &run->observations, &run->heap, &own, error));
    RF_TRY(rf_observations_prepare(&own, RF_FORM_DEPTH, &pyramid->settings, &pyramid->levels[0].observed,
                                   error));
    RF_TRY(rf_statistical_fit_create(&run->fit, error));
    if (communicator)
        RF_TRY(rf_band_distribute(run->context, pyramid, &run->observations, run->stored, &run->heap, &own,
                                  error));
    run->copies = (rf_device_copies){.context = run->context};
    return rf_statistical_fit_observe(&run->fit, &run->copies, error);
}

static rf_status report_iteration(const rf_fit_run *run, rf_error *error) {
    if (!run->callbacks.on_iteration)
        return RF_OK;
    const rf_statistical_fit *fit = &run->fit;
    const rf_iteration iteration = {.number = fit->state->iterations,
                                    .level = fit->state->subproblem.level,
                                    .loss = fit->state->optimiser.loss,
                                    .checksum =
                                        rf_checksum(0, fit->host_state, (size_t)fit->host_state_bytes),
                                    .progress = rf_statistical_fit_progress(fit)};
    return run->callbacks.on_iteration(run->callbacks.user, fit, &iteration, error);
}

rf_status rf_fit_run_solve(rf_fit_run *run, rf_error *error) {
    rf_statistical_fit *fit = &run->fit;
    RF_TRY(create(run, error));
    if (run->callbacks.on_start)
        RF_TRY(run->callbacks.on_start(run->callbacks.user, fit, error));
    while (!rf_statistical_fit_is_done(fit) && fit->state->iterations < run->settings.max_iterations) {
        RF_TRY(rf_statistical_fit_iterate(fit, error));
        RF_TRY(report_iteration(run, error));
    }
    run->summary = rf_statistical_fit_finish(fit);
    return rf_context_finish(run->context, RF_OK, error);
}

void rf_fit_run_destroy(rf_fit_run *run) {
    rf_statistical_fit_destroy(&run->fit);
    if (run->copies.context)
        (void)rf_device_copies_finish(&run->copies, RF_OK, NULL);
    run->copies = (rf_device_copies){0};
    rf_heap_free(&run->heap);
}

rf_observations rf_line_integral_observations(const rf_geometry *g, float *values, float *weights) {
    const int64_t shape[3] = {g->views, g->rows, g->columns};
    rf_observations observations = rf_observations_default();
    observations.loss = RF_GAUSSIAN;
    observations.domain = RF_LOG;
    observations.values = rf_array_dense(values, RF_F32, 3, shape);
    if (weights)
        observations.weights = rf_array_dense(weights, RF_F32, 3, shape);
    return observations;
}

rf_status rf_fit_run_crop(rf_fit_run *run, rf_range rows, rf_error *error) {
    rf_geometry *g = &run->geometry;
    double *vectors = rf_heap_take(&run->heap, g->views, sizeof(double[RF_VIEW_NUMBERS]));
    if (!vectors)
        return RF_OUT_OF_MEMORY(error, "the views");
    for (int64_t i = 0; i < g->views; i++) {
        const rf_view view = rf_view_crop(rf_view_at(g, i), rows, (rf_range){.count = g->columns});
        rf_view_store(&view, vectors, i);
    }
    g->vectors = vectors;
    g->rows = rows.count;
    run->first_row += rows.first;
    return RF_OK;
}
