/* The K nearest points of sorted queries, one query a lane. A packet enters a box if any of its lanes could
   find something there. That only adds candidates, so neither the packets nor the cells show in the result.

   The domain is (cloud, 1, query). `wide` is a constant, which chooses between FP32 and FP64. */
#pragma once

#include "numeric/record.h"
#include "points/batch.h"
#include "points/cells.h"
#include "rayfit/points.h"

/* One cloud of a batch, in the back end's memory. */
typedef struct rf_searched {
    const void *points, *boxes;
    const void *further; /* the coordinates after the third, in the points' order */
    int64_t finite;
} rf_searched;

typedef struct rf_asked {
    int64_t finite;
    double squared_radius;
} rf_asked;

typedef struct rf_nearest_arguments {
    const rf_searched *clouds;
    const rf_asked *asked;
    const void *queries, *further;
    int64_t further_count;
    rf_array squared, index; /* (cloud, query, K) */
} rf_nearest_arguments;

/* Rounding is monotonic, so no point is nearer than its box. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define RF_DISTANCES(v, real, width)                                                                  \
    RF_KERNEL v v##_to_point(const v *query, const real *point) {                                     \
        const v x = query[0] - point[0], y = query[1] - point[1], z = query[2] - point[2];            \
        return x * x + y * y + z * z;                                                                 \
    }                                                                                                 \
    RF_KERNEL v v##_to_box(const v *query, const rf_box *box) {                                       \
        const real *corners = (const real *)(box + 1);                                                \
        const v x = query[0] - v##_clamp(query[0], v##_set(corners[0]), v##_set(corners[3])),         \
                y = query[1] - v##_clamp(query[1], v##_set(corners[1]), v##_set(corners[4])),         \
                z = query[2] - v##_clamp(query[2], v##_set(corners[2]), v##_set(corners[5]));         \
        return x * x + y * y + z * z;                                                                 \
    }                                                                                                 \
    RF_KERNEL v v##_further(v sum, const real *queries, int live, const real *point, int64_t count) { \
        for (int64_t axis = 0; axis < count; axis++) {                                                \
            real lanes[width];                                                                        \
            for (int i = 0; i < (width); i++)                                                         \
                lanes[i] = queries[rf_min(i, live - 1) * count + axis];                               \
            const v d = v##_load(lanes) - point[axis];                                                \
            sum += d * d;                                                                             \
        }                                                                                             \
        return sum;                                                                                   \
    }
// NOLINTEND(bugprone-macro-parentheses)
RF_DISTANCES(vf, float, RF_F_LANES)
RF_DISTANCES(vd, double, RF_D_LANES)

/* A place in a list. An FP32 distance and its index make one key, whose bits compare as a double's do. */
typedef struct rf_found {
    vd key, index;
} rf_found;

/* The lists of an FP32 packet take two registers a place. Longer lists are found in several passes. */
enum { RF_HALVES = RF_F_LANES / RF_D_LANES, RF_LIST_BLOCK = 8, RF_LIST_PLACES = 32 };
#define RF_NO_NEIGHBOUR 0xFFFFFFFFU

typedef struct rf_lists {
    vd keys[RF_HALVES][RF_LIST_PLACES], indices[RF_LIST_PLACES];
    rf_found none, last[RF_HALVES]; /* of the pass before */
    int length;
    bool resumed;
} rf_lists;

typedef struct rf_queries {
    vf narrow[4], narrow_reach;
    vd wide[4], wide_reach;
    const void *further;
    int live;
} rf_queries;

RF_KERNEL md rf_found_before(rf_found a, rf_found b, bool wide) {
    const md nearer = vd_lt(a.key, b.key);
    return wide ? md_or(nearer, md_and(vd_eq(a.key, b.key), vd_lt(a.index, b.index))) : nearer;
}

RF_KERNEL rf_found rf_found_select(md m, rf_found yes, rf_found no) {
    return (rf_found){vd_select(m, yes.key, no.key), vd_select(m, yes.index, no.index)};
}

/* Passes candidates through `places` places of a list. What falls out takes their place. */
RF_KERNEL void rf_insert(vd *keys, vd *indices, int places, vd *new_keys, vd *new_indices, int count,
                         bool wide) {
    rf_found held[RF_LIST_BLOCK];
    RF_UNROLL
    for (int k = 0; k < places; k++)
        held[k] = (rf_found){keys[k], wide ? indices[k] : vd_set(0)};
    for (int i = 0; i < count; i++) {
        rf_found x = {new_keys[i], wide ? new_indices[i] : vd_set(0)};
        RF_UNROLL
        for (int k = 0; k < places; k++) {
            const rf_found old = held[k];
            if (wide) {
                const md before = rf_found_before(x, old, true);
                held[k] = rf_found_select(before, x, old), x = rf_found_select(before, old, x);
            } else
                held[k].key = vd_min(old.key, x.key), x.key = vd_max(old.key, x.key);
        }
        new_keys[i] = x.key;
        if (wide)
            new_indices[i] = x.index;
    }
    RF_UNROLL
    for (int k = 0; k < places; k++) {
        keys[k] = held[k].key;
        if (wide)
            indices[k] = held[k].index;
    }
}

RF_KERNEL void rf_lists_take(rf_lists *l, int half, vd *keys, vd *indices, int count, bool wide) {
    for (int i = 0; l->resumed && i < count; i++) {
        const rf_found x = {keys[i], wide ? indices[i] : vd_set(0)};
        const rf_found kept = rf_found_select(rf_found_before(l->last[half], x, wide), x, l->none);
        keys[i] = kept.key, indices[i] = kept.index;
    }
    if (l->length == 1)
        rf_insert(l->keys[half], l->indices, 1, keys, indices, count, wide);
    else
        for (int k = 0; count && k < l->length; k += RF_LIST_BLOCK)
            rf_insert(l->keys[half] + k, l->indices + k, RF_LIST_BLOCK, keys, indices, count, wide);
}

RF_KERNEL void rf_update_reach(rf_queries *q, const rf_lists *l, bool wide) {
    float pairs[2 * RF_F_LANES];
    vf indices;
    if (wide) {
        q->wide_reach = l->keys[0][l->length - 1];
        return;
    }
    RF_UNROLL
    for (long half = 0; half < RF_HALVES; half++)
        memcpy(pairs + 2 * half * RF_D_LANES, &l->keys[half][l->length - 1], sizeof(vd));
    vf_load_pairs(pairs, &indices, &q->narrow_reach);
}

/* Candidates are gathered first, without a branch, as no processor can foresee which ones count. */
RF_KERNEL void rf_scan_leaf(rf_queries *q, rf_lists *l, const rf_searched *c, int64_t further, int64_t first,
                            int count, bool wide) {
    vd keys[RF_HALVES][RF_LEAF], indices[RF_LEAF];
    int pending[RF_HALVES] = {0};
    for (int64_t i = first; wide && i < first + count; i++) {
        const double *point = (const double *)c->points + 4 * i;
        vd d = vd_to_point(q->wide, point);
        if (further)
            d = vd_further(d, (const double *)q->further, q->live, (const double *)c->further + i * further,
                           further);
        keys[0][pending[0]] = d, indices[pending[0]] = vd_set(point[3]);
        pending[0] += md_any(vd_le(d, q->wide_reach));
    }
    for (int64_t i = first; !wide && i < first + count; i++) {
        const float *point = (const float *)c->points + 4 * i;
        vf d = vf_to_point(q->narrow, point);
        if (further)
            d = vf_further(d, (const float *)q->further, q->live, (const float *)c->further + i * further,
                           further);
        const unsigned near = ~mf_bits(vf_lt(q->narrow_reach, d));
        float pairs[2 * RF_F_LANES];
        vf_store_pairs(pairs, vf_set(point[3]), d);
        RF_UNROLL
        for (long half = 0; half < RF_HALVES; half++) {
            memcpy(&keys[half][pending[half]], pairs + 2 * half * RF_D_LANES, sizeof(vd));
            pending[half] += (near >> half * RF_D_LANES & ((1U << RF_D_LANES) - 1)) != 0;
        }
    }
    const int halves = wide ? 1 : RF_HALVES;
    RF_UNROLL
    for (int half = 0; half < halves; half++)
        rf_lists_take(l, half, keys[half], indices, pending[half], wide);
    rf_update_reach(q, l, wide);
}

RF_KERNEL const rf_box *rf_box_at(const rf_searched *c, int64_t at, bool wide) {
    return (const rf_box *)((const char *)c->boxes + at * rf_box_bytes(wide));
}

RF_KERNEL const void *rf_box_contents(const rf_searched *c, const rf_box *box, bool wide) {
    return box->count ? (const char *)c->points + box->first * rf_sorted_bytes(wide)
                      : (const char *)rf_box_at(c, box->first, wide);
}

RF_KERNEL bool rf_reaches(const rf_queries *q, const rf_box *box, bool wide) {
    return wide ? md_any(vd_le(vd_to_box(q->wide, box), q->wide_reach))
                : mf_bits(vf_lt(q->narrow_reach, vf_to_box(q->narrow, box))) != (1U << RF_F_LANES) - 1;
}

/* Whether most lanes are nearer to the second box. */
RF_KERNEL bool rf_prefers(const rf_queries *q, const rf_box *first, const rf_box *second, bool wide) {
    unsigned lanes = wide ? md_bits(vd_lt(vd_to_box(q->wide, second), vd_to_box(q->wide, first)))
                          : mf_bits(vf_lt(vf_to_box(q->narrow, second), vf_to_box(q->narrow, first)));
    return 2 * rf_bit_count(lanes) > (wide ? RF_D_LANES : RF_F_LANES);
}

RF_KERNEL void rf_descend(rf_queries *q, rf_lists *l, const rf_nearest_arguments *a, const rf_searched *c,
                          bool wide) {
    int32_t stack[RF_BOX_DEPTH];
    stack[0] = 0;
    for (int height = 1; height;) {
        const rf_box *box = rf_box_at(c, stack[--height], wide);
        if (!rf_reaches(q, box, wide))
            continue;
        while (box && !box->count) {
            const rf_box *first = rf_box_at(c, box->first, wide),
                         *second = rf_box_at(c, box->first + 1, wide);
            RF_PREFETCH(rf_box_contents(c, first, wide));
            RF_PREFETCH(rf_box_contents(c, second, wide));
            const bool one = rf_reaches(q, first, wide), two = rf_reaches(q, second, wide);
            const bool swapped = two & (!one | rf_prefers(q, first, second, wide));
            stack[height] = box->first + !swapped;
            height += one & two;
            box = (one | two) ? rf_box_at(c, box->first + swapped, wide) : NULL;
        }
        /* Of points in one place, only the first K can win. */
        const int64_t count = box ? rf_min(box->count, rf_max(a->index.shape[2], RF_LEAF)) : 0;
        for (int64_t done = 0; done < count; done += RF_LEAF)
            rf_scan_leaf(q, l, c, a->further_count, box->first + done, (int)rf_min(count - done, RF_LEAF),
                         wide);
    }
}

RF_KERNEL void rf_lists_write(const rf_lists *l, const rf_nearest_arguments *a, int lane, bool live,
                              char *squared, char *index, bool wide) {
    const int64_t squared_step = a->squared.strides[2], index_step = a->index.strides[2];
    const bool long_index = a->index.type == RF_I64;
    for (long k = 0; k < l->length; k++) {
        const char *key = (const char *)&l->keys[lane / RF_D_LANES][k] + lane % RF_D_LANES * sizeof(double);
        int32_t found;
        if (wide) {
            double d, place;
            memcpy(&d, key, sizeof d);
            memcpy(&place, (const char *)&l->indices[k] + lane * sizeof(double), sizeof place);
            found = live && place < RF_NO_NEIGHBOUR ? (int32_t)place : -1;
            *(double *)(squared + k * squared_step) = found < 0 ? -1 : d;
        } else {
            float d;
            memcpy(&found, key, sizeof found);
            memcpy(&d, key + sizeof found, sizeof d);
            found = live ? found : -1;
            *(float *)(squared + k * squared_step) = found < 0 ? -1 : d;
        }
        if (long_index)
            *(int64_t *)(index + k * index_step) = found;
        else
            *(int32_t *)(index + k * index_step) = found;
    }
}

RF_KERNEL void rf_queries_load(rf_queries *q, const char *queries, bool wide) {
    if (wide) {
        const rf_places p =
            rf_places_in_line(queries, rf_sorted_bytes(true), q->live, RF_F64, sizeof(double));
        rf_packed_load(&p, 0, false, 4, q->wide);
        return;
    }
    int32_t offsets[RF_F_LANES];
    for (int i = 0; i < RF_F_LANES; i++)
        offsets[i] = 4 * (int32_t)rf_min(i, q->live - 1);
    vf_load_quads((const float *)queries, offsets, q->narrow);
}

RF_KERNEL void rf_find_nearest(const rf_nearest_arguments *a, rf_site s, bool wide) {
    const rf_searched cloud = a->clouds[s.group];
    const rf_asked asked = a->asked[s.group];
    const char *queries = (const char *)a->queries + s.index * rf_sorted_bytes(wide);
    rf_queries q;
    q.live = cloud.finite ? (int)rf_max(rf_min(s.count, asked.finite - s.column), 0) : 0;
    q.further =
        a->further_count ? (const char *)a->further + s.index * a->further_count * (wide ? 8 : 4) : NULL;
    for (int i = 0; i < s.count; i++) {
        const int64_t row = rf_sorted_index(queries, i, wide);
        for (int end = 0; end < 2; end++) {
            RF_PREFETCH(rf_element(&a->squared, s.group, row, end * (a->index.shape[2] - 1)));
            RF_PREFETCH(rf_element(&a->index, s.group, row, end * (a->index.shape[2] - 1)));
        }
    }
    const float narrow_radius = wide ? 0 : (float)asked.squared_radius;
    uint32_t bits;
    memcpy(&bits, &narrow_radius, sizeof bits);
    rf_lists l;
    l.none.key = wide ? vd_set(asked.squared_radius)
                      : vd_from_bits(vd_bits(vd_set(0)) | ((uint64_t)bits << 32 | RF_NO_NEIGHBOUR));
    l.none.index = vd_set(RF_NO_NEIGHBOUR);
    for (int64_t done = 0; done < a->index.shape[2]; done += RF_LIST_PLACES) {
        l.length = (int)rf_min(a->index.shape[2] - done, RF_LIST_PLACES);
        l.resumed = done > 0;
        for (int half = 0; half < (wide ? 1 : RF_HALVES); half++) {
            l.last[half] = l.resumed ? (rf_found){l.keys[half][RF_LIST_PLACES - 1],
                                                  wide ? l.indices[RF_LIST_PLACES - 1] : vd_set(0)}
                                     : l.none;
            for (int k = 0; k < (l.length + RF_LIST_BLOCK - 1) / RF_LIST_BLOCK * RF_LIST_BLOCK; k++) {
                l.keys[half][k] = l.none.key;
                if (wide)
                    l.indices[k] = l.none.index;
            }
        }
        if (q.live) {
            rf_queries_load(&q, queries, wide);
            rf_update_reach(&q, &l, wide);
            rf_descend(&q, &l, a, &cloud, wide);
        }
        for (int i = 0; i < s.count; i++) {
            const int64_t row = rf_sorted_index(queries, i, wide);
            rf_lists_write(&l, a, i, i < q.live, rf_element(&a->squared, s.group, row, done),
                           rf_element(&a->index, s.group, row, done), wide);
        }
    }
}

RF_KERNEL void rf_map_nearest(const rf_nearest_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    rf_find_nearest(a, s, false);
}

RF_KERNEL void rf_map_wide_nearest(const rf_nearest_arguments *a, rf_site s, int width, vd *terms) {
    (void)width, (void)terms;
    rf_find_nearest(a, s, true);
}
