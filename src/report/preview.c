#include "report/preview.h"

#include "geometry/field_of_view.h"
#include "io/paths.h"

rf_status rf_preview_add(rf_scope *scope, rf_preview *preview, int frame, double number, const rf_grid *grid,
                         const float *slice) {
    rf_page page = {.scope = scope};
    const int64_t shape[3] = {1, grid->shape[1], grid->shape[2]};
    const double spacing[3] = {rf_grid_spacing(grid, 2), rf_grid_spacing(grid, 1), rf_grid_spacing(grid, 0)};
    rf_slices binned;
    if (!rf_slices_start(&page, shape, spacing, 1, &binned))
        return page.status;
    rf_slices_add(&binned, 0, 1, slice);
    const rf_array *values = &binned.pictures[0].values;
    const int64_t pixels = rf_array_count(values);
    rf_picture *stack = &preview->picture;
    if (!stack->values.data) {
        float *frames = rf_scope_alloc(scope, preview->capacity * pixels, sizeof *frames, "the preview");
        RF_NEED(frames);
        *stack = binned.pictures[0];
        stack->values = rf_array_dense(
            frames, RF_F32, 3, (const int64_t[]){preview->capacity, values->shape[1], values->shape[2]});
        stack->frame_name = preview->frame_name;
        stack->frame_numbers = preview->numbers;
    }
    memcpy((float *)stack->values.data + frame * pixels, values->data, (size_t)pixels * sizeof(float));
    preview->numbers[frame] = number;
    return RF_OK;
}

rf_status rf_preview_draw(rf_scope *scope, const rf_preview *preview, const char *job_path,
                          const char *path) {
    const char *title = rf_scope_format(scope, "%s: rayfit preview", rf_path_name(job_path));
    RF_NEED(title);
    const rf_page_header header = {.title = title,
                                   .success = true,
                                   .verdict = "A preview, from a few rows of the scan.",
                                   .notes = scope->notes.data};
    rf_page *page;
    RF_TRY(rf_page_start(scope, NULL, header, &page));
    RF_HTML(page, "<section><h2>Slices</h2>\n<p>Attenuation per mm.</p>\n<figure data-kind=\"slices\" "
                  "class=\"wide\">\n");
    rf_page_picture(page, preview->picture);
    RF_HTML(page, "</figure></section>\n");
    return rf_page_write(page, path);
}
