#include "preprocess/frames/flat_drift.h"

#include "numeric/lane.h"

#include <math.h>

/* A change in the beam is smooth, so pixels this far apart have it in common. Their noise they have not. */
enum { LAG = 4 };
/* A change counts beyond so many of its standard deviations, and this fraction of the photons over the scan.
 */
static const double SIGNIFICANT_SIGMAS = 5, LEAST_CHANGE = 1e-3;
/* The change over the scan is held within this fraction, so that a flickering pixel cannot outweigh the
 * others. */
static const double MAX_CHANGE = 0.5;

double rf_flat_slopes(const rf_frame_stack *flats, const int64_t *places, float *slopes) {
    double count = 0, sum = 0, squares = 0;
    for (int64_t frame = 0; frame < flats->count; frame++)
        if (flats->frames[frame].verdict == RF_FRAME_SOUND) {
            count++;
            sum += (double)places[frame];
            squares += (double)places[frame] * (double)places[frame];
        }
    const double mean = sum / count, spread = squares - sum * mean;
    memset(slopes, 0, (size_t)rf_frame_pixels(flats) * sizeof *slopes);
    for (int64_t frame = 0; spread > 0 && frame < flats->count; frame++) {
        if (flats->frames[frame].verdict != RF_FRAME_SOUND)
            continue;
        const float weight = (float)(((double)places[frame] - mean) / spread);
        const float *values = rf_frame_values(flats, frame);
        for (int64_t i = 0; i < rf_frame_pixels(flats); i++)
            slopes[i] += weight * values[i];
    }
    return mean;
}

bool rf_settle_flat_drift(const float *photons, int64_t pixels, double span, float *slopes) {
    const double count = (double)pixels, limit = MAX_CHANGE / span;
    double level = 0, variance = 0, shared = 0;
    for (int64_t i = 0; i < pixels; i++) {
        slopes[i] =
            (float)vd_clamp(photons[i] > 0 ? rf_finite_or_zero(slopes[i] / photons[i]) : 0, -limit, limit);
        level += slopes[i] / count;
    }
    for (int64_t i = 0; i < pixels; i++) {
        variance += (slopes[i] - level) * (slopes[i] - level) / count;
        shared += i >= LAG ? (slopes[i] - level) * (slopes[i - LAG] - level) / count : 0;
    }
    const double least = LEAST_CHANGE / span;
    const bool has_pattern = shared > vd_max(SIGNIFICANT_SIGMAS * variance / sqrt(count), least * least);
    const bool has_level = fabs(level) > vd_max(SIGNIFICANT_SIGMAS * sqrt(variance / count), least);
    const double share = has_pattern ? shared / variance : 0;
    for (int64_t i = 0; i < pixels; i++)
        slopes[i] = (float)(level + share * (slopes[i] - level));
    return has_pattern || has_level;
}
