#include "model/view_model.h"

const rf_view_model_part rf_view_model_parts[RF_VIEW_MODEL_PARTS] = {
    RF_FITTED_PART("scale", RF_VIEW_SCALE, 1),
    RF_FITTED_PART("gain", RF_VIEW_GAIN, 1),
    RF_FITTED_PART("blur", RF_VIEW_BLUR, RF_BLUR_TERMS),
    RF_FITTED_PART("sharpness", RF_VIEW_SHARPNESS, RF_SHARPNESS_TERMS),
    RF_FITTED_PART("response", RF_VIEW_CURVE, RF_CURVE_TERMS),
    RF_FITTED_PART("scatter", RF_VIEW_SCATTER, RF_SCATTER_TERMS),
    RF_FITTED_PART("shading", RF_VIEW_SHADING, RF_SHADING_TERMS),
    RF_MODEL_PART("response_knots", knots, 0, 3),
    RF_MODEL_PART("window_first", first, 0, RF_IMAGE_AXES),
    RF_MODEL_PART("window_size", size, 0, RF_IMAGE_AXES),
    RF_MODEL_PART("sharpness_reach", sharpness_reach, 0, RF_IMAGE_AXES),
    RF_MODEL_PART("bin", bin, 0, RF_IMAGE_AXES)};

rf_view_model rf_view_model_plain(int64_t rows, int64_t columns) {
    return (rf_view_model){.values = {[RF_VIEW_SCALE] = 1, [RF_VIEW_GAIN] = 1},
                           .size = {(double)rows, (double)columns},
                           .bin = {1, 1},
                           .sharpness_reach = {1, 1}};
}

/* The curve's knee, over the mean depth of the attenuation. Its knots are then some four times as far apart
   behind a body as in air, and it follows Beer's law to well within the noise of a million photons. */
static const double KNEE_DEPTHS = 2;

rf_curve_knots rf_curve_knots_for(const float *depths, int64_t count) {
    rf_curve_knots knots = {.first = INFINITY, .last = 0};
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const double depth = vd_max(depths[i], 0);
        knots.first = vd_min(knots.first, depth);
        knots.last = vd_max(knots.last, depth);
        sum += depth;
        squares += depth * depth;
    }
    if (!(knots.last > knots.first) || !isfinite(squares))
        return (rf_curve_knots){.knee = 1, .first = 0, .last = 1};
    knots.knee = KNEE_DEPTHS * squares / sum;
    return knots;
}

/* By Bonnet's recursion. The window spans -1 to 1. */
rf_legendre rf_view_legendre(const rf_view_model *model, int axis, double place) {
    const double x = 2 * (place - model->first[axis]) / model->size[axis] - 1;
    rf_legendre p = {.of_degree = {1, x}};
    for (int n = 2; n <= RF_SCATTER_DEGREE; n++)
        p.of_degree[n] = ((2 * n - 1) * x * p.of_degree[n - 1] - (n - 1) * p.of_degree[n - 2]) / n;
    return p;
}

rf_row_fields rf_view_row_fields(const rf_view_model *model, const rf_legendre *down) {
    rf_row_fields row = {.shading = {.of_degree = {1}}};
    int term = 0;
    for (int degree = 0; degree <= RF_SCATTER_DEGREE; degree++)
        for (int i = 0; i <= degree; i++, term++) {
            row.scatter.of_degree[degree - i] += model->values[RF_VIEW_SCATTER + term] * down->of_degree[i];
            if (degree > 0 && degree <= RF_SHADING_DEGREE)
                row.shading.of_degree[degree - i] +=
                    model->values[RF_VIEW_SHADING + term - 1] * down->of_degree[i];
        }
    return row;
}

void rf_laplacian_row(const rf_laplacian *laplacian, const float *image, int64_t row, float *out) {
    const int64_t columns = laplacian->columns;
    const int64_t down = laplacian->reach[RF_DOWN];
    const int64_t across = laplacian->reach[RF_ACROSS];
    const float *middle = image + row * columns;
    const int64_t step = row >= down && row + down < laplacian->rows ? down * columns : 0;
    for (int64_t i = 0; i < columns; i++)
        out[i] = 0.25F * ((middle[i - step] - middle[i]) + (middle[i + step] - middle[i]));
    for (int64_t i = across; i + across < columns; i++)
        out[i] += 0.25F * ((middle[i - across] - middle[i]) + (middle[i + across] - middle[i]));
}

void rf_view_blur_row(const rf_view_model *model, const rf_laplacian *laplacian, const float *once,
                      int64_t row, float *work, float *image) {
    rf_laplacian_row(laplacian, once, row, work);
    const float first = (float)model->values[RF_VIEW_BLUR];
    const float second = (float)model->values[RF_VIEW_BLUR + 1];
    const int64_t start = row * laplacian->columns;
    for (int64_t i = 0; i < laplacian->columns; i++)
        image[start + i] += first * once[start + i] + second * work[i];
}

/* With steps of 0, all are 0. The first two add up to L. */
static void second_differences(const float *at, int64_t down, int64_t across, float differences[3]) {
    differences[0] = 0.25F * ((at[-down] - at[0]) + (at[down] - at[0]));
    differences[1] = 0.25F * ((at[-across] - at[0]) + (at[across] - at[0]));
    differences[2] =
        0.125F * ((at[down + across] - at[down - across]) - (at[across - down] - at[-down - across]));
}

void rf_sharpness_terms(const rf_laplacian *laplacian, const float *depths, const float *once, int64_t row,
                        int64_t column, float terms[RF_SHARPNESS_TERMS]) {
    const int64_t *reach = laplacian->reach;
    const bool has_rows = row >= reach[RF_DOWN] && row + reach[RF_DOWN] < laplacian->rows;
    const bool has_columns = column >= reach[RF_ACROSS] && column + reach[RF_ACROSS] < laplacian->columns;
    const int64_t down = has_rows ? reach[RF_DOWN] * laplacian->columns : 0;
    const int64_t across = has_columns ? reach[RF_ACROSS] : 0;
    const int64_t index = row * laplacian->columns + column;
    second_differences(depths + index, down, across, terms);
    second_differences(once + index, down, across, terms + RF_SHARPNESS_TERMS / 2);
}

void rf_view_sharpen_row(const rf_view_model *model, const rf_laplacian *laplacian, const float *depths,
                         const float *once, int64_t row, float *out) {
    for (int64_t column = 0; column < laplacian->columns; column++) {
        float terms[RF_SHARPNESS_TERMS];
        rf_sharpness_terms(laplacian, depths, once, row, column, terms);
        out[column] = (float)rf_sharpened_depth(model, depths[row * laplacian->columns + column], terms);
    }
}
