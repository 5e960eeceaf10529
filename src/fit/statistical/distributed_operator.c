/* Halo exchanges around the projection and its adjoint, and sums over pixels that keep the order of one
   process. */
#include "fit/statistical/distributed_operator.h"

#include "numeric/vector.h"
#include "parallel/split.h"
#include "projector/reach.h"

/* Rows or slices that are planned on each side of a halo if the views will move. More would cost memory, and
   fewer would make the buffers grow during the fit. */
enum { HALO_MARGIN = 4 };
/* A buffer that has to grow takes 1 / this more than it needs, so that it does not grow at every step. */
enum { GROWTH_DIVISOR = 8 };

/* The prior needs one slice on each side of the rank's own. */
static rf_range slices_needed(const rf_scene *whole, const rf_shard *own) {
    const rf_range for_prior = rf_range_widen(own->slices, 1, whole->grid.shape[0]);
    if (!own->pixels.count)
        return for_prior;
    return rf_range_hull(
        rf_slices_reached(&whole->grid, &whole->geometry, &RF_AT_REST, whole->quadratic_slices, own->rows),
        for_prior);
}

static rf_range rows_needed(const rf_scene *whole, const rf_shard *own) {
    return rf_rows_reaching(&whole->grid, &whole->geometry, &RF_AT_REST, whole->quadratic_slices,
                            own->slices);
}

static int64_t slab_bytes(const rf_scene *scene, rf_range slices) {
    return rf_size_mul(slices.count, scene->grid.shape[1] * scene->grid.shape[2] * (int64_t)sizeof(float));
}

static int64_t band_bytes(const rf_scene *scene, rf_range rows) {
    return rf_size_mul(scene->geometry.views, rows.count * scene->geometry.columns * (int64_t)sizeof(float));
}

static void plan_at_least(rf_buffer *buffer, int64_t bytes) {
    buffer->bytes = rf_max(buffer->bytes, bytes);
}

static void plan_work(rf_distributed_operator *op, const rf_scene *scene, unsigned operations) {
    plan_at_least(&op->work,
                  op->fourier ? op->fourier->work_bytes : rf_operator_bytes(op->context, scene, operations));
}

void rf_distributed_plan(rf_distributed_operator *op, const rf_scene *whole, bool views_move,
                         unsigned operations) {
    if (op->rank.count < 2) {
        plan_work(op, whole, operations);
        return;
    }
    const rf_shard own = rf_shard_of(op->rank, whole);
    const int64_t margin = views_move ? HALO_MARGIN : 0;
    const rf_range slices = rf_range_widen(slices_needed(whole, &own), margin, whole->grid.shape[0]);
    const rf_range rows = rf_range_widen(rows_needed(whole, &own), margin, whole->geometry.rows);
    const rf_scene forward = rf_scene_band(*whole, own.rows, slices);
    const rf_scene adjoint = rf_scene_band(*whole, rows, own.slices);
    plan_at_least(&op->halo_slices, slab_bytes(&forward, forward.slab));
    plan_at_least(&op->halo_rows, band_bytes(whole, rows));
    plan_work(op, &forward, operations & ~(unsigned)RF_ADJOINT);
    plan_work(op, &adjoint, operations & ~(unsigned)RF_FORWARD);

    const int64_t others_slices = slab_bytes(whole, slices) - slab_bytes(whole, own.slices);
    const int64_t others_rows =
        band_bytes(whole, rows) - band_bytes(whole, rf_range_intersection(rows, own.rows));
    const int64_t loss_and_moments = whole->geometry.views * (int64_t)sizeof(double[1 + RF_MOMENTS]);
    op->fetched_bytes = rf_max(op->fetched_bytes, others_slices + others_rows + loss_and_moments);
}

void rf_distributed_plan_sums(rf_distributed_operator *op, const rf_scene *whole, int64_t views, int terms) {
    const int64_t tiles = rf_ceil_div(rf_shard_of(op->rank, whole).pixels.count, RF_TILE);
    plan_at_least(&op->partial_sums, rf_tree_doubles(views, tiles, terms) * (int64_t)sizeof(double));
    if (op->rank.count < 2)
        return;
    const int64_t gathered = rf_rank_range(op->rank, views).count * rf_view_tiles(&whole->geometry);
    plan_at_least(&op->tile_sums, (views * tiles + gathered) * terms * (int64_t)sizeof(double));
}

void rf_distributed_lay_out(rf_distributed_operator *op, rf_arena *host, rf_arena *arena) {
    rf_buffer *const buffers[] = {&op->halo_slices, &op->halo_rows, &op->partial_sums, &op->work};
    for (int i = 0; i < RF_COUNT(buffers); i++)
        buffers[i]->memory = rf_arena_take(arena, buffers[i]->bytes, 1);
    op->tile_sums.memory = rf_arena_take(host, op->tile_sums.bytes, 1);
}

static void release_buffer(const rf_context *context, rf_buffer *buffer) {
    if (buffer->allocated)
        rf_backend_free(context, buffer->memory);
    *buffer = (rf_buffer){0};
}

void rf_distributed_release(rf_distributed_operator *op) {
    release_buffer(op->context, &op->halo_slices);
    release_buffer(op->context, &op->halo_rows);
    release_buffer(op->context, &op->work);
}

/* If there is no memory, this closes the communicator. */
static void grow(const rf_context *context, rf_buffer *buffer, int64_t bytes) {
    if (bytes <= buffer->bytes || rf_communicator_is_closed(context->communicator))
        return;
    release_buffer(context, buffer);
    bytes += bytes / GROWTH_DIVISOR;
    *buffer = (rf_buffer){.memory = rf_backend_alloc(context, bytes), .bytes = bytes, .allocated = true};
    rf_error error;
    if (!buffer->memory)
        rf_communicator_leave(context->communicator, RF_OUT_OF_MEMORY(&error, "what the moved views see"),
                              &error);
}

static void grow_work(rf_distributed_operator *op, const rf_scene *part, unsigned operation) {
    if (op->fourier)
        return;
    if (rf_scene_is_aligned(part, &RF_AT_REST))
        operation = RF_ONLY_ALIGNED;
    grow(op->context, &op->work, rf_operator_bytes(op->context, part, operation));
}

static rf_array slab_array(const rf_scene *scene, float *voxels) {
    int64_t shape[3];
    rf_scene_shape(scene, shape);
    return rf_array_dense(voxels, RF_F32, 3, shape);
}

static rf_array flat_array(float *values, int64_t count) {
    return rf_array_dense(values, RF_F32, 1, &count);
}

void rf_distributed_fetch_slices(const rf_distributed_operator *op, const int64_t shape[3], float *own_slices,
                                 rf_range wanted, float *to) {
    const rf_range slice = {.count = shape[1] * shape[2]};
    const rf_array_block has = {
        .data = own_slices, .lines = rf_rank_range(op->rank, shape[0]), .items = slice};
    rf_backend_fetch(op->context, has, (rf_array_block){.data = to, .lines = wanted, .items = slice},
                     sizeof *to);
}

bool rf_distributed_band(rf_distributed_operator *op, rf_scene *scene, float *own_slices) {
    const rf_communicator *communicator = op->context->communicator;
    float *voxels = own_slices;
    if (communicator) {
        const rf_shard own = rf_shard_of(op->rank, scene);
        *scene = rf_scene_band(*scene, own.rows, slices_needed(scene, &own));
        grow(op->context, &op->halo_slices, slab_bytes(scene, scene->slab));
        grow_work(op, scene, RF_FORWARD);
        voxels = op->halo_slices.memory;
        if (!rf_communicator_is_closed(communicator))
            rf_distributed_fetch_slices(op, scene->grid.shape, own_slices, scene->slab, voxels);
    }
    scene->volume = slab_array(scene, voxels);
    op->volume = voxels;
    op->first_slice = scene->slab.first;
    return !rf_communicator_is_closed(communicator);
}

/* Each rank gathers all tiles of some views and finishes their trees, and then all gather the views' sums. */
static void reduce_tiles(const rf_distributed_operator *op, const rf_geometry *g, rf_range own_pixels,
                         int64_t views, int64_t terms, double *sums) {
    rf_communicator *communicator = op->context->communicator;
    const rf_range own_tiles = {.first = own_pixels.first / RF_TILE,
                                .count = rf_ceil_div(own_pixels.count, RF_TILE)};
    const rf_range own_views = rf_communicator_range(communicator, views);
    const int64_t tiles = rf_view_tiles(g);
    const int64_t tile_bytes = terms * (int64_t)sizeof *sums;
    double *computed = op->tile_sums.memory;
    double *gathered = computed + views * own_tiles.count * terms;
    rf_communicator_fetch(
        communicator, (rf_array_block){.data = computed, .lines = {.count = views}, .items = own_tiles},
        (rf_array_block){.data = gathered, .lines = own_views, .items = {.count = tiles}}, tile_bytes);
    for (int64_t view = 0; view < own_views.count; view++)
        for (int64_t term = 0; term < terms; term++)
            sums[(own_views.first + view) * terms + term] =
                rf_tree_sum(gathered + view * tiles * terms + term, tiles, terms);
    rf_communicator_all_gather(communicator, sums, views, tile_bytes);
}

void rf_distributed_map_pixels(const rf_distributed_operator *op, const rf_scene *whole, int64_t views,
                               rf_map map, const void *arguments, double *sums) {
    const rf_context *context = op->context;
    const rf_geometry *g = &whole->geometry;
    const rf_shard own = rf_shard_of(op->rank, whole);
    rf_map_call call = {.map = map,
                        .arguments = arguments,
                        .shape = {views, own.rows.count, g->columns},
                        .work = op->partial_sums.memory,
                        .sums = sums,
                        .defers = !context->communicator};
    if (context->communicator) {
        call.sums = sums ? op->tile_sums.memory : NULL;
        call.sites =
            (rf_range){.first = own.pixels.first - own.rows.first * g->columns, .count = own.pixels.count};
    }
    if (own.pixels.count)
        context->backend->map(context, &call);
    if (context->communicator && sums)
        reduce_tiles(op, g, own.pixels, views, rf_map_terms(map), sums);
}

/* Fills `halo_rows` with the rows of `part` from all ranks' bands. */
static void fetch_rows(const rf_distributed_operator *op, const rf_shard *own, const rf_scene *part,
                       float *band) {
    const rf_geometry *g = &part->geometry;
    const rf_range views = {.count = g->views};
    const rf_array_block has = {.data = own->pixels.count ? band + own->pixels.first % g->columns : NULL,
                                .lines = views,
                                .items = own->pixels,
                                .pitch = own->rows.count * g->columns};
    const rf_array_block wants = {
        .data = op->halo_rows.memory,
        .lines = views,
        .items = {.first = part->first_row * g->columns, .count = g->rows * g->columns}};
    rf_backend_fetch(op->context, has, wants, sizeof *band);
}

void rf_distributed_moments(const rf_distributed_operator *op, const rf_scene *whole, float *band,
                            double *moments) {
    const rf_geometry *g = &whole->geometry;
    const int64_t pixels = g->views * rf_shard_of(op->rank, whole).rows.count * g->columns;
    rf_distributed_map_pixels(op, whole, g->views, RF_MAP_moments,
                              &(rf_moment_arguments){.x = flat_array(band, pixels)}, moments);
}

bool rf_distributed_adjoint(rf_distributed_operator *op, const rf_scene *whole, float *band,
                            float *own_slices, const double *moments) {
    const rf_communicator *communicator = op->context->communicator;
    const rf_shard own = rf_shard_of(op->rank, whole);
    const double moment = rf_largest_moment(moments, whole->geometry.views, 0);
    if (isnan(moment))
        return false;
    rf_scene part = *whole;
    if (communicator) {
        part = rf_scene_band(*whole, rows_needed(whole, &own), own.slices);
        grow(op->context, &op->halo_rows, band_bytes(whole, (rf_range){.count = part.geometry.rows}));
        grow_work(op, &part, RF_ADJOINT);
        if (rf_communicator_is_closed(communicator))
            return false;
        fetch_rows(op, &own, &part, band);
        band = op->halo_rows.memory;
    }
    part.volume = slab_array(&part, own_slices);
    const rf_array images = flat_array(band, rf_geometry_pixels(&part.geometry));
    if (!own.slices.count || rf_communicator_is_closed(communicator))
        return true;
    if (op->fourier)
        rf_fourier_backproject(op->fourier, op->work.memory, &part, band, own_slices);
    else
        rf_operator_adjoint_of_part(op->context, op->work.memory, &part, rf_batch_of_one(&RF_AT_REST),
                                    &images, moment);
    return true;
}
