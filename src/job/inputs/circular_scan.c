/* Completes the circular keys from a file's vectors, angles and pixel size. NaN marks an unknown value. */
#include "job/inputs/circular_scan.h"

#include "io/formats/angle_file.h"

#include <inttypes.h>

/* Angles that span less than this, a little more than 2 pi, may be radians. */
static const double LEAST_SPAN_DEG = 7;

static double middle_column(const rf_geometry *geometry) {
    return 0.5 * (double)(geometry->columns - 1);
}

static double middle_row(const rf_geometry *geometry) {
    return 0.5 * (double)(geometry->rows - 1);
}

rf_status rf_circular_scan_recognise(rf_scope *scope, const rf_geometry *geometry, rf_circular_scan *scan) {
    if (!geometry->views)
        return RF_OK;
    double *angles = rf_scope_alloc(scope, geometry->views, sizeof *angles, "the angles");
    RF_NEED(angles);
    const rf_view first = rf_view_at(geometry, 0);
    const rf_circle circle = rf_circle_through(&first);
    if (rf_circle_holds(&circle, geometry, angles))
        *scan = (rf_circular_scan){.scanner = {.circle = circle},
                                   .axis_column = middle_column(geometry) + circle.axis_offset,
                                   .angles_deg = angles,
                                   .views = geometry->views};
    return RF_OK;
}

/* The same, but the detector may be raised and rolled too. */
static rf_status recognise_scanner(rf_scope *scope, const rf_geometry *geometry, rf_circular_scan *scan) {
    RF_TRY(rf_circular_scan_recognise(scope, geometry, scan));
    if (scan->angles_deg || !geometry->views)
        return RF_OK;
    double *angles = rf_scope_alloc(scope, geometry->views, sizeof *angles, "the angles");
    RF_NEED(angles);
    rf_scanner scanner;
    if (rf_scanner_recognise(geometry, &scanner, angles))
        *scan = (rf_circular_scan){.scanner = scanner,
                                   .axis_column = middle_column(geometry) + scanner.circle.axis_offset,
                                   .angles_deg = angles,
                                   .views = geometry->views};
    return RF_OK;
}

static double known_if_positive(double length) {
    return length > 0 ? length : NAN;
}

static rf_circular_scan scan_of_record(const rf_observation_file *file, const rf_geometry *detector) {
    const rf_scanner_record *record = &file->scanner;
    const rf_scanner scanner = {
        .circle = {.pixel = known_if_positive(file->pixel),
                   .source_to_axis = known_if_positive(record->source_to_axis),
                   .source_to_detector = known_if_positive(record->source_to_detector)},
        .row_offset = record->has_central_row ? record->central_row - middle_row(detector) : 0,
        .roll_deg = record->roll_deg,
        .tilt_deg = record->tilt_deg,
        .axis_shift = record->axis_shift,
        .pixel_aspect = record->pixel_aspect,
        .columns_reversed = record->columns_reversed,
        .rows_reversed = record->rows_reversed,
        .shifts = record->shifts};
    return (rf_circular_scan){.scanner = scanner,
                              .axis_column = record->has_axis_column ? record->axis_column : NAN};
}

/* Finds the keys of a file's vectors, so that a job can override just one of them. */
static rf_status start_from_file(rf_scope *scope, const rf_observation_file *file,
                                 const rf_geometry *detector, rf_circular_scan *scan) {
    *scan = scan_of_record(file, detector);
    if (!file->vectors)
        return RF_OK;
    rf_geometry stored = *detector;
    stored.views = file->vector_count;
    stored.vectors = file->vectors;
    if (file->beam >= 0)
        stored.beam = (rf_beam)file->beam;
    /* A file may hold a curved detector's vectors without saying so, or a job may change the shape. */
    stored.detector = file->curved_detector ? RF_CURVED_DETECTOR : RF_FLAT_DETECTOR;
    RF_TRY(recognise_scanner(scope, &stored, scan));
    if (scan->angles_deg || stored.detector == detector->detector)
        return RF_OK;
    stored.detector = detector->detector;
    return recognise_scanner(scope, &stored, scan);
}

static rf_status refuse_radians(rf_scope *scope, const char *path, const rf_circular_scan *scan) {
    double span = 0;
    for (int64_t i = 0; i < scan->views; i++)
        span = vd_max(span, fabs(scan->angles_deg[i] - scan->angles_deg[0]));
    if (span >= LEAST_SPAN_DEG || span == 0)
        return RF_OK;
    return RF_REFUSE(
        scope->error,
        "%s: its angles span %g, which may be radians; give degrees, or use \"geometry.angles_deg\"", path,
        span);
}

/* One angle in degrees a line. `images` is how many there must be, or 0 for any number. */
static rf_status read_angles_file(rf_job *job, int64_t images, rf_circular_scan *scan) {
    rf_scope *scope = job->scope;
    const char *path = rf_job_file(job, RF_KEY_ANGLES_FILE);
    RF_NEED(path);
    const int64_t first_line = (int64_t)rf_job_number_or(job, RF_KEY_ANGLES_LINE, 1);
    const int64_t most = rf_job_has(job, RF_KEY_ANGLES_LINE) && images ? images : RF_MAX_VIEWS + 1;
    RF_TRY(rf_angle_file_read(scope, path, first_line, most, &scan->angles_deg, &scan->views));
    if (scan->views == 0)
        return RF_REFUSE(scope->error, "%s: it has no angles", path);
    if (images && scan->views != images)
        return RF_REFUSE(scope->error,
                         "%s: it has %" PRId64 " angles for %" PRId64
                         " images; \"geometry.angles_line\" takes them from a line on",
                         path, scan->views, images);
    return refuse_radians(scope, path, scan);
}

static rf_status spread_angles(rf_job *job, int64_t images, rf_circular_scan *scan) {
    RF_TRY(rf_job_refuse_pair(job, RF_KEY_ANGLE_RANGE, RF_KEY_ANGLES));
    RF_TRY(rf_job_refuse_pair(job, RF_KEY_ANGLE_RANGE, RF_KEY_ANGLES_FILE));
    RF_TRY(rf_job_refuse_without(job, RF_KEY_ANGLES_LINE, RF_KEY_ANGLES_FILE));
    double range[2];
    rf_job_numbers(job, RF_KEY_ANGLE_RANGE, range);
    scan->views = images;
    RF_NEED(scan->angles_deg = rf_scope_alloc(job->scope, images, sizeof(double), "the angles"));
    const double steps = (double)rf_max(images - 1, 1);
    for (int64_t i = 0; i < images; i++)
        scan->angles_deg[i] = range[0] + (range[1] - range[0]) * (double)i / steps;
    return RF_OK;
}

static rf_status take_angles(rf_job *job, const rf_observation_file *file, int64_t images,
                             rf_circular_scan *scan) {
    if (rf_job_has(job, RF_KEY_ANGLE_RANGE))
        return spread_angles(job, images, scan);
    const bool from_file = rf_job_has(job, RF_KEY_ANGLES_FILE);
    if (rf_job_has(job, from_file ? RF_KEY_ANGLES : RF_KEY_ANGLES_LINE))
        return RF_JOB_REFUSE(job, "give either \"geometry.angles_deg\", or \"geometry.angles_file\" with or "
                                  "without \"angles_line\"");
    if (from_file)
        return read_angles_file(job, rf_job_has(job, RF_KEY_SEQUENCE) ? 0 : file->stacks[RF_DATA].shape[0],
                                scan);
    if (rf_job_has(job, RF_KEY_ANGLES)) {
        scan->views = rf_job_length(job, RF_KEY_ANGLES);
        RF_NEED(scan->angles_deg = rf_scope_alloc(job->scope, scan->views, sizeof(double), "the angles"));
        rf_job_numbers(job, RF_KEY_ANGLES, scan->angles_deg);
    } else if (!scan->angles_deg && file->theta) {
        scan->views = file->theta_count;
        RF_TRY(rf_observation_file_angles(job->scope, file, &scan->angles_deg));
    }
    return RF_OK;
}

rf_status rf_circular_scan_count_angles(rf_job *job, const rf_observation_file *file, int64_t *count) {
    const int64_t rows = file->stacks[RF_DATA].shape[1];
    *count = file->theta ? file->theta_count : 0;
    if (rf_job_has(job, RF_KEY_ANGLES)) {
        *count = rf_job_length(job, RF_KEY_ANGLES);
    } else if (rf_job_has(job, RF_KEY_ANGLE_RANGE)) {
        double range[2];
        rf_job_numbers(job, RF_KEY_ANGLE_RANGE, range);
        *count = range[0] == range[1] ? 1 : rows;
    } else if (rf_job_has(job, RF_KEY_ANGLES_LINE)) {
        /* The file then gives as many as there are views, and only a reconstruction needs more than one. */
        *count = rf_job_choice(job, RF_KEY_TASK) == RF_TASK_RECONSTRUCT ? rows : 1;
    } else if (rf_job_has(job, RF_KEY_ANGLES_FILE)) {
        rf_circular_scan listed = {0};
        RF_TRY(read_angles_file(job, 0, &listed));
        *count = listed.views;
    }
    return RF_OK;
}

static rf_status refuse_incomplete(rf_job *job, const rf_observation_file *file, rf_key key) {
    const char *lack = "";
    if (file->path)
        lack = file->vectors ? " does not hold a circular scan to take it from" : " does not have it";
    return RF_JOB_REFUSE(job,
                         "the key \"%s\" is missing%s%s%s; give the circular keys (pixel, angles_deg or "
                         "angle_range_deg, and for a "
                         "cone beam source_to_axis and source_to_detector), or \"geometry.vectors\"",
                         rf_keys[key].path, file->path ? ", and " : "", file->path ? file->path : "", lack);
}

/* `value` holds the file's. The job's replaces it; if the job has none, the file's is stored there. */
static rf_status take_number(rf_job *job, const rf_observation_file *file, rf_key key, double *value) {
    *value = rf_job_number_or(job, key, *value);
    return isnan(*value) ? refuse_incomplete(job, file, key) : rf_job_fill_number(job, key, *value);
}

static rf_status take_distance(rf_job *job, const rf_observation_file *file, const rf_geometry *detector,
                               rf_key key, double *value) {
    if (rf_geometry_has_perspective(detector))
        return take_number(job, file, key, value);
    if (rf_job_has(job, key))
        rf_scope_note(job->scope, "%s: a parallel beam has no source, so \"%s\" is not used", job->path,
                      rf_keys[key].path);
    return RF_OK;
}

static rf_status take_axis(rf_job *job, const rf_observation_file *file, const rf_geometry *detector,
                           rf_circular_scan *scan) {
    const bool file_is_sure = !isnan(scan->axis_column) && !file->scanner.axis_is_estimate;
    scan->axis_is_unknown = !file_is_sure && !rf_job_has(job, RF_KEY_AXIS_COLUMN) &&
                            rf_job_choice(job, RF_KEY_TASK) == RF_TASK_RECONSTRUCT;
    if (isnan(scan->axis_column))
        scan->axis_column = middle_column(detector);
    if (!scan->axis_is_unknown)
        RF_TRY(take_number(job, file, RF_KEY_AXIS_COLUMN, &scan->axis_column));
    scan->scanner.circle.axis_offset = scan->axis_column - middle_column(detector);
    return RF_OK;
}

/* A job that says nothing stores nothing for a detector that is level and upright. */
static rf_status take_row_and_roll(rf_job *job, const rf_geometry *detector, rf_scanner *scanner) {
    if (scanner->row_offset != 0)
        RF_TRY(rf_job_fill_number(job, RF_KEY_CENTRAL_ROW, middle_row(detector) + scanner->row_offset));
    if (scanner->roll_deg != 0)
        RF_TRY(rf_job_fill_number(job, RF_KEY_ROLL, scanner->roll_deg));
    scanner->row_offset =
        rf_job_number_or(job, RF_KEY_CENTRAL_ROW, middle_row(detector)) - middle_row(detector);
    scanner->roll_deg = rf_job_number_or(job, RF_KEY_ROLL, 0);
    const rf_sine_cosine roll = rf_sincos_degrees(scanner->roll_deg);
    if (fabs(roll.sin) > fabs(roll.cos) && rf_job_choice(job, RF_KEY_TASK) == RF_TASK_RECONSTRUCT)
        return RF_JOB_REFUSE(job,
                             "\"geometry.roll_deg\" is %g, so the axis runs along the images' rows; give "
                             "\"observations.transpose\": \"on\", and the roll that is left",
                             scanner->roll_deg);
    return RF_OK;
}

rf_status rf_circular_scan_resolve(rf_job *job, const rf_observation_file *file, const rf_geometry *detector,
                                   rf_circular_scan *scan) {
    if (file->scanner.why_not_circular)
        return RF_REFUSE(job->scope->error, "%s; give \"geometry.vectors\"", file->scanner.why_not_circular);
    RF_TRY(start_from_file(job->scope, file, detector, scan));
    rf_circle *circle = &scan->scanner.circle;
    circle->beam = detector->beam;
    circle->detector = detector->detector;
    RF_TRY(take_angles(job, file, detector->views, scan));
    RF_TRY(take_number(job, file, RF_KEY_PIXEL, &circle->pixel));
    RF_TRY(take_distance(job, file, detector, RF_KEY_SOURCE_TO_AXIS, &circle->source_to_axis));
    RF_TRY(take_distance(job, file, detector, RF_KEY_SOURCE_TO_DETECTOR, &circle->source_to_detector));
    RF_TRY(take_axis(job, file, detector, scan));
    RF_TRY(take_row_and_roll(job, detector, &scan->scanner));
    if (!scan->angles_deg)
        return refuse_incomplete(job, file, RF_KEY_ANGLES);
    if (scan->scanner.shifts && file->scanner.shift_count != scan->views)
        return RF_JOB_REFUSE(job, "it has %" PRId64 " angles, but %s has the shifts of %" PRId64 " views",
                             scan->views, file->path, file->scanner.shift_count);
    if (rf_geometry_has_perspective(detector) && circle->source_to_detector < circle->source_to_axis)
        return RF_JOB_REFUSE(job,
                             "\"geometry.source_to_detector\" is %g, but must be at least "
                             "\"geometry.source_to_axis\", %g; both are measured from the source",
                             circle->source_to_detector, circle->source_to_axis);
    return RF_OK;
}
