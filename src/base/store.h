/* An array of floats that is either in the host's memory, or elsewhere and moved in parts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct rf_store {
    float *values; /* all of them; or NULL, and then: */
    /* After a failure it gives zeros. Its owner asks for the failure later. */
    void (*move)(void *owner, int64_t first, int64_t count, float *part, bool write);
    void *owner;
} rf_store;

/* Returns the part where it lies, or else in `room`. */
static inline float *rf_store_read(const rf_store *store, int64_t first, int64_t count, float *room) {
    if (store->values)
        return store->values + first;
    store->move(store->owner, first, count, room, false);
    return room;
}

/* For a part that rf_store_read has given, once it has been changed. */
static inline void rf_store_write(const rf_store *store, int64_t first, int64_t count, float *part) {
    if (!store->values)
        store->move(store->owner, first, count, part, true);
}
