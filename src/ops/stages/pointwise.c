/* The public stages in which a pixel depends on no other: checks their parameters, and runs their kernels. */
#include "model/array_stages.h"
#include "ops/stages/call.h"

/* It keeps the parameters' products finite. */
static const double LARGEST = 1e100;
/* The energies whose gradients are summed at a time, which bounds the work space. */
enum { ENERGIES_TOGETHER = 16 };

/* `pixels` has the shape of one material's part. */
static rf_stage_arrays arrays_of(const rf_stage_call *call, const rf_array *pixels) {
    return (rf_stage_arrays){.input = rf_array_merged(&call->input),
                             .seed = rf_array_merged(&call->seed),
                             .result = rf_array_merged(&call->result),
                             .elements = rf_array_count(pixels)};
}

static rf_status check_count(const rf_stage_call *call, const char *what, int64_t count, int most) {
    if (count >= 1 && count <= most)
        return RF_OK;
    return RF_REFUSE(call->error, "there are %s %s, but must be from 1 to %d", rf_count_label(count).text,
                     what, most);
}

rf_status rf_run_materials(rf_stage_call *call) {
    const int64_t count = rf_array_count(&call->parameters.of[0]);
    RF_TRY(check_count(call, "materials", count, RF_MAX_MATERIALS));
    double *values;
    RF_TRY(rf_stage_parameter(
        call, 0, (rf_parameter_rule){.name = "attenuations", .rank = 1, .shape = {count}, .high = LARGEST},
        &values));
    rf_materials materials = {.count = (int)count};
    for (int m = 0; m < count; m++) {
        materials.attenuation[m] = values[m];
        if (!(values[m] > (m ? values[m - 1] : 0)))
            return RF_REFUSE(call->error, "attenuations[%d] is %g, but they must be positive, and rise", m,
                             values[m]);
    }
    rf_materials_stage_arguments a = {.arrays = arrays_of(call, &call->input), .count = materials.count};
    for (int m = 0; m < count; m++)
        a.ramps[m] = rf_material_ramp_of(&materials, m);
    double sums[RF_MAX_MATERIALS];
    const bool is_backward = rf_stage_is_backward(call);
    rf_map_over(&call->copies, is_backward ? RF_MAP_materials_backward : RF_MAP_materials_stage, &a,
                &call->input, 0, is_backward ? sums : NULL);
    rf_array_write(&call->copies, sums, &call->gradients.of[0]);
    return RF_OK;
}

/* The table goes to the back end. `weights` and `ratios` stay as work space on the host. */
static rf_status read_spectrum(rf_stage_call *call, double **weights, double **ratios,
                               rf_spectrum *spectrum) {
    const int64_t energies = rf_array_count(&call->parameters.of[0]), materials = call->input.shape[0];
    RF_TRY(check_count(call, "energies", energies, RF_MAX_ENERGIES));
    RF_TRY(check_count(call, "materials along the input's first axis", materials, RF_MAX_MATERIALS));
    RF_TRY(rf_stage_parameter(
        call, 0, (rf_parameter_rule){.name = "weights", .rank = 1, .shape = {energies}, .high = LARGEST},
        weights));
    RF_TRY(rf_stage_parameter(
        call, 1,
        (rf_parameter_rule){.name = "ratios", .rank = 2, .shape = {energies, materials}, .high = LARGEST},
        ratios));
    const int64_t columns = rf_spectrum_columns((int)materials), doubles = energies * columns;
    double *table = rf_device_copies_scratch(&call->copies, doubles * (int64_t)sizeof *table, true);
    if (!table)
        return RF_NO_MEMORY;
    for (int64_t e = 0; e < energies; e++) {
        double *row = table + e * columns;
        row[RF_SPECTRUM_SHARE] = (*weights)[e];
        row[RF_SPECTRUM_GAIN] = 1;
        memcpy(row + RF_SPECTRUM_RATIOS, *ratios + e * materials, (size_t)materials * sizeof *row);
    }
    *spectrum = rf_spectrum_of(table, (int)energies, (int)materials);
    if (!(spectrum->total_share > 0))
        return RF_REFUSE(call->error, "the weights are all zero, but some energy must have photons");
    rf_array on_backend = rf_array_dense(table, RF_F64, 1, &doubles);
    rf_copy_input_to_device(&call->copies, &on_backend);
    spectrum->table = on_backend.data;
    return RF_OK;
}

static void sum_spectrum_gradients(rf_stage_call *call, rf_spectrum_stage_arguments a, double *by_weights,
                                   double *by_ratios) {
    const int materials = a.spectrum.materials;
    for (; a.first_energy < a.spectrum.energies; a.first_energy += ENERGIES_TOGETHER) {
        rf_array domain = call->input; /* with energies in the place of the materials */
        domain.shape[0] = rf_min(ENERGIES_TOGETHER, a.spectrum.energies - a.first_energy);
        double sums[ENERGIES_TOGETHER][RF_SPECTRUM_GRADIENT_TERMS];
        rf_map_over(&call->copies, RF_MAP_spectrum_gradient, &a, &domain, 1, (double *)sums);
        for (int64_t i = 0; i < domain.shape[0]; i++) {
            by_weights[a.first_energy + i] = sums[i][RF_TERM_BY_SHARE];
            memcpy(by_ratios + (a.first_energy + i) * materials, sums[i], (size_t)materials * sizeof(double));
        }
    }
    rf_array_write(&call->copies, by_weights, &call->gradients.of[0]);
    rf_array_write(&call->copies, by_ratios, &call->gradients.of[1]);
}

rf_status rf_run_spectrum(rf_stage_call *call) {
    const rf_array *pixels = rf_stage_is_backward(call) ? &call->seed : &call->result;
    rf_spectrum_stage_arguments a = {.arrays = arrays_of(call, pixels)};
    double *weights, *ratios;
    RF_TRY(read_spectrum(call, &weights, &ratios, &a.spectrum));
    const bool by_parameters =
        rf_array_given(&call->gradients.of[0]) || rf_array_given(&call->gradients.of[1]);
    if (by_parameters)
        a.signal = rf_scratch_array(&call->copies, pixels).data;
    rf_map_over(&call->copies, RF_MAP_spectrum_stage, &a, pixels, 0, NULL);
    if (by_parameters)
        sum_spectrum_gradients(call, a, weights, ratios);
    return RF_OK;
}

rf_status rf_run_response(rf_stage_call *call) {
    double *coefficients, *knots;
    RF_TRY(rf_stage_parameter(
        call, 0,
        (rf_parameter_rule){
            .name = "coefficients", .rank = 1, .shape = {RF_CURVE_TERMS}, .low = -LARGEST, .high = LARGEST},
        &coefficients));
    RF_TRY(rf_stage_parameter(
        call, 1,
        (rf_parameter_rule){.name = "knots", .rank = 1, .shape = {3}, .low = -LARGEST, .high = LARGEST},
        &knots));
    rf_response_stage_arguments a = {.arrays = arrays_of(call, &call->input),
                                     .knots = {.knee = knots[0], .first = knots[1], .last = knots[2]}};
    if (!(a.knots.knee > 0 && a.knots.first < a.knots.last))
        return RF_REFUSE(
            call->error,
            "the knots are %g, %g and %g, but must be a positive knee, and a first depth below the last",
            knots[0], knots[1], knots[2]);
    if (rf_array_given(&call->gradients.of[1]))
        return RF_REFUSE(call->error, "there is no gradient by the knots");
    memcpy(a.coefficients, coefficients, sizeof a.coefficients);
    const rf_array *gradient = &call->gradients.of[0];
    double sums[RF_CURVE_TERMS];
    rf_map_over(&call->copies, RF_MAP_response_stage, &a, &call->input, 0,
                rf_array_given(gradient) ? sums : NULL);
    rf_array_write(&call->copies, sums, gradient);
    return RF_OK;
}

rf_status rf_run_expected_counts(rf_stage_call *call) {
#define NAME(name, field, neutral) [RF_PARAMETER_##name] = #field,
    static const char *const names[RF_MAX_PARAMETERS] = {RF_COUNTS_PARAMETERS(NAME)};
    rf_counts_stage_arguments a = {.arrays = arrays_of(call, &call->input)};
    for (int i = 0; i < RF_MAX_PARAMETERS; i++) {
        const rf_array *parameter = &call->parameters.of[i];
        if (rf_array_given(parameter))
            RF_TRY(rf_array_check(parameter, i == RF_PARAMETER_PHOTONS ? "photons" : names[i], RF_REAL_TYPES,
                                  RF_BROADCAST, &call->input, call->error));
        a.parameters.of[i] = rf_array_broadcast(parameter, &call->input);
        rf_copy_input_to_device(&call->copies, &a.parameters.of[i]);
        if (rf_array_given(&call->gradients.of[i]))
            a.gradients[i] = rf_scratch_array(&call->copies, &call->input).data;
    }
    rf_map_over(&call->copies, RF_MAP_counts_stage, &a, &call->input, 0, NULL);
    for (int i = 0; i < RF_MAX_PARAMETERS; i++) {
        const rf_array by_pixel = rf_array_dense(a.gradients[i], RF_F64, call->input.rank, call->input.shape);
        if (a.gradients[i])
            rf_array_sum_to(&call->copies, &by_pixel, &call->gradients.of[i]);
    }
    return RF_OK;
}
