/* One radiograph, as the searches for its field and its saturated air see it. */
#pragma once

#include "preprocess/frames/bad_pixels.h"

#include <math.h>

/* Which end of the values the open beam is at. As a number, it is the sign of a step from shadow into beam.
 */
typedef enum rf_polarity { RF_AIR_IS_LOW = -1, RF_POLARITY_UNKNOWN = 0, RF_AIR_IS_HIGH = 1 } rf_polarity;

typedef struct rf_radiograph {
    const rf_bad_pixel_rules *images;
    int64_t view;
    rf_polarity polarity;
    bool integers;        /* the file holds a detector's or a screen's levels */
    double open_beam;     /* its value where there are no flats, or NaN if that is not known */
    double saturated_bin; /* the value that a NaN stands for, where binning has put it; otherwise NaN */
} rf_radiograph;

/* NaN for a pixel that tells nothing. A saturated or negative one still tells light from dark. */
static inline double rf_radiograph_value(const rf_radiograph *image, int64_t pixel) {
    const rf_bad_pixel_rules *images = image->images;
    const rf_defect defect = rf_defect_of(images, image->view, pixel);
    if (defect == RF_DEFECT_NOT_FINITE)
        return image->saturated_bin;
    if (defect == RF_DEFECTS || defect == RF_DEFECT_SATURATED || defect == RF_DEFECT_NEGATIVE)
        return images->values[image->view * images->rows * images->columns + pixel];
    return NAN;
}
