/* An array of floats that is either in the host's memory, or elsewhere, such as on disk, and accessed in
 * parts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct rf_store {
    float *values; /* the whole array, or NULL if `move` must be used */
    /* Reads or writes a part. After a failure it reads zeros, and the owner reports the failure later. */
    void (*move)(void *owner, int64_t first, int64_t count, float *part, bool write);
    void *owner;
} rf_store;

/* Returns a pointer into the array if that is in memory. Otherwise reads the part into `buffer`. */
static inline float *rf_store_read(const rf_store *store, int64_t first, int64_t count, float *buffer) {
    if (store->values)
        return store->values + first;
    store->move(store->owner, first, count, buffer, false);
    return buffer;
}

/* The same, but always into `to`. */
static inline void rf_store_copy(const rf_store *store, int64_t first, int64_t count, float *to) {
    const float *part = rf_store_read(store, first, count, to);
    if (part != to)
        memcpy(to, part, (size_t)count * sizeof *to);
}

/* Writes back a part that came from rf_store_read and has been changed. */
static inline void rf_store_write(const rf_store *store, int64_t first, int64_t count, float *part) {
    if (!store->values)
        store->move(store->owner, first, count, part, true);
}
