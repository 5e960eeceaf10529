/* Reads a stack through its format's frame reader, and crops and bins each frame as it arrives. */
#include "io/stack.h"

#include "base/alloc.h"
#include "base/array.h"
#include "rayfit/geometry.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static bool is_narrowed(const rf_stack *stack) {
    return stack->bin > 0;
}

static int64_t frame_pixels(const rf_stack *stack) {
    return stack->shape[1] * stack->shape[2];
}

static void start_narrowing(rf_stack *stack) {
    if (is_narrowed(stack))
        return;
    memcpy(stack->stored_shape, stack->shape, sizeof stack->stored_shape);
    stack->bin = 1;
}

void rf_stack_select_frames(rf_stack *stack, const int64_t *frames, int64_t count) {
    start_narrowing(stack);
    stack->frames = frames;
    stack->shape[0] = count;
}

void rf_stack_crop(rf_stack *stack, const int64_t window[4], int64_t bin, rf_binning binning) {
    start_narrowing(stack);
    stack->first_row = window[0];
    stack->shape[1] = window[1] / bin;
    stack->first_column = window[2];
    stack->shape[2] = window[3] / bin;
    stack->bin = bin;
    stack->binning = binning;
}

void rf_stack_narrow_rows(rf_stack *stack, rf_range rows) {
    if (!is_narrowed(stack))
        stack->binning = RF_BIN_NONE;
    start_narrowing(stack);
    stack->first_row += rows.first * stack->bin;
    stack->shape[1] = rows.count;
    stack->has_no_digest = true;
}

void rf_stack_transpose(rf_stack *stack) {
    start_narrowing(stack);
    stack->transposed = true;
    stack->shape[1] = stack->stored_shape[2];
    stack->shape[2] = stack->stored_shape[1];
}

double rf_stack_saturation(const rf_stack *stack) {
    if (stack->saturation > 0)
        return stack->saturation;
    const int sign_bits = stack->set.kind == 'i' ? 1 : 0;
    const int bits = 8 * stack->set.bytes - sign_bits;
    return stack->set.kind == 'f' || bits > 32 ? INFINITY : (double)((INT64_C(1) << bits) - 1);
}

/* A digest sees the rounding of whole frames, so only a type that is never rounded can do without them. */
static bool reads_only_its_rows(const rf_stack *stack) {
    return is_narrowed(stack) && stack->chunks && stack->chunks->reads_rows && !stack->transposed &&
           !stack->rows_reversed && (stack->has_no_digest || rf_stack_is_exact(stack));
}

/* A stack, with no values yet, for as many frames as are read together, with all their columns. */
static rf_stack batch_of(const rf_stack *stack) {
    const int64_t *stored = is_narrowed(stack) ? stack->stored_shape : stack->shape;
    const int64_t frames = stack->chunks ? rf_min(stack->chunks->frames_per_chunk(stack), stored[0]) : 1;
    rf_stack batch = {.set = stack->set, .shape = {frames, stored[1], stored[2]}};
    if (reads_only_its_rows(stack)) {
        batch.first_row = stack->first_row;
        batch.shape[1] = stack->shape[1] * stack->bin;
    }
    memcpy(batch.axis_order, stack->axis_order, sizeof batch.axis_order);
    return batch;
}

static int64_t chunk_buffer_bytes(const rf_stack *stack, const rf_stack *to) {
    return stack->chunks->buffer_bytes ? stack->chunks->buffer_bytes(to) : 0;
}

int64_t rf_stack_reading_bytes(const rf_stack *stack) {
    if (!rf_stack_given(stack))
        return 0;
    const rf_stack batch = batch_of(stack);
    /* One frame in FP32, and the format's own copy of it in the widest type. */
    if (!stack->chunks)
        return rf_size_add(stack->held_bytes,
                           rf_size_mul(rf_stack_count(&batch), sizeof(float) + sizeof(double)));
    if (!is_narrowed(stack))
        return chunk_buffer_bytes(stack, stack);
    return rf_size_add(rf_size_mul(rf_stack_count(&batch), sizeof(float)), chunk_buffer_bytes(stack, &batch));
}

int64_t rf_stack_streaming_bytes(const rf_stack *stack) {
    rf_stack narrowed = *stack;
    start_narrowing(&narrowed);
    return rf_size_add(rf_stack_reading_bytes(&narrowed), frame_pixels(stack) * (int64_t)sizeof(float));
}

/* A bin with a saturated pixel in it becomes NaN, and so is masked. */
static inline float combine_bin(const rf_stack *stack, const float *corner, double saturation) {
    const int64_t bin = stack->bin, pitch = stack->stored_shape[2];
    double sum = 0, minimum = *corner;
    for (int64_t row = 0; row < bin; row++)
        for (const float *x = corner + row * pitch; x < corner + row * pitch + bin; x++) {
            sum += *x < saturation ? *x : NAN;
            minimum = *x < minimum ? *x : minimum;
        }
    if (stack->binning == RF_BIN_MINIMUM)
        return (float)minimum;
    return (float)(stack->binning == RF_BIN_MEAN ? sum / (double)(bin * bin) : sum);
}

/* `first_row` is that of the window in the frame as it was read. */
static void crop_and_bin(const rf_stack *stack, const float *frame, int64_t first_row, float *to) {
    const int64_t bin = stack->bin, pitch = stack->stored_shape[2];
    if (stack->binning == RF_BIN_NONE) {
        memcpy(to, frame + first_row * pitch, (size_t)(stack->shape[1] * pitch) * sizeof *to);
        return;
    }
    const double saturation = bin > 1 && stack->binning == RF_BIN_SUM ? rf_stack_saturation(stack) : INFINITY;
    const int64_t row_step = stack->transposed ? 1 : pitch, column_step = stack->transposed ? pitch : 1;
    for (int64_t row = 0; row < stack->shape[1]; row++) {
        const float *line = frame + (first_row + row * bin) * row_step + stack->first_column * column_step;
        for (int64_t column = 0; column < stack->shape[2]; column++)
            *to++ = combine_bin(stack, line + column * bin * column_step, saturation);
    }
}

static void swap_values(float *a, float *b) {
    const float first = *a;
    *a = *b;
    *b = first;
}

void rf_frame_reverse_rows(float *frame, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows / 2; row++)
        for (int64_t column = 0; column < columns; column++)
            swap_values(&frame[row * columns + column], &frame[(rows - 1 - row) * columns + column]);
}

void rf_frame_reverse_columns(float *frame, int64_t rows, int64_t columns) {
    for (float *line = frame; line < frame + rows * columns; line += columns)
        for (int64_t column = 0; column < columns / 2; column++)
            swap_values(&line[column], &line[columns - 1 - column]);
}

/* Marks the gaps and undoes the mirroring. `read` holds frames of the stack as they were read. */
static void finish_frames(const rf_stack *stack, const rf_stack *read) {
    for (int64_t i = 0; stack->gap_value != 0 && i < rf_stack_count(read); i++)
        if (read->values[i] == stack->gap_value)
            read->values[i] = NAN;
    for (int64_t i = 0; i < read->shape[0]; i++) {
        float *frame = read->values + i * frame_pixels(read);
        if (stack->rows_reversed)
            rf_frame_reverse_rows(frame, read->shape[1], read->shape[2]);
        if (stack->columns_reversed)
            rf_frame_reverse_columns(frame, read->shape[1], read->shape[2]);
    }
}

/* With a store, the stack's values hold one frame at a time, which goes there and into the digest. */
static rf_status read_frames(rf_scope *scope, rf_stack *stack, rf_sha *sha, const rf_store *store) {
    rf_stack batch = batch_of(stack);
    const int64_t batch_frames = batch.shape[0], pixels = frame_pixels(stack);
    float *buffer = NULL;
    if (is_narrowed(stack)) {
        buffer = rf_alloc(rf_stack_count(&batch), sizeof *buffer);
        if (!buffer)
            return RF_OUT_OF_MEMORY(scope->error, "a file's frames");
    }
    rf_status status = RF_OK;
    int64_t loaded = -1; /* the first frame of the batch that was read last */
    for (int64_t i = 0; status == RF_OK && i < stack->shape[0]; i++) {
        const int64_t frame = stack->frames ? stack->frames[i] : i;
        const int64_t first = frame / batch_frames * batch_frames;
        float *to = stack->values + (store ? 0 : i * pixels);
        batch.values = buffer ? buffer : to;
        batch.shape[0] = buffer ? rf_min(batch_frames, stack->stored_shape[0] - first) : 1;
        batch.first_index = first * frame_pixels(&batch);
        if (first != loaded)
            status = stack->read_frame(scope, stack, first, &batch);
        if (first != loaded && status == RF_OK)
            finish_frames(stack, &batch);
        loaded = first;
        if (buffer && status == RF_OK)
            crop_and_bin(stack, buffer + (frame - first) * frame_pixels(&batch),
                         stack->first_row - batch.first_row, to);
        if (store && status == RF_OK) {
            if (sha)
                rf_sha_add(sha, to, (size_t)pixels * sizeof *to);
            rf_store_write(store, i * pixels, pixels, to);
            status = rf_scope_progress(scope, 0);
        }
    }
    stack->rounding_checksum = batch.rounding_checksum;
    free(buffer);
    return status;
}

rf_status rf_stack_check(rf_scope *scope, const rf_stack *stack) {
    return stack->chunks && stack->chunks->check ? stack->chunks->check(scope, stack) : RF_OK;
}

rf_status rf_stack_read(rf_scope *scope, rf_stack *stack) {
    if (!rf_stack_given(stack))
        return RF_OK;
    RF_TRY(rf_stack_check(scope, stack));
    RF_NEED(stack->values = rf_scope_alloc(scope, rf_stack_count(stack), sizeof(float), stack->set.name));
    if (!stack->chunks || is_narrowed(stack))
        return read_frames(scope, stack, NULL, NULL);
    RF_TRY(stack->chunks->read_all(scope, stack));
    finish_frames(stack, stack);
    return RF_OK;
}

rf_status rf_stack_read_frame(rf_scope *scope, const rf_stack *stack, int64_t frame, float *to) {
    rf_stack one = *stack;
    const int64_t stored = stack->frames ? stack->frames[frame] : frame;
    if (!is_narrowed(stack))
        one.binning = RF_BIN_NONE;
    rf_stack_select_frames(&one, &stored, 1);
    one.values = to;
    return read_frames(scope, &one, NULL, NULL);
}

/* The whole stack is read with its first row. */
static rf_status read_row(rf_scope *scope, const rf_stack *stack, int64_t row, rf_stack *to) {
    rf_stack *whole = stack->reader_state;
    if (!whole->values)
        RF_TRY(rf_stack_read(scope, whole));
    RF_NEED(whole->values);
    memcpy(to->values, whole->values + row * whole->shape[2], (size_t)whole->shape[2] * sizeof(float));
    to->rounding_checksum = whole->rounding_checksum;
    return RF_OK;
}

rf_status rf_stack_split_rows(rf_scope *scope, rf_stack *stack) {
    const int64_t rows = rf_size_mul(stack->shape[0], stack->shape[1]);
    if (rows > RF_MAX_VIEWS)
        return RF_REFUSE(scope->error, "%s: it has %s rows, but a sinogram may have at most %d",
                         stack->set.name, rf_count_label(rows).text, RF_MAX_VIEWS);
    rf_stack *whole = rf_scope_alloc(scope, 1, sizeof *whole, "a sinogram");
    RF_NEED(whole);
    *whole = *stack;
    *stack = (rf_stack){.set = whole->set,
                        .shape = {rows, 1, whole->shape[2]},
                        .saturation = whole->saturation,
                        .read_frame = read_row,
                        .reader_state = whole,
                        .held_bytes = rf_size_add(rf_size_mul(rf_stack_count(whole), sizeof(float)),
                                                  rf_stack_reading_bytes(whole))};
    return RF_OK;
}

void rf_stack_digest(rf_sha *sha, const char *name, const rf_stack *stack) {
    if (!stack->values)
        return;
    rf_sha_heading(sha, name, 'f', sizeof(float), 3, stack->shape);
    rf_sha_add(sha, stack->values, (size_t)rf_stack_count(stack) * sizeof(float));
    rf_sha_add(sha, &stack->rounding_checksum, sizeof stack->rounding_checksum);
}

rf_status rf_stack_stream(rf_scope *scope, rf_stack *stack, const char *name, rf_sha *sha,
                          const rf_store *store) {
    rf_stack streamed = *stack;
    RF_TRY(rf_stack_check(scope, stack));
    /* A chunk's frames need the buffer that a narrowed stack has. */
    if (stack->chunks && !is_narrowed(stack)) {
        start_narrowing(&streamed);
        streamed.binning = RF_BIN_NONE;
    }
    RF_NEED(streamed.values = rf_scope_alloc(scope, frame_pixels(stack), sizeof(float), stack->set.name));
    if (!sha)
        return read_frames(scope, &streamed, NULL, store);
    rf_sha_heading(sha, name, 'f', sizeof(float), 3, stack->shape);
    RF_TRY(read_frames(scope, &streamed, sha, store));
    rf_sha_add(sha, &streamed.rounding_checksum, sizeof streamed.rounding_checksum);
    return RF_OK;
}

rf_status rf_stack_add_frame(rf_scope *scope, rf_stack *stack, const char *path, int64_t rows,
                             int64_t columns, char kind, int bytes) {
    if (rows < 1 || columns < 1 || rows > RF_MAX_SIDE || columns > RF_MAX_SIDE ||
        stack->shape[0] >= RF_MAX_VIEWS)
        return RF_REFUSE(scope->error,
                         "%s: image %" PRId64 " has %" PRId64 " x %" PRId64
                         " pixels; a stack may have %d images of 1 to %d a side",
                         path, stack->shape[0], rows, columns, RF_MAX_VIEWS, RF_MAX_SIDE);
    if (stack->shape[0] == 0) {
        stack->shape[1] = rows;
        stack->shape[2] = columns;
        stack->set.kind = kind;
        stack->set.bytes = bytes;
    }
    stack->shape[0]++;
    if (rows == stack->shape[1] && columns == stack->shape[2] && kind == stack->set.kind &&
        bytes == stack->set.bytes)
        return RF_OK;
    return RF_REFUSE(scope->error,
                     "%s: it has %" PRId64 " x %" PRId64 " pixels of %c%d, but the images before it %" PRId64
                     " x %" PRId64 " of %c%d",
                     path, rows, columns, kind, 8 * bytes, stack->shape[1], stack->shape[2], stack->set.kind,
                     8 * stack->set.bytes);
}

/* IEEE 754 binary16: a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction. */
static double from_half(uint16_t half) {
    const int exponent = half >> 10 & 31, fraction = half & 1023;
    double magnitude;
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = fraction * 0x1p-24;
    else
        magnitude = (1024 + fraction) * 0x1p-25 * (1U << exponent);
    return half >> 15 ? -magnitude : magnitude;
}

/* FP32 holds floats of up to 4 bytes and integers of up to 2 exactly, so those skip the rounding checksum. */
void rf_stack_put_run(rf_stack *stack, int64_t index, const void *numbers, int64_t count) {
#define PUT(type_kind, type, value)                                              \
    if (stack->set.kind == (type_kind) && stack->set.bytes == sizeof(type))      \
        for (int64_t i = 0; i < count; i++) {                                    \
            type x;                                                              \
            memcpy(&x, (const char *)numbers + i * (int64_t)sizeof x, sizeof x); \
            if (sizeof x <= ((type_kind) == 'f' ? 4 : 2))                        \
                values[i] = (float)(value);                                      \
            else                                                                 \
                rf_stack_put(stack, index + i, (double)(value));                 \
        }
    float *values = stack->values + index;
    PUT('u', uint8_t, x)
    PUT('u', uint16_t, x)
    PUT('u', uint32_t, x)
    PUT('u', uint64_t, x)
    PUT('i', int8_t, x)
    PUT('i', int16_t, x)
    PUT('i', int32_t, x)
    PUT('i', int64_t, x)
    PUT('f', uint16_t, from_half(x))
    PUT('f', float, x)
    PUT('f', double, x)
}
