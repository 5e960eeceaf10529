/* Decides which one mistake, if any, to report. The tests run from the grossest mistake to the finest,
   because each can hide those after it: transposed images, the order of the views, the scale and the
   direction of the angles, the kind of beam, and last the axis. */
#include "preprocess/verdict.h"

#include "base/error.h"
#include "numeric/trig.h"
#include "preprocess/alternatives.h"
#include "preprocess/view_similarity.h"
#include "rayfit/reconstruct.h"

static const double DEGREES_PER_RADIAN = 180 / RF_PI;
/* Views within this many degrees see the object from one side. A full turn in radians, read as degrees,
 * is 6.3. */
static const double ONE_SIDE_DEGREES = 7;
/* Directions whose mean is shorter than this go too far round to have a meaningful mean. */
static const double MIN_MEAN_DIRECTION = 0.5;
/* Smaller errors do no harm to a volume. In columns: of the axis, and of the field's edge as the angles'
   scale moves it. */
static const double HARMLESS_AXIS_ERROR = 0.2, HARMLESS_EDGE_ERROR = 0.6;
/* On a wide detector, blur hides more, and good tools disagree by a column. So a stated axis may be off by
   this fraction of the width, up to so many columns. */
static const double TOLERATED_AXIS_FRACTION = 0.0025, MAX_TOLERATED_AXIS_ERROR = 1.5;
/* A fit that refines the angles can correct their scale by this fraction. */
static const double REFINABLE_SCALE_ERROR = 0.2;
/* A factor within this fraction of 180 / pi is reported as radians. */
static const double RADIANS_TOLERANCE = 0.05;
/* In radians: the rounding of the sum of all steps between views. */
static const double ROTATION_ROUNDING = 1e-6;
/* A statistical fit fails if it leaves more than this fraction of the line integrals' variance: twice what
   the worst measured scans leave. */
static const double MAX_UNEXPLAINED = 0.04;
/* A circular scan has passed sharper tests, and may leave this fraction. */
static const double MAX_UNEXPLAINED_OF_CIRCLE = 0.15;
/* Matter beyond the fit's grid leaves up to this many times as much. */
static const double WIDE_OBJECT_FACTOR = 3;

static bool scale_does_harm(const rf_sinogram *sinogram, double scale, unsigned refine) {
    if (refine & (RF_REFINE_ANGLE | RF_REFINE_RIGID))
        return fabs(scale - 1) > REFINABLE_SCALE_ERROR;
    const double radius = 0.5 * (double)(sinogram->columns * sinogram->bin);
    return fabs(scale - 1) * 0.5 * rf_sinogram_span(sinogram) * radius > HARMLESS_EDGE_ERROR;
}

/* A slice of single views shows a wrong order itself, and does not mistake a symmetric object for one. */
static bool is_out_of_order(rf_circle_tests *tests, const rf_guess_fit *best) {
    const bool slice_would_show = best->has_slice && tests->sinogram.views == tests->slice.groups.count;
    if (slice_would_show && rf_guess_is_confirmed(tests, best))
        return false;
    return rf_views_are_out_of_order(&tests->sinogram);
}

/* The mistakes that moving the axis does not correct. `best` has its own best axis, as each alternative has.
 */
static rf_verdict check_angles(const rf_scan *scan, rf_circle_tests *tests, const rf_guess_fit *best,
                               unsigned refine) {
    const bool views_may_move = refine & ~RF_REFINE_AXIS;
    /* A beam that drifts up and down changes the rows' sums too, but the sinogram then still fits. */
    if (!views_may_move && !rf_guess_is_confirmed(tests, best) && rf_images_are_transposed(scan))
        return (rf_verdict){.misfit = RF_MISFIT_TRANSPOSED};
    if (!views_may_move && is_out_of_order(tests, best))
        return (rf_verdict){.misfit = RF_MISFIT_ORDER};
    rf_guess_fit reversed;
    const bool is_reversed = rf_direction_is_reversed(tests, best, &reversed);
    const double scale = rf_better_angle_scale(tests, best);
    if (scale_does_harm(&tests->sinogram, scale, refine)) {
        /* Each of the two mistakes can pass for some of the other. */
        const bool reversing_is_enough =
            is_reversed && !rf_guess_fails(tests, &reversed) && rf_better_angle_scale(tests, &reversed) == 1;
        if (!reversing_is_enough)
            return (rf_verdict){.misfit = RF_MISFIT_ANGLE_SCALE, .value = scale};
    }
    if (is_reversed)
        return (rf_verdict){.misfit = RF_MISFIT_DIRECTION};
    if (!views_may_move && rf_beam_diverges(tests, best))
        return (rf_verdict){.misfit = RF_MISFIT_FAN};
    if (!views_may_move && rf_guess_fails(tests, best))
        return (rf_verdict){.misfit = RF_MISFIT_UNEXPLAINED};
    return (rf_verdict){.misfit = RF_MISFIT_NONE};
}

/* `shift` is in the detector's columns. */
static rf_verdict wrong_axis(const rf_geometry *geometry, double shift) {
    const double tolerated =
        vd_min(TOLERATED_AXIS_FRACTION * (double)geometry->columns, MAX_TOLERATED_AXIS_ERROR);
    return (rf_verdict){.misfit = fabs(shift) > tolerated ? RF_MISFIT_AXIS : RF_MISFIT_SLIGHT_AXIS,
                        .value = shift};
}

/* A rough estimate that does not rule out the detector's middle gives way to it, as it does where no axis is
 * stated. */
static double advised_shift(const rf_scan *scan, rf_circle_tests *tests, rf_axis_estimate axis,
                            double shift) {
    const rf_sinogram *sinogram = &tests->sinogram;
    const rf_view view = rf_scan_view_at(scan, 0);
    const double bin = (double)sinogram->bin, to_middle = -rf_view_axis_column(&view);
    if (axis.sigma * bin > 1 && !rf_axis_differs(sinogram, axis, sinogram->stated.axis + to_middle / bin))
        return to_middle;
    return rf_correct_axis_shift(tests, scan, shift);
}

static rf_verdict check_circle(const rf_scan *scan, rf_circle_tests *tests, unsigned refine,
                               bool *fits_well) {
    const rf_sinogram *sinogram = &tests->sinogram;
    const rf_axis_estimate axis = rf_axis_search(tests, sinogram->stated);
    const double shift = (axis.column - sinogram->stated.axis) * (double)sinogram->bin;
    const bool shift_matters = fabs(shift) > HARMLESS_AXIS_ERROR;
    rf_circle_guess guess = sinogram->stated;
    if (shift_matters)
        guess.axis = axis.column;
    const rf_guess_fit best = rf_fit_guess(tests, guess, true);
    *fits_well = rf_slice_leaves_only_noise(&best) || rf_guess_is_confirmed(tests, &best);
    rf_verdict verdict = check_angles(scan, tests, &best, refine);

    const bool fit_moves_axis = refine & (RF_REFINE_AXIS | RF_REFINE_SHIFT | RF_REFINE_RIGID);
    rf_guess_fit stated = best;
    if (shift_matters && !fit_moves_axis && rf_axis_differs(sinogram, axis, sinogram->stated.axis)) {
        stated = rf_fit_guess(tests, sinogram->stated, false);
        if (verdict.misfit == RF_MISFIT_NONE &&
            (rf_explains_clearly_more(tests, &best, &stated) || rf_guess_fails(tests, &stated)))
            verdict = wrong_axis(scan->geometry, advised_shift(scan, tests, axis, shift));
    }
    verdict.is_circle = true;
    verdict.unexplained = NAN;
    if (stated.has_slice && !refine)
        verdict.unexplained = vd_clamp(rf_slice_excess(&stated) / stated.slice.structure.all, 0, 1);
    return verdict;
}

/* A scale on the sorted angles means nothing in two cases. The turns of a scan past a full turn are then
   interleaved. And a single full turn does not show where it began, which matters if its misfit has no other
   known cause. */
static bool scale_needs_file_order(const rf_scan *scan, rf_misfit misfit, bool fits_well) {
    if (fabs(rf_steady_rotation(scan->geometry)) > 2 * RF_PI + ROTATION_ROUNDING)
        return misfit != RF_MISFIT_TRANSPOSED && misfit != RF_MISFIT_DIRECTION;
    const bool has_no_cause = misfit == RF_MISFIT_NONE || misfit == RF_MISFIT_UNEXPLAINED;
    return scan->arc.length >= 2 * RF_PI && has_no_cause && !fits_well;
}

static void check_scale_in_file_order(const rf_scan *scan, rf_circle_tests *tests, unsigned refine,
                                      rf_verdict *verdict) {
    const double rotation = rf_steady_rotation(scan->geometry);
    if (rotation == 0 || !rf_circle_tests_start(tests, scan, rotation > 0 ? 1 : -1))
        return;
    const rf_guess_fit stated = rf_fit_guess(tests, tests->sinogram.stated, true);
    const double scale = rf_better_angle_scale(tests, &stated);
    if (scale_does_harm(&tests->sinogram, scale, refine)) {
        verdict->misfit = RF_MISFIT_ANGLE_SCALE;
        verdict->value = scale;
    }
}

static v3 view_direction(const rf_scan *scan, int64_t place) {
    const rf_view view = rf_scan_view_at(scan, place);
    return rf_view_direction_to_origin(&view);
}

/* Twice the largest angle between the mean direction and any view's, in degrees. */
static double span_of_views(const rf_scan *scan) {
    v3 sum = {0};
    for (int64_t i = 0; i < scan->arc.count; i++) {
        const v3 direction = view_direction(scan, i);
        sum = v3_fma(1 / vd_max(v3_norm(direction), DBL_MIN), direction, sum);
    }
    if (v3_norm(sum) < MIN_MEAN_DIRECTION * (double)scan->arc.count)
        return 360;
    double largest = 0;
    for (int64_t i = 0; i < scan->arc.count; i++) {
        const v3 direction = view_direction(scan, i);
        largest = vd_max(largest, rf_atan2(v3_norm(v3_cross(direction, sum)), v3_dot(direction, sum)));
    }
    return 2 * largest * DEGREES_PER_RADIAN;
}

rf_verdict rf_check_scan_geometry(const rf_scan *scan, rf_circle_tests *tests, unsigned refine) {
    rf_verdict verdict = {.misfit = RF_MISFIT_NONE, .unexplained = NAN};
    if (tests) {
        bool fits_well;
        verdict = check_circle(scan, tests, refine, &fits_well);
        if (scale_needs_file_order(scan, verdict.misfit, fits_well))
            check_scale_in_file_order(scan, tests, refine, &verdict);
    }
    const double span = span_of_views(scan);
    if (span < ONE_SIDE_DEGREES && verdict.misfit != RF_MISFIT_ANGLE_SCALE) {
        verdict.misfit = RF_MISFIT_ONE_SIDE;
        verdict.value = span;
    }
    return verdict;
}

void rf_check_fit_residuals(rf_verdict *verdict, double unexplained, bool wide, double tolerance_factor) {
    if (rf_verdict_stop(verdict) != RF_CONVERGED)
        return;
    double allowed = verdict->is_circle ? MAX_UNEXPLAINED_OF_CIRCLE : MAX_UNEXPLAINED;
    if (wide)
        allowed *= WIDE_OBJECT_FACTOR;
    const bool fails = unexplained > allowed * tolerance_factor;
    if (fails)
        verdict->misfit = RF_MISFIT_UNEXPLAINED;
    if (fails || isnan(verdict->unexplained))
        verdict->unexplained = vd_clamp(unexplained, 0, 1);
}

rf_stop rf_verdict_stop(const rf_verdict *verdict) {
    switch (verdict->misfit) {
    case RF_MISFIT_NONE:
    case RF_MISFIT_SLIGHT_AXIS: return RF_CONVERGED;
    case RF_MISFIT_NO_BEAM: return RF_BLANK_IMAGES;
    case RF_MISFIT_UNSEEN_AXIS:
    case RF_MISFIT_ONE_SIDE: return RF_UNDETERMINED;
    default: return RF_POOR_FIT;
    }
}

double rf_verdict_better_axis(const rf_verdict *verdict, const rf_geometry *geometry) {
    const rf_view view = rf_view_at(geometry, 0);
    return 0.5 * (double)(view.columns - 1) + rf_view_axis_column(&view) + verdict->value;
}

static void explain_angle_scale(double scale, rf_error *text) {
    if (fabs(scale / DEGREES_PER_RADIAN - 1) < RADIANS_TOLERANCE)
        rf_error_write(text,
                       "the angles fit as radians, but were read as degrees; multiply them by 180 / pi");
    else
        rf_error_write(text, "the angles fit better if they are multiplied by %.3g; check their range",
                       scale);
}

void rf_verdict_explain(const rf_verdict *verdict, double better_axis, rf_error *text) {
    switch (verdict->misfit) {
    case RF_MISFIT_NONE: text->message[0] = 0; break;
    case RF_MISFIT_NO_BEAM:
        rf_error_write(
            text, "the images show no beam; check the shutter, the flats and darks, and the images' kind");
        break;
    case RF_MISFIT_ONE_SIDE:
        rf_error_write(text,
                       "the views span only %.2g degrees, which leaves the depth undetermined; check the "
                       "angles, and that they are not radians",
                       verdict->value);
        break;
    case RF_MISFIT_UNEXPLAINED:
        rf_error_write(text, "no volume explains these images in this geometry; check the angles, the axis "
                             "and the images' kind. If the object moved, refine \"shift\" or \"rigid\"");
        break;
    case RF_MISFIT_SLIGHT_AXIS:
        rf_error_write(text, "the volume would be a little sharper with the axis on column %.2f",
                       better_axis);
        break;
    case RF_MISFIT_AXIS:
        rf_error_write(text,
                       "the scan fits better with the axis on column %.2f; give that, or refine \"axis\"",
                       better_axis);
        break;
    case RF_MISFIT_STRAYED_AXIS:
        rf_error_write(text,
                       "the refined axis has strayed, as it can in an interior scan; opposite views put it "
                       "on column %.2f, so give that and do not refine it",
                       better_axis);
        break;
    case RF_MISFIT_UNSEEN_AXIS:
        rf_error_write(text,
                       "the images of this interior scan do not show where the axis is; give "
                       "\"geometry.axis_column\", which \"rayfit preview\" can sweep, and do not refine it");
        break;
    case RF_MISFIT_DIRECTION:
        rf_error_write(text, "the scan fits better if it turns in the other direction; negate the angles, or "
                             "mirror the images left to right");
        break;
    case RF_MISFIT_FAN:
        rf_error_write(text,
                       "the scan fits a fan or a cone better than a parallel beam; give \"geometry.beam\": "
                       "\"cone\", with \"source_to_axis\" and \"source_to_detector\"");
        break;
    case RF_MISFIT_ANGLE_SCALE: explain_angle_scale(verdict->value, text); break;
    case RF_MISFIT_ORDER:
        rf_error_write(text, "views at neighbouring angles are not alike; check that the angles are in the "
                             "order of the images");
        break;
    case RF_MISFIT_TRANSPOSED:
        rf_error_write(text, "the axis seems to run along the images' rows, not down their columns; give "
                             "\"observations.transpose\": \"on\"");
        break;
    }
}
