/* Reads sampled pixels and hands them to the fit's own comparison, objectives/comparison.h. All physics is in
   the image model. */
#include "report/image_residuals.h"

#include "objectives/comparison.h"

/* A picture of standardised residuals spans at least so many standard deviations, so that noise looks pale.
 */
static const double MIN_RANGE_SIGMAS = 4;
/* As a fraction of the normal matrix's diagonal. It keeps the solution finite where the transmission is even,
   so that scatter and contrast are the same thing. */
static const double RIDGE = 1e-6;

bool rf_compared_images_allocate(rf_page *page, rf_compared_images *images) {
    images->observed = rf_page_alloc(page, images->sample.count, sizeof(float));
    images->predicted = rf_page_alloc(page, images->sample.count, sizeof(float));
    images->residuals = rf_page_alloc(page, images->sample.count, sizeof(float));
    return page->status == RF_OK;
}

/* From an optional array that broadcasts to (view, row, column). */
static double value_at(const rf_array *array, rf_pixel_place place, double otherwise) {
    if (!rf_array_given(array))
        return otherwise;
    const int64_t indices[3] = {place.view, place.row, place.column};
    const char *address = array->data;
    for (int axis = 0; axis < array->rank; axis++)
        if (array->shape[axis] > 1)
            address += indices[3 - array->rank + axis] * array->strides[axis];
    return rf_load_value(address, array->type);
}

static rf_pixel read_pixel(const rf_observations_input *input, rf_pixel_place place) {
    const rf_observations *observations = &input->observations;
    rf_pixel pixel = {.weight = value_at(&observations->weights, place, 1),
                      .mask = value_at(&observations->mask, place, 1),
                      .photons = value_at(&observations->photons, place, 1),
                      .dark = value_at(&observations->dark, place, 0)};
    if (!input->stored) {
        pixel.y = value_at(&observations->values, place, 0);
        return pixel;
    }
    /* A store may hold only the line integrals, with NaN for the mask. */
    const int64_t *shape = observations->values.shape;
    const int64_t index = (place.view * shape[1] + place.row) * shape[2] + place.column;
    float buffer;
    const double line_integral = *rf_store_read(input->stored, index, 1, &buffer);
    pixel.y = rf_expect(observations->domain, RF_NO_STAGES, rf_pixel_parameters(pixel), line_integral).value;
    if (isnan(line_integral))
        pixel.mask = 0;
    return pixel;
}

static void compare_pixel(const rf_compared_images *images, int64_t index, rf_response response,
                          double depth) {
    const rf_observations *observations = &images->input->observations;
    const rf_pixel_comparison pixel =
        rf_compare_pixel(observations->loss, observations->domain, response,
                         read_pixel(images->input, rf_sample_place(&images->sample, index)), depth);
    images->observed[index] = (float)pixel.observed_depth;
    images->predicted[index] = (float)pixel.expected_depth;
    images->residuals[index] = (float)pixel.residual;
}

void rf_compare_images(const rf_compared_images *images, const double *gains, const double *offsets) {
    const rf_observations *observations = &images->input->observations;
    const rf_domain domain = rf_compared_domain(observations->loss, observations->domain);
    for (int64_t i = 0; i < images->sample.count; i++) {
        const int64_t view = rf_sample_place(&images->sample, i).view;
        rf_response response = RF_NEUTRAL_RESPONSE;
        if (gains)
            response.gain = gains[view];
        if (offsets)
            response.offset = rf_reported_offset(domain, offsets[view]);
        compare_pixel(images, i, response, images->predicted[i]);
    }
}

void rf_compare_expected_images(const rf_compared_images *images) {
    for (int64_t i = 0; i < images->sample.count; i++) {
        const float expected = images->predicted[i];
        compare_pixel(images, i, (rf_response){.gain = 0, .offset = expected}, 0);
        if (isnan(expected))
            images->predicted[i] = NAN;
    }
}

/* One equation, observed = coefficients . unknowns, scaled to the noise of one pixel. The unknowns are the
   contrast, the scatter and the offset. `observed` is NaN where a pixel has no equation. */
typedef struct gradient_equation {
    double observed;
    v3 coefficients;
} gradient_equation;

static double variance_at(const rf_compared_images *images, int64_t index) {
    return 1 / value_at(&images->input->observations.weights, rf_sample_place(&images->sample, index), 1);
}

/* From the central difference along the row. The stages are linear in the unknowns, so their adjoint gives
   the coefficients. A correlation ignores a constant gradient, which the offset stands for. */
static gradient_equation equation_at(const rf_compared_images *images, int64_t index,
                                     bool compensates_scatter) {
    const int64_t columns = images->sample.columns.count;
    if (isnan(images->residuals[index]) || index % columns == 0 || index % columns == columns - 1)
        return (gradient_equation){.observed = NAN};
    const double left = images->observed[index - 1], right = images->observed[index + 1];
    const double predicted = (double)images->predicted[index + 1] - images->predicted[index - 1];
    const double weight = 1 / sqrt(variance_at(images, index - 1) + variance_at(images, index + 1));
    const rf_model_parameters parameters = {.inverse_transmission =
                                                rf_inverse_transmission(0.5 * (left + right))};
    const rf_chain_pass pass =
        rf_chain_run(RF_CHAIN(gradient_contrast) | RF_CHAIN(offset), parameters, predicted);
    rf_model_parameters by = {0};
    (void)rf_chain_adjoint(&pass, weight, &by);
    return (gradient_equation){
        .observed = isnan(predicted) ? NAN : weight * (right - left),
        .coefficients = {by.contrast, compensates_scatter ? by.scatter : 0, by.offset}};
}

/* An unknown that no equation holds becomes 0. */
static v3 solve_normal_equations(m3 matrix, v3 right_side) {
    double *diagonal[3] = {&matrix.row[0].x, &matrix.row[1].y, &matrix.row[2].z};
    for (int i = 0; i < 3; i++)
        *diagonal[i] = *diagonal[i] > 0 ? (1 + RIDGE) * *diagonal[i] : 1;
    return m3_apply(m3_inverse(matrix), right_side);
}

/* Least squares on one view. Without `has_contrast`, the contrast is held at 0. */
static v3 fit_gradients(const rf_compared_images *images, rf_range pixels, bool compensates_scatter,
                        bool has_contrast) {
    m3 matrix = {0};
    v3 right_side = v3_zero();
    for (int64_t i = pixels.first; i < rf_range_end(pixels); i++) {
        gradient_equation equation = equation_at(images, i, compensates_scatter);
        if (isnan(equation.observed))
            continue;
        if (!has_contrast)
            equation.coefficients.x = 0;
        matrix = m3_add_outer(matrix, 1, equation.coefficients);
        right_side = v3_fma(equation.observed, equation.coefficients, right_side);
    }
    return solve_normal_equations(matrix, right_side);
}

void rf_compare_gradients(const rf_compared_images *images, bool compensates_scatter) {
    const int64_t view_pixels = rf_sample_view_pixels(&images->sample);
    for (int64_t view = 0; view < images->sample.views.count; view++) {
        const rf_range pixels = {.first = view * view_pixels, .count = view_pixels};
        v3 unknowns = fit_gradients(images, pixels, compensates_scatter, true);
        /* As in the fit, the negative of an image is no match. */
        if (unknowns.x < 0)
            unknowns = fit_gradients(images, pixels, compensates_scatter, false);
        for (int64_t i = pixels.first; i < rf_range_end(pixels); i++) {
            const gradient_equation equation = equation_at(images, i, compensates_scatter);
            images->residuals[i] = (float)(equation.observed - v3_dot(equation.coefficients, unknowns));
        }
    }
}

/* Only the Poisson loss states the level of the noise. */
static bool is_standardised(const rf_compared_images *images) {
    return images->input->observations.loss == RF_POISSON;
}

void rf_page_residual_picture(rf_page *page, const rf_compared_images *images, rf_picture picture) {
    rf_picture_choose_range(&picture);
    picture.high = vd_max(picture.high, -picture.low);
    if (is_standardised(images))
        picture.high = vd_max(picture.high, MIN_RANGE_SIGMAS);
    picture.low = -picture.high;
    rf_page_picture(page, picture);
}

static const char *meaning_of_residuals(rf_loss loss) {
    switch (loss) {
    case RF_POISSON:
    case RF_QUASI_POISSON:
        return "Each is a pixel's predicted count less its observed one, over the root of the prediction.";
    case RF_NCC:
        return "Each is a pixel's line integral less its prediction, with the view's gain and offset.";
    case RF_GRADIENT_NCC:
        return "Each is the line integrals' gradient along a row less its prediction, scaled to the noise of "
               "one pixel.";
    default: return "Each is a pixel's prediction less its observation, weighted as in the loss.";
    }
}

/* It takes whole rows, so that neighbours stay neighbours. */
void rf_page_image_residuals(rf_page *page, const rf_compared_images *images) {
    const int64_t columns = images->sample.columns.count;
    const rf_picks rows = rf_pick(images->sample.count / columns, RF_MAX_SHOWN_RESIDUALS / columns);
    double *values = rf_page_alloc(page, rows.count * columns, sizeof *values);
    if (!values)
        return;
    for (int64_t row = 0; row < rows.count; row++)
        for (int64_t column = 0; column < columns; column++)
            values[row * columns + column] = images->residuals[rf_picked(rows, row) * columns + column];
    rf_page_residuals(page, (rf_residuals){.meaning = meaning_of_residuals(images->input->observations.loss),
                                           .values = values,
                                           .count = rows.count * columns,
                                           .standardised = is_standardised(images),
                                           .in_image_order = true});
}
