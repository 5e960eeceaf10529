/* Moves views by their parameters, and gives the parameters' gradient, prior, covariances and gauges. */
#include "fit/statistical/motion.h"

#include "numeric/eigen.h"
#include "pose/so3.h"

enum { BLOCK = RF_MOTIONS * RF_MOTIONS };

/* The prior's standard deviation, in widths of the detector: wide enough not to bias what the images decide.
 */
static const double PRIOR_SIGMA = 0.125;
/* A gauge is dropped if its root mean square a view is below this once the earlier ones are projected out. It
   is then a combination of those, or none of its parameters is free. */
static const double MIN_GAUGE_LENGTH = 1e-3;

/* The changes of all views that leave the images as they are, or that the axis's parameters stand for. */
enum {
    GAUGE_TRANSLATION = 0, /* along x, y and z */
    GAUGE_ROTATION = 3,    /* about those */
    GAUGE_MAGNIFICATION = 6,
    GAUGE_AXIS_COLUMN,
    GAUGE_AXIS_TILT,
    GAUGES
};

void rf_motion_lay_out(rf_motion *m, const rf_geometry *geometry, unsigned refine, double pixel,
                       rf_arena *host) {
    const bool rigid = refine & RF_REFINE_RIGID, axis = refine & RF_REFINE_AXIS;
    const bool shift = (refine & RF_REFINE_SHIFT) && !rigid;
    const bool sees_height = geometry->rows >= RF_ROWS_FOR_VERTICAL_SHIFT;
    const bool sees_tilt = geometry->rows >= RF_ROWS_FOR_TILT;
    const double radians = 2.0 / (double)geometry->columns; /* move the field's edge by a pixel */
    *m = (rf_motion){.nominal = *geometry,
                     .count = refine ? rf_motion_parameter_count(geometry->views) : 0,
                     .free = {[RF_MOTION_COLUMN] = shift,
                              [RF_MOTION_ROW] = shift && sees_height,
                              [RF_MOTION_TX] = rigid,
                              [RF_MOTION_TY] = rigid,
                              [RF_MOTION_TZ] = rigid && sees_height,
                              [RF_MOTION_RX] = rigid && sees_tilt,
                              [RF_MOTION_RY] = rigid && sees_tilt,
                              [RF_MOTION_RZ] = rigid || (refine & RF_REFINE_ANGLE)},
                     /* The shifts' mean is the axis's column, so it is kept apart from them. */
                     .axis_is_free = {[RF_AXIS_COLUMN] = axis || shift, [RF_AXIS_TILT] = axis && sees_tilt},
                     .scale = {1, 1, pixel, pixel, pixel, radians, radians, radians}};
    m->gauges = rf_arena_take(host, GAUGES * m->count, sizeof(double));
}

/* Where the axis's parameters start. */
static int64_t axis_index(const rf_motion *m) {
    return m->nominal.views * RF_MOTIONS;
}

static v3 normalised(v3 a) {
    return v3_scale(1 / vd_max(v3_norm(a), DBL_MIN), a);
}

/* The direction of the ray through the origin. */
static v3 central_ray(const rf_motion *m, int64_t index) {
    const rf_view view = rf_view_at(&m->nominal, index);
    return normalised(rf_view_direction_to_origin(&view));
}

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void project_out_gauges(const rf_motion *m, double *x) {
    for (int number = 0; number < m->gauge_count; number++) {
        const double *gauge = m->gauges + number * m->count;
        const double along = dot(gauge, x, m->count);
        for (int64_t i = 0; i < m->count; i++)
            x[i] -= along * gauge[i];
    }
}

/* Takes zeros, and writes one view's part of a gauge. */
static void gauge_in_view(const rf_motion *m, int gauge, int64_t index, double part[RF_MOTIONS]) {
    const rf_view view = rf_view_at(&m->nominal, index);
    if (gauge < GAUGE_ROTATION) {
        double direction[3] = {0};
        direction[gauge - GAUGE_TRANSLATION] = 1;
        part[RF_MOTION_COLUMN] = v3_dot(normalised(view.u), v3_set(direction));
        part[RF_MOTION_ROW] = v3_dot(normalised(view.v), v3_set(direction));
        part[RF_MOTION_TX + gauge - GAUGE_TRANSLATION] = 1;
    } else if (gauge < GAUGE_MAGNIFICATION) {
        part[RF_MOTION_RX + gauge - GAUGE_ROTATION] = 1;
    } else if (gauge == GAUGE_MAGNIFICATION) {
        v3_store(part + RF_MOTION_TX, central_ray(m, index));
    } else if (gauge == GAUGE_AXIS_COLUMN && m->axis_is_free[RF_AXIS_COLUMN]) {
        part[RF_MOTION_COLUMN] = 1;
        v3_store(part + RF_MOTION_TX, normalised(view.u));
    } else if (gauge == GAUGE_AXIS_TILT && m->axis_is_free[RF_AXIS_TILT]) {
        v3_store(part + RF_MOTION_RX, central_ray(m, index));
    }
    for (int i = 0; i < RF_MOTIONS; i++)
        if (!m->free[i])
            part[i] = 0;
}

/* Gram-Schmidt. */
void rf_motion_find_gauges(rf_motion *m) {
    for (int number = 0; m->count && number < GAUGES; number++) {
        double *gauge = m->gauges + m->gauge_count * m->count;
        memset(gauge, 0, (size_t)m->count * sizeof *gauge);
        for (int64_t view = 0; view < m->nominal.views; view++)
            gauge_in_view(m, number, view, gauge + view * RF_MOTIONS);
        project_out_gauges(m, gauge);
        const double length = sqrt(dot(gauge, gauge, m->count));
        if (length < MIN_GAUGE_LENGTH * sqrt((double)m->nominal.views))
            continue;
        for (int64_t i = 0; i < m->count; i++)
            gauge[i] /= length;
        m->gauge_count++;
    }
}

/* The object's, in one view. The axis's tilt is a rotation about the central ray. */
static v3 rotation_vector(const rf_motion *m, const double *parameters, int64_t view) {
    const double tilt = parameters[axis_index(m) + RF_AXIS_TILT];
    const v3 own = v3_set(parameters + view * RF_MOTIONS + RF_MOTION_RX);
    return v3_scale(m->scale[RF_MOTION_RX], v3_fma(tilt, central_ray(m, view), own));
}

/* m->scale for a level, whose shifts count in its own, binned pixels. */
static void level_scales(const rf_motion *m, const rf_geometry *level, double scale[RF_MOTIONS]) {
    const rf_view full = rf_view_at(&m->nominal, 0), binned = rf_view_at(level, 0);
    memcpy(scale, m->scale, sizeof m->scale);
    scale[RF_MOTION_COLUMN] = v3_norm(full.u) / v3_norm(binned.u);
    scale[RF_MOTION_ROW] = v3_norm(full.v) / v3_norm(binned.v);
}

void rf_motion_apply(const rf_motion *m, const double *parameters, const rf_geometry *level,
                     double *vectors) {
    double scale[RF_MOTIONS];
    level_scales(m, level, scale);
    for (int64_t index = 0; index < level->views; index++) {
        rf_view view = rf_view_at(level, index);
        if (m->count) {
            const double *own = parameters + index * RF_MOTIONS;
            const double column = own[RF_MOTION_COLUMN] + parameters[axis_index(m) + RF_AXIS_COLUMN];
            view = rf_view_shift(view, scale[RF_MOTION_COLUMN] * column,
                                 scale[RF_MOTION_ROW] * own[RF_MOTION_ROW]);
            /* The view moves by the inverse of the object's motion. */
            view = rf_view_translate(view, -scale[RF_MOTION_TX], v3_set(own + RF_MOTION_TX));
            view = rf_view_rotate(view, rf_so3_inv(rf_so3_exp(rotation_vector(m, parameters, index))));
        }
        rf_view_store(&view, vectors, index);
    }
}

void rf_motion_gradient(const rf_motion *m, const double *parameters, const rf_geometry *level, int64_t view,
                        const double by_motion[RF_MOTIONS], double *gradient) {
    const v3 rotation = rotation_vector(m, parameters, view);
    const v3 by_translation = rf_so3_act(rf_so3_exp(rotation), v3_set(by_motion + RF_MOTION_TX));
    const v3 by_rotation =
        rf_quadric_apply(rf_so3_jacobian(rotation), rotation, v3_set(by_motion + RF_MOTION_RX));
    double unscaled[RF_MOTIONS] = {by_motion[RF_MOTION_COLUMN], by_motion[RF_MOTION_ROW]};
    v3_store(unscaled + RF_MOTION_TX, by_translation);
    v3_store(unscaled + RF_MOTION_RX, by_rotation);
    double scale[RF_MOTIONS];
    level_scales(m, level, scale);
    for (int i = 0; i < RF_MOTIONS; i++)
        gradient[view * RF_MOTIONS + i] = m->free[i] ? scale[i] * unscaled[i] : 0;

    double *by_axis = gradient + axis_index(m);
    if (m->axis_is_free[RF_AXIS_COLUMN])
        by_axis[RF_AXIS_COLUMN] += scale[RF_MOTION_COLUMN] * unscaled[RF_MOTION_COLUMN];
    if (m->axis_is_free[RF_AXIS_TILT])
        by_axis[RF_AXIS_TILT] += scale[RF_MOTION_RX] * v3_dot(central_ray(m, view), by_rotation);
}

static double prior_curvature(const rf_motion *m, double noise) {
    const double sigma = PRIOR_SIGMA * (double)m->nominal.columns;
    return noise / (sigma * sigma);
}

double rf_motion_prior(const rf_motion *m, const double *parameters, double noise, double *gradient) {
    const double curvature = prior_curvature(m, noise);
    for (int64_t i = 0; i < m->count; i++)
        gradient[i] += curvature * parameters[i];
    return 0.5 * curvature * dot(parameters, parameters, m->count);
}

/* Inverts the free parameters' part of one view's information, which it overwrites, plus the prior's. An
   eigenvalue that rounding has made negative counts as 0. */
static void invert_block(const rf_motion *m, double information[RF_MOTIONS][RF_MOTIONS], double prior,
                         double *inverse) {
    for (int i = 0; i < RF_MOTIONS; i++)
        for (int j = 0; j < RF_MOTIONS; j++)
            if (!m->free[i] || !m->free[j])
                information[i][j] = 0;
    double values[RF_MOTIONS], vectors[RF_MOTIONS][RF_MOTIONS];
    rf_eigen_symmetric(RF_MOTIONS, (double *)information, values, (double *)vectors);
    for (int i = 0; i < RF_MOTIONS; i++) {
        for (int j = 0; j < RF_MOTIONS; j++) {
            double sum = 0;
            for (int k = 0; m->free[i] && m->free[j] && k < RF_MOTIONS; k++)
                sum += vectors[k][i] * vectors[k][j] / (vd_max(values[k], 0) + prior);
            inverse[i * RF_MOTIONS + j] = sum;
        }
    }
}

void rf_motion_covariances(const rf_motion *m, const rf_geometry *level, const double *information,
                           double noise, double *covariances) {
    const double prior = prior_curvature(m, noise);
    double axis_information[RF_AXIS_PARAMETERS] = {prior, prior};
    double scale[RF_MOTIONS];
    level_scales(m, level, scale);
    for (int64_t view = 0; view < level->views; view++) {
        const double *upper = information + view * RF_MOTION_PAIRS;
        double block[RF_MOTIONS][RF_MOTIONS];
        for (int i = 0; i < RF_MOTIONS; i++)
            for (int j = i; j < RF_MOTIONS; j++)
                block[i][j] = block[j][i] = scale[i] * scale[j] * *upper++;
        const v3 ray = central_ray(m, view);
        const m3 of_rotation = {{v3_set(&block[RF_MOTION_RX][RF_MOTION_RX]),
                                 v3_set(&block[RF_MOTION_RY][RF_MOTION_RX]),
                                 v3_set(&block[RF_MOTION_RZ][RF_MOTION_RX])}};
        axis_information[RF_AXIS_COLUMN] += block[RF_MOTION_COLUMN][RF_MOTION_COLUMN];
        axis_information[RF_AXIS_TILT] += v3_dot(ray, m3_apply(of_rotation, ray));
        invert_block(m, block, prior, covariances + view * BLOCK);
    }
    for (int i = 0; i < RF_AXIS_PARAMETERS; i++)
        covariances[level->views * BLOCK + i] = m->axis_is_free[i] ? 1 / axis_information[i] : 0;
}

void rf_motion_precondition(const rf_motion *m, const double *covariances, double *gradient) {
    project_out_gauges(m, gradient);
    for (int64_t view = 0; view < m->nominal.views; view++) {
        double before[RF_MOTIONS];
        memcpy(before, gradient + view * RF_MOTIONS, sizeof before);
        for (int64_t row = view * RF_MOTIONS; row < (view + 1) * RF_MOTIONS; row++)
            gradient[row] = dot(covariances + row * RF_MOTIONS, before, RF_MOTIONS);
    }
    for (int i = 0; i < RF_AXIS_PARAMETERS; i++)
        gradient[axis_index(m) + i] *= covariances[m->nominal.views * BLOCK + i];
    project_out_gauges(m, gradient);
}

/* The axis's parameters move every view. */
double rf_motion_rms(const rf_motion *m, const double *parameters) {
    double mean_square = 0;
    for (int64_t i = 0; i < m->count; i++)
        mean_square += parameters[i] * parameters[i] / (i < axis_index(m) ? (double)m->nominal.views : 1);
    return sqrt(mean_square);
}
