/* Adds up the memory of a reconstruction's phases, and chooses how it works within the budget. */
#include "job/reconstruct/memory_plan.h"

#include "fit/reconstruct/axis_band.h"
#include "fit/reconstruct/parts.h"
#include "job/inputs/own_rows.h"

/* Large enough for efficient writes, and small beside any budget. */
enum { BLOCK_BYTES = 4 << 20 };
/* Neighbouring slabs read and filter some rows twice, so thick slabs are faster; this bounds their memory. */
enum { MAX_SLAB_BYTES = 256 << 20 };
/* A volume passes through the block that is written and, in `verify`, through the stored one. */
enum { WRITTEN_BLOCKS = 2 };
/* A bound on the fits of the central row and of the hardening, whose sizes are fixed. */
enum { SMALL_SCAN_BYTES = 32 << 20 };
/* In radians. Until the axis is refined, the plan allows for the rows that this tilt adds to a part. */
static const double EXPECTED_TILT = 0.005;
/* The survey may pad the grid to so many times its area. */
enum { PADDED_AREA = 2 };
/* If the survey finds the axis at the detector's edge, the default grid has so many times its area. */
enum { WIDENED_AREA = 4 };

static int64_t slice_bytes(const int64_t shape[3]) {
    return shape[1] * shape[2] * (int64_t)sizeof(float);
}

int64_t rf_slices_per_block(const int64_t shape[3]) {
    return rf_max(BLOCK_BYTES / slice_bytes(shape), 1);
}

static rf_footprint with_host_bytes(rf_footprint work, int64_t bytes) {
    work.host = rf_size_add(work.host, bytes);
    return work;
}

/* Of two phases. On a CPU one can use the memory that the other has freed, whichever side had it. */
static rf_footprint larger(const rf_memory_plan *plan, rf_footprint a, rf_footprint b) {
    if (plan->budget->has_device)
        return rf_footprint_max(a, b);
    return (rf_footprint){.host = rf_max(rf_size_add(a.host, a.backend), rf_size_add(b.host, b.backend))};
}

/* This rank, or for `check` some typical ones. */
static int planned_ranks(const rf_memory_plan *plan) {
    return plan->ranks > 1 && !plan->reconstruction->context->communicator ? RF_TYPICAL_RANKS : 1;
}

static rf_rank planned_rank(const rf_memory_plan *plan, int which) {
    if (planned_ranks(plan) > 1)
        return rf_typical_rank(plan->ranks, which);
    return rf_communicator_rank(plan->reconstruction->context->communicator);
}

/* The driver makes these from images that it holds as values. */
static int64_t line_integral_bytes(const rf_memory_plan *plan) {
    const int64_t bytes = rf_geometry_pixels(&plan->reconstruction->geometry) * (int64_t)sizeof(float);
    return plan->storage == RF_IMAGES_IN_MEMORY ? bytes : 0;
}

static rf_status plan_whole_fit(rf_memory_plan *plan, rf_footprint *work) {
    const rf_reconstruction *r = plan->reconstruction;
    const rf_fit_run run = rf_reconstruction_fit(r, r->context);
    for (int i = 0; i < planned_ranks(plan); i++) {
        rf_fit_needs needs;
        RF_TRY(rf_fit_run_needs(&run, planned_rank(plan, i), &needs, plan->error));
        *work =
            larger(plan, *work, with_host_bytes(needs.memory, r->route.fbp ? line_integral_bytes(plan) : 0));
        plan->exchange_bytes = rf_max(plan->exchange_bytes, needs.fetched_bytes);
    }
    return RF_OK;
}

static int64_t rows_for_tilt(const rf_reconstruction *r) {
    const bool is_to_come = r->route.axis_by_band && r->next_phase <= RF_PHASE_AXIS;
    return is_to_come ? (int64_t)(EXPECTED_TILT * (double)r->geometry.columns) + 1 : 0;
}

/* The work on one block or on one slab, without its slices. */
static rf_status part_work(const rf_memory_plan *plan, int64_t slab_slices, rf_footprint *work) {
    const rf_reconstruction *r = plan->reconstruction;
    if (r->route.blocks) {
        const rf_slice_blocks blocks = rf_blocks_of(r, r->context);
        return rf_blocks_needs(&blocks, rows_for_tilt(r), work, plan->error);
    }
    const rf_fbp_call call = rf_reconstruction_fbp(r, r->context, (rf_range){.count = slab_slices});
    *work = with_host_bytes(rf_fbp_bytes(&call), line_integral_bytes(plan));
    return RF_OK;
}

/* With the part's slices, all of them or a slab, and a rank's own rows. */
static rf_status parts_work(const rf_memory_plan *plan, rf_rank_part part, rf_footprint *work) {
    const rf_reconstruction *r = plan->reconstruction;
    const int64_t *shape = r->grid.shape;
    const int64_t slices = plan->volume_on_disk ? plan->slab_slices : part.slices.count;
    RF_TRY(part_work(plan, slices, work));
    const bool written_in_place = plan->ranks == 1 && !plan->volume_on_disk;
    const int64_t written =
        written_in_place ? 0 : WRITTEN_BLOCKS * rf_min(rf_slices_per_block(shape), rf_max(slices, 1));
    *work = with_host_bytes(*work, rf_size_mul(slices + written, slice_bytes(shape)));
    if (plan->ranks > 1)
        *work = with_host_bytes(
            *work, rf_own_rows_bytes(plan->images, part.rows.count + 2 * rows_for_tilt(r), plan->own_rows));
    return RF_OK;
}

/* The volume goes to the disk first, as it is written and read only once. Slabs are about the thickest that
   fit, and then as thin as gives the same count of them. */
static rf_status plan_parts(rf_memory_plan *plan, rf_rank_part part, rf_footprint *work) {
    const rf_reconstruction *r = plan->reconstruction;
    const int64_t slices = rf_max(part.slices.count, 1);
    plan->own_rows = r->route.fbp ? RF_LINE_INTEGRALS_IN_MEMORY : RF_IMAGES_IN_MEMORY;
    plan->volume_on_disk = false;
    plan->slab_slices = 1;
    RF_TRY(parts_work(plan, part, work));
    if (rf_budget_fits(plan->budget, *work))
        return RF_OK;
    plan->volume_on_disk = true;
    plan->own_rows = r->route.fbp ? RF_SPILL_LINE_INTEGRALS : RF_SPILL_LINE_INTEGRALS_AND_VALUES;
    if (r->route.fbp)
        plan->slab_slices = rf_min(rf_max(MAX_SLAB_BYTES / slice_bytes(r->grid.shape), 1), slices);
    RF_TRY(parts_work(plan, part, work));
    while (plan->slab_slices > 1 && !rf_budget_fits(plan->budget, *work)) {
        plan->slab_slices = plan->slab_slices * 3 / 4;
        RF_TRY(parts_work(plan, part, work));
    }
    plan->slab_slices = rf_ceil_div(slices, rf_ceil_div(slices, plan->slab_slices));
    return parts_work(plan, part, work);
}

rf_status rf_plan_reconstruction(rf_memory_plan *plan) {
    const rf_reconstruction *r = plan->reconstruction;
    const bool on_disk = rf_is_spilled(plan->storage);
    rf_footprint work = {.host = rf_survey_bytes(&r->geometry, on_disk, r->context->threads) +
                                 line_integral_bytes(plan)};
    const bool fits_small_scan =
        r->callbacks.move_central_row || (r->settings.nuisance & RF_NUISANCE_HARDENING);
    if (fits_small_scan)
        work = larger(plan, work, (rf_footprint){.host = SMALL_SCAN_BYTES + line_integral_bytes(plan)});
    plan->exchange_bytes = 0;
    if (r->route.axis_by_band) {
        rf_footprint band;
        RF_TRY(rf_axis_band_needs(r, &band, plan->error));
        work = larger(plan, work, with_host_bytes(band, line_integral_bytes(plan)));
    }
    if (r->route.whole_fit)
        RF_TRY(plan_whole_fit(plan, &work));
    else /* Rank 0 receives the most: the volume. */
        plan->exchange_bytes = rf_size_mul(r->grid.shape[0], slice_bytes(r->grid.shape));
    for (int i = 0; (r->route.fbp || r->route.blocks) && i < planned_ranks(plan); i++) {
        rf_footprint parts;
        RF_TRY(plan_parts(plan, rf_part_of_rank(r, planned_rank(plan, i)), &parts));
        work = larger(plan, work, parts);
    }
    plan->work = with_host_bytes(work, rf_corrections_lay_out(&r->geometry, NULL).bytes);
    return RF_OK;
}

/* Whether the images fit in memory with the volume, and leave room for one part of a grid that has grown. */
static rf_status images_fit(rf_memory_plan plan, bool axis_is_open, bool *fit) {
    const rf_reconstruction *r = plan.reconstruction;
    rf_budget budget = *plan.budget;
    budget.input_bytes = rf_observations_input_bytes(plan.images, plan.storage);
    plan.budget = &budget;
    RF_TRY(rf_plan_reconstruction(&plan));
    rf_footprint part;
    RF_TRY(part_work(&plan, 1, &part));
    part = with_host_bytes(part, (1 + WRITTEN_BLOCKS) * slice_bytes(r->grid.shape));
    const int64_t area = (int64_t)(r->route.blocks ? PADDED_AREA : 1) * (axis_is_open ? WIDENED_AREA : 1);
    const rf_footprint grown = {.host = rf_size_mul(area, part.host),
                                .backend = rf_size_mul(area, part.backend)};
    *fit = !plan.volume_on_disk && rf_budget_fits(&budget, plan.work) && rf_budget_fits(&budget, grown);
    return RF_OK;
}

rf_status rf_plan_image_storage(rf_memory_plan *plan, bool axis_is_open) {
    const rf_route *route = &plan->reconstruction->route;
    const bool needs_values = route->whole_fit || (route->blocks && plan->ranks == 1);
    plan->storage = needs_values ? RF_IMAGES_IN_MEMORY : RF_LINE_INTEGRALS_IN_MEMORY;
    bool fit = plan->ranks == 1;
    if (fit && !route->whole_fit)
        RF_TRY(images_fit(*plan, axis_is_open, &fit));
    if (!fit)
        plan->storage = needs_values ? RF_SPILL_LINE_INTEGRALS_AND_VALUES : RF_SPILL_LINE_INTEGRALS;
    return RF_OK;
}
