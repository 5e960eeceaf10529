/* The adjoint of the CPU projector: the sweep's rays add fixed-point numbers to a slab, which is then added
   to the volume's sums. Each task has a few planes of the slab to itself. As in a slab of voxels, each sum
   lies beside the one at the next v, so a sample is one load, one addition and one store. */
#include "backend/cpu/drivers.h"
#include "backend/cpu/sweep.h"

/* The most planes of a task, and the size up to which a slab is always allowed. Neither can change a result.
 */
enum { TASK_PLANES = 8, SLAB_BYTES = 16 << 20 };
/* In columns: how far ahead the volume's sums are prefetched, where they are not contiguous. */
enum { PREFETCH_COLUMNS = 12 };

typedef int32_t quad __attribute__((vector_size(16)));
typedef int64_t wide_quad __attribute__((vector_size(32)));

typedef struct adjoint {
    const rf_adjoint_call *call;
    rf_sweep sweep;
    int64_t *buffer; /* for the sums of a slab */
    int64_t buffer_sums;
    /* The slab under way. Sizes and strides are the volume's, along k, u and v. */
    rf_slab slab;
    int64_t size[3], stride[3];
    int32_t task_planes;
    int32_t planes; /* of the whole volume */
} adjoint;

static int64_t sums_per_plane(const int64_t size[3]) {
    return rf_slab_plane_floats(size[1] + 2L * RF_BORDER, size[2] + 2L * RF_BORDER);
}

/* The slab may take as much memory as a volume of floats, if that is more than the cache holds. */
static void lay_out(adjoint *state, rf_arena *arena) {
    int64_t shape[3];
    rf_scene_shape(state->sweep.scene, shape);
    rf_sweep_lay_out_rays(&state->sweep, 1, arena);
    const int64_t most = rf_max(SLAB_BYTES / sizeof(int64_t), rf_size_product(shape, 3) / 2);
    for (int axis = 0; axis < 3; axis++) {
        int64_t size[3];
        rf_axis_sizes(shape, axis, size);
        state->buffer_sums =
            rf_max(state->buffer_sums,
                   rf_min(rf_max(most / sums_per_plane(size), 1), size[0]) * sums_per_plane(size));
    }
    state->buffer = rf_arena_take(arena, state->buffer_sums, sizeof(int64_t));
}

int64_t rf_cpu_adjoint_bytes(const rf_scene *scene, int trial_count) {
    adjoint state = {.sweep = {.scene = scene, .trial_count = trial_count}};
    rf_arena arena = {0};
    lay_out(&state, &arena);
    return arena.used;
}

static void load_seeds(void *argument, rf_ray_tile *tile) {
    const adjoint *state = argument;
    RF_ALIGNED double seeds[RF_TILE];
    rf_tile_load(&state->call->images, tile->first, tile->count, seeds);
    for (int i = 0; i < tile->count; i += RF_D_LANES) {
        const rf_ray ray = rf_ray_at(tile, i, 0, NULL);
        vd_store_floats(tile->sum[0] + i, rf_ray_seed(&ray, vd_load(seeds + i), state->call->scale));
    }
    rf_sweep_store_tile(&state->sweep, tile);
}

/* One register of rays. All that a ray adds comes before the next ray's, which keeps a load far from the
   store that it overlaps. */
RF_KERNEL void scatter_run(const adjoint *state, int64_t *sums, const vf *track, vf seed, int32_t plane,
                           int32_t count, bool cut) {
    _Alignas(64) int32_t offsets[TASK_PLANES][RF_F_LANES], increments[TASK_PLANES][4 * RF_F_LANES];
    const rf_slab *slab = &state->slab;
    const int64_t plane_pitch = slab->plane_pitch;
    vf k = vf_set(rf_plane_coordinate(plane, state->planes));
    for (int32_t n = 0; n < count; n++, k += 1.0F) {
        const vf u = rf_joseph_position(track[RF_TRACK_U0], track[RF_TRACK_DU], k, vf_set(slab->box.low[0]),
                                        vf_set(slab->box.high[0]));
        const vf v = rf_joseph_position(track[RF_TRACK_V0], track[RF_TRACK_DV], k, vf_set(slab->box.low[1]),
                                        vf_set(slab->box.high[1]));
        const vi column = vf_truncate(u) - slab->corner[0];
        vi_store(offsets[n], (vf_truncate(v) - slab->corner[1]) * slab->row_pitch + (column + column));
        vi increment[4];
        rf_joseph_scatter(seed, vf_fraction(u), vf_fraction(v), k, track, cut, increment);
        vi_store_quads(increments[n], increment);
    }
    for (long lane = 0; lane < RF_F_LANES; lane++) {
        RF_UNROLL
        for (int32_t n = 0; n < TASK_PLANES; n++) {
            if (n >= count)
                break;
            int64_t *to = sums + n * plane_pitch + offsets[n][lane];
            quad increment;
            wide_quad sum;
            memcpy(&increment, increments[n] + lane % 4 * RF_F_LANES + lane / 4 * 4, sizeof increment);
            memcpy(&sum, to, sizeof sum);
            sum += (wide_quad){increment[0], increment[1], increment[2], increment[3]};
            memcpy(to, &sum, sizeof sum);
        }
    }
}

static void scatter_chunk(const adjoint *state, const rf_chunk *chunk, int64_t *sums, int32_t first_plane,
                          int32_t end_plane) {
    for (int32_t p = 0; p < chunk->count; p++) {
        const rf_packet_summary summary = chunk->summaries[p];
        const int32_t first = (int32_t)rf_max(summary.first_plane, first_plane);
        const int32_t count = (int32_t)rf_min(summary.end_plane, end_plane) - first;
        if (count <= 0 || !(summary.axes >> state->slab.axis & 1))
            continue;
        int64_t *at = sums + (first - first_plane) * state->slab.plane_pitch;
        for (int i = 0; i < RF_PACKET; i += RF_F_LANES) {
            vf track[RF_TRACK_FIELDS];
            for (int n = 0; n < RF_TRACK_FIELDS; n++)
                track[n] = vf_load(chunk->tracks[p][n] + i);
            const vf seed = vf_select(vf_eq(track[RF_TRACK_AXIS], vf_set((float)state->slab.axis)),
                                      vf_load(chunk->sums[p] + i), vf_set(0));
            if (count == TASK_PLANES && !summary.cut)
                scatter_run(state, at, track, seed, first, TASK_PLANES, false);
            else
                scatter_run(state, at, track, seed, first, count, true);
        }
    }
}

/* Row r of the slab holds sums for the volume's rows r and r + 1. The row after the last is there, and empty.
 */
static void add_to_volume(const adjoint *state, const int64_t *sums, int32_t first_plane, int32_t planes) {
    const rf_slab *slab = &state->slab;
    const int64_t u0 = slab->corner[0] - RF_BORDER;
    const int64_t v0 = slab->corner[1] - RF_BORDER - slab->skipped[1];
    const int64_t first = rf_max(-u0, 0);
    const int64_t count = rf_min(slab->columns, state->size[1] - u0) - first;
    const int64_t step = state->stride[1];
    const int64_t pitch = slab->plane_pitch;
    const int64_t per_plane = state->stride[0];
    for (int64_t row = rf_max(-v0, 0); row < rf_min(slab->rows + 1, state->size[2] - v0); row++) {
        const int64_t *restrict from = sums + row * slab->row_pitch + 2 * first;
        const int64_t *restrict above =
            row ? from - slab->row_pitch : sums + slab->rows * (int64_t)slab->row_pitch;
        int64_t *restrict to = state->call->sums + (first_plane - slab->skipped[0]) * per_plane +
                               (u0 + first) * step + (v0 + row) * state->stride[2];
        for (int64_t n = 0; step == 1 && n < planes; n++)
            for (int64_t i = 0; i < count; i++)
                to[n * per_plane + i] += from[n * pitch + 2 * i] + above[n * pitch + 2 * i + 1];
        /* Across x, it is the planes that are neighbours in memory. */
        for (int64_t i = 0; step != 1 && i < count; i++) {
            __builtin_prefetch(to + rf_min(i + PREFETCH_COLUMNS, count - 1) * step, 1);
            for (int64_t n = 0; n < planes; n++)
                to[n * per_plane + i * step] += from[n * pitch + 2 * i] + above[n * pitch + 2 * i + 1];
        }
    }
}

static void scatter_planes(void *argument, int64_t task) {
    const adjoint *state = argument;
    const int32_t first = state->slab.first_plane + (int32_t)task * state->task_planes;
    const int32_t planes = (int32_t)rf_min(state->task_planes, state->slab.end_plane - first);
    int64_t *sums = state->buffer + task * state->task_planes * state->slab.plane_pitch;
    memset(sums, 0, (size_t)(planes * state->slab.plane_pitch) * sizeof *sums);
    for (int64_t i = 0; i < state->sweep.schedule.count; i++)
        scatter_chunk(state, &state->sweep.chunks[state->sweep.schedule.order[i]], sums, first,
                      first + planes);
    add_to_volume(state, sums, first, planes);
}

static void scatter_along(adjoint *state, int axis, int threads) {
    const int64_t *shape = state->sweep.scene->grid.shape;
    state->slab = rf_slab_start(state->sweep.scene, axis, state->size);
    state->planes = (int32_t)shape[2 - axis];
    rf_axis_sizes((const int64_t[]){shape[1] * shape[2], shape[2], 1}, axis, state->stride);
    const int64_t buffer_planes = state->buffer_sums / sums_per_plane(state->size);
    state->task_planes =
        (int32_t)rf_min(rf_max(buffer_planes / threads, rf_min(buffer_planes, 2)), TASK_PLANES);
    const int64_t planes = rf_min(buffer_planes / state->task_planes, threads) * state->task_planes;
    rf_slab *slab = &state->slab;
    while (rf_slab_next(slab, state->size, planes)) {
        rf_schedule_make(&state->sweep.schedule, state->sweep.pool, state->sweep.chunks,
                         state->sweep.chunk_count, slab, state->size, state->planes);
        const rf_range crossing = {.count = state->sweep.schedule.count};
        if (crossing.count == 0)
            continue;
        const rf_part_size all = {.voxels = INT64_MAX, .max_floats = INT64_MAX};
        (void)rf_schedule_next(&state->sweep.schedule, crossing, all, slab);
        rf_slab_fit_box(slab);
        slab->plane_pitch = rf_slab_plane_floats(slab->columns, slab->rows + 1);
        rf_pool_run(state->sweep.pool, rf_ceil_div(slab->end_plane - slab->first_plane, state->task_planes),
                    scatter_planes, state);
    }
}

void rf_cpu_adjoint(const rf_context *context, void *work, const rf_adjoint_call *call) {
    adjoint state = {.call = call,
                     .sweep = {.pool = context->pool,
                               .scene = call->scene,
                               .trials = call->batch.trials,
                               .trial_count = call->batch.count}};
    lay_out(&state, &(rf_arena){.base = work});
    while (rf_sweep_start(&state.sweep)) {
        rf_sweep_deliver(&state.sweep, load_seeds, &state);
        for (int axis = 0; axis < 3; axis++)
            scatter_along(&state, axis, context->threads);
    }
}
