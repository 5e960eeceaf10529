#include "job/reconstruct/settings.h"

#include "job/inputs/nuisances.h"

static rf_status read_filter(rf_job *job, const rf_geometry *geometry, rf_reconstruction_settings *settings) {
    if (settings->method != RF_METHOD_FBP) {
        if (rf_job_has(job, RF_KEY_FILTER))
            return RF_JOB_REFUSE(job, "\"fit.filter\" is for the method \"fbp\"; for \"statistical\", "
                                      "\"fit.prior\" sets the smoothness");
        return RF_OK;
    }
    RF_TRY(rf_job_fill(job, RF_KEY_FILTER));
    settings->filter = (rf_fbp_filter)rf_job_choice(job, RF_KEY_FILTER);
    return rf_scope_prefix_error(job->scope, rf_fbp_check(geometry, job->scope->error), job->path);
}

/* Phase retrieval takes the energy for itself, and one energy does not harden. */
static rf_status read_spectrum(rf_job *job, const rf_geometry *geometry, rf_physics_input *physics,
                               rf_fit_settings *fit) {
    if (rf_job_has(job, RF_KEY_DELTA_BETA))
        return RF_OK;
    RF_TRY(rf_physics_input_read(job, geometry, physics));
    const rf_spectrum_input *beam = &physics->beam;
    if (beam->count > 1 || (beam->count == 1 && beam->kev[0] != rf_job_number(job, RF_KEY_REFERENCE_ENERGY)))
        fit->physics = &physics->physics;
    return RF_OK;
}

rf_status rf_reconstruction_settings_read(rf_job *job, const rf_geometry *geometry, rf_physics_input *physics,
                                          rf_reconstruction_settings *settings) {
    unsigned nuisance;
    RF_TRY(rf_nuisances_read(job, RF_SCANNER_NUISANCES, &nuisance));
    RF_TRY(rf_job_fill(job, RF_KEY_METHOD));
    RF_TRY(rf_job_fill(job, RF_KEY_REFINE));
    RF_TRY(rf_job_fill(job, RF_KEY_PRIOR));
    RF_TRY(rf_job_fill_number(job, RF_KEY_MAX_ITERATIONS, (double)rf_reconstruct_default().max_iterations));
    *settings = (rf_reconstruction_settings){
        .method = (rf_method)rf_job_choice(job, RF_KEY_METHOD),
        .nuisance = rf_scanner_nuisances(nuisance),
        .noise_is_correlated = rf_job_has(job, RF_KEY_DELTA_BETA),
        .fit = {.refine = rf_job_choices(job, RF_KEY_REFINE),
                .prior = rf_job_number(job, RF_KEY_PRIOR),
                .max_iterations = (int64_t)rf_job_number(job, RF_KEY_MAX_ITERATIONS),
                .sample_diameter = rf_job_number_or(job, RF_KEY_SAMPLE_DIAMETER, 0)}};
    RF_TRY(read_spectrum(job, geometry, physics, &settings->fit));
    return read_filter(job, geometry, settings);
}
