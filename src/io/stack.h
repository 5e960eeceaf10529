/* A stack of images or slices, as FP32 in (slice, row, column) order, whatever type and order its file has.
 */
#pragma once

#include "base/checksum.h"
#include "base/size.h"
#include "io/hdf.h"
#include "io/sha.h"

typedef struct rf_stack {
    rf_set set;
    int64_t shape[3];
    int place[3]; /* the stack's axis for each of the file's */
    float *values;
    /* Of the values that FP32 had to round, so that a digest sees their last bits too. It is a sum, and so
       the same in whatever order a file's chunks are read. */
    uint64_t residue;
} rf_stack;

static inline bool rf_stack_given(const rf_stack *stack) {
    return stack->set.id > 0;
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
        stack->residue += rf_checksum_word(rf_checksum_word(0, (uint64_t)index), bits);
    }
}

/* Reads only the shape. A data set that is not there gives a stack that is not given; one image gives a stack
   of one. */
rf_status rf_stack_find(rf_scope *scope, rf_hdf_file file, const char *path, rf_stack *stack);
/* These two do nothing for a stack that is not given. */
rf_status rf_stack_read(rf_scope *scope, rf_stack *stack);
void rf_stack_digest(rf_sha *sha, const char *name, const rf_stack *stack);

/* The most that HDF5 and rf_stack_read hold beside the values, while they read. */
int64_t rf_stack_reading_bytes(const rf_stack *stack);
