#include "job/reconstruct/store_scanner.h"

#include "base/array.h"

static void add_floats(rf_result *result, const char *path, const float *values, int rank,
                       const int64_t *shape) {
    const rf_array array = rf_array_dense(values, RF_F32, rank, shape);
    rf_result_add_array(result, path, &array);
}

static rf_status store_flux(const rf_corrections *corrections, int64_t views, double air, rf_result *result) {
    double *levels = rf_scope_alloc(result->scope, 2 * views, sizeof *levels, "the flux");
    RF_NEED(levels);
    double *sigmas = levels + views;
    for (int64_t view = 0; view < views; view++) {
        levels[view] = air + corrections->flux[view];
        sigmas[view] = corrections->summary->flux_sigma;
    }
    rf_result_add_doubles(result, "/nuisance/flux", NULL, levels, 1, &views);
    rf_result_add_doubles(result, "/nuisance/flux_sigma", NULL, sigmas, 1, &views);
    return RF_OK;
}

static void store_rings(const rf_corrections *corrections, const rf_geometry *geometry, rf_result *result) {
    static const char *const paths[RF_RING_TERMS] = {[RF_RING_OFFSET] = "/nuisance/ring_offset",
                                                     [RF_RING_DRIFT] = "/nuisance/ring_drift",
                                                     [RF_RING_SLOPE] = "/nuisance/ring_slope"};
    const int64_t shape[2] = {geometry->rows, geometry->columns};
    for (int term = 0; term < RF_RING_TERMS; term++)
        add_floats(result, paths[term], corrections->rings[term], 2, shape);
    add_floats(result, "/nuisance/ring_offset_sigma", corrections->offset_sigmas, 2, shape);
}

static rf_status store_hardening(const char *path, rf_hardening hardening, rf_result *result) {
    const int64_t count = 3;
    double *values = rf_scope_alloc(result->scope, count, sizeof *values, "the hardening");
    RF_NEED(values);
    values[0] = hardening.scale;
    values[1] = hardening.soft_fraction;
    values[2] = hardening.rate;
    rf_result_add_doubles(result, path, NULL, values, 1, &count);
    return RF_OK;
}

rf_status rf_store_scanner(const rf_corrections *corrections, const rf_geometry *geometry, double air,
                           rf_result *result) {
    const rf_correction_summary *summary = corrections->summary;
    if (summary->has_flux)
        RF_TRY(store_flux(corrections, geometry->views, air, result));
    if (summary->has_rings)
        store_rings(corrections, geometry, result);
    if (!summary->has_hardening)
        return RF_OK;
    RF_TRY(store_hardening("/nuisance/hardening", summary->hardening, result));
    return store_hardening("/nuisance/hardening_sigma", summary->hardening_sigma, result);
}
