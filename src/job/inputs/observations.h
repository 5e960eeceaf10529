/* A job's section "observations": from a scan's file to images that a fit can use. Opening reads only shapes
   and the geometry, which are enough to plan memory. Loading reads the values. */
#pragma once

#include "io/spill.h"
#include "job/inputs/flats.h"
#include "job/inputs/views.h"
#include "preprocess/frames/bad_pixels.h"
#include "preprocess/frames/phase_retrieval.h"
#include "rayfit/objective.h"

typedef struct rf_observations_input {
    rf_observation_file file;
    rf_observations observations; /* with types and shapes once open, and with values once loaded */
    rf_bad_pixels bad_pixels;     /* counted while loading */
    rf_spill *spill;              /* NULL if the images are in memory */
    const rf_store *stored;       /* the line integrals, if the storage has those; in memory or in `spill` */
    uint64_t *row_checksums;      /* of the values as read, if they were asked for */
    rf_phase_filter phase;        /* with 0 rows if no phase is retrieved */
    double *phase_work;
    rf_flat_drift flat_drift;
} rf_observations_input;

/* Where loading puts the images. In all but the first case they are (view, row, column), a masked pixel's
   line integral is NaN, and the observations have neither values nor a mask. */
typedef enum rf_image_storage {
    RF_IMAGES_IN_MEMORY,
    RF_LINE_INTEGRALS_IN_MEMORY,
    RF_SPILL_LINE_INTEGRALS,
    RF_SPILL_LINE_INTEGRALS_AND_VALUES /* all line integrals, and then all values as the loss takes them */
} rf_image_storage;

static inline bool rf_is_spilled(rf_image_storage storage) {
    return storage >= RF_SPILL_LINE_INTEGRALS;
}

typedef struct rf_image_loading {
    rf_image_storage storage;
    const char *spill_beside; /* a file in whose folder the scratch file goes */
    bool keep_mask;           /* even if it masks nothing, because the caller may mask more */
    bool checksums_rows;
} rf_image_loading;

/* Opens the images with their flats and darks, resolves their views, and narrows both to the part that the
   job selects. */
rf_status rf_observations_input_open(rf_job *job, rf_observations_input *input, rf_views *views);

/* The memory that loading takes. Call it before loading. */
int64_t rf_observations_input_bytes(const rf_observations_input *input, rf_image_storage storage);

/* Reads the values and pins their digest, averages the flats and darks, masks bad pixels, and chooses the
   loss if the job says "auto". */
rf_status rf_observations_input_load(rf_job *job, const rf_context *context, rf_image_loading loading,
                                     rf_observations_input *input);

/* All ranks call it together, after rank 0 alone has loaded. They take its loss and its photons. */
rf_status rf_observations_input_share(rf_job *job, rf_observations_input *input);

/* The same as loading, for a part of a scan that has been loaded before, whose flats and darks are averaged
   already. It takes no digest and makes no notes. */
rf_status rf_observations_input_load_part(rf_job *job, const rf_context *context, rf_image_loading loading,
                                          rf_observations_input *input);

/* The loaded observations of some views, with these values and this mask. */
rf_observations rf_observations_of_views(const rf_observations *all, rf_range views, float *values,
                                         uint8_t *mask);

/* Overwrites dense FP32 values by their line integrals, with NaN where a pixel is masked. */
rf_status rf_observations_to_line_integrals(const rf_context *host, const rf_observations *observations,
                                            rf_error *error);
