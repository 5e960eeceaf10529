/* The public stages that spread a pixel over its neighbours: blur and scatter, on dense FP64 copies. */
#include "model/gaussian.h"
#include "model/scatter_kernel.h"
#include "ops/physics.h"
#include "ops/stages/call.h"

/* Far more than any object scatters. */
static const double MAX_AMPLITUDE = 1e15;

/* Dense arrays with the input's shape. */
typedef struct work_arrays {
    rf_array primary, values, scratch[2];
} work_arrays;

static rf_status read_spread(rf_stage_call *call, int number, double widest, rf_spread *spread) {
    if (call->input.rank < 2)
        return RF_REFUSE(call->error,
                         "the input needs two axes or more, of which the last are rows and columns");
    const int rank = call->parameters.of[number].rank > 0;
    double *sigma;
    RF_TRY(rf_stage_parameter(
        call, number, (rf_parameter_rule){.name = "sigma", .rank = rank, .shape = {2}, .high = widest},
        &sigma));
    *spread = (rf_spread){.rows = sigma[0], .columns = sigma[rank]};
    return RF_OK;
}

static rf_stage_images images_of(const work_arrays *work) {
    const rf_array *values = &work->values;
    return (rf_stage_images){.views = rf_size_product(values->shape, values->rank - 2),
                             .rows = values->shape[values->rank - 2],
                             .columns = values->shape[values->rank - 1],
                             .values = values->data,
                             .scratch = {work->scratch[0].data, work->scratch[1].data}};
}

/* The values start as the seed, or in the forward pass as the input. */
static rf_status start_work(rf_stage_call *call, work_arrays *work) {
    rf_device_copies *copies = &call->copies;
    *work = (work_arrays){.values = rf_scratch_array(copies, &call->input)};
    for (int i = 0; i < RF_COUNT(work->scratch); i++)
        work->scratch[i] = rf_scratch_array(copies, &call->input);
    rf_array_copy(copies, rf_stage_is_backward(call) ? &call->seed : &call->input, &work->values);
    if (rf_stage_is_backward(call)) {
        work->primary = rf_scratch_array(copies, &call->input);
        rf_array_copy(copies, &call->input, &work->primary);
    }
    return copies->status;
}

static rf_taps taps_of_slope(rf_device_copies *copies, double sigma) {
    const int64_t count = rf_gaussian_halo(sigma) + 1;
    rf_array slopes = rf_array_dense(rf_device_copies_scratch(copies, count * (int64_t)sizeof(double), true),
                                     RF_F64, 1, &count);
    if (slopes.data)
        rf_gaussian_weight_slopes(sigma, slopes.data);
    rf_copy_input_to_device(copies, &slopes);
    return (rf_taps){.halo = count - 1, .weights = slopes.data};
}

/* The seed's dot product with the primary array, convolved. It overwrites the values. */
static double seed_dot_convolved(rf_stage_call *call, const rf_physics_model *model,
                                 const rf_separable_kernel *kernel, const work_arrays *work) {
    if (call->copies.status == RF_OK && rf_array_count(&call->input))
        rf_physics_convolve(model, kernel, work->primary.data, images_of(work));
    return rf_array_dot(&call->copies, &call->seed, &work->values);
}

/* For an output of `factor` times the convolved primary array. One axis at a time takes its weights' slopes.
 */
static void write_sigma_gradient(rf_stage_call *call, const rf_physics_model *model,
                                 rf_separable_kernel kernel, rf_spread spread, double factor,
                                 const work_arrays *work, const rf_array *gradient) {
    if (!rf_array_given(gradient))
        return;
    kernel.coarse.stride = 0;
    rf_separable_kernel by_rows = kernel, by_columns = kernel;
    by_rows.across_rows = taps_of_slope(&call->copies, spread.rows);
    by_columns.along_rows = taps_of_slope(&call->copies, spread.columns);
    double by[2];
    by[0] = factor * seed_dot_convolved(call, model, &by_rows, work);
    by[1] = factor * seed_dot_convolved(call, model, &by_columns, work);
    if (gradient->rank == 0)
        by[0] += by[1];
    rf_array_write(&call->copies, by, gradient);
}

static void write_result(rf_stage_call *call, const work_arrays *work) {
    if (rf_array_given(&call->result))
        rf_array_copy(&call->copies, &work->values, &call->result);
}

rf_status rf_run_blur(rf_stage_call *call) {
    rf_physics physics = rf_plain_physics();
    RF_TRY(read_spread(call, 0, RF_WIDEST_BLUR, &physics.blur));
    work_arrays work;
    rf_physics_model model;
    RF_TRY(start_work(call, &work));
    RF_TRY(rf_physics_model_create(call->copies.context, &physics, &model, call->error));
    if (rf_array_count(&call->input))
        rf_physics_blur(&model, images_of(&work));
    write_result(call, &work);
    write_sigma_gradient(call, &model, model.blur, physics.blur, 1, &work, &call->gradients.of[0]);
    rf_physics_model_destroy(&model);
    return RF_OK;
}

/* It replaces the primary array by what its pixels scatter. */
static void write_scatter_gradients(rf_stage_call *call, const rf_physics_model *model,
                                    const work_arrays *work) {
    double *primary = work->primary.data;
    const rf_scatter_arguments source = {
        .step = RF_SCATTER_SOURCE, .primary = primary, .images = primary, .spread = primary};
    rf_map_over(&call->copies, RF_MAP_scatter, &source, &call->input, 0, NULL);
    if (rf_array_given(&call->gradients.of[0])) {
        const double by_amplitude = seed_dot_convolved(call, model, &model->scatter, work);
        rf_array_write(&call->copies, &by_amplitude, &call->gradients.of[0]);
    }
    write_sigma_gradient(call, model, model->scatter, model->physics.scatter,
                         model->physics.scatter_amplitude, work, &call->gradients.of[1]);
}

rf_status rf_run_scatter(rf_stage_call *call) {
    rf_physics physics = rf_plain_physics();
    double *amplitude;
    RF_TRY(rf_stage_parameter(
        call, 0, (rf_parameter_rule){.name = "amplitude", .low = -MAX_AMPLITUDE, .high = MAX_AMPLITUDE},
        &amplitude));
    physics.scatter_amplitude = *amplitude;
    RF_TRY(read_spread(call, 1, RF_WIDEST_SCATTER, &physics.scatter));
    work_arrays work;
    rf_physics_model model;
    RF_TRY(start_work(call, &work));
    RF_TRY(rf_physics_model_create(call->copies.context, &physics, &model, call->error));
    if (rf_array_count(&call->input) && rf_stage_is_backward(call))
        rf_physics_scatter_adjoint(&model, work.primary.data, images_of(&work));
    else if (rf_array_count(&call->input))
        rf_physics_scatter(&model, images_of(&work));
    write_result(call, &work);
    if (rf_stage_is_backward(call))
        write_scatter_gradients(call, &model, &work);
    rf_physics_model_destroy(&model);
    return RF_OK;
}
