/* A coefficient that depends on earlier dot products. A device works it out itself, so that the host need not
   wait for them. */
#pragma once

#include "base/inline.h"

typedef enum rf_coefficient_kind {
    RF_CONSTANT = 0, /* value */
    RF_QUOTIENTS,    /* dots[first] / value - dots[second] / value */
    RF_IF_NEGATIVE   /* value if dots[first] < 0, and otherwise 0 */
} rf_coefficient_kind;

typedef struct rf_coefficient {
    rf_coefficient_kind kind;
    int first, second;
    double value;
} rf_coefficient;

RF_INLINE double rf_coefficient_value(rf_coefficient c, const double *dots) {
    if (c.kind == RF_QUOTIENTS)
        return dots[c.first] / c.value - dots[c.second] / c.value;
    return c.kind == RF_CONSTANT || dots[c.first] < 0 ? c.value : 0;
}
