/* The loss, gradient and information of several poses, from one sweep. The tree runs over the tiles of each
   image, and then over the images of each pose. */
#include "backend/cpu/drivers.h"
#include "backend/cpu/sweep.h"

typedef double terms[RF_POSE_TERMS];

typedef struct job {
    const rf_pose_call *call;
    rf_sweep sweep;
    terms *by_tile, *by_view;
    int64_t first_image; /* whose tiles start by_tile */
} job;

static void lay_out(job *j, rf_arena *arena) {
    rf_sweep_lay_out(&j->sweep, arena);
    /* A batch's tiles, after those that earlier batches made of its first image. */
    j->by_tile = rf_arena_take(arena, j->sweep.most_tiles + j->sweep.image_tiles, sizeof(terms));
    j->by_view = rf_arena_take(arena, j->sweep.scene->geometry.views, sizeof(terms));
}

int64_t rf_cpu_work_bytes(const rf_scene *scene, int trial_count) {
    job j = {.sweep = {.scene = scene, .trial_count = trial_count}};
    rf_arena arena = {0};
    lay_out(&j, &arena);
    return arena.used;
}

static void sum_tile(void *argument, rf_ray_tile *tile) {
    enum { QUARTER = RF_TILE / 4, GROUPS = QUARTER / RF_D_LANES };
    const job *j = argument;
    rf_pixel_tile pixels;
    rf_pixel_tile_start(&pixels, j->call->observed);
    rf_pixel_tile_load(&pixels, j->call->observed, tile->first, tile->count);

    rf_pose_factors factors[4 * GROUPS];
    for (int i = 0; i < RF_TILE; i += RF_D_LANES) {
        vd sum[RF_RAY_SUMS];
        const rf_ray ray = rf_ray_at(tile, i, RF_RAY_SUMS, sum);
        factors[i / RF_D_LANES] =
            rf_pose_factors_of(&tile->span->frame, &ray, sum, j->call->model, rf_pixel_at(&pixels, i));
    }

    /* The tree's first two folds happen in registers, which keeps what is left in the nearest cache. */
    RF_ALIGNED double folded[RF_POSE_TERMS][QUARTER];
    for (long group = 0; group < GROUPS; group++) {
        vd quarter[4][RF_POSE_TERMS];
        RF_UNROLL
        for (long q = 0; q < 4; q++)
            rf_pose_terms(&factors[q * GROUPS + group], quarter[q]);
        RF_UNROLL
        for (int n = 0; n < RF_POSE_TERMS; n++)
            vd_store(folded[n] + group * RF_D_LANES,
                     (quarter[0][n] + quarter[2][n]) + (quarter[1][n] + quarter[3][n]));
    }
    double *out = j->by_tile[(tile->span->image - j->first_image) * j->sweep.image_tiles + tile->tile];
    for (int n = 0; n < RF_POSE_TERMS; n++)
        out[n] = rf_tree_fold(folded[n], QUARTER);
}

static void sum_rows(terms *rows, int64_t count, double *sums) {
    for (int n = 0; n < RF_POSE_TERMS; n++) {
        const double sum = rf_tree_sum((double *)rows + n, count, RF_POSE_TERMS);
        sums[n] = sum == sum ? sum : NAN;
    }
}

void rf_cpu_pose_pass(const rf_context *context, void *work, const rf_pose_call *call) {
    job j = {.call = call,
             .sweep = {.pool = context->pool,
                       .scene = call->scene,
                       .trials = call->trials,
                       .trial_count = call->trial_count,
                       .derivative = true}};
    lay_out(&j, &(rf_arena){work, 0});
    const int64_t views = call->scene->geometry.views, tiles = j.sweep.image_tiles;
    while (rf_sweep_next(&j.sweep)) {
        rf_sweep_deliver(&j.sweep, sum_tile, &j);
        terms *unsummed = j.by_tile;
        for (; j.first_image < j.sweep.next_image; j.first_image++, unsummed += tiles) {
            sum_rows(unsummed, tiles,
                     call->by_view ? call->sums[j.first_image] : j.by_view[j.first_image % views]);
            if (!call->by_view && j.first_image % views == views - 1)
                sum_rows(j.by_view, views, call->sums[j.first_image / views]);
        }
        memmove(j.by_tile, unsummed, (size_t)j.sweep.next_tile * sizeof(terms));
    }
}
