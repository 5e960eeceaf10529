/* An emulated GPU, so that the real CUDA drivers and kernels run on the host, with their blocks in a shuffled
   order. Its memory starts as garbage. Under AddressSanitizer only kernels and copies can touch that memory,
   and a kernel may not be given a pointer into the host's.

   RAYFIT_DEVICE_FAULT=N fails its Nth call, and RAYFIT_DEVICE_BYTES limits its memory. RAYFIT_DEVICE_COUNTS
   names a JSON file for the bytes that went up and came down. */
#include "backend/cuda/kernel_list.h"
#include "backend/device.h"
#include "base/error.h"

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define GUARDED
#include <sanitizer/asan_interface.h>
#endif
#endif

typedef struct region {
    char *start;
    int64_t bytes;
} region;

struct rf_device {
    region regions[64];
    int count;
    int64_t calls_left, bytes_left;
    int64_t up, down; /* bytes copied to and from the device */
    rf_status failure;
    bool has_failed;
};

static int64_t setting(const char *name) {
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : INT64_MAX;
}

static void set_poison(const rf_device *d, bool poisoned) {
    for (int i = 0; i < d->count; i++) {
#ifdef GUARDED
        (poisoned ? __asan_poison_memory_region : __asan_unpoison_memory_region)(d->regions[i].start,
                                                                                 (size_t)d->regions[i].bytes);
#endif
        (void)poisoned;
    }
}

static bool call_succeeds(rf_device *d) {
    if (--d->calls_left == 0)
        d->failure = RF_SYSTEM;
    return d->failure == RF_OK;
}

rf_status rf_device_probe(rf_error *error) {
    (void)error;
    return RF_OK;
}

int rf_device_count(void) {
    return 1;
}

void rf_device_choose(unsigned number) {
    (void)number;
}

rf_status rf_device_open(int number, rf_device **device, rf_error *error) {
    (void)number;
    *device = calloc(1, sizeof **device);
    if (!*device)
        return RF_OUT_OF_MEMORY(error, "the device");
    (*device)->calls_left = setting("RAYFIT_DEVICE_FAULT");
    (*device)->bytes_left = setting("RAYFIT_DEVICE_BYTES");
    return RF_OK;
}

void rf_device_close(rf_device *device) {
    const char *name = getenv("RAYFIT_DEVICE_COUNTS");
    FILE *file = name ? fopen(name, "w") : NULL;
    if (file) {
        fprintf(file, "{\"up\": %lld, \"down\": %lld}\n", (long long)device->up, (long long)device->down);
        fclose(file);
    }
    if (device->count)
        abort(); /* a leak */
    free(device);
}

void rf_device_set_stream(rf_device *device, void *stream) {
    (void)device, (void)stream;
}

void *rf_device_alloc(rf_device *device, int64_t bytes) {
    if (!call_succeeds(device))
        return NULL;
    char *memory = bytes <= device->bytes_left && device->count < RF_COUNT(device->regions)
                       ? malloc((size_t)bytes)
                       : NULL;
    if (!memory) {
        device->failure = RF_NO_MEMORY;
        return NULL;
    }
    device->regions[device->count++] = (region){.start = memset(memory, 0xFF, (size_t)bytes), .bytes = bytes};
    device->bytes_left -= bytes;
    set_poison(device, true);
    return memory;
}

void rf_device_free(rf_device *device, void *memory) {
    region *r = device->regions;
    while (r->start != memory)
        r++;
    set_poison(device, false);
    device->bytes_left += r->bytes;
    *r = device->regions[--device->count];
    free(memory);
    set_poison(device, true);
}

int64_t rf_device_free_bytes(rf_device *device) {
    return device->bytes_left;
}

bool rf_device_holds(rf_device *device, const void *pointer) {
    for (const region *r = device->regions; r < device->regions + device->count; r++)
        if ((uintptr_t)pointer - (uintptr_t)r->start < (uintptr_t)r->bytes)
            return true;
    return false;
}

void rf_device_copy(rf_device *device, void *to, const void *from, int64_t bytes) {
    const bool down = !rf_device_holds(device, to), up = !rf_device_holds(device, from);
    device->down += down ? bytes : 0;
    device->up += up ? bytes : 0;
    set_poison(device, false);
    if (call_succeeds(device))
        memcpy(to, from, (size_t)bytes);
    else if (down)
        memset(to, 0, (size_t)bytes);
    set_poison(device, true);
}

void rf_device_fetch_later(rf_device *device, void *to, const void *from, int64_t bytes) {
    rf_device_copy(device, to, from, bytes);
}

void rf_device_wait(rf_device *device) {
    (void)device;
}

void rf_device_zero(rf_device *device, void *to, int64_t bytes) {
    if (!rf_device_holds(device, to))
        abort();
    set_poison(device, false);
    if (call_succeeds(device))
        memset(to, 0, (size_t)bytes);
    set_poison(device, true);
}

static void refuse_host_pointers(rf_device *device, const void *arguments, size_t bytes) {
    for (size_t at = 0; at + sizeof(void *) <= bytes; at += sizeof(void *)) {
        void *word;
        memcpy(&word, (const char *)arguments + at, sizeof word);
#ifdef GUARDED
        /* The search of the heap is slow, so it is kept for words that lie as high as the heap does. */
        const bool address = (uintptr_t)word > (uintptr_t)device / 2 && (uintptr_t)word >> 48 == 0;
        if (address && !rf_device_holds(device, word) &&
            __asan_get_alloc_stack(word, (void *[1]){0}, 1, &(int){0}) && !__asan_address_is_poisoned(word)) {
            fprintf(stderr, "byte %zu of a kernel's arguments points into the host's heap\n", at);
            abort();
        }
#endif
        (void)device;
    }
}

void rf_device_launch(rf_device *device, int kernel, int64_t blocks, const void *arguments) {
    static const rf_device_kernel *const kernels[] = {RF_DEVICE_KERNELS(RF_DEVICE_KERNEL_ADDRESS)};
    if (kernels[kernel]->argument_bytes > 4096)
        abort(); /* CUDA's limit */
    if (!call_succeeds(device))
        return;
    refuse_host_pointers(device, arguments, kernels[kernel]->argument_bytes);
    set_poison(device, false);
    /* A prime above any count of blocks here visits each of them once. */
    for (int64_t i = 0; i < blocks; i++)
        kernels[kernel]->run_block(arguments, (i + 1) * 1000000007 % blocks);
    set_poison(device, true);
}

rf_status rf_device_finish(rf_device *device, rf_error *error) {
    const rf_status failure = device->failure;
    device->failure = RF_OK;
    device->has_failed = device->has_failed || failure != RF_OK;
    return failure == RF_OK
               ? RF_OK
               : RF_FAIL(error, failure, failure == RF_SYSTEM ? "the GPU failed" : "out of GPU memory");
}

bool rf_device_has_failed(const rf_device *device) {
    return device->has_failed;
}
