/* The case of the calls that programs chain: batches, the image model's stages with their gradients, an
   objective's further outputs, and a pose's information. */
#include "rayfit/rayfit.h"
#include "selftest/fixture.h"

enum { POSES = 3, MATERIALS = 2, ENERGIES = 19, VIEWS = 2, ROWS = 5, COLUMNS = 19 };

static rf_array random_array(rf_run *run, int rank, const int64_t *shape, double low, double high) {
    const rf_array array = rf_run_array(run, RF_F64, rank, shape);
    for (int64_t i = 0; array.data && i < rf_array_count(&array); i++)
        rf_array_store(&array, i, low + (high - low) * rf_run_uniform((uint64_t)run->allocations, i));
    return array;
}

/* Forward, and then backward with the output as the seed. */
static rf_status run_stage(rf_run *run, rf_stage stage, const rf_array *input,
                           const rf_parameters *parameters, const rf_array *output) {
    static const int64_t most = (int64_t)POSES * MATERIALS * VIEWS * ROWS * COLUMNS;
    double *memory = rf_run_array(run, RF_F64, 2, (const int64_t[]){1 + RF_MAX_PARAMETERS, most}).data;
    RF_TRY(run->status);
    const rf_array by_input = rf_array_dense(memory, RF_F64, input->rank, input->shape);
    rf_parameters gradients = {0};
    for (int i = 0; i < (stage == RF_RESPONSE ? 1 : RF_MAX_PARAMETERS); i++)
        if (rf_array_given(&parameters->of[i]))
            gradients.of[i] = rf_array_dense(memory + (1 + i) * most, RF_F64, parameters->of[i].rank,
                                             parameters->of[i].shape);
    RF_CALL(run, rf_stage_forward(run->context, stage, input, parameters, output, run->error));
    RF_CALL(run, rf_stage_backward(run->context, stage, input, parameters, output, &by_input, &gradients,
                                   run->error));
    rf_run_hash_array(run, output);
    rf_run_hash(run, memory, sizeof(double[1 + RF_MAX_PARAMETERS]) * (size_t)most);
    return run->status;
}

static rf_array numbers(const double *values, int64_t count) {
    return rf_array_dense(values, RF_F64, count > 1, &count);
}

/* From depths (material, pose, view, row, column). */
static rf_status run_stages(rf_run *run, const rf_array *depths) {
    const int64_t *shape = depths->shape + 1;
    const rf_array signal = rf_run_array(run, RF_F64, 4, shape), output = rf_run_array(run, RF_F32, 4, shape);
    const rf_array weights = random_array(run, 1, (const int64_t[]){ENERGIES}, 0, 1);
    const rf_array ratios = random_array(run, 2, (const int64_t[]){ENERGIES, MATERIALS}, 0.5, 2);
    const rf_array sigma = numbers((const double[]){0.4, 2.5}, 2), half = numbers((const double[]){0.5}, 1);
    RF_TRY(run_stage(run, RF_SPECTRUM, depths, &(rf_parameters){.of = {weights, ratios}}, &signal));
    RF_TRY(run_stage(run, RF_SCATTER, &signal, &(rf_parameters){.of = {half, sigma}}, &output));
    RF_TRY(run_stage(run, RF_BLUR, &signal, &(rf_parameters){.of = {sigma}}, &output));
    const rf_parameters curve = {
        .of = {random_array(run, 1, (const int64_t[]){13}, 0, 1), numbers((const double[]){1, 0.1, 0.9}, 3)}};
    RF_TRY(run_stage(run, RF_RESPONSE, &signal, &curve, &output));
    const rf_parameters pointwise = {
        .of = {[RF_PARAMETER_PHOTONS] = random_array(run, 2, shape + 2, 50, 90),
               [RF_PARAMETER_GAIN] = random_array(run, 3, (const int64_t[]){VIEWS, 1, 1}, 1, 2),
               [RF_PARAMETER_SOFT_FRACTION] = half,
               [RF_PARAMETER_HARDENING_RATE] = half}};
    RF_TRY(run_stage(run, RF_EXPECTED_COUNTS, &signal, &pointwise, &output));

    rf_observations observations = rf_observations_default();
    observations.loss = RF_QUASI_POISSON;
    observations.values = rf_array_dense(output.data, RF_F32, 3, shape + 1);
    observations.photons = pointwise.of[RF_PARAMETER_PHOTONS];
    observations.dark = half;
    rf_objective_arrays arrays = rf_objective_arrays_default();
    arrays.is_depth = 1;
    arrays.input = signal;
    arrays.losses = rf_run_array(run, RF_F64, 2, shape);
    arrays.photons_gradient = rf_run_array(run, RF_F64, 2, shape + 2);
    arrays.dark_gradient = rf_run_array(run, RF_F64, 0, shape);
    RF_CALL(run, rf_objective_batch(run->context, &observations, &arrays, NULL, run->error));
    rf_run_hash_array(run, &arrays.losses);
    rf_run_hash_array(run, &arrays.photons_gradient);
    rf_run_hash_array(run, &arrays.dark_gradient);
    return run->status;
}

static rf_status run_batch(rf_run *run, const rf_fixture *fixture, rf_projector *projector,
                           rf_prepared_volumes **prepared) {
    const int64_t *n = fixture->scene.grid.shape;
    const rf_array parts = rf_run_array(run, RF_F32, 5, (const int64_t[]){MATERIALS, 1, n[0], n[1], n[2]});
    const rf_array volume = rf_array_dense(fixture->scene.volume.data, RF_F32, 4, parts.shape + 1);
    RF_TRY(run_stage(run, RF_MATERIALS, &volume,
                     &(rf_parameters){.of = {numbers((const double[]){0.005, 0.015}, MATERIALS)}}, &parts));
    double poses[POSES][16], by_poses[POSES][16] = {0}, by_vectors[VIEWS][RF_VIEW_NUMBERS] = {0};
    for (int i = 0; i < POSES; i++)
        rf_pose_compose((const double[]){0.7 * i, 0.1, -0.2}, (const double[]){1, i, 2}, (const double[3]){0},
                        poses[i]);
    const rf_array depths =
        rf_run_array(run, RF_F32, 5, (const int64_t[]){MATERIALS, POSES, VIEWS, ROWS, COLUMNS});
    RF_TRY(run->status);
    RF_TRY(rf_volumes_prepare(projector, &parts, prepared, run->error));
    rf_batch batch = rf_batch_default();
    batch.prepared = *prepared;
    batch.poses = rf_array_dense(poses, RF_F64, 3, (const int64_t[]){POSES, 4, 4});
    RF_CALL(run, rf_project_batch(projector, &batch, &depths, NULL, run->error));
    RF_CALL(run, rf_project_batch_backward(projector, &batch, &depths, NULL, by_poses[0], by_vectors[0],
                                           run->error));
    batch.prepared = NULL;
    batch.volumes = parts;
    RF_CALL(run, rf_backproject_batch(projector, &depths, &batch, run->error));
    double information[VIEWS][36] = {0};
    RF_CALL(run, rf_pose_information(projector, &fixture->scene.volume, fixture->pose, RF_NUISANCE_RESPONSE,
                                     information[0], run->error));
    RF_TRY(run->status);
    rf_run_hash_array(run, &parts);
    rf_run_hash(run, by_poses, sizeof by_poses);
    rf_run_hash(run, by_vectors, sizeof by_vectors);
    rf_run_hash(run, information, sizeof information);
    return run_stages(run, &depths);
}

rf_status rf_case_embedding(rf_run *run) {
    rf_fixture fixture;
    RF_TRY(rf_fixture_make(run,
                           &(rf_layout){.volume = {9, 8, 7}, .images = {VIEWS, ROWS, COLUMNS}, .source = 400},
                           false, &fixture));
    rf_projector *projector;
    rf_prepared_volumes *prepared = NULL;
    RF_TRY(rf_projector_create(run->context, &fixture.scene.grid, &fixture.scene.geometry, &projector,
                               run->error));
    const rf_status status = run_batch(run, &fixture, projector, &prepared);
    rf_prepared_volumes_destroy(prepared);
    rf_projector_destroy(projector);
    return status;
}
