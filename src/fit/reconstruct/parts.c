/* Divides the slices among the ranks, and runs each rank's slabs or blocks. */
#include "fit/reconstruct/parts.h"

#include "fit/reconstruct/progress.h"
#include "parallel/split.h"

rf_slice_blocks rf_blocks_of(const rf_reconstruction *r, const rf_context *context) {
    rf_slice_blocks blocks = {.whole = rf_reconstruction_fit(r, context)};
    blocks.whole.settings.refine = 0;
    blocks.count = rf_blocks_count(&r->grid, &blocks.whole.geometry);
    return blocks;
}

rf_rank_part rf_part_of_rank(const rf_reconstruction *r, rf_rank rank) {
    rf_rank_part part = {0};
    if (r->route.blocks) {
        const rf_slice_blocks blocks = rf_blocks_of(r, r->context);
        part.blocks = rf_rank_range(rank, blocks.count);
        part.slices = rf_blocks_slices(&blocks, part.blocks);
        part.rows = rf_blocks_rows(&blocks, part.blocks);
        return part;
    }
    part.slices = rf_rank_range(rank, r->grid.shape[0]);
    const rf_fbp_call call = rf_reconstruction_fbp(r, r->context, part.slices);
    if (part.slices.count)
        part.rows = rf_fbp_rows(&call);
    return part;
}

typedef struct slab_progress {
    rf_reconstruction *reconstruction;
    int64_t slices_before;
} slab_progress;

static rf_status report_slab(void *user, double slices, rf_error *error) {
    const slab_progress *slab = user;
    rf_reconstruction *r = slab->reconstruction;
    const double fraction = ((double)slab->slices_before + slices) / (double)r->own.slices.count;
    return rf_report_progress(r, (rf_iteration){.progress = fraction}, error);
}

static rf_status make_slabs(rf_reconstruction *r, const rf_context *alone, rf_range rows,
                            const rf_store *line_integrals, rf_error *error) {
    const rf_own_slices *own = &r->own;
    const int64_t thickness = own->store.values ? own->slices.count : r->slab_slices;
    rf_start_step(r, 1);
    for (int64_t done = 0; done < own->slices.count; done += thickness) {
        const rf_range slab = {.first = own->slices.first + done,
                               .count = rf_min(thickness, own->slices.count - done)};
        slab_progress progress = {.reconstruction = r, .slices_before = done};
        rf_fbp_call call = rf_reconstruction_fbp(r, alone, slab);
        call.line_integrals = *line_integrals;
        call.rows = rows;
        call.volume = rf_own_slices_place(own, slab.first, own->buffer);
        call.on_progress = report_slab;
        call.user = &progress;
        RF_TRY(rf_fbp(&call, error));
        rf_own_slices_keep(own, slab, call.volume);
    }
    return RF_OK;
}

static int64_t blocks_left(const rf_slice_blocks *blocks, rf_range numbers) {
    int64_t left = 0;
    for (int64_t i = numbers.first; i < rf_range_end(numbers); i++)
        left += blocks->results[i].done ? 0 : 1;
    return left;
}

/* Each rank fits its next block, if it has one. A rank 0 that is told to stop still ends the round, so that
   the others' blocks can be saved. */
static rf_status fit_round(rf_reconstruction *r, rf_range own_blocks, const rf_scan_images *images,
                           rf_error *error) {
    rf_communicator *communicator = r->context->communicator;
    const rf_slice_blocks *blocks = &r->blocks;
    int64_t next = own_blocks.first;
    while (next < rf_range_end(own_blocks) && blocks->results[next].done)
        next++;
    rf_status status = RF_OK;
    if (next < rf_range_end(own_blocks)) {
        rf_start_step(r, 1 / (double)blocks_left(blocks, own_blocks));
        const rf_fit_callbacks callbacks = {.user = r, .on_iteration = rf_report_part_iteration};
        status = rf_blocks_solve(blocks, next, images, callbacks, &r->own, error);
    }
    if (status != RF_OK && status != RF_CANCELLED)
        return status;
    rf_communicator_all_gather(communicator, blocks->results, blocks->count, sizeof *blocks->results);
    RF_TRY(rf_communicator_status(communicator, error));
    if (r->callbacks.on_blocks_round)
        RF_TRY(
            r->callbacks.on_blocks_round(r->callbacks.user, blocks, &r->own, status == RF_CANCELLED, error));
    return status;
}

static rf_status fit_blocks(rf_reconstruction *r, const rf_context *alone, rf_range own_blocks,
                            const rf_scan_images *images, rf_error *error) {
    rf_slice_blocks *blocks = &r->blocks;
    *blocks = rf_blocks_of(r, alone);
    blocks->results = rf_heap_take(&r->results, blocks->count, sizeof *blocks->results);
    if (!blocks->results)
        return RF_OUT_OF_MEMORY(error, "the blocks");
    if (r->callbacks.on_blocks_start)
        RF_TRY(r->callbacks.on_blocks_start(r->callbacks.user, blocks, &r->own, error));
    while (blocks_left(blocks, (rf_range){.count = blocks->count}))
        RF_TRY(fit_round(r, own_blocks, images, error));
    return RF_OK;
}

static rf_status place_own_slices(rf_reconstruction *r, rf_range slices, rf_error *error) {
    rf_own_slices *own = &r->own;
    *own = (rf_own_slices){.communicator = r->context->communicator,
                           .slices = slices,
                           .slice_voxels = r->grid.shape[1] * r->grid.shape[2]};
    RF_TRY(
        r->callbacks.place_volume(r->callbacks.user, slices.count * own->slice_voxels, &own->store, error));
    if (own->store.values)
        return RF_OK;
    own->buffer =
        rf_heap_take(&r->work, (r->route.fbp ? r->slab_slices : 1) * own->slice_voxels, sizeof(float));
    return own->buffer ? RF_OK : RF_OUT_OF_MEMORY(error, "a slab");
}

rf_status rf_make_parts(rf_reconstruction *r, const rf_store *line_integrals, rf_error *error) {
    rf_communicator *communicator = r->context->communicator;
    const rf_context alone = rf_context_with_communicator(*r->context, NULL);
    const rf_rank_part part = rf_part_of_rank(r, rf_communicator_rank(communicator));
    RF_TRY(place_own_slices(r, part.slices, error));
    rf_scan_images images = r->images;
    if (communicator) {
        RF_TRY(r->callbacks.load_rows(r->callbacks.user, part.rows, &images, error));
        rf_scan_images_mask(&images, &r->geometry, &r->corrections);
        line_integrals = images.stored;
    }
    if (r->route.fbp)
        return make_slabs(r, &alone, images.rows, line_integrals, error);
    return fit_blocks(r, &alone, part.blocks, &images, error);
}
