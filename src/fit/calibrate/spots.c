/* Spots are detected as peaks of the least second difference over four directions, on a box-filtered image.
   Their centres are windowed centroids, above a plane that is fitted to the surrounding ring. */
#include "fit/calibrate/spots.h"

#include "base/size.h"
#include "numeric/vec3.h"

/* The least standard deviation of a centre, in pixels. An image without noise then gives finite weights. */
static const double MIN_CENTRE_SIGMA = 0.004;
/* A spot whose centre has a larger standard deviation than this is taken for noise. */
static const double MAX_CENTRE_SIGMA = 0.5;
/* The width of the background ring: at least so many pixels, and this fraction of the spot's radius. A wider
   ring has less noise, but is less like a plane. */
static const double MIN_RING_WIDTH = 2.5, RING_WIDTH_FRACTION = 0.4;
/* The ring keeps this many pixels clear of another spot's edge, which blur spreads. */
static const double NEIGHBOUR_MARGIN = 1.5;
/* Centring ends when a step is below this fraction of the centre's standard deviation. */
static const double STEP_TOLERANCE = 0.1;
/* A peak is a candidate if it has this fraction of the response expected of the smallest bead. */
static const double MIN_RESPONSE_FRACTION = 0.25;
enum {
    PLANE_PARAMETERS = 3,
    MIN_RING_PIXELS = 4 * PLANE_PARAMETERS, /* fewer say too little about the noise */
    MAX_NEIGHBOURS = 16,                    /* other spots that are kept out of one ring */
    MAX_CENTRING_STEPS = 12,
    DIRECTIONS = 4,    /* along the row, the column and both diagonals */
    REFERENCE_PEAK = 3 /* the rank of the peak that stands for the largest bead; a few may be artefacts */
};

void rf_image_fill_isolated_gaps(rf_image image) {
    for (int64_t row = 1; row < image.rows - 1; row++)
        for (int64_t column = 1; column < image.columns - 1; column++) {
            float *pixel = image.values + row * image.columns + column;
            if (!isnan(*pixel))
                continue;
            const float horizontal = pixel[-1] + pixel[1];
            *pixel = 0.5F * (isnan(horizontal) ? pixel[-image.columns] + pixel[image.columns] : horizontal);
        }
}

typedef struct pixel_box {
    int64_t first_column, end_column, first_row, end_row;
} pixel_box;

static pixel_box box_around(rf_image image, const rf_spot *spot, double radius) {
    return (pixel_box){.first_column = rf_max((int64_t)floor(spot->column - radius) + 1, 0),
                       .end_column = rf_min((int64_t)floor(spot->column + radius) + 1, image.columns),
                       .first_row = rf_max((int64_t)floor(spot->row - radius) + 1, 0),
                       .end_row = rf_min((int64_t)floor(spot->row + radius) + 1, image.rows)};
}

/* The spots that reach into one spot's background ring. */
typedef struct neighbours {
    const rf_spot *spots[MAX_NEIGHBOURS];
    int count;
} neighbours;

static neighbours find_neighbours(const rf_spot *spot, double ring_radius, const rf_spot *others,
                                  int other_count) {
    neighbours near = {0};
    for (int i = 0; i < other_count && near.count < MAX_NEIGHBOURS; i++) {
        const double distance = sqrt(rf_spot_squared_distance(spot, others[i].column, others[i].row));
        if (distance > spot->radius && distance < ring_radius + others[i].radius + NEIGHBOUR_MARGIN)
            near.spots[near.count++] = &others[i];
    }
    return near;
}

static bool is_clear_of(const neighbours *near, double column, double row) {
    for (int i = 0; i < near->count; i++) {
        const double clearance = near->spots[i]->radius + NEIGHBOUR_MARGIN;
        if (!(rf_spot_squared_distance(near->spots[i], column, row) > clearance * clearance))
            return false;
    }
    return true;
}

typedef struct background {
    v3 plane;        /* the coefficients of (1, column, row), counted from the spot's centre */
    double variance; /* of one pixel about the plane; NaN if the ring has too few */
} background;

/* Linear least squares on the ring just outside the spot's window. */
static background fit_background(rf_image image, const rf_spot *spot, const rf_spot *others,
                                 int other_count) {
    const double inner = rf_spot_window_radius(spot->radius);
    const double outer = inner + vd_max(MIN_RING_WIDTH, RING_WIDTH_FRACTION * spot->radius);
    const neighbours near = find_neighbours(spot, outer, others, other_count);
    const pixel_box box = box_around(image, spot, outer);
    m3 normal_matrix = {0};
    v3 right_side = {0};
    double sum_of_squares = 0;
    for (int64_t row = box.first_row; row < box.end_row; row++)
        for (int64_t column = box.first_column; column < box.end_column; column++) {
            const double value = image.values[row * image.columns + column];
            const double squared_distance = rf_spot_squared_distance(spot, (double)column, (double)row);
            const bool in_ring = squared_distance >= inner * inner && squared_distance <= outer * outer;
            if (!in_ring || isnan(value) || !is_clear_of(&near, (double)column, (double)row))
                continue;
            const v3 basis = {1, (double)column - spot->column, (double)row - spot->row};
            normal_matrix = m3_add_outer(normal_matrix, 1, basis);
            right_side = v3_fma(value, basis, right_side);
            sum_of_squares += value * value;
        }
    const double pixels = normal_matrix.row[0].x;
    background fit = {.plane = m3_apply(m3_inverse(normal_matrix), right_side), .variance = NAN};
    if (pixels >= MIN_RING_PIXELS)
        fit.variance = fabs(sum_of_squares - v3_dot(fit.plane, right_side)) / (pixels - PLANE_PARAMETERS);
    return fit;
}

/* Sums of the image less its background, under the window 1 - (r / radius)^2. */
typedef struct moments {
    double mass;
    double column, row; /* the first moments */
    double derivative;  /* how fast a first moment falls as the window moves */
    double noise_gain;  /* a first moment's variance, over one pixel's */
} moments;

static moments windowed_moments(rf_image image, const rf_spot *spot, v3 plane) {
    const double radius = rf_spot_window_radius(spot->radius);
    const pixel_box box = box_around(image, spot, radius);
    moments sums = {0};
    for (int64_t row = box.first_row; row < box.end_row; row++)
        for (int64_t column = box.first_column; column < box.end_column; column++) {
            const double across = (double)column - spot->column, down = (double)row - spot->row;
            const double weight = 1 - (across * across + down * down) / (radius * radius);
            if (weight <= 0)
                continue;
            const double value =
                image.values[row * image.columns + column] - v3_dot(plane, (v3){1, across, down});
            sums.mass += weight * value;
            sums.column += weight * across * value;
            sums.row += weight * down * value;
            sums.derivative += (2 * weight - 1) * value;
            sums.noise_gain += weight * across * weight * across;
        }
    return sums;
}

static bool is_inside(rf_image image, const rf_spot *spot, double margin) {
    return spot->column >= margin && spot->column <= (double)image.columns - 1 - margin &&
           spot->row >= margin && spot->row <= (double)image.rows - 1 - margin;
}

/* The centre is where the spot's first moment vanishes, under a round window about that centre. This holds
   for any spot with a centre of symmetry, whatever its blur, its shape or the hardening of the beam. Newton's
   method finds it. */
bool rf_spot_measure(rf_image image, const rf_spot *others, int other_count, rf_spot *spot) {
    const double extent = spot->radius + 1;
    rf_spot trial = *spot;
    for (int step = 0; step < MAX_CENTRING_STEPS; step++) {
        if (!is_inside(image, &trial, extent) ||
            rf_spot_squared_distance(spot, trial.column, trial.row) > extent * extent)
            return false;
        const background ring = fit_background(image, &trial, others, other_count);
        const moments sums = windowed_moments(image, &trial, ring.plane);
        /* Far from the centre the derivative is small, and the plain centroid is the safer step. */
        const double derivative = vd_max(sums.derivative, 0.5 * sums.mass);
        trial.variance =
            ring.variance * sums.noise_gain / (derivative * derivative) + MIN_CENTRE_SIGMA * MIN_CENTRE_SIGMA;
        if (!(derivative > 0 && isfinite(trial.variance)))
            return false;
        trial.column += sums.column / derivative;
        trial.row += sums.row / derivative;
        if (fabs(sums.column) + fabs(sums.row) < STEP_TOLERANCE * sqrt(trial.variance) * derivative) {
            *spot = trial;
            return trial.variance < MAX_CENTRE_SIGMA * MAX_CENTRE_SIGMA;
        }
    }
    return false;
}

/* Sums over squares of 2 `radius` + 1 pixels a side. The image is treated as one long row; the sums that this
   spoils at the borders are never used. */
static void box_filter(rf_image image, int64_t radius, float *restrict row_sums, float *restrict sums) {
    const int64_t count = image.rows * image.columns;
    memset(row_sums, 0, (size_t)count * sizeof *row_sums);
    memset(sums, 0, (size_t)count * sizeof *sums);
    for (int64_t shift = -radius; shift <= radius; shift++)
        for (int64_t i = radius; i < count - radius; i++)
            row_sums[i] += image.values[i + shift];
    for (int64_t shift = -radius; shift <= radius; shift++)
        for (int64_t i = radius * image.columns; i < count - radius * image.columns; i++)
            sums[i] += row_sums[i + shift * image.columns];
}

/* How far each pixel stands above the two that are `distance` away, in the direction in which it does so
   least. Edges, ridges and ramps give 0. */
static void blob_response(rf_image image, const float *restrict sums, int64_t distance, int64_t margin,
                          float *restrict response) {
    const int64_t diagonal = rf_ceil_div(3 * distance, 4); /* about distance / sqrt(2) */
    const int64_t offsets[DIRECTIONS] = {distance, distance * image.columns, diagonal * (image.columns + 1),
                                         diagonal * (image.columns - 1)};
    memset(response, 0, (size_t)(image.rows * image.columns) * sizeof *response);
    for (int64_t row = margin; row < image.rows - margin; row++)
        for (int64_t i = row * image.columns + margin; i < (row + 1) * image.columns - margin; i++) {
            float surround = sums[i - distance] + sums[i + distance];
            for (int direction = 1; direction < DIRECTIONS; direction++)
                surround = vf_max(sums[i - offsets[direction]] + sums[i + offsets[direction]], surround);
            response[i] = vf_max(2 * sums[i] - surround, 0);
        }
}

/* Of equal neighbours, only the first counts. */
static bool is_local_maximum(const float *pixel, int64_t columns) {
    const int64_t offsets[DIRECTIONS] = {1, columns - 1, columns, columns + 1};
    for (int direction = 0; direction < DIRECTIONS; direction++)
        if (!(*pixel > pixel[-offsets[direction]] && *pixel >= pixel[offsets[direction]]))
            return false;
    return true;
}

/* Keeps the list sorted by insertion. Until a peak is measured, its `variance` holds its response. */
static int strongest_peaks(rf_image image, const float *response, int max_peaks, rf_spot *peaks) {
    int count = 0;
    for (int64_t i = image.columns + 1; i < (image.rows - 1) * image.columns - 1; i++) {
        const double to_beat = count == max_peaks ? peaks[count - 1].variance : 0;
        if (!(response[i] > to_beat && is_local_maximum(response + i, image.columns)))
            continue;
        if (count < max_peaks)
            count++;
        int place = count - 1;
        for (; place > 0 && peaks[place - 1].variance < response[i]; place--)
            peaks[place] = peaks[place - 1];
        const int64_t row = i / image.columns, column = i % image.columns;
        peaks[place] = (rf_spot){.column = (double)column, .row = (double)row, .variance = response[i]};
    }
    return count;
}

static bool is_new(const rf_spot *spot, const rf_spot *known, int count, double min_radius) {
    for (int i = 0; i < count; i++)
        if (rf_spot_squared_distance(&known[i], spot->column, spot->row) <= min_radius * min_radius + 1)
            return false;
    return true;
}

int rf_spots_find(rf_image image, double min_radius, double max_radius, float *scratch, int max_spots,
                  rf_spot *spots) {
    /* In pixels. The box fits within the smallest spot, and the boxes around it clear the largest. */
    const int64_t box_radius = (int64_t)(0.5 * min_radius + 0.3);
    const int64_t surround_distance = (int64_t)(1.2 * max_radius) + box_radius + 2;
    const int64_t margin = surround_distance + box_radius;
    if (2 * margin + 3 > rf_min(image.rows, image.columns))
        return 0;
    float *response = scratch, *sums = scratch + image.rows * image.columns;
    box_filter(image, box_radius, scratch, sums);
    blob_response(image, sums, surround_distance, margin, response);
    const int peaks = strongest_peaks(image, response, max_spots, spots);
    if (peaks == 0)
        return 0;
    const double reference = spots[rf_min(peaks - 1, REFERENCE_PEAK)].variance;
    const double min_response = MIN_RESPONSE_FRACTION * min_radius / max_radius * reference;
    int count = 0;
    for (int i = 0; i < peaks && spots[i].variance >= min_response; i++) {
        rf_spot spot = {.column = spots[i].column, .row = spots[i].row, .radius = max_radius};
        if (rf_spot_measure(image, NULL, 0, &spot) && is_new(&spot, spots, count, min_radius))
            spots[count++] = spot;
    }
    return count;
}
