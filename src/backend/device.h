/* All that the CUDA drivers need from a GPU. runtime.cu implements it with the CUDA runtime, and absent.c
   replaces that in a build with no toolkit. Work is queued on one stream. The first failure is remembered.
   Until rf_device_finish has reported it, calls do nothing, and copies to the host give zeros. */
#pragma once

#include "rayfit/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rf_device rf_device;

/* RF_UNAVAILABLE, with the reason, if there is no GPU that the kernels can run on. */
rf_status rf_device_probe(rf_error *error);

/* 0 with no driver. */
int rf_device_count(void);

/* Makes the device with this number, modulo their count, current. */
void rf_device_choose(unsigned number);

enum { RF_CURRENT_DEVICE = -1 };

/* No call on a device changes which one is current. */
rf_status rf_device_open(int number, rf_device **device, rf_error *error);
void rf_device_close(rf_device *device);
void rf_device_set_stream(rf_device *device, void *stream);

/* From a stream-ordered pool. NULL on failure. */
void *rf_device_alloc(rf_device *device, int64_t bytes);
void rf_device_free(rf_device *device, void *memory);
int64_t rf_device_free_bytes(rf_device *device);

/* Whether kernels can use the pointer. */
bool rf_device_holds(rf_device *device, const void *pointer);

/* In any direction. On return, the host's side of it has been read or written. */
void rf_device_copy(rf_device *device, void *to, const void *from, int64_t bytes);
/* To the host, where the bytes are after the next wait. Any copy may be that wait. */
void rf_device_fetch_later(rf_device *device, void *to, const void *from, int64_t bytes);
void rf_device_wait(rf_device *device);
void rf_device_zero(rf_device *device, void *to, int64_t bytes);

/* Runs a kernel of cuda/kernel_list.h on blocks of 256 threads, and copies its arguments. */
void rf_device_launch(rf_device *device, int kernel, int64_t blocks, const void *arguments);

/* Waits for what has been queued. Then it reports and forgets the first failure. */
rf_status rf_device_finish(rf_device *device, rf_error *error);

/* Whether that has ever reported one. */
bool rf_device_has_failed(const rf_device *device);

#ifdef __cplusplus
}
#endif
