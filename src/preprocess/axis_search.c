/* Starts from the opposite views' match, or else from the object's centroid, and descends the coarse slice's
   residual. Of the two estimates, the one with the smaller error bar wins, and a rough one is averaged with
   the junction's. */
#include "preprocess/axis_search.h"

enum {
    MIN_VIEWS = 4,       /* the noise is estimated from differences of four views */
    MIN_COLUMNS = 16,    /* about one for each of the slice's cells */
    MAX_RESAMPLINGS = 3, /* each leaves a small fraction of the last one's error */
    MAX_MODELS = 4       /* each lets the axis move by about a cell, and is slow to build */
};
/* In cells: the spacings of the points of successive parabolas. One step goes at most MAX_STEP spacings. */
static const double PARABOLA_SPACINGS[] = {0.25, 0.05};
static const double MAX_STEP = 4;
/* In cells: after a longer move of the axis, the slice's model is built again. */
static const double REBUILD_DISTANCE = 0.5;
/* A slice that leaves more than this fraction of the structure, beyond this multiple of the estimated noise,
   says nothing about the axis. */
static const double MAX_UNEXPLAINED = 0.1, NOISE_MARGIN = 2;
/* In the sinogram's columns: the junction seldom does better than this. */
static const double ROUGH_SIGMA = 0.2;
/* An estimate rules out what is this many standard deviations away, and this many of the detector's columns.
 */
static const double SIGNIFICANT_SIGMAS = 3, MIN_DIFFERENCE = 0.05;
/* From this many columns on, keeping a wrong axis costs more than moving for nothing, so fewer sigmas do. */
static const double HARMFUL_DIFFERENCE = 0.5, SIGMAS_IF_HARMFUL = 2;

void rf_circle_tests_lay_out(rf_circle_tests *tests, const rf_geometry *geometry, rf_arena *arena) {
    rf_sinogram_lay_out(&tests->sinogram, geometry, arena);
    rf_view_pairs_lay_out(&tests->pairs, &tests->sinogram, arena);
    rf_mirror_search_lay_out(&tests->mirror, &tests->pairs, arena);
    rf_coarse_slice_lay_out(&tests->slice, &tests->sinogram, arena);
    rf_junction_search_lay_out(&tests->junction, arena);
}

bool rf_circle_tests_start(rf_circle_tests *tests, const rf_scan *scan, int direction) {
    if (scan->arc.count < MIN_VIEWS || scan->geometry->columns < MIN_COLUMNS ||
        rf_first_view_off_circle(scan->geometry) >= 0 ||
        !rf_sinogram_sample(&tests->sinogram, scan, direction))
        return false;
    rf_view_pairs_start(&tests->pairs);
    rf_coarse_slice_start(&tests->slice);
    return true;
}

/* Successive parabolic interpolation. */
rf_axis_estimate rf_refine_axis_by_slice(rf_coarse_slice *slice, rf_slice_fit *fit) {
    rf_axis_estimate estimate = {.column = slice->guess.axis, .sigma = INFINITY};
    for (int round = 0; round < RF_COUNT(PARABOLA_SPACINGS); round++) {
        const double h = PARABOLA_SPACINGS[round] * slice->cell;
        const double below = rf_coarse_slice_residual(slice, estimate.column - h).all;
        const double above = rf_coarse_slice_residual(slice, estimate.column + h).all;
        const double curvature = (below - 2 * fit->residual.all + above) / (h * h);
        if (!(curvature > 0)) {
            const double downhill = below < above ? -slice->cell : slice->cell;
            return (rf_axis_estimate){.column = estimate.column + downhill, .sigma = INFINITY};
        }
        estimate.column += vd_clamp((below - above) / (2 * h * curvature), -MAX_STEP * h, MAX_STEP * h);
        fit->residual = rf_coarse_slice_residual(slice, estimate.column);
        const double noise = vd_min(fit->noise.all, fit->residual.all);
        estimate.sigma = sqrt(2 * rf_slice_value_variance(fit, fit->residual.all, noise) / curvature);
    }
    return estimate;
}

static rf_axis_estimate axis_from_slice(rf_coarse_slice *slice, rf_circle_guess guess) {
    for (int model = 0; model < MAX_MODELS && rf_field_holds_object(&slice->groups, guess.axis); model++) {
        rf_slice_fit fit = rf_coarse_slice_fit(slice, guess);
        if (fit.freedom < RF_SYSTEMATIC_FREEDOM)
            break;
        const rf_axis_estimate estimate = rf_refine_axis_by_slice(slice, &fit);
        const bool converged = fabs(estimate.column - guess.axis) < REBUILD_DISTANCE * slice->cell;
        guess.axis = estimate.column;
        if (!converged)
            continue;
        const double unexplained = fit.residual.all - NOISE_MARGIN * fit.noise.all;
        if (unexplained < MAX_UNEXPLAINED * fit.structure.all && estimate.sigma < slice->cell)
            return estimate;
        break;
    }
    return (rf_axis_estimate){.column = guess.axis, .sigma = INFINITY};
}

/* The weighted mean, whose error bar grows where the two disagree (by Birge's ratio). */
static rf_axis_estimate combined(rf_axis_estimate a, rf_axis_estimate b) {
    if (!isfinite(a.sigma) || !isfinite(b.sigma))
        return isfinite(b.sigma) ? b : a;
    const double gap = b.column - a.column, gap_sigma = sqrt(a.sigma * a.sigma + b.sigma * b.sigma);
    const double share = a.sigma / gap_sigma;
    return (rf_axis_estimate){.column = a.column + share * share * gap,
                              .sigma = share * b.sigma * vd_max(fabs(gap) / gap_sigma, 1)};
}

rf_axis_estimate rf_axis_search(rf_circle_tests *tests, rf_circle_guess guess) {
    const rf_axis_estimate unknown = {.column = guess.axis, .sigma = INFINITY};
    const rf_mirror_match match = rf_find_mirror_axis(&tests->mirror, guess);
    guess.axis = match.found ? match.axis : tests->slice.groups.centroid;
    rf_axis_estimate best = axis_from_slice(&tests->slice, guess);
    if (match.found && match.sigma < best.sigma)
        best = (rf_axis_estimate){.column = match.axis, .sigma = match.sigma};
    if (best.sigma > ROUGH_SIGMA) {
        guess.axis = isfinite(best.sigma) ? best.column : 0.5 * (double)(tests->sinogram.columns - 1);
        best = combined(best, rf_find_junction_axis(&tests->junction, &tests->sinogram, guess));
    }
    const bool on_detector = best.column > -0.5 && best.column < (double)tests->sinogram.columns - 0.5;
    return isfinite(best.sigma) && on_detector ? best : unknown;
}

/* In columns: how far from a plain translation the detector's edge moves when the detector shifts. */
static double error_of_translation(const rf_view *view, double shift) {
    const double edge = 0.5 * (double)view->columns;
    const v3 translated = v3_fma(shift, view->u, rf_view_pixel_position(view, edge, 0));
    return v3_norm(v3_sub(rf_view_pixel_position(view, edge + shift, 0), translated)) / v3_norm(view->u);
}

double rf_correct_axis_shift(rf_circle_tests *tests, const rf_scan *scan, double shift) {
    const rf_view view = rf_scan_view_at(scan, 0);
    const rf_sinogram *sinogram = &tests->sinogram;
    rf_scan shifted = *scan;
    double step = shift;
    for (int i = 0; i < MAX_RESAMPLINGS && error_of_translation(&view, step) > MIN_DIFFERENCE; i++) {
        shifted.trial_axis_shift = shift;
        if (!rf_circle_tests_start(tests, &shifted, 0))
            break;
        step =
            (rf_axis_search(tests, sinogram->stated).column - sinogram->stated.axis) * (double)sinogram->bin;
        shift += step;
    }
    return shift;
}

bool rf_axis_differs(const rf_sinogram *sinogram, rf_axis_estimate estimate, double column) {
    const double difference = fabs(estimate.column - column);
    const double detector_columns = difference * (double)sinogram->bin;
    const double sigmas = detector_columns > HARMFUL_DIFFERENCE ? SIGMAS_IF_HARMFUL : SIGNIFICANT_SIGMAS;
    return detector_columns > MIN_DIFFERENCE && difference > sigmas * estimate.sigma;
}
