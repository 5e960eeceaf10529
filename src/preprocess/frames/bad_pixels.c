/* Tests each pixel for the defects in the order of rf_defect, and counts it under the first that it has. */
#include "preprocess/frames/bad_pixels.h"

#include "base/size.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

/* A pixel that reads nothing is dead when most of its neighbours read more than this many counts: Poisson
   noise about such a mean gives 0 once in 10^43 draws. */
static const double BRIGHT_COUNTS = 100;

void rf_subtract_dark(float *flat, float *dark, int64_t pixels) {
    for (int64_t i = 0; i < pixels; i++) {
        if (dark[i] < 0)
            dark[i] = 0;
        if (flat)
            flat[i] -= dark[i];
    }
}

static double above_dark(const rf_bad_pixel_rules *rules, const float *image, int64_t pixel) {
    return (double)image[pixel] - (rules->dark ? rules->dark[pixel] : 0);
}

static bool among_bright_pixels(const rf_bad_pixel_rules *rules, const float *image, int64_t pixel) {
    const int64_t row = pixel / rules->columns, column = pixel % rules->columns;
    int neighbours = 0, bright = 0;
    for (int64_t y = rf_max(row - 1, 0); y <= rf_min(row + 1, rules->rows - 1); y++)
        for (int64_t x = rf_max(column - 1, 0); x <= rf_min(column + 1, rules->columns - 1); x++) {
            if (y == row && x == column)
                continue;
            neighbours++;
            if (above_dark(rules, image, y * rules->columns + x) > BRIGHT_COUNTS)
                bright++;
        }
    return 2 * bright > neighbours;
}

static bool user_masks(const rf_bad_pixel_rules *rules, int64_t view, int64_t pixel) {
    for (int i = 0; i < RF_USER_MASKS; i++) {
        const rf_user_mask *mask = &rules->user_masks[i];
        const int64_t frame = mask->views > 1 ? view : 0;
        if (mask->values && mask->values[frame * rules->rows * rules->columns + pixel] == 0)
            return true;
    }
    return false;
}

rf_defect rf_defect_of(const rf_bad_pixel_rules *rules, int64_t view, int64_t pixel) {
    const float *image = rules->values + view * rules->rows * rules->columns;
    if (user_masks(rules, view, pixel))
        return RF_DEFECT_USER_MASK;
    if (!isfinite(image[pixel]))
        return RF_DEFECT_NOT_FINITE;
    if (!rules->counts)
        return image[pixel] >= rules->saturation ? RF_DEFECT_SATURATED : RF_DEFECTS;
    if (image[pixel] < 0)
        return RF_DEFECT_NEGATIVE;
    if ((rules->photons && !(rules->photons[pixel] > 0 && isfinite(rules->photons[pixel]))) ||
        (rules->dark && isnan(rules->dark[pixel])))
        return RF_DEFECT_FLAT;
    if (image[pixel] >= rules->saturation)
        return RF_DEFECT_SATURATED;
    if (above_dark(rules, image, pixel) <= 0 && among_bright_pixels(rules, image, pixel))
        return RF_DEFECT_DEAD;
    return RF_DEFECTS;
}

/* From 2^23 on, a float has no fraction. */
static bool is_whole(float count) {
    return count >= 0x1p23F || (float)(int32_t)count == count;
}

/* Most runs of pixels have nothing to report but fractions, and the compiler can test a run at once. */
enum { RUN = 32 };

static bool all_between(const float *values, float low, float high) {
    int inside = 1;
    for (int i = 0; i < RUN; i++)
        inside &= (values[i] > low) & (values[i] < high);
    return inside;
}

static bool run_is_plain(const rf_bad_pixel_rules *rules, int64_t view, int64_t first) {
    const int64_t pixels = rules->rows * rules->columns;
    const float *values = rules->values + view * pixels + first;
    /* Above 2^23 the test for a fraction would overflow. */
    const double top = rules->counts && rules->saturation > 0x1p23 ? 0x1p23 : rules->saturation;
    if (!all_between(values, rules->counts ? 0 : -INFINITY, (float)top))
        return false;
    for (int i = 0; i < RF_USER_MASKS; i++) {
        const rf_user_mask *mask = &rules->user_masks[i];
        if (mask->values &&
            !all_between(mask->values + (mask->views > 1 ? view : 0) * pixels + first, 0, INFINITY))
            return false;
    }
    int above_dark = 1;
    for (int i = 0; rules->dark && i < RUN; i++)
        above_dark &= values[i] > rules->dark[first + i];
    return above_dark && (!rules->photons || all_between(rules->photons + first, 0, INFINITY));
}

static int fractions_in_run(const float *counts) {
    int fractions = 0;
    for (int i = 0; i < RUN; i++)
        fractions += (float)(int32_t)counts[i] != counts[i];
    return fractions;
}

static bool test_pixel(const rf_bad_pixel_rules *rules, int64_t view, int64_t pixel, rf_bad_pixels *found) {
    const int64_t pixels = rules->rows * rules->columns;
    const float *image = rules->values + view * pixels;
    const rf_defect defect = rf_defect_of(rules, view, pixel);
    if (defect != RF_DEFECTS) {
        found->masked[defect]++;
        return false;
    }
    found->used++;
    if (rules->counts && above_dark(rules, image, pixel) < 0)
        found->below_dark++;
    if (rules->counts && !is_whole(image[pixel])) {
        if (found->fractional == 0)
            found->first_fractional = view * pixels + pixel;
        found->fractional++;
    }
    return true;
}

rf_bad_pixels rf_mask_bad_pixels(const rf_bad_pixel_rules *rules, uint8_t *mask) {
    const int64_t pixels = rules->rows * rules->columns;
    rf_bad_pixels found = {.first_fractional = -1};
    for (int64_t view = 0; view < rules->views; view++, mask += pixels)
        for (int64_t first = 0; first < pixels; first += RUN) {
            const bool plain = first + RUN <= pixels && run_is_plain(rules, view, first);
            const int fractions =
                plain && rules->counts ? fractions_in_run(rules->values + view * pixels + first) : 0;
            if (plain && (fractions == 0 || found.fractional > 0)) {
                memset(mask + first, 1, RUN);
                found.used += RUN;
                found.fractional += fractions;
                continue;
            }
            for (int64_t pixel = first; pixel < rf_min(first + RUN, pixels); pixel++)
                mask[pixel] = test_pixel(rules, view, pixel, &found);
        }
    return found;
}
