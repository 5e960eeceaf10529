/* The CPU driver of a map kernel: a task runs some tiles, site by site. */
#pragma once

#include "backend/maps.h"
#include "numeric/site.h"

typedef struct rf_map_job {
    const rf_map_call *call;
    int64_t group_tiles, tiles, task_tiles;
} rf_map_job;

/* One term of each site of a tile. A short site writes past its end, which the next site or the padding
 * overwrites. */
typedef double term_row[RF_TILE + RF_D_LANES];

typedef struct tile_sites {
    rf_site site;
    int length;
} tile_sites;

static inline tile_sites start_tile(const rf_map_job *j, int64_t tile) {
    const int64_t columns = j->call->shape[2];
    const int64_t size = j->call->shape[1] * columns;
    const rf_range sites = rf_map_sites(j->call);
    const int64_t group = tile / j->group_tiles;
    const int64_t first = sites.first + tile % j->group_tiles * RF_TILE;
    return (tile_sites){.site = {.group = group,
                                 .row = first / columns,
                                 .column = first % columns,
                                 .index = group * size + first},
                        .length = rf_tile_length(first, rf_range_end(sites))};
}

static inline void fold_tile(term_row *rows, int terms, int length, double *partials) {
    for (int n = 0; n < terms; n++) {
        memset(rows[n] + length, 0, (size_t)(RF_TILE - length) * sizeof(double));
        partials[n] = rf_tree_fold(rows[n], RF_TILE);
    }
}

/* A family of short kernels may have each compiled a second time, for full sites. */
#ifndef RF_MAP_FULL_SITES
#define RF_MAP_FULL_SITES false
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): one argument is a type
#define RF_MAP_KERNEL(name, type, width, terms) RF_SITE_KERNEL(name, type, width, terms, 1)
#define RF_LINE_KERNEL(name, type) RF_SITE_KERNEL(name, type, RF_F_LANES, 0, RF_LINE_THREADS)

#define RF_SITE_KERNEL(name, type, width, terms, threads)                          \
    RF_KERNEL void call_##name(const type *a, rf_site s, term_row *rows, int at) { \
        vd values[(terms) + 1];                                                    \
        rf_map_##name(a, s, width, values);                                        \
        for (int n = 0; n < (terms); n++)                                          \
            vd_store(rows[n] + at, values[n]);                                     \
    }                                                                              \
    RF_MAP_DRIVER(name, type, width, terms, threads)

#define RF_RUN_KERNEL(name, type, terms)                                           \
    RF_KERNEL void call_##name(const type *a, rf_site s, term_row *rows, int at) { \
        rf_map_##name(a, s, RF_TILE + RF_D_LANES, rows[0] + at);                   \
    }                                                                              \
    RF_MAP_DRIVER(name, type, RF_RUN, terms, 1)

#define RF_MAP_DRIVER(name, type, width, terms, threads)                                         \
    RF_KERNEL int site_of_##name(const type *a, rf_site *s, int count, term_row *rows, int at) { \
        s->count = count;                                                                        \
        call_##name(a, *s, rows, at);                                                            \
        s->index += count;                                                                       \
        s->column += count;                                                                      \
        return at + count;                                                                       \
    }                                                                                            \
    static void run_##name(void *argument, int64_t task) {                                       \
        const rf_map_job *j = argument;                                                          \
        const type a = *(const type *)j->call->arguments;                                        \
        const int64_t columns = j->call->shape[2];                                               \
        const int64_t end = rf_min((task + 1) * j->task_tiles, j->tiles);                        \
        RF_ALIGNED term_row rows[(terms) + 1];                                                   \
        for (int64_t tile = task * j->task_tiles; tile < end; tile++) {                          \
            tile_sites t = start_tile(j, tile);                                                  \
            for (int at = 0; at < t.length; t.site.column = 0, t.site.row++) {                   \
                const int stop = (int)rf_min(t.length, at + columns - t.site.column);            \
                while (RF_MAP_FULL_SITES && (width) > 1 && at + (width) <= stop)                 \
                    at = site_of_##name(&a, &t.site, width, rows, at);                           \
                while (at < stop)                                                                \
                    at = site_of_##name(&a, &t.site, (int)rf_min(width, stop - at), rows, at);   \
            }                                                                                    \
            if ((terms) > 0 && j->call->sums)                                                    \
                fold_tile(rows, terms, t.length, j->call->work + tile * (terms));                \
        }                                                                                        \
    }                                                                                            \
    const rf_map_kernel RF_LANE_SYMBOL(rf_map_kernel_##name) = {.run_task = run_##name,          \
                                                                .term_count = (terms),           \
                                                                .argument_bytes = sizeof(type),  \
                                                                .site_threads = (threads)};
// NOLINTEND(bugprone-macro-parentheses)
