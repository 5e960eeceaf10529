/* Detects angles that are wrong by a common factor, such as half a turn that was stated as a full one, or
   radians that were read as degrees. It tries the usual mistakes, and refines the best by parabolas. */
#include "numeric/exp_log.h"
#include "numeric/trig.h"
#include "preprocess/alternatives.h"

/* Angles that span less than this, in radians, may be radians that were read as degrees. */
static const double MAX_SPAN_OF_RADIANS = 0.25;
/* A factor within this of 1 is no alternative. */
static const double MIN_SCALE_CHANGE = 0.01;
/* What a good measured scan typically leaves in the slice, as a fraction of the angular structure. */
static const double TYPICAL_MISFIT = 5e-4;
/* Angles that are twice too large leave at least this fraction of the angular structure. */
static const double MISFIT_OF_DOUBLING = 0.1;
/* Any harmful stretch of the angles leaves at least this fraction of all structure. */
static const double MIN_MISFIT_OF_STRETCH = 1e-4;
/* An arc of more half turns than this is clearly more than a full turn. */
static const double SEVERAL_TURNS = 2.2;
/* An arc of fewer half turns than this is short of half a turn, and fits nearly any data. */
static const double SHORT_ARC = 0.97;
/* As fractions of the scale: the spacings of the points of successive parabolas. One step goes at most
   MAX_STEP spacings. */
static const double PARABOLA_SPACINGS[] = {0.04, 0.01};
static const double MAX_STEP = 4;
/* The two ends of an arc count as opposite at a level where they match so many times better than expected.
   At most so many samples count, so that one level's small faults do not decide. */
static const double MIN_CLOSURE_FACTOR = 1.5, MAX_CLOSURE_SAMPLES = 50;
/* They are not opposite if their mismatch exceeds this multiple of that of neighbouring views, plus this
   fraction of the expected one. */
static const double CLOSURE_NEIGHBOUR_FACTOR = 2, CLOSURE_EXPECTED_FRACTION = 0.2;
/* The control for that test needs pairs of views within the arc, so they are at most this fraction apart. */
static const double MAX_CONTROL_FRACTION = 0.5;

/* The factors that would mend the usual mistakes. */
typedef struct usual_scales {
    double half_turn; /* the one that makes the scan half a turn */
    double factors[4];
    int count;
} usual_scales;

static usual_scales list_usual_scales(const rf_sinogram *sinogram) {
    const double covered =
        rf_sinogram_span(sinogram) * (double)sinogram->views / (double)(sinogram->views - 1);
    const double fan = 2 * rf_atan2(0.5 * (double)sinogram->columns * fabs(sinogram->stated.fan), 1);
    usual_scales usual = {.half_turn = RF_PI / covered};
    usual.factors[usual.count++] = usual.half_turn;
    usual.factors[usual.count++] = 2 * RF_PI / covered;
    usual.factors[usual.count++] = covered < MAX_SPAN_OF_RADIANS ? 180 / RF_PI : 2;
    if (fan > 0)
        usual.factors[usual.count++] = (RF_PI + fan) / covered; /* a short scan */
    return usual;
}

static rf_guess_fit fit_with_scale(rf_circle_tests *tests, rf_circle_guess guess, double scale) {
    guess.angle_scale = scale;
    return rf_fit_guess_by_slice(tests, guess, true);
}

/* Successive parabolic interpolation. */
static rf_guess_fit refine_scale(rf_circle_tests *tests, rf_guess_fit best, double min_scale) {
    for (int round = 0; round < RF_COUNT(PARABOLA_SPACINGS); round++) {
        const double scale = best.guess.angle_scale;
        const double h = PARABOLA_SPACINGS[round] * scale;
        const rf_guess_fit smaller = fit_with_scale(tests, best.guess, scale - h);
        const rf_guess_fit larger = fit_with_scale(tests, best.guess, scale + h);
        if (!smaller.has_slice || !larger.has_slice)
            break;
        const double below = rf_slice_excess(&smaller), above = rf_slice_excess(&larger);
        const double curvature = vd_max(below - 2 * rf_slice_excess(&best) + above, DBL_MIN);
        const double step = h * vd_clamp(0.5 * (below - above) / curvature, -MAX_STEP, MAX_STEP);
        const rf_guess_fit next = fit_with_scale(tests, best.guess, vd_max(scale + step, min_scale));
        if (!rf_slice_prefers(&next, &best))
            break;
        best = next;
    }
    return best;
}

/* The fraction of the angular structure that the slice leaves unexplained. */
static double angular_misfit(const rf_slice_fit *slice) {
    const double excess = slice->residual.angular - slice->noise.angular;
    if (!(excess > RF_SLICE_ERROR * slice->structure.all))
        return 0;
    return excess / vd_max(slice->structure.angular, excess);
}

/* A shorter arc is easier to fit, and a symmetric object fits several turns. Both would absorb a scanner's
   small faults, so the misfit must be as large as such a mistake makes it. */
static bool misfit_suits_scale(const rf_slice_fit *given, usual_scales usual, double scale) {
    const double misfit = angular_misfit(given);
    const double stretch = 1 / scale - 1;
    if (stretch > 0)
        return misfit > MISFIT_OF_DOUBLING * stretch * stretch &&
               misfit * given->structure.angular > MIN_MISFIT_OF_STRETCH * given->structure.all;
    if (scale > SEVERAL_TURNS * usual.half_turn)
        return misfit > MISFIT_OF_DOUBLING;
    return misfit > TYPICAL_MISFIT;
}

static double scale_from_slice(rf_circle_tests *tests, const rf_guess_fit *given, usual_scales usual) {
    if (rf_slice_certain_excess(given) <= 0 || angular_misfit(&given->slice) <= TYPICAL_MISFIT)
        return 1;
    rf_guess_fit best = *given;
    for (int i = 0; i < usual.count; i++) {
        const double scale = usual.factors[i];
        if (fabs(scale - 1) < MIN_SCALE_CHANGE || !misfit_suits_scale(&given->slice, usual, scale))
            continue;
        const rf_guess_fit alternative = fit_with_scale(tests, given->guess, scale);
        if (alternative.has_slice && rf_slice_excess(&alternative) < rf_slice_excess(&best))
            best = alternative;
    }
    best = refine_scale(tests, best, vd_min(SHORT_ARC * usual.half_turn, 1));
    /* Short arcs are tried last. */
    if (!rf_slice_prefers(&best, given) && angular_misfit(&given->slice) > RF_GOOD_SCAN_MISFIT)
        best = refine_scale(tests, *given, 0);
    const bool accepted = misfit_suits_scale(&given->slice, usual, best.guess.angle_scale) &&
                          rf_slice_prefers(&best, given) && !rf_slice_fails(&tests->sinogram, &best);
    return accepted ? best.guess.angle_scale : 1;
}

static double scale_from_opposite_views(rf_circle_tests *tests, const rf_guess_fit *given,
                                        usual_scales usual) {
    rf_circle_guess guess = given->guess;
    for (int i = 0; i < usual.count; i++) {
        guess.angle_scale = usual.factors[i];
        const rf_guess_fit alternative = rf_fit_guess(tests, guess, false);
        if (rf_explains_clearly_more(tests, &alternative, given))
            return usual.factors[i];
    }
    return 1;
}

/* Less than half a turn has no opposite views, and almost any data fit it. But if the angles were only scaled
   down, the scan ends on the mirror image of its start. The ends then match much better than views do that
   are so far from opposite, and better than a symmetry of the object would explain. */
static bool closes_half_a_turn(rf_circle_tests *tests, double scale) {
    const rf_sinogram *sinogram = &tests->sinogram;
    rf_view_pairs *pairs = &tests->pairs;
    const double missing_angle = vd_min(scale - 1, MAX_CONTROL_FRACTION) * rf_sinogram_span(sinogram);
    rf_circle_guess guess = sinogram->stated;
    guess.angle_scale = scale;
    double evidence = 0;
    for (int level = 0; level < pairs->levels; level++) {
        const rf_mismatch ends = rf_opposite_mismatch(pairs, guess, level);
        const double of_neighbours = rf_mismatch_at_angle(pairs, 0, level).value;
        const double by_mirror_plane = rf_mirror_symmetry_mismatch(pairs, sinogram->stated, level).value;
        const double by_centre = rf_point_symmetry_mismatch(pairs, guess, level).value;
        const double by_angle = rf_mismatch_at_angle(pairs, missing_angle, level).value;
        const double expected = vd_min(by_angle, vd_min(by_mirror_plane, by_centre));
        if (isnan(ends.value + of_neighbours + expected))
            continue;
        if (ends.value > CLOSURE_NEIGHBOUR_FACTOR * of_neighbours + CLOSURE_EXPECTED_FRACTION * expected +
                             RF_DETECTOR_MISMATCH)
            return false;
        const double factor = expected / (vd_max(ends.value, of_neighbours) + RF_MISMATCH_ERROR);
        if (factor > MIN_CLOSURE_FACTOR)
            evidence += vd_min(ends.samples, MAX_CLOSURE_SAMPLES) * rf_log(factor);
    }
    return evidence > RF_SIGNIFICANT_GAIN;
}

double rf_better_angle_scale(rf_circle_tests *tests, const rf_guess_fit *given) {
    if (!(rf_sinogram_span(&tests->sinogram) > 0))
        return 1;
    const usual_scales usual = list_usual_scales(&tests->sinogram);
    const double scale = given->has_slice ? scale_from_slice(tests, given, usual)
                                          : scale_from_opposite_views(tests, given, usual);
    const bool has_no_opposite_views = usual.half_turn > 1 && isnan(given->opposite[0].value);
    if (scale == 1 && has_no_opposite_views)
        for (int i = 0; i < usual.count; i++)
            if (closes_half_a_turn(tests, usual.factors[i]))
                return usual.factors[i];
    return scale;
}
