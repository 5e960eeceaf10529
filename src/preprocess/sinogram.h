/* A small sinogram of a circular scan, which is all that the search for the axis and the verdict look at. Its
   rows are bands: means of some of the detector's rows. They are resampled on a virtual detector, flat and
   upright through the axis, so views that are shifted, rolled or curved need no other care. */
#pragma once

#include "preprocess/scan.h"

/* Each band costs one more fit of the coarse slice. */
enum { RF_MAX_SINOGRAM_BANDS = 4 };
/* In radians: views that span a full turn to within a twelfth count as one. */
#define RF_NEARLY_FULL_TURN 5.75

/* A hypothesis about a circular scan's geometry, in the units of its sinogram. */
typedef struct rf_circle_guess {
    double axis; /* its column */
    /* The width of a column over the distance from the source to the axis: 0 for a parallel beam. A scan that
       rotates the other way is the same as the mirrored object with the other sign here. */
    double fan;
    double angle_scale; /* a factor on the angles */
} rf_circle_guess;

typedef struct rf_sinogram {
    int64_t views, bands, columns;
    int64_t max_bands;
    int64_t bin;    /* the detector's columns in one of these */
    float *values;  /* (view, band, column): line integrals less the air's. Wide masked gaps are NaN */
    double *mean;   /* (band, column): of all views */
    double *angles; /* in radians; they rise from 0, and pass a full turn if the scan does */
    int64_t views_in_file;
    int64_t *index_of_file_view; /* -1 for a view that is left out */
    rf_circle_guess stated;      /* by the geometry */
    double range;                /* of the scan's line integrals */
    double out_of_plane; /* the slope, against the plane of the circle, of the steepest ray that was used */
    bool noise_is_correlated; /* as the scan's */

    float *row_buffer; /* one row of the detector */
    int64_t *row_list; /* one number for each of its rows */
    double *work;
} rf_sinogram;

static inline const float *rf_sinogram_row(const rf_sinogram *sinogram, int64_t view, int64_t band) {
    return sinogram->values + (view * sinogram->bands + band) * sinogram->columns;
}

/* From the first view to the last, in radians. */
static inline double rf_sinogram_span(const rf_sinogram *sinogram) {
    return sinogram->angles[sinogram->views - 1];
}

static inline bool rf_sinogram_is_full_turn(const rf_sinogram *sinogram) {
    return rf_sinogram_span(sinogram) > RF_NEARLY_FULL_TURN;
}

/* The sizes depend on the geometry's counts alone. */
void rf_sinogram_lay_out(rf_sinogram *sinogram, const rf_geometry *geometry, rf_arena *arena);

/* View vectors do not tell one turn from the next. Returns the signed angle from the file's first view to its
   last, in radians, if they keep rotating one way in small steps. Otherwise it returns 0. */
double rf_steady_rotation(const rf_geometry *geometry);

/* The scan's views must be on a circle about z. They are taken in the order of their angles or, with a
   `direction` of 1 or -1 for the sign of that rotation, in the order of the file. Returns false if no row is
   in all views, or the rows show nothing. */
bool rf_sinogram_sample(rf_sinogram *sinogram, const rf_scan *scan, int direction);

/* Compares the mean view a with its mirror image b about a column, where they overlap. Over a full turn, the
   mean view is symmetric about the axis. */
typedef struct rf_asymmetry {
    double squared_difference; /* the mean of (a - b)^2 */
    double squares;            /* the mean of a^2 + b^2 */
} rf_asymmetry;

rf_asymmetry rf_mean_view_asymmetry(const rf_sinogram *sinogram, double axis);
