/* A stack of images or slices, as FP32 in (slice, row, column) order, whatever type and order its file has.
 */
#pragma once

#include "base/checksum.h"
#include "base/size.h"
#include "base/store.h"
#include "io/hdf.h"
#include "io/sha.h"

typedef enum rf_binning { RF_BIN_SUM, RF_BIN_MEAN, RF_BIN_LEAST, RF_BIN_NONE } rf_binning;

typedef struct rf_stack {
    rf_set set;
    int64_t shape[3];
    int place[3]; /* the stack's axis for each of the file's */
    float *values;
    /* Of the values that FP32 had to round, so that a digest sees their last bits too. It is a sum, and so
       the same in whatever order a file's chunks are read. */
    uint64_t residue;
    int64_t origin; /* the index of the first value in the whole file, for the residue */

    /* For a file that is not HDF5: reads one whole frame into the values of a stack of one. */
    rf_status (*read_frame)(rf_scope *scope, const struct rf_stack *stack, int64_t frame,
                            struct rf_stack *to);
    void *source;

    /* Where only a part is read: the shape in the file, the frames (NULL: all), the first row and column, and
       the side of a bin. */
    int64_t stored[3];
    const int64_t *frames;
    int64_t corner[2], bin;
    rf_binning binning;
} rf_stack;

static inline bool rf_stack_given(const rf_stack *stack) {
    return stack->set.id > 0 || stack->read_frame;
}
static inline int64_t rf_stack_count(const rf_stack *stack) {
    return rf_size_product(stack->shape, 3);
}

static inline void rf_stack_put(rf_stack *stack, int64_t index, double value) {
    const float rounded = (float)value;
    stack->values[index] = rounded;
    if (rounded < value || rounded > value) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof bits);
        stack->residue += rf_checksum_word(rf_checksum_word(0, (uint64_t)(stack->origin + index)), bits);
    }
}

/* Puts numbers of the stack's own type. */
void rf_stack_put_run(rf_stack *stack, int64_t index, const void *numbers, int64_t count);

/* Narrows what will be read: to some of the file's frames, in rising order, and to a window of whole bins
   (first row, rows, first column, columns). */
void rf_stack_choose(rf_stack *stack, const int64_t *frames, int64_t count);
void rf_stack_crop(rf_stack *stack, const int64_t window[4], int64_t bin, rf_binning binning);

/* The largest count that the stack's type holds, or infinity. */
double rf_stack_saturation(const rf_stack *stack);

/* Reads only the shape. A data set that is not there gives a stack that is not given; one image gives a stack
   of one. */
rf_status rf_stack_find(rf_scope *scope, rf_hdf_file file, const char *path, rf_stack *stack);
/* These two do nothing for a stack that is not given. */
rf_status rf_stack_read(rf_scope *scope, rf_stack *stack);
void rf_stack_digest(rf_sha *sha, const char *name, const rf_stack *stack);

/* The same for a stack that is too large to hold: reads it into a store, and adds it to a digest. */
rf_status rf_stack_stream(rf_scope *scope, rf_stack *stack, const char *name, rf_sha *sha,
                          const rf_store *store);
int64_t rf_stack_streaming_bytes(const rf_stack *stack);

/* The most that HDF5 and rf_stack_read hold beside the values, while they read. */
int64_t rf_stack_reading_bytes(const rf_stack *stack);
