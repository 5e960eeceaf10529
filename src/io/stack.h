/* A stack of images or slices, as FP32 in (frame, row, column) order, whatever type and order its file has.
   It is opened first, which gives its shape; then it may be narrowed to a part; and then it is read. */
#pragma once

#include "base/checksum.h"
#include "base/range.h"
#include "base/store.h"
#include "io/hdf.h"
#include "io/sha.h"

/* How the pixels of a bin are combined. RF_BIN_NONE copies whole frames. */
typedef enum rf_binning { RF_BIN_SUM, RF_BIN_MEAN, RF_BIN_MINIMUM, RF_BIN_NONE } rf_binning;

typedef struct rf_stack rf_stack;

/* Reads the file's frame number `frame`, uncropped, into the values of `to`. That has one frame, unless the
   file is chunked: then it takes as many as it has, from `frame` on. */
typedef rf_status rf_frame_reader(rf_scope *scope, const rf_stack *stack, int64_t frame, rf_stack *to);

/* For a file that is stored in chunks, which may span several frames. */
typedef struct rf_chunk_access {
    bool reads_rows; /* read_frame takes as many rows as `to` has, from its first_row on */
    /* Optional: refuses a stack whose values are not all in the file. */
    rf_status (*check)(rf_scope *scope, const rf_stack *stack);
    int64_t (*frames_per_chunk)(const rf_stack *stack);
    /* Reads the whole stack, faster than frame by frame. */
    rf_status (*read_all)(rf_scope *scope, rf_stack *stack);
    /* Optional: the memory beside the values that it takes to fill `to`. */
    int64_t (*buffer_bytes)(const rf_stack *to);
} rf_chunk_access;

struct rf_stack {
    rf_dataset set; /* the name for messages and the stored type; for HDF5, also the data set */
    int64_t shape[3];
    int axis_order[3]; /* of a chunked file: the stack's axis for each of the file's */
    float *values;
    double saturation; /* the value of a saturated pixel, or 0 for the top of the stored type */
    float gap_value;   /* stands for a pixel that was not measured, and is read as NaN; or 0 for none */
    /* A checksum of the values that FP32 had to round, so that a digest sees their last bits too. It is a
       sum, and so the same in whatever order a file's chunks are read. */
    uint64_t rounding_checksum;
    int64_t first_index; /* of values[0] in the whole file, for that checksum */

    rf_frame_reader *read_frame;   /* NULL for a stack that is not given */
    const rf_chunk_access *chunks; /* NULL for a file that is read frame by frame */
    void *reader_state;            /* the format's own */
    int64_t held_bytes;            /* that read_frame keeps between frames, for the memory plan */

    /* The file holds its frames mirrored, which is undone before they are cropped. */
    bool rows_reversed, columns_reversed;

    /* These are set where only a part is read. */
    int64_t stored_shape[3];
    const int64_t *frames; /* in the file; NULL for all */
    int64_t first_row, first_column;
    int64_t bin; /* the side of a bin in pixels; 0 if the stack is not narrowed */
    rf_binning binning;
    bool has_no_digest;
    bool transposed; /* shape, first_row and first_column count with the file's rows and columns swapped */
};

static inline bool rf_stack_given(const rf_stack *stack) {
    return stack->read_frame;
}

static inline int64_t rf_stack_count(const rf_stack *stack) {
    return rf_size_product(stack->shape, 3);
}

static inline bool rf_stack_is_unsigned(const rf_stack *stack) {
    return stack->set.kind == 'u';
}

/* Whether FP32 holds every value of the stored type. */
static inline bool rf_stack_is_exact(const rf_stack *stack) {
    return stack->set.bytes <= (stack->set.kind == 'f' ? 4 : 2);
}

/* The largest count that the stack's type holds, or infinity. */
double rf_stack_saturation(const rf_stack *stack);

/* These two narrow what will be read: to some of the file's frames, in rising order, and to a window of whole
   bins (first row, rows, first column, columns). */
void rf_stack_select_frames(rf_stack *stack, const int64_t *frames, int64_t count);
void rf_stack_crop(rf_stack *stack, const int64_t window[4], int64_t bin, rf_binning binning);

/* Narrows it further, to some of the rows that it has now. Such a part takes no digest. */
void rf_stack_narrow_rows(rf_stack *stack, rf_range rows);

/* Swaps the rows and columns of what will be read. It comes before rf_stack_crop. */
void rf_stack_transpose(rf_stack *stack);

/* Makes a frame of each row of each frame, as the views of a sinogram are. The stack must not be cropped yet.
 */
rf_status rf_stack_split_rows(rf_scope *scope, rf_stack *stack);

/* Refuses a stack whose values are not all in its file, where that can be told without reading them. */
rf_status rf_stack_check(rf_scope *scope, const rf_stack *stack);

/* These two do nothing for a stack that is not given. */
rf_status rf_stack_read(rf_scope *scope, rf_stack *stack);
void rf_stack_digest(rf_sha *sha, const char *name, const rf_stack *stack);
/* One of its frames alone. */
rf_status rf_stack_read_frame(rf_scope *scope, const rf_stack *stack, int64_t frame, float *to);
/* The most memory that rf_stack_read takes beside the values. */
int64_t rf_stack_reading_bytes(const rf_stack *stack);

/* For a stack that is too large to hold: reads it frame by frame into a store, and adds it to a digest unless
 * `sha` is NULL. */
rf_status rf_stack_stream(rf_scope *scope, rf_stack *stack, const char *name, rf_sha *sha,
                          const rf_store *store);
int64_t rf_stack_streaming_bytes(const rf_stack *stack);

/* The rest is for the formats. */

/* Counts one more frame. The first gives the stack its shape and type, and a later one that differs is
   refused. `kind` and `bytes` are as in rf_dataset. */
rf_status rf_stack_add_frame(rf_scope *scope, rf_stack *stack, const char *path, int64_t rows,
                             int64_t columns, char kind, int bytes);

static inline void rf_stack_put(rf_stack *stack, int64_t index, double value) {
    const float rounded = (float)value;
    stack->values[index] = rounded;
    if (rounded < value || rounded > value) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        const uint64_t position = (uint64_t)(stack->first_index + index);
        stack->rounding_checksum += rf_checksum_word(rf_checksum_word(0, position), bits);
    }
}

/* Mirror one frame in place. */
void rf_frame_reverse_rows(float *frame, int64_t rows, int64_t columns);
void rf_frame_reverse_columns(float *frame, int64_t rows, int64_t columns);

/* Puts `count` numbers of the stack's stored type, in this machine's byte order, from `index` on. */
void rf_stack_put_run(rf_stack *stack, int64_t index, const void *numbers, int64_t count);
