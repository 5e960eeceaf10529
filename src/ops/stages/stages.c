/* The public calls of the image model's stages: their table, and the checks that all have in common. */
#include "base/fpmode.h"
#include "ops/stages/call.h"

#include <stdio.h>

typedef enum material_axis { KEPT, ADDED, REMOVED } material_axis;

static const struct stage_row {
    const char *name;
    rf_status (*run)(rf_stage_call *call);
    int parameters;
    material_axis materials; /* what becomes of that axis in the output */
} STAGES[] = {
    [RF_MATERIALS] = {.name = "materials", .run = rf_run_materials, .parameters = 1, .materials = ADDED},
    [RF_SPECTRUM] = {.name = "spectrum", .run = rf_run_spectrum, .parameters = 2, .materials = REMOVED},
    [RF_SCATTER] = {.name = "scatter", .run = rf_run_scatter, .parameters = 2},
    [RF_BLUR] = {.name = "blur", .run = rf_run_blur, .parameters = 1},
    [RF_RESPONSE] = {.name = "response", .run = rf_run_response, .parameters = 2},
    [RF_EXPECTED_COUNTS] = {
        .name = "expected counts", .run = rf_run_expected_counts, .parameters = RF_MAX_PARAMETERS}};

rf_status rf_stage_parameter(rf_stage_call *call, int number, rf_parameter_rule rule, double **values) {
    const rf_array *array = &call->parameters.of[number];
    const rf_array like = rf_array_dense(NULL, RF_F64, rule.rank, rule.shape);
    RF_TRY(rf_array_check(array, rule.name, RF_REAL_TYPES, RF_INPUT, &like, call->error));
    const int64_t count = rf_array_count(array);
    *values = rf_device_copies_scratch(&call->copies, count * (int64_t)sizeof(double), true);
    if (!*values)
        return RF_NO_MEMORY;
    rf_array_read(&call->copies, array, *values);
    for (int64_t i = 0; i < count; i++)
        if (!((*values)[i] >= rule.low && (*values)[i] <= rule.high))
            return RF_REFUSE(call->error, "%s%s is %g, but must be from %g to %g", rule.name,
                             rf_index_label(array->shape, array->rank, i).text, (*values)[i], rule.low,
                             rule.high);
    return RF_OK;
}

static rf_status shape_of_output(const struct stage_row *stage, const rf_stage_call *call, rf_array *like) {
    const rf_array *input = &call->input;
    *like = *input;
    if (stage->materials == ADDED) {
        if (input->rank == RF_MAX_RANK)
            return RF_REFUSE(call->error, "the input has %d axes, which leaves none for the materials",
                             input->rank);
        like->shape[0] = rf_array_count(&call->parameters.of[0]);
        memcpy(like->shape + 1, input->shape, (size_t)like->rank++ * sizeof *like->shape);
    } else if (stage->materials == REMOVED) {
        if (input->rank == 0)
            return RF_REFUSE(call->error, "the input needs a first axis, for the materials");
        memcpy(like->shape, input->shape + 1, (size_t)--like->rank * sizeof *like->shape);
    }
    return RF_OK;
}

static rf_status check_parameters(const struct stage_row *stage, const rf_stage_call *call) {
    for (int i = 0; i < RF_MAX_PARAMETERS; i++) {
        const rf_array *parameter = &call->parameters.of[i], *gradient = &call->gradients.of[i];
        char name[48];
        snprintf(name, sizeof name, "parameter %d", i);
        if (rf_array_given(parameter) && i >= stage->parameters)
            return RF_REFUSE(call->error, "there is no %s", name);
        if (rf_array_given(parameter) || rf_array_given(gradient))
            RF_TRY(rf_array_check(parameter, name, RF_REAL_TYPES, RF_INPUT, parameter, call->error));
        snprintf(name, sizeof name, "the gradient by parameter %d", i);
        if (rf_array_given(gradient))
            RF_TRY(rf_array_check(gradient, name, RF_REAL_TYPES, RF_OUTPUT, parameter, call->error));
    }
    return RF_OK;
}

static rf_status check_arrays(const struct stage_row *stage, const rf_stage_call *call, bool is_backward) {
    rf_array like;
    RF_TRY(rf_array_check(&call->input, "the input", RF_REAL_TYPES, RF_INPUT, &call->input, call->error));
    RF_TRY(check_parameters(stage, call));
    RF_TRY(shape_of_output(stage, call, &like));
    if (!is_backward)
        return rf_array_check(&call->result, "the output", RF_REAL_TYPES, RF_OUTPUT, &like, call->error);
    if (rf_array_given(&call->result))
        RF_TRY(rf_array_check(&call->result, "the input's gradient", RF_REAL_TYPES, RF_OUTPUT, &call->input,
                              call->error));
    return rf_array_check(&call->seed, "the seed", RF_REAL_TYPES, RF_INPUT, &like, call->error);
}

static rf_status check_results(rf_stage_call *call) {
    int64_t faults = rf_array_given(&call->result) ? rf_count_not_finite(&call->copies, &call->result) : 0;
    for (int i = 0; i < RF_MAX_PARAMETERS; i++)
        if (rf_array_given(&call->gradients.of[i]))
            faults += rf_count_not_finite(&call->copies, &call->gradients.of[i]);
    if (!faults)
        return RF_OK;
    return RF_FAIL(
        call->error, RF_BAD_RESULT,
        "%s results are not finite: an argument holds NaN or infinity, or values outside the stage's range",
        rf_count_label(faults).text);
}

static rf_status run(const struct stage_row *stage, rf_stage_call *call, bool is_backward) {
    RF_TRY(check_arrays(stage, call, is_backward));
    rf_copy_input_to_device(&call->copies, &call->input);
    rf_copy_input_to_device(&call->copies, &call->seed);
    rf_copy_output_from_device(&call->copies, &call->result);
    for (int i = 0; i < RF_MAX_PARAMETERS; i++)
        rf_copy_output_from_device(&call->copies, &call->gradients.of[i]);
    RF_TRY(call->copies.status);
    RF_TRY(stage->run(call));
    return check_results(call);
}

static rf_array array_or_none(const rf_array *array) {
    return array ? *array : (rf_array){0};
}

static rf_status call_stage(rf_stage stage, rf_stage_call *call, const rf_parameters *parameters,
                            bool is_backward) {
    if (!call->copies.context || !parameters)
        return RF_REFUSE(call->error, "the context or the parameters are a null pointer");
    if ((unsigned)stage >= (unsigned)RF_COUNT(STAGES))
        return RF_REFUSE(call->error, "the stage must be one of rf_stage");
    call->parameters = *parameters;
    const fenv_t mode = rf_fp_enter();
    const rf_status status =
        rf_device_copies_finish(&call->copies, run(&STAGES[stage], call, is_backward), call->error);
    rf_fp_leave(&mode);
    if (status != RF_OK)
        rf_error_prepend(call->error, "%s: ", STAGES[stage].name);
    return status;
}

rf_status rf_stage_forward(rf_context *context, rf_stage stage, const rf_array *input,
                           const rf_parameters *parameters, const rf_array *output, rf_error *error) {
    rf_stage_call call = {.copies = {.context = context},
                          .input = array_or_none(input),
                          .result = array_or_none(output),
                          .error = error};
    return call_stage(stage, &call, parameters, false);
}

rf_status rf_stage_backward(rf_context *context, rf_stage stage, const rf_array *input,
                            const rf_parameters *parameters, const rf_array *seed,
                            const rf_array *input_gradient, const rf_parameters *gradients, rf_error *error) {
    rf_stage_call call = {.copies = {.context = context},
                          .input = array_or_none(input),
                          .seed = array_or_none(seed),
                          .result = array_or_none(input_gradient),
                          .error = error};
    if (gradients)
        call.gradients = *gradients;
    return call_stage(stage, &call, parameters, true);
}
