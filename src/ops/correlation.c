/* Two passes give each image's means and then its centred sums, and further passes write the seeds. */
#include "ops/correlation.h"

#include "backend/memory.h"
#include "base/alloc.h"
#include "base/error.h"
#include "objectives/correlation.h"

#include <stdlib.h>

/* An image is constant if centring it again leaves less than this fraction of its sum of squares, which then
   is only the rounding error of its mean. */
static const double CONSTANT_IMAGE = 1e-6;

typedef struct correlator {
    const rf_context *context;
    rf_correlation_arguments arguments;
    int64_t images;
    /* On the host, one for each image. */
    double (*sums)[RF_CORRELATION_TERMS];
    rf_image_statistics *statistics;
    double *losses, *part_work;
    rf_part_losses parts;
    /* In the back end's memory. */
    rf_image_statistics *backend_statistics;
    double *work;
} correlator;

static void lay_out(correlator *c, rf_arena *host, rf_arena *arena) {
    rf_correlation_arguments *a = &c->arguments;
    const int64_t shape[3] = {c->images, a->rows, a->columns};
    const int64_t pixels = rf_size_product(shape, 3);
    c->sums = rf_arena_take(host, c->images, sizeof *c->sums);
    c->statistics = rf_arena_take(host, c->images, sizeof *c->statistics);
    c->losses = rf_arena_take(host, c->images, sizeof *c->losses);
    c->part_work = rf_arena_take(host, c->parts.losses ? c->images : 0, sizeof *c->part_work);
    c->backend_statistics = rf_arena_take(arena, c->images, sizeof *c->statistics);
    c->work = rf_arena_take(arena, rf_map_doubles(shape, RF_CORRELATION_TERMS), sizeof(double));
    double *seed_sums = rf_arena_take(arena, rf_array_given(&a->seed) ? pixels : 0, sizeof(double));
    a->statistics = c->backend_statistics;
    a->seed_sums = rf_array_dense(seed_sums, RF_F64, 1, &pixels);
}

static void run_kernel(const correlator *c, rf_map map) {
    const rf_correlation_arguments *a = &c->arguments;
    rf_backend_copy(c->context, c->backend_statistics, c->statistics,
                    c->images * (int64_t)sizeof *c->statistics);
    const rf_map_call call = {.map = map,
                              .arguments = a,
                              .shape = {c->images, a->rows - a->step[0], a->columns - a->step[1]},
                              .work = c->work,
                              .sums = rf_map_terms(map) ? c->sums[0] : NULL};
    c->context->backend->map(c->context, &call);
}

static void find_means(correlator *c) {
    memset(c->statistics, 0, (size_t)c->images * sizeof *c->statistics);
    run_kernel(c, RF_MAP_correlate);
    for (int64_t i = 0; i < c->images; i++) {
        const double *sums = c->sums[i];
        if (sums[RF_SUM_W] > 0) {
            c->statistics[i].mean_x = sums[RF_SUM_X] / sums[RF_SUM_W];
            c->statistics[i].mean_y = sums[RF_SUM_Y] / sums[RF_SUM_W];
        }
    }
}

/* The root of the sum of squared deviations from the mean. 0 for a constant image, and NaN on overflow. */
static double centred_norm(double sum_of_squares, double sum, double weight) {
    const double centred = sum_of_squares - sum * (sum / weight);
    if (centred > CONSTANT_IMAGE * sum_of_squares)
        return sqrt(centred);
    return isfinite(sum_of_squares) ? 0 : NAN;
}

/* Returns `factor` (1 - r) from an image's centred sums, and sets what its seeds are made of. */
static double image_loss(const double sums[RF_CORRELATION_TERMS], double factor,
                         rf_image_statistics *statistics) {
    const double norm_x = centred_norm(sums[RF_SUM_XX], sums[RF_SUM_X], sums[RF_SUM_W]);
    const double norm_y = centred_norm(sums[RF_SUM_YY], sums[RF_SUM_Y], sums[RF_SUM_W]);
    const bool is_constant = norm_x == 0 || norm_y == 0;
    const double correlation = is_constant ? 0 : sums[RF_SUM_XY] / norm_x / norm_y;
    statistics->seed_x = is_constant ? 0 : factor * correlation / norm_x / norm_x;
    statistics->seed_y = is_constant ? 0 : -factor / norm_x / norm_y;
    return sums[RF_SUM_W] > 0 ? factor * (1 - correlation) : 0;
}

static void add_seeds(correlator *c) {
    rf_correlation_arguments *a = &c->arguments;
    if (a->step[0] + a->step[1] > 0) {
        a->sign = -1;
        run_kernel(c, RF_MAP_correlation_seed);
    }
    a->sign = 1;
    run_kernel(c, RF_MAP_correlation_seed);
}

/* A tree overwrites its terms, so the parts have a copy. */
static void add_part_losses(const correlator *c) {
    const int64_t images = c->images / c->parts.count;
    memcpy(c->part_work, c->losses, (size_t)c->images * sizeof *c->losses);
    for (int64_t i = 0; i < c->parts.count; i++)
        c->parts.losses[i] += rf_tree_sum(c->part_work + i * images, images, 1);
}

/* The sum of `factor` (1 - r) over the images, for the samples that the arguments' step selects. */
static double correlate_samples(correlator *c, double factor) {
    find_means(c);
    run_kernel(c, RF_MAP_correlate);
    for (int64_t i = 0; i < c->images; i++)
        c->losses[i] = image_loss(c->sums[i], factor, &c->statistics[i]);
    if (rf_array_given(&c->arguments.seed))
        add_seeds(c);
    if (c->parts.losses)
        add_part_losses(c);
    return rf_tree_sum(c->losses, c->images, 1);
}

/* The mean over those of the two axes that are long enough for a gradient. */
static double correlate_gradients(correlator *c, double normalisation) {
    rf_correlation_arguments *a = &c->arguments;
    const bool has_gradients[2] = {a->rows > RF_GRADIENT_STEP, a->columns > RF_GRADIENT_STEP};
    const double factor = has_gradients[0] && has_gradients[1] ? normalisation / 2 : normalisation;
    double sum = 0;
    for (int axis = 0; axis < 2; axis++) {
        if (!has_gradients[axis])
            continue;
        a->step[axis] = RF_GRADIENT_STEP;
        sum += correlate_samples(c, factor);
        a->step[axis] = 0;
    }
    return sum;
}

/* The loss, or NaN if a seed overflows. */
static double evaluate(correlator *c, rf_loss loss, double normalisation) {
    const rf_correlation_arguments *a = &c->arguments;
    const bool wants_seeds = rf_array_given(&a->seed);
    if (wants_seeds)
        rf_backend_zero(c->context, a->seed_sums.data, a->seed_sums.shape[0] * (int64_t)sizeof(double));
    const double sum =
        loss == RF_NCC ? correlate_samples(c, normalisation) : correlate_gradients(c, normalisation);
    if (!wants_seeds)
        return sum;
    run_kernel(c, RF_MAP_correlation_store);
    const double overflows = rf_tree_sum(c->sums[0], c->images, 1);
    return overflows > 0 ? NAN : sum;
}

rf_status rf_correlate(const rf_context *context, rf_loss loss, const rf_objective_call *call,
                       const rf_array *like, rf_part_losses parts, double *sum, rf_error *error) {
    const int rank = like->rank;
    correlator c = {.context = context,
                    .arguments = {.observed = call->observed,
                                  .prediction = call->input,
                                  .seed = call->seed,
                                  .rows = rank > 1 ? like->shape[rank - 2] : 1,
                                  .columns = rank > 0 ? like->shape[rank - 1] : 1},
                    .images = rf_size_product(like->shape, rank - 2),
                    .parts = parts};
    *sum = 0;
    if (parts.losses)
        memset(parts.losses, 0, (size_t)parts.count * sizeof *parts.losses);
    if (rf_array_count(like) == 0)
        return RF_OK;

    rf_arena host = {0};
    rf_arena arena = {0};
    lay_out(&c, &host, &arena);
    host = (rf_arena){.base = rf_alloc(host.used, 1)};
    arena = (rf_arena){.base = rf_backend_alloc(context, arena.used)};
    const bool allocated = host.base && arena.base;
    if (allocated) {
        lay_out(&c, &host, &arena);
        *sum = evaluate(&c, loss, call->how.settings.normalisation);
    }
    free(host.base);
    rf_backend_free(context, arena.base);

    if (!allocated)
        return RF_OUT_OF_MEMORY(error, "the correlation's sums");
    if (!isfinite(*sum))
        return RF_FAIL(error, RF_BAD_RESULT, "the correlation or its seed overflows; scale the images");
    return RF_OK;
}
