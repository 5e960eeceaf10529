/* What a file says about its scanner, beside the angles and the pixel's width. All zeros say nothing. A job's
   circular keys override it. */
#pragma once

#include "io/sha.h"

#include <stdbool.h>
#include <stdint.h>

/* A larger value is taken for damage. */
#define RF_MAX_VOLTAGE_KV 1e5

typedef struct rf_scanner_record {
    /* As the job's keys of these names. */
    double source_to_axis, source_to_detector;
    double axis_column, central_row, roll_deg;
    bool has_axis_column, has_central_row;
    bool axis_is_estimate; /* a reconstruction still searches for the axis */

    /* These have no keys. They are as in rf_scanner. */
    double pixel_aspect, axis_shift, tilt_deg;
    bool columns_reversed, rows_reversed;
    const double *shifts;
    int64_t shift_count; /* of views */

    double voltage_kv, energy_kev; /* the tube's, or that of a monochromatic beam */
    double axis_to_detector;       /* also of a parallel beam, for phase retrieval */
    double white_level;            /* that the one flat is made of, if the file has none */
    const char *missing_images;    /* their pattern, if the file is there without them */
    const char *why_not_circular;  /* a field that the circular keys cannot express, as a message; or NULL */
} rf_scanner_record;

/* Adds what a job cannot store under its keys, if there is any. */
static inline void rf_scanner_record_digest(rf_sha *sha, const rf_scanner_record *record) {
    const double numbers[] = {record->pixel_aspect, record->axis_shift, record->tilt_deg};
    if (record->pixel_aspect != 0 || record->axis_shift != 0 || record->tilt_deg != 0)
        rf_sha_doubles(sha, "scanner", numbers, sizeof numbers / sizeof *numbers);
    if (record->shifts)
        rf_sha_doubles(sha, "shifts", record->shifts, 2 * record->shift_count);
}
