/* Compares views by the means of a few blocks of their columns or rows. All distances are squared. */
#include "preprocess/view_similarity.h"

enum {
    BLOCKS = 12,       /* more see finer detail, and more noise */
    PROBED_VIEWS = 16, /* that are read in full, to test for transposed images */
    MAX_COMPARED = 256 /* the search for similar views takes the square of this in time */
};
/* Out of order, neighbours are at least this fraction as far apart as any two views, and this many times as
   far as each view is from the one most like it. */
static const double MIN_OF_ANY_TWO = 0.3, MIN_OF_MOST_SIMILAR = 3;
/* A symmetric object has similar views too. But in the right order, neighbours are nearer than this fraction
   of the distance to the next view but one. */
static const double MIN_OF_NEXT_BUT_ONE = 0.75;
/* Views that differ by less than this fraction of their structure are all alike, and neither mistake shows.
 */
static const double MIN_OF_STRUCTURE = 0.001;
/* The file's order is smoother if the ratio of two sums of n distances between views exceeds this. */
static const double SMOOTHER_RATIO = 1.2;
/* This over sqrt(n) is added to that limit, which puts it far beyond chance. */
static const double CHANCE_MARGIN = 3;
/* In transposed images, the rows' sums vary at least so many times as much as the columns'. */
static const double TRANSPOSED_RATIO = 3;

static rf_mean block_mean(const float *row, int64_t columns, int64_t block) {
    const int64_t first = block * columns / BLOCKS, end = (block + 1) * columns / BLOCKS;
    rf_mean mean = {0};
    rf_mean_add(&mean, row + first, end - first);
    return mean;
}

/* The steps between the means of neighbouring blocks of columns. They do not depend on the view's flux. */
typedef struct signature {
    float steps[RF_MAX_SINOGRAM_BANDS][BLOCKS - 1];
} signature;

static signature signature_of(const rf_sinogram *sinogram, int64_t view) {
    signature result = {0};
    for (int64_t band = 0; band < sinogram->bands; band++) {
        const float *row = rf_sinogram_row(sinogram, view, band);
        double previous = rf_mean_value(block_mean(row, sinogram->columns, 0));
        for (int64_t block = 1; block < BLOCKS; block++) {
            const double mean = rf_mean_value(block_mean(row, sinogram->columns, block));
            if (!isnan(mean - previous))
                result.steps[band][block - 1] = (float)(mean - previous);
            previous = mean;
        }
    }
    return result;
}

/* Over the left half (0) or the right one (1), which have no block in common. */
static double distance_in_half(const signature *a, const signature *b, int half) {
    double sum = 0;
    for (int band = 0; band < RF_MAX_SINOGRAM_BANDS; band++)
        for (int i = half * BLOCKS / 2; i < (half + 1) * BLOCKS / 2 - 1; i++) {
            const double difference = a->steps[band][i] - b->steps[band][i];
            sum += difference * difference;
        }
    return sum;
}

/* Of the blocks' means themselves, about each band's mean. They change more slowly with the angle than their
   steps do. */
static double distance_of_means(const rf_sinogram *sinogram, int64_t view, int64_t other) {
    const signature a = signature_of(sinogram, view), b = signature_of(sinogram, other);
    double total = 0;
    for (int band = 0; band < RF_MAX_SINOGRAM_BANDS; band++) {
        double difference = 0, sum = 0, squares = 0;
        for (int i = 0; i < BLOCKS - 1; i++) {
            difference += a.steps[band][i] - b.steps[band][i];
            sum += difference;
            squares += difference * difference;
        }
        total += squares - sum * sum / BLOCKS;
    }
    return total;
}

/* With few views, the file's own order may be the only one in which neighbours are alike. */
static bool file_order_is_smoother(const rf_sinogram *sinogram) {
    const int64_t count = rf_min(sinogram->views - 1, MAX_COMPARED);
    double by_angle = 0, by_file = 0, pairs = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t view = i * (sinogram->views - 1) / count;
        const int64_t *in_file = sinogram->index_of_file_view + i * (sinogram->views_in_file - 1) / count;
        if (in_file[0] < 0 || in_file[1] < 0)
            continue;
        by_angle += distance_of_means(sinogram, view, view + 1);
        by_file += distance_of_means(sinogram, in_file[0], in_file[1]);
        pairs++;
    }
    return by_angle > (SMOOTHER_RATIO + CHANCE_MARGIN / sqrt(pairs)) * by_file;
}

/* Sums over the compared views, of each one's distance to another. */
typedef struct distances {
    double next, next_but_one;
    double any_other; /* on average */
    double most_similar;
    double blank; /* to a view of nothing: its own structure */
} distances;

/* The most similar view is chosen in one half and measured in the other, because among many views some are
   near by their noise alone. */
static void add_distances_to_all(const signature *signatures, int64_t count, int64_t view, distances *sums) {
    for (int half = 0; half < 2; half++) {
        double least = INFINITY;
        int64_t nearest = view;
        for (int64_t other = 0; other < count; other++) {
            const double distance = distance_in_half(&signatures[view], &signatures[other], half);
            sums->any_other += distance / (double)(count - 1);
            if (other != view && distance < least) {
                least = distance;
                nearest = other;
            }
        }
        sums->most_similar += distance_in_half(&signatures[view], &signatures[nearest], 1 - half);
    }
}

static distances measure_distances(const rf_sinogram *sinogram) {
    const int64_t count = rf_min(sinogram->views - 1, MAX_COMPARED);
    const signature blank = {0};
    signature signatures[MAX_COMPARED];
    distances sums = {0};
    for (int64_t i = 0; i < count; i++) {
        const int64_t view = i * (sinogram->views - 1) / count;
        const signature next = signature_of(sinogram, view + 1);
        const signature next_but_one = signature_of(sinogram, (view + 2) % sinogram->views);
        signatures[i] = signature_of(sinogram, view);
        for (int half = 0; half < 2; half++) {
            sums.next += distance_in_half(&signatures[i], &next, half);
            sums.next_but_one += distance_in_half(&signatures[i], &next_but_one, half);
            sums.blank += distance_in_half(&signatures[i], &blank, half);
        }
    }
    for (int64_t i = 0; i < count; i++)
        add_distances_to_all(signatures, count, i, &sums);
    return sums;
}

bool rf_views_are_out_of_order(const rf_sinogram *sinogram) {
    const distances to = measure_distances(sinogram);
    const bool neighbours_differ =
        to.next > MIN_OF_ANY_TWO * to.any_other && to.next > MIN_OF_STRUCTURE * to.blank;
    if (!neighbours_differ)
        return false;
    const bool others_are_nearer =
        to.next > MIN_OF_MOST_SIMILAR * to.most_similar && to.next > MIN_OF_NEXT_BUT_ONE * to.next_but_one;
    return others_are_nearer || file_order_is_smoother(sinogram);
}

/* Over the probed views, of each block's mean less its view's. The blocks are of rows, or of columns. */
typedef struct block_statistics {
    double sums[BLOCKS];
    double squares;
} block_statistics;

static void merge(rf_mean *whole, rf_mean part) {
    whole->sum += part.sum;
    whole->count += part.count;
}

static void add_blocks(block_statistics *statistics, const rf_mean blocks[BLOCKS], rf_mean whole_view) {
    for (int block = 0; block < BLOCKS; block++) {
        if (blocks[block].count == 0)
            continue;
        const double value = rf_mean_value(blocks[block]) - rf_mean_value(whole_view);
        statistics->sums[block] += value;
        statistics->squares += value * value;
    }
}

static void add_view(const rf_geometry *geometry, const float *view, block_statistics *of_rows,
                     block_statistics *of_columns) {
    rf_mean row_blocks[BLOCKS] = {0}, column_blocks[BLOCKS] = {0}, whole = {0};
    for (int64_t row = 0; row < geometry->rows; row++)
        for (int64_t block = 0; block < BLOCKS; block++) {
            const rf_mean part = block_mean(view + row * geometry->columns, geometry->columns, block);
            merge(&row_blocks[row * BLOCKS / geometry->rows], part);
            merge(&column_blocks[block], part);
            merge(&whole, part);
        }
    add_blocks(of_rows, row_blocks, whole);
    add_blocks(of_columns, column_blocks, whole);
}

/* The part of the squares that all views have in common. */
static double steady_squares(const block_statistics *statistics) {
    double squares = 0;
    for (int block = 0; block < BLOCKS; block++)
        squares += statistics->sums[block] * statistics->sums[block] / PROBED_VIEWS;
    return squares;
}

bool rf_images_are_transposed(const rf_scan *scan) {
    if (scan->geometry->rows < BLOCKS || scan->geometry->columns < BLOCKS)
        return false;
    block_statistics rows = {0}, columns = {0};
    for (int64_t i = 0; i < PROBED_VIEWS; i++)
        add_view(scan->geometry, rf_scan_read_view(scan, rf_scan_pick_view(scan, i, PROBED_VIEWS), 0), &rows,
                 &columns);
    const double row_variation = rows.squares - steady_squares(&rows);
    const double column_variation = columns.squares - steady_squares(&columns);
    return row_variation > TRANSPOSED_RATIO * column_variation &&
           row_variation > MIN_OF_STRUCTURE * (steady_squares(&rows) + steady_squares(&columns));
}
