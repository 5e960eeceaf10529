/* The part of the CUDA runtime that rayfit calls, over two simulated GPUs. It is as lazy as the runtime's
   documents allow: nothing that is queued runs until its stream is waited for. A fault ends the process.

   RAYFIT_DEVICE_FAULT=N fails the Nth call that queues work, and RAYFIT_DEVICE_BYTES limits a GPU's memory.
   RAYFIT_DEVICE_COUNTS names a JSON file for what was counted, which is not written if CUDA never started. */
#include "device_memory.h"
#include "kernel.h"

#include <cfenv>
#include <cstring>
#include <cuda_runtime_api.h>
#include <fstream>
#include <functional>
#include <iostream>
#include <map>
#include <unistd.h>
#include <utility>

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): the names are NVIDIA's
struct CUstream_st {
    int device = 0;
    bool is_destroyed = false;
    std::vector<std::function<void()>> pending{};
};

struct CUmemPoolHandle_st {
    int device;
};

namespace {

constexpr size_t MAX_PARAM_BYTES = 4096, MAX_SHARED_BYTES = 48 << 10;

int64_t setting(const char *name, int64_t otherwise) {
    const char *text = std::getenv(name);
    return text ? std::stoll(text) : otherwise;
}

std::map<const void *, std::string> &kernel_names() {
    static std::map<const void *, std::string> names;
    return names;
}

struct machine {
    const pid_t process = getpid();
    const int64_t capacity = setting("RAYFIT_DEVICE_BYTES", int64_t{1} << 34);
    int64_t calls_left = setting("RAYFIT_DEVICE_FAULT", INT64_MAX);
    const std::map<std::string, std::string> entries = read_kernels(RAYFIT_PTX_FOLDER);
    std::map<std::string, kernel> kernels;
    std::array<CUstream_st, DEVICES> default_streams{{{0}, {1}}};
    std::array<int64_t, DEVICES> used{};
    std::map<uint64_t, size_t> allocations, pinned;
    int64_t up = 0, down = 0, waits = 0;
};

machine &gpus();

void write_counts() {
    const char *path = std::getenv("RAYFIT_DEVICE_COUNTS");
    if (!path)
        return;
    std::ofstream file(path);
    file << R"({"up": )" << gpus().up << R"(, "down": )" << gpus().down << R"(, "waits": )" << gpus().waits;
    for (const auto &[name, program] : gpus().kernels) {
        const kernel_counts &c = program.counts;
        file << ",\n\"" << name << R"(": {"launches": )" << c.launches << R"(, "blocks": )" << c.blocks
             << R"(, "instructions": )" << c.instructions << R"(, "loads": )" << c.loads << R"(, "lines": )"
             << c.lines << R"(, "global_atomics": )" << c.global_atomics << "}";
    }
    file << "}\n";
}

machine &gpus() {
    static machine started;
    [[maybe_unused]] static const int failure = std::atexit(write_counts);
    return started;
}

thread_local int current_device = 0;

[[noreturn]] void die(const std::string &cause) {
    std::cerr << "the simulated GPU: " << cause << "\n";
    std::abort();
}

template <class F> void or_die(F act) {
    try {
        act();
    } catch (const fault &cause) {
        die(cause.what());
    }
}

/* CUDA does not survive a fork. */
cudaError_t start() {
    return gpus().process == getpid() ? cudaSuccess : cudaErrorInitializationError;
}

CUstream_st &stream_of(cudaStream_t stream) {
    CUstream_st &own = stream ? *stream : gpus().default_streams[current_device];
    if (own.is_destroyed)
        die("a stream is used after it was destroyed");
    if (own.device != current_device)
        die("a stream is used while another device is current");
    return own;
}

cudaError_t start_queueing() {
    return --gpus().calls_left == 0 ? cudaErrorLaunchFailure : start();
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
    const cudaError_t status = start_queueing();
    if (status == cudaSuccess)
        stream_of(stream).pending.push_back(std::move(work));
    return status;
}

uint64_t address_of(const void *pointer) {
    return reinterpret_cast<uint64_t>(pointer);
}

kernel &kernel_at(const void *entry) {
    const std::string &name = kernel_names().at(entry);
    if (!gpus().kernels.contains(name))
        or_die([&] { gpus().kernels[name] = decode_kernel(gpus().entries.at(name)); });
    return gpus().kernels[name];
}

} // namespace

extern "C" {

kernel_counts simulated_counts(const char *name) {
    return gpus().kernels.at(name).counts;
}

int64_t simulated_waits() {
    return gpus().waits;
}

/* What nvcc's own code calls. The launches with <<< >>> are never made. */
void **__cudaRegisterFatBinary() {
    return nullptr;
}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaGetKernel() {}
void __cudaLaunchKernel() {}
void __cudaPopCallConfiguration() {}
void __cudaRegisterFunction(void ** /*binary*/, const void *entry, const char *name) {
    kernel_names()[entry] = name;
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorInitializationError ? "initialization error" : "a simulated failure";
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = DEVICES;
    return start();
}

cudaError_t cudaGetDevice(int *device) {
    *device = current_device;
    return start();
}

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= DEVICES)
        return cudaErrorInvalidDevice;
    current_device = device;
    return start();
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attr, int /*device*/) {
    *value = attr == cudaDevAttrMemoryPoolsSupported;
    return start();
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes * /*attr*/, const void * /*func*/) {
    return start();
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *memPool, const cudaMemPoolProps *poolProps) {
    *memPool = new CUmemPoolHandle_st{poolProps->location.id};
    return start();
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t memPool) {
    delete memPool;
    return start();
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*memPool*/, cudaMemPoolAttr /*attr*/, void * /*value*/) {
    return start();
}

/* These pools keep nothing back. */
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t /*memPool*/, cudaMemPoolAttr /*attr*/, void *value) {
    *static_cast<uint64_t *>(value) = 0;
    return start();
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    *total = gpus().capacity;
    *free = gpus().capacity - gpus().used[current_device];
    return start();
}

cudaError_t cudaMallocFromPoolAsync(void **ptr, size_t size, cudaMemPool_t memPool, cudaStream_t stream) {
    if (const cudaError_t status = start_queueing())
        return status;
    int64_t &used = gpus().used[memPool->device];
    if (size > static_cast<size_t>(gpus().capacity - used))
        return cudaErrorMemoryAllocation;
    (void)stream_of(stream);
    used += static_cast<int64_t>(size);
    const uint64_t address = device_allocate(memPool->device, size);
    gpus().allocations[address] = size;
    *ptr = reinterpret_cast<void *>(address); // NOLINT(performance-no-int-to-ptr)
    return cudaSuccess;
}

cudaError_t cudaFreeAsync(void *devPtr, cudaStream_t hStream) {
    const auto allocation = gpus().allocations.extract(address_of(devPtr));
    if (!allocation)
        die("what is freed was not allocated");
    const uint64_t address = allocation.key();
    const size_t bytes = allocation.mapped();
    gpus().used[device_of(address)] -= static_cast<int64_t>(bytes);
    stream_of(hStream).pending.emplace_back([=] { device_release(address, bytes); });
    return start();
}

cudaError_t cudaMallocHost(void **ptr, size_t size) {
    *ptr = new char[size];
    gpus().pinned[address_of(*ptr)] = size;
    return start();
}

cudaError_t cudaFreeHost(void *ptr) {
    gpus().pinned.erase(address_of(ptr));
    delete[] static_cast<char *>(ptr);
    return start();
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes *attributes, const void *ptr) {
    *attributes = {};
    attributes->device = device_of(address_of(ptr));
    attributes->type = attributes->device < 0 ? cudaMemoryTypeUnregistered : cudaMemoryTypeDevice;
    for (const auto &[first, bytes] : gpus().pinned)
        if (address_of(ptr) - first < bytes)
            attributes->type = cudaMemoryTypeHost;
    return start();
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
    gpus().up += device_of(address_of(src)) < 0 ? static_cast<int64_t>(count) : 0;
    gpus().down += device_of(address_of(dst)) < 0 ? static_cast<int64_t>(count) : 0;
    return enqueue(stream, [=] { device_copy(address_of(dst), address_of(src), count); });
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
    return enqueue(stream, [=, device = current_device] {
        std::memset(device_bytes(device, address_of(devPtr), count, access_kind::WRITE), value, count);
    });
}

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args, size_t /*sharedMem*/,
                             cudaStream_t stream) {
    kernel &program = kernel_at(func);
    if (program.param_bytes > MAX_PARAM_BYTES || program.shared_bytes > MAX_SHARED_BYTES || gridDim.x == 0)
        return cudaErrorInvalidConfiguration;
    const char *first = static_cast<const char *>(args[0]);
    return enqueue(stream,
                   [=, &program, params = std::vector(first, first + program.param_bytes),
                    device = current_device] { run_kernel(program, params, device, gridDim.x, blockDim.x); });
}

cudaError_t cudaStreamCreate(cudaStream_t *pStream) {
    *pStream = new CUstream_st{current_device};
    return start();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    std::fenv_t callers_mode;
    std::fegetenv(&callers_mode);
    std::fesetenv(FE_DFL_ENV);
    for (const auto &work : std::exchange(stream_of(stream).pending, {}))
        or_die(work);
    std::fesetenv(&callers_mode);
    gpus().waits++;
    return start();
}

/* It is kept, so that a later use can be told. */
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    const cudaError_t status = cudaStreamSynchronize(stream);
    stream->is_destroyed = true;
    return status;
}
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
