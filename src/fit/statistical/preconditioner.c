/* Designs the preconditioner's two filters, and applies them to a distributed volume. */
#include "fit/statistical/preconditioner.h"

#include "geometry/field_of_view.h"
#include "geometry/view.h"
#include "numeric/trig.h"
#include "numeric/vector.h"
#include "parallel/split.h"

/* In cycles across the volume. Lower frequencies count as this one, since the data's curvature is finite. */
static const double LOWEST_FREQUENCY = 0.25;
/* A factor on each of the two filters. It sets the length of a first step; L-BFGS then adapts its own scale.
 */
static const double FILTER_GAIN = 0.7;

enum { CACHE_LINE_BYTES = 64 };

/* The rotation axis is the one along which the rays have the least component. */
static void choose_axes(const rf_geometry *geometry, int axes[2]) {
    double along_z = 0, along_y = 0, along_x = 0;
    for (int64_t i = 0; i < geometry->views; i++) {
        const rf_view view = rf_view_at(geometry, i);
        const v3 ray = rf_view_direction_to(&view, view.centre);
        along_z += ray.z * ray.z;
        along_y += ray.y * ray.y;
        along_x += ray.x * ray.x;
    }
    const bool about_z = along_z <= vd_min(along_y, along_x);
    const bool about_x = !about_z && along_x < along_y;
    axes[0] = about_z ? 1 : 0;
    axes[1] = about_x ? 1 : 2;
}

/* The part of the volume that a rank filters along an axis. Lines along y or x lie within its own slices.
   Lines along z cross all ranks' slices, so for those the volume is transposed: divided along y instead. */
typedef struct filter_block {
    int64_t shape[3];
    int outer, inner;         /* the two other axes */
    int64_t transposed_bytes; /* of the block, or 0 if the lines are filtered where they lie */
} filter_block;

static filter_block block_of(rf_rank rank, const int64_t shape[3], int axis) {
    filter_block block = {
        .shape = {shape[0], shape[1], shape[2]}, .outer = axis == 0 ? 1 : 0, .inner = axis == 2 ? 1 : 2};
    block.shape[block.outer] = rf_rank_range(rank, shape[block.outer]).count;
    if (axis == 0 && rank.count > 1) {
        const int64_t floats_a_line = CACHE_LINE_BYTES / sizeof(float);
        block.transposed_bytes =
            rf_ceil_div(rf_size_product(block.shape, 3), floats_a_line) * CACHE_LINE_BYTES;
    }
    return block;
}

int64_t rf_preconditioner_lay_out(rf_preconditioner *preconditioner, const rf_context *context, rf_rank rank,
                                  const rf_scene *scene, rf_arena *host, rf_arena *arena) {
    choose_axes(&scene->geometry, preconditioner->axes);
    int64_t work_bytes = 0;
    for (int i = 0; i < 2; i++) {
        const int axis = preconditioner->axes[i];
        rf_filter *ramp = &preconditioner->ramps[i];
        const filter_block block = block_of(rank, scene->grid.shape, axis);
        rf_filter_lay_out(ramp, context, scene->grid.shape[axis],
                          block.shape[block.outer] * block.shape[block.inner], host, arena);
        work_bytes = rf_max(work_bytes, block.transposed_bytes + ramp->scratch_bytes);
    }
    return work_bytes;
}

double rf_preconditioner_voxel_side(const rf_preconditioner *preconditioner, const rf_grid *grid) {
    const int *axes = preconditioner->axes;
    return 0.5 * (rf_grid_spacing(grid, 2 - axes[0]) + rf_grid_spacing(grid, 2 - axes[1]));
}

/* At k cycles a voxel, the data's curvature is the information over pi k, until the views are too far apart
   to overlap; the prior's rises with k^2. Each filter is the inverse of their sum. */
void rf_preconditioner_design(const rf_preconditioner *preconditioner, const rf_context *context,
                              const rf_scene *scene, rf_penalty_curvatures penalties) {
    const int64_t *shape = scene->grid.shape;
    const double width = (double)rf_max(shape[preconditioner->axes[0]], shape[preconditioner->axes[1]]);
    const double side = rf_preconditioner_voxel_side(preconditioner, &scene->grid);
    for (int i = 0; i < 2; i++) {
        const rf_filter *ramp = &preconditioner->ramps[i];
        for (int32_t j = 0; j <= ramp->size / 2; j++) {
            const double k = vd_max((double)j / ramp->size, LOWEST_FREQUENCY / width);
            const double sine = rf_sincos(RF_PI * k).sin;
            const double of_data = 1 / (RF_PI * k) + width / (double)scene->geometry.views;
            const double curvature =
                of_data + penalties.of_values + penalties.of_differences * 4 * sine * sine;
            ramp->response[j] = (float)(FILTER_GAIN / (curvature * side));
        }
        rf_filter_upload(context, ramp);
    }
}

/* For lines along z, this transposes the input into `work`, and the result back. */
static void filter_along(const rf_distributed_operator *op, const rf_filter *ramp, const int64_t shape[3],
                         int axis, float *in, float *out) {
    const filter_block block = block_of(op->rank, shape, axis);
    const int64_t strides[3] = {block.shape[1] * block.shape[2], block.shape[2], 1};
    rf_filter_lines lines = {.in = in,
                             .out = out,
                             .outer = block.shape[block.outer],
                             .inner = block.shape[block.inner],
                             .outer_stride = strides[block.outer],
                             .inner_stride = strides[block.inner],
                             .stride = strides[axis],
                             .length = (int32_t)shape[axis]};
    void *scratch = (char *)op->work.memory + block.transposed_bytes;
    if (axis != 0 || !op->context->communicator) {
        rf_filter_apply(op->context, ramp, lines, scratch);
        return;
    }
    rf_array_block slab = {
        .data = in, .lines = rf_rank_range(op->rank, shape[0]), .items = {.count = shape[1] * shape[2]}};
    const rf_array_block transposed = {.data = op->work.memory,
                                       .lines = {.count = shape[0]},
                                       .items = {.first = rf_rank_range(op->rank, shape[1]).first * shape[2],
                                                 .count = block.shape[1] * block.shape[2]}};
    rf_backend_fetch(op->context, slab, transposed, sizeof(float));
    lines.in = lines.out = transposed.data;
    rf_filter_apply(op->context, ramp, lines, scratch);
    slab.data = out;
    rf_backend_fetch(op->context, transposed, slab, sizeof(float));
}

void rf_preconditioner_apply(const rf_preconditioner *preconditioner, const rf_distributed_operator *op,
                             const int64_t shape[3], rf_preconditioner_volumes volumes) {
    /* A rank that could not grow its work space has failed, and closed the communicator. */
    if (!op->work.memory)
        return;
    const int64_t voxels = rf_rank_range(op->rank, shape[0]).count * shape[1] * shape[2];
    const rf_multiply_arguments before = {
        .factors = volumes.scales, .x = volumes.input, .out = volumes.input};
    rf_map_run(op->context, RF_MAP_multiply, &before, 1, 1, voxels);
    filter_along(op, &preconditioner->ramps[0], shape, preconditioner->axes[0], volumes.input,
                 volumes.output);
    filter_along(op, &preconditioner->ramps[1], shape, preconditioner->axes[1], volumes.input, volumes.input);
    const rf_multiply_arguments after = {
        .factors = volumes.scales, .x = volumes.input, .y = volumes.output, .out = volumes.output};
    rf_map_run(op->context, RF_MAP_multiply, &after, 1, 1, voxels);
}
