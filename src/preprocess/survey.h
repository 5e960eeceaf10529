/* What a reconstruction learns from the measured line integrals before it starts, on the host: which views
   and pixels are bad, where the air and the axis are, and whether the scan agrees with its geometry. */
#pragma once

#include "objectives/scan_terms.h"
#include "preprocess/blank_views.h"
#include "preprocess/corrections.h"
#include "preprocess/object_rows.h"
#include "preprocess/verdict.h"

typedef struct rf_survey {
    double air;         /* the line integral of a ray that meets nothing */
    double dispersion;  /* the pixels' variance over the noise model's, as the fit takes it */
    double attenuation; /* a rough value of the object's, per detector pixel of path */
    /* For a pixel, over the noise model's variance: the noise as measured, and the variance of the rest. */
    double measured_dispersion, structure;
    double highest,
        typical;          /* line integrals above the air's: without the top 1%, and weighted by themselves */
    double starved_depth; /* beyond which a ray has too few photons for FBP, or 0 for none */
    double arc;           /* that the views cover, in radians */
    bool interior;        /* no side shows air */
    bool wide, tall;      /* the object runs past the detector's sides, and past its top or bottom */
    int64_t zingers, striped; /* the pixels that were masked as zingers, and as stripes */
    int64_t blank;            /* the views with no beam */
    /* Of an axis that was looked for, in columns: how far it was moved, and how far the geometry is still
       off. The sigma is infinite if the data cannot tell. */
    double axis_shift, axis_error, axis_sigma;
    /* The same for its slope, in columns a row. The sigma is infinite too if it was not looked for. */
    double slope_change, slope_error, slope_sigma;
    rf_object_rows object_rows;
    rf_verdict verdict;
} rf_survey;

/* Writes the measured line integrals, with NaN for pixels that are not used. They may replace the values. */
static inline void rf_measure_depth(const rf_context *host, const int64_t shape[3], rf_loss_settings model,
                                    const rf_observed *observed, float *depth) {
    rf_map_run(host, RF_MAP_measure,
               &(rf_scan_arguments){.settings = model, .observed = *observed, .images = depth}, shape[0],
               shape[1], shape[2]);
}

typedef struct rf_survey_call {
    rf_pool *pool;
    const rf_geometry *geometry;
    rf_loss_settings settings;
    const rf_observed *observed; /* only its noise model counts */
    rf_store line_integrals;     /* the line integrals, in which bad pixels become NaN */
    rf_corrections *corrections; /* out; it starts as zeros */
    unsigned refine;             /* what the fit will refine: RF_REFINE_ flags */
    unsigned nuisance;           /* RF_NUISANCE_ flags */
    bool noise_is_correlated;    /* between a view's pixels */
    bool measures_rows;          /* fill the corrections' row_means */
    /* Given only if nobody has stated the axis. It must move the geometry's by so many columns. */
    void (*move_axis)(void *user, double columns);
    /* Given only if nobody has stated the roll either. It must change the axis's slope by so much. */
    void (*roll_detector)(void *user, double slope);
    void *user;
} rf_survey_call;

/* Returns false when out of memory. */
bool rf_survey_scan(const rf_survey_call *call, rf_survey *survey);
/* `on_disk`: the line integrals are not in memory. */
int64_t rf_survey_bytes(const rf_geometry *geometry, bool on_disk, int threads);
