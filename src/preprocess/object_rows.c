/* Probes the rows in a few views, and picks some that have much attenuation and few masked pixels. */
#include "preprocess/object_rows.h"

enum { PROBED_VIEWS = 8 };
/* A row shows the object well if it has these fractions of the best row's attenuation and unmasked pixels. */
static const double MIN_ATTENUATION_FRACTION = 0.3, MIN_UNMASKED_FRACTION = 0.8;
/* The outer picks leave this fraction of such rows beyond them, where the object or the beam may be ending.
 */
static const double END_FRACTION = 0.12;

void rf_probe_rows(const rf_scan *scan, double *attenuation, double *unmasked) {
    for (int64_t row = 0; row < scan->geometry->rows; row++) {
        rf_mean mean = {0};
        for (int64_t i = 0; i < PROBED_VIEWS; i++) {
            const int64_t view = rf_scan_pick_view(scan, i, PROBED_VIEWS);
            rf_mean_add(&mean, rf_scan_read_rows(scan, view, row, 1), scan->geometry->columns);
        }
        attenuation[row] = fabs(rf_mean_value(mean) - scan->air);
        unmasked[row] = mean.count;
    }
}

/* On which the axis lies at the source's height; for a parallel beam, the detector's middle. */
static double central_row(const rf_scan *scan) {
    const rf_view view = rf_scan_view_at(scan, 0);
    rf_pixel_offset pixel = {0};
    if (rf_geometry_has_perspective(scan->geometry))
        (void)rf_view_point_to_pixel(&view, (v3){0, 0, view.source.z}, &pixel);
    return pixel.row + 0.5 * (double)(view.rows - 1);
}

rf_object_rows rf_find_object_rows(const rf_scan *scan, double *work) {
    const int64_t rows = scan->geometry->rows;
    double *attenuation = work, *unmasked = work + rows;
    rf_probe_rows(scan, attenuation, unmasked);
    double most_attenuation = 0, most_unmasked = 0;
    for (int64_t row = 0; row < rows; row++)
        most_unmasked = vd_max(unmasked[row], most_unmasked);
    for (int64_t row = 0; row < rows; row++)
        if (unmasked[row] >= MIN_UNMASKED_FRACTION * most_unmasked)
            most_attenuation = vd_max(attenuation[row], most_attenuation);
    double *good = work; /* the list overwrites only what has been read */
    int64_t count = 0;
    for (int64_t row = 0; row < rows; row++)
        if (attenuation[row] >= MIN_ATTENUATION_FRACTION * most_attenuation &&
            unmasked[row] >= MIN_UNMASKED_FRACTION * most_unmasked)
            good[count++] = (double)row;
    if (count == 0)
        return (rf_object_rows){.low = rows / 2, .middle = rows / 2, .high = rows / 2};
    const double centre = central_row(scan);
    int64_t nearest = 0;
    for (int64_t i = 1; i < count; i++)
        if (fabs(good[i] - centre) < fabs(good[nearest] - centre))
            nearest = i;
    const int64_t beyond = (int64_t)(END_FRACTION * (double)count);
    return (rf_object_rows){.low = (int64_t)good[beyond],
                            .middle = (int64_t)good[nearest],
                            .high = (int64_t)good[count - 1 - beyond]};
}
