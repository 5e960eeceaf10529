/* The coarse levels correlate opposite views about every half column, and add up their log-likelihoods. If
   one peak is clear, Newton's method refines it at each level, and the smallest error bar wins. */
#include "preprocess/mirror_axis.h"

#include "numeric/exp_log.h"
#include "numeric/quantile.h"

enum {
    MAX_SEARCHED_SAMPLES = 256, /* in a row; the search over all columns takes the square of this in time */
    MAX_NEWTON_STEPS = 4
};
/* Samples are clipped at about this multiple of their median size. */
static const double CLIP_MEDIANS = 3;
/* Without noise the air makes that median 0. So the limit is at least this fraction of their root mean
   square. */
static const double MIN_CLIP_FRACTION = 0.2;
/* It keeps the evidence of a perfect match finite. */
static const double MAX_CORRELATION = 0.999;
/* A peak is clear if its evidence leads that of every other peak by so much, and by this factor. In the
   middle third of the detector, where most axes are, it need only reach that much. */
static const double CLEAR_LEAD = 10, CLEAR_FACTOR = 1.6;
/* The most mismatch that the mean view of a full turn may have with its mirror image, about the true axis. */
static const double MAX_MEAN_VIEW_MISMATCH = 0.3;
/* In samples: the step of the finite differences, and the farthest that one Newton step goes. */
static const double DIFFERENCE_STEP = 0.2;
/* In samples: how far the comparison stays clear of the row's end, so that every trial uses the same count.
 */
static const double END_MARGIN = 0.7;
/* Errors that no mismatch shows: in samples, and as a fraction of how far the edge of the field moves between
   an angle and the nearest view. */
static const double SAMPLING_ERROR = 0.02, MOTION_ERROR = 0.3;
/* The single pair of half a turn is extrapolated, and errs by up to this factor more than its mismatch says.
 */
static const double SINGLE_PAIR_FACTOR = 2.5;

void rf_mirror_search_lay_out(rf_mirror_search *search, rf_view_pairs *pairs, rf_arena *arena) {
    search->pairs = pairs;
    search->evidence = rf_arena_take(arena, 2 * pairs->sinogram->columns, sizeof(double));
    search->work = rf_arena_take(arena, 2 * pairs->sinogram->columns, sizeof(double));
}

/* What all views have in common, such as the edge of a round sample, would partly match itself. */
static void subtract_mean_profile(rf_view_pairs *pairs, rf_sample_grid grid) {
    const rf_sinogram *sinogram = pairs->sinogram;
    const int64_t profile_size = sinogram->bands * sinogram->columns;
    for (int64_t band = 0; band < sinogram->bands; band++)
        for (int64_t i = 0; i < grid.count; i++) {
            float *samples = pairs->filtered + band * sinogram->columns + i;
            rf_mean mean = {0};
            for (int64_t profile = 0; profile < 2 * pairs->count; profile++)
                rf_mean_add(&mean, samples + profile * profile_size, 1);
            for (int64_t profile = 0; profile < 2 * pairs->count; profile++)
                samples[profile * profile_size] -= (float)rf_mean_value(mean);
        }
}

/* Limits each sample to about the typical size, so that one strong edge cannot outweigh a weak texture. */
static void clip_softly(const rf_mirror_search *search, rf_sample_grid grid) {
    const rf_view_pairs *pairs = search->pairs;
    const int64_t columns = pairs->sinogram->columns;
    const int64_t rows = 2 * pairs->count * pairs->sinogram->bands;
    const int64_t probes = rf_min(rows * grid.count, 2 * columns);
    double *sizes = search->work;
    double mean_square = 0;
    for (int64_t i = 0; i < probes; i++) {
        sizes[i] = fabsf(pairs->filtered[i % rows * columns + i * grid.count / probes]);
        if (!isnan(sizes[i]))
            mean_square += sizes[i] * sizes[i] / (double)probes;
    }
    const double limit =
        vd_max(CLIP_MEDIANS * rf_quantile(sizes, probes, 0.5), MIN_CLIP_FRACTION * sqrt(mean_square));
    if (!(limit > 0))
        return;
    for (int64_t row = 0; row < rows; row++) {
        float *samples = pairs->filtered + row * columns;
        for (int64_t i = 0; i < grid.count; i++)
            samples[i] = (float)(samples[i] / (limit + fabsf(samples[i])));
    }
}

/* The evidence for an axis is twice the log-likelihood ratio of its correlation against none. */
static double evidence_of(rf_mismatch mismatch) {
    const double correlation = isnan(mismatch.value) ? 0 : vd_clamp(1 - mismatch.value, 0, MAX_CORRELATION);
    return -mismatch.samples * rf_log(1 - correlation * correlation);
}

/* A level has evidence at every half sample, which is interpolated linearly to every half column. */
static void add_evidence(const rf_mirror_search *search, rf_circle_guess guess, int level) {
    rf_view_pairs *pairs = search->pairs;
    rf_pair_opposite_views(pairs, guess, level);
    const rf_sample_grid grid = rf_view_pairs_filter(pairs, level, 0);
    if (rf_sinogram_is_full_turn(pairs->sinogram))
        subtract_mean_profile(pairs, grid);
    clip_softly(search, grid);
    double previous = 0;
    for (int64_t doubled = 0; doubled < 2 * grid.count - 1; doubled++) {
        const double here =
            evidence_of(rf_mismatch_of(rf_compare_mirrored(pairs, grid, doubled, grid.count)));
        double *evidence = search->evidence + (int64_t)(2 * grid.first + (double)doubled * grid.spacing);
        for (int64_t back = 0; back < 1L << level; back++)
            evidence[-back] += here + (previous - here) * (double)back / grid.spacing;
        previous = here;
    }
}

/* The wobbling edge of a round sample matches itself as an axis does, but has air on one side only. */
static void rule_out_asymmetric_columns(const rf_mirror_search *search) {
    const rf_sinogram *sinogram = search->pairs->sinogram;
    for (int64_t doubled = 0; doubled < 2 * sinogram->columns; doubled++) {
        const rf_asymmetry asymmetry = rf_mean_view_asymmetry(sinogram, 0.5 * (double)doubled);
        if (asymmetry.squared_difference > MAX_MEAN_VIEW_MISMATCH * asymmetry.squares)
            search->evidence[doubled] = 0;
    }
}

/* The column with the most evidence, or NaN unless its peak is clear. */
static double clear_peak(const double *evidence, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 0; i < count; i++)
        if (evidence[i] > evidence[best])
            best = i;
    int64_t left_foot = best, right_foot = best;
    while (left_foot > 0 && evidence[left_foot - 1] <= evidence[left_foot])
        left_foot--;
    while (right_foot + 1 < count && evidence[right_foot + 1] <= evidence[right_foot])
        right_foot++;
    double runner_up = 0;
    for (int64_t i = 0; i < count; i++)
        if (i < left_foot || i > right_foot)
            runner_up = vd_max(runner_up, evidence[i]);
    const bool is_central = 3 * best > count && 3 * best < 2 * count;
    const double needed = is_central ? CLEAR_LEAD : runner_up + CLEAR_LEAD;
    return evidence[best] >= vd_max(needed, CLEAR_FACTOR * runner_up) ? 0.5 * (double)best : NAN;
}

/* From the mean of (a - b)^2 at its minimum, and its second derivative by the axis. */
static double axis_sigma(const rf_view_pairs *pairs, int level, double misfit, double curvature,
                         double samples) {
    const rf_sinogram *sinogram = pairs->sinogram;
    /* Whatever is not noise is much the same in all bands. */
    const double independent = samples / (RF_CORRELATED_SAMPLES * sqrt((double)sinogram->bands));
    const double by_motion =
        MOTION_ERROR * 0.5 * (double)sinogram->columns * pairs->largest_gap / (double)pairs->count;
    const double systematic = SAMPLING_ERROR * (double)(1 << level) + by_motion;
    const double sigma = sqrt(2 * misfit / (curvature * independent) + systematic * systematic);
    return pairs->count == 1 ? SINGLE_PAIR_FACTOR * sigma : sigma;
}

/* Newton's method on the mean of (a - b)^2. The sigma is infinite where it finds no minimum nearby. */
static rf_mirror_match refine_axis(rf_view_pairs *pairs, rf_circle_guess guess, int level) {
    const double spacing = (double)(1 << level);
    const double h = DIFFERENCE_STEP * spacing;
    const double to_nearer_side = vd_min(guess.axis, (double)(pairs->sinogram->columns - 1) - guess.axis);
    const int64_t radius = (int64_t)((to_nearer_side - 1) / spacing - RF_FILTER_RADIUS - END_MARGIN);
    rf_mirror_match match = {.found = true, .axis = guess.axis, .sigma = INFINITY};
    rf_pair_opposite_views(pairs, guess, level);
    for (int iteration = 0; iteration < MAX_NEWTON_STEPS; iteration++) {
        double misfit[3];
        rf_pair_sums sums = {0};
        for (int i = 0; i < 3; i++) {
            sums = rf_compare_about_column(pairs, level, match.axis + (i - 1) * h, radius);
            misfit[i] = (sums.squares - sums.products) / sums.samples;
        }
        const double curvature = (misfit[0] - 2 * misfit[1] + misfit[2]) / (h * h);
        if (!(curvature > 0))
            break;
        const double step = -(misfit[2] - misfit[0]) / (2 * h * curvature);
        match.axis += vd_clamp(step, -h, h);
        if (fabs(step) <= 0.5 * h) {
            match.sigma = axis_sigma(pairs, level, misfit[1], curvature, sums.samples);
            break;
        }
    }
    return match;
}

static bool is_searched(const rf_sinogram *sinogram, int level) {
    return sinogram->columns >> level <= MAX_SEARCHED_SAMPLES;
}

rf_mirror_match rf_find_mirror_axis(const rf_mirror_search *search, rf_circle_guess guess) {
    const rf_sinogram *sinogram = search->pairs->sinogram;
    const int levels = search->pairs->levels;
    memset(search->evidence, 0, 2 * (size_t)sinogram->columns * sizeof *search->evidence);
    for (int level = 0; level < levels; level++)
        if (is_searched(sinogram, level))
            add_evidence(search, guess, level);
    if (rf_sinogram_is_full_turn(sinogram))
        rule_out_asymmetric_columns(search);
    const double peak = clear_peak(search->evidence, 2 * sinogram->columns);
    if (isnan(peak))
        return (rf_mirror_match){.found = false, .axis = guess.axis, .sigma = INFINITY};
    rf_mirror_match best = {.found = true, .axis = peak, .sigma = INFINITY};
    for (int level = levels; level-- > 0;) {
        guess.axis = is_searched(sinogram, level) ? peak : best.axis;
        const rf_mirror_match refined = refine_axis(search->pairs, guess, level);
        if (refined.sigma < best.sigma)
            best = refined;
    }
    return best;
}
