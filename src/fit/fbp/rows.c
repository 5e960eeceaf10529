/* Reads, fills and extends rows, and designs the ramp filter. */
#include "fit/fbp/rows.h"

#include "numeric/trig.h"

void rf_fbp_read(const rf_fbp_call *call, int64_t view, int64_t row, rf_range columns, float *to) {
    const int64_t line = view * call->rows.count + row - call->rows.first;
    const float *measured = rf_store_read(&call->line_integrals,
                                          line * call->geometry.columns + columns.first, columns.count, to);
    const float air = (float)call->survey->air;
    for (int64_t i = 0; i < columns.count; i++)
        to[i] = measured[i] - air;
}

void rf_fill_gaps(float *row, int64_t columns) {
    for (int64_t first = rf_first_nan(row, columns); first < columns;) {
        int64_t end = first;
        while (end < columns && isnan(row[end]))
            end++;
        const float before = first > 0 ? row[first - 1] : 0;
        const float right = end < columns ? row[end] : before, left = first > 0 ? before : right;
        for (int64_t i = first; i < end; i++)
            row[i] = left + (right - left) * (float)(i - first + 1) / (float)(end - first + 1);
        first = end + rf_first_nan(row + end, columns - end);
    }
}

void rf_extrapolate_row(float *row, int64_t columns) {
    const int64_t length = rf_extrapolated_columns(columns);
    for (int64_t i = 1; i < length; i++) {
        const float fade = (float)rf_fade((double)(length - i), (double)length);
        row[-i] = row[0] * fade;
        row[columns - 1 + i] = row[columns - 1] * fade;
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
