/* A zinger is a narrow dip in a row of line integrals. A pore or a gap in the object is such a dip too. But
   it is no brighter than air, and it shows in the views at the neighbouring angles or runs on in the next
   rows, or is one of many in a finely structured object. A dip that could be either is kept. */
#include "preprocess/view_zingers.h"

#include "numeric/quantile.h"
#include "numeric/trig.h"

enum {
    DIP_RADIUS =
        2,       /* in columns, to the pixels that a dip is measured from; a zinger may spill into the next */
    MIN_ROWS = 3 /* fewer cannot tell a spot from a line */
};
/* A dip is deeper than so many standard deviations, than this fraction of the scan's range, and than so many
   times the step between its two sides, which rules out edges. */
static const double MIN_SIGMAS = 8, MIN_DIP_FRACTION = 0.1, MIN_DIP_OVER_STEP = 2;
/* Hampel's test: a dip that could be a pore must be so many times as deep as the texture around it. */
static const double MIN_DIP_OVER_TEXTURE = 6;
/* The texture is measured within so many rows and columns. */
enum { TEXTURE_RADIUS = 4 };
/* A pixel that is brighter than air by this fraction of the range cannot be a pore. */
static const double BEYOND_AIR_FRACTION = 0.2;
/* The pixel next to a zinger has recovered this fraction of the dip. */
static const double RECOVERED_FRACTION = 0.7;
/* A neighbouring view shows less than this fraction of the dip. */
static const double REPEATED_FRACTION = 0.3;
/* Another view is near if a pore moves by fewer columns than this on the way there. */
static const double NEAR_MOTION = 12;
/* The same limit for a detector with few rows. */
static const double NEAR_MOTION_WITH_FEW_ROWS = 1;
/* A pore is looked for within so many columns, which bounds the time. */
static const double MAX_SEARCH = 48;

typedef struct adjacent_view {
    const float *values;   /* NULL if there is no such view */
    int64_t search_radius; /* the most columns that a point moves on the way there */
    bool is_near;          /* so near that a pore or a gap is sure to show in it */
} adjacent_view;

typedef struct dip {
    double depth; /* below the lower side */
    double step;  /* between the two sides */
} dip;

static dip dip_at(const float *row, int64_t column, int64_t columns) {
    const float left = row[column >= DIP_RADIUS ? column - DIP_RADIUS : column + DIP_RADIUS];
    const float right = row[column + DIP_RADIUS < columns ? column + DIP_RADIUS : column - DIP_RADIUS];
    return (dip){.depth = vd_min(left, right) - row[column], .step = fabsf(left - right)};
}

static double depth_below_mean(dip found) {
    return found.depth + 0.5 * found.step;
}

static bool shows_in_view(const rf_geometry *geometry, adjacent_view other, int64_t row, int64_t column,
                          double depth) {
    if (!other.values)
        return false;
    /* A point's magnification changes as it rotates, and with that its row. */
    const int64_t row_radius = rf_geometry_has_perspective(geometry) ? 1 : 0;
    const int64_t last_row = rf_min(row + row_radius, geometry->rows - 1);
    const int64_t last_column = rf_min(column + other.search_radius, geometry->columns - 1);
    for (int64_t y = rf_max(row - row_radius, 0); y <= last_row; y++)
        for (int64_t x = rf_max(column - other.search_radius, 0); x <= last_column; x++) {
            const dip there = dip_at(other.values + y * geometry->columns, x, geometry->columns);
            if (depth_below_mean(there) > REPEATED_FRACTION * depth)
                return true;
        }
    return false;
}

/* Along a row or a column of `count` pixels: whether a dip ends at once on one side, and within two pixels on
   both. */
static bool is_isolated(const float *pixel, int64_t place, int64_t count, int64_t stride, double depth) {
    const double recovered = *pixel + RECOVERED_FRACTION * depth;
    const bool ends_at_once =
        (place > 0 && pixel[-stride] > recovered) || (place + 1 < count && pixel[stride] > recovered);
    const bool runs_on =
        (place > 1 && pixel[-2 * stride] < recovered) || (place + 2 < count && pixel[2 * stride] < recovered);
    return count == 1 || (ends_at_once && !runs_on);
}

/* The object's structure at the scale of a dip: the median distance of the pixels around this one from the
   mean of their two sides. It is NaN if all are masked. */
static double texture_around(const rf_geometry *geometry, const float *values, int64_t row, int64_t column) {
    double distances[(2 * TEXTURE_RADIUS + 1) * (2 * TEXTURE_RADIUS + 1)];
    int64_t count = 0;
    const int64_t last_row = rf_min(row + TEXTURE_RADIUS, geometry->rows - 1);
    const int64_t last_column = rf_min(column + TEXTURE_RADIUS, geometry->columns - 1);
    for (int64_t y = rf_max(row - TEXTURE_RADIUS, 0); y <= last_row; y++)
        for (int64_t x = rf_max(column - TEXTURE_RADIUS, 0); x <= last_column; x++)
            distances[count++] =
                fabs(depth_below_mean(dip_at(values + y * geometry->columns, x, geometry->columns)));
    return rf_quantile(distances, count, 0.5);
}

/* With one or two rows this test is skipped, as the zinger itself would set the median. The stricter
   NEAR_MOTION_WITH_FEW_ROWS protects pores there. */
static bool stands_out_of_texture(const rf_geometry *geometry, const float *values, int64_t row,
                                  int64_t column, double depth) {
    return geometry->rows < MIN_ROWS ||
           depth > MIN_DIP_OVER_TEXTURE * texture_around(geometry, values, row, column);
}

static bool is_zinger(const rf_scan *scan, const float *values, const adjacent_view others[2], int64_t row,
                      int64_t column, double depth) {
    const rf_geometry *geometry = scan->geometry;
    const float *pixel = values + row * geometry->columns + column;
    if (shows_in_view(geometry, others[0], row, column, depth) ||
        shows_in_view(geometry, others[1], row, column, depth))
        return false;
    if (*pixel < vd_min(scan->lowest, 0) - BEYOND_AIR_FRACTION * (scan->highest - scan->lowest))
        return true;
    return (others[0].is_near || others[1].is_near) &&
           is_isolated(pixel, column, geometry->columns, 1, depth) &&
           is_isolated(pixel, row, geometry->rows, geometry->columns, depth) &&
           stands_out_of_texture(geometry, values, row, column, depth);
}

/* The next column from this one on that may be a dip of this depth. Most runs have none, and the compiler can
   test a run at once. */
static int64_t next_candidate(const float *row, int64_t column, int64_t columns, double min_depth) {
    enum { RUN = 16 };
    const float nearly = (float)(0.999 * min_depth);
    for (; column % RUN == DIP_RADIUS && column + RUN + DIP_RADIUS <= columns; column += RUN) {
        int found = 0;
        const float *x = row + column;
        for (int i = 0; i < RUN; i++)
            found |= (x[i - DIP_RADIUS] - x[i] > nearly) & (x[i + DIP_RADIUS] - x[i] > nearly);
        if (found)
            break;
    }
    return column;
}

static int64_t mask_in_view(const rf_scan *scan, int64_t view, float *values, const adjacent_view others[2]) {
    const int64_t rows = scan->geometry->rows, columns = scan->geometry->columns;
    const double min_depth = MIN_DIP_FRACTION * (scan->highest - scan->lowest);
    int64_t count = 0;
    for (int64_t row = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++) {
            column = next_candidate(values + row * columns, column, columns, min_depth);
            const dip here = dip_at(values + row * columns, column, columns);
            if (!(here.depth > min_depth && here.depth > MIN_DIP_OVER_STEP * here.step))
                continue;
            const int64_t pixel = row * columns + column;
            const double information =
                rf_scan_information(scan, view * rows * columns + pixel, values[pixel] + here.depth);
            const double sigma = sqrt(scan->dispersion / information);
            if (here.depth > MIN_SIGMAS * sigma && is_zinger(scan, values, others, row, column, here.depth)) {
                values[pixel] = NAN;
                rf_pixel_list_add(&scan->corrections->zingers, view * rows * columns + pixel);
                count++;
            }
        }
    return count;
}

static adjacent_view describe_adjacent(const rf_scan *scan, const rf_arc_view *own, const rf_arc_view *other,
                                       const float *values) {
    const rf_view view = rf_view_at(scan->geometry, own->number);
    const bool same_rows =
        rf_rows_are_horizontal(&view) && fabs(other->height - own->height) < v3_norm(view.v);
    if (!same_rows || !values)
        return (adjacent_view){0};
    const double angle = fabs(other->angle - own->angle);
    const double motion = 0.5 * (double)view.columns * vd_min(angle, 2 * RF_PI - angle);
    return (adjacent_view){.values = values,
                           .search_radius = (int64_t)vd_min(motion, MAX_SEARCH) + 1,
                           .is_near =
                               motion <= (view.rows < MIN_ROWS ? NEAR_MOTION_WITH_FEW_ROWS : NEAR_MOTION)};
}

int64_t rf_mask_zingers(const rf_scan *scan) {
    const rf_arc *arc = &scan->arc;
    if (scan->geometry->columns < 2L * DIP_RADIUS)
        return 0;
    int64_t count = 0;
    const float *previous_values = NULL;
    float *values = rf_scan_read_view(scan, rf_arc_at(arc, 0)->number, 0);
    for (int64_t i = 0; i < arc->count; i++) {
        const rf_arc_view *previous = rf_arc_at(arc, i + arc->count - 1);
        const rf_arc_view *view = rf_arc_at(arc, i);
        const rf_arc_view *next = rf_arc_at(arc, i + 1);
        float *next_values = NULL;
        if (i + 1 < arc->count)
            next_values = rf_scan_read_view(scan, next->number, (i + 1) % RF_BUFFERED_VIEWS);
        const adjacent_view others[2] = {describe_adjacent(scan, view, previous, previous_values),
                                         describe_adjacent(scan, view, next, next_values)};
        const int64_t masked = mask_in_view(scan, view->number, values, others);
        if (masked)
            rf_scan_write_view(scan, view->number, values);
        count += masked;
        previous_values = values;
        values = next_values;
    }
    return count;
}
