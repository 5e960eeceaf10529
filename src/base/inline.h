/* How functions in headers are declared, for a C compiler and for nvcc. Kernel headers are written in what
   C11 and C++17 have in common, with compound literals and designated initialisers. */
#pragma once

#ifdef __CUDACC__
#define RF_INLINE static inline __host__ __device__
#define RF_KERNEL static __device__ __forceinline__
#define RF_ROUTINE RF_KERNEL
#define RF_PREFETCH(address) ((void)0)
#define RF_IN_MEMORY(array) ((void)0)
#define RF_POPCOUNT __popc
/* Copies items of a type. nvcc's memcpy would move one byte at a time. */
#define RF_COPY(type, to, from, count)                   \
    for (int64_t copied = 0; copied < (count); copied++) \
    ((type *)(to))[copied] = ((const type *)(from))[copied]
#define RF_UNROLL _Pragma("unroll")
#else
#define RF_INLINE static inline
/* Lane functions and kernels are always inlined, so that constant options cost nothing. With sanitizers that
   takes many times longer to compile, so those builds define RF_COMPACT. */
#if defined(__OPTIMIZE__) && !defined(RF_COMPACT)
#define RF_KERNEL static inline __attribute__((always_inline, unused))
#define RF_UNROLL _Pragma("GCC unroll 32")
#else
#define RF_KERNEL static inline __attribute__((unused))
#define RF_UNROLL
#endif
/* A long function that several kernels call. On a CPU it is not inlined. */
#define RF_ROUTINE static __attribute__((noinline, unused))
/* The address need not be valid. */
#define RF_PREFETCH(address) __builtin_prefetch((const void *)(address)) // NOLINT(performance-no-int-to-ptr)
/* Forces an array into memory, so that its lanes are read by loads, which cost less than extractions. */
#define RF_IN_MEMORY(array) __asm__("" : "+m"(array))
#define RF_POPCOUNT __builtin_popcount
#define RF_COPY(type, to, from, count) memcpy(to, from, (size_t)(count) * sizeof(type))
/* To a cache line, which is also the widest vector. */
#define RF_ALIGNED _Alignas(64)
#endif
