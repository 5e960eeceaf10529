#include "job/bodies/sequence_reader.h"

#include <math.h>

/* A pixel is left out where any of these is not above 0. */
static const int MASKS[] = {RF_MASK, RF_WEIGHTS, RF_JOB_MASK};

/* The others are read whole. */
static bool is_streamed(const rf_stack *stacks, int index) {
    return index == RF_DATA || (index != RF_FLATS && index != RF_DARKS && stacks[index].shape[0] > 1);
}

static int64_t image_pixels(const rf_stack *stack) {
    return stack->shape[1] * stack->shape[2];
}

int64_t rf_sequence_reader_bytes(const rf_observations_input *input) {
    const rf_stack *stacks = input->file.stacks;
    int64_t bytes = image_pixels(&stacks[RF_DATA]) * (int64_t)sizeof(float);
    for (int i = 0; i < RF_OBSERVATION_STACKS; i++) {
        const int64_t whole = rf_size_add(rf_stack_reading_bytes(&stacks[i]),
                                          rf_size_mul(rf_stack_count(&stacks[i]), sizeof(float)));
        bytes = rf_size_add(bytes, is_streamed(stacks, i) ? rf_stack_streaming_bytes(&stacks[i]) : whole);
    }
    return bytes;
}

// NOLINTNEXTLINE(readability-non-const-parameter): it is an rf_store's `move`
static void discard(void *owner, int64_t first, int64_t count, float *part, bool write) {
    (void)owner, (void)first, (void)count, (void)part, (void)write;
}

rf_status rf_sequence_reader_load(rf_sequence_reader *reader, rf_pool *pool) {
    rf_scope *scope = reader->job->scope;
    rf_observation_file *file = &reader->input->file;
    rf_sha sha = rf_sha_start(scope);
    rf_scope_start_timing(scope, RF_READING);
    for (int i = 0; i < RF_OBSERVATION_STACKS; i++)
        if (is_streamed(file->stacks, i))
            RF_TRY(rf_stack_stream(scope, &file->stacks[i], rf_observation_stack_names[i], &sha,
                                   &(rf_store){.move = discard}));
        else
            RF_TRY(rf_stack_read(scope, &file->stacks[i]));
    rf_scope_start_timing(scope, RF_COMPUTING);
    rf_observation_file_digest(&sha, file);
    RF_TRY(rf_job_pin(reader->job, RF_KEY_OBSERVATIONS_DIGEST, file->path, &sha));
    RF_NEED(reader->mask =
                rf_scope_alloc(scope, image_pixels(&file->stacks[RF_DATA]), sizeof(float), "a mask"));
    return rf_flats_combine(scope, pool, file, NULL);
}

static rf_status read_image(const rf_sequence_reader *reader, int64_t number, float *image) {
    rf_scope *scope = reader->job->scope;
    const rf_stack *stacks = reader->input->file.stacks;
    const int64_t pixels = image_pixels(&stacks[RF_DATA]);
    RF_TRY(rf_stack_read_frame(scope, &stacks[RF_DATA], number, image));
    const float *dark = stacks[RF_DARKS].values, *flat = stacks[RF_FLATS].values;
    for (int64_t i = 0; dark && i < pixels; i++)
        image[i] -= dark[i];
    for (int64_t i = 0; flat && i < pixels; i++)
        image[i] = flat[i] > 0 ? image[i] / flat[i] : NAN;
    for (int n = 0; n < RF_COUNT(MASKS); n++) {
        const float *mask = stacks[MASKS[n]].values;
        if (is_streamed(stacks, MASKS[n])) {
            RF_TRY(rf_stack_read_frame(scope, &stacks[MASKS[n]], number, reader->mask));
            mask = reader->mask;
        }
        for (int64_t i = 0; mask && i < pixels; i++)
            image[i] = mask[i] > 0 ? image[i] : NAN;
    }
    return RF_OK;
}

rf_status rf_sequence_reader_read(const rf_sequence_reader *reader, int64_t frame, int64_t view,
                                  float *image) {
    rf_scope *scope = reader->job->scope;
    const rf_activity before = rf_scope_start_timing(scope, RF_READING);
    const rf_status status =
        read_image(reader, frame * reader->frames.frame_step + view * reader->frames.view_step, image);
    rf_scope_start_timing(scope, before);
    return status;
}
