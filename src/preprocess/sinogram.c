/* Places the virtual detector, chooses its rows, and resamples each view onto it through a homography. */
#include "preprocess/sinogram.h"

#include "numeric/quantile.h"
#include "numeric/trig.h"
#include "preprocess/object_rows.h"

/* These bound the time and the memory, whatever the scan's size. */
enum {
    MAX_VALUES = 1 << 21,
    MAX_COLUMNS = 1024,
    MIN_COLUMNS = 64,
    MAX_ROWS_READ = 64 /* of each view */
};
/* Off its middle plane a cone's rays do not stay in one slice, so its bands together are only this high, in
   widths of the detector. */
static const double MAX_CONE_HEIGHT = 0.2;
/* A cone's bands lie about a row with at least this fraction of the most attenuation that any row has. */
static const double MIN_ATTENUATION_FRACTION = 0.5;
/* A row is used if it has more than this fraction of the unmasked pixels that the best row has. */
static const double MIN_ROW_FRACTION = 0.8;
/* A band's value needs this fraction of its pixels, or it would be that of another height. */
static const double MIN_BAND_FRACTION = 0.8;
/* A straight line stands in for a masked gap of up to this fraction of a row, or so many columns. */
static const double MAX_BRIDGE_FRACTION = 1.0 / 32, ALWAYS_BRIDGED = 2;
/* A line integral below this fraction of the scan's range is air. */
static const double AIR_FRACTION = 0.05;
/* In columns: a row that lies this close to the real one is copied, and not interpolated. */
static const double ALIGNMENT_TOLERANCE = 1e-3;
/* In radians. A scan with wider steps, such as the golden angle, goes round many times on purpose. */
static const double MAX_STEP = 0.9;
/* In radians: the rounding of an angle. */
static const double ANGLE_ROUNDING = 1e-9;

void rf_sinogram_lay_out(rf_sinogram *sinogram, const rf_geometry *geometry, rf_arena *arena) {
    const int64_t views = geometry->views;
    const int64_t max_columns = rf_min(rf_max(MAX_VALUES / views, MIN_COLUMNS), MAX_COLUMNS);
    const int64_t bin = rf_ceil_div(geometry->columns, max_columns);
    const int64_t columns = geometry->columns / bin;
    const int64_t bands =
        rf_min(rf_max(MAX_VALUES / (views * columns), 1), rf_min(geometry->rows, RF_MAX_SINOGRAM_BANDS));
    *sinogram = (rf_sinogram){.views = views,
                              .bands = bands,
                              .columns = columns,
                              .max_bands = bands,
                              .bin = bin,
                              .views_in_file = views};
    sinogram->values = rf_arena_take(arena, views * bands * columns, sizeof(float));
    sinogram->mean = rf_arena_take(arena, bands * columns, sizeof(double));
    sinogram->angles = rf_arena_take(arena, views, sizeof(double));
    sinogram->index_of_file_view = rf_arena_take(arena, views, sizeof(int64_t));
    sinogram->row_list = rf_arena_take(arena, geometry->rows, sizeof(int64_t));
    sinogram->row_buffer = rf_arena_take(arena, geometry->columns, sizeof(float));
    sinogram->work = rf_arena_take(arena, rf_max(2 * rf_max(columns, geometry->rows), views), sizeof(double));
}

/* The virtual detector has as many pixels as the real one. */
typedef struct sampler {
    rf_sinogram *sinogram;
    const rf_scan *scan;
    double axis_column;
    double column_step;             /* in mm; negative if the columns run the other way */
    double middle_height, row_step; /* in mm */
    double max_row_shift;           /* the most rows that a view lies above or below the virtual detector */
    const int64_t *rows;            /* that the bands are made of */
    int64_t row_count;
} sampler;

/* A view sees the point s across and z up, in the virtual detector's plane, at the homogeneous coordinates
   origin + s across + z up. */
typedef struct homography {
    rf_view_projection projection;
    v3 origin, across, up;
} homography;

static homography homography_of(const rf_scan *scan, const rf_arc_view *place) {
    rf_view view = rf_view_at(scan->geometry, place->number);
    if (scan->trial_axis_shift != 0)
        view = rf_view_shift(view, -scan->trial_axis_shift, 0);
    const rf_view_projection projection = rf_view_projection_of(&view);
    const rf_sine_cosine angle = rf_sincos(place->angle);
    return (homography){.projection = projection,
                        .origin = rf_projection_of_point(&projection, v3_zero()),
                        .across = rf_projection_of_step(&projection, (v3){angle.sin, -angle.cos, 0}),
                        .up = rf_projection_of_step(&projection, (v3){0, 0, 1})};
}

/* From the real detector's centre. */
static rf_pixel_offset pixel_of(const homography *map, v3 homogeneous) {
    const rf_pixel_offset place = {.column = homogeneous.x / homogeneous.z,
                                   .row = homogeneous.y / homogeneous.z};
    return rf_projection_pixel(&map->projection, place);
}

/* Gives the virtual detector the mean place and scale of all views, and notes what the geometry states. */
static void place_detector(sampler *detector) {
    const rf_scan *scan = detector->scan;
    /* Sums over the views. */
    double height = 0, axis_column = 0, columns_per_mm = 0, rows_per_mm = 0, source_radius = 0;
    double lowest = INFINITY, highest = -INFINITY;
    for (int64_t i = 0; i < scan->arc.count; i++) {
        const rf_view view = rf_scan_view_at(scan, i);
        const homography map = homography_of(scan, rf_arc_at(&scan->arc, i));
        const double z = -map.origin.y / map.up.y; /* where the middle row sees the axis */
        const v3 middle = v3_fma(z, map.up, map.origin);
        height += z;
        lowest = vd_min(lowest, z);
        highest = vd_max(highest, z);
        axis_column += pixel_of(&map, middle).column;
        columns_per_mm += map.across.x / middle.z;
        rows_per_mm += map.up.y / middle.z;
        source_radius += rf_view_source_radius(&view);
    }
    const double count = (double)scan->arc.count;
    detector->axis_column = axis_column / count + 0.5 * (double)(scan->geometry->columns - 1);
    detector->column_step = count / columns_per_mm;
    detector->middle_height = height / count;
    detector->row_step = count / rows_per_mm;
    detector->max_row_shift = vd_max(highest - detector->middle_height, detector->middle_height - lowest) /
                              fabs(detector->row_step);
    const double bin = (double)detector->sinogram->bin;
    detector->sinogram->stated = (rf_circle_guess){.axis = (detector->axis_column + 0.5) / bin - 0.5,
                                                   .fan = bin * detector->column_step * count / source_radius,
                                                   .angle_scale = 1};
}

static double height_of_row(const sampler *detector, int64_t row) {
    const double from_middle = (double)row - 0.5 * (double)(detector->scan->geometry->rows - 1);
    return detector->middle_height + from_middle * detector->row_step;
}

/* Those that every view sees, and that are not masked. */
static void list_usable_rows(sampler *detector, const double *unmasked) {
    const int64_t rows = detector->scan->geometry->rows;
    double most_unmasked = 0;
    for (int64_t row = 0; row < rows; row++)
        most_unmasked = vd_max(most_unmasked, unmasked[row]);
    const int64_t margin = (int64_t)vd_clamp(detector->max_row_shift + 0.5, 0, (double)rows);
    int64_t *list = detector->sinogram->row_list;
    detector->rows = list;
    detector->row_count = 0;
    for (int64_t row = margin; row < rows - margin; row++)
        if (unmasked[row] > MIN_ROW_FRACTION * most_unmasked)
            list[detector->row_count++] = row;
}

/* Keeps the rows about the one that is nearest to the plane of the circle, of those that see the object. */
static void keep_central_rows(sampler *detector, const double *attenuation) {
    const rf_view view = rf_scan_view_at(detector->scan, 0);
    const double central_row =
        0.5 * (double)(view.rows - 1) + (view.source.z - detector->middle_height) / detector->row_step;
    double most_attenuation = 0;
    for (int64_t i = 0; i < detector->row_count; i++)
        most_attenuation = vd_max(most_attenuation, attenuation[detector->rows[i]]);
    int64_t nearest = 0;
    double least_distance = INFINITY;
    for (int64_t i = 0; i < detector->row_count; i++) {
        const int64_t row = detector->rows[i];
        const double distance = fabs((double)row - central_row);
        if (attenuation[row] >= MIN_ATTENUATION_FRACTION * most_attenuation && distance < least_distance) {
            nearest = i;
            least_distance = distance;
        }
    }
    const double wanted =
        MAX_CONE_HEIGHT * (double)view.columns * fabs(detector->column_step / detector->row_step);
    const int64_t kept = (int64_t)vd_clamp(wanted, RF_MAX_SINOGRAM_BANDS, (double)detector->row_count);
    detector->rows += rf_min(rf_max(nearest - kept / 2, 0), detector->row_count - kept);
    detector->row_count = kept;
}

/* Returns false if no row is usable. */
static bool choose_rows(sampler *detector) {
    const rf_geometry *geometry = detector->scan->geometry;
    double *attenuation = detector->sinogram->work;
    double *unmasked = attenuation + geometry->rows;
    rf_probe_rows(detector->scan, attenuation, unmasked);
    list_usable_rows(detector, unmasked);
    if (detector->row_count == 0)
        return false;
    if (rf_geometry_has_perspective(geometry))
        keep_central_rows(detector, attenuation);
    return true;
}

static double steepest_ray(const sampler *detector) {
    const double heights[2] = {height_of_row(detector, detector->rows[0]),
                               height_of_row(detector, detector->rows[detector->row_count - 1])};
    double steepest = 0;
    for (int64_t i = 0; i < detector->scan->arc.count; i++) {
        const rf_view view = rf_scan_view_at(detector->scan, i);
        for (int end = 0; end < 2; end++) {
            const v3 ray = rf_view_direction_to(&view, (v3){0, 0, heights[end]});
            steepest = vd_max(steepest, fabs(ray.z) / sqrt(ray.x * ray.x + ray.y * ray.y));
        }
    }
    return steepest;
}

/* Fills the row buffer with one row of the virtual detector: from the nearest row of the real one, and
   linearly between its columns. */
static void resample_row(const sampler *detector, int64_t view, const homography *map, int64_t row) {
    const int64_t columns = detector->scan->geometry->columns;
    const double last_row = (double)(detector->scan->geometry->rows - 1), last_column = (double)(columns - 1);
    const v3 step = v3_scale(detector->column_step, map->across);
    const v3 on_axis = v3_fma(height_of_row(detector, row), map->up, map->origin);
    const v3 first = v3_fma(-detector->axis_column, step, on_axis);

    /* A straight line's image may bend, so its middle bounds the rows as well as its ends. */
    enum { LEFT, MIDDLE, RIGHT, POINTS };
    rf_pixel_offset points[POINTS];
    int64_t top = INT64_MAX, bottom = 0;
    for (int i = 0; i < POINTS; i++) {
        points[i] = pixel_of(map, v3_fma(0.5 * i * last_column, step, first));
        const int64_t nearest_row = (int64_t)vd_clamp(points[i].row + 0.5 * last_row + 0.5, 0, last_row);
        top = rf_min(top, nearest_row);
        bottom = rf_max(bottom, nearest_row);
    }
    const float *real_rows = rf_scan_read_rows(detector->scan, view, top, bottom - top + 1);
    float *line = detector->sinogram->row_buffer;
    if (top == bottom && fabs(points[LEFT].column + 0.5 * last_column) < ALIGNMENT_TOLERANCE &&
        fabs(points[RIGHT].column - 0.5 * last_column) < ALIGNMENT_TOLERANCE) {
        memcpy(line, real_rows, (size_t)columns * sizeof *line);
        return;
    }
    for (int64_t column = 0; column < columns; column++) {
        const double magnification = 1 / (first.z + (double)column * step.z);
        const rf_pixel_offset place = {.column = (first.x + (double)column * step.x) * magnification,
                                       .row = (first.y + (double)column * step.y) * magnification};
        const rf_pixel_offset pixel = rf_projection_pixel(&map->projection, place);
        const double x = pixel.column + 0.5 * last_column, y = pixel.row + 0.5 * last_row;
        const float *real =
            real_rows + ((int64_t)vd_clamp(y + 0.5, (double)top, (double)bottom) - top) * columns;
        const int64_t left = (int64_t)vd_clamp(x, 0, last_column);
        const int64_t right = rf_min(left + 1, columns - 1);
        const bool inside = x > -0.5 && x < last_column + 0.5;
        line[column] = inside ? (float)(real[left] + (x - (double)left) * (real[right] - real[left])) : NAN;
    }
}

/* In the row buffer: bridges narrow gaps, and continues air to the ends of the row. */
static void fill_gaps(const sampler *detector) {
    const int64_t columns = detector->scan->geometry->columns;
    const double max_bridge = vd_max(MAX_BRIDGE_FRACTION * (double)columns, ALWAYS_BRIDGED);
    const double air = detector->scan->air + AIR_FRACTION * detector->sinogram->range;
    float *line = detector->sinogram->row_buffer;
    int64_t end = 0;
    for (int64_t start = 0; start < columns; start = end + 1) {
        end = start;
        while (end < columns && isnan(line[end]))
            end++;
        const int64_t width = end - start;
        if (width == 0 || width == columns)
            continue;
        const float left = line[start > 0 ? start - 1 : end];
        const float right = line[end < columns ? end : start - 1];
        const bool is_margin_of_air = (start == 0 || end == columns) && left < air;
        if (is_margin_of_air || (double)width <= max_bridge)
            for (int64_t i = 0; i < width; i++)
                line[start + i] = left + (right - left) * (float)(i + 1) / (float)(width + 1);
    }
}

static void sample_band(const sampler *detector, int64_t view, const homography *map, int64_t band,
                        float *values) {
    const rf_sinogram *sinogram = detector->sinogram;
    const int64_t first = band * detector->row_count / sinogram->bands;
    const int64_t height = (band + 1) * detector->row_count / sinogram->bands - first;
    const int64_t rows_read = rf_min(height, MAX_ROWS_READ / sinogram->bands);
    double *sums = memset(sinogram->work, 0, 2 * (size_t)sinogram->columns * sizeof *sums);
    double *counts = sums + sinogram->columns;
    for (int64_t i = 0; i < rows_read; i++) {
        resample_row(detector, view, map, detector->rows[first + (2 * i + 1) * height / (2 * rows_read)]);
        fill_gaps(detector);
        for (int64_t offset = 0; offset < sinogram->bin; offset++)
            for (int64_t column = 0; column < sinogram->columns; column++) {
                const float value = sinogram->row_buffer[column * sinogram->bin + offset];
                sums[column] += isnan(value) ? 0 : value;
                counts[column] += isnan(value) ? 0 : 1;
            }
    }
    const double min_count = MIN_BAND_FRACTION * (double)(rows_read * sinogram->bin);
    for (int64_t column = 0; column < sinogram->columns; column++)
        values[column] =
            counts[column] >= min_count ? (float)(sums[column] / counts[column] - detector->scan->air) : NAN;
}

/* From -pi to pi. */
static double signed_step(double from, double to) {
    const double turns = (to - from) / (2 * RF_PI);
    return 2 * RF_PI * (turns - floor(turns + 0.5));
}

double rf_steady_rotation(const rf_geometry *geometry) {
    double forward = 0, backward = 0;
    double previous = rf_view_angle(geometry, 0);
    for (int64_t i = 1; i < geometry->views; i++) {
        const double angle = rf_view_angle(geometry, i);
        const double step = signed_step(previous, angle);
        if (fabs(step) > MAX_STEP)
            return 0;
        forward += vd_max(step, 0);
        backward += vd_max(-step, 0);
        previous = angle;
    }
    if (vd_min(forward, backward) > ANGLE_ROUNDING)
        return 0;
    return forward - backward;
}

/* The view at a place in the order of rising angles. */
static rf_arc_view view_in_order(const rf_scan *scan, int direction, int64_t place) {
    if (direction == 0)
        return *rf_arc_at(&scan->arc, place);
    const int64_t number = direction > 0 ? place : scan->geometry->views - 1 - place;
    return (rf_arc_view){.angle = rf_view_angle(scan->geometry, number), .number = number};
}

static void sample_views(const sampler *detector, int direction) {
    const rf_scan *scan = detector->scan;
    rf_sinogram *sinogram = detector->sinogram;
    for (int64_t i = 0; i < scan->geometry->views; i++)
        sinogram->index_of_file_view[i] = -1;
    sinogram->views = 0;
    const int64_t count = direction ? scan->geometry->views : scan->arc.count;
    double unwrapped = 0;
    double previous = view_in_order(scan, direction, 0).angle;
    for (int64_t place = 0; place < count; place++) {
        const rf_arc_view view = view_in_order(scan, direction, place);
        const double step = view.angle - previous;
        unwrapped += step < -ANGLE_ROUNDING ? step + 2 * RF_PI : vd_max(step, 0);
        previous = view.angle;
        if (scan->arc.left_out[view.number])
            continue;
        const homography map = homography_of(scan, &view);
        const int64_t index = sinogram->views++;
        for (int64_t band = 0; band < sinogram->bands; band++)
            sample_band(detector, view.number, &map, band,
                        sinogram->values + (index * sinogram->bands + band) * sinogram->columns);
        sinogram->index_of_file_view[view.number] = index;
        sinogram->angles[index] = unwrapped;
    }
    for (int64_t i = sinogram->views - 1; i >= 0; i--)
        sinogram->angles[i] -= sinogram->angles[0];
}

/* The median over the views of each one's highest pair of neighbouring values. */
static double typical_peak(const rf_sinogram *sinogram) {
    const int64_t size = sinogram->bands * sinogram->columns;
    double *peaks = sinogram->work;
    for (int64_t view = 0; view < sinogram->views; view++) {
        const float *values = rf_sinogram_row(sinogram, view, 0);
        peaks[view] = 0;
        for (int64_t i = 0; i + 1 < size; i++)
            peaks[view] = vd_max(0.5 * fabsf(values[i] + values[i + 1]), peaks[view]);
    }
    return rf_quantile(peaks, sinogram->views, 0.5);
}

static void average_views(const rf_sinogram *sinogram) {
    const int64_t size = sinogram->bands * sinogram->columns;
    memset(sinogram->mean, 0, (size_t)size * sizeof *sinogram->mean);
    for (int64_t view = 0; view < sinogram->views; view++)
        for (int64_t i = 0; i < size; i++)
            sinogram->mean[i] += sinogram->values[view * size + i];
    for (int64_t i = 0; i < size; i++)
        sinogram->mean[i] /= (double)sinogram->views;
}

bool rf_sinogram_sample(rf_sinogram *sinogram, const rf_scan *scan, int direction) {
    sinogram->noise_is_correlated = scan->noise_is_correlated;
    sampler detector = {.sinogram = sinogram, .scan = scan};
    sinogram->range = scan->highest - vd_min(scan->air, scan->lowest);
    place_detector(&detector);
    if (!choose_rows(&detector))
        return false;
    sinogram->bands = rf_min(sinogram->max_bands, detector.row_count);
    sinogram->out_of_plane = steepest_ray(&detector);
    sample_views(&detector, direction);
    average_views(sinogram);
    /* A small object has too few pixels to show in the scan's own range. */
    sinogram->range = vd_max(sinogram->range, typical_peak(sinogram));
    return sinogram->range > 0;
}

rf_asymmetry rf_mean_view_asymmetry(const rf_sinogram *sinogram, double axis) {
    const int64_t columns = sinogram->columns;
    const int64_t doubled_axis = (int64_t)vd_clamp(2 * axis + 0.5, 0, 2 * (double)columns);
    double squared_differences = 0, squares = 0, count = 0;
    for (int64_t band = 0; band < sinogram->bands; band++) {
        const double *mean = sinogram->mean + band * columns;
        for (int64_t column = rf_max(doubled_axis - columns + 1, 0); 2 * column < doubled_axis; column++) {
            const double a = mean[column], b = mean[doubled_axis - column];
            if (isnan(a + b))
                continue;
            squared_differences += (a - b) * (a - b);
            squares += a * a + b * b;
            count++;
        }
    }
    return (rf_asymmetry){.squared_difference = squared_differences / vd_max(count, 1),
                          .squares = squares / vd_max(count, 1)};
}
