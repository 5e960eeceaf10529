/* Writes a stack of images as one grey PNG, with each frame under the last. web/pictures.js reads it back. */
#include "base/alloc.h"
#include "numeric/quantile.h"
#include "report/page.h"

#include <inttypes.h>
#include <math.h>
#include <png.h>
#include <stdlib.h>

/* The grey levels. Those from the first to the last span the picture's range. */
enum { MASKED_LEVEL = 0, FIRST_LEVEL = 1, LAST_LEVEL = 255 };
/* The range comes from so many values. It holds them all, but reaches at most the given fraction of its width
   beyond the two quantiles, because far outliers would leave the rest too few grey levels. */
enum { RANGE_SAMPLES = 4096 };
static const double LOW_QUANTILE = 0.002, HIGH_QUANTILE = 0.998, RANGE_MARGIN = 0.5;

rf_picks rf_pick(int64_t total, int64_t max_count) {
    const int64_t step = rf_ceil_div(total, rf_max(max_count, 1));
    const int64_t count = rf_ceil_div(total, step);
    return (rf_picks){.first = (total - 1 - (count - 1) * step) / 2, .step = step, .count = count};
}

void rf_picture_choose_range(rf_picture *picture) {
    const int64_t total = rf_array_count(&picture->values);
    double samples[RANGE_SAMPLES];
    double least = INFINITY, most = -INFINITY;
    int64_t count = 0;
    for (int64_t i = 0; i < rf_min(total, RANGE_SAMPLES); i++) {
        const double value =
            rf_array_value(&picture->values, total <= RANGE_SAMPLES ? i : i * RF_SAMPLE_HASH % total);
        if (!isfinite(value))
            continue;
        samples[count++] = value;
        least = value < least ? value : least;
        most = value > most ? value : most;
    }
    const double low = rf_quantile(samples, count, LOW_QUANTILE);
    const double high = rf_quantile(samples, count, HIGH_QUANTILE);
    const double margin = high > low ? RANGE_MARGIN * (high - low) : INFINITY;
    picture->low = least > low - margin ? least : low - margin;
    picture->high = most < high + margin ? most : high + margin;
    if (picture->high > picture->low)
        return;
    /* A constant or wholly masked picture still needs a range that is not empty. */
    picture->low = isfinite(low) ? low : 0;
    picture->high = picture->low + (picture->low != 0 ? fabs(picture->low) : 1);
}

static uint8_t nearest_level(double levels_above_low) {
    const double level = (FIRST_LEVEL + 0.5) + levels_above_low;
    if (isnan(level))
        return MASKED_LEVEL;
    if (level < FIRST_LEVEL)
        return FIRST_LEVEL;
    return level < LAST_LEVEL ? (uint8_t)level : LAST_LEVEL;
}

static void quantise(const rf_picture *picture, uint8_t *levels) {
    const int64_t rows = picture->values.shape[0] * picture->values.shape[1];
    const int64_t columns = picture->values.shape[2];
    const double scale = (LAST_LEVEL - FIRST_LEVEL) / (picture->high - picture->low);
    for (int64_t row = 0; row < rows; row++) {
        const float *values = (const float *)rf_array_at(&picture->values, row * columns);
        for (int64_t i = 0; i < columns; i++)
            levels[row * columns + i] = nearest_level(scale * (values[i] - picture->low));
    }
}

static void add_image_element(rf_page *page, const rf_picture *picture, const uint8_t *png, int64_t bytes) {
    RF_HTML(page, "<img alt=\"%s\" data-frame-name=\"%s\"", picture->label, picture->frame_name);
    RF_HTML(page, " data-frames=\"%" PRId64 " %" PRId64 " %" PRId64 "\"", picture->frames.first,
            picture->frames.step, picture->values.shape[0]);
    if (picture->frame_numbers)
        rf_page_numbers(page, "numbers", picture->frame_numbers, picture->values.shape[0], 1);
    RF_HTML(page, " data-range=\"%.9g %.9g\"", picture->low, picture->high);
    RF_HTML(page, " data-pixel=\"%.9g %.9g\" data-unit=\"%s\"", picture->pixel_width, picture->pixel_height,
            picture->unit ? picture->unit : "");
    RF_HTML(page, " src=\"data:image/png;base64,");
    rf_page_base64(page, png, bytes);
    RF_HTML(page, "\">\n");
}

void rf_page_picture(rf_page *page, rf_picture picture) {
    if (page->status != RF_OK)
        return;
    if (picture.low == picture.high)
        rf_picture_choose_range(&picture);
    const int64_t *shape = picture.values.shape;
    const int64_t pixels = rf_array_count(&picture.values);
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)shape[2],
                       .height = (png_uint_32)(shape[0] * shape[1]),
                       .format = PNG_FORMAT_GRAY,
                       .flags = PNG_IMAGE_FLAG_FAST};
    png_alloc_size_t png_bytes = PNG_IMAGE_PNG_SIZE_MAX(image);
    uint8_t *levels = rf_alloc(pixels + (int64_t)png_bytes, 1); /* the PNG follows them */
    if (levels)
        quantise(&picture, levels);
    if (levels && png_image_write_to_memory(&image, levels + pixels, &png_bytes, 0, levels, 0, NULL))
        add_image_element(page, &picture, levels + pixels, (int64_t)png_bytes);
    else
        page->status = RF_OUT_OF_MEMORY(page->scope->error, "a picture");
    free(levels);
}
