/* Chooses FBP's method from the geometry, and gives it its memory. */
#include "fit/fbp/fbp.h"

#include "geometry/field_of_view.h"
#include "ops/fourier_operator.h"

#include <stdlib.h>

rf_status rf_fbp_check(const rf_geometry *g, rf_error *error) {
    if (g->detector != RF_FLAT_DETECTOR)
        return RF_REFUSE(
            error, "fbp needs a flat detector, but this one is curved; the method \"statistical\" takes it");
    const int64_t view = rf_first_view_off_circle(g);
    if (view >= 0)
        return RF_REFUSE(error,
                         "fbp needs views on a circle about z, with rows across z and the axis on the "
                         "detector, but view %lld is not such; the method \"statistical\" takes any",
                         (long long)view);
    if (rf_detector_travels(g, 2))
        return RF_REFUSE(error,
                         "fbp needs views on a circle about z, but these travel %g mm along it; the method "
                         "\"statistical\" takes any",
                         rf_scanned_extent(g, 2).travel);
    return RF_OK;
}

static const rf_fbp_method *method_of(const rf_fbp_call *call) {
    return rf_fourier_applies(&call->grid, &call->geometry) ? &rf_fourier_fbp : &rf_fdk;
}

static rf_footprint work_bytes(const rf_fbp_call *call) {
    rf_arena host = {0}, arena = {0};
    (void)method_of(call)->run(call, &host, &arena, NULL, NULL);
    return (rf_footprint){.host = host.used, .backend = arena.used};
}

rf_footprint rf_fbp_bytes(const rf_fbp_call *call) {
    rf_footprint bytes = work_bytes(call);
    if (call->context->device)
        bytes.backend +=
            call->slab.count * call->grid.shape[1] * call->grid.shape[2] * (int64_t)sizeof(float);
    return bytes;
}

rf_range rf_fbp_rows(const rf_fbp_call *call) {
    return method_of(call)->rows(call);
}

/* The backprojection extends the first and the last row outwards, which would fill every slice beyond them.
 */
static void clear_unscanned_slices(const rf_fbp_call *call) {
    /* In slices: one that overlaps the scanned extent by more than rounding is kept. */
    static const double HALF_SLICE = 0.499;
    const rf_extent scanned = rf_scanned_extent(&call->geometry, 2);
    const double spacing = rf_grid_spacing(&call->grid, 2), margin = HALF_SLICE * fabs(spacing);
    const int64_t slice_voxels = call->grid.shape[1] * call->grid.shape[2];
    for (int64_t z = 0; z < call->slab.count; z++) {
        const double height = call->grid.affine[11] + spacing * (double)(call->slab.first + z);
        if (height < scanned.low - margin || height > scanned.high + margin)
            memset(call->volume + z * slice_voxels, 0, (size_t)slice_voxels * sizeof(float));
    }
}

rf_status rf_fbp(const rf_fbp_call *call, rf_error *error) {
    const rf_footprint bytes = work_bytes(call);
    rf_arena host = {.base = rf_alloc(bytes.host, 1)};
    rf_arena arena = {.base = rf_backend_alloc(call->context, bytes.backend)};
    const int64_t shape[3] = {call->slab.count, call->grid.shape[1], call->grid.shape[2]};
    rf_array volume = rf_array_dense(call->volume, RF_F32, 3, shape);
    rf_device_copies copies = {.context = call->context};
    rf_copy_output_from_device(&copies, &volume);
    rf_status status;
    if (host.base && arena.base && copies.status == RF_OK)
        status = method_of(call)->run(call, &host, &arena, volume.data, error);
    else
        status = RF_OUT_OF_MEMORY(error, "the filtered views");
    free(host.base);
    rf_backend_free(call->context, arena.base);
    RF_TRY(rf_device_copies_finish(&copies, status, error));
    clear_unscanned_slices(call);
    return RF_OK;
}
