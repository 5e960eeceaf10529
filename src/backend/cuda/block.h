/* How kernels for a block of 256 threads are written. A kernel is a series of phases, each a RF_EACH_THREAD
   statement with a barrier after it. Compiled as C, a phase is a loop over the threads in a scrambled order,
   which lets the tests run the very same indexing and reductions with no GPU. */
#pragma once

#include "backend/cuda/kernel_list.h"
#include "numeric/tree.h"

#ifdef __CUDACC__
#define RF_SHARED __shared__
#define RF_EACH_THREAD(t) for (int t = threadIdx.x, once = 1; once; once = 0, __syncthreads())
/* What a thread keeps from one phase to the next is declared name[RF_OWN_COPIES], and read as
 * name[RF_OWN(t)]. On a GPU that is one register, and in C an element for each thread. */
#define RF_OWN_COPIES 1
#define RF_OWN(t) 0

/* Makes the function rf_block_NAME a kernel that can be launched. */
#define RF_BLOCK_KERNEL(name, type)                                                                          \
    extern "C" __global__ void __launch_bounds__(RF_TILE) rf_kernel_##name(const __grid_constant__ type a) { \
        rf_block_##name(&a, blockIdx.x);                                                                     \
    }                                                                                                        \
    const rf_device_kernel rf_device_kernel_##name = {.entry = (const void *)rf_kernel_##name};

RF_KERNEL void rf_atomic_add(uint64_t *to, uint64_t x) {
    atomicAdd((unsigned long long *)to, x);
}
RF_KERNEL void rf_atomic_max(uint64_t *to, uint64_t x) {
    atomicMax((unsigned long long *)to, x);
}
/* These two are for shared memory, whose atomics have 32 bits. The first returns what was there. */
RF_KERNEL uint32_t rf_atomic_add32(uint32_t *to, uint32_t x) {
    return atomicAdd(to, x);
}
RF_KERNEL void rf_atomic_max32(int32_t *to, int32_t x) {
    atomicMax(to, x);
}

/* Rounds towards 0. What is out of range, or NaN, gives a limit of the type or 0. */
RF_KERNEL int32_t rf_saturated_whole(float x) {
    return __float2int_rz(x);
}

/* The least x among some threads of this one's warp, itself included. No result may depend on which. */
RF_KERNEL int32_t rf_least_nearby(int32_t x) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(__activemask(), x);
#else
    return x;
#endif
}
#else
#define RF_SHARED
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define RF_EACH_THREAD(t) \
    for (int turn = 0, t = (int)(block * 61 % RF_TILE); turn < RF_TILE; turn++, t = (t + 101) % RF_TILE)
// NOLINTEND(bugprone-macro-parentheses)
#define RF_OWN_COPIES RF_TILE
#define RF_OWN(t) (t)

#define RF_BLOCK_KERNEL(name, type)                                            \
    static void run_##name(const void *arguments, int64_t block) {             \
        rf_block_##name(arguments, block);                                     \
    }                                                                          \
    const rf_device_kernel rf_device_kernel_##name = {.run_block = run_##name, \
                                                      .argument_bytes = sizeof(type)};

RF_KERNEL void rf_atomic_add(uint64_t *to, uint64_t x) {
    *to += x;
}
RF_KERNEL void rf_atomic_max(uint64_t *to, uint64_t x) {
    *to = x > *to ? x : *to;
}
RF_KERNEL uint32_t rf_atomic_add32(uint32_t *to, uint32_t x) {
    const uint32_t before = *to;
    *to += x;
    return before;
}
RF_KERNEL void rf_atomic_max32(int32_t *to, int32_t x) {
    *to = x > *to ? x : *to;
}
RF_KERNEL int32_t rf_saturated_whole(float x) {
    return fabsf(x) < 0x1p31F ? (int32_t)x : 0;
}
RF_KERNEL int32_t rf_least_nearby(int32_t x) {
    return x;
}
#endif

/* Starts as zeros: `first` holds INT64_MAX minus the lowest index. */
typedef struct rf_block_tally {
    uint64_t count, first;
} rf_block_tally;

RF_KERNEL void rf_block_fault(rf_block_tally *tally, bool at_fault, int64_t index) {
    if (at_fault) {
        rf_atomic_add(&tally->count, 1);
        rf_atomic_max(&tally->first, (uint64_t)(INT64_MAX - index));
    }
}

enum { RF_WARP = 32, RF_WARPS = RF_TILE / RF_WARP };

/* Folds `count` terms that lie `stride` apart, in registers. */
RF_KERNEL double rf_fold_strided(const double *terms, int count, int stride) {
    double a[RF_WARPS];
    RF_UNROLL
    for (int i = 0; i < count; i++)
        a[i] = terms[(long)i * stride];
    RF_UNROLL
    for (int s = count / 2; s > 0; s /= 2) {
        RF_UNROLL
        for (int i = 0; i < s; i++)
            a[i] += a[i + s];
    }
    return a[0];
}

/* Sums each of the threads' first `count` terms in the order of numeric/tree.h. A thread has `pitch` terms.
   Each warp takes one term through the first three folds, and one of its threads does the other five. */
RF_KERNEL void rf_block_fold(int64_t block, const double *thread_terms, int pitch, int count, double *sums) {
    RF_SHARED double tile[RF_WARPS][RF_TILE];
    (void)block;
    RF_UNROLL
    for (int first = 0; first < count; first += RF_WARPS) {
        const int rows = count - first < RF_WARPS ? count - first : RF_WARPS;
        RF_EACH_THREAD(t) {
            RF_UNROLL
            for (int n = 0; n < rows; n++)
                tile[n][t] = thread_terms[RF_OWN(t) * pitch + first + n];
        }
        RF_EACH_THREAD(t) {
            if (t / RF_WARP < rows)
                tile[t / RF_WARP][t % RF_WARP] =
                    rf_fold_strided(&tile[t / RF_WARP][t % RF_WARP], RF_WARPS, RF_WARP);
        }
        RF_EACH_THREAD(t) {
            if (t % RF_WARP == 0 && t / RF_WARP < rows) {
                double quarter[4];
                RF_UNROLL
                for (int i = 0; i < 4; i++)
                    quarter[i] = rf_fold_strided(&tile[t / RF_WARP][i], 8, 4);
                sums[first + t / RF_WARP] = rf_fold_strided(quarter, 4, 1);
            }
        }
    }
}

/* One level of the summation of many series at once: from (series, count, terms) to (series, tiles, terms).
 */
typedef struct rf_fold_arguments {
    const double *from;
    double *to;
    int64_t count, terms;
} rf_fold_arguments;

RF_KERNEL void rf_block_fold_level(const rf_fold_arguments *a, int64_t block) {
    const int64_t tiles = rf_ceil_div(a->count, RF_TILE);
    const int64_t term = block % a->terms;
    const int64_t first = block / a->terms % tiles * RF_TILE;
    const int64_t series = block / a->terms / tiles;
    double thread_term[RF_OWN_COPIES];
    RF_EACH_THREAD(t) {
        thread_term[RF_OWN(t)] =
            first + t < a->count ? a->from[(series * a->count + first + t) * a->terms + term] : 0;
    }
    rf_block_fold(block, thread_term, 1, 1, a->to + block);
}
