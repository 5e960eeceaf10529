/* Bins and band-passes the two images, scans the angle of the mirror line, and refines it with the line's
   column by Gauss-Newton steps. */
#include "preprocess/roll.h"

#include "numeric/trig.h"

/* The images are binned to about this many pixels a side, and the mean is of at most so many views. */
enum { MAX_SIDE = 384, MAX_MEAN_VIEWS = 360 };
/* The filters' reach, in which an image's own border would show. The images are smooth enough to be compared
   at every other pixel. */
enum { ROW_MARGIN = 3, COLUMN_MARGIN = 6, STRIDE = 2 };
/* The errors of neighbouring pixels are alike, so the variance comes from patches: so many each way. */
enum { PATCHES = 6, NEWTON_STEPS = 8 };
/* In radians, to each side of the geometry's own. */
static const double SEARCHED_ANGLE = 0.06;
/* Cauchy's weights have so many times the residuals' root mean square as their scale. */
static const double ROBUST_SCALE = 3;
/* A few patches hold most of the evidence, so their variance is too small by about the square of this. */
static const double SIGMA_FACTOR = 2;
/* Interpolation limits the estimate to this error, in binned pixels at the image's edge. */
static const double SAMPLING_ERROR = 0.02;
/* The views must have their axis within so many columns of each other, and half a turn may lack so many
 * steps. */
static const double STEADY_COLUMNS = 0.1, MAX_MISSING_STEPS = 1.5;
/* The images must agree better than by this fraction of their own variance. */
static const double MAX_MISMATCH = 0.5;

void rf_roll_search_lay_out(rf_roll_search *search, const rf_geometry *g, rf_arena *arena) {
    const int64_t bin =
        rf_max(rf_min(rf_ceil_div(rf_max(g->rows, g->columns), MAX_SIDE), g->rows / RF_ROWS_FOR_TILT), 1);
    *search = (rf_roll_search){.bin = bin, .rows = g->rows / bin, .columns = g->columns / bin};
    const int64_t pixels = g->rows >= RF_ROWS_FOR_TILT ? search->rows * search->columns : 0;
    for (int i = 0; i < 2; i++)
        search->images[i] = rf_arena_take(arena, pixels, sizeof(float));
    search->scratch = rf_arena_take(arena, pixels + g->columns, sizeof(float));
}

static bool is_full_turn(const rf_arc *arc) {
    return arc->length >= 2 * RF_PI;
}

bool rf_scan_has_mirror_images(const rf_arc *arc) {
    const rf_geometry *g = arc->geometry;
    if (arc->count < 2 || g->rows < RF_ROWS_FOR_TILT || g->detector != RF_FLAT_DETECTOR ||
        rf_first_view_off_circle(g) >= 0)
        return false;
    const rf_view first = rf_view_at(g, 0);
    for (int64_t i = 1; i < g->views; i++) {
        const rf_view view = rf_view_at(g, i);
        const double rise = (view.centre.z - first.centre.z) / v3_norm(first.v);
        if (fabs(rf_view_axis_column(&view) - rf_view_axis_column(&first)) > STEADY_COLUMNS ||
            fabs(rise) > STEADY_COLUMNS)
            return false;
    }
    const double step = arc->length / (double)arc->count;
    return is_full_turn(arc) ||
           (!rf_geometry_has_perspective(g) && arc->length - step >= RF_PI - MAX_MISSING_STEPS * step);
}

static void add_view(const rf_roll_search *search, const rf_scan *scan, int64_t place, double weight,
                     float *image) {
    const int64_t bin = search->bin, columns = scan->geometry->columns;
    const float factor = (float)(weight / (double)(bin * bin));
    for (int64_t row = 0; row < search->rows * bin; row++) {
        float *line = search->scratch;
        memcpy(line, rf_scan_read_rows(scan, rf_arc_at(&scan->arc, place)->number, row, 1),
               (size_t)columns * sizeof *line);
        rf_fill_gaps(line, columns);
        for (int64_t c = 0; c < search->columns; c++) {
            float sum = 0;
            for (int64_t i = 0; i < bin; i++)
                sum += line[c * bin + i];
            image[row / bin * search->columns + c] += factor * sum;
        }
    }
}

static double angle_from_first(const rf_arc *arc, int64_t place) {
    const double angle = rf_arc_at(arc, place)->angle - rf_arc_at(arc, 0)->angle;
    return angle < 0 ? angle + 2 * RF_PI : angle;
}

static void make_images(const rf_roll_search *search, const rf_scan *scan) {
    const rf_arc *arc = &scan->arc;
    const size_t bytes = (size_t)(search->rows * search->columns) * sizeof(float);
    memset(search->images[0], 0, bytes);
    memset(search->images[1], 0, bytes);
    if (is_full_turn(arc)) {
        const int64_t every = rf_ceil_div(arc->count, MAX_MEAN_VIEWS);
        for (int64_t place = 0; place < arc->count; place += every) {
            double weight = 0;
            for (int64_t i = place; i < rf_min(place + every, arc->count); i++)
                weight += rf_arc_at(arc, i)->step / arc->length;
            add_view(search, scan, place, weight, search->images[0]);
        }
        memcpy(search->images[1], search->images[0], bytes);
        return;
    }
    /* The opposite view is interpolated or extrapolated from the two that are nearest to it. */
    int64_t after = 1;
    while (after + 1 < arc->count && angle_from_first(arc, after) < RF_PI)
        after++;
    const double before = angle_from_first(arc, after - 1), gap = angle_from_first(arc, after) - before;
    const double fraction = gap > 0 ? vd_min((RF_PI - before) / gap, 1 + MAX_MISSING_STEPS) : 1;
    add_view(search, scan, 0, 1, search->images[0]);
    add_view(search, scan, after - 1, 1 - fraction, search->images[1]);
    add_view(search, scan, after, fraction, search->images[1]);
}

/* The filter 1 2 1, with its taps `h` apart. */
static void blur(const rf_roll_search *s, const float *from, int64_t rows_h, int64_t columns_h, float *to) {
    for (int64_t row = 0; row < s->rows; row++)
        for (int64_t c = 0; c < s->columns; c++) {
            const float before = from[rf_max(row - rows_h, 0) * s->columns + rf_max(c - columns_h, 0)];
            const float after =
                from[rf_min(row + rows_h, s->rows - 1) * s->columns + rf_min(c + columns_h, s->columns - 1)];
            to[row * s->columns + c] = 0.5F * from[row * s->columns + c] + 0.25F * (before + after);
        }
}

/* So that sharp edges can be interpolated. */
static void smooth(const rf_roll_search *s, float *image) {
    for (int pass = 0; pass < ROW_MARGIN; pass++) {
        blur(s, image, 1, 0, s->scratch);
        blur(s, s->scratch, 0, 1, image);
    }
}

/* Lengths are in binned columns, so rows are `aspect` apart. The line passes `column` in the middle row. */
typedef struct mirror {
    double column, angle, aspect;
} mirror;

typedef struct sample {
    double by_x, by_y;
} sample;

static double bilinear(const rf_roll_search *s, const float *image, double column, double row) {
    const int64_t left = (int64_t)vd_clamp(column, 0, (double)(s->columns - 2)),
                  top = (int64_t)vd_clamp(row, 0, (double)(s->rows - 2));
    const float *at = image + top * s->columns + left;
    const double across = column - (double)left;
    const double upper = at[0] + across * (at[1] - at[0]),
                 lower = at[s->columns] + across * (at[s->columns + 1] - at[s->columns]);
    return upper + (row - (double)top) * (lower - upper);
}

/* An image with the step to the taps of its high-pass filter, in pixels. The filter leaves out an uneven
   beam. It is mirrored with the image, or it would pull the line towards the columns' direction. */
typedef struct filtered_image {
    const float *values;
    double by_column, by_row;
} filtered_image;

static double detail_at(const rf_roll_search *s, filtered_image image, double column, double row) {
    return bilinear(s, image.values, column, row) -
           0.5 * (bilinear(s, image.values, column - image.by_column, row - image.by_row) +
                  bilinear(s, image.values, column + image.by_column, row + image.by_row));
}

static sample sample_at(const rf_roll_search *s, filtered_image image, double column, double row,
                        double aspect) {
    return (sample){
        .by_x = 0.5 * (detail_at(s, image, column + 1, row) - detail_at(s, image, column - 1, row)),
        .by_y = 0.5 * (detail_at(s, image, column, row + 1) - detail_at(s, image, column, row - 1)) / aspect};
}

typedef struct comparison {
    double squares, residual_squares, count;
    double hessian[3];                   /* by the column and the angle: its upper triangle */
    double scores[PATCHES * PATCHES][2]; /* each patch's gradient */
} comparison;

/* The Hessian multiplies the two images' derivatives, so that their noise does not add to it. With a `scale`
   of 0 it finds only the sums of squares. */
static comparison compare(const rf_roll_search *s, mirror line, double scale) {
    comparison sums = {0};
    const rf_sine_cosine angle = rf_sincos(line.angle);
    const double nx = angle.cos, ny = -angle.sin, middle = 0.5 * (double)(s->rows - 1);
    const double reach = vd_max(vd_min(line.column, (double)s->columns - line.column), 1);
    const double tap = COLUMN_MARGIN - ROW_MARGIN + 1;
    const filtered_image first = {.values = s->images[0], .by_column = tap};
    const filtered_image second = {.values = s->images[1],
                                   .by_column = tap * (1 - 2 * nx * nx),
                                   .by_row = -2 * tap * nx * ny / line.aspect};
    for (int64_t row = ROW_MARGIN; row < s->rows - ROW_MARGIN; row += STRIDE)
        for (int64_t c = COLUMN_MARGIN; c < s->columns - COLUMN_MARGIN; c += STRIDE) {
            const double x = (double)c - line.column, y = ((double)row - middle) * line.aspect;
            const double across = nx * x + ny * y, along = -ny * x + nx * y;
            const double other_column = (double)c - 2 * across * nx,
                         other_row = (double)row - 2 * across * ny / line.aspect;
            if (!(other_column >= COLUMN_MARGIN && other_column <= (double)(s->columns - 1 - COLUMN_MARGIN) &&
                  other_row >= ROW_MARGIN - 1 && other_row <= (double)(s->rows - ROW_MARGIN)))
                continue;
            const double own = detail_at(s, first, (double)c, (double)row),
                         other = detail_at(s, second, other_column, other_row);
            const double residual = own - other;
            sums.count++;
            sums.squares += own * own + other * other;
            sums.residual_squares += residual * residual;
            if (scale == 0)
                continue;
            const sample a = sample_at(s, first, (double)c, (double)row, line.aspect);
            const sample b = sample_at(s, second, other_column, other_row, line.aspect);
            /* The gradients across the line and along it, both as the second image has them. */
            const double gradients[2][2] = {{-(nx * a.by_x + ny * a.by_y), -ny * a.by_x + nx * a.by_y},
                                            {nx * b.by_x + ny * b.by_y, -ny * b.by_x + nx * b.by_y}};
            double j[2][2];
            for (int i = 0; i < 2; i++) {
                j[i][0] = 2 * nx * gradients[i][0];
                j[i][1] = 2 * (along * gradients[i][0] + across * gradients[i][1]);
            }
            const double weight = 1 / (1 + residual * residual / (scale * scale));
            sums.hessian[0] += weight * j[0][0] * j[1][0];
            sums.hessian[1] += weight * 0.5 * (j[0][0] * j[1][1] + j[0][1] * j[1][0]);
            sums.hessian[2] += weight * j[0][1] * j[1][1];
            const int64_t patch = row * PATCHES / s->rows * PATCHES +
                                  (int64_t)vd_min(fabs(across) / reach * PATCHES, PATCHES - 1);
            for (int n = 0; n < 2; n++)
                sums.scores[patch][n] += weight * 0.5 * (j[0][n] + j[1][n]) * residual;
        }
    return sums;
}

static double scan_angles(const rf_roll_search *s, mirror line, double edge) {
    const int64_t steps = (int64_t)(SEARCHED_ANGLE * edge);
    double best = line.angle, least = INFINITY;
    for (int64_t i = -steps; i <= steps; i++) {
        mirror trial = line;
        trial.angle += (double)i / edge;
        const comparison sums = compare(s, trial, 0);
        if (sums.residual_squares / sums.squares < least) {
            least = sums.residual_squares / sums.squares;
            best = trial.angle;
        }
    }
    return best;
}

/* Returns the variance of the angle, or infinity. */
static double refine(const rf_roll_search *s, mirror *line, double edge) {
    comparison sums = compare(s, *line, 0);
    double variance = INFINITY;
    for (int step = 0; step < NEWTON_STEPS; step++) {
        sums = compare(s, *line, ROBUST_SCALE * sqrt(sums.residual_squares / sums.count) + DBL_MIN);
        const double *h = sums.hessian, determinant = h[0] * h[2] - h[1] * h[1];
        if (!(h[0] > 0 && determinant > 0))
            return INFINITY;
        double by_column = 0, by_angle = 0;
        variance = 0;
        for (int patch = 0; patch < PATCHES * PATCHES; patch++) {
            const double *score = sums.scores[patch],
                         turn = (h[0] * score[1] - h[1] * score[0]) / determinant;
            by_column += (h[2] * score[0] - h[1] * score[1]) / determinant;
            by_angle += turn;
            variance += turn * turn;
        }
        line->column += vd_clamp(by_column, -1, 1);
        line->angle += vd_clamp(by_angle, -1 / edge, 1 / edge);
        variance += by_angle * by_angle;
    }
    return sums.residual_squares < MAX_MISMATCH * sums.squares ? variance : INFINITY;
}

rf_slope_estimate rf_find_axis_slope(const rf_roll_search *search, const rf_scan *scan, rf_axis_line axis) {
    const rf_slope_estimate unknown = {.slope = axis.slope, .sigma = INFINITY};
    if (!rf_scan_has_mirror_images(&scan->arc))
        return unknown;
    make_images(search, scan);
    for (int i = 0; i < 2; i++)
        smooth(search, search->images[i]);
    const rf_view view = rf_scan_view_at(scan, 0);
    const double bin = (double)search->bin, aspect = v3_norm(view.v) / v3_norm(view.u);
    const double edge = 0.5 * vd_max((double)search->columns, (double)search->rows * aspect);
    mirror line = {
        .column = (axis.column + 0.5) / bin - 0.5, .angle = rf_atan2(axis.slope, aspect), .aspect = aspect};
    line.angle = scan_angles(search, line, edge);
    const double variance = refine(search, &line, edge);
    if (!isfinite(variance))
        return unknown;
    const rf_sine_cosine angle = rf_sincos(line.angle);
    const double least = SAMPLING_ERROR / edge;
    return (rf_slope_estimate){.slope = aspect * angle.sin / angle.cos,
                               .sigma =
                                   aspect * sqrt(SIGMA_FACTOR * SIGMA_FACTOR * variance + least * least)};
}
