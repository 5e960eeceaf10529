/* Compares a fit's residuals with independent normal noise: by their spread, their outliers, the correlation
   of neighbours, and a histogram. */
#include "report/page.h"
#include "report/statistics.h"

#include <dlfcn.h>
#include <math.h>

/* Beyond what chance explains, the residuals' spread may differ from 1 by this much without a remark. No real
   detector follows its noise model more closely. */
static const double SPREAD_TOLERANCE = 0.05;
/* The same allowance for the correlation between neighbouring residuals. */
static const double CORRELATION_TOLERANCE = 0.05;
/* Noise has 0.27% of outliers. They are too many above this fraction, plus so many that chance may add. */
static const double MAX_OUTLIER_FRACTION = 0.01, CHANCE_OUTLIERS = 3;
/* Larger residuals are left out, so that the sum of their squares stays finite. */
static const double MAX_RESIDUAL = 1e100;

static const char *diagnosis(rf_residuals residuals, const rf_statistics *statistics) {
    const double tolerance = statistics->spread_uncertainty + SPREAD_TOLERANCE;
    const bool too_large = residuals.standardised && statistics->spread > 1 + tolerance;
    const bool too_small = residuals.standardised && statistics->spread < 1 - tolerance;
    const bool correlated =
        residuals.in_image_order && statistics->correlation > CORRELATION_TOLERANCE + 2 * tolerance;
    if (too_large && correlated)
        return "The residuals hold more than noise: the model misses something in the data.";
    if (too_large)
        return "The residuals are larger than the noise model expects.";
    if (correlated)
        return "The residuals have structure, which independent noise has not.";
    if (statistics->outlier_fraction > MAX_OUTLIER_FRACTION + CHANCE_OUTLIERS / (double)residuals.count)
        return "The residuals have more outliers than the noise model expects.";
    if (too_small)
        return "The residuals are smaller than the stated noise, as they are where a fit has many unknowns.";
    return "The residuals look like noise.";
}

static void add_summary(rf_page *page, rf_residuals residuals, const rf_statistics *statistics) {
    RF_HTML(page, "<p><strong>%s</strong> %s%s</p>\n", diagnosis(residuals, statistics), residuals.meaning,
            residuals.standardised ? "" : " No level of noise is stated, so the model takes it from them.");
    RF_HTML(page, "<dl class=\"figures\"><div><dt>spread%s</dt><dd id=\"spread\">%.3g</dd></div>\n",
            residuals.standardised ? ", where the model has 1" : "", statistics->spread);
    RF_HTML(page, "<div><dt>outliers, where the model has 0.27%%</dt><dd>%.2f%%</dd></div>\n",
            100 * statistics->outlier_fraction);
    if (residuals.in_image_order && isfinite(statistics->correlation))
        RF_HTML(page, "<div><dt>correlation of neighbours</dt><dd>%.2f</dd></div>\n",
                statistics->correlation);
    RF_HTML(page, "<div><dt>residuals counted</dt><dd>%s</dd></div></dl>\n",
            rf_count_label(residuals.count).text);
}

static void add_histogram_series(rf_page *page, const char *label, const rf_statistics *statistics,
                                 double *counts) {
    rf_page_series(page, (rf_series){.label = label,
                                     .table = {.values = counts, .count = RF_HISTOGRAM_BINS, .width = 1},
                                     .first_x = statistics->first_centre,
                                     .x_step = statistics->bin_width});
}

/* NULL if the module or GSL is not installed. */
static rf_residual_statistics *load_statistics(void) {
    void *module = dlopen(RF_STATISTICS_MODULE, RTLD_NOW);
    return module ? (rf_residual_statistics *)dlsym(module, "rf_gsl_statistics") : NULL;
}

void rf_page_residuals(rf_page *page, rf_residuals residuals) {
    if (page->status != RF_OK)
        return;
    int64_t kept = 0;
    for (int64_t i = 0; i < residuals.count; i++)
        if (fabs(residuals.values[i]) < MAX_RESIDUAL)
            residuals.values[kept++] = residuals.values[i];
    residuals.count = kept;
    if (residuals.count < 2)
        return;
    RF_HTML(page, "<section><h2>Residuals against the noise model</h2>\n");
    rf_residual_statistics *compute = load_statistics();
    if (!compute) {
        RF_HTML(page, "<p>This needs GSL, and %s beside rayfit.</p></section>\n", RF_STATISTICS_MODULE);
        return;
    }
    rf_statistics statistics;
    compute(residuals.values, (size_t)residuals.count, residuals.components, residuals.standardised,
            &statistics);
    add_summary(page, residuals, &statistics);
    rf_page_chart(page, residuals.standardised ? "residual, in standard deviations" : "residual", "count",
                  "bars log");
    add_histogram_series(page, "found", &statistics, statistics.found);
    add_histogram_series(page, "noise model", &statistics, statistics.expected);
    rf_page_end_chart(page);
    RF_HTML(page, "</section>\n");
}
