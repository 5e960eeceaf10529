/* device.h over the CUDA runtime. */
#include "backend/cuda/kernel_list.h"
#include "backend/device.h"

extern "C" {
#include "base/alloc.h"
#include "base/error.h"
}

#include <cuda_runtime.h>
#include <stdlib.h>

static const rf_device_kernel *const kernels[] = {RF_DEVICE_KERNELS(RF_DEVICE_KERNEL_ADDRESS)};

/* The runtime may read the host's memory at any time until the stream is waited for. So small copies go
   through a buffer of this size, which is free again after each wait. Larger ones wait. */
enum { STAGING_BYTES = 4 << 20, MAX_FETCHES = 64 };

/* A copy to the host that has got as far as that buffer. */
struct fetch {
    void *to;
    const char *staged;
    size_t bytes;
};

struct rf_device {
    int number;
    cudaStream_t stream;
    bool is_busy; /* something other than a free has been queued since the last wait */
    cudaMemPool_t pool;
    char *staging;
    int64_t staged_bytes;
    fetch fetches[MAX_FETCHES];
    int fetch_count;
    cudaError_t failure;
    const char *failed_call; /* stays after the failure has been reported */
};

static bool check(rf_device *d, cudaError_t status, const char *call) {
    if (status != cudaSuccess && d->failure == cudaSuccess) {
        d->failure = status;
        d->failed_call = call;
    }
    return status == cudaSuccess;
}
#define CHECK(d, function, ...) check(d, function(__VA_ARGS__), #function)

/* Makes our device current for as long as it lives. */
class entered {
  public:
    explicit entered(rf_device *d) : device(d), callers(d->number) {
        if (CHECK(d, cudaGetDevice, &callers) && callers != d->number)
            CHECK(d, cudaSetDevice, d->number);
    }
    ~entered() {
        if (callers != device->number)
            CHECK(device, cudaSetDevice, callers);
    }

  private:
    rf_device *device;
    int callers;
};

/* Returns false if there has been a failure, after which nothing is queued. */
static bool start_queueing(rf_device *d) {
    d->is_busy = d->is_busy || d->failure == cudaSuccess;
    return d->failure == cudaSuccess;
}

static void wait_for_stream(rf_device *d) {
    if (d->is_busy)
        CHECK(d, cudaStreamSynchronize, d->stream);
    d->is_busy = false;
    for (const fetch *f = d->fetches; f < d->fetches + d->fetch_count; f++) {
        if (d->failure == cudaSuccess)
            memcpy(f->to, f->staged, f->bytes);
        else
            memset(f->to, 0, f->bytes);
    }
    d->fetch_count = 0;
    d->staged_bytes = 0;
}

/* Of the current device. */
static rf_status check_fitness(cudaError_t status, int number, rf_error *error) {
    int pools = 0;
    cudaFuncAttributes attributes;
    if (status == cudaSuccess)
        status = cudaFuncGetAttributes(&attributes, kernels[0]->entry);
    if (status == cudaSuccess)
        status = cudaDeviceGetAttribute(&pools, cudaDevAttrMemoryPoolsSupported, number);
    if (status == cudaErrorInsufficientDriver)
        return RF_FAIL(error, RF_UNAVAILABLE, "there is no NVIDIA driver, or it is too old for CUDA %d.%d",
                       CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    if (status != cudaSuccess || !pools)
        return RF_FAIL(error, RF_UNAVAILABLE, "%s",
                       status != cudaSuccess ? cudaGetErrorString(status) : "the GPU has no memory pools");
    return RF_OK;
}

rf_status rf_device_probe(rf_error *error) {
    int number = 0;
    const cudaError_t status = cudaGetDevice(&number);
    return check_fitness(status, number, error);
}

int rf_device_count(void) {
    int count = 0;
    return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

/* What fails here fails again, with a message, when the device is opened. */
void rf_device_choose(unsigned number) {
    const int count = rf_device_count();
    if (count > 1)
        (void)cudaSetDevice((int)(number % (unsigned)count));
}

static rf_status set_up(rf_device *d, rf_error *error) {
    const entered scope(d);
    RF_TRY(check_fitness(d->failure, d->number, error));
    /* A pool of our own keeps what is freed for the next call, and leaves the caller's pools as they are. */
    uint64_t keep = UINT64_MAX;
    cudaMemPoolProps properties = {};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = d->number;
    if (CHECK(d, cudaMemPoolCreate, &d->pool, &properties) &&
        CHECK(d, cudaMemPoolSetAttribute, d->pool, cudaMemPoolAttrReleaseThreshold, &keep))
        CHECK(d, cudaMallocHost, (void **)&d->staging, STAGING_BYTES);
    return rf_device_finish(d, error);
}

rf_status rf_device_open(int number, rf_device **device, rf_error *error) {
    rf_device *d = (rf_device *)rf_alloc_zero(1, sizeof *d);
    if (!d)
        return RF_OUT_OF_MEMORY(error, "the context");
    d->number = number;
    if (number == RF_CURRENT_DEVICE)
        CHECK(d, cudaGetDevice, &d->number);
    const rf_status status = set_up(d, error);
    if (status == RF_OK)
        *device = d;
    else
        rf_device_close(d);
    return status;
}

/* The pool's memory is released when the frees that are still queued have run. */
void rf_device_close(rf_device *d) {
    if (d->pool) {
        const entered scope(d);
        wait_for_stream(d);
        CHECK(d, cudaMemPoolDestroy, d->pool);
        if (d->staging)
            CHECK(d, cudaFreeHost, d->staging);
    }
    free(d);
}

/* Between public calls only frees are queued, so the old stream is not needed, and may be gone. */
void rf_device_set_stream(rf_device *d, void *stream) {
    d->stream = (cudaStream_t)stream;
}

void *rf_device_alloc(rf_device *d, int64_t bytes) {
    const entered scope(d);
    void *memory;
    if (start_queueing(d) && CHECK(d, cudaMallocFromPoolAsync, &memory, (size_t)bytes, d->pool, d->stream))
        return memory;
    return NULL;
}

void rf_device_free(rf_device *d, void *memory) {
    const entered scope(d);
    CHECK(d, cudaFreeAsync, memory, d->stream);
}

int64_t rf_device_free_bytes(rf_device *d) {
    const entered scope(d);
    size_t unused = 0, total;
    uint64_t reserved = 0, used = 0;
    if (CHECK(d, cudaMemGetInfo, &unused, &total) &&
        CHECK(d, cudaMemPoolGetAttribute, d->pool, cudaMemPoolAttrReservedMemCurrent, &reserved))
        CHECK(d, cudaMemPoolGetAttribute, d->pool, cudaMemPoolAttrUsedMemCurrent, &used);
    return (int64_t)(unused + reserved - used);
}

bool rf_device_holds(rf_device *d, const void *pointer) {
    const entered scope(d);
    cudaPointerAttributes attributes;
    /* If this fails, the safe answer is the one that keeps the host from reading the pointer. */
    if (!CHECK(d, cudaPointerGetAttributes, &attributes, pointer))
        return true;
    if (attributes.type == cudaMemoryTypeDevice && attributes.device != d->number)
        check(d, cudaErrorInvalidDevice, "an array on another GPU than the context's");
    return attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
}

static char *take_staging(rf_device *d, int64_t bytes) {
    if (bytes > STAGING_BYTES - d->staged_bytes || d->fetch_count == MAX_FETCHES)
        wait_for_stream(d);
    d->staged_bytes += bytes;
    return d->staging + (d->staged_bytes - bytes);
}

void rf_device_copy(rf_device *d, void *to, const void *from, int64_t bytes) {
    const entered scope(d);
    const bool to_host = !rf_device_holds(d, to), from_host = !rf_device_holds(d, from);
    const bool is_staged = from_host && !to_host && bytes <= STAGING_BYTES;
    if (is_staged)
        from = memcpy(take_staging(d, bytes), from, (size_t)bytes);
    if (start_queueing(d))
        CHECK(d, cudaMemcpyAsync, to, from, (size_t)bytes, cudaMemcpyDefault, d->stream);
    if (to_host || (from_host && !is_staged))
        wait_for_stream(d);
    if (d->failure != cudaSuccess && to_host)
        memset(to, 0, (size_t)bytes);
}

void rf_device_fetch_later(rf_device *d, void *to, const void *from, int64_t bytes) {
    if (bytes > STAGING_BYTES || !start_queueing(d)) {
        rf_device_copy(d, to, from, bytes);
        return;
    }
    const entered scope(d);
    char *staged = take_staging(d, bytes);
    d->fetches[d->fetch_count++] = fetch{to, staged, (size_t)bytes};
    if (start_queueing(d))
        CHECK(d, cudaMemcpyAsync, staged, from, (size_t)bytes, cudaMemcpyDefault, d->stream);
}

void rf_device_wait(rf_device *d) {
    if (d->is_busy || d->fetch_count) {
        const entered scope(d);
        wait_for_stream(d);
    }
}

void rf_device_zero(rf_device *d, void *to, int64_t bytes) {
    const entered scope(d);
    if (start_queueing(d))
        CHECK(d, cudaMemsetAsync, to, 0, (size_t)bytes, d->stream);
}

void rf_device_launch(rf_device *d, int kernel, int64_t blocks, const void *arguments) {
    const entered scope(d);
    void *list[] = {(void *)arguments};
    if (blocks > INT32_MAX)
        check(d, cudaErrorInvalidConfiguration, "a launch of more than 2^31 blocks");
    if (blocks > 0 && start_queueing(d))
        CHECK(d, cudaLaunchKernel, kernels[kernel]->entry, dim3((unsigned)blocks), dim3(RF_TILE), list, 0,
              d->stream);
}

rf_status rf_device_finish(rf_device *d, rf_error *error) {
    rf_device_wait(d);
    const cudaError_t failure = d->failure;
    d->failure = cudaSuccess;
    if (failure == cudaErrorMemoryAllocation)
        return RF_FAIL(
            error, RF_NO_MEMORY,
            "out of GPU memory; use a smaller job, or a CPU back end, which gives the same result");
    return failure == cudaSuccess ? RF_OK
                                  : RF_FAIL(error, RF_SYSTEM, "the GPU failed at %s: %s", d->failed_call,
                                            cudaGetErrorString(failure));
}

bool rf_device_has_failed(const rf_device *d) {
    return d->failed_call != NULL;
}
