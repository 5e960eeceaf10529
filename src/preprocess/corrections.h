/* What is wrong with a scan's images, view by view and pixel by pixel: the masks, and the parameters of the
   image model's stages `air`, `rings` and `hardening`. Rank 0 finds them. With them, a rank that reads some
   rows for itself needs no survey of its own. */
#pragma once

#include "base/alloc.h"
#include "model/stage.h"
#include "rayfit/geometry.h"

/* Pixels by their index in the whole scan. Start from zeros, and free `indices`. */
typedef struct rf_pixel_list {
    int64_t *indices;
    int64_t count, capacity;
    bool failed; /* there was no memory for all */
} rf_pixel_list;

void rf_pixel_list_reserve(rf_pixel_list *list, int64_t count);
void rf_pixel_list_add(rf_pixel_list *list, int64_t index);

/* A pixel measures the line integral t as t + offset + drift position + slope t. Its offset is minus the
   logarithm of its gain. */
enum { RF_RING_OFFSET, RF_RING_DRIFT, RF_RING_SLOPE, RF_RING_TERMS };

/* A line integral without beam hardening, at even steps of the measured one from 0 on. */
enum { RF_CURVE_NODES = 512 };
typedef struct rf_linearising_curve {
    double step; /* 0 for no curve */
    float values[RF_CURVE_NODES];
} rf_linearising_curve;

/* Those of model/hardening.h. */
typedef struct rf_hardening {
    double scale, soft_fraction, rate;
} rf_hardening;

static inline rf_model_parameters rf_hardening_parameters(rf_hardening h) {
    return (rf_model_parameters){
        .hardening_scale = h.scale, .soft_fraction = h.soft_fraction, .hardening_rate = h.rate};
}

/* The part with a fixed size. */
typedef struct rf_correction_summary {
    bool has_flux, has_rings, has_hardening;
    double flux_sigma; /* of one view's */
    rf_hardening hardening, hardening_sigma;
    rf_linearising_curve curve; /* for FBP: of that hardening, or of a spectrum that was given */
    double typical_slope;       /* of the measured line integral by the true one; 0 with no curve */
    double cupping;             /* if it was seen but not corrected: the object's rim over its core */
} rf_correction_summary;

static inline bool rf_corrects_anything(const rf_correction_summary *summary) {
    return summary->has_flux || summary->has_rings || summary->curve.step > 0;
}

/* All arrays lie in one block, in this order. They start as zeros. */
typedef struct rf_corrections {
    rf_correction_summary *summary;
    /* For each view. */
    uint8_t *left_out; /* as in preprocess/blank_views.h */
    float *flux;       /* the line integral that the beam's own change adds */
    float *positions;  /* along the arc, from -1/2 to 1/2 */
    /* For each row. */
    float *gain_spreads; /* the standard deviation of its pixels' offsets */
    float *row_means;    /* of the line integrals above the air's; only for a sample's diameter */
    /* For each pixel of the detector. */
    uint8_t *striped; /* it is masked in every view, as no gain describes it */
    float *rings[RF_RING_TERMS];
    float *offset_sigmas;

    int64_t bytes; /* of that block */
    rf_pixel_list zingers;
} rf_corrections;

/* With no base, it only counts. */
rf_corrections rf_corrections_lay_out(const rf_geometry *geometry, void *base);

/* Takes the flux and the rings out of some consecutive line integrals of a view. `to` may be `from`. */
void rf_correct_line_integrals(const rf_corrections *corrections, int64_t view, int64_t first_pixel,
                               int64_t count, const float *from, float *to);

/* Takes the hardening out of line integrals that have no air, if there is a curve. */
void rf_linearise(const rf_linearising_curve *curve, float *values, int64_t count);

/* The other way: what a pixel measures of a line integral. `air` is the survey's. */
double rf_measured_line_integral(const rf_corrections *corrections, double air, int64_t view, int64_t pixel,
                                 double value);
