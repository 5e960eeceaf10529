/* What a registration fits for one view. With t the optical depth, a pixel is expected to hold, after
   flat-field correction,

       shading(x, y) blur(primary(sharpness(t))) + scatter(x, y)

   The sharpness adds second differences of t, and of L t, where L takes a pixel from the mean of its four
   neighbours. It stands for the volume's own resolution, which differs between its axes. The primary is a
   response curve (model/response.h), or else gain exp(-scale t), which in the log domain is -gain scale t.
   The blur is the detector's: 1 + blur[0] L + blur[1] L L. Shading and scatter are sums of products of
   Legendre polynomials over a window of the detector. They take the places of the gain and the offset in
   model/detector.h. */
#pragma once

#include "model/image_model.h"
#include "model/response.h"

enum { RF_BLUR_TERMS = 2, RF_SHARPNESS_TERMS = 6, RF_SCATTER_DEGREE = 7, RF_SHADING_DEGREE = 2 };

/* The terms of a field up to a total degree. They are sorted by it, and then by their degree down the rows.
 */
#define RF_FIELD_TERMS(degree) (((degree) + 1) * ((degree) + 2) / 2)
/* The shading's constant term is 1, as the primary holds the gain. */
enum {
    RF_SCATTER_TERMS = RF_FIELD_TERMS(RF_SCATTER_DEGREE),
    RF_SHADING_TERMS = RF_FIELD_TERMS(RF_SHADING_DEGREE) - 1
};

/* The places of a view's parameters. */
enum {
    RF_VIEW_SCALE,
    RF_VIEW_GAIN,
    RF_VIEW_BLUR,
    RF_VIEW_SHARPNESS = RF_VIEW_BLUR + RF_BLUR_TERMS,
    RF_VIEW_CURVE = RF_VIEW_SHARPNESS + RF_SHARPNESS_TERMS,
    RF_VIEW_SCATTER = RF_VIEW_CURVE + RF_CURVE_TERMS,
    RF_VIEW_SHADING = RF_VIEW_SCATTER + RF_SCATTER_TERMS,
    RF_VIEW_PARAMETERS = RF_VIEW_SHADING + RF_SHADING_TERMS
};

enum { RF_DOWN, RF_ACROSS, RF_IMAGE_AXES };

/* A job's checkpoint holds it, so it has only doubles. */
typedef struct rf_view_model {
    double values[RF_VIEW_PARAMETERS];
    double sigmas[RF_VIEW_PARAMETERS]; /* 0 for a parameter that is not fitted */
    rf_curve_knots knots;              /* all 0 without a response curve */
    /* In the detector's pixels: the window's first row and column, its size, and the distance to a neighbour
       in the blur and in the sharpness. */
    double first[RF_IMAGE_AXES], size[RF_IMAGE_AXES], bin[RF_IMAGE_AXES], sharpness_reach[RF_IMAGE_AXES];
} rf_view_model;

/* The doubles of a model, as a result stores them for each image. */
typedef struct rf_view_model_part {
    const char *path;
    size_t offset;
    int64_t count;
} rf_view_model_part;

#define RF_MODEL_PART(name, field, first, doubles)                                                      \
    {                                                                                                   \
        .path = "/nuisance/" name, .offset = offsetof(rf_view_model, field) + (first) * sizeof(double), \
        .count = (doubles)                                                                              \
    }
#define RF_FITTED_PART(name, first, doubles) \
    RF_MODEL_PART(name, values, first, doubles), RF_MODEL_PART(name "_sigma", sigmas, first, doubles)

enum { RF_VIEW_MODEL_PARTS = 19 };
extern const rf_view_model_part rf_view_model_parts[RF_VIEW_MODEL_PARTS];

/* The plain image model, on a whole detector. */
rf_view_model rf_view_model_plain(int64_t rows, int64_t columns);

/* For a curve over these depths. Where there are none, any knots will do. */
rf_curve_knots rf_curve_knots_for(const float *depths, int64_t count);

static inline bool rf_view_has_curve(const rf_view_model *model) {
    return model->knots.knee > 0;
}

static inline bool rf_view_has_blur(const rf_view_model *model) {
    return model->values[RF_VIEW_BLUR] != 0 || model->values[RF_VIEW_BLUR + 1] != 0;
}

/* The primary at one depth, with its derivatives. */
typedef struct rf_primary {
    double value, by_depth;
    double by_scale, by_gain; /* without a curve */
    rf_curve_basis basis;     /* with one */
} rf_primary;

static inline rf_primary rf_view_primary(const rf_view_model *model, rf_domain domain, double depth) {
    if (rf_view_has_curve(model)) {
        const rf_curve_basis basis = rf_curve_basis_at(&model->knots, depth);
        return (rf_primary){.value = rf_curve_forward(model->values + RF_VIEW_CURVE, &basis),
                            .by_depth = rf_curve_derivative(model->values + RF_VIEW_CURVE, &basis),
                            .basis = basis};
    }
    const double scale = model->values[RF_VIEW_SCALE], gain = model->values[RF_VIEW_GAIN];
    const rf_expectation ideal = rf_expect_normalised(domain, scale * depth);
    return (rf_primary){.value = gain * ideal.value,
                        .by_depth = gain * scale * ideal.derivative,
                        .by_scale = gain * depth * ideal.derivative,
                        .by_gain = ideal.value};
}

typedef struct rf_legendre {
    double of_degree[RF_SCATTER_DEGREE + 1];
} rf_legendre;

/* At a place along one axis of the detector, in pixels from its edge. */
rf_legendre rf_view_legendre(const rf_view_model *model, int axis, double place);

/* Along one row, each field is a sum of the polynomials across, with these coefficients. */
typedef struct rf_row_fields {
    rf_legendre scatter, shading;
} rf_row_fields;

rf_row_fields rf_view_row_fields(const rf_view_model *model, const rf_legendre *down);

/* The parameters of RF_RESPONSE_STAGES at one pixel. */
static inline rf_response rf_fields_at(const rf_row_fields *row, const rf_legendre *across) {
    rf_response fields = {0};
    for (int degree = 0; degree <= RF_SCATTER_DEGREE; degree++)
        fields.offset += row->scatter.of_degree[degree] * across->of_degree[degree];
    for (int degree = 0; degree <= RF_SHADING_DEGREE; degree++)
        fields.gain += row->shading.of_degree[degree] * across->of_degree[degree];
    return fields;
}

/* From the blurred primary. */
static inline double rf_expected_at(const rf_row_fields *row, const rf_legendre *across, double primary) {
    const rf_response fields = rf_fields_at(row, across);
    return rf_offset_forward(&(rf_model_parameters){.offset = fields.offset},
                             rf_gain_forward(&(rf_model_parameters){.gain = fields.gain}, primary));
}

/* One row of L, with neighbours `reach` pixels away. An axis adds nothing where it lacks one of them. */
typedef struct rf_laplacian {
    int64_t rows, columns, reach[RF_IMAGE_AXES];
} rf_laplacian;
void rf_laplacian_row(const rf_laplacian *laplacian, const float *image, int64_t row, float *out);

/* Blurs one row of an image in place. `once` is L of the whole image, and `work` holds a row. */
void rf_view_blur_row(const rf_view_model *model, const rf_laplacian *laplacian, const float *once,
                      int64_t row, float *work, float *image);

/* One pixel's derivatives by the sharpness: the second differences down, across and mixed, of the depths and
   then of `once`, which is L of them. They are 0 where a neighbour is missing. */
void rf_sharpness_terms(const rf_laplacian *laplacian, const float *depths, const float *once, int64_t row,
                        int64_t column, float terms[RF_SHARPNESS_TERMS]);

static inline double rf_sharpened_depth(const rf_view_model *model, double depth,
                                        const float terms[RF_SHARPNESS_TERMS]) {
    for (int k = 0; k < RF_SHARPNESS_TERMS; k++)
        depth += model->values[RF_VIEW_SHARPNESS + k] * terms[k];
    return depth;
}

/* One row of the sharpened depths. It is linear in them, so it also serves their derivatives. */
void rf_view_sharpen_row(const rf_view_model *model, const rf_laplacian *laplacian, const float *depths,
                         const float *once, int64_t row, float *out);
