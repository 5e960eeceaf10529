/* The CPU driver of the fused pose pass: the loss, gradient and information of several poses, from one sweep
   over the volume. The summation tree runs over the tiles of each image, and then over each pose's images. */
#include "backend/cpu/drivers.h"
#include "backend/cpu/sweep.h"

typedef double term_row[RF_POSE_TERMS];

typedef struct pose_job {
    const rf_pose_call *call;
    rf_sweep sweep;
    term_row *by_tile, *by_view;
    int64_t first_image; /* whose tiles start by_tile */
} pose_job;

static void lay_out(pose_job *job, rf_arena *arena) {
    rf_sweep_lay_out(&job->sweep, arena);
    /* A batch's tiles, after those that earlier batches made of its first image. */
    job->by_tile = rf_arena_take(arena, job->sweep.most_tiles + job->sweep.image_tiles, sizeof(term_row));
    job->by_view = rf_arena_take(arena, job->sweep.scene->geometry.views, sizeof(term_row));
}

int64_t rf_cpu_work_bytes(const rf_context *context, const rf_scene *scene, int trial_count) {
    pose_job job = {.sweep = {.pool = context->pool, .scene = scene, .trial_count = trial_count}};
    rf_arena arena = {0};
    lay_out(&job, &arena);
    return arena.used;
}

static void sum_tile(void *argument, rf_ray_tile *tile) {
    enum { QUARTER = RF_TILE / 4, QUARTER_VECTORS = QUARTER / RF_D_LANES };
    const pose_job *job = argument;
    rf_pixel_tile pixels;
    rf_pixel_tile_start(&pixels, job->call->observed);
    rf_pixel_tile_load(&pixels, job->call->observed,
                       tile->first % rf_geometry_pixels(&job->call->scene->geometry), tile->count);

    rf_pose_factors factors[4 * QUARTER_VECTORS];
    for (int i = 0; i < RF_TILE; i += RF_D_LANES) {
        vd ray_sums[RF_RAY_SUMS];
        const rf_ray ray = rf_ray_at(tile, i, RF_RAY_SUMS, ray_sums);
        factors[i / RF_D_LANES] = rf_pose_factors_of(&tile->span->frame, &ray, ray_sums, job->call->settings,
                                                     rf_pixel_at(&pixels, i));
    }

    /* The tree's first two folds happen in registers, which keeps what is left in the level 1 cache. */
    RF_ALIGNED double folded[RF_POSE_TERMS][QUARTER];
    for (long vector = 0; vector < QUARTER_VECTORS; vector++) {
        vd quarter[4][RF_POSE_TERMS];
        RF_UNROLL
        for (long q = 0; q < 4; q++)
            rf_pose_terms(&factors[q * QUARTER_VECTORS + vector], quarter[q]);
        RF_UNROLL
        for (int n = 0; n < RF_POSE_TERMS; n++)
            vd_store(folded[n] + vector * RF_D_LANES,
                     (quarter[0][n] + quarter[2][n]) + (quarter[1][n] + quarter[3][n]));
    }
    double *sums = job->by_tile[(tile->span->image - job->first_image) * job->sweep.image_tiles + tile->tile];
    for (int n = 0; n < RF_POSE_TERMS; n++)
        sums[n] = rf_tree_fold(folded[n], QUARTER);
}

/* Overwrites the rows. A sum that is NaN gets the bits of NAN, which are the same on every machine. */
static void sum_rows(term_row *rows, int64_t count, double *sums) {
    for (int n = 0; n < RF_POSE_TERMS; n++) {
        const double sum = rf_tree_sum((double *)rows + n, count, RF_POSE_TERMS);
        sums[n] = isnan(sum) ? NAN : sum;
    }
}

static void sum_image(const pose_job *job, int64_t image, term_row *tiles) {
    const rf_pose_call *call = job->call;
    if (call->by_view) {
        sum_rows(tiles, job->sweep.image_tiles, call->sums[image]);
        return;
    }
    const int64_t views = call->scene->geometry.views;
    const int64_t view = image % views;
    sum_rows(tiles, job->sweep.image_tiles, job->by_view[view]);
    if (view == views - 1)
        sum_rows(job->by_view, views, call->sums[image / views]);
}

void rf_cpu_pose_pass(const rf_context *context, void *work, const rf_pose_call *call) {
    pose_job job = {.call = call,
                    .sweep = {.pool = context->pool,
                              .scene = call->scene,
                              .trials = call->trials,
                              .trial_count = call->trial_count,
                              .derivative = true}};
    lay_out(&job, &(rf_arena){.base = work});
    while (rf_sweep_next(&job.sweep)) {
        rf_sweep_deliver(&job.sweep, sum_tile, &job);
        term_row *unsummed = job.by_tile;
        for (; job.first_image < job.sweep.next_image; job.first_image++) {
            sum_image(&job, job.first_image, unsummed);
            unsummed += job.sweep.image_tiles;
        }
        /* The batch may have ended within an image. */
        memmove(job.by_tile, unsummed, (size_t)job.sweep.next_tile * sizeof(term_row));
    }
}
