/* The memory of a scan's corrections, and how they are taken out of line integrals. */
#include "preprocess/corrections.h"

#include "model/attenuation.h"

#include <stdlib.h>
#include <string.h>

void rf_pixel_list_reserve(rf_pixel_list *list, int64_t count) {
    if (count <= list->capacity || list->failed)
        return;
    int64_t *larger = rf_alloc(2 * count, sizeof *larger);
    list->failed = !larger;
    if (!larger)
        return;
    if (list->count)
        memcpy(larger, list->indices, (size_t)list->count * sizeof *larger);
    free(list->indices);
    list->indices = larger;
    list->capacity = 2 * count;
}

void rf_pixel_list_add(rf_pixel_list *list, int64_t index) {
    rf_pixel_list_reserve(list, list->count + 1);
    if (!list->failed)
        list->indices[list->count++] = index;
}

rf_corrections rf_corrections_lay_out(const rf_geometry *g, void *base) {
    rf_arena arena = {.base = base};
    const int64_t pixels = g->rows * g->columns;
    rf_corrections c = {.summary = rf_arena_take(&arena, 1, sizeof *c.summary)};
    c.left_out = rf_arena_take(&arena, g->views, sizeof *c.left_out);
    c.flux = rf_arena_take(&arena, g->views, sizeof(float));
    c.positions = rf_arena_take(&arena, g->views, sizeof(float));
    c.gain_spreads = rf_arena_take(&arena, g->rows, sizeof(float));
    c.row_means = rf_arena_take(&arena, g->rows, sizeof(float));
    c.striped = rf_arena_take(&arena, pixels, sizeof *c.striped);
    for (int term = 0; term < RF_RING_TERMS; term++)
        c.rings[term] = rf_arena_take(&arena, pixels, sizeof(float));
    c.offset_sigmas = rf_arena_take(&arena, pixels, sizeof(float));
    c.bytes = arena.used;
    return c;
}

void rf_correct_line_integrals(const rf_corrections *c, int64_t view, int64_t first_pixel, int64_t count,
                               const float *from, float *to) {
    const float flux = c->flux[view], position = c->positions[view];
    if (!c->summary->has_rings) {
        for (int64_t i = 0; i < count; i++)
            to[i] = from[i] - flux;
        return;
    }
    const float *offsets = c->rings[RF_RING_OFFSET] + first_pixel,
                *drifts = c->rings[RF_RING_DRIFT] + first_pixel;
    const float *slopes = c->rings[RF_RING_SLOPE] + first_pixel;
    for (int64_t i = 0; i < count; i++)
        to[i] = (from[i] - (offsets[i] + drifts[i] * position)) / (1 + slopes[i]) - flux;
}

/* Beyond its ends, the curve goes on straight. */
void rf_linearise(const rf_linearising_curve *curve, float *values, int64_t count) {
    for (int64_t i = 0; curve->step > 0 && i < count; i++) {
        const double place = values[i] / curve->step;
        const int node = (int)vd_clamp(place, 0, RF_CURVE_NODES - 2);
        values[i] =
            (float)(curve->values[node] + (place - node) * (curve->values[node + 1] - curve->values[node]));
    }
}

/* The curve rises, so bisection inverts it. */
static double harden(const rf_linearising_curve *curve, double value) {
    if (!(curve->step > 0))
        return value;
    int low = 0, high = RF_CURVE_NODES - 1;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        *(curve->values[middle] <= value ? &low : &high) = middle;
    }
    return curve->step * (low + (value - curve->values[low]) / (curve->values[high] - curve->values[low]));
}

double rf_measured_line_integral(const rf_corrections *c, double air, int64_t view, int64_t pixel,
                                 double value) {
    const rf_model_parameters parameters = {.air = air + c->flux[view],
                                            .ring_offset =
                                                c->rings[RF_RING_OFFSET][pixel] +
                                                (double)c->rings[RF_RING_DRIFT][pixel] * c->positions[view],
                                            .ring_slope = c->rings[RF_RING_SLOPE][pixel]};
    return rf_rings_forward(&parameters, rf_air_forward(&parameters, harden(&c->summary->curve, value)));
}
