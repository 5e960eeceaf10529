#include "fit/survey.h"

#include "backend/operator.h"
#include "base/alloc.h"
#include "numeric/quantile.h"

#include <stdlib.h>

enum { SAMPLES = 20000, WINDOW = 9 };
/* In standard deviations of the noise. */
static const double BRIGHT = 8, STRIPE = 6;

typedef struct scan {
    int64_t views, rows, columns;
    rf_model model;
    const rf_observed *observed;
    const rf_store *depth;
    float *window;       /* room for three views */
    double *mean, *used; /* of each pixel, over the views */
    double *room;
    rf_survey *found;
} scan;

/* The inverse variance that the noise model gives to a pixel's line integral. */
static double information(const scan *s, int64_t index, double depth) {
    return rf_depth_term(s->model, rf_observed_pixel(s->observed, index), depth).curvature;
}

/* Spread evenly, with no period in common with the columns. */
static int64_t sample_index(const scan *s, int64_t i) {
    const double turns = 0.6180339887498949 * (double)i;
    return (int64_t)((turns - floor(turns)) * (double)(s->views * s->rows * s->columns));
}

static double sample(const scan *s, int64_t i) {
    return *rf_store_read(s->depth, sample_index(s, i), 1, s->window);
}

static bool looks_for_stripes(int64_t views, int64_t columns) {
    return columns >= WINDOW && views >= 8;
}

/* Third differences along a row are blind to smooth structure, and their median to edges. */
static void measure_noise(const scan *s) {
    for (int64_t i = 0; i < SAMPLES; i++) {
        const int64_t at = sample_index(s, i);
        const float *t = at % s->columns + 3 < s->columns ? rf_store_read(s->depth, at, 4, s->window) : NULL;
        s->room[i] =
            t ? fabs(t[3] - t[0] - 3.0 * (t[2] - t[1])) * sqrt(information(s, at + 1, t[1]) / 20) : NAN;
    }
    const double deviation = rf_quantile(s->room, SAMPLES, 0.5) / 0.6745;
    s->found->noise = s->model.loss == RF_POISSON ? 1 : vd_max(deviation * deviation, 0);
}

static void drop(float *depth, int64_t *count) {
    *count += !isnan(*depth);
    *depth = NAN;
}

/* A stray photon in the camera makes a pixel far brighter than its neighbours, across, up and down, and in
 * the views before and after it. A narrow gap in the object runs on in one of those, and is no brighter than
 * air. */
static void mask_bright_spots(const scan *s, int64_t view, const float *before, float *own,
                              const float *after, double typical, double lowest) {
    const int64_t first = view * s->rows * s->columns;
    for (int64_t row = 0; row < s->rows; row++)
        for (int64_t column = 0, i = row * s->columns; column < s->columns && s->columns >= 4;
             column++, i++) {
            const float *t = own + i, left = t[column > 1 ? -2 : 2],
                        right = t[column + 2 < s->columns ? 2 : -2];
            const double dip = vd_min(left, right) - *t;
            if (!(dip > 0.1 * typical && dip > 2 * fabsf(left - right)))
                continue;
            const double least =
                vd_max(BRIGHT * sqrt(s->found->noise / information(s, first + i, *t + dip)), 0.1 * typical);
            const bool lasts = (before && before[i] < *t + 0.5 * dip) || (after && after[i] < *t + 0.5 * dip);
            const int64_t down = 2 * s->columns;
            const bool runs =
                (row > 1 && t[-down] < *t + 0.7 * dip) || (row + 2 < s->rows && t[down] < *t + 0.7 * dip);
            const bool sharp =
                t[column ? -1 : 1] > *t + 0.7 * dip || t[column + 1 < s->columns ? 1 : -1] > *t + 0.7 * dip;
            if (dip > least && ((sharp && !runs && !lasts && s->views > 1) || *t < lowest - 0.2 * typical))
                drop(own + i, &s->found->bright);
        }
}

/* Masks the bright spots, and sums what is left for the stripes. */
static void first_pass(const scan *s, double typical, double lowest) {
    const int64_t pixels = s->rows * s->columns;
    float *before = NULL, *own = rf_store_read(s->depth, 0, pixels, s->window);
    for (int64_t view = 0; view < s->views; view++) {
        float *after = view + 1 < s->views
                           ? rf_store_read(s->depth, (view + 1) * pixels, pixels,
                                           s->window + (s->depth->values ? 0 : (view + 1) % 3 * pixels))
                           : NULL;
        const int64_t dropped = s->found->bright;
        mask_bright_spots(s, view, before, own, after, typical, lowest);
        if (s->found->bright > dropped)
            rf_store_write(s->depth, view * pixels, pixels, own);
        for (int64_t i = 0; i < pixels && looks_for_stripes(s->views, s->columns); i++)
            s->mean[i] += isnan(own[i]) ? 0 : own[i], s->used[i] += !isnan(own[i]);
        before = own, own = after;
    }
}

typedef struct total {
    double sum, used;
} total;

static total add_runs(total t, const float *first, int64_t count, int64_t stride, int64_t run) {
    for (int64_t i = 0; i < count; i++)
        for (const float *x = first + i * stride; x < first + i * stride + run; x++)
            if (!isnan(*x))
                t.sum += *x, t.used++;
    return t;
}

static double mean_of(const float *first, int64_t count, int64_t stride, int64_t run) {
    const total t = add_runs((total){0}, first, count, stride, run);
    return t.sum / t.used;
}

/* Whether a value lies far from its window's median, beside the window's scatter. On an edge it is the
 * median. */
static bool off_level(const double near[WINDOW], double value, double least) {
    double list[WINDOW];
    const double middle = rf_quantile(memcpy(list, near, sizeof list), WINDOW, 0.5);
    for (int i = 0; i < WINDOW; i++)
        list[i] = fabs(near[i] - middle);
    return fabs(value - middle) > vd_max(STRIPE * rf_quantile(list, WINDOW, 0.5), least);
}

/* The same on a steep profile: whether both sides run smoothly towards the middle, and miss it the same way.
 */
static bool off_curve(const double near[WINDOW], double least) {
    const double *middle = near + WINDOW / 2;
    double miss[2];
    for (int side = -1; side <= 1; side += 2) {
        const double a = middle[side], b = middle[2L * side], c = middle[3L * side], d = middle[4L * side];
        miss[side > 0] = *middle - (2 * a - b);
        least = vd_max(least, STRIPE * vd_max(fabs(a - 2 * b + c), fabs(b - 2 * c + d)));
    }
    return miss[0] * miss[1] > 0 && vd_min(fabs(miss[0]), fabs(miss[1])) > 2 * least;
}

/* A pixel that is off in every view stands out, in the mean of all views, from a profile that is otherwise
 * smooth. Its `used` becomes -1. Returns whether there is any. */
static bool find_stripes(const scan *s, double typical) {
    bool any = false;
    for (int64_t row = 0; row < s->rows && looks_for_stripes(s->views, s->columns); row++) {
        double *mean = s->mean + row * s->columns, *used = s->used + row * s->columns;
        for (int64_t c = 0; c < s->columns; c++)
            mean[c] /= used[c];
        for (int64_t c = 0; c < s->columns; c++) {
            const double *near = mean + rf_min(rf_max(c - WINDOW / 2, 0), s->columns - WINDOW);
            if (!(fabs(mean[c] - 0.5 * (near[0] + near[WINDOW - 1])) > 0.01 * typical))
                continue;
            const double noise = sqrt(s->found->noise /
                                      (used[c] * information(s, row * s->columns + c, mean[c]))),
                         least = vd_max(STRIPE * noise, 0.01 * typical);
            if (off_level(near, mean[c], least) || (near + WINDOW / 2 == mean + c && off_curve(near, least)))
                used[c] = -1, any = true;
        }
    }
    return any;
}

static int64_t side_band(const scan *s) {
    return rf_max(s->columns / 40, 1);
}

/* Masks the stripes, and leaves each view's sides in `room`. Returns the greater mean of the end rows. */
static double second_pass(const scan *s, bool striped) {
    const int64_t band = side_band(s), pixels = s->rows * s->columns;
    double *level = s->room, *slope = level + s->views, *higher = slope + s->views;
    total top = {0}, bottom = {0};
    for (int64_t view = 0; view < s->views; view++) {
        float *t = rf_store_read(s->depth, view * pixels, pixels, s->window);
        for (int64_t i = 0; striped && i < pixels; i++)
            if (s->used[i] < 0)
                drop(t + i, &s->found->striped);
        if (striped)
            rf_store_write(s->depth, view * pixels, pixels, t);
        top = add_runs(top, t, 1, 0, s->columns);
        bottom = add_runs(bottom, t + pixels - s->columns, 1, 0, s->columns);
        if (s->columns < 8)
            continue;
        const double left = mean_of(t, s->rows, s->columns, band),
                     right = mean_of(t + s->columns - band, s->rows, s->columns, band);
        level[view] = vd_min(left, right);
        higher[view] = vd_max(left, right);
        slope[view] = mean_of(t + (left < right ? band : s->columns - 2 * band), s->rows, s->columns, band) -
                      level[view];
    }
    return vd_max(bottom.sum / bottom.used, vd_max(top.sum / top.used, -INFINITY));
}

/* The sides of the detector see air if they are level. Through an object that is wider, they slope outwards
   by more than the images vary. */
static void find_air(const scan *s, double most) {
    const int64_t band = side_band(s);
    double *level = s->room, *slope = level + s->views, *higher = slope + s->views;
    if (s->columns < 8)
        return;
    const double air = rf_quantile(level, s->views, 0.5),
                 rise = rf_quantile(slope, s->views, 0.5) * 0.5 * (double)s->columns / (double)band;
    const double spread = rf_quantile(level, s->views, 0.84) - rf_quantile(level, s->views, 0.16);
    const bool level_sides = rise < 0.3 * (most - air) && spread < 0.2 * (most - air);
    s->found->air = level_sides && fabs(air) > spread ? air : 0;
    s->found->wide = rf_quantile(higher, s->views, 0.9) - s->found->air > 0.08 * (most - s->found->air);
}

static void weigh_object(const scan *s, double ends) {
    double first = 0, second = 0;
    for (int64_t i = 0; i < SAMPLES; i++) {
        const double t = sample(s, i) - s->found->air;
        first += isnan(t) ? 0 : t;
        second += isnan(t) ? 0 : t * t;
    }
    const double typical =
        first > 0 ? vd_min(second / first, 20 * sqrt(second / SAMPLES)) : sqrt(second / SAMPLES);
    s->found->attenuation = typical / (0.6 * (double)s->columns);
    s->found->tall = vd_max(ends - s->found->air, 0) > 0.005 * typical;
}

static void lay_out(scan *s, bool stored, rf_arena *arena) {
    const int64_t pixels = s->rows * s->columns,
                  summed = looks_for_stripes(s->views, s->columns) ? pixels : 0;
    s->room = rf_arena_take(arena, rf_max(SAMPLES, 3 * s->views), sizeof(double));
    s->mean = rf_arena_take(arena, summed, sizeof(double));
    s->used = rf_arena_take(arena, summed, sizeof(double));
    s->window = rf_arena_take(arena, stored ? 3 * pixels : 0, sizeof(float));
}

int64_t rf_survey_bytes(const rf_geometry *g, bool stored) {
    rf_arena arena = {0};
    lay_out(&(scan){g->views, g->rows, g->columns}, stored, &arena);
    return arena.used;
}

bool rf_survey_scan(const rf_geometry *g, rf_model model, const rf_observed *observed, uint8_t *mask,
                    const rf_store *depth, rf_survey *survey) {
    scan s = {g->views, g->rows, g->columns, model, observed, depth, .found = survey};
    char *memory = rf_alloc_zero(rf_survey_bytes(g, !depth->values), 1);
    if (!memory)
        return false;
    lay_out(&s, !depth->values, &(rf_arena){memory});
    *survey = (rf_survey){0};
    measure_noise(&s);
    for (int64_t i = 0; i < SAMPLES; i++)
        s.room[i] = sample(&s, i);
    const double most = rf_quantile(s.room, SAMPLES, 0.99);
    for (int64_t i = 0; i < SAMPLES; i++)
        s.room[i] = sample(&s, i);
    const double range = most - rf_quantile(s.room, SAMPLES, 0.01);
    first_pass(&s, range, most - range);
    const double ends = second_pass(&s, find_stripes(&s, range));
    find_air(&s, most);
    weigh_object(&s, ends);
    free(memory);
    for (int64_t i = 0; mask && i < rf_geometry_pixels(g); i++)
        mask[i] = !isnan(depth->values[i]);
    return true;
}
