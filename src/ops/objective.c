/* The public objective calls: check the arguments, run the back end, and turn its flags into a message. */
#include "ops/objective.h"

#include "backend/memory.h"
#include "base/error.h"
#include "base/fpmode.h"
#include "ops/correlation.h"
#include "ops/objective_extras.h"

/* Checks an array if it is given, and broadcasts it to the shape of `like`. */
static rf_status prepare_optional(const rf_array *array, const char *name, unsigned types, rf_array_use use,
                                  const rf_array *like, rf_array *broadcast, rf_error *error) {
    if (rf_array_given(array))
        RF_TRY(rf_array_check(array, name, types, use, like, error));
    *broadcast = rf_array_broadcast(array, like);
    return RF_OK;
}

static rf_status check_settings(const rf_observations *o, rf_form form, rf_error *error) {
    if (!o || o->size != sizeof *o)
        return RF_REFUSE(error, "the observations must start from rf_observations_default()");
    if ((unsigned)o->loss > RF_GRADIENT_NCC)
        return RF_REFUSE(error, "the loss must be one of rf_loss");
    if (o->domain != RF_COUNTS && o->domain != RF_LOG)
        return RF_REFUSE(error, "the domain must be RF_COUNTS or RF_LOG");
    if (!(o->normalisation >= 0 && o->normalisation <= DBL_MAX))
        return RF_REFUSE(error, "the normalisation is %g, but must be finite and not negative",
                         o->normalisation);
    if (o->domain == RF_LOG && (o->loss == RF_POISSON || o->loss == RF_QUASI_POISSON))
        return RF_REFUSE(error, "the Poisson losses need counts; in the log domain use the Gaussian loss");
    if (o->domain == RF_LOG && (rf_array_given(&o->photons) || rf_array_given(&o->dark)))
        return RF_REFUSE(error, "the log domain takes no photons and no dark");
    if (form == RF_FORM_DEPTH && o->domain == RF_COUNTS && !rf_array_given(&o->photons))
        return RF_REFUSE(error, "photons are missing: they turn a depth into counts");
    return RF_OK;
}

static rf_status broadcast_observations(const rf_observations *o, rf_form form, const rf_array *like,
                                        rf_loss_settings *settings, rf_observed *observed, rf_error *error) {
    RF_TRY(rf_array_check(&o->values, "the observation", RF_TYPES(RF_F32), RF_BROADCAST, like, error));
    *settings = (rf_loss_settings){
        .loss = rf_pixel_loss(o->loss), .domain = o->domain, .normalisation = o->normalisation};
    *observed = (rf_observed){.values = rf_array_broadcast(&o->values, like)};
    RF_TRY(prepare_optional(&o->weights, "the weights", RF_TYPES(RF_F32), RF_BROADCAST, like,
                            &observed->weights, error));
    RF_TRY(
        prepare_optional(&o->mask, "the mask", RF_TYPES(RF_U8), RF_BROADCAST, like, &observed->mask, error));
    if (form == RF_FORM_PLAIN)
        return RF_OK;
    RF_TRY(prepare_optional(&o->photons, "the photons", RF_REAL_TYPES, RF_BROADCAST, like, &observed->photons,
                            error));
    return prepare_optional(&o->dark, "the dark", RF_REAL_TYPES, RF_BROADCAST, like, &observed->dark, error);
}

rf_status rf_observations_prepare(const rf_observations *observations, rf_form form,
                                  rf_loss_settings *settings, rf_observed *observed, rf_error *error) {
    RF_TRY(check_settings(observations, form, error));
    return broadcast_observations(observations, form, &observations->values, settings, observed, error);
}

static double value_or(const rf_context *context, const rf_array *array, int64_t index, double otherwise) {
    return rf_array_given(array) ? rf_backend_value(context, array, index) : otherwise;
}

/* Finds the rule that the first pixel at fault broke, and says so. */
static rf_status explain_fault(const rf_context *context, const rf_objective_call *call, const rf_array *like,
                               const rf_objective_result *result, rf_error *error) {
    const bool bad_input = result->flags & RF_FLAG_BAD_INPUT;
    const rf_faults faults = bad_input ? result->bad_input : result->bad_result;
    if (faults.first < 0)
        return RF_FAIL(error, RF_BAD_RESULT, "the sum of the losses overflows; use a smaller normalisation");
    const rf_observed *o = &call->observed;
    const int64_t at = faults.first;
    const rf_pixel pixel = {.y = value_or(context, &o->values, at, 0),
                            .weight = value_or(context, &o->weights, at, 1),
                            .mask = value_or(context, &o->mask, at, 1),
                            .photons = value_or(context, &o->photons, at, 1),
                            .dark = value_or(context, &o->dark, at, 0)};
    const double x = value_or(context, &call->input, at, 0);
    const char *x_name = call->how.form == RF_FORM_DEPTH ? "depth" : "prediction";
    const struct {
        const char *name;
        double value;
        const char *rule;
    } messages[RF_RULES] = {
        [RF_RULE_MASK] = {.name = "mask", .value = pixel.mask, .rule = "but must be 0 or 1"},
        [RF_RULE_VALUE_FINITE] = {.name = "observation",
                                  .value = pixel.y,
                                  .rule = "but must be finite, or masked"},
        [RF_RULE_VALUE_SIGN] = {.name = "observation",
                                .value = pixel.y,
                                .rule = "but the Poisson losses need counts of at least 0"},
        [RF_RULE_VALUE_WHOLE] = {.name = "observation",
                                 .value = pixel.y,
                                 .rule = "but the Poisson loss needs whole counts; use quasi-Poisson"},
        [RF_RULE_WEIGHT] = {.name = "weights",
                            .value = pixel.weight,
                            .rule = "but must be finite and not negative"},
        [RF_RULE_PHOTONS] = {.name = "photons",
                             .value = pixel.photons,
                             .rule = "but must be finite and above 0"},
        [RF_RULE_DARK] = {.name = "dark",
                          .value = pixel.dark,
                          .rule = "but must be finite, and for the Poisson losses not negative"},
        [RF_RULE_PREDICTION_FINITE] = {.name = x_name, .value = x, .rule = "but must be finite, or masked"},
        [RF_RULE_PREDICTION_SIGN] =
            {.name = x_name,
             .value = x,
             .rule = "but the Poisson losses need more than 0, or 0 where the count is 0"},
        [RF_RULE_DEPTH] = {.name = x_name,
                           .value = x,
                           .rule = "but must be finite and not negative, even under the mask"},
        [RF_RULE_UNDERFLOW] = {.name = x_name,
                               .value = x,
                               .rule = "so no photon gets through, yet some were counted"},
        [RF_RULE_OVERFLOW] = {.name = x_name,
                              .value = x,
                              .rule = "and the loss, seed or prediction there overflows"},
    };
    const rf_checked_term checked = rf_evaluate_pixel(&call->how, pixel, x);
    int rule = bad_input ? 0 : RF_RULE_DEPTH;
    while (rule < RF_RULE_OVERFLOW && !checked.broken[rule])
        rule++;
    return RF_FAIL(error, bad_input ? RF_BAD_INPUT : RF_BAD_RESULT, "%s%s is %.9g, %s (%s bad pixel%s)",
                   messages[rule].name, rf_index_label(like->shape, like->rank, faults.first).text,
                   messages[rule].value, messages[rule].rule, rf_count_label(faults.count).text,
                   faults.count == 1 ? "" : "s");
}

static double largest_in(const rf_array *output) {
    /* Everything below the midpoint to 2^128 rounds to a finite float. */
    return output->type == RF_F32 ? 0x1.fffffefffffffp127 : DBL_MAX;
}

static rf_status run_pixel_losses(const rf_context *context, rf_objective_call *call, const rf_array *like,
                                  rf_objective_result *result, rf_error *error) {
    call->count = rf_array_count(like);
    call->how.largest_prediction = largest_in(&call->prediction);
    call->how.largest_seed = largest_in(&call->seed);
    if (!context->backend->objective(context, call, result))
        return RF_OUT_OF_MEMORY(error, "the loss's partial sums");
    result->flags = (result->bad_input.count ? RF_FLAG_BAD_INPUT : 0) |
                    (result->bad_result.count ? RF_FLAG_BAD_RESULT : 0);
    if (!result->flags && !isfinite(result->loss))
        result->flags = RF_FLAG_BAD_RESULT;
    if (!result->flags)
        return RF_OK;
    result->loss = NAN;
    return explain_fault(context, call, like, result, error);
}

rf_status rf_observed_validate(const rf_context *context, rf_loss_settings settings,
                               const rf_observed *observed, const rf_array *like, rf_error *error) {
    rf_objective_call call = {.how = {.settings = settings, .form = RF_FORM_OBSERVATIONS},
                              .observed = *observed};
    return run_pixel_losses(context, &call, like, &(rf_objective_result){0}, error);
}

/* A pass of the Gaussian loss checks the input first. */
static rf_status run_correlation(const rf_context *context, rf_loss loss, const rf_objective_call *call,
                                 const rf_array *like, rf_part_losses parts, rf_objective_result *result,
                                 rf_error *error) {
    rf_objective_call check = {.how = call->how, .observed = call->observed, .input = call->input};
    RF_TRY(run_pixel_losses(context, &check, like, result, error));
    const rf_status status = rf_correlate(context, loss, call, like, parts, &result->loss, error);
    result->flags = status == RF_BAD_RESULT ? RF_FLAG_BAD_RESULT : 0;
    result->loss = status == RF_OK ? result->loss : NAN;
    return status;
}

/* The caller's arrays. Those that a form does not take are NULL. */
typedef struct given_arrays {
    const rf_array *input, *prediction, *seed;
    const rf_objective_arrays *extras;
} given_arrays;

static rf_status evaluate(rf_context *context, const rf_observations *observations, rf_form form,
                          given_arrays given, rf_objective_result *result, rf_error *error) {
    if (!context)
        return RF_REFUSE(error, "the context is a null pointer");
    rf_objective_call call = {.how = {.form = form}};
    RF_TRY(check_settings(observations, form, error));
    const rf_array *like = form == RF_FORM_OBSERVATIONS ? &observations->values : given.input;
    const bool correlates = form != RF_FORM_OBSERVATIONS && rf_loss_correlates(observations->loss);
    if (correlates && form == RF_FORM_DEPTH)
        return RF_REFUSE(error,
                         "a correlation has no depth form; correlate the depth itself, with rf_objective");
    if (form == RF_FORM_PLAIN)
        RF_TRY(rf_array_check(given.input, "the prediction", RF_REAL_TYPES, RF_INPUT, like, error));
    if (form == RF_FORM_DEPTH)
        RF_TRY(rf_array_check(given.input, "the depth", RF_TYPES(RF_F64), RF_INPUT, like, error));
    RF_TRY(broadcast_observations(observations, form, like, &call.how.settings, &call.observed, error));
    if (given.extras)
        RF_TRY(rf_objective_extras_check(observations, given.extras, error));
    call.input = rf_array_broadcast(given.input, like);
    call.how.input_is_fp64 = call.input.type == RF_F64;
    RF_TRY(prepare_optional(given.prediction, "the prediction", RF_REAL_TYPES, RF_OUTPUT, like,
                            &call.prediction, error));
    RF_TRY(prepare_optional(given.seed, "the seed", RF_REAL_TYPES, RF_OUTPUT, like, &call.seed, error));

    rf_device_copies copies = {.context = context};
    rf_copy_observed(&copies, &call.observed, rf_copy_input_to_device);
    rf_copy_input_to_device(&copies, &call.input);
    rf_copy_output_from_device(&copies, &call.prediction);
    rf_copy_output_from_device(&copies, &call.seed);
    /* The extras come first, as the seed may overwrite the input. */
    const rf_part_losses parts = given.extras
                                     ? rf_objective_extras_run(&copies, &call, given.extras, correlates)
                                     : (rf_part_losses){0};
    if (copies.status != RF_OK)
        return rf_device_copies_finish(&copies, RF_OK, error);
    const rf_status status =
        correlates ? run_correlation(context, observations->loss, &call, like, parts, result, error)
                   : run_pixel_losses(context, &call, like, result, error);
    if (parts.losses)
        rf_objective_extras_finish(&copies, parts, given.extras);
    return rf_device_copies_finish(&copies, status, error);
}

static rf_status evaluate_in_default_fp_mode(rf_context *context, const rf_observations *observations,
                                             rf_form form, given_arrays given, rf_objective_result *result,
                                             rf_error *error) {
    rf_objective_result own = {.loss = NAN, .bad_input = {.first = -1}, .bad_result = {.first = -1}};
    const fenv_t mode = rf_fp_enter();
    const rf_status status = evaluate(context, observations, form, given, &own, error);
    if (result)
        *result = own;
    rf_fp_leave(&mode);
    return status;
}

rf_status rf_objective(rf_context *context, const rf_observations *observations, const rf_array *prediction,
                       const rf_array *seed, rf_objective_result *result, rf_error *error) {
    return evaluate_in_default_fp_mode(context, observations, RF_FORM_PLAIN,
                                       (given_arrays){.input = prediction, .seed = seed}, result, error);
}

rf_status rf_depth_objective(rf_context *context, const rf_observations *observations, const rf_array *depth,
                             const rf_array *prediction, const rf_array *seed, rf_objective_result *result,
                             rf_error *error) {
    return evaluate_in_default_fp_mode(context, observations, RF_FORM_DEPTH,
                                       (given_arrays){.input = depth, .prediction = prediction, .seed = seed},
                                       result, error);
}

rf_status rf_objective_batch(rf_context *context, const rf_observations *observations,
                             const rf_objective_arrays *arrays, rf_objective_result *result,
                             rf_error *error) {
    if (!arrays || arrays->size != sizeof *arrays)
        return RF_REFUSE(error, "the arrays must start from rf_objective_arrays_default()");
    const given_arrays given = {.input = &arrays->input, .seed = &arrays->seed, .extras = arrays};
    return evaluate_in_default_fp_mode(
        context, observations, arrays->is_depth ? RF_FORM_DEPTH : RF_FORM_PLAIN, given, result, error);
}

rf_status rf_observations_validate(rf_context *context, const rf_observations *observations,
                                   rf_objective_result *result, rf_error *error) {
    return evaluate_in_default_fp_mode(context, observations, RF_FORM_OBSERVATIONS, (given_arrays){0}, result,
                                       error);
}
