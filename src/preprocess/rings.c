/* A row's sinogram is averaged over sectors of the arc, and split into bands of spatial frequency by the a
   trous wavelet transform. In each band, what all sectors have in common at a column is a stripe, or matter
   that is concentric with the axis. Matter shows alike at the mirrored column, so the difference of the two
   measures the gains' spread. A Wiener filter then takes the detector's share. */
#include "preprocess/rings.h"

#include "numeric/quantile.h"

/* Fewer columns do not show the gains' spread, and with fewer mirrored ones it is taken from single columns.
 */
enum { MAX_SECTORS = 32, MIN_VIEWS = 16, MIN_COLUMNS = 64, MIN_MIRRORED_COLUMNS = 16 };
/* The coarsest band has stripes about 2 to this power wide. Only the finest bands show drift and slope, and
   there a single stripe counts even on a detector whose other pixels are even. */
enum { BANDS = 5, FINE_BANDS = 2 };
/* The standard deviation of white noise in each band. */
static const double WHITE[BANDS] = {0.723, 0.286, 0.178, 0.122, 0.086};
/* The spread in a band is at least that of white gains, and at most this multiple of the finer band's. The
   object could be mistaken for more. */
static const double MAX_SPREAD_GROWTH = 1.2;
/* Huber's estimate clips the sectors at so many standard deviations. */
static const float CLIP_SIGMAS = 2.5F;
enum { HUBER_STEPS = 3 };
/* Of normal noise: its standard deviation over its mean size, and the median of its square. */
static const float SIGMA_OVER_MEAN_SIZE = 1.25F;
static const double MEDIAN_SQUARE = 0.455;
/* Stripes are there if the median ratio of a square to its expected value exceeds 1 by this over the root of
   the count, which is 6 of its own standard deviations. */
static const double SIGNIFICANT_EXCESS = 20;
/* Stripes change from one column to the next by at least this fraction of their size, even through a
   detector's blur. A smooth object that stays near the axis does not. */
static const double MIN_ROUGHNESS = 0.85;
/* A column's energy is its own, and not the spread's or the object's, beyond these multiples of the expected
 * one. */
static const double SPREAD_MULTIPLE = 3, NOISE_MULTIPLE = 9;
/* A single stripe on an even detector must have this multiple of the noise's energy. */
static const double SINGLE_STRIPE_MULTIPLE = 25;
/* A feature is seldom exactly concentric, so what it has in common on both sides counts by this factor. */
static const double CONCENTRIC_WEIGHT = 0.5;
/* Neighbouring sectors count as correlated by at most this much. */
static const double MAX_CORRELATION = 0.8;
/* A detector whose gains are all nearer to 1 than this is left alone. */
static const float HARMLESS_OFFSET = 1e-4F;
/* A gain changes with the line integral by no more than this, or the pixel would be a masked stripe. */
static const double MAX_SLOPE = 0.5;

/* Arrays of (sector, column), and of columns. */
typedef struct row_work {
    const rf_scan *scan;
    int64_t sectors, columns;
    double axis;
    float *smooth, *band,
        *level; /* what is left for the coarser bands, this band, and the smoothed intensity */
    float *line, *mean_level;
    float *scale, *sum;             /* for Huber's estimate */
    float *estimate[RF_RING_TERMS]; /* in this band */
    float *variance[RF_RING_TERMS]; /* of those, with the sectors' correlation */
    float *white_variance;          /* the part of the first that is independent noise */
    float *energy, *lagged;
    double *samples;
} row_work;

static row_work lay_out_row(const rf_geometry *g, rf_arena *arena) {
    row_work w = {.columns = g->columns};
    float **const tables[] = {&w.smooth, &w.band, &w.level};
    for (int i = 0; i < RF_COUNT(tables); i++)
        *tables[i] = rf_arena_take(arena, MAX_SECTORS * g->columns, sizeof(float));
    float **const lines[] = {&w.line,           &w.mean_level, &w.scale, &w.sum,
                             &w.white_variance, &w.energy,     &w.lagged};
    for (int i = 0; i < RF_COUNT(lines); i++)
        *lines[i] = rf_arena_take(arena, g->columns, sizeof(float));
    for (int term = 0; term < RF_RING_TERMS; term++) {
        w.estimate[term] = rf_arena_take(arena, g->columns, sizeof(float));
        w.variance[term] = rf_arena_take(arena, g->columns, sizeof(float));
    }
    w.samples = rf_arena_take(arena, g->columns, sizeof(double));
    return w;
}

void rf_rings_lay_out(rf_rings *rings, const rf_geometry *g, int threads, rf_arena *arena) {
    rf_arena one = {0};
    (void)lay_out_row(g, &one);
    *rings = (rf_rings){.threads = (int)rf_min(threads, g->rows), .thread_bytes = one.used};
    rings->memory = rf_arena_take(arena, rings->threads, (size_t)one.used);
}

static float position_of(int64_t index, int64_t count) {
    return (float)(((double)index + 0.5) / (double)count - 0.5);
}

/* Each view is filled first, or a masked pixel would shift its sector's mean to the other views. */
static void average_sectors(const row_work *w, int64_t row) {
    const rf_scan *scan = w->scan;
    const int64_t columns = w->columns, views = scan->arc.count;
    memset(w->smooth, 0, (size_t)(w->sectors * columns) * sizeof(float));
    for (int64_t sector = 0; sector < w->sectors; sector++) {
        const rf_range places =
            rf_range_between(sector * views / w->sectors, (sector + 1) * views / w->sectors);
        const float weight = 1 / (float)places.count;
        float *restrict mean = w->smooth + sector * columns;
        for (int64_t place = places.first; place < rf_range_end(places); place++) {
            const int64_t first =
                (rf_arc_at(&scan->arc, place)->number * scan->geometry->rows + row) * columns;
            const float *values = rf_store_read(scan->line_integrals, first, columns, w->line);
            if (rf_first_nan(values, columns) < columns) {
                values = memmove(w->line, values, (size_t)columns * sizeof *values);
                rf_fill_gaps(w->line, columns);
            }
            for (int64_t c = 0; c < columns; c++)
                mean[c] += weight * values[c];
        }
    }
}

/* Beyond its ends a line is turned about them, which continues a slope. */
static float value_at(const float *line, int64_t columns, int64_t c) {
    if (c < 0)
        return 2 * line[0] - line[rf_min(-c, columns - 1)];
    return c < columns ? line[c] : 2 * line[columns - 1] - line[rf_max(2 * (columns - 1) - c, 0)];
}

/* The cubic B-spline filter, with its taps `h` apart. */
static void smooth_line(const float *restrict from, int64_t columns, int64_t h, float *restrict to) {
    for (int64_t c = 2 * h; c < columns - 2 * h; c++)
        to[c] = (6 * from[c] + 4 * (from[c - h] + from[c + h]) + (from[c - 2 * h] + from[c + 2 * h])) / 16;
    for (int64_t i = 0; i < rf_min(4 * h, 2 * columns); i++) {
        const int64_t c = i % 2 ? columns - 1 - i / 2 : i / 2;
        const float near = value_at(from, columns, c - h) + value_at(from, columns, c + h);
        to[c] = (6 * from[c] + 4 * near +
                 (value_at(from, columns, c - 2 * h) + value_at(from, columns, c + 2 * h))) /
                16;
    }
}

/* Takes the next band out of `smooth`. */
static void split_band(const row_work *w, int band) {
    for (int64_t at = 0; at < w->sectors * w->columns; at += w->columns) {
        smooth_line(w->smooth + at, w->columns, 1L << band, w->line);
        for (int64_t c = 0; c < w->columns; c++) {
            w->band[at + c] = w->smooth[at + c] - w->line[c];
            w->smooth[at + c] = w->line[c];
        }
    }
}

static float clip(float x, float limit) {
    const float at_most = x < limit ? x : limit;
    return at_most > -limit ? at_most : -limit;
}

/* The mean over the sectors of each column's deviation from its estimate, clipped; or of the size of that. */
static void mean_deviation(const row_work *w, bool of_size, float *restrict mean) {
    const float *restrict estimate = w->estimate[RF_RING_OFFSET], *restrict scale = w->scale;
    const float weight = 1 / (float)w->sectors;
    memset(mean, 0, (size_t)w->columns * sizeof *mean);
    for (const float *restrict band = w->band; band < w->band + w->sectors * w->columns; band += w->columns)
        for (int64_t c = 0; c < w->columns; c++) {
            const float deviation = clip(band[c] - estimate[c], CLIP_SIGMAS * scale[c]);
            mean[c] += weight * (of_size ? fabsf(deviation) : deviation);
        }
}

/* What the sectors have in common. An edge that lingers on a column shows in only a few of them. With no
   steps this is their plain mean, and its scale their mean deviation. */
static void estimate_offsets(const row_work *w, int steps) {
    float *estimate = w->estimate[RF_RING_OFFSET];
    for (int64_t c = 0; c < w->columns; c++) {
        estimate[c] = 0;
        w->scale[c] = FLT_MAX / 4;
    }
    for (int step = 0; step <= steps; step++) {
        mean_deviation(w, false, w->sum);
        for (int64_t c = 0; c < w->columns; c++)
            estimate[c] += w->sum[c];
        mean_deviation(w, true, w->sum);
        for (int64_t c = 0; c < w->columns; c++)
            w->scale[c] = SIGMA_OVER_MEAN_SIZE * w->sum[c];
    }
}

/* The mean over a window of so many columns to each side. */
static void window_means(const row_work *w, const float *values, int64_t radius, float *means) {
    w->samples[0] = values[0];
    for (int64_t c = 1; c < w->columns; c++)
        w->samples[c] = w->samples[c - 1] + values[c];
    for (int64_t c = 0; c < w->columns; c++) {
        const int64_t before = rf_max(c - radius - 1, -1), last = rf_min(c + radius, w->columns - 1);
        means[c] =
            (float)((w->samples[last] - (before < 0 ? 0 : w->samples[before])) / (double)(last - before));
    }
}

/* Regresses the band on the position along the arc or on the intensity, and takes that part out of it. Leaves
   the regressor's sum of squares in the variance. */
static void fit_trend(const row_work *w, int term) {
    float *estimate = w->estimate[term], *squares = w->variance[term];
    memset(estimate, 0, (size_t)w->columns * sizeof *estimate);
    memset(squares, 0, (size_t)w->columns * sizeof *squares);
    for (int pass = 0; pass < 2; pass++)
        for (int64_t sector = 0; sector < w->sectors; sector++) {
            float *band = w->band + sector * w->columns;
            const float *level = w->level + sector * w->columns, position = position_of(sector, w->sectors);
            for (int64_t c = 0; c < w->columns; c++) {
                const float x = term == RF_RING_DRIFT ? position : level[c];
                if (pass == 0) {
                    estimate[c] += x * band[c];
                    squares[c] += x * x + FLT_MIN;
                } else {
                    band[c] -= x * (estimate[c] / squares[c]);
                }
            }
        }
    for (int64_t c = 0; c < w->columns; c++)
        estimate[c] /= squares[c];
}

/* Fills the estimates and their variances, and leaves the residuals in the band. Matter that moves slowly
   makes neighbouring sectors alike, so they count as fewer. */
static void estimate_band(const row_work *w, int band) {
    const int64_t columns = w->columns, values = w->sectors * columns;
    estimate_offsets(w, HUBER_STEPS);
    for (int64_t at = 0; at < values; at += columns)
        for (int64_t c = 0; c < columns; c++)
            w->band[at + c] =
                clip(w->band[at + c] - w->estimate[RF_RING_OFFSET][c], CLIP_SIGMAS * w->scale[c]);
    const int terms = band < FINE_BANDS ? RF_RING_TERMS : 1;
    for (int term = 1; term < terms; term++)
        fit_trend(w, term);
    memset(w->sum, 0, (size_t)columns * sizeof(float));
    memset(w->line, 0, (size_t)columns * sizeof(float));
    for (int64_t at = 0; at < values; at += columns)
        for (int64_t c = 0; c < columns; c++) {
            w->sum[c] += w->band[at + c] * w->band[at + c];
            w->line[c] += at ? w->band[at + c] * w->band[at - columns + c] : 0;
        }
    window_means(w, w->sum, 4L << band, w->energy);
    window_means(w, w->line, 4L << band, w->lagged);
    for (int64_t c = 0; c < columns; c++) {
        const double correlation = vd_clamp((double)w->lagged[c] / w->energy[c], 0, MAX_CORRELATION);
        const double of_sector = w->sum[c] / (double)(w->sectors - terms) + FLT_MIN;
        const double inflated = of_sector * (1 + correlation) / (1 - correlation);
        w->white_variance[c] = (float)(of_sector * (1 - correlation / MAX_CORRELATION) / (double)w->sectors);
        w->variance[RF_RING_OFFSET][c] = (float)(inflated / (double)w->sectors);
        for (int term = 1; term < terms; term++)
            w->variance[term][c] = (float)vd_min(inflated / w->variance[term][c], FLT_MAX);
    }
}

/* The column that mirrors this one about the axis, or -1. */
static int64_t mirror_of(const row_work *w, int64_t c) {
    const double mirror = 2 * w->axis - (double)c + 0.5;
    return mirror >= 0 && mirror < (double)w->columns ? (int64_t)mirror : -1;
}

/* A column's evidence on a term's spread: a square, and what noise alone would make it. For the offset it is
   the part that is odd about the axis, unless the axis is so near an end that few columns have a mirror. */
static bool evidence_at(const row_work *w, int term, int64_t c, double *square, double *noise) {
    const float *estimate = w->estimate[term], *variance = w->variance[term];
    const bool has_mirrors = vd_min(w->axis, (double)w->columns - w->axis) > MIN_MIRRORED_COLUMNS;
    *square = (double)estimate[c] * estimate[c];
    *noise = variance[c];
    if (term != RF_RING_OFFSET || !has_mirrors)
        return true;
    const int64_t mirror = mirror_of(w, c);
    if (mirror <= c)
        return false;
    *square = 0.5 * (estimate[c] - estimate[mirror]) * (estimate[c] - estimate[mirror]);
    *noise = 0.5 * (variance[c] + variance[mirror]);
    return true;
}

/* Of the square less the noise, or of their ratio. */
static double median_evidence(const row_work *w, int term, bool as_ratio, int64_t *count) {
    *count = 0;
    for (int64_t c = 0; c < w->columns; c++) {
        double square, noise;
        if (evidence_at(w, term, c, &square, &noise))
            w->samples[(*count)++] =
                as_ratio ? square / MEDIAN_SQUARE / noise : square / MEDIAN_SQUARE - noise;
    }
    return rf_quantile(w->samples, *count, 0.5);
}

static bool is_significant(const row_work *w, int term) {
    int64_t count;
    const double ratio = median_evidence(w, term, true, &count);
    return ratio > 1 + SIGNIFICANT_EXCESS / sqrt((double)count);
}

static bool is_rough(const row_work *w) {
    const float *estimate = w->estimate[RF_RING_OFFSET];
    double medians[2];
    for (int of_steps = 0; of_steps < 2; of_steps++) {
        for (int64_t c = 1; c < w->columns; c++)
            w->samples[c - 1] = fabsf(of_steps ? estimate[c] - estimate[c - 1] : estimate[c]);
        medians[of_steps] = rf_quantile(w->samples, w->columns - 1, 0.5);
    }
    return medians[1] > MIN_ROUGHNESS * medians[0];
}

/* The variance of a term over the detector. */
static double spread_of(const row_work *w, int term) {
    int64_t count;
    return vd_max(median_evidence(w, term, false, &count), 0);
}

static void measure_energy(const row_work *w, int term, int band) {
    for (int64_t c = 0; c < w->columns; c++)
        w->line[c] = w->estimate[term][c] * w->estimate[term][c];
    window_means(w, w->line, 2L << band, w->energy);
}

/* Within a column of the mirror, as the axis is not known exactly. With no mirror, all could be the object.
 */
static double mirrored_energy(const row_work *w, int64_t c) {
    const int64_t mirror = mirror_of(w, c);
    if (mirror < 0)
        return w->energy[c];
    return vd_max(vd_max(w->energy[rf_max(mirror - 1, 0)], w->energy[mirror]),
                  w->energy[rf_min(mirror + 1, w->columns - 1)]);
}

/* What a column has beyond the spread and its mirror: the variance of a stripe of its own. */
static double own_energy(const row_work *w, int64_t c, double spread) {
    const double noise_multiple = spread > 0 ? NOISE_MULTIPLE : SINGLE_STRIPE_MULTIPLE;
    return vd_max(w->energy[c] - SPREAD_MULTIPLE * vd_max(mirrored_energy(w, c), spread) -
                      noise_multiple * w->variance[RF_RING_OFFSET][c],
                  0);
}

/* On a detector with stripes, the noise that the views have in common is taken too, as it makes the same
 * rings. */
static void add_offsets(const row_work *w, int band, double spread, float *offsets, float *variances) {
    measure_energy(w, RF_RING_OFFSET, band);
    for (int64_t c = 0; c < w->columns; c++) {
        const double noise = w->variance[RF_RING_OFFSET][c], white = spread > 0 ? w->white_variance[c] : 0;
        const double of_detector = spread + own_energy(w, c, spread);
        const double both_sides = vd_min(w->energy[c], mirrored_energy(w, c));
        const double concentric =
            CONCENTRIC_WEIGHT * vd_max(both_sides - SPREAD_MULTIPLE * (spread + noise), 0);
        const double all = of_detector + noise + concentric;
        offsets[c] += (float)((of_detector + white) / all * w->estimate[RF_RING_OFFSET][c]);
        variances[c] += (float)(of_detector * (noise + concentric) / all);
    }
}

/* What stands out from the spread is more likely an edge of the object. */
static void add_trend(const row_work *w, int term, int band, float *trend) {
    const double spread = spread_of(w, term);
    measure_energy(w, term, band);
    for (int64_t c = 0; c < w->columns; c++) {
        const double noise = w->variance[term][c];
        const double of_object = vd_max(w->energy[c] - SPREAD_MULTIPLE * (spread + noise), 0);
        trend[c] += (float)(spread / (spread + noise + of_object) * w->estimate[term][c]);
    }
}

/* A quick look at the finest band, which is all that most rows of a good detector need. */
static bool may_have_stripes(const row_work *w) {
    estimate_offsets(w, 0);
    for (int64_t c = 0; c < w->columns; c++)
        w->variance[RF_RING_OFFSET][c] = w->scale[c] * w->scale[c] / (float)w->sectors + FLT_MIN;
    measure_energy(w, RF_RING_OFFSET, 0);
    for (int64_t c = 0; c < w->columns; c++)
        if (own_energy(w, c, 0) > 0)
            return true;
    return is_significant(w, RF_RING_OFFSET);
}

/* Fills `level` with the line integrals beyond the fine bands, about each column's mean, which goes in
 * `mean_level`. */
static void measure_levels(const row_work *w) {
    memset(w->mean_level, 0, (size_t)w->columns * sizeof(float));
    for (int64_t at = 0; at < w->sectors * w->columns; at += w->columns) {
        smooth_line(w->smooth + at, w->columns, 2, w->line);
        smooth_line(w->line, w->columns, 4, w->level + at);
        for (int64_t c = 0; c < w->columns; c++)
            w->mean_level[c] += w->level[at + c] / (float)w->sectors;
    }
    for (int64_t at = 0; at < w->sectors * w->columns; at += w->columns)
        for (int64_t c = 0; c < w->columns; c++)
            w->level[at + c] -= w->mean_level[c];
}

static void correct_row(const row_work *w, int64_t row) {
    rf_corrections *corrections = w->scan->corrections;
    float *terms[RF_RING_TERMS], *sigmas = corrections->offset_sigmas + row * w->columns;
    for (int term = 0; term < RF_RING_TERMS; term++)
        terms[term] = corrections->rings[term] + row * w->columns;
    average_sectors(w, row);
    split_band(w, 0);
    if (!may_have_stripes(w))
        return;
    measure_levels(w);
    estimate_band(w, 0);
    bool is_there[RF_RING_TERMS] = {is_significant(w, RF_RING_OFFSET) && is_rough(w)};
    for (int term = 1; term < RF_RING_TERMS; term++)
        is_there[term] = is_there[RF_RING_OFFSET] && is_significant(w, term);
    double spread = is_there[RF_RING_OFFSET] ? spread_of(w, RF_RING_OFFSET) : 0;
    corrections->gain_spreads[row] = (float)(sqrt(spread) / WHITE[0]);
    for (int band = 0; band < (spread > 0 ? BANDS : FINE_BANDS); band++) {
        if (band > 0) {
            split_band(w, band);
            estimate_band(w, band);
            const double white = WHITE[band] / WHITE[band - 1];
            spread = vd_clamp(spread_of(w, RF_RING_OFFSET), white * white * spread,
                              MAX_SPREAD_GROWTH * MAX_SPREAD_GROWTH * spread);
        }
        add_offsets(w, band, spread, terms[RF_RING_OFFSET], sigmas);
        for (int term = 1; band < FINE_BANDS && term < RF_RING_TERMS; term++)
            if (is_there[term])
                add_trend(w, term, band, terms[term]);
    }
    for (int64_t c = 0; c < w->columns; c++) {
        terms[RF_RING_SLOPE][c] = (float)vd_clamp(terms[RF_RING_SLOPE][c], -MAX_SLOPE, MAX_SLOPE);
        terms[RF_RING_OFFSET][c] -= terms[RF_RING_SLOPE][c] * w->mean_level[c];
        sigmas[c] = (float)sqrt((double)sigmas[c]);
    }
}

typedef struct ring_search {
    const rf_rings *rings;
    const rf_scan *scan;
    rf_axis_line axis;
} ring_search;

static void correct_rows(void *argument, int64_t task) {
    const ring_search *search = argument;
    const rf_geometry *g = search->scan->geometry;
    row_work w =
        lay_out_row(g, &(rf_arena){.base = search->rings->memory + task * search->rings->thread_bytes});
    w.scan = search->scan;
    w.sectors = rf_min(search->scan->arc.count, MAX_SECTORS);
    for (int64_t row = task; row < g->rows; row += search->rings->threads) {
        w.axis = rf_axis_in_row(search->axis, g, row);
        correct_row(&w, row);
    }
}

static void forget_rings(const rf_scan *scan) {
    rf_corrections *corrections = scan->corrections;
    const size_t bytes = (size_t)rf_scan_view_pixels(scan) * sizeof(float);
    for (int term = 0; term < RF_RING_TERMS; term++)
        memset(corrections->rings[term], 0, bytes);
    memset(corrections->offset_sigmas, 0, bytes);
    memset(corrections->gain_spreads, 0, (size_t)scan->geometry->rows * sizeof(float));
    corrections->summary->has_rings = false;
}

void rf_find_rings(const rf_rings *rings, rf_pool *pool, const rf_scan *scan, rf_axis_line axis) {
    rf_corrections *corrections = scan->corrections;
    if (scan->arc.count < MIN_VIEWS || scan->geometry->columns < MIN_COLUMNS)
        return;
    if (corrections->summary->has_rings)
        forget_rings(scan);
    for (int64_t place = 0; place < scan->arc.count; place++)
        corrections->positions[rf_arc_at(&scan->arc, place)->number] = position_of(place, scan->arc.count);
    rf_pool_run(pool, rings->threads, correct_rows,
                &(ring_search){.rings = rings, .scan = scan, .axis = axis});
    for (int64_t pixel = 0; pixel < rf_scan_view_pixels(scan); pixel++)
        if (fabsf(corrections->rings[RF_RING_OFFSET][pixel]) > HARMLESS_OFFSET)
            corrections->summary->has_rings = true;
    if (!corrections->summary->has_rings)
        forget_rings(scan);
}
