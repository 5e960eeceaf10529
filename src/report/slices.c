/* Collects evenly spaced slices across each axis of a stack (z, y, x), in one pass along z. Large slices are
   binned. */
#include "report/page.h"

enum { Z, Y, X };
enum {
    MAX_SIDE = 1024,                          /* in pixels: about the width of the page */
    MAX_PNG_HEIGHT = 30000,                   /* browsers decode no image that is much taller */
    MIN_SLICES = 5,                           /* slices are binned until so many fit */
    MAX_SLICES = 128,                         /* more would not show apart on a slider */
    PIXELS_PER_AXIS = RF_PAGE_PIXELS / 18 * 5 /* three such leave a sixth of the page for a sinogram */
};

/* For slices across each axis: the axes of their rows and their columns. */
static const struct {
    int down, across;
    const char *label, *frame_name;
} LAYOUTS[3] = {[Z] = {.down = Y, .across = X, .label = "x across, y down", .frame_name = "z"},
                [Y] = {.down = Z, .across = X, .label = "x across, z down", .frame_name = "y"},
                [X] = {.down = Z, .across = Y, .label = "y across, z down", .frame_name = "x"}};

static bool fits_when_binned(int64_t frames, int64_t rows, int64_t columns, int64_t bin) {
    const int64_t height = rf_ceil_div(rows, bin), width = rf_ceil_div(columns, bin);
    return rf_max(height, width) <= MAX_SIDE &&
           height * width * rf_min(frames, MIN_SLICES) <= PIXELS_PER_AXIS;
}

static bool start_axis(rf_page *page, const double spacing[3], int axis, rf_slices *slices) {
    const int down = LAYOUTS[axis].down, across = LAYOUTS[axis].across;
    const int64_t rows = slices->shape[down], columns = slices->shape[across];
    int64_t bin = 1;
    while (!fits_when_binned(slices->shape[axis], rows, columns, bin))
        bin++;
    const int64_t height = rf_ceil_div(rows, bin), width = rf_ceil_div(columns, bin);
    const int64_t max_frames =
        rf_min(rf_min(PIXELS_PER_AXIS / (height * width), MAX_SLICES), MAX_PNG_HEIGHT / height);
    const rf_picks frames = rf_pick(slices->shape[axis], max_frames);
    const int64_t pixels = frames.count * height * width;
    float *values = rf_page_alloc(page, pixels, sizeof *values);
    if (!values)
        return false;
    memset(values, 0, (size_t)pixels * sizeof *values);
    slices->bins[axis] = bin;
    slices->pictures[axis] = (rf_picture){
        .label = LAYOUTS[axis].label,
        .frame_name = LAYOUTS[axis].frame_name,
        .values = rf_array_dense(values, RF_F32, 3, (const int64_t[]){frames.count, height, width}),
        .frames = frames,
        .pixel_width = spacing[across] * (double)columns / (double)width,
        .pixel_height = spacing[down] * (double)rows / (double)height,
        .unit = "mm"};
    return true;
}

bool rf_slices_start(rf_page *page, const int64_t shape[3], const double spacing[3], int axes,
                     rf_slices *slices) {
    *slices = (rf_slices){.shape = {shape[Z], shape[Y], shape[X]}, .axes = axes};
    for (int axis = Z; axis <= X && axis < axes; axis++)
        if (!start_axis(page, spacing, axis, slices))
            return false;
    return true;
}

/* Adds one row of a slice to the means of its bins. The last bins may be smaller. */
static void add_row(const rf_slices *slices, int axis, int64_t frame, int64_t row, const float *values,
                    int64_t stride) {
    const rf_array *picture = &slices->pictures[axis].values;
    const int64_t bin = slices->bins[axis];
    const int64_t columns = slices->shape[LAYOUTS[axis].across];
    const int64_t height = rf_min(bin, slices->shape[LAYOUTS[axis].down] - row / bin * bin);
    float *means = (float *)picture->data + (frame * picture->shape[1] + row / bin) * picture->shape[2];
    for (int64_t first = 0; first < columns; first += bin) {
        const int64_t width = rf_min(bin, columns - first);
        float sum = 0;
        for (int64_t i = first; i < first + width; i++)
            sum += values[i * stride];
        *means++ += sum / (float)(width * height);
    }
}

/* A plane of constant z may be a slice across z, and holds one row of every other slice. */
static void add_plane(const rf_slices *slices, int64_t z, const float *plane) {
    const int64_t width = slices->shape[X];
    const rf_picks z_picks = slices->pictures[Z].frames;
    for (int64_t frame = 0; frame < z_picks.count; frame++)
        if (rf_picked(z_picks, frame) == z)
            for (int64_t y = 0; y < slices->shape[Y]; y++)
                add_row(slices, Z, frame, y, plane + y * width, 1);
    if (slices->axes == 1)
        return;
    const rf_picks y_picks = slices->pictures[Y].frames, x_picks = slices->pictures[X].frames;
    for (int64_t frame = 0; frame < y_picks.count; frame++)
        add_row(slices, Y, frame, z, plane + rf_picked(y_picks, frame) * width, 1);
    for (int64_t frame = 0; frame < x_picks.count; frame++)
        add_row(slices, X, frame, z, plane + rf_picked(x_picks, frame), width);
}

void rf_slices_add(void *argument, int64_t first, int64_t count, const float *values) {
    const rf_slices *slices = argument;
    for (int64_t i = 0; i < count; i++)
        add_plane(slices, first + i, values + i * slices->shape[Y] * slices->shape[X]);
}

void rf_page_slices(rf_page *page, rf_slices *slices) {
    rf_picture_choose_range(&slices->pictures[Z]);
    RF_HTML(page, "<figure data-kind=\"slices\">\n");
    for (int axis = 0; axis < slices->axes; axis++) {
        rf_picture picture = slices->pictures[axis];
        picture.low = slices->pictures[Z].low;
        picture.high = slices->pictures[Z].high;
        rf_page_picture(page, picture);
    }
    RF_HTML(page, "</figure>\n");
}
