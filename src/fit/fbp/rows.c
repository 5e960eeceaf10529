/* Reads, fills and extends rows, and designs the ramp filter. */
#include "fit/fbp/rows.h"

#include "numeric/trig.h"

/* An object of unknown width fades out over 1 / this of the detector's. */
enum { FADE_DIVISOR = 4 };
/* A photon-starved ray is averaged with its neighbours up to so many columns away. */
enum { STARVED_RADIUS = 6 };
/* The next two are in units of the photons at which starvation begins. The averaging stops at this sum. */
static const double ENOUGH_PHOTONS = 3;
/* A neighbour with this many passes beside the metal, and is left out. */
static const double BRIGHT_PHOTONS = 4;

void rf_fbp_read(const rf_fbp_call *call, int64_t view, int64_t row, rf_range columns, float *to) {
    const int64_t line = view * call->rows.count + row - call->rows.first;
    const float *measured = rf_store_read(&call->line_integrals,
                                          line * call->geometry.columns + columns.first, columns.count, to);
    if (call->corrections) {
        rf_correct_line_integrals(call->corrections, view, row * call->geometry.columns + columns.first,
                                  columns.count, measured, to);
        measured = to;
    }
    const float air = (float)call->survey->air;
    for (int64_t i = 0; i < columns.count; i++)
        to[i] = measured[i] - air;
}

/* The mean transmission of the fewest neighbours that have enough photons together, as a line integral (after
   Hsieh, Med. Phys. 25, 1998). `around` is the ray's place among the row's values as they were. */
static float smooth_starved_ray(const float *around, int64_t before, int64_t after, double starved) {
    /* In units of the photons at which a ray counts as starved. */
    double photons = rf_exp(starved - *around), rays = 1;
    for (int64_t distance = 1; distance <= STARVED_RADIUS && photons < ENOUGH_PHOTONS; distance++)
        for (int64_t side = -distance; side <= distance; side += 2 * distance) {
            const double more = side >= -before && side <= after ? rf_exp(starved - around[side]) : INFINITY;
            if (more < BRIGHT_PHOTONS) {
                photons += more;
                rays++;
            }
        }
    return (float)(starved - rf_log(photons / rays));
}

static void smooth_starved_rays(float *row, int64_t columns, float starved) {
    int any = 0;
    for (int64_t column = 0; column < columns; column++)
        any |= row[column] > starved;
    float window[2 * STARVED_RADIUS + 1] = {0};
    for (int64_t column = -STARVED_RADIUS; any && column < columns; column++) {
        memmove(window, window + 1, sizeof window - sizeof *window);
        window[2L * STARVED_RADIUS] = column + STARVED_RADIUS < columns ? row[column + STARVED_RADIUS] : 0;
        if (column >= 0 && row[column] > starved)
            row[column] = smooth_starved_ray(window + STARVED_RADIUS, column, columns - 1 - column, starved);
    }
}

void rf_fbp_complete_row(const rf_fbp_call *call, float *row) {
    const int64_t columns = call->geometry.columns;
    rf_fill_gaps(row, columns);
    if (call->survey->starved_depth > 0)
        smooth_starved_rays(row, columns, (float)call->survey->starved_depth);
    if (call->corrections)
        rf_linearise(&call->corrections->summary->curve, row, columns);
}

int64_t rf_extrapolated_columns(const rf_fbp_call *call) {
    const int64_t columns = call->geometry.columns;
    if (!(call->sample_diameter > 0))
        return columns / FADE_DIVISOR;
    const rf_view view = rf_view_at(&call->geometry, 0);
    const double shadow = 0.5 * call->sample_diameter / (rf_view_demagnification(&view) * v3_norm(view.u));
    return (int64_t)vd_max(shadow + fabs(rf_view_axis_column(&view)) - 0.5 * (double)columns, 0) + 2;
}

void rf_extrapolate_row(const rf_fbp_call *call, const rf_view *view, float *row) {
    const int64_t columns = view->columns;
    if (!(call->sample_diameter > 0)) {
        const int64_t length = columns / FADE_DIVISOR;
        for (int64_t i = 1; i < length; i++) {
            const float fade = (float)rf_fade((double)(length - i), (double)length);
            row[-i] = row[0] * fade;
            row[columns - 1 + i] = row[columns - 1] * fade;
        }
        return;
    }
    const double pixel = rf_view_demagnification(view) * v3_norm(view->u);
    const double radius = 0.5 * call->sample_diameter / pixel,
                 axis = rf_view_axis_column(view) + 0.5 * (double)(columns - 1);
    const int64_t length = rf_extrapolated_columns(call);
    for (int64_t side = -1; side <= 1; side += 2) {
        const int64_t end = side < 0 ? 0 : columns - 1;
        const double at_end = rf_half_chord(radius, (double)end - axis);
        for (int64_t i = 1; at_end > 0 && i < length; i++)
            row[end + side * i] =
                (float)(row[end] * rf_half_chord(radius, (double)(end + side * i) - axis) / at_end);
    }
}

/* At j / size cycles a sample. `cosine` is that of 2 pi j / size. */
static double window(rf_fbp_filter filter, int64_t j, int32_t size, double cosine) {
    const double half_angle = RF_PI * (double)j / size;
    switch (filter) {
    case RF_SHEPP_LOGAN: return j ? rf_sincos(half_angle).sin / half_angle : 1;
    case RF_COSINE: return rf_sincos(half_angle).cos;
    case RF_HAMMING: return 0.54 + 0.46 * cosine;
    case RF_HANN: return 0.5 + 0.5 * cosine;
    default: return 1;
    }
}

/* The transform of the band-limited ramp's samples, which, unlike a sampled ramp, has the right mean. They
   are 1/4 at 0, and -1 / (pi n)^2 at odd n. */
void rf_design_ramp(const rf_fbp_call *call, const rf_filter *filter, double *work) {
    const int32_t size = filter->size;
    double *cosine = work, *twice_samples = work + size;
    for (int32_t i = 0; i < size; i++) {
        cosine[i] = rf_sincos_degrees(360.0 * i / size).cos;
        twice_samples[i] = i % 2 ? -2 / (RF_PI * RF_PI * i * i) : 0;
    }
    for (int64_t j = 0; j <= size / 2; j++) {
        double ramp = 0.25;
        for (int64_t n = 1, phase = j; n < size / 2; n += 2) {
            ramp += twice_samples[n] * cosine[phase];
            phase += phase + 2 * j < size ? 2 * j : 2 * j - size;
        }
        filter->response[j] = (float)(ramp * window(call->filter, j, size, cosine[j]));
    }
    rf_filter_upload(call->context, filter);
}
