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
    uint8_t *mask;
    float *depth;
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

/* Third differences along a row are blind to smooth structure, and their median to edges. */
static void measure_noise(const scan *s) {
    for (int64_t i = 0; i < SAMPLES; i++) {
        const int64_t at = sample_index(s, i);
        const float *t = s->depth + at;
        s->room[i] = at % s->columns + 3 < s->columns
                         ? fabs(t[3] - t[0] - 3.0 * (t[2] - t[1])) * sqrt(information(s, at + 1, t[1]) / 20)
                         : NAN;
    }
    const double deviation = rf_quantile(s->room, SAMPLES, 0.5) / 0.6745;
    s->found->noise = s->model.loss == RF_POISSON ? 1 : vd_max(deviation * deviation, 0);
}

static void drop(const scan *s, int64_t index, int64_t *count) {
    *count += s->mask[index];
    s->mask[index] = 0;
    s->depth[index] = NAN;
}

/* A stray photon in the camera makes a pixel far brighter than its neighbours, across, up and down, and in
 * the views before and after it. A narrow gap in the object runs on in one of those, and is no brighter than
 * air. */
static void mask_bright_spots(const scan *s, double typical, double lowest) {
    const int64_t pixels = s->rows * s->columns;
    for (int64_t line = 0; line < s->views * s->rows; line++)
        for (int64_t column = 0, i = line * s->columns; column < s->columns && s->columns >= 4;
             column++, i++) {
            const float *t = s->depth + i, left = t[column > 1 ? -2 : 2],
                        right = t[column + 2 < s->columns ? 2 : -2];
            const double dip = vd_min(left, right) - *t;
            if (!(dip > 0.1 * typical && dip > 2 * fabsf(left - right)))
                continue;
            const double least =
                vd_max(BRIGHT * sqrt(s->found->noise / information(s, i, *t + dip)), 0.1 * typical);
            const int64_t view = line / s->rows;
            const bool lasts = (view > 0 && t[-pixels] < *t + 0.5 * dip) ||
                               (view + 1 < s->views && t[pixels] < *t + 0.5 * dip);
            const int64_t row = line % s->rows, down = 2 * s->columns;
            const bool runs =
                (row > 1 && t[-down] < *t + 0.7 * dip) || (row + 2 < s->rows && t[down] < *t + 0.7 * dip);
            const bool sharp =
                t[column ? -1 : 1] > *t + 0.7 * dip || t[column + 1 < s->columns ? 1 : -1] > *t + 0.7 * dip;
            if (dip > least && ((sharp && !runs && !lasts && s->views > 1) || *t < lowest - 0.2 * typical))
                drop(s, i, &s->found->bright);
        }
}

static double mean_of(const float *first, int64_t count, int64_t stride, int64_t run) {
    double sum = 0, used = 0;
    for (int64_t i = 0; i < count; i++)
        for (const float *t = first + i * stride; t < first + i * stride + run; t++)
            if (!isnan(*t))
                sum += *t, used++;
    return sum / used;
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
 * smooth. */
static void mask_stripes(const scan *s, double typical) {
    const int64_t pixels = s->rows * s->columns;
    double *mean = s->room, *used = mean + s->columns;
    for (int64_t row = 0; row < s->rows && s->columns >= WINDOW && s->views >= 8; row++) {
        memset(mean, 0, 2 * (size_t)s->columns * sizeof *mean);
        for (const float *t = s->depth + row * s->columns; t < s->depth + s->views * pixels; t += pixels)
            for (int64_t c = 0; c < s->columns; c++)
                mean[c] += isnan(t[c]) ? 0 : t[c], used[c] += !isnan(t[c]);
        for (int64_t c = 0; c < s->columns; c++)
            mean[c] /= used[c];
        for (int64_t c = 0; c < s->columns; c++) {
            const double *near = mean + rf_min(rf_max(c - WINDOW / 2, 0), s->columns - WINDOW);
            if (!(fabs(mean[c] - 0.5 * (near[0] + near[WINDOW - 1])) > 0.01 * typical))
                continue;
            const double noise = sqrt(s->found->noise /
                                      (used[c] * information(s, row * s->columns + c, mean[c]))),
                         least = vd_max(STRIPE * noise, 0.01 * typical);
            const bool striped =
                off_level(near, mean[c], least) || (near + WINDOW / 2 == mean + c && off_curve(near, least));
            for (int64_t view = 0; striped && view < s->views; view++)
                drop(s, view * pixels + row * s->columns + c, &s->found->striped);
        }
    }
}

/* The sides of the detector see air if they are level. Through an object that is wider, they slope outwards
   by more than the images vary. */
static void find_air(const scan *s, double most) {
    const int64_t band = rf_max(s->columns / 40, 1), pixels = s->rows * s->columns;
    double *level = s->room, *slope = level + s->views, *higher = slope + s->views;
    if (s->columns < 8)
        return;
    for (int64_t view = 0; view < s->views; view++) {
        const float *t = s->depth + view * pixels;
        const double left = mean_of(t, s->rows, s->columns, band),
                     right = mean_of(t + s->columns - band, s->rows, s->columns, band);
        level[view] = vd_min(left, right);
        higher[view] = vd_max(left, right);
        slope[view] = mean_of(t + (left < right ? band : s->columns - 2 * band), s->rows, s->columns, band) -
                      level[view];
    }
    const double air = rf_quantile(level, s->views, 0.5),
                 rise = rf_quantile(slope, s->views, 0.5) * 0.5 * (double)s->columns / (double)band;
    const double spread = rf_quantile(level, s->views, 0.84) - rf_quantile(level, s->views, 0.16);
    const bool level_sides = rise < 0.3 * (most - air) && spread < 0.2 * (most - air);
    s->found->air = level_sides && fabs(air) > spread ? air : 0;
    s->found->wide = rf_quantile(higher, s->views, 0.9) - s->found->air > 0.08 * (most - s->found->air);
}

static void weigh_object(const scan *s) {
    double first = 0, second = 0, ends = 0;
    for (int64_t i = 0; i < SAMPLES; i++) {
        const double t = s->depth[sample_index(s, i)] - s->found->air;
        first += isnan(t) ? 0 : t;
        second += isnan(t) ? 0 : t * t;
    }
    const double typical =
        first > 0 ? vd_min(second / first, 20 * sqrt(second / SAMPLES)) : sqrt(second / SAMPLES);
    s->found->attenuation = typical / (0.6 * (double)s->columns);
    for (int64_t row = 0; row < s->rows; row += rf_max(s->rows - 1, 1))
        ends = vd_max(mean_of(s->depth + row * s->columns, s->views, s->rows * s->columns, s->columns) -
                          s->found->air,
                      ends);
    s->found->tall = ends > 0.005 * typical;
}

bool rf_survey_scan(const rf_context *host, const rf_geometry *g, rf_model model, const rf_observed *observed,
                    uint8_t *mask, float *depth, rf_survey *survey) {
    const scan s = {
        g->views,   g->rows,
        g->columns, model,
        observed,   mask,
        depth,      rf_alloc(rf_max(SAMPLES, rf_max(3 * g->views, 2 * g->columns)), sizeof(double)),
        survey};
    if (!s.room)
        return false;
    *survey = (rf_survey){0};
    rf_map_run(host, RF_MAP_measure, &(rf_scan_arguments){model, *observed, .images = depth}, g->views,
               g->rows, g->columns);
    measure_noise(&s);
    for (int64_t i = 0; i < SAMPLES; i++)
        s.room[i] = depth[sample_index(&s, i)];
    const double most = rf_quantile(s.room, SAMPLES, 0.99);
    for (int64_t i = 0; i < SAMPLES; i++)
        s.room[i] = depth[sample_index(&s, i)];
    const double range = most - rf_quantile(s.room, SAMPLES, 0.01);
    mask_bright_spots(&s, range, most - range);
    mask_stripes(&s, range);
    find_air(&s, most);
    weigh_object(&s);
    free(s.room);
    return true;
}
