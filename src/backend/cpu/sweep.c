/* Divides the rays into batches, takes each through the slabs of the three axes, and gathers the sums by
 * tile. */
#include "backend/cpu/sweep.h"

#include "backend/cpu/layout.h"

#include <stdatomic.h>

/* None of these constants can change a result. They trade memory for speed. */

/* A batch has one ray for so many voxels, within these bounds: at most 0.65 of a large volume's memory. */
enum { VOXELS_PER_RAY = 20, LEAST_RAYS = 1 << 18, MOST_RAYS = 1 << 26, MOST_SPANS = 1024 };
enum { RAY_BYTES = sizeof(float[RF_TRACK_FIELDS + RF_RAY_SUMS]) };
/* A slab may take this many bytes, or else one plane in so many of the volume's. */
enum { SLAB_BYTES = 5 << 20, PLANES_PER_SLAB_PLANE = 16 };
/* The voxels of a slab that are copied at a time for each thread, so that its rays find them in the cache. */
enum { PART_VOXELS = 1 << 17 };
/* With the rows that it shares with the next, such a part takes about so many floats. */
enum { THREAD_FLOATS = 4 * PART_VOXELS };
/* Several tasks for each thread balance the load, but each copies the rows at its ends once more. */
enum { TASKS_PER_THREAD = 2, MOST_SLOTS = 256 };
enum { LINE_FLOATS = 16, TASK_TILES = 4 };

/* A cache line's worth for the x axis, which also spares rays from stopping and starting. Fewer where the
   slab would be large beside the volume, or memory is short. */
static int32_t planes_per_slab(const rf_scene *scene, const int64_t size[3], int64_t plane_floats) {
    const int64_t by_bytes = SLAB_BYTES / (plane_floats * (int64_t)sizeof(float)) / 4 * 4;
    int64_t by_volume = size[0] / PLANES_PER_SLAB_PLANE;
    if (scene->ray_buffer_bytes)
        by_volume = rf_min(LINE_FLOATS, by_volume) / 2;
    return (int32_t)rf_min(rf_max(rf_max(by_bytes, by_volume), 1), rf_min(LINE_FLOATS, size[0]));
}

/* No span of this many whole rows, or of as many pixels from any start, needs more packets. */
static int64_t packets_for_rows(int64_t rows, int64_t columns) {
    return (rf_ceil_div(rows, 4) + 1) * rf_ceil_div(columns, 4) + 2;
}

/* Rays with fewer sums take the same memory in a larger batch. */
static int64_t rays_per_batch(const rf_scene *scene, int sums) {
    int64_t shape[3];
    rf_scene_shape(scene, shape);
    const int64_t wanted = scene->ray_buffer_bytes ? scene->ray_buffer_bytes / RAY_BYTES
                                                   : rf_size_product(shape, 3) / VOXELS_PER_RAY;
    const int64_t bytes = RAY_BYTES * rf_min(rf_max(LEAST_RAYS, wanted), MOST_RAYS);
    return bytes / ((RF_TRACK_FIELDS + sums) * (int64_t)sizeof(float));
}

void rf_sweep_lay_out_rays(rf_sweep *s, int sums, rf_arena *arena) {
    const rf_geometry *g = &s->scene->geometry;
    const int64_t images = g->views * s->trial_count;
    const int64_t rays = rays_per_batch(s->scene, sums);
    const rf_packet_grid whole = rf_packet_grid_of(0, g->rows, g->columns);
    const int64_t all_packets = rf_size_mul(images, rf_packet_count(&whole));
    s->image_tiles = rf_ceil_div(g->rows * g->columns, RF_TILE);
    s->most_spans = rf_min(images, MOST_SPANS);
    /* Batches of equal size, with a band of rows to spare. Fewer views may make larger ones, so the capacity
     * is for the largest that there can be. */
    const int64_t batches = rf_ceil_div(all_packets, rays / RF_PACKET);
    const int64_t spare = packets_for_rows(8 + rf_ceil_div(RF_TILE, g->columns), g->columns);
    const int64_t capacity = rf_min(all_packets, rays / RF_PACKET + spare);
    s->most_packets = rf_min(all_packets, rf_ceil_div(all_packets, batches) + spare);
    s->most_tiles = capacity * RF_PACKET / RF_TILE + s->most_spans;

    s->spans = rf_arena_take(arena, s->most_spans, sizeof *s->spans);
    const int64_t most_chunks = capacity / RF_CHUNK_PACKETS + s->most_spans;
    s->chunks = rf_arena_take(arena, most_chunks, sizeof *s->chunks);
    s->schedule.crossings = rf_arena_take(arena, most_chunks, sizeof(rf_chunk_crossing));
    s->schedule.order = rf_arena_take(arena, most_chunks, sizeof(int32_t));
    s->summaries = rf_arena_take(arena, capacity, sizeof *s->summaries);
    s->tracks = rf_arena_take(arena, capacity, sizeof *s->tracks);
    s->sums = rf_arena_take(arena, capacity * sums, sizeof *s->sums);
}

void rf_sweep_lay_out(rf_sweep *s, rf_arena *arena) {
    int64_t slab_floats = 0;
    for (int axis = 0; axis < 3; axis++) {
        int64_t size[3];
        (void)rf_slab_start(s->scene, axis, size);
        const int64_t plane = rf_slab_plane_floats(size[1] + 2L * RF_BORDER, size[2] + 2L * RF_BORDER);
        s->slab_planes[axis] = planes_per_slab(s->scene, size, plane);
        slab_floats = rf_max(slab_floats, s->slab_planes[axis] * plane);
    }
    s->slab_floats = rf_max(slab_floats, rf_pool_threads(s->pool) * rf_min(slab_floats, THREAD_FLOATS));
    s->slab_buffer = rf_arena_take(arena, s->slab_floats, sizeof(float));
    s->read_buffer = rf_arena_take(arena, s->scene->ray_buffer_bytes ? slab_floats / 2 : 0, sizeof(float));
    /* Rays with one sum come in larger batches. Whatever the caller lays out next must lie past both. */
    rf_arena other = *arena;
    rf_sweep_lay_out_rays(s, s->derivative ? 1 : RF_RAY_SUMS, &other);
    rf_sweep_lay_out_rays(s, s->derivative ? RF_RAY_SUMS : 1, arena);
    arena->used = rf_max(arena->used, other.used);
}

static int sum_count(const rf_sweep *s) {
    return s->derivative ? RF_RAY_SUMS : 1;
}

static rf_packet_grid packets_for_tiles(const rf_geometry *g, int64_t first_tile, int64_t tiles) {
    const int64_t first_row = first_tile * RF_TILE / g->columns;
    const int64_t end_row = rf_min(rf_ceil_div((first_tile + tiles) * RF_TILE, g->columns), g->rows);
    return rf_packet_grid_of(first_row, end_row - first_row, g->columns);
}

/* The most tiles of the next image, from the next tile on, that this many packets cover. */
static int64_t tiles_that_fit(const rf_sweep *s, int64_t packets) {
    const rf_geometry *g = &s->scene->geometry;
    const int64_t left = s->image_tiles - s->next_tile;
    const rf_packet_grid remaining = packets_for_tiles(g, s->next_tile, left);
    if (rf_packet_count(&remaining) <= packets)
        return left;
    const int64_t rows = (packets - 2) / rf_ceil_div(g->columns, 4) * 4;
    return rows < 4 ? 0 : rf_min((remaining.first_row + rows) * g->columns / RF_TILE - s->next_tile, left);
}

static void add_chunks(rf_sweep *s, const rf_image_span *span) {
    const int64_t packets = rf_packet_count(&span->packets);
    for (int64_t first = 0; first < packets; first += RF_CHUNK_PACKETS) {
        const int64_t at = span->first_packet + first;
        s->chunks[s->chunk_count++] = (rf_chunk){.frame = &span->frame,
                                                 .packets = &span->packets,
                                                 .first = (int32_t)first,
                                                 .count = (int32_t)rf_min(RF_CHUNK_PACKETS, packets - first),
                                                 .sum_count = sum_count(s),
                                                 .summaries = s->summaries + at,
                                                 .tracks = s->tracks + at,
                                                 .sums = s->sums + at * sum_count(s)};
    }
}

static void plan_batch(rf_sweep *s) {
    const rf_geometry *g = &s->scene->geometry;
    int64_t packets = 0;
    s->span_count = s->chunk_count = s->tile_count = 0;
    while (s->next_image < g->views * s->trial_count && s->span_count < s->most_spans) {
        const int64_t tiles = tiles_that_fit(s, s->most_packets - packets);
        if (tiles <= 0)
            break;
        rf_image_span *span = &s->spans[s->span_count++];
        *span = (rf_image_span){.packets = packets_for_tiles(g, s->next_tile, tiles),
                                .image = s->next_image,
                                .first_tile = s->next_tile,
                                .tiles = tiles,
                                .first_packet = packets,
                                .tiles_before = s->tile_count};
        rf_scene_frame(s->scene, span->image % g->views, &s->trials[span->image / g->views], &span->frame);
        add_chunks(s, span);
        packets += rf_packet_count(&span->packets);
        s->tile_count += tiles;
        s->next_tile += tiles;
        if (s->next_tile < s->image_tiles)
            break;
        s->next_image++;
        s->next_tile = 0;
    }
}

static void start_chunk(void *argument, int64_t index) {
    const rf_sweep *s = argument;
    rf_chunk_start(&s->chunks[index], s->scene->grid.shape);
}

/* Reads a slab's planes from a volume on disk. The array has the whole volume's shape. */
static rf_array read_planes(const rf_sweep *s, const rf_slab *slab) {
    const int64_t *n = s->scene->grid.shape;
    const int64_t slice = n[1] * n[2];
    const int64_t planes = slab->end_plane - slab->first_plane;
    rf_array box = rf_array_dense(s->read_buffer, RF_F32, 3, n);
    if (slab->axis == 2) {
        box.data = rf_store_read(s->scene->volume_on_disk, slab->first_plane * slice, planes * slice,
                                 s->read_buffer);
        return box;
    }
    const int64_t line = n[1 + slab->axis];
    /* Planes across x come from the transposed copy, which follows the volume. */
    const int64_t copy_start = slab->axis == 0 ? n[0] * slice : 0;
    const int64_t first = copy_start + slab->first_plane * line;
    for (int64_t z = 0; z < n[0]; z++)
        rf_store_read(s->scene->volume_on_disk, first + z * slice, planes * line,
                      s->read_buffer + z * planes * line);
    box.strides[0] = planes * line * (int64_t)sizeof(float);
    box.strides[2 - slab->axis] = line * (int64_t)sizeof(float);
    box.strides[1 + slab->axis] = sizeof(float);
    return box;
}

/* Across x, slabs end where the volume's cache lines do, so that each line is read once. */
static int64_t next_planes(const rf_sweep *s, const rf_slab *slab) {
    const int64_t planes = s->slab_planes[slab->axis];
    const int64_t address = (int64_t)((uintptr_t)s->scene->volume.data / sizeof(float));
    return slab->axis == 0 && planes < s->scene->grid.shape[2] ? planes - (address + slab->end_plane) % planes
                                                               : planes;
}

bool rf_sweep_start(rf_sweep *s) {
    plan_batch(s);
    rf_pool_run(s->pool, s->chunk_count, start_chunk, s);
    return s->span_count > 0;
}

/* Each task takes some chunks through one slab. It copies the voxels that they need into a slot of the
   buffer, which no other thread reads. */
typedef struct march {
    const rf_sweep *sweep;
    rf_slab slab;
    int32_t planes; /* of the whole volume */
    rf_array volume;
    int64_t tasks, slots, slot_floats;
    atomic_bool slot_is_taken[MOST_SLOTS];
} march;

static void march_part(const march *m, rf_range part, const rf_slab *slab) {
    const rf_sweep *s = m->sweep;
    const int32_t *order = s->schedule.order + part.first;
    for (int64_t i = 0; i < part.count; i++) {
        __builtin_prefetch(&s->chunks[order[rf_min(i + 2, part.count - 1)]]);
        if (!rf_slab_is_empty(slab, &s->schedule.crossings[order[i]].box))
            rf_chunk_march(&s->chunks[order[i]], &s->chunks[order[rf_min(i + 1, part.count - 1)]], slab,
                           m->planes);
    }
}

/* A part of the slab at a time, so that rays find it in the cache. No more tasks run at once than there are
   slots, and a thread that takes its own tasks keeps to one. */
static void march_chunks(void *argument, int64_t task) {
    march *m = argument;
    const rf_sweep *s = m->sweep;
    int64_t slot = task * m->slots / m->tasks;
    while (atomic_exchange(&m->slot_is_taken[slot], true))
        slot = (slot + 1) % m->slots;
    rf_slab slab = m->slab;
    const int64_t planes = slab.end_plane - slab.first_plane;
    const rf_part_size size = {.voxels = PART_VOXELS / planes, .max_floats = m->slot_floats / planes};
    const int64_t end = s->schedule.count * (task + 1) / m->tasks;
    for (rf_range part = {.first = s->schedule.count * task / m->tasks}; part.first < end;
         part.first += part.count) {
        part.count = rf_schedule_next(&s->schedule, rf_range_between(part.first, end), size, &slab);
        rf_slab_fill(&m->volume, s->scene->volume_on_disk ? slab.first_plane : slab.skipped[0],
                     s->slab_buffer + slot * m->slot_floats, &slab);
        march_part(m, part, &slab);
    }
    m->slot_is_taken[slot] = false;
}

/* The same through a slab that is filled already. */
static void march_chunks_in_layout(void *argument, int64_t task) {
    const march *m = argument;
    const int64_t count = m->sweep->schedule.count;
    const rf_slab slab = rf_layout_slab(m->sweep->scene, &m->slab);
    march_part(m, rf_range_between(count * task / m->tasks, count * (task + 1) / m->tasks), &slab);
}

static void cross_slab(rf_sweep *s, march *m, const int64_t size[3]) {
    const rf_slab *slab = &m->slab;
    rf_schedule_make(&s->schedule, s->pool, s->chunks, s->chunk_count, slab, size, m->planes);
    if (s->schedule.count == 0)
        return;
    const int64_t threads = rf_pool_threads(s->pool);
    if (s->scene->layouts) {
        rf_layout_make(s->pool, s->scene, slab->axis);
        m->tasks = threads > 1 ? TASKS_PER_THREAD * threads : 1;
        rf_pool_run(s->pool, m->tasks, march_chunks_in_layout, m);
        return;
    }
    m->volume = s->scene->volume_on_disk ? read_planes(s, slab) : s->scene->volume;
    const int64_t largest = s->schedule.largest_floats * (slab->end_plane - slab->first_plane);
    m->slots = rf_min(rf_min(threads, MOST_SLOTS), rf_max(s->slab_floats / largest, 1));
    m->slot_floats = s->slab_floats / m->slots / LINE_FLOATS * LINE_FLOATS;
    m->tasks = m->slots == threads && threads > 1 ? TASKS_PER_THREAD * threads : m->slots;
    rf_pool_run(s->pool, m->tasks, march_chunks, m);
}

bool rf_sweep_next(rf_sweep *s) {
    if (!rf_sweep_start(s))
        return false;
    for (int axis = 0; axis < 3; axis++) {
        int64_t size[3];
        march m = {.sweep = s,
                   .slab = rf_slab_start(s->scene, axis, size),
                   .planes = (int32_t)s->scene->grid.shape[2 - axis]};
        while (rf_slab_next(&m.slab, size, next_planes(s, &m.slab)))
            cross_slab(s, &m, size);
    }
    return true;
}

/* Copies the sums of `count` pixels of one row from their packets to the tile, from its place `at` on, or the
 * other way. */
RF_KERNEL void copy_row(const rf_sweep *s, rf_ray_tile *tile, int at, int32_t row, int32_t column, int count,
                        bool to_packets) {
    const rf_packet_grid *packets = &tile->span->packets;
    const int32_t bits = packets->width_bits;
    const int32_t down = row - packets->first_row;
    const int32_t sums = sum_count(s);
    const int32_t packet_row = down >> (4 - bits);
    const int32_t top = packet_row - packet_row % RF_STRIP_PACKETS;
    const int64_t first_packet =
        tile->span->first_packet + (int64_t)top * packets->packet_columns + (packet_row - top);
    const int32_t height = rf_strip_height(packets, top);
    const int32_t first_lane = (down << bits) % RF_PACKET;
    for (int i = 0; i < count; i++) {
        tile->column[at + i] = (float)(column + i);
        tile->row[at + i] = (float)row;
    }
    for (int i = 0; i < count;) {
        const int32_t c = column + i;
        const int32_t lane = first_lane + (c & ((1 << bits) - 1));
        float *in_packet = s->sums[(first_packet + (int64_t)(c >> bits) * height) * sums] + lane;
        const bool whole_quad = c % 4 == 0 && i + 4 <= count;
        for (long n = 0; n < sums; n++) {
            float *to = to_packets ? in_packet + n * RF_PACKET : tile->sum[n] + at + i;
            const float *from = to_packets ? tile->sum[n] + at + i : in_packet + n * RF_PACKET;
            if (whole_quad)
                memcpy(to, from, sizeof(float[4]));
            else
                *to = *from;
        }
        i += whole_quad ? 4 : 1;
    }
}

RF_KERNEL void copy_tile(const rf_sweep *s, rf_ray_tile *tile, bool to_packets) {
    const int64_t columns = s->scene->geometry.columns;
    const int64_t first = tile->tile * RF_TILE;
    int32_t row = (int32_t)(first / columns), column = (int32_t)(first % columns);
    for (int at = 0; at < tile->count; row++) {
        const int count = (int)rf_min(tile->count - at, columns - column);
        copy_row(s, tile, at, row, column, count, to_packets);
        at += count;
        column = 0;
    }
}

void rf_sweep_store_tile(const rf_sweep *sweep, rf_ray_tile *tile) {
    copy_tile(sweep, tile, true);
}

static void gather_tile(const rf_sweep *s, rf_ray_tile *tile) {
    const rf_geometry *g = &s->scene->geometry;
    const int64_t first = tile->tile * RF_TILE;
    const int64_t pixels = g->rows * g->columns;
    tile->first = tile->span->image * pixels + first;
    tile->count = rf_tile_length(first, pixels);
    copy_tile(s, tile, false);
    for (int i = tile->count; i < RF_TILE; i++) {
        tile->column[i] = tile->row[i] = 0;
        for (int n = 0; n < RF_RAY_SUMS; n++)
            tile->sum[n][i] = 0;
    }
}

typedef struct delivery {
    const rf_sweep *sweep;
    rf_tile_consumer *consume;
    void *argument;
} delivery;

static void deliver_tiles(void *argument, int64_t task) {
    const delivery *d = argument;
    const rf_sweep *s = d->sweep;
    const int64_t first = task * TASK_TILES;
    const int64_t end = rf_min(first + TASK_TILES, s->tile_count);
    /* A binary search for the span of the first tile. */
    int64_t span = 0;
    for (int64_t step = MOST_SPANS / 2; step > 0; step /= 2)
        if (span + step < s->span_count && s->spans[span + step].tiles_before <= first)
            span += step;
    rf_ray_tile tile;
    for (int64_t i = first; i < end; i++) {
        if (i == s->spans[span].tiles_before + s->spans[span].tiles)
            span++;
        tile.span = &s->spans[span];
        tile.tile = tile.span->first_tile + (i - tile.span->tiles_before);
        gather_tile(s, &tile);
        d->consume(d->argument, &tile);
    }
}

void rf_sweep_deliver(const rf_sweep *sweep, rf_tile_consumer *consume, void *argument) {
    delivery d = {.sweep = sweep, .consume = consume, .argument = argument};
    rf_pool_run(sweep->pool, rf_ceil_div(sweep->tile_count, TASK_TILES), deliver_tiles, &d);
}
