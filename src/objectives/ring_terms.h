/* Map kernels that fit what is left of each pixel's gain inside a reconstruction, over the pixels (1, row,
   column) of all views at once.

   A pixel's offset d adds to its projected optical depth in every view, and has a Gaussian prior. It is
   eliminated in closed form, as a fraction of the mean over the views of the measured depth less the
   projected one (variable projection). So the optimiser sees only the volume, and has no state for the gains.
 */
#pragma once

#include "objectives/observed.h"

typedef struct rf_ring_arguments {
    rf_observed observed;
    float *images;         /* (view, row, column) */
    int64_t views, pixels; /* of one view */
    /* For each pixel. */
    float *measured;         /* the mean of its measured depths */
    float *per_view;         /* that fraction, over the count of its views */
    float *offsets;          /* d */
    const float *precisions; /* the prior's curvature; 0 for a pixel whose gain is not fitted */
    double information;      /* of a typical pixel in one view */
} rf_ring_arguments;

RF_KERNEL void rf_load_used(const rf_ring_arguments *a, int64_t view, rf_site run, double used[RF_RUN]) {
    double weights[RF_RUN];
    rf_broadcast_load_run(&a->observed.mask, view * a->pixels + run.index, run.count, 1, used);
    rf_broadcast_load_run(&a->observed.weights, view * a->pixels + run.index, run.count, 1, weights);
    for (int i = 0; i < run.count; i += RF_D_LANES)
        vd_store(used + i, rf_indicator(rf_pixel_used(
                               (rf_pixel){.weight = vd_load(weights + i), .mask = vd_load(used + i)})));
}

/* Over the views that use a pixel: the sum of the images, and their count. */
RF_ROUTINE void rf_sum_views(const rf_ring_arguments *a, rf_site run, double sums[RF_RUN],
                             double counts[RF_RUN]) {
    for (int i = 0; i < run.count; i += RF_D_LANES) {
        vd_store(sums + i, vd_set(0));
        vd_store(counts + i, vd_set(0));
    }
    for (int64_t view = 0; view < a->views; view++) {
        double used[RF_RUN];
        rf_load_used(a, view, run, used);
        for (int i = 0; i < run.count; i += RF_D_LANES) {
            const vd value = rf_site_load(a->images + view * a->pixels, rf_site_in_run(run, i));
            const vd is_used = vd_load(used + i);
            vd_store(sums + i, vd_load(sums + i) + vd_select(vd_positive(is_used), value, vd_set(0)));
            vd_store(counts + i, vd_load(counts + i) + is_used);
        }
    }
}

/* Adds a value for each pixel to the views that use it. */
RF_ROUTINE void rf_add_to_views(const rf_ring_arguments *a, rf_site run, const double values[RF_RUN]) {
    for (int64_t view = 0; view < a->views; view++) {
        double used[RF_RUN];
        rf_load_used(a, view, run, used);
        float *image = a->images + view * a->pixels;
        for (int i = 0; i < run.count; i += RF_D_LANES) {
            const rf_site site = rf_site_in_run(run, i);
            rf_site_store(image, site,
                          vd_fma(vd_load(used + i), vd_load(values + i), rf_site_load(image, site)));
        }
    }
}

/* Once, when the images are the measured depths. */
RF_KERNEL void rf_map_ring_start(const rf_ring_arguments *a, rf_site run, int pitch, double *terms) {
    (void)pitch, (void)terms;
    double sums[RF_RUN], counts[RF_RUN];
    rf_sum_views(a, run, sums, counts);
    for (int i = 0; i < run.count; i += RF_D_LANES) {
        const rf_site site = rf_site_in_run(run, i);
        const vd count = vd_max(vd_load(counts + i), vd_set(1)),
                 precision = rf_site_load(a->precisions, site);
        const vd per_view = a->information / (a->information * count + precision);
        rf_site_store(a->measured, site, vd_load(sums + i) / count);
        rf_site_store(a->per_view, site, vd_select(vd_positive(precision), per_view, vd_set(0)));
    }
}

/* Adds the offsets to the projected depths. The term is their penalty. */
RF_KERNEL void rf_map_ring_offsets(const rf_ring_arguments *a, rf_site run, int pitch, double *terms) {
    (void)pitch;
    double sums[RF_RUN], counts[RF_RUN];
    rf_sum_views(a, run, sums, counts);
    for (int i = 0; i < run.count; i += RF_D_LANES) {
        const rf_site site = rf_site_in_run(run, i);
        const vd residuals = vd_load(counts + i) * rf_site_load(a->measured, site) - vd_load(sums + i);
        const vd offset = rf_site_load(a->per_view, site) * residuals;
        rf_site_store(a->offsets, site, offset);
        vd_store(sums + i, offset);
        vd_store(terms + i, 0.5 * rf_site_load(a->precisions, site) * offset * offset);
    }
    rf_add_to_views(a, run, sums);
}

/* The adjoint of that, when the images are the seeds. */
RF_KERNEL void rf_map_ring_seeds(const rf_ring_arguments *a, rf_site run, int pitch, double *terms) {
    (void)pitch, (void)terms;
    double sums[RF_RUN], counts[RF_RUN];
    rf_sum_views(a, run, sums, counts);
    for (int i = 0; i < run.count; i += RF_D_LANES) {
        const rf_site site = rf_site_in_run(run, i);
        const vd by_offset =
            vd_fma(rf_site_load(a->precisions, site), rf_site_load(a->offsets, site), vd_load(sums + i));
        vd_store(sums + i, -rf_site_load(a->per_view, site) * by_offset);
    }
    rf_add_to_views(a, run, sums);
}
