/* Divides a volume into blocks, finds the rows of each, and fits them. */
#include "fit/reconstruct/blocks.h"

#include "base/checksum.h"
#include "fit/statistical/fit_volumes.h"

/* The slices that are fitted and dropped on each side of a block. book/src/large.md has the error at a seam.
 */
enum { OVERLAP_SLICES = 2 };
/* A block has at most so many slices of its own, or half as many if a slice has over so many voxels. Thicker
   ones waste less on the overlap, and need more memory. */
enum { BLOCK_SLICES = 32, LARGE_SLICE_VOXELS = 1 << 21 };
/* A fit of up to so many voxels takes about 130 MB, and is not divided. */
enum { MAX_UNDIVIDED_VOXELS = 1 << 21 };

/* The rows that see some slices in any view. */
static rf_range rows_seeing(const rf_grid *grid, const rf_geometry *g, rf_range slices) {
    const rf_range all_rows = {.count = g->rows}, columns = {.count = g->columns};
    rf_range rows = {0};
    for (int64_t i = 0; i < g->views; i++) {
        const rf_view view = rf_view_at(g, i);
        const rf_pixel_heights heights = rf_pixel_heights_of(grid, &view);
        /* Slices that are thinner than the rows must still find one on each side. */
        const double reach = vd_max(fabs(heights.per_row), 1);
        const double middle = (double)slices.first + 0.5 * (double)(slices.count - 1);
        const rf_pixel_heights from_middle = {
            .first = heights.first - middle, .per_row = heights.per_row, .per_column = heights.per_column};
        rows = rf_range_hull(
            rows, rf_rows_near_slice(all_rows, from_middle, columns, 0,
                                     0.5 * (double)(slices.count - 1) + reach * (1 + OVERLAP_SLICES)));
    }
    return rows;
}

/* A block is thicker where a rolled or shifting detector widens the overlap. */
int64_t rf_blocks_count(const rf_grid *grid, const rf_geometry *g) {
    const rf_view first = rf_view_at(g, 0);
    const rf_range middle = {.first = grid->shape[0] / 2, .count = 1};
    const double spread =
        (double)rows_seeing(grid, g, middle).count * fabs(rf_pixel_heights_of(grid, &first).per_row);
    const int64_t thickness =
        grid->shape[1] * grid->shape[2] > LARGE_SLICE_VOXELS ? BLOCK_SLICES / 2 : BLOCK_SLICES;
    return rf_ceil_div(grid->shape[0], rf_max(thickness, (int64_t)vd_min(spread, RF_MAX_SIDE)));
}

bool rf_blocks_apply(const rf_grid *grid, const rf_geometry *g) {
    if (!rf_fourier_applies(grid, g))
        return false;
    /* A thin grid in a tall scan is one block, which leaves most rows out. */
    if (2 * rows_seeing(grid, g, (rf_range){.count = grid->shape[0]}).count < g->rows)
        return true;
    return rf_size_product(grid->shape, 3) > MAX_UNDIVIDED_VOXELS && rf_blocks_count(grid, g) > 1;
}

rf_range rf_blocks_slices(const rf_slice_blocks *blocks, rf_range numbers) {
    const int64_t slices = blocks->whole.grid.shape[0];
    return rf_range_between(numbers.first * slices / blocks->count,
                            rf_range_end(numbers) * slices / blocks->count);
}

rf_range rf_blocks_rows(const rf_slice_blocks *blocks, rf_range numbers) {
    if (!numbers.count)
        return (rf_range){0};
    return rows_seeing(&blocks->whole.grid, &blocks->whole.geometry, rf_blocks_slices(blocks, numbers));
}

static rf_status place_block(const rf_slice_blocks *blocks, int64_t number, rf_range rows, rf_fit_run *run,
                             rf_error *error) {
    *run = blocks->whole;
    run->grid = rf_grid_slab(run->grid, rf_blocks_slices(blocks, (rf_range){.first = number, .count = 1}));
    run->settings.is_part = true;
    return rf_fit_run_crop(run, rows, error);
}

rf_status rf_blocks_needs(const rf_slice_blocks *blocks, int64_t more_rows, rf_footprint *bytes,
                          rf_error *error) {
    const rf_geometry *g = &blocks->whole.geometry;
    *bytes = (rf_footprint){0};
    for (int64_t number = 0; number < blocks->count; number++) {
        const rf_range seeing = rf_blocks_rows(blocks, (rf_range){.first = number, .count = 1});
        if (!seeing.count)
            continue;
        const rf_range rows = rf_range_widen(seeing, more_rows, g->rows);
        rf_fit_run run;
        rf_fit_needs needs;
        rf_status status = place_block(blocks, number, rows, &run, error);
        if (status == RF_OK)
            status = rf_fit_run_needs(&run, rf_communicator_rank(NULL), &needs, error);
        const int64_t pixel_bytes =
            rf_geometry_pixels(&run.geometry) * (int64_t)(sizeof(float) + sizeof(uint8_t));
        rf_fit_run_destroy(&run);
        RF_TRY(status);
        needs.memory.host += pixel_bytes;
        needs.memory.backend += run.context->device ? pixel_bytes : 0;
        *bytes = rf_footprint_max(*bytes, needs.memory);
    }
    return RF_OK;
}

/* With no fit, the slices are zeros. */
static rf_status keep_slices(const rf_statistical_fit *fit, const rf_grid *grid, rf_range slices,
                             const rf_own_slices *own, rf_error *error) {
    for (int64_t i = 0; i < slices.count; i++) {
        float *place = rf_own_slices_place(own, slices.first + i, own->buffer);
        if (fit)
            RF_TRY(rf_fit_read_volume(fit, grid->shape, (rf_range){.first = i, .count = 1}, place, error));
        else
            memset(place, 0, (size_t)own->slice_voxels * sizeof *place);
        rf_own_slices_keep(own, (rf_range){.first = slices.first + i, .count = 1}, place);
    }
    return RF_OK;
}

rf_status rf_blocks_solve(const rf_slice_blocks *blocks, int64_t number, const rf_scan_images *images,
                          rf_fit_callbacks callbacks, const rf_own_slices *own, rf_error *error) {
    const rf_range one = {.first = number, .count = 1};
    const rf_range rows = rf_blocks_rows(blocks, one), slices = rf_blocks_slices(blocks, one);
    rf_block_result *result = &blocks->results[number];
    if (!rows.count) {
        *result = (rf_block_result){.done = true, .summary = {.stop = RF_CONVERGED}};
        return keep_slices(NULL, NULL, slices, own, error);
    }
    rf_fit_run run;
    rf_status status = place_block(blocks, number, rows, &run, error);
    run.callbacks = callbacks;
    if (status == RF_OK)
        status = rf_scan_images_read(images, rows, &run.heap, &run.observations, error);
    if (status == RF_OK)
        status = rf_fit_run_solve(&run, error);
    if (status == RF_OK)
        status = keep_slices(&run.fit, &run.grid, slices, own, error);
    if (status == RF_OK)
        *result = (rf_block_result){.done = true,
                                    .summary = run.summary,
                                    .objective = run.fit.state->optimiser.lbfgs.value,
                                    .checksum =
                                        rf_checksum(0, run.fit.host_state, (size_t)run.fit.host_state_bytes)};
    rf_fit_run_destroy(&run);
    return status;
}

rf_fit_summary rf_blocks_summary(const rf_slice_blocks *blocks) {
    rf_fit_summary all = {.stop = RF_CONVERGED};
    for (int64_t number = 0; number < blocks->count; number++)
        all = rf_fit_summary_join(all, blocks->results[number].summary);
    return all;
}
