/* Averages neighbouring views, estimates their noise from third differences, and traces the object's outline
   by a threshold on strips of columns. */
#include "preprocess/view_groups.h"

#include "base/checksum.h"
#include "numeric/quantile.h"

enum {
    WANTED_GROUPS = 48, /* views are averaged down to about so many groups */
    MAX_GROUPS = 160,   /* bounds the time of a fit */
    NOISE_SAMPLES = 2048,
    NOISE_CLASSES = 4, /* ranges of the line integral, each with a variance of its own */
    /* A rarer class is an edge of the object, whose differences are not noise. */
    MIN_CLASS_SAMPLES = NOISE_SAMPLES / 8,
    /* A wider row is binned to about this for the noise, which a scintillator's blur hides in single pixels.
     */
    NOISE_COLUMNS = 128,
    STRIPS = 64,        /* in a row; narrower ones trace the outline more finely, with more noise */
    SLOPE_STRIPS = 2,   /* over which the slope of a side is measured */
    RARE_CROSSINGS = 16 /* a part that crosses a side in one group of so many does little harm */
};
/* In radians: a wider group would blur the object by more than the slice's cells can hide. */
static const double MAX_GROUP_ANGLE = 0.1;
/* A side is air if it is below this fraction of the range. */
static const double AIR_FRACTION = 0.05;
/* The object ends where it falls below this fraction. */
static const double EDGE_FRACTION = 0.03;
/* If the far side is above this fraction, the object reaches well outside the field of view. */
static const double OUTSIDE_FRACTION = 0.25;
/* A side must exceed such a threshold by so many standard deviations of its noise. */
static const double SIDE_SIGMAS = 3;
/* A pedestal's slope, continued to the middle, rises by less than this fraction of the object's height. The
   inside of a round object rises by twice that height. */
static const double MAX_PEDESTAL_RISE = 0.5;
/* What stands on a pedestal is the object only if it has this fraction of the range. */
static const double MIN_CONTRAST = 0.25;

int64_t rf_view_groups_lay_out(rf_view_groups *groups, const rf_sinogram *sinogram, rf_arena *arena) {
    const int64_t max_groups = rf_min(sinogram->views, MAX_GROUPS);
    groups->sinogram = sinogram;
    groups->angles = rf_arena_take(arena, max_groups, sizeof(double));
    groups->means = rf_arena_take(arena, max_groups * sinogram->bands * sinogram->columns, sizeof(float));
    groups->simulated_noise =
        rf_arena_take(arena, max_groups * RF_NOISE_DRAWS * sinogram->columns, sizeof(float));
    groups->truncated = rf_arena_take(arena, max_groups, sizeof *groups->truncated);
    groups->work = rf_arena_take(arena, 3L * NOISE_SAMPLES, sizeof(double));
    return max_groups;
}

static int noise_class(const rf_sinogram *sinogram, double value) {
    return (int)vd_clamp(NOISE_CLASSES * value / sinogram->range, 0, NOISE_CLASSES - 1);
}

/* The sizes of third differences at random places, scaled to the noise of one value, and the line integrals
   there. They run across the views, or else along the row. */
static void sample_differences(const rf_sinogram *sinogram, bool across_views, double *sizes,
                               double *levels) {
    const int64_t bin = rf_max(sinogram->columns / NOISE_COLUMNS, 1);
    const int64_t stride = across_views ? sinogram->bands * sinogram->columns : bin;
    const int64_t rows = (across_views ? sinogram->views - 3 : sinogram->views) * sinogram->bands;
    const int64_t starts = sinogram->columns - (across_views ? bin : 4 * bin) + 1;
    for (int64_t i = 0; i < NOISE_SAMPLES; i++) {
        const uint64_t random = rf_checksum_word(0, (uint64_t)i);
        const int64_t row = (int64_t)((random >> 32) % (uint64_t)rows);
        const int64_t column = (int64_t)((uint32_t)random % (uint64_t)starts);
        const float *first = sinogram->values + row * sinogram->columns + column;
        double sums[4] = {0};
        for (int point = 0; point < 4; point++)
            for (int64_t offset = 0; offset < bin; offset++)
                sums[point] += first[point * stride + offset];
        const double difference = sums[3] - sums[0] - 3 * (sums[2] - sums[1]);
        sizes[i] = fabs(difference) / sqrt(RF_THIRD_DIFFERENCE_VARIANCE * (double)bin);
        levels[i] = (sums[0] + sums[1] + sums[2] + sums[3]) / (4.0 * (double)bin);
    }
}

/* Structure only adds to a difference, so each class's variance is lowered to this direction's estimate. */
static void bound_variances(const rf_view_groups *groups, bool across_views,
                            double variances[NOISE_CLASSES]) {
    double *sizes = groups->work;
    double *levels = sizes + NOISE_SAMPLES;
    double *chosen = levels + NOISE_SAMPLES;
    sample_differences(groups->sinogram, across_views, sizes, levels);
    memcpy(chosen, sizes, NOISE_SAMPLES * sizeof *sizes);
    const double overall_median = rf_quantile(chosen, NOISE_SAMPLES, 0.5);
    for (int which = 0; which < NOISE_CLASSES; which++) {
        int64_t count = 0;
        for (int64_t i = 0; i < NOISE_SAMPLES; i++)
            if (!isnan(levels[i]) && noise_class(groups->sinogram, levels[i]) == which)
                chosen[count++] = sizes[i];
        const double median = count >= MIN_CLASS_SAMPLES ? rf_quantile(chosen, count, 0.5) : overall_median;
        const double variance = median * median / (RF_MEDIAN_ABSOLUTE_NORMAL * RF_MEDIAN_ABSOLUTE_NORMAL);
        variances[which] = vd_min(isnan(median) ? 0 : variance, variances[which]);
    }
}

static float *noise_row(const rf_view_groups *groups, int64_t group, int draw) {
    return groups->simulated_noise + (group * RF_NOISE_DRAWS + draw) * groups->sinogram->columns;
}

/* Each value is one standard deviation, with a random sign. */
static void simulate_noise(const rf_view_groups *groups, int64_t group, int64_t views,
                           const double *variances) {
    const rf_sinogram *sinogram = groups->sinogram;
    const float *mean = groups->means + group * sinogram->bands * sinogram->columns;
    for (int64_t column = 0; column < sinogram->columns; column++) {
        double variance = 0;
        for (int64_t band = 0; band < sinogram->bands; band++) {
            const float value = mean[band * sinogram->columns + column];
            if (!isnan(value))
                variance += variances[noise_class(sinogram, value)] / (double)views;
        }
        const float sigma = (float)sqrt(variance);
        const uint64_t signs = rf_checksum_word((uint64_t)group, (uint64_t)column << 16) >> 32;
        for (int draw = 0; draw < RF_NOISE_DRAWS; draw++)
            noise_row(groups, group, draw)[column] = (signs >> draw) & 1 ? sigma : -sigma;
    }
}

static void average_group(const rf_view_groups *groups, int64_t group, int64_t first, int64_t views) {
    const rf_sinogram *sinogram = groups->sinogram;
    const int64_t size = sinogram->bands * sinogram->columns;
    float *mean = memset(groups->means + group * size, 0, (size_t)size * sizeof *mean);
    groups->angles[group] = 0;
    for (int64_t view = first; view < first + views; view++) {
        groups->angles[group] += sinogram->angles[view] / (double)views;
        for (int64_t i = 0; i < size; i++)
            mean[i] += sinogram->values[view * size + i] / (float)views;
    }
}

static int64_t views_in_group(const rf_sinogram *sinogram, int64_t first) {
    const int64_t limit = rf_min(rf_ceil_div(sinogram->views, WANTED_GROUPS), sinogram->views - first);
    int64_t views = 1;
    while (views < limit && sinogram->angles[first + views] - sinogram->angles[first] <= MAX_GROUP_ANGLE)
        views++;
    return views;
}

static void average_groups(rf_view_groups *groups) {
    double variances[NOISE_CLASSES];
    for (int which = 0; which < NOISE_CLASSES; which++)
        variances[which] = INFINITY;
    bound_variances(groups, false, variances);
    bound_variances(groups, true, variances);
    int64_t first = 0;
    for (groups->count = 0; first < groups->sinogram->views && groups->count < MAX_GROUPS; groups->count++) {
        const int64_t views = views_in_group(groups->sinogram, first);
        average_group(groups, groups->count, first, views);
        simulate_noise(groups, groups->count, views, variances);
        first += views;
    }
}

static int64_t strip_width(const rf_view_groups *groups) {
    return rf_max(groups->sinogram->columns / STRIPS, 1);
}

/* The mean of all bands, in the strip that starts at a column. */
static double strip_level(const rf_view_groups *groups, int64_t group, int64_t first_column) {
    const rf_sinogram *sinogram = groups->sinogram;
    rf_mean mean = {0};
    for (int64_t band = 0; band < sinogram->bands; band++) {
        const float *row = groups->means + (group * sinogram->bands + band) * sinogram->columns;
        rf_mean_add(&mean, row + first_column, strip_width(groups));
    }
    return rf_mean_value(mean);
}

static double side_level(const rf_view_groups *groups, int64_t group, int side, int64_t strips_inwards) {
    const int64_t skipped = strips_inwards * strip_width(groups);
    const int64_t last_strip = groups->sinogram->columns - strip_width(groups);
    return strip_level(groups, group, side == RF_LEFT ? skipped : last_strip - skipped);
}

/* Whether a side is above a fraction of the range, by more than its noise. A masked side is. */
static bool side_exceeds(const rf_view_groups *groups, int64_t group, int side, double fraction) {
    const rf_sinogram *sinogram = groups->sinogram;
    const float column_sigma =
        fabsf(noise_row(groups, group, 0)[side == RF_LEFT ? 0 : sinogram->columns - 1]);
    const double sigma = column_sigma / ((double)sinogram->bands * sqrt((double)strip_width(groups)));
    return !(fabs(side_level(groups, group, side, 0)) < fraction * groups->range + SIDE_SIGMAS * sigma);
}

static double highest_strip(const rf_view_groups *groups, int64_t group) {
    const int64_t width = strip_width(groups);
    double highest = -INFINITY;
    for (int64_t first = 0; first + width <= groups->sinogram->columns; first += width)
        highest = vd_max(strip_level(groups, group, first), highest);
    return highest;
}

/* A fading beam, or a wide and even container, lifts the sides off zero. The slice is blind to that, but the
   outline is not. */
static void subtract_pedestal(rf_view_groups *groups) {
    const rf_sinogram *sinogram = groups->sinogram;
    const double count = (double)groups->count;
    double *pedestals = groups->work;
    double level = 0, slope = 0, height = 0; /* means over the groups */
    for (int64_t group = 0; group < groups->count; group++) {
        const bool right_is_lower =
            side_level(groups, group, RF_RIGHT, 0) < side_level(groups, group, RF_LEFT, 0);
        const int side = right_is_lower ? RF_RIGHT : RF_LEFT;
        const double second_strip = side_level(groups, group, side, 1);
        pedestals[group] = 0.5 * (side_level(groups, group, side, 0) + second_strip);
        height += (highest_strip(groups, group) - pedestals[group]) / count;
        level += pedestals[group] / count;
        slope += (side_level(groups, group, side, 1 + SLOPE_STRIPS) - second_strip) / count;
    }
    const double rise =
        slope * 0.5 * (double)sinogram->columns / (double)(SLOPE_STRIPS * strip_width(groups));
    groups->has_pedestal = level > AIR_FRACTION * sinogram->range && rise < MAX_PEDESTAL_RISE * height &&
                           height > MIN_CONTRAST * sinogram->range;
    groups->range = groups->has_pedestal ? height : sinogram->range;
    if (!groups->has_pedestal)
        return;
    const int64_t size = sinogram->bands * sinogram->columns;
    for (int64_t group = 0; group < groups->count; group++)
        for (int64_t i = 0; i < size; i++)
            groups->means[group * size + i] -= (float)pedestals[group];
}

static void find_truncation(rf_view_groups *groups) {
    for (int side = 0; side < RF_SIDES; side++) {
        groups->ever_truncated[side] = false;
        for (int64_t group = 0; group < groups->count; group++) {
            groups->truncated[group][side] = side_exceeds(groups, group, side, AIR_FRACTION);
            if (groups->truncated[group][side])
                groups->ever_truncated[side] = true;
        }
    }
}

/* The edges leave a margin of one strip. */
static void find_outline(rf_view_groups *groups) {
    const int64_t columns = groups->sinogram->columns;
    const int64_t width = strip_width(groups);
    double mass = 0, moment = 0;
    groups->left_edge = (double)columns;
    groups->right_edge = -1;
    for (int64_t group = 0; group < groups->count; group++)
        for (int64_t first = 0; first + width <= columns; first += width) {
            const double level = fabs(strip_level(groups, group, first));
            if (!(level > EDGE_FRACTION * groups->range))
                continue;
            groups->left_edge = vd_min(groups->left_edge, (double)(first - width));
            groups->right_edge = vd_max(groups->right_edge, (double)(first + 2 * width));
            mass += level;
            moment += level * ((double)first + 0.5 * (double)(width - 1));
        }
    groups->centroid = moment / mass;
}

void rf_view_groups_make(rf_view_groups *groups) {
    average_groups(groups);
    subtract_pedestal(groups);
    find_truncation(groups);
    find_outline(groups);
}

/* With an offset axis, the object may cross the near side: the opposite views see that part. */
bool rf_field_holds_object(const rf_view_groups *groups, double axis) {
    const double to_side[RF_SIDES] = {axis, (double)(groups->sinogram->columns - 1) - axis};
    for (int side = 0; side < RF_SIDES; side++) {
        int64_t crossings = 0;
        for (int64_t group = 0; group < groups->count; group++)
            if (side_exceeds(groups, group, side, OUTSIDE_FRACTION))
                crossings++;
        const double to_other_side = to_side[side == RF_LEFT ? RF_RIGHT : RF_LEFT];
        const bool is_far_side = RF_TRUNCATED_WIDTH_FACTOR * to_side[side] >= to_other_side;
        if (is_far_side && crossings > groups->count / RARE_CROSSINGS)
            return false;
    }
    return groups->right_edge > groups->left_edge;
}
