/* The adjoint: the sweep's rays add fixed-point numbers to a slab, which is then added to the volume's sums.
   Each task has a few planes of the slab to itself. As in a slab of voxels, each sum lies beside the one at
   the next v, so a sample is one load, one addition and one store. */
#include "backend/cpu/drivers.h"
#include "backend/cpu/sweep.h"

enum { TASK_PLANES = 8, SLAB_BYTES = 16 << 20 };

typedef int32_t quad __attribute__((vector_size(16)));
typedef int64_t wide_quad __attribute__((vector_size(32)));

typedef struct job {
    const rf_adjoint_call *call;
    rf_sweep sweep;
    int64_t *buffer, buffer_sums;
    /* The slab under way. Sizes and strides are the volume's, along k, u and v. */
    rf_slab slab;
    int64_t size[3], stride[3], crossing;
    int32_t task_planes, planes; /* the last are the whole volume's */
} job;

static int64_t plane_sums(const int64_t size[3]) {
    return rf_slab_plane_floats(size[1] + 2L * RF_BORDER, size[2] + 2L * RF_BORDER);
}

/* The slab may take as much memory as a volume of floats, if that is more than the cache holds. */
static void lay_out(job *j, rf_arena *arena) {
    int64_t shape[3];
    rf_scene_shape(j->sweep.scene, shape);
    rf_sweep_lay_out_rays(&j->sweep, 1, arena);
    const int64_t most = rf_max(SLAB_BYTES / sizeof(int64_t), rf_size_product(shape, 3) / 2);
    for (int axis = 0; axis < 3; axis++) {
        int64_t size[3];
        rf_axis_sizes(shape, axis, size);
        j->buffer_sums =
            rf_max(j->buffer_sums, rf_min(rf_max(most / plane_sums(size), 1), size[0]) * plane_sums(size));
    }
    j->buffer = rf_arena_take(arena, j->buffer_sums, sizeof(int64_t));
}

int64_t rf_cpu_adjoint_bytes(const rf_scene *scene) {
    job j = {.sweep = {.scene = scene, .trial_count = 1}};
    rf_arena arena = {0};
    lay_out(&j, &arena);
    return arena.used;
}

static void give_seeds(void *argument, rf_ray_tile *tile) {
    const job *j = argument;
    RF_ALIGNED double seeds[RF_TILE];
    rf_tile_load(&j->call->images, tile->first, tile->count, seeds);
    for (int i = 0; i < tile->count; i += RF_D_LANES) {
        const rf_ray ray = rf_ray_at(tile, i, 0, NULL);
        vd_store_floats(tile->sum[0] + i, rf_ray_seed(&ray, vd_load(seeds + i), j->call->scale));
    }
    rf_sweep_give(&j->sweep, tile);
}

/* One register of rays. All that a ray adds comes before the next ray's, which keeps a load far from the
   store that it overlaps. */
RF_KERNEL void spread_run(const job *j, int64_t *sums, const vf *track, vf seed, int32_t plane, int32_t count,
                          bool cut) {
    _Alignas(64) int32_t offsets[TASK_PLANES][RF_F_LANES], shares[TASK_PLANES][4 * RF_F_LANES];
    const rf_slab *slab = &j->slab;
    const int64_t plane_pitch = slab->plane_pitch;
    vf k = vf_set(rf_plane_coordinate(plane, j->planes));
    for (int32_t n = 0; n < count; n++, k += 1.0F) {
        const vf u = rf_joseph_position(track[RF_TRACK_U0], track[RF_TRACK_DU], k, vf_set(slab->box.low[0]),
                                        vf_set(slab->box.high[0]));
        const vf v = rf_joseph_position(track[RF_TRACK_V0], track[RF_TRACK_DV], k, vf_set(slab->box.low[1]),
                                        vf_set(slab->box.high[1]));
        const vi column = vf_truncate(u) - slab->corner[0];
        vi_store(offsets[n], (vf_truncate(v) - slab->corner[1]) * slab->row_pitch + (column + column));
        vi share[4];
        rf_joseph_spread(seed, vf_fraction(u), vf_fraction(v), k, track, cut, share);
        vi_store_quads(shares[n], share);
    }
    for (long lane = 0; lane < RF_F_LANES; lane++) {
        RF_UNROLL
        for (int32_t n = 0; n < TASK_PLANES; n++) {
            if (n >= count)
                break;
            int64_t *to = sums + n * plane_pitch + offsets[n][lane];
            quad share;
            wide_quad sum;
            memcpy(&share, shares[n] + lane % 4 * RF_F_LANES + lane / 4 * 4, sizeof share);
            memcpy(&sum, to, sizeof sum);
            sum += (wide_quad){share[0], share[1], share[2], share[3]};
            memcpy(to, &sum, sizeof sum);
        }
    }
}

static void spread_chunk(const job *j, const rf_chunk *chunk, int64_t *sums, int32_t first_plane,
                         int32_t end_plane) {
    for (int32_t p = 0; p < chunk->count; p++) {
        const rf_packet_summary summary = chunk->summaries[p];
        const int32_t first = (int32_t)rf_max(summary.first_plane, first_plane),
                      count = (int32_t)rf_min(summary.end_plane, end_plane) - first;
        int64_t *at = sums + (count > 0 ? first - first_plane : 0) * j->slab.plane_pitch;
        for (int i = 0; summary.axes >> j->slab.axis & 1 && count > 0 && i < RF_PACKET; i += RF_F_LANES) {
            vf track[RF_TRACK_FIELDS];
            for (int n = 0; n < RF_TRACK_FIELDS; n++)
                track[n] = vf_load(chunk->tracks[p][n] + i);
            const vf seed = vf_select(vf_eq(track[RF_TRACK_AXIS], vf_set((float)j->slab.axis)),
                                      vf_load(chunk->sums[p] + i), vf_set(0));
            if (count == TASK_PLANES && !summary.cut)
                spread_run(j, at, track, seed, first, TASK_PLANES, false);
            else
                spread_run(j, at, track, seed, first, count, true);
        }
    }
}

/* Row r of the slab holds sums for the volume's rows r and r + 1. The row after the last is there, and empty.
 */
static void add_to_volume(const job *j, const int64_t *sums, int32_t first_plane, int32_t planes) {
    const rf_slab *slab = &j->slab;
    const int64_t u0 = slab->corner[0] - RF_BORDER, v0 = slab->corner[1] - RF_BORDER - slab->skipped[1];
    const int64_t first = rf_max(-u0, 0), count = rf_min(slab->columns, j->size[1] - u0) - first,
                  step = j->stride[1];
    const int64_t pitch = slab->plane_pitch, per_plane = j->stride[0];
    for (int64_t row = rf_max(-v0, 0); row < rf_min(slab->rows + 1, j->size[2] - v0); row++) {
        const int64_t *restrict from = sums + row * slab->row_pitch + 2 * first;
        const int64_t *restrict above =
            row ? from - slab->row_pitch : sums + slab->rows * (int64_t)slab->row_pitch;
        int64_t *restrict to = j->call->sums + (first_plane - slab->skipped[0]) * per_plane +
                               (u0 + first) * step + (v0 + row) * j->stride[2];
        for (int64_t n = 0; step == 1 && n < planes; n++)
            for (int64_t i = 0; i < count; i++)
                to[n * per_plane + i] += from[n * pitch + 2 * i] + above[n * pitch + 2 * i + 1];
        /* Across x, it is the planes that are neighbours in memory. */
        for (int64_t i = 0; step != 1 && i < count; i++) {
            __builtin_prefetch(to + rf_min(i + 12, count - 1) * step, 1);
            for (int64_t n = 0; n < planes; n++)
                to[n * per_plane + i * step] += from[n * pitch + 2 * i] + above[n * pitch + 2 * i + 1];
        }
    }
}

static void spread_planes(void *argument, int64_t task) {
    const job *j = argument;
    const int32_t first = j->slab.first_plane + (int32_t)task * j->task_planes;
    const int32_t planes = (int32_t)rf_min(j->task_planes, j->slab.end_plane - first);
    int64_t *sums = j->buffer + task * j->task_planes * j->slab.plane_pitch;
    memset(sums, 0, (size_t)(planes * j->slab.plane_pitch) * sizeof *sums);
    for (int64_t i = 0; i < j->crossing; i++)
        spread_chunk(j, &j->sweep.chunks[j->sweep.schedule.order[i]], sums, first, first + planes);
    add_to_volume(j, sums, first, planes);
}

static void spread_along(job *j, int axis, int threads) {
    const int64_t *shape = j->sweep.scene->grid.shape;
    j->slab = rf_slab_start(j->sweep.scene, axis, j->size);
    j->planes = (int32_t)shape[2 - axis];
    rf_axis_sizes((const int64_t[]){shape[1] * shape[2], shape[2], 1}, axis, j->stride);
    const int64_t room = j->buffer_sums / plane_sums(j->size);
    j->task_planes = (int32_t)rf_min(rf_max(room / threads, rf_min(room, 2)), TASK_PLANES);
    const int64_t planes = rf_min(room / j->task_planes, threads) * j->task_planes;
    rf_slab *slab = &j->slab;
    while (rf_slab_next(slab, j->size, planes)) {
        rf_schedule_make(&j->sweep.schedule, j->sweep.pool, j->sweep.chunks, j->sweep.chunk_count, slab,
                         j->size, j->planes);
        j->crossing = rf_schedule_take(&j->sweep.schedule, INT64_MAX, slab).count;
        if (j->crossing == 0)
            continue;
        rf_slab_cover_box(slab);
        slab->plane_pitch = rf_slab_plane_floats(slab->columns, slab->rows + 1);
        rf_pool_run(j->sweep.pool, rf_ceil_div(slab->end_plane - slab->first_plane, j->task_planes),
                    spread_planes, j);
    }
}

void rf_cpu_adjoint(const rf_context *context, void *work, const rf_adjoint_call *call) {
    job j = {call, {.pool = context->pool, .scene = call->scene, .trials = &call->trial, .trial_count = 1}};
    lay_out(&j, &(rf_arena){work, 0});
    while (rf_sweep_start(&j.sweep)) {
        rf_sweep_deliver(&j.sweep, give_seeds, &j);
        for (int axis = 0; axis < 3; axis++)
            spread_along(&j, axis, context->threads);
    }
}
