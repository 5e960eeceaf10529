/* Goodness-of-fit tests of one guess, and likelihood-ratio tests between two. Each uses the coarse slice
   where that can be fitted, and opposite views where the scan has any. */
#include "preprocess/alternatives.h"

#include "numeric/trig.h"

/* The slice fails if it leaves more than this fraction of the angular structure. Measured scans leave less,
   even with their beam hardening, rings and drift. */
static const double MAX_ANGULAR_MISFIT = 0.15;
/* It may leave this fraction more if matter outside the field, such as a holder, passes through the views. */
static const double OUTSIDE_MATTER_MISFIT = 0.25;
/* Rays that leave the plane of the circle at a slope add about this times its square to that fraction. */
static const double OUT_OF_PLANE_MISFIT = 8;
/* A round object on the axis hardly changes with the angle. So to fail, the misfit must also be this fraction
   of all structure, or less in proportion as it exceeds what is allowed. */
static const double MIN_MISFIT_OF_STRUCTURE = 0.003;
/* The estimate of the noise may be too low by this factor, and a failure exceeds it by so many of its
   standard deviations. */
static const double NOISE_MARGIN = 1.5, FAILURE_SIGMAS = 5;
/* The standard deviations of the noise's sum of squares that a comparison of guesses allows for. */
static const double NOISE_SIGMAS = 2;
/* An alternative explains clearly more if it leaves at most this fraction of the misfit, and gains so much in
   chi-squared: six standard deviations. */
static const double MAX_REMAINING_FRACTION = 0.4, CLEAR_GAIN = 36;
/* A drifting sample can favour either direction by this fraction of a mismatch, however many samples there
   are. */
static const double DRIFT_GAIN = 0.1;
/* Two views are unrelated above this mismatch. */
static const double UNRELATED = 0.5;
/* Two views match below this mismatch. */
static const double RELATED = 0.15;
/* Views are distant, and so should be unrelated, at this fraction of the arc or of half a turn. */
static const double DISTANT_FRACTION = 0.3;
/* The mean view of a full turn is symmetric about the axis. No uneven flat spoils that by this fraction of
   the range. */
static const double MAX_ASYMMETRY = 0.25;
/* The fans that are tried in place of a parallel beam, by the slope of their outermost ray. */
static const double FAN_SLOPES[] = {0.02, 0.04, 0.08, 0.16, 0.32};
/* Beyond its noise, the slice may leave this fraction of the angular structure without calling for a cause.
 */
static const double NEGLIGIBLE_MISFIT = 1e-4;

rf_guess_fit rf_fit_guess_by_slice(rf_circle_tests *tests, rf_circle_guess guess, bool axis_is_free) {
    rf_guess_fit fit = {.guess = guess};
    if (rf_field_holds_object(&tests->slice.groups, guess.axis))
        fit.slice = rf_coarse_slice_fit(&tests->slice, guess);
    fit.has_slice = fit.slice.freedom >= RF_SYSTEMATIC_FREEDOM;
    if (fit.has_slice && axis_is_free)
        (void)rf_refine_axis_by_slice(&tests->slice, &fit.slice);
    return fit;
}

rf_guess_fit rf_fit_guess(rf_circle_tests *tests, rf_circle_guess guess, bool axis_is_free) {
    rf_guess_fit fit = rf_fit_guess_by_slice(tests, guess, axis_is_free);
    for (int level = 0; level < tests->pairs.levels; level++)
        fit.opposite[level] = rf_opposite_mismatch(&tests->pairs, guess, level);
    return fit;
}

/* The relative standard deviation of the noise's sum of squares, which follows chi-squared. */
static double noise_uncertainty(const rf_guess_fit *fit) {
    return sqrt(2 / fit->slice.freedom);
}

static double noise_upper_bound(const rf_guess_fit *fit) {
    return fit->slice.noise.all * (1 + NOISE_SIGMAS * noise_uncertainty(fit));
}

double rf_slice_excess(const rf_guess_fit *fit) {
    return fit->slice.residual.all - fit->slice.noise.all;
}

double rf_slice_certain_excess(const rf_guess_fit *fit) {
    return fit->slice.residual.all - noise_upper_bound(fit);
}

/* The estimate of the noise takes it to be white, so it misses most of a smooth noise. */
bool rf_slice_fails(const rf_sinogram *sinogram, const rf_guess_fit *fit) {
    if (!fit->has_slice || sinogram->noise_is_correlated)
        return false;
    const rf_slice_fit *slice = &fit->slice;
    const double misfit = slice->residual.angular -
                          slice->noise.angular * (NOISE_MARGIN + FAILURE_SIGMAS * noise_uncertainty(fit));
    double allowed = MAX_ANGULAR_MISFIT;
    if (slice->is_truncated)
        allowed += OUTSIDE_MATTER_MISFIT;
    allowed += OUT_OF_PLANE_MISFIT * sinogram->out_of_plane * sinogram->out_of_plane;
    const double times_allowed = misfit / (allowed * vd_max(slice->structure.angular, misfit));
    return misfit > 0 && times_allowed > 1 &&
           times_allowed * misfit > MIN_MISFIT_OF_STRUCTURE * slice->structure.all;
}

/* Opposite views can test a guess at a level where neighbouring views match and distant ones do not. */
static bool level_is_informative(rf_circle_tests *tests, int level) {
    const double distant = DISTANT_FRACTION * vd_min(rf_sinogram_span(&tests->sinogram), RF_PI);
    return rf_mismatch_at_angle(&tests->pairs, 0, level).value < RELATED &&
           rf_mismatch_at_angle(&tests->pairs, distant, level).value > UNRELATED;
}

/* The least at any informative level, or NaN. */
static double least_opposite_mismatch(rf_circle_tests *tests, const rf_guess_fit *fit) {
    double least = NAN;
    for (int level = 0; level < tests->pairs.levels; level++) {
        const double mismatch = fit->opposite[level].value;
        if (!isnan(mismatch) && !(mismatch > least) && level_is_informative(tests, level))
            least = mismatch;
    }
    return least;
}

bool rf_guess_fails(rf_circle_tests *tests, const rf_guess_fit *fit) {
    const rf_sinogram *sinogram = &tests->sinogram;
    if (rf_sinogram_is_full_turn(sinogram)) {
        const rf_asymmetry asymmetry = rf_mean_view_asymmetry(sinogram, fit->guess.axis);
        if (sqrt(asymmetry.squared_difference) > MAX_ASYMMETRY * sinogram->range)
            return true;
    }
    return rf_slice_fails(sinogram, fit) || least_opposite_mismatch(tests, fit) > UNRELATED;
}

bool rf_guess_is_confirmed(rf_circle_tests *tests, const rf_guess_fit *fit) {
    if (fit->has_slice)
        return rf_slice_certain_excess(fit) < RF_GOOD_SCAN_MISFIT * fit->slice.structure.angular;
    return least_opposite_mismatch(tests, fit) < UNRELATED;
}

bool rf_slice_leaves_only_noise(const rf_guess_fit *fit) {
    if (!fit->has_slice)
        return false;
    const double noise = fit->slice.noise.all * (NOISE_MARGIN + FAILURE_SIGMAS * noise_uncertainty(fit));
    return fit->slice.residual.all - noise <= NEGLIGIBLE_MISFIT * fit->slice.structure.angular;
}

bool rf_slice_prefers(const rf_guess_fit *alternative, const rf_guess_fit *given) {
    if (!alternative->has_slice || !given->has_slice)
        return false;
    const rf_slice_fit *slice = &alternative->slice;
    const double gain = vd_min(given->slice.residual.all - slice->residual.all,
                               rf_slice_excess(given) - rf_slice_excess(alternative));
    const double remaining =
        vd_max(rf_slice_certain_excess(alternative), 0) + RF_SLICE_ERROR * given->slice.structure.all;
    return gain > CLEAR_GAIN * slice->residual.all / slice->freedom &&
           remaining < MAX_REMAINING_FRACTION * (remaining + gain);
}

bool rf_explains_clearly_more(const rf_circle_tests *tests, const rf_guess_fit *alternative,
                              const rf_guess_fit *given) {
    for (int level = 0; level < tests->pairs.levels; level++) {
        const rf_mismatch before = given->opposite[level], after = alternative->opposite[level];
        const double remaining = after.value + RF_DETECTOR_MISMATCH;
        const double gain = (before.value - after.value) * after.samples;
        if (gain > CLEAR_GAIN * remaining && remaining < MAX_REMAINING_FRACTION * vd_min(before.value, 1))
            return true;
    }
    return rf_slice_prefers(alternative, given);
}

/* In chi-squared. */
static double gain_in_slice(const rf_guess_fit *alternative, const rf_guess_fit *given) {
    if (!alternative->has_slice || !given->has_slice)
        return 0;
    const double before = given->slice.residual.all, after = alternative->slice.residual.all;
    const double remaining = vd_min(before, after) + RF_SLICE_ERROR * given->slice.structure.all;
    const double noise = vd_min(remaining, noise_upper_bound(alternative));
    return (before - after) / rf_slice_value_variance(&alternative->slice, remaining, noise);
}

/* In chi-squared. The other direction pairs other views, with other noise, as far as the fan is wider than
   the arc that is averaged. Chance alone then gives a gain of about twice the root of the count of samples,
   so smaller gains are shrunk. */
static double gain_in_opposite_views(const rf_circle_tests *tests, const rf_guess_fit *reversed,
                                     const rf_guess_fit *given) {
    const rf_sinogram *sinogram = &tests->sinogram;
    const double half_fan = 0.5 * (double)sinogram->columns * fabs(given->guess.fan);
    double total = 0;
    for (int level = 0; level < tests->pairs.levels; level++) {
        const rf_mismatch before = given->opposite[level], after = reversed->opposite[level];
        const double gain = (before.value - after.value) * after.samples /
                            (vd_min(before.value, after.value) + RF_MISMATCH_ERROR);
        const double fan_over_arc = half_fan / rf_averaged_angle(sinogram, level);
        const double chance_variance = 4 * after.samples * vd_min(fan_over_arc * fan_over_arc, 1);
        if (gain < 0 || gain > DRIFT_GAIN * after.samples)
            total += gain * fabs(gain) / (fabs(gain) + chance_variance);
    }
    return total;
}

bool rf_direction_is_reversed(rf_circle_tests *tests, const rf_guess_fit *given, rf_guess_fit *reversed) {
    if (given->guess.fan == 0)
        return false; /* a parallel beam fits the mirrored object equally well */
    rf_circle_guess guess = given->guess;
    guess.fan = -guess.fan;
    *reversed = rf_fit_guess(tests, guess, true);
    return gain_in_slice(reversed, given) + gain_in_opposite_views(tests, reversed, given) >
           RF_SIGNIFICANT_GAIN;
}

/* The sum over the levels at which the scan has opposite views. */
static double total_opposite_mismatch(const rf_circle_tests *tests, const rf_guess_fit *fit) {
    double sum = 0;
    for (int level = 0; level < tests->pairs.levels; level++)
        if (!isnan(fit->opposite[level].value))
            sum += fit->opposite[level].value;
    return sum;
}

/* The misfit by the test that judges the given guess: the slice if it has one, or else opposite views. */
static double comparable_misfit(const rf_circle_tests *tests, const rf_guess_fit *fit,
                                const rf_guess_fit *given) {
    if (!given->has_slice)
        return total_opposite_mismatch(tests, fit);
    return fit->has_slice ? fit->slice.residual.all : INFINITY;
}

/* The slice decides where there is one. Otherwise opposite views do. A fan pairs each ray with another view
   than a parallel beam does, and so with other noise. It must therefore gain more than that noise could. */
static bool fan_is_better(const rf_circle_tests *tests, const rf_guess_fit *fan, const rf_guess_fit *given) {
    if (given->has_slice)
        return rf_slice_prefers(fan, given);
    return rf_explains_clearly_more(tests, fan, given) &&
           gain_in_opposite_views(tests, given, fan) < -CLEAR_GAIN;
}

/* It opens the fan step by step, each way, while the misfit falls. */
bool rf_beam_diverges(rf_circle_tests *tests, const rf_guess_fit *given) {
    if (given->guess.fan != 0 || rf_slice_leaves_only_noise(given))
        return false;
    for (int sign = -1; sign <= 1; sign += 2) {
        double least = comparable_misfit(tests, given, given);
        for (int step = 0; step < RF_COUNT(FAN_SLOPES); step++) {
            rf_circle_guess guess = given->guess;
            guess.fan = sign * FAN_SLOPES[step] / (0.5 * (double)tests->sinogram.columns);
            const rf_guess_fit fan = given->has_slice ? rf_fit_guess_by_slice(tests, guess, true)
                                                      : rf_fit_guess(tests, guess, true);
            const double misfit = comparable_misfit(tests, &fan, given);
            if (!(misfit < least))
                break;
            if (fan_is_better(tests, &fan, given))
                return true;
            least = misfit;
        }
    }
    return false;
}
