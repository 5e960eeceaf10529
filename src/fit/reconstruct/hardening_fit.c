/* FBP is linear, so the slice of any curve is a sum of the slices of a few hat functions of the measured line
   integral. Their products with each other and with a thresholded template give every curve's misfit at once.
 */
#include "fit/reconstruct/hardening_fit.h"

#include "fit/reconstruct/small_scan.h"
#include "model/hardening.h"
#include "numeric/quantile.h"

typedef struct slice_size {
    int64_t columns, views;
    int hats;
} slice_size;

enum { MAX_HATS = 8, MIN_COLUMNS = 48, MIN_VIEWS = 32 };
/* The full size fits the curve. The quick one only looks for cupping. */
static const slice_size FULL_SIZE = {.columns = 320, .views = 360, .hats = MAX_HATS};
static const slice_size QUICK_SIZE = {.columns = 96, .views = 96, .hats = 3};
/* The rows that are averaged, and how often the template is made again from the corrected slice. */
enum { BAND_ROWS = 4, ROUNDS = 4 };
/* Voxels within so many of an edge are left out. */
enum { EDGE_VOXELS = 2 };
/* The others within so many are the rim. */
enum { RIM_VOXELS = 4 };
/* The curves that are tried: soft fractions, and rates at the highest line integral from the first figure on.
 */
enum { SOFT_STEPS = 50, RATE_STEPS = 40 };
static const double LOWEST_RATE = 0.1, RATE_FACTOR = 1.2;
/* The matter's level is the median of the voxels above the first fraction of the quantile that follows. */
static const double MATTER_FRACTION = 0.3, BRIGHT_QUANTILE = 0.99;
/* A curve is applied if it leaves less than this fraction of the misfit. */
static const double MAX_MISFIT_TO_CORRECT = 0.95;
/* Cupping is reported if a curve would leave less than this fraction of the misfit, */
static const double MAX_MISFIT_TO_NAME = 0.6;
/* and the object's rim reads more than this multiple of its core. */
static const double MIN_CUPPING = 1.05;
/* The misfit is mostly streaks and haze, which count as only so many independent numbers. */
static const double INDEPENDENT_RESIDUALS = 30;
/* The curve for FBP reaches so many times the highest line integral. */
static const double CURVE_REACH = 2;

enum { IGNORED, AIR, RIM, CORE };

typedef struct slice_fit {
    int hats;
    int64_t side;
    double step;   /* between the hats, of which the first peaks at one step */
    float *slices; /* (hat, y, x) */
    float *slice;  /* of the current curve */
    uint8_t *labels;
    double *samples;
    /* Over the voxels that are not ignored. */
    double products[MAX_HATS][MAX_HATS], in_matter[MAX_HATS], matter;
} slice_fit;

/* The first and the last hat go on straight, so that all together can make the identity. */
static float hat_at(const slice_fit *f, int hat, float line_integral) {
    const double place = line_integral / f->step;
    const int node = (int)vd_clamp(place, 0, f->hats - 1);
    if (hat == node)
        return (float)(place - node);
    return hat == node - 1 ? (float)(node + 1 - place) : 0;
}

static rf_status make_slices(const rf_reconstruction *r, const rf_small_scan *scan, float *values,
                             slice_fit *f, rf_error *error) {
    rf_small_scan of_hat = *scan;
    of_hat.values = values;
    for (int hat = 0; hat < f->hats; hat++) {
        for (int64_t i = 0; i < rf_geometry_pixels(&scan->geometry); i++)
            values[i] = hat_at(f, hat, scan->values[i]);
        RF_TRY(rf_small_scan_slice(r, &of_hat, RF_HANN, f->slices + hat * f->side * f->side, error));
    }
    return RF_OK;
}

/* The corrected line integrals at the hats' peaks. */
static void weights_of(const slice_fit *f, rf_hardening curve, double weights[MAX_HATS]) {
    const rf_model_parameters parameters = rf_hardening_parameters(curve);
    for (int hat = 0; hat < f->hats; hat++)
        weights[hat] = rf_hardening_inverse(&parameters, (hat + 1) * f->step);
}

static void combine_slices(const slice_fit *f, rf_hardening curve) {
    const int64_t voxels = f->side * f->side;
    double weights[MAX_HATS];
    weights_of(f, curve, weights);
    memset(f->slice, 0, (size_t)voxels * sizeof(float));
    for (int hat = 0; hat < f->hats; hat++)
        for (int64_t i = 0; i < voxels; i++)
            f->slice[i] += (float)weights[hat] * f->slices[hat * voxels + i];
}

static bool is_in_field(const slice_fit *f, int64_t index) {
    const int64_t x = 2 * (index % f->side) - (f->side - 1), y = 2 * (index / f->side) - (f->side - 1);
    const int64_t diameter = f->side - 2L * (RIM_VOXELS + 1);
    return x * x + y * y < diameter * diameter;
}

static double quantile_above(const slice_fit *f, double least, double fraction) {
    int64_t count = 0;
    for (int64_t i = 0; i < f->side * f->side; i++)
        if (is_in_field(f, i) && f->slice[i] > least)
            f->samples[count++] = f->slice[i];
    return rf_quantile(f->samples, count, fraction);
}

static bool is_uniform_around(const slice_fit *f, int64_t index, int64_t radius, float threshold) {
    for (int64_t y = -radius; y <= radius; y++)
        for (int64_t x = -radius; x <= radius; x++)
            if ((f->slice[index + y * f->side + x] > threshold) != (f->slice[index] > threshold))
                return false;
    return true;
}

/* Thresholds the slice at half of the matter's level. */
static void make_template(slice_fit *f) {
    const int64_t voxels = f->side * f->side;
    const double bright = quantile_above(f, -INFINITY, BRIGHT_QUANTILE);
    const float threshold = (float)(0.5 * quantile_above(f, MATTER_FRACTION * bright, 0.5));
    memset(f->products, 0, sizeof f->products);
    memset(f->in_matter, 0, sizeof f->in_matter);
    f->matter = 0;
    for (int64_t i = 0; i < voxels; i++) {
        f->labels[i] = IGNORED;
        if (!is_in_field(f, i) || !is_uniform_around(f, i, EDGE_VOXELS, threshold))
            continue;
        const bool is_matter = f->slice[i] > threshold;
        f->labels[i] = AIR;
        if (is_matter)
            f->labels[i] = is_uniform_around(f, i, RIM_VOXELS, threshold) ? CORE : RIM;
        f->matter += is_matter;
        for (int a = 0; a < f->hats; a++) {
            const double value = f->slices[a * voxels + i];
            f->in_matter[a] += is_matter ? value : 0;
            for (int b = 0; b <= a; b++)
                f->products[a][b] += value * f->slices[b * voxels + i];
        }
    }
}

/* The fraction of the slice's sum of squares that the template does not explain, at its best scale. */
static double misfit_of(const slice_fit *f, rf_hardening curve) {
    double weights[MAX_HATS], squares = 0, in_matter = 0;
    weights_of(f, curve, weights);
    for (int a = 0; a < f->hats; a++) {
        in_matter += weights[a] * f->in_matter[a];
        for (int b = 0; b <= a; b++)
            squares += (a == b ? 1 : 2) * weights[a] * weights[b] * f->products[a][b];
    }
    return 1 - in_matter * in_matter / (f->matter * squares);
}

/* A curve that leaves the typical line integral as it is. `rate` is that at the highest one. */
static rf_hardening curve_of(const rf_survey *survey, double soft_fraction, double rate) {
    rf_hardening curve = {.scale = 1, .soft_fraction = soft_fraction, .rate = rate / survey->highest};
    const rf_model_parameters parameters = rf_hardening_parameters(curve);
    curve.scale = survey->typical / rf_hardening_forward(&parameters, survey->typical);
    return curve;
}

/* The sigma is the spread of the curves, weighted by their likelihood. */
static rf_hardening best_curve(const slice_fit *f, const rf_survey *survey, rf_hardening *sigma) {
    rf_hardening best = curve_of(survey, 0, 1);
    double least = misfit_of(f, best), total = 0;
    *sigma = (rf_hardening){0};
    for (int pass = 0; pass < 2; pass++)
        for (int soft = 1; soft <= SOFT_STEPS; soft++) {
            double rate = LOWEST_RATE;
            for (int step = 0; step < RATE_STEPS; step++, rate *= RATE_FACTOR) {
                const rf_hardening curve = curve_of(survey, (double)soft / SOFT_STEPS, rate);
                const double misfit = misfit_of(f, curve);
                if (misfit < least) {
                    least = misfit;
                    best = curve;
                }
                const double weight =
                    pass == 0 ? 0 : rf_exp(-0.5 * INDEPENDENT_RESIDUALS * (misfit / least - 1));
                total += weight;
                sigma->scale += weight * (curve.scale - best.scale) * (curve.scale - best.scale);
                sigma->soft_fraction += weight * (curve.soft_fraction - best.soft_fraction) *
                                        (curve.soft_fraction - best.soft_fraction);
                sigma->rate += weight * (curve.rate - best.rate) * (curve.rate - best.rate);
            }
        }
    *sigma = (rf_hardening){.scale = sqrt(sigma->scale / total),
                            .soft_fraction = sqrt(sigma->soft_fraction / total),
                            .rate = sqrt(sigma->rate / total)};
    return best;
}

static double mean_of_label(const slice_fit *f, uint8_t label) {
    rf_mean mean = {0};
    for (int64_t i = 0; i < f->side * f->side; i++)
        if (f->labels[i] == label)
            rf_mean_add(&mean, &f->slice[i], 1);
    return rf_mean_value(mean);
}

typedef struct outcome {
    rf_hardening curve, sigma;
    double misfit;  /* over that with no curve; NaN if the scan gives no slice */
    double cupping; /* with no curve: the rim over the core */
} outcome;

/* One curve is enough to tell whether the slice is cupped, so a quick look stops early if it is not. */
static outcome fit_slices(slice_fit *f, const rf_survey *survey, bool only_if_cupped) {
    const rf_hardening none = curve_of(survey, 0, 1);
    outcome found = {.curve = none, .misfit = NAN};
    for (int round = 0; round < (only_if_cupped ? 1 : ROUNDS); round++) {
        combine_slices(f, found.curve);
        make_template(f);
        if (round == 0)
            found.cupping = mean_of_label(f, RIM) / mean_of_label(f, CORE);
        if (only_if_cupped && !(found.cupping > MIN_CUPPING))
            return found;
        found.curve = best_curve(f, survey, &found.sigma);
    }
    found.misfit = misfit_of(f, found.curve) / misfit_of(f, none);
    return found;
}

static rf_status fit_in_heap(const rf_reconstruction *r, slice_size size, rf_heap *heap, outcome *found,
                             rf_error *error) {
    const rf_geometry *g = rf_reconstruction_geometry(r);
    const rf_range rows = rf_reconstruction_band(r, BAND_ROWS);
    const rf_small_scan_size band = {.max_views = size.views,
                                     .rows = rows,
                                     .rows_a_bin = rows.count,
                                     .columns_a_bin = rf_ceil_div(g->columns, size.columns)};
    rf_small_scan scan;
    RF_TRY(rf_small_scan_make(r, band, heap, &scan, error));
    slice_fit f = {.hats = size.hats, .side = scan.grid.shape[2], .step = r->survey.highest / size.hats};
    const int64_t voxels = f.side * f.side;
    float *values = rf_heap_take(heap, rf_geometry_pixels(&scan.geometry), sizeof *values);
    f.slices = rf_heap_take(heap, f.hats * voxels, sizeof(float));
    f.slice = rf_heap_take(heap, voxels, sizeof(float));
    f.labels = rf_heap_take(heap, voxels, sizeof(uint8_t));
    f.samples = rf_heap_take(heap, voxels, sizeof(double));
    if (heap->failed)
        return RF_OUT_OF_MEMORY(error, "the slices for the beam hardening");
    RF_TRY(make_slices(r, &scan, values, &f, error));
    *found = fit_slices(&f, &r->survey, size.hats < MAX_HATS);
    return RF_OK;
}

static rf_status fit(const rf_reconstruction *r, slice_size size, outcome *found, rf_error *error) {
    const rf_geometry *g = rf_reconstruction_geometry(r);
    *found = (outcome){.misfit = NAN};
    if (g->columns < MIN_COLUMNS || g->views < MIN_VIEWS ||
        !(r->survey.typical > 0 && r->survey.highest > 0) || rf_fbp_check(g, NULL) != RF_OK)
        return RF_OK;
    rf_heap heap = {0};
    const rf_status status = fit_in_heap(r, size, &heap, found, error);
    rf_heap_free(&heap);
    return status;
}

rf_status rf_fit_hardening(const rf_reconstruction *r, rf_error *error) {
    rf_correction_summary *summary = r->corrections.summary;
    outcome found;
    RF_TRY(fit(r, FULL_SIZE, &found, error));
    if (!(found.misfit < MAX_MISFIT_TO_CORRECT))
        return RF_OK;
    summary->has_hardening = true;
    summary->hardening = found.curve;
    summary->hardening_sigma = found.sigma;
    const rf_model_parameters parameters = rf_hardening_parameters(found.curve);
    summary->typical_slope = rf_hardening_slope(&parameters, r->survey.typical);
    summary->curve.step = CURVE_REACH * r->survey.highest / (RF_CURVE_NODES - 1);
    for (int node = 0; node < RF_CURVE_NODES; node++)
        summary->curve.values[node] = (float)rf_hardening_inverse(&parameters, node * summary->curve.step);
    return RF_OK;
}

rf_status rf_look_for_cupping(const rf_reconstruction *r, rf_error *error) {
    outcome found = {.misfit = NAN};
    if (!r->survey.interior)
        RF_TRY(fit(r, QUICK_SIZE, &found, error));
    if (found.misfit < MAX_MISFIT_TO_NAME)
        r->corrections.summary->cupping = found.cupping;
    return RF_OK;
}

/* The measured line integral is concave in the depth, so Newton's method rises from each node to the next. */
void rf_linearise_spectrum(const rf_reconstruction *r) {
    enum { NEWTON_STEPS = 4 };
    rf_correction_summary *summary = r->corrections.summary;
    summary->curve.step = CURVE_REACH * vd_max(r->survey.highest, 1e-3) / (RF_CURVE_NODES - 1);
    double depths[RF_MAX_MATERIALS] = {0};
    for (int node = 0; node < RF_CURVE_NODES; node++) {
        const double measured = node * summary->curve.step;
        for (int step = 0; step < NEWTON_STEPS; step++) {
            rf_spectrum_pass pass = {0};
            rf_spectrum_forward(&r->settings.fit.physics->spectrum, depths, true, &pass);
            const double slope = -pass.slope[0] / pass.signal;
            depths[0] += (measured + rf_log(pass.signal)) / slope;
            if (node == 0 || measured <= r->survey.typical)
                summary->typical_slope = slope;
        }
        summary->curve.values[node] = (float)depths[0];
    }
}
