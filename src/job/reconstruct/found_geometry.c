#include "job/reconstruct/found_geometry.h"

#include "numeric/trig.h"
#include "parallel/communicator.h"

/* The rounding's steps in a pixel and in a degree. */
static const double STEPS_A_PIXEL = 100, STEPS_A_DEGREE = 1e4;

static double rounded(double value, double steps) {
    return floor(steps * value + 0.5) / steps;
}

static double middle_row(const rf_views *views) {
    const int64_t rows = views->selection.views ? views->selection.whole_rows : views->geometry.rows;
    return 0.5 * (double)(rows - 1);
}

static void make_vectors(rf_views *views) {
    rf_views_set_axis(views, views->unknown_axis.column);
}

/* A job that states its axis is taken at its word in the other two as well. */
rf_open_keys rf_open_keys_of(const rf_job *job, const rf_views *views) {
    const bool axis = views->unknown_axis.angles_deg != NULL;
    const bool upright = !views->scanner.rows_reversed && views->scanner.tilt_deg == 0;
    return (rf_open_keys){.axis = axis,
                          .roll = axis && !rf_job_has(job, RF_KEY_ROLL),
                          .central_row = axis && upright && !rf_job_has(job, RF_KEY_CENTRAL_ROW) &&
                                         rf_geometry_has_perspective(&views->geometry)};
}

void rf_views_move_axis(rf_views *views, double columns) {
    rf_views_set_axis(views,
                      rounded(rf_views_whole_column(views, views->axis_column + columns), STEPS_A_PIXEL));
}

static double axis_slope(const rf_views *views) {
    const rf_view first = rf_view_at(&views->geometry, 0);
    return rf_view_axis_slope(&first);
}

/* The slope's sign depends on how the detector is read out, so a trial roll measures it. */
void rf_views_roll_detector(rf_views *views, double slope) {
    const double roll = views->scanner.roll_deg, before = axis_slope(views);
    const double trial = rf_atan2(slope, 1) * 180 / RF_PI;
    views->scanner.roll_deg = roll + trial;
    make_vectors(views);
    views->scanner.roll_deg = rounded(roll + trial * slope / (axis_slope(views) - before), STEPS_A_DEGREE);
    make_vectors(views);
}

double rf_views_central_row(const rf_views *views) {
    return middle_row(views) + views->scanner.row_offset;
}

/* The axis stays where it is on the detector, so on a rolled one the central ray meets another column. */
void rf_views_move_central_row(rf_views *views, double rows) {
    const double bin = (double)rf_max(views->selection.bin, 1), columns = axis_slope(views) * rows;
    views->scanner.row_offset =
        rounded(rf_views_central_row(views) + bin * rows, STEPS_A_PIXEL) - middle_row(views);
    rf_views_move_axis(views, columns);
}

rf_status rf_share_found_geometry(rf_job *job, rf_open_keys open, rf_views *views) {
    if (!open.axis)
        return RF_OK;
    rf_scope *scope = job->scope;
    rf_scanner *scanner = &views->scanner;
    rf_communicator_broadcast(scope->communicator, &views->unknown_axis.column, sizeof(double));
    rf_communicator_broadcast(scope->communicator, &scanner->roll_deg, sizeof(double));
    rf_communicator_broadcast(scope->communicator, &scanner->row_offset, sizeof(double));
    RF_TRY(rf_communicator_status(scope->communicator, scope->error));
    make_vectors(views);
    if (open.roll && scanner->roll_deg != 0)
        RF_TRY(rf_job_set_number(job, RF_KEY_ROLL, scanner->roll_deg));
    if (open.central_row && scanner->row_offset != 0)
        RF_TRY(
            rf_job_set_number(job, RF_KEY_CENTRAL_ROW, rounded(rf_views_central_row(views), STEPS_A_PIXEL)));
    return rf_job_set_number(job, RF_KEY_AXIS_COLUMN, views->unknown_axis.column);
}
