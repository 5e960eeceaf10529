/* A response curve: the stage that takes the place of Beer's law where the physics is not given. It maps an
   optical depth t to a pixel's value, and so stands for a spectrum, opaque metal, a logarithm, a display
   table and the images' polarity at once.

   It is a cubic B-spline with even knots in u = t / (|t| + knee). That puts more knots where the beam is
   bright and the noise is least, and leaves few to a small spot of metal. Past its ends it goes on straight
   in u. It is monotone if its coefficients are. It takes one depth at a time. */
#pragma once

#include "numeric/lane.h"

enum {
    RF_CURVE_INTERVALS = 10,
    RF_CURVE_ORDER = 4,
    RF_CURVE_TERMS = RF_CURVE_INTERVALS + RF_CURVE_ORDER - 1
};

/* Optical depths. The knee is positive, and `first` is less than `last`. */
typedef struct rf_curve_knots {
    double knee, first, last;
} rf_curve_knots;

/* The splines that are not 0 at one depth. The curve is linear in its coefficients, so the weights are its
   derivatives by them, and its adjoint. */
typedef struct rf_curve_basis {
    int first_term;
    double weights[RF_CURVE_ORDER], slopes[RF_CURVE_ORDER]; /* and their derivatives by the depth */
} rf_curve_basis;

RF_INLINE double rf_curve_abscissa(const rf_curve_knots *knots, double depth) {
    return depth / (fabs(depth) + knots->knee);
}

RF_INLINE rf_curve_basis rf_curve_basis_at(const rf_curve_knots *knots, double depth) {
    const double first = rf_curve_abscissa(knots, knots->first);
    const double intervals_by_u = RF_CURVE_INTERVALS / (rf_curve_abscissa(knots, knots->last) - first);
    const double place = (rf_curve_abscissa(knots, depth) - first) * intervals_by_u;
    const double denominator = fabs(depth) + knots->knee;
    const double place_by_depth = intervals_by_u * knots->knee / (denominator * denominator);

    rf_curve_basis basis = {.first_term = place > 0 ? RF_CURVE_INTERVALS - 1 : 0};
    if (place > 0 && place < RF_CURVE_INTERVALS - 1)
        basis.first_term = (int)place;
    double x = place - basis.first_term;
    if (x < 0 || x > 1)
        x = x > 1;
    const double y = 1 - x;
    const double past_end = place - basis.first_term - x;
    const double values[RF_CURVE_ORDER] = {y * y * y / 6, 2.0 / 3 - x * x * (1 - 0.5 * x),
                                           2.0 / 3 - y * y * (1 - 0.5 * y), x * x * x / 6};
    const double slopes[RF_CURVE_ORDER] = {-0.5 * y * y, x * (1.5 * x - 2), y * (2 - 1.5 * y), 0.5 * x * x};
    for (int k = 0; k < RF_CURVE_ORDER; k++) {
        basis.weights[k] = values[k] + past_end * slopes[k];
        basis.slopes[k] = slopes[k] * place_by_depth;
    }
    return basis;
}

RF_INLINE double rf_curve_forward(const double coefficients[RF_CURVE_TERMS], const rf_curve_basis *basis) {
    double sum = 0;
    for (int k = 0; k < RF_CURVE_ORDER; k++)
        sum += coefficients[basis->first_term + k] * basis->weights[k];
    return sum;
}

/* By the depth. */
RF_INLINE double rf_curve_derivative(const double coefficients[RF_CURVE_TERMS], const rf_curve_basis *basis) {
    double sum = 0;
    for (int k = 0; k < RF_CURVE_ORDER; k++)
        sum += coefficients[basis->first_term + k] * basis->slopes[k];
    return sum;
}
