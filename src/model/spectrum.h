/* The stage of the image model for a beam with many energies. It takes the place of Beer's law:

     signal = sum over energies E of share(E) exp(-sum over materials m of ratio(E, m) depth(m))

   where depth(m) is the projection of a material's part (model/materials.h), and ratio(E, m) is its
   attenuation at E over that at the reference energy. The open beam's signal is 1.

   A noisy volume can give a negative depth, which would let the softest photons grow without bound. Such a
   depth acts on all energies alike, with the material's mean ratio, which keeps the slope continuous at 0. */
#pragma once

#include "model/attenuation.h"
#include "model/materials.h"

enum { RF_MAX_ENERGIES = 4096 };

/* No energy is attenuated by more than this optical depth. It keeps the signal a normal, positive number. */
#define RF_OPAQUE_DEPTH 600.0

/* The columns of a spectrum's table. A photon's gain is the signal that it gives: 1 in a counting detector,
   and its energy over the open beam's mean in an integrating one. The ratios follow, one for each material.
 */
enum { RF_SPECTRUM_SHARE, RF_SPECTRUM_GAIN, RF_SPECTRUM_RATIOS };

typedef struct rf_spectrum {
    int energies, materials;
    const double *table; /* a row for each energy */
    /* Sums over the table, from rf_spectrum_of. The means are weighted by the shares. */
    double total_share, mean_gain, least_gain;
    double mean_ratio[RF_MAX_MATERIALS];
} rf_spectrum;

RF_INLINE int64_t rf_spectrum_columns(int materials) {
    return RF_SPECTRUM_RATIOS + materials;
}

/* `table` is on the host, and its shares are positive. */
static inline rf_spectrum rf_spectrum_of(const double *table, int energies, int materials) {
    rf_spectrum s = {.energies = energies, .materials = materials, .table = table, .least_gain = INFINITY};
    for (int e = 0; e < energies; e++)
        s.total_share += table[e * rf_spectrum_columns(materials) + RF_SPECTRUM_SHARE];
    for (int e = 0; e < energies; e++) {
        const double *row = table + e * rf_spectrum_columns(materials);
        const double share = row[RF_SPECTRUM_SHARE] / s.total_share;
        s.mean_gain += share * row[RF_SPECTRUM_GAIN];
        if (row[RF_SPECTRUM_GAIN] < s.least_gain)
            s.least_gain = row[RF_SPECTRUM_GAIN];
        for (int m = 0; m < materials; m++)
            s.mean_ratio[m] += share * row[RF_SPECTRUM_RATIOS + m];
    }
    return s;
}

/* A forward pass at one pixel. */
typedef struct rf_spectrum_pass {
    vd signal;
    /* For one photon in the open beam, the signal's variance is mean_gain signal + this. It grows as the beam
       hardens. */
    vd excess_variance;
    vd slope[RF_MAX_MATERIALS]; /* of the signal by each depth, if `with_slopes` */
} rf_spectrum_pass;

RF_KERNEL void rf_spectrum_forward(const rf_spectrum *s, const vd *depth, bool with_slopes,
                                   rf_spectrum_pass *pass) {
    vd positive[RF_MAX_MATERIALS];
    vd negative_depth = vd_set(0);
    for (int m = 0; m < s->materials; m++) {
        positive[m] = vd_max(depth[m], vd_set(0));
        negative_depth = vd_fma(vd_set(s->mean_ratio[m]), depth[m] - positive[m], negative_depth);
        pass->slope[m] = vd_set(0);
    }
    vd signal = vd_set(0), excess = vd_set(0);
    for (int e = 0; e < s->energies; e++) {
        const double *row = s->table + e * rf_spectrum_columns(s->materials);
        const double *ratio = row + RF_SPECTRUM_RATIOS;
        vd t = vd_set(0);
        for (int m = 0; m < s->materials; m++)
            t = vd_fma(vd_set(ratio[m]), positive[m], t);
        const vd term = row[RF_SPECTRUM_SHARE] * rf_beer_forward(NULL, vd_min(t, vd_set(RF_OPAQUE_DEPTH)));
        signal += term;
        excess = vd_fma(vd_set(row[RF_SPECTRUM_GAIN] - s->mean_gain), term, excess);
        for (int m = 0; with_slopes && m < s->materials; m++)
            pass->slope[m] = vd_fma(vd_set(-ratio[m]), term, pass->slope[m]);
    }
    const vd growth = rf_beer_forward(NULL, negative_depth);
    pass->signal = signal / s->total_share * growth;
    pass->excess_variance = excess / s->total_share * growth;
    for (int m = 0; with_slopes && m < s->materials; m++)
        pass->slope[m] = vd_select(vd_negative(depth[m]), -s->mean_ratio[m] * pass->signal,
                                   pass->slope[m] / s->total_share * growth);
}

/* Map kernels over (view, row, column). */

typedef struct rf_spectrum_arguments {
    rf_spectrum spectrum;
    int64_t pixels;      /* of all views: the step from one material's images to the next */
    const float *depths; /* (material, view, row, column) */
    double weight;       /* of these rays in their pixels, so that a call for each ray gives their mean */

    double *signal;          /* the forward pass and the derivative add to it */
    double *excess_variance; /* optional: the forward pass adds to it */

    /* Changes in several directions, one after another, each like `depths` or `signal`. The derivative reads
       the first and adds to the second. The adjoint reads the second and writes the first. */
    int directions;
    float *depth_changes;
    double *signal_changes;
} rf_spectrum_arguments;

RF_KERNEL void rf_spectrum_at_site(const rf_spectrum_arguments *a, rf_site site, bool with_slopes,
                                   rf_spectrum_pass *pass) {
    vd depth[RF_MAX_MATERIALS];
    for (int m = 0; m < a->spectrum.materials; m++)
        depth[m] = rf_site_load(a->depths + m * a->pixels, site);
    rf_spectrum_forward(&a->spectrum, depth, with_slopes, pass);
}

RF_KERNEL void rf_site_add(double *images, rf_site site, double weight, vd x) {
    double *at = images + site.index;
    vd_store_first(at, site.count, vd_fma(vd_set(weight), x, vd_load_first(at, site.count)));
}

RF_KERNEL void rf_map_spectrum(const rf_spectrum_arguments *a, rf_site site, int width, vd *terms) {
    (void)width;
    (void)terms;
    rf_spectrum_pass pass;
    rf_spectrum_at_site(a, site, false, &pass);
    rf_site_add(a->signal, site, a->weight, pass.signal);
    if (a->excess_variance)
        rf_site_add(a->excess_variance, site, a->weight, pass.excess_variance);
}

RF_KERNEL void rf_map_spectrum_derivative(const rf_spectrum_arguments *a, rf_site site, int width,
                                          vd *terms) {
    (void)width;
    (void)terms;
    rf_spectrum_pass pass;
    rf_spectrum_at_site(a, site, true, &pass);
    rf_site_add(a->signal, site, a->weight, pass.signal);
    const int materials = a->spectrum.materials;
    for (int64_t n = 0; n < a->directions; n++) {
        vd change = vd_set(0);
        for (int m = 0; m < materials; m++)
            change = vd_fma(pass.slope[m],
                            rf_site_load(a->depth_changes + (n * materials + m) * a->pixels, site), change);
        rf_site_add(a->signal_changes + n * a->pixels, site, a->weight, change);
    }
}

RF_KERNEL void rf_map_spectrum_adjoint(const rf_spectrum_arguments *a, rf_site site, int width, vd *terms) {
    (void)width;
    (void)terms;
    rf_spectrum_pass pass;
    rf_spectrum_at_site(a, site, true, &pass);
    const int materials = a->spectrum.materials;
    for (int64_t n = 0; n < a->directions; n++) {
        const vd seed = a->weight * vd_load_first(a->signal_changes + n * a->pixels + site.index, site.count);
        for (int m = 0; m < materials; m++)
            rf_site_store(a->depth_changes + (n * materials + m) * a->pixels, site, pass.slope[m] * seed);
    }
}

/* For a reconstruction, whose other stages take an optical depth. */
typedef struct rf_spectrum_depth_arguments {
    rf_spectrum spectrum;
    int64_t pixels;
    float *depths; /* of each material, which become the derivatives of `images` by them */
    float *images; /* out: minus the logarithm of the signal */
} rf_spectrum_depth_arguments;

RF_KERNEL void rf_map_spectrum_depth(const rf_spectrum_depth_arguments *a, rf_site site, int width,
                                     vd *terms) {
    (void)width;
    (void)terms;
    vd depth[RF_MAX_MATERIALS];
    for (int m = 0; m < a->spectrum.materials; m++)
        depth[m] = rf_site_load(a->depths + m * a->pixels, site);
    rf_spectrum_pass pass;
    rf_spectrum_forward(&a->spectrum, depth, true, &pass);
    rf_site_store(a->images, site, rf_beer_inverse(NULL, pass.signal));
    for (int m = 0; m < a->spectrum.materials; m++)
        rf_site_store(a->depths + m * a->pixels, site, -pass.slope[m] / pass.signal);
}
