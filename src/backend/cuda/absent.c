/* A build without the CUDA toolkit. No device opens, so nothing reaches the other calls. */
#include "backend/device.h"
#include "base/error.h"

rf_status rf_device_probe(rf_error *error) {
    return RF_FAIL(error, RF_UNAVAILABLE, "this build has no CUDA code; build it where CMake finds nvcc");
}

int rf_device_count(void) {
    return 0;
}

void rf_device_choose(unsigned number) {
    (void)number;
}

rf_status rf_device_open(int number, rf_device **device, rf_error *error) {
    (void)number;
    *device = NULL;
    return rf_device_probe(error);
}

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define UNREACHED(declaration) \
    declaration {              \
        __builtin_trap();      \
    }
UNREACHED(void rf_device_close(rf_device *device))
UNREACHED(void rf_device_set_stream(rf_device *device, void *stream))
UNREACHED(void *rf_device_alloc(rf_device *device, int64_t bytes))
UNREACHED(void rf_device_free(rf_device *device, void *memory))
UNREACHED(int64_t rf_device_free_bytes(rf_device *device))
UNREACHED(bool rf_device_holds(rf_device *device, const void *pointer))
UNREACHED(void rf_device_copy(rf_device *device, void *to, const void *from, int64_t bytes))
UNREACHED(void rf_device_fetch_later(rf_device *device, void *to, const void *from, int64_t bytes))
UNREACHED(void rf_device_wait(rf_device *device))
UNREACHED(void rf_device_zero(rf_device *device, void *to, int64_t bytes))
UNREACHED(void rf_device_launch(rf_device *device, int kernel, int64_t blocks, const void *arguments))
UNREACHED(rf_status rf_device_finish(rf_device *device, rf_error *error))
UNREACHED(bool rf_device_has_failed(const rf_device *device))
// NOLINTEND(misc-unused-parameters)
