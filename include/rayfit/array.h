/* A view of the caller's memory. The library never frees it, and keeps no pointer past the call. */
#ifndef RAYFIT_ARRAY_H
#define RAYFIT_ARRAY_H

#include "rayfit/status.h"

#include <stdint.h>

#define RF_MAX_RANK 8

/* RF_F16 is IEEE 754's half precision. The last three occur only in stored results. */
typedef enum rf_type {
    RF_NONE = 0,
    RF_U8,
    RF_U32,
    RF_F32,
    RF_F64,
    RF_F16,
    RF_U16,
    RF_I32,
    RF_I64,
    RF_I8,
    RF_I16,
    RF_U64
} rf_type;

/* A zeroed rf_array has the type RF_NONE, and stands for an optional array that is left out.
   `data` points at element (0, ..., 0). Elements must be aligned to their size. */
typedef struct rf_array {
    void *data;
    rf_type type;
    int32_t rank; /* 0 for one number */
    int64_t shape[RF_MAX_RANK];
    int64_t strides[RF_MAX_RANK]; /* in bytes; negative and zero strides are allowed in inputs */
} rf_array;

/* Describes an array in C order. */
RF_API rf_array rf_array_dense(const void *data, rf_type type, int rank, const int64_t *shape);

#endif
