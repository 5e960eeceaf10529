/* Chooses a sample of pixels, gives it a geometry of its own, and projects a volume to it. */
#include "report/pixels.h"

#include "base/alloc.h"
#include "ops/projector.h"

#include <stdlib.h>

/* In pixels: about the width of a picture on the page. More views would leave each fewer pixels. */
enum { MAX_SIDE = 400, MAX_VIEWS = 64 };

static rf_lattice lattice_of(rf_picks picks) {
    return (rf_lattice){.first = (double)picks.first, .step = picks.step, .count = picks.count};
}

bool rf_sample_pixels(rf_page *page, const rf_geometry *geometry, rf_picks views, rf_picks rows,
                      rf_picks columns, rf_sampled_pixels *sample) {
    double *vectors = rf_page_alloc(page, views.count, sizeof(double[RF_VIEW_NUMBERS]));
    if (!vectors)
        return false;
    for (int64_t i = 0; i < views.count; i++) {
        const rf_view whole = rf_view_at(geometry, rf_picked(views, i));
        const rf_view sampled = rf_view_resample(whole, lattice_of(rows), lattice_of(columns));
        rf_view_store(&sampled, vectors, i);
    }
    *sample = (rf_sampled_pixels){.views = views,
                                  .rows = rows,
                                  .columns = columns,
                                  .geometry = *geometry,
                                  .count = views.count * rows.count * columns.count};
    sample->geometry.views = views.count;
    sample->geometry.rows = rows.count;
    sample->geometry.columns = columns.count;
    sample->geometry.vectors = vectors;
    return true;
}

bool rf_sample_views(rf_page *page, const rf_geometry *geometry, int pictures, rf_sampled_pixels *sample) {
    const rf_picks views = rf_pick(geometry->views, MAX_VIEWS);
    for (int64_t step = rf_ceil_div(rf_max(geometry->rows, geometry->columns), MAX_SIDE);; step++) {
        const rf_picks rows = rf_pick(geometry->rows, rf_ceil_div(geometry->rows, step));
        const rf_picks columns = rf_pick(geometry->columns, rf_ceil_div(geometry->columns, step));
        if (views.count * rows.count * columns.count <= RF_PAGE_PIXELS / pictures)
            return rf_sample_pixels(page, geometry, views, rows, columns, sample);
    }
}

/* This calls the general projector. The one for aligned scans would copy the whole volume for these few rays.
 */
void rf_sample_project(rf_page *page, const rf_sampled_pixels *sample, rf_range views, const rf_grid *grid,
                       const float *voxels, const double *pose, float *line_integrals) {
    const rf_scene scene = {.grid = *grid,
                            .geometry = rf_geometry_part(sample->geometry, views.first, views.count),
                            .volume = rf_array_dense(voxels, RF_F32, 3, grid->shape)};
    rf_error *error = page->scope->error;
    rf_se3 placement;
    if (page->status != RF_OK || !rf_page_ok(page, rf_geometry_check(&scene.geometry, error)) ||
        !rf_page_ok(page, rf_placement_read(grid, pose, &placement, error)))
        return;
    const rf_rigid_transform transform = rf_rigid_transform_of(placement);
    const int64_t pixels = rf_geometry_pixels(&scene.geometry);
    float *images = line_integrals + views.first * rf_sample_view_pixels(sample);
    const rf_project_call call = {.scene = &scene,
                                  .trial = {.pose = transform, .anchor = transform},
                                  .images = rf_array_dense(images, RF_F32, 1, &pixels)};
    const rf_context host = rf_context_on_host(page->context);
    void *work = rf_alloc(host.backend->work_bytes(&host, &scene, 1), 1);
    if (work)
        (void)host.backend->project(&host, work, &call); /* a fault shows as a masked pixel */
    else
        page->status = RF_OUT_OF_MEMORY(error, "the report");
    free(work);
}

rf_picture rf_sample_picture(const rf_sampled_pixels *sample, const char *label, const float *values) {
    const rf_view view = rf_view_at(&sample->geometry, 0);
    const int64_t shape[3] = {sample->views.count, sample->rows.count, sample->columns.count};
    return (rf_picture){.label = label,
                        .frame_name = "view",
                        .values = rf_array_dense(values, RF_F32, 3, shape),
                        .frames = sample->views,
                        .pixel_width = v3_norm(view.u),
                        .pixel_height = v3_norm(view.v)};
}
