/* Allocation and copies in the back end's memory, and the temporary copies of a call's arrays. */
#include "backend/memory.h"

#include "base/alloc.h"
#include "base/error.h"

#include <stdlib.h>

void *rf_backend_alloc(const rf_context *context, int64_t bytes) {
    return context->device ? rf_device_alloc(context->device, rf_max(bytes, 1)) : rf_alloc(bytes, 1);
}

void rf_backend_free(const rf_context *context, void *memory) {
    if (context->device && memory)
        rf_device_free(context->device, memory);
    else
        free(memory);
}

void *rf_backend_adopt(const rf_context *context, void *memory, int64_t bytes) {
    if (!context->device || !memory)
        return memory;
    void *copy = rf_backend_alloc(context, bytes);
    if (copy && bytes)
        rf_backend_copy(context, copy, memory, bytes);
    free(memory);
    return copy;
}

void rf_backend_copy(const rf_context *context, void *to, const void *from, int64_t bytes) {
    if (context->device)
        rf_device_copy(context->device, to, from, bytes);
    else
        memcpy(to, from, (size_t)bytes);
}

void rf_backend_fetch_later(const rf_context *context, void *to, const void *from, int64_t bytes) {
    if (context->device)
        rf_device_fetch_later(context->device, to, from, bytes);
    else
        memcpy(to, from, (size_t)bytes);
}

void rf_backend_wait(const rf_context *context) {
    if (context->device)
        rf_device_wait(context->device);
}

/* What one task zeroes: enough to outweigh the cost of handing it out. */
enum { ZERO_BYTES = 1 << 18 };

typedef struct zeroing {
    char *to;
    int64_t bytes;
} zeroing;

static void zero_part(void *argument, int64_t task) {
    const zeroing *z = argument;
    memset(z->to + task * ZERO_BYTES, 0, (size_t)rf_min(ZERO_BYTES, z->bytes - task * ZERO_BYTES));
}

void rf_backend_zero(const rf_context *context, void *to, int64_t bytes) {
    if (context->device)
        rf_device_zero(context->device, to, bytes);
    else
        rf_pool_run(context->pool, rf_ceil_div(bytes, ZERO_BYTES), zero_part,
                    &(zeroing){.to = to, .bytes = bytes});
}

static bool is_on_device(const rf_context *context, const rf_array *array) {
    return context->device && rf_device_holds(context->device, array->data);
}

double rf_backend_value(const rf_context *context, const rf_array *array, int64_t index) {
    if (!is_on_device(context, array))
        return rf_array_value(array, index);
    union {
        double as_double;
        float as_float;
        uint32_t as_integer;
    } element = {0};
    rf_device_copy(context->device, &element, rf_array_at(array, index), rf_type_bytes(array->type));
    return rf_load_value(&element, array->type);
}

static bool needs_copy(const rf_device_copies *copies, const rf_array *array, bool for_host) {
    return copies->context->device && copies->status == RF_OK && rf_array_given(array) &&
           rf_array_count(array) > 0 && is_on_device(copies->context, array) == for_host;
}

void *rf_device_copies_scratch(rf_device_copies *copies, int64_t bytes, bool on_host) {
    void *memory = NULL;
    if (copies->status == RF_OK && copies->count < RF_COUNT(copies->entries))
        memory = on_host ? rf_alloc(bytes, 1) : rf_backend_alloc(copies->context, bytes);
    if (memory)
        copies->entries[copies->count++] =
            (struct rf_device_copy_entry){.memory = memory, .on_host = on_host};
    else
        copies->status = RF_NO_MEMORY;
    return memory;
}

/* From an array's lowest element to its highest. A copy of these bytes has the same strides. */
typedef struct span {
    int64_t before; /* the bytes below element 0, where strides are negative */
    int64_t bytes;
} span;

static span span_of(const rf_array *array) {
    span all = {.bytes = rf_type_bytes(array->type)};
    for (int axis = 0; axis < array->rank; axis++) {
        const int64_t extent = (array->shape[axis] - 1) * array->strides[axis];
        all.before += rf_max(-extent, 0);
        all.bytes += llabs(extent);
    }
    return rf_array_count(array) ? all : (span){0};
}

static void move_array(const rf_context *context, rf_array *array, char *to) {
    const span all = span_of(array);
    if (!to || !all.bytes)
        return;
    rf_backend_copy(context, to, (char *)array->data - all.before, all.bytes);
    array->data = to + all.before;
}

void *rf_backend_duplicate(const rf_context *context, rf_array *array) {
    char *copy = rf_backend_alloc(context, rf_max(span_of(array).bytes, 1));
    move_array(context, array, copy);
    return copy;
}

static void copy_span(rf_device_copies *copies, rf_array *array, bool for_host) {
    if (needs_copy(copies, array, for_host))
        move_array(copies->context, array, rf_device_copies_scratch(copies, span_of(array).bytes, for_host));
}

void rf_copy_input_to_device(rf_device_copies *copies, rf_array *array) {
    copy_span(copies, array, false);
}

void rf_copy_input_to_host(rf_device_copies *copies, rf_array *array) {
    copy_span(copies, array, true);
}

void rf_copy_output_from_device(rf_device_copies *copies, rf_array *array) {
    if (!needs_copy(copies, array, false))
        return;
    if (copies->output_count == RF_COUNT(copies->outputs))
        copies->status = RF_NO_MEMORY;
    void *copy = rf_device_copies_scratch(copies, rf_array_count(array) * rf_type_bytes(array->type), false);
    if (copy) {
        copies->outputs[copies->output_count++] = *array;
        copies->entries[copies->count - 1].output = copies->output_count;
        *array = rf_array_dense(copy, array->type, array->rank, array->shape);
    }
}

rf_status rf_device_copies_status(const rf_device_copies *copies, rf_error *error) {
    return copies->status == RF_OK ? RF_OK : RF_OUT_OF_MEMORY(error, "the copies of a call's arrays");
}

/* A strided output is written element by element, since the memory between its elements must stay as it is.
 */
static void copy_back(const rf_context *context, const rf_array *output, const char *copy) {
    const int64_t count = rf_array_count(output);
    const int64_t item = rf_type_bytes(output->type);
    if (rf_array_is_dense(output)) {
        rf_backend_copy(context, output->data, copy, count * item);
        return;
    }
    char piece[1 << 16];
    const int64_t piece_length = (int64_t)sizeof piece / item;
    for (int64_t first = 0; first < count; first += piece_length) {
        const int64_t length = rf_min(piece_length, count - first);
        rf_backend_copy(context, piece, copy + first * item, length * item);
        for (int64_t i = 0; i < length; i++)
            memcpy(rf_array_at(output, first + i), piece + i * item, (size_t)item);
    }
}

rf_status rf_device_copies_finish(rf_device_copies *copies, rf_status status, rf_error *error) {
    for (const struct rf_device_copy_entry *c = copies->entries; c < copies->entries + copies->count; c++) {
        if (c->output && copies->status == RF_OK)
            copy_back(copies->context, &copies->outputs[c->output - 1], c->memory);
        if (c->on_host)
            free(c->memory);
        else
            rf_backend_free(copies->context, c->memory);
    }
    copies->count = copies->output_count = 0;
    if (copies->status != RF_OK)
        status = rf_device_copies_status(copies, error);
    return rf_context_finish(copies->context, status, error);
}
