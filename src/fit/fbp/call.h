/* What filtered backprojection works on. */
#pragma once

#include "backend/memory.h"
#include "preprocess/survey.h"
#include "rayfit/reconstruct.h"

typedef struct rf_fbp_call {
    const rf_context *context;
    rf_grid grid;
    rf_geometry geometry;
    rf_fbp_filter filter;
    const rf_survey *survey;
    const rf_corrections *corrections; /* optional: the flux, the rings and the hardening to take out */
    double sample_diameter;            /* in mm, or 0 if it is not known */
    const uint8_t *left_out;           /* optional: is not 0 for each view that is to be left out */
    /* (view, row, column), with NaN where none was measured. It has `rows`, which include rf_fbp_rows. */
    rf_store line_integrals;
    rf_range rows;
    rf_range slab; /* the slices to make, whose bits do not depend on the slab */
    float *volume; /* out, on the host: the slab */
    /* Optional. It is told how many of the slab's slices are done, and may stop the work by failing. */
    rf_status (*on_progress)(void *user, double slices, rf_error *error);
    void *user;
} rf_fbp_call;

/* A way to filter and backproject. Its memory is laid out twice, as in base/alloc.h. */
typedef struct rf_fbp_method {
    /* Without bases it only counts. Otherwise it fills `volume`, which is in the back end's memory. */
    rf_status (*run)(const rf_fbp_call *call, rf_arena *host, rf_arena *arena, float *volume,
                     rf_error *error);
    /* The detector's rows that the slab needs. */
    rf_range (*rows)(const rf_fbp_call *call);
} rf_fbp_method;

extern const rf_fbp_method rf_fdk, rf_fourier_fbp;

static inline rf_status rf_fbp_report(const rf_fbp_call *call, double slices, rf_error *error) {
    return call->on_progress ? call->on_progress(call->user, slices, error) : RF_OK;
}
