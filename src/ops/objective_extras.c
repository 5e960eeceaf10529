/* Checks the further outputs of an objective, and computes them in a pass of their own. */
#include "ops/objective_extras.h"

#include "objectives/pixel_gradients.h"
#include "ops/arrays.h"

enum { GRADIENTS = 3 };

/* An optional array whose shape is the start of the input's. */
static rf_status check_by_part(const rf_array *array, const char *name, rf_array_use use,
                               const rf_array *input, rf_error *error) {
    if (!rf_array_given(array))
        return RF_OK;
    rf_array like = *input;
    like.rank = (int)rf_max(rf_min(array->rank, input->rank), 0);
    return rf_array_check(array, name, RF_REAL_TYPES, use, &like, error);
}

rf_status rf_objective_extras_check(const rf_observations *o, const rf_objective_arrays *arrays,
                                    rf_error *error) {
    RF_TRY(check_by_part(&arrays->losses, "the array of losses", RF_OUTPUT, &arrays->input, error));
    RF_TRY(check_by_part(&arrays->loss_seeds, "the array of the losses' seeds", RF_INPUT, &arrays->input,
                         error));
    const bool correlates = rf_loss_correlates(o->loss);
    if (correlates && rf_array_given(&arrays->losses) &&
        arrays->losses.rank > rf_max(arrays->input.rank - 2, 0))
        return RF_REFUSE(error,
                         "a correlation's losses are sums over whole images, which are the last two axes");
    const struct {
        const char *name;
        const rf_array *gradient, *by;
        bool is_used;
    } gradients[GRADIENTS] = {{.name = "the photons' gradient",
                               .gradient = &arrays->photons_gradient,
                               .by = &o->photons,
                               .is_used = arrays->is_depth},
                              {.name = "the dark's gradient",
                               .gradient = &arrays->dark_gradient,
                               .by = &o->dark,
                               .is_used = arrays->is_depth},
                              {.name = "the weights' gradient",
                               .gradient = &arrays->weights_gradient,
                               .by = &o->weights,
                               .is_used = true}};
    for (int i = 0; i < GRADIENTS; i++) {
        if (!rf_array_given(gradients[i].gradient))
            continue;
        if (correlates)
            return RF_REFUSE(error, "%s is wanted, but a correlation has none", gradients[i].name);
        if (!rf_array_given(gradients[i].by) || !gradients[i].is_used)
            return RF_REFUSE(error, "%s is wanted, but the loss has no such array", gradients[i].name);
        RF_TRY(rf_array_check(gradients[i].gradient, gradients[i].name, RF_REAL_TYPES, RF_OUTPUT,
                              gradients[i].by, error));
    }
    return RF_OK;
}

/* An array for the input's first axes, broadcast along the others. */
static rf_array along_last_axes(rf_array array, const rf_array *input) {
    for (; rf_array_given(&array) && array.rank < input->rank; array.rank++)
        array.shape[array.rank] = 1;
    return rf_array_broadcast(&array, input);
}

rf_part_losses rf_objective_extras_run(rf_device_copies *copies, const rf_objective_call *call,
                                       const rf_objective_arrays *arrays, bool correlates) {
    const rf_array *like = &arrays->input;
    rf_part_losses parts = {0};
    if (rf_array_given(&arrays->losses)) {
        parts.count = rf_array_count(&arrays->losses);
        parts.losses = rf_device_copies_scratch(copies, parts.count * (int64_t)sizeof(double), true);
    }
    rf_pixel_gradient_arguments a = {.how = call->how,
                                     .observed = call->observed,
                                     .input = call->input,
                                     .factors = along_last_axes(arrays->loss_seeds, like)};
    rf_copy_input_to_device(copies, &a.factors);
    rf_array gradients[GRADIENTS] = {arrays->photons_gradient, arrays->dark_gradient,
                                     arrays->weights_gradient};
    rf_array *const arguments[GRADIENTS] = {&a.by_photons, &a.by_dark, &a.by_weight};
    rf_array by_pixel[GRADIENTS] = {0};
    bool is_wanted = parts.losses && !correlates;
    for (int i = 0; i < GRADIENTS; i++) {
        if (rf_array_given(&gradients[i]))
            by_pixel[i] = rf_scratch_array(copies, like);
        *arguments[i] = rf_array_merged(&by_pixel[i]);
        is_wanted = is_wanted || rf_array_given(&gradients[i]);
    }
    if (is_wanted)
        rf_map_over(copies, RF_MAP_pixel_gradients, &a, like, parts.losses ? arrays->losses.rank : 0,
                    parts.losses);
    for (int i = 0; i < GRADIENTS; i++) {
        rf_copy_output_from_device(copies, &gradients[i]);
        if (rf_array_given(&gradients[i]))
            rf_array_sum_to(copies, &by_pixel[i], &gradients[i]);
    }
    return parts;
}

void rf_objective_extras_finish(rf_device_copies *copies, rf_part_losses parts,
                                const rf_objective_arrays *arrays) {
    rf_array losses = arrays->losses;
    rf_copy_output_from_device(copies, &losses);
    rf_array_write(copies, parts.losses, &losses);
}
