/* A small registration problem: the blobs, seen in closed form at a known pose. */
#pragma once

#include "blobs.h"

enum { SIDE = 40, PIXELS = 2 * SIDE * SIDE };

typedef struct fit_scene {
    rf_grid grid;
    rf_geometry geometry;
    rf_array volume;
    rf_observations observations;
    double vectors[24], truth[16], photons;
    float counts[PIXELS];
} fit_scene;

static inline void open_scene(fit_scene *s) {
    s->grid = cube(SIDE, 1.5);
    s->volume = rf_array_dense(sample_blobs(&s->grid), RF_F32, 3, s->grid.shape);
    s->geometry = circle(RF_CONE, 2.4, (double[]){0, 90}, 2, SIDE, SIDE, s->vectors);
    rf_pose_compose((double[]){0.15, -0.2, 0.1}, (double[]){4, -3, 5}, (double[]){0, 0, 0}, s->truth);
    s->photons = 1e4;
    for (int i = 0; i < PIXELS; i++)
        s->counts[i] = (float)round(s->photons * exp(-blob_integral(&s->geometry, s->truth, i)));
    s->observations = rf_observations_default();
    s->observations.loss = RF_POISSON;
    s->observations.values = DENSE(s->counts, RF_F32, 2, SIDE, SIDE);
    s->observations.photons = rf_array_dense(&s->photons, RF_F64, 0, NULL);
}

static inline rf_status fit(rf_context *context, const fit_scene *s, const rf_register_options *options,
                            rf_registration *result, rf_error *error) {
    *result = (rf_registration){.size = sizeof *result};
    return rf_register(context, &s->grid, &s->volume, &s->geometry, &s->observations, options, result, error);
}
