/* The GPU driver of a map kernel: one thread a site, or several for a line. */
#pragma once

#include "backend/cuda/block.h"
#include "backend/maps.h"
#include "numeric/site.h"

#include <assert.h>

typedef struct rf_map_domain {
    int64_t size, columns, tiles, first, end; /* of a group */
    double *partials;                         /* NULL if the sums are not wanted */
} rf_map_domain;

/* A kernel's parameters, with its domain, must fit the 4 KB that every GPU allows. */
enum { RF_MAX_ARGUMENT_WORDS = 480 };

// NOLINTBEGIN(bugprone-macro-parentheses): one argument is a type
#define RF_LAUNCH_TYPE(name, type)                                                                     \
    typedef struct rf_##name##_launch {                                                                \
        rf_map_domain domain;                                                                          \
        type arguments;                                                                                \
    } rf_##name##_launch;                                                                              \
    static_assert(sizeof(type) <= sizeof(uint64_t[RF_MAX_ARGUMENT_WORDS]), "the arguments must fit a " \
                                                                           "launch");

#define RF_MAP_KERNEL(name, type, width, terms)                                                              \
    RF_LAUNCH_TYPE(name, type)                                                                               \
    RF_KERNEL void rf_block_##name(const rf_##name##_launch *a, int64_t block) {                             \
        const rf_map_domain *d = &a->domain;                                                                 \
        double values[RF_OWN_COPIES][(terms) + 1];                                                           \
        RF_EACH_THREAD(t) {                                                                                  \
            const int64_t group = block / d->tiles;                                                          \
            const int64_t i = d->first + block % d->tiles * RF_TILE + t;                                     \
            RF_UNROLL                                                                                        \
            for (int n = 0; n <= (terms); n++)                                                               \
                values[RF_OWN(t)][n] = 0;                                                                    \
            if (i < d->end)                                                                                  \
                rf_map_##name(&a->arguments,                                                                 \
                              (rf_site){.group = group,                                                      \
                                        .row = i / d->columns,                                               \
                                        .column = i % d->columns,                                            \
                                        .index = group * d->size + i,                                        \
                                        .count = 1},                                                         \
                              1, values[RF_OWN(t)]);                                                         \
        }                                                                                                    \
        if ((terms) > 0 && d->partials)                                                                      \
            rf_block_fold(block, (const double *)values, (terms) + 1, terms, d->partials + block * (terms)); \
    }                                                                                                        \
    RF_BLOCK_KERNEL(name, rf_##name##_launch)

#define RF_RUN_KERNEL(name, type, terms) RF_MAP_KERNEL(name, type, 1, terms)

/* In C, a line's first thread does the work of all. */
#ifdef __CUDACC__
#define RF_EACH_LINE(t) for (int t = threadIdx.x, once = 1; once; once = 0)
#else
#define RF_EACH_LINE(t) for (int t = 0; t < RF_TILE; t += RF_LINE_THREADS)
#endif

/* The count of lines is a multiple of those in a block. */
#define RF_LINE_KERNEL(name, type)                                                                       \
    RF_LAUNCH_TYPE(name, type)                                                                           \
    RF_KERNEL void rf_block_##name(const rf_##name##_launch *a, int64_t block) {                         \
        RF_EACH_LINE(t) {                                                                                \
            const int64_t line = (block * RF_TILE + t) / RF_LINE_THREADS;                                \
            rf_map_##name(&a->arguments, (rf_site){.column = line, .index = line, .count = 1}, 1, NULL); \
        }                                                                                                \
    }                                                                                                    \
    RF_BLOCK_KERNEL(name, rf_##name##_launch)
// NOLINTEND(bugprone-macro-parentheses)
