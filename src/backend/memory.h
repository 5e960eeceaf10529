/* The back end's memory, and copies of arrays between it and the host's. On a CPU the two are the same, and
   nothing is copied. */
#pragma once

#include "backend/backend.h"

/* Bytes in the host's memory, and in the back end's. */
typedef struct rf_footprint {
    int64_t host, backend;
} rf_footprint;

static inline rf_footprint rf_footprint_max(rf_footprint a, rf_footprint b) {
    return (rf_footprint){.host = rf_max(a.host, b.host), .backend = rf_max(a.backend, b.backend)};
}

/* NULL when there is none. */
void *rf_backend_alloc(const rf_context *context, int64_t bytes);
void rf_backend_free(const rf_context *context, void *memory);

/* Takes ownership of memory from rf_alloc, or NULL, and returns the same bytes in the back end's memory. */
void *rf_backend_adopt(const rf_context *context, void *memory, int64_t bytes);

/* Points a checked array, in either memory, at a copy in the back end's. Returns what to free, or NULL. */
void *rf_backend_duplicate(const rf_context *context, rf_array *array);

/* In any direction. What goes to the host is there on return. */
void rf_backend_copy(const rf_context *context, void *to, const void *from, int64_t bytes);
/* To the host, where the bytes are after rf_backend_wait. So are the sums of map calls that defer them. */
void rf_backend_fetch_later(const rf_context *context, void *to, const void *from, int64_t bytes);
void rf_backend_wait(const rf_context *context);
void rf_backend_zero(const rf_context *context, void *to, int64_t bytes);

/* One element of an array in either memory. */
double rf_backend_value(const rf_context *context, const rf_array *array, int64_t index);

/* The copies that one call needs. Start from {.context = context}. A failure is kept in `status`. */
typedef struct rf_device_copies {
    const rf_context *context;
    rf_status status;
    int count;
    struct rf_device_copy_entry {
        void *memory;
        bool on_host;
        int output; /* 1 + its index in `outputs`, if the copy goes back to the caller; or 0 */
    } entries[64];
    int output_count;
    rf_array outputs[16];
} rf_device_copies;

/* Each points a checked array at a copy, unless it is left out or is where it must be already. An output's
   copy is dense. */
void rf_copy_input_to_device(rf_device_copies *copies, rf_array *array);
void rf_copy_output_from_device(rf_device_copies *copies, rf_array *array);
void rf_copy_input_to_host(rf_device_copies *copies, rf_array *array);

/* Work space that is freed with the copies, on the host or in the back end's memory. NULL after a failure. */
void *rf_device_copies_scratch(rf_device_copies *copies, int64_t bytes, bool on_host);

static inline void rf_copy_observed(rf_device_copies *copies, rf_observed *o,
                                    void (*copy)(rf_device_copies *, rf_array *)) {
    rf_array *const fields[] = {&o->values, &o->weights, &o->mask, &o->photons, &o->dark};
    for (int i = 0; i < RF_COUNT(fields); i++)
        copy(copies, fields[i]);
}

rf_status rf_device_copies_status(const rf_device_copies *copies, rf_error *error);

/* Copies the outputs back and frees the copies. Returns `status`, unless a copy or the device has failed. */
rf_status rf_device_copies_finish(rf_device_copies *copies, rf_status status, rf_error *error);
