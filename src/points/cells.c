#include "points/cells.h"

#include "numeric/lane.h"

#include <stdlib.h>

/* A grid's counts must stay in the first cache. Past the depth, cells are halved by their medians. */
enum { MOST_BITS = 12, GRID_DEPTH = 64, TASKS = 64 };

typedef struct bounds {
    double low[3], high[3];
} bounds;

RF_KERNEL double coordinate(const void *points, int64_t i, int axis, bool wide) {
    return wide ? ((const double *)points)[4 * i + axis] : ((const float *)points)[4 * i + axis];
}

RF_KERNEL bounds bounds_of(const void *points, int64_t count, bool wide) {
    bounds b = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    for (int64_t i = 0; i < count; i++) {
        RF_UNROLL
        for (int axis = 0; axis < 3; axis++) {
            b.low[axis] = vd_min(b.low[axis], coordinate(points, i, axis, wide));
            b.high[axis] = vd_max(b.high[axis], coordinate(points, i, axis, wide));
        }
    }
    return b;
}

/* A cell's key is the sum of one entry of each axis's table. */
typedef struct grid {
    int bits;
    double scale, last[3];
    const uint16_t *table[3];
    uint16_t entries[(1 << MOST_BITS) + 2];
} grid;

/* Halves the longest side of a cell until it is short enough, or there are enough cells. */
static void lay_grid(const double extent[3], double wanted, int64_t count, grid *g) {
    double edge = vd_max(extent[0], vd_max(extent[1], extent[2]));
    const bool by_radius = wanted < edge && wanted * (1 << MOST_BITS) > edge;
    if (by_radius) {
        double doubled = wanted;
        while (doubled < edge)
            doubled *= 2;
        edge = doubled;
    }
    int axes[MOST_BITS + 3], own_bits[3] = {0};
    for (g->bits = 0; !(by_radius && edge <= wanted);) {
        int more = 0;
        for (int axis = 0; axis < 3; axis++)
            if (extent[axis] > edge / 2)
                axes[g->bits + more++] = axis;
        if (g->bits && (g->bits + more > MOST_BITS || 1L << (g->bits + more) > count))
            break;
        for (int i = 0; i < more; i++)
            own_bits[axes[g->bits++]]++;
        edge /= 2;
    }
    g->scale = 1 / edge;
    uint16_t *table = g->entries;
    for (int axis = 0; axis < 3; table += 1 << own_bits[axis++]) {
        g->table[axis] = table;
        g->last[axis] = (1 << own_bits[axis]) - 1;
        table[0] = 0;
        for (int bit = 0, filled = 1; bit < g->bits; bit++)
            if (axes[g->bits - 1 - bit] == axis) {
                for (int i = 0; i < filled; i++)
                    table[filled + i] = (uint16_t)(table[i] | 1 << bit);
                filled *= 2;
            }
    }
}

// NOLINTNEXTLINE(misc-no-recursion): at most MOST_BITS deep
static void mark_cuts(const uint32_t *starts, int cells, int depth, uint8_t *cuts) {
    for (; cells > 1 && starts[cells] - starts[0] > RF_LEAF; cells /= 2) {
        const uint32_t middle = starts[cells / 2];
        if (middle > starts[0] && middle < starts[cells]) {
            cuts[middle] = (uint8_t)++depth;
            mark_cuts(starts + cells / 2, cells / 2, depth, cuts);
        } else if (middle == starts[0])
            starts += cells / 2;
    }
}

typedef struct along {
    int axis;
    bool wide;
} along;

static int by_coordinate(const void *a, const void *b, void *argument) {
    const along *by = argument;
    const double x = coordinate(a, 0, by->axis, by->wide), y = coordinate(b, 0, by->axis, by->wide);
    return x != y                                                              ? (x > y) - (x < y)
           : rf_sorted_index(a, 0, by->wide) > rf_sorted_index(b, 0, by->wide) ? 1
                                                                               : -1;
}

/* Returns false if every point fell into one cell. */
RF_KERNEL bool count_into_cells(const rf_sorting *s, int64_t first, int64_t count, const bounds *b,
                                const grid *g, int depth, bool wide) {
    const int64_t bytes = rf_sorted_bytes(wide);
    char *points = (char *)s->points + first * bytes, *spare = (char *)s->work + first * bytes;
    uint16_t *keys = (uint16_t *)((char *)s->work + s->cloud.shape[0] * bytes) + first;
    const int cells = 1 << g->bits;
    uint32_t starts[(1 << MOST_BITS) + 2];
    memset(starts, 0, (size_t)(cells + 2) * sizeof *starts);
    for (int64_t i = 0; i < count; i++) {
        unsigned key = 0;
        RF_UNROLL
        for (int axis = 0; axis < 3; axis++)
            key += g->table[axis][(int)vd_min((coordinate(points, i, axis, wide) - b->low[axis]) * g->scale,
                                              g->last[axis])];
        starts[(keys[i] = (uint16_t)key) + 2]++;
    }
    if (starts[keys[0] + 2] == count)
        return false;
    for (int cell = 2; cell <= cells; cell++)
        starts[cell] += starts[cell - 1];
    for (int64_t i = 0; i < count; i++)
        memcpy(spare + starts[keys[i] + 1]++ * bytes, points + i * bytes, (size_t)bytes);
    memcpy(points, spare, (size_t)(count * bytes));
    mark_cuts(starts, cells, depth, s->cuts + first);
    return true;
}

/* Returns false for points that are all in one place, and which stay in the order of their indices. */
RF_KERNEL bool divide_as(const rf_sorting *s, int64_t first, int64_t count, bool wide) {
    char *points = (char *)s->points + first * rf_sorted_bytes(wide);
    const bounds b = bounds_of(points, count, wide);
    const double extent[3] = {b.high[0] - b.low[0], b.high[1] - b.low[1], b.high[2] - b.low[2]};
    along longest = {extent[1] > extent[0], wide};
    longest.axis = extent[2] > extent[longest.axis] ? 2 : longest.axis;
    if (extent[longest.axis] == 0 && s->cloud.shape[1] <= 3)
        return false;
    const int depth = (int)rf_max(s->cuts[first], s->cuts[first + count]);
    if (depth < GRID_DEPTH && extent[longest.axis] > 1e-300 && extent[longest.axis] < 1e300) {
        grid g;
        lay_grid(extent, s->cell, count, &g);
        if (count_into_cells(s, first, count, &b, &g, depth, wide))
            return true;
    }
    qsort_r(points, (size_t)count, (size_t)rf_sorted_bytes(wide), by_coordinate, &longest);
    s->cuts[first + count / 2] = (uint8_t)(depth + 1);
    return true;
}

static int64_t next_cut(const uint8_t *cuts, int64_t after, int64_t end) {
    int64_t at = after + 1;
    while (at < end && !cuts[at])
        at++;
    return at;
}

static void divide_above(const rf_sorting *s, int64_t first, int64_t end, int64_t most) {
    while (first < end) {
        const int64_t count = next_cut(s->cuts, first, end) - first;
        if (count <= most ||
            !(s->cloud.type == RF_F64 ? divide_as(s, first, count, true) : divide_as(s, first, count, false)))
            first += count;
    }
}

typedef struct shares {
    const rf_sorting *sorting;
    int64_t starts[TASKS + 1];
} shares;

static void divide_share(void *argument, int64_t task) {
    const shares *all = argument;
    divide_above(all->sorting, all->starts[task], all->starts[task + 1], RF_LEAF);
}

RF_KERNEL int64_t take_points(const rf_sorting *s, bool wide) {
    const int64_t count = s->cloud.shape[0], coordinates = s->cloud.shape[1], step = s->cloud.strides[1];
    const rf_type type = wide ? RF_F64 : RF_F32;
    int64_t finite = 0;
    for (int64_t i = 0; i < count; i++) {
        const char *from = (const char *)s->cloud.data + i * s->cloud.strides[0];
        const double x = rf_load_value(from, type),
                     y = coordinates > 1 ? rf_load_value(from + step, type) : 0,
                     z = coordinates > 2 ? rf_load_value(from + 2 * step, type) : 0;
        double zero = x * 0 + y * 0 + z * 0;
        for (int64_t axis = 3; axis < coordinates; axis++)
            zero += rf_load_value(from + axis * step, type) * 0;
        const int64_t place = zero == 0 ? finite++ : count - 1 - (i - finite);
        if (wide) {
            double *to = (double *)s->points + 4 * place;
            to[0] = x, to[1] = y, to[2] = z, to[3] = (double)i;
        } else {
            float *to = (float *)s->points + 4 * place;
            to[0] = (float)x, to[1] = (float)y, to[2] = (float)z;
            memcpy(to + 3, &(uint32_t){(uint32_t)i}, sizeof *to);
        }
    }
    return finite;
}

int64_t rf_sort_into_cells(rf_pool *pool, const rf_sorting *sorting) {
    const int64_t finite =
        sorting->cloud.type == RF_F64 ? take_points(sorting, true) : take_points(sorting, false);
    memset(sorting->cuts, 0, (size_t)finite + 1);
    const int64_t share = rf_max(rf_ceil_div(finite, TASKS), 2048);
    divide_above(sorting, 0, finite, 4 * share);
    shares all = {sorting};
    int tasks = 0;
    for (; all.starts[tasks] < finite; tasks++)
        all.starts[tasks + 1] =
            next_cut(sorting->cuts, rf_min(all.starts[tasks] + share, finite) - 1, finite);
    rf_pool_run(pool, tasks, divide_share, &all);
    return finite;
}

typedef struct branch {
    rf_box box;
    bounds b;
    int cut; /* before it */
} branch;

static void store_box(void *boxes, int64_t at, const branch *from, bool wide) {
    rf_box *box = (rf_box *)((char *)boxes + at * rf_box_bytes(wide));
    *box = from->box;
    for (int axis = 0; axis < 3; axis++)
        if (wide)
            ((double *)(box + 1))[axis] = from->b.low[axis],
                              ((double *)(box + 1))[3 + axis] = from->b.high[axis];
        else
            ((float *)(box + 1))[axis] = (float)from->b.low[axis],
                             ((float *)(box + 1))[3 + axis] = (float)from->b.high[axis];
}

/* Leaves come in order. Two neighbours join when the cut between them is deeper than the one that follows. */
int64_t rf_make_boxes(const rf_sorting *sorted, int64_t finite, void *boxes) {
    const bool wide = sorted->cloud.type == RF_F64;
    int64_t used = 2;
    if (!boxes) {
        for (int64_t i = 0; i < finite; i++)
            used += sorted->cuts[i] ? 2 : 0;
        return used;
    }
    branch open[RF_BOX_DEPTH] = {0};
    int height = 0;
    for (int64_t first = 0, end; first < finite; first = end) {
        end = next_cut(sorted->cuts, first, finite);
        const char *points = (const char *)sorted->points + first * rf_sorted_bytes(wide);
        open[height++] =
            (branch){{(int32_t)first, (int32_t)(end - first)},
                     wide ? bounds_of(points, end - first, true) : bounds_of(points, end - first, false),
                     sorted->cuts[first]};
        for (; height > 1 && open[height - 1].cut > sorted->cuts[end]; height--, used += 2) {
            branch *left = &open[height - 2], *right = left + 1;
            store_box(boxes, used, left, wide);
            store_box(boxes, used + 1, right, wide);
            left->box = (rf_box){(int32_t)used, 0};
            for (int axis = 0; axis < 3; axis++) {
                left->b.low[axis] = vd_min(left->b.low[axis], right->b.low[axis]);
                left->b.high[axis] = vd_max(left->b.high[axis], right->b.high[axis]);
            }
        }
    }
    store_box(boxes, 0, open, wide);
    return used;
}
