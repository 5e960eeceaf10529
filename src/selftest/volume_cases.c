/* Reconstructions, which between them run every map kernel. */
#include "backend/objective.h"
#include "base/error.h"
#include "base/fpmode.h"
#include "fit/fbp.h"
#include "fit/reconstruct.h"
#include "fit/scan_shape.h"
#include "selftest/stand.h"

static rf_status fit_volume(rf_run *run, rf_reconstruction *fit) {
    const fenv_t mode = rf_fp_enter();
    rf_status status = rf_reconstruction_create(fit, run->error);
    if (status == RF_OK)
        status = rf_reconstruction_observe(fit, &run->staging, run->error);
    /* A few iterations of every stage. */
    while (status == RF_OK && !rf_reconstruction_finished(fit)) {
        status = rf_reconstruction_iterate(fit, run->error);
        fit->state->stage_finished |= fit->state->stage_iterations == (fit->state->stage.level ? 4 : 2);
    }
    if (status == RF_OK) {
        const double loss = rf_reconstruction_conclude(fit);
        rf_run_fold(run, &loss, sizeof loss);
        rf_run_fold(run, fit->host_state, (size_t)fit->host_state_bytes);
    }
    rf_reconstruction_destroy(fit);
    rf_fp_leave(&mode);
    return status;
}

static rf_status filter_and_backproject(const rf_fbp_call *call, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    const rf_status status = rf_fbp(call, error);
    rf_fp_leave(&mode);
    return status;
}

rf_status rf_case_reconstruct(rf_run *run) {
    static const rf_layout small = {{17, 25, 25}, {9, 17, 27}, 500},
                           large = {{128, 128, 128}, {128, 128, 128}, 500};
    rf_stand s;
    RF_TRY(rf_stand_make(run, run->timed ? &large : &small, true, &s));
    RF_TRY(rf_stand_observe(run, &s));
    const rf_array depth = rf_run_array(run, RF_F32, 3, s.images.shape);
    RF_TRY(run->status);
    rf_reconstruction fit = {{run->context},
                             .refine = run->variant & RF_CASE_PARALLEL ? RF_REFINE_SHIFT | RF_REFINE_ANGLE
                                                                       : RF_REFINE_AXIS | RF_REFINE_RIGID,
                             .smoothing = 1};
    rf_pyramid *pyramid = &fit.problem.pyramid;
    rf_observed *observed = &pyramid->levels[0].observed;
    const rf_context host = rf_context_on_host(run->context);
    RF_TRY(rf_observations_prepare(&s.observations, RF_FORM_DEPTH, &pyramid->model, observed, run->error));
    rf_measure_depth(&host, depth.shape, pyramid->model, observed, depth.data);
    if (!rf_survey_scan(&s.scene.geometry, pyramid->model, observed, s.observations.mask.data,
                        &(rf_store){depth.data}, &fit.survey))
        return RF_OUT_OF_MEMORY(run->error, "the survey");
    run->items = 1;
    if (run->variant & RF_CASE_FILTERED) {
        const rf_fbp_call call = {run->context, s.scene.grid, s.scene.geometry,   RF_HANN,
                                  fit.survey,   {depth.data}, s.scene.volume.data};
        RF_CALL(run, filter_and_backproject(&call, run->error));
        rf_run_fold_array(run, &s.scene.volume);
        return run->status;
    }
    pyramid->levels[0].scene =
        (rf_scene){rf_padded_grid(&s.scene.grid, &s.scene.geometry, &fit.survey, true), s.scene.geometry};

    RF_CALL(run, fit_volume(run, &fit));
    return run->status;
}
