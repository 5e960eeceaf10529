/* Measured images before a fit: flats and darks become photons and a dark level, and pixels that no model can
   use are masked and counted. The array API refuses such pixels; a job masks them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum rf_defect {
    RF_DEFECT_USER_MASK,
    RF_DEFECT_NOT_FINITE,
    RF_DEFECT_NEGATIVE,
    RF_DEFECT_FLAT,
    RF_DEFECT_SATURATED,
    RF_DEFECT_DEAD,
    RF_DEFECT_OUTSIDE_FIELD, /* found by preprocess/radiographs/auto_mask.h */
    RF_DEFECTS
} rf_defect;

/* Turns a mean flat, if there is one, into photons, flat - dark, in place. A dark below 0 is noise about 0,
 * and becomes 0. */
void rf_subtract_dark(float *flat, float *dark, int64_t pixels);

/* 0 leaves a pixel out. */
typedef struct rf_user_mask {
    const float *values; /* NULL for none */
    int64_t views;       /* 1, or all */
} rf_user_mask;

enum { RF_USER_MASKS = 2 }; /* a file's and a job's */

typedef struct rf_bad_pixel_rules {
    const float *values;
    int64_t views, rows, columns;
    bool counts;                 /* the values are counts, and not line integrals */
    const float *photons, *dark; /* optional, one view each: the flat less the dark, and the dark */
    double saturation;           /* the value of a saturated pixel, or infinity */
    rf_user_mask user_masks[RF_USER_MASKS];
} rf_bad_pixel_rules;

typedef struct rf_bad_pixels {
    int64_t masked[RF_DEFECTS], used;
    int64_t below_dark;                   /* kept: the noise model expects some */
    int64_t fractional, first_fractional; /* used counts that are not whole */
} rf_bad_pixels;

/* Returns RF_DEFECTS for a good pixel. */
rf_defect rf_defect_of(const rf_bad_pixel_rules *rules, int64_t view, int64_t pixel);

/* Writes a mask for every view. */
rf_bad_pixels rf_mask_bad_pixels(const rf_bad_pixel_rules *rules, uint8_t *mask);
