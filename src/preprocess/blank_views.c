/* A view is blank if even its brightest block of pixels is far darker than that of every lit view. */
#include "preprocess/blank_views.h"

#include "numeric/quantile.h"
#include "objectives/observed.h"

enum {
    /* A view is cut into at most so many blocks each way, of about so many pixels a side or more. Smaller
       blocks find a narrower strip of air, with more noise. */
    MAX_BLOCKS = 8,
    MIN_BLOCK_SIDE = 4,
    /* These three bound how much is read. */
    PROBED_ROWS = 2, /* of each block */
    PROBED_VIEWS = 8,
    PROBED_PIXELS = 256 /* of each of those views */
};
/* Matter dims the beam gradually as it rotates. A blank view's brightest part is darker than that of every
   lit view by at least this line integral, a factor of 12, and by so many times the lit views' own spread. */
static const double MIN_GAP = 2.5, GAP_IN_SPREADS = 8;
/* The spread of the lit views is measured from this quantile on. */
static const double BRIGHTEST_QUANTILE = 0.05;
/* The views up to this quantile are taken to be lit, so most of a scan may be blank. */
static const double LIT_QUANTILE = 0.4;
/* With no beam, noise puts half of the pixels at or below the dark level, and a photon counter has all of
   them there. A scan may have no beam if more than this fraction are. */
static const double STARVED_FRACTION = 0.3;
/* So are they in a beam of one photon a pixel, but its mean transmission is above this. */
static const double MIN_TRANSMISSION = 0.1;

typedef struct block {
    int64_t first_row, rows, first_column, columns;
} block;

static int64_t blocks_along(int64_t pixels) {
    return rf_min(MAX_BLOCKS, rf_ceil_div(pixels, MIN_BLOCK_SIDE));
}

static block block_at(const rf_geometry *geometry, int64_t row, int64_t column) {
    const int64_t down = blocks_along(geometry->rows), across = blocks_along(geometry->columns);
    const int64_t first_row = row * geometry->rows / down, first_column = column * geometry->columns / across;
    return (block){.first_row = first_row,
                   .rows = (row + 1) * geometry->rows / down - first_row,
                   .first_column = first_column,
                   .columns = (column + 1) * geometry->columns / across - first_column};
}

static int64_t pixel_index(const rf_geometry *geometry, int64_t view, block area, int64_t row,
                           int64_t column) {
    return (view * geometry->rows + area.first_row + row) * geometry->columns + area.first_column + column;
}

static double block_mean(const rf_scan *scan, int64_t view, block area, int64_t max_rows) {
    const int64_t rows_read = rf_min(max_rows, area.rows);
    rf_mean mean = {0};
    for (int64_t i = 0; i < rows_read; i++) {
        const int64_t row = (2 * i + 1) * area.rows / (2 * rows_read);
        const float *values =
            rf_scan_read(scan, pixel_index(scan->geometry, view, area, row, 0), area.columns);
        rf_mean_add(&mean, values, area.columns);
    }
    return rf_mean_value(mean);
}

typedef struct brightest_block {
    block area;
    double line_integral; /* its mean; infinite if all that was read is masked */
} brightest_block;

static brightest_block find_brightest_block(const rf_scan *scan, int64_t view, int64_t max_rows) {
    const rf_geometry *geometry = scan->geometry;
    brightest_block best = {.area = {.rows = 1, .columns = 1}, .line_integral = INFINITY};
    for (int64_t row = 0; row < blocks_along(geometry->rows); row++)
        for (int64_t column = 0; column < blocks_along(geometry->columns); column++) {
            const block area = block_at(geometry, row, column);
            const double mean = block_mean(scan, view, area, max_rows);
            if (mean < best.line_integral)
                best = (brightest_block){.area = area, .line_integral = mean};
        }
    return best;
}

/* Single-linkage clustering: the darkest view that is joined to the lit ones by steps below the gap. Images
   that are given as line integrals may have any scale, so for those the gap also grows with their level. */
static double darkest_lit_view(const rf_scan *scan, const double *brightest, double *work) {
    const int64_t views = scan->geometry->views;
    int64_t count = 0;
    for (int64_t view = 0; view < views; view++)
        if (isfinite(brightest[view]))
            work[count++] = brightest[view];
    double darkest = rf_quantile(work, count, LIT_QUANTILE);
    const double spread = darkest - rf_quantile(work, count, BRIGHTEST_QUANTILE);
    const double by_level = scan->settings.domain == RF_LOG ? darkest : 0;
    const double gap = vd_max(vd_max(GAP_IN_SPREADS * spread, by_level), MIN_GAP);
    double previous = -INFINITY;
    while (darkest > previous) {
        previous = darkest;
        for (int64_t view = 0; view < views; view++)
            if (brightest[view] < previous + gap)
                darkest = vd_max(darkest, brightest[view]);
    }
    return darkest;
}

static void mask_view(const rf_scan *scan, int64_t view) {
    float *values = rf_scan_read_view(scan, view, 0);
    for (int64_t i = 0; i < rf_scan_view_pixels(scan); i++)
        values[i] = NAN;
    rf_scan_write_view(scan, view, values);
}

int64_t rf_find_blank_views(const rf_scan *scan, uint8_t *left_out, double *work) {
    const int64_t views = scan->geometry->views;
    double *brightest = work + views;
    for (int64_t view = 0; view < views; view++) {
        brightest[view] = find_brightest_block(scan, view, PROBED_ROWS).line_integral;
        if (!isfinite(brightest[view]))
            brightest[view] = find_brightest_block(scan, view, scan->geometry->rows).line_integral;
    }
    const double darkest_lit = darkest_lit_view(scan, brightest, work);
    int64_t count = 0;
    for (int64_t view = 0; view < views; view++) {
        if (!isfinite(brightest[view])) {
            left_out[view] = RF_VIEW_MASKED;
        } else if (brightest[view] <= darkest_lit) {
            left_out[view] = RF_VIEW_USED;
        } else {
            left_out[view] = RF_VIEW_BLANK;
            mask_view(scan, view);
            count++;
        }
    }
    return count;
}

/* A starved pixel has the line integral that a count at the dark level is given. */
static bool is_starved(const rf_scan *scan, int64_t index, float line_integral) {
    rf_pixel pixel = rf_observed_pixel(scan->observed, index);
    pixel.y = pixel.dark;
    return line_integral == (float)rf_measured_depth(scan->settings, pixel);
}

bool rf_scan_has_no_beam(const rf_scan *scan) {
    if (scan->settings.domain == RF_LOG)
        return false;
    double unmasked = 0, starved = 0, total_transmission = 0;
    for (int64_t probe = 0; probe < PROBED_VIEWS; probe++) {
        const int64_t view = rf_scan_pick_view(scan, probe, PROBED_VIEWS);
        const block area = find_brightest_block(scan, view, PROBED_ROWS).area;
        for (int64_t i = 0; i < PROBED_PIXELS; i++) {
            const int64_t place = i * area.rows * area.columns / PROBED_PIXELS;
            const int64_t index =
                pixel_index(scan->geometry, view, area, place / area.columns, place % area.columns);
            const float line_integral = *rf_scan_read(scan, index, 1);
            if (isnan(line_integral))
                continue;
            unmasked++;
            if (is_starved(scan, index, line_integral))
                starved++;
            total_transmission += rf_transmission(line_integral);
        }
    }
    return starved > STARVED_FRACTION * unmasked && total_transmission < MIN_TRANSMISSION * unmasked;
}
