/* Reads a sequence's images one frame at a time, so that memory does not grow with their count. */
#pragma once

#include "job/inputs/frames.h"
#include "job/inputs/observations.h"

typedef struct rf_sequence_reader {
    rf_job *job;
    rf_observations_input *input; /* open */
    rf_frames frames;
    float *mask; /* one image */
} rf_sequence_reader;

int64_t rf_sequence_reader_bytes(const rf_observations_input *input);

/* Takes all values through the digest, pins that, and averages the flats and darks. */
rf_status rf_sequence_reader_load(rf_sequence_reader *reader, rf_pool *pool);

/* One image, less the dark and over the flat, with NaN for the pixels that are left out. */
rf_status rf_sequence_reader_read(const rf_sequence_reader *reader, int64_t frame, int64_t view,
                                  float *image);
