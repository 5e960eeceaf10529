/* Compares the bodies' layers with an image in one small patch. There the image is taken to be the layers'
   product times a gain, plus a plane, plus noise. The gain, the plane and the noise's variance are the
   patch's own, so they take up the tissue, the scatter and the response that no body accounts for. This is
   the local normalised correlation, as a likelihood. */
#pragma once

#include "fit/bodies/problem.h"

enum { RF_PATCH_SIDE = 8, RF_PATCH_PIXELS = RF_PATCH_SIDE * RF_PATCH_SIDE };

typedef struct rf_patch_place {
    const rf_frame_view *view;
    int level;
    int64_t row, column;    /* of its first pixel; it may reach beyond the detector */
    int64_t image_shift[2]; /* the image is read so many rows and columns further on */
} rf_patch_place;

typedef struct rf_patch {
    /* The logarithm of the image's variance over what the layers leave of it. The loss is minus the sum. */
    double evidence;
    int body_count; /* that have structure here */
    struct {
        int number;
        double structure; /* the root of the sum of squares of what its layer adds */
    } bodies[RF_MAX_BODIES];

    /* For the normal equations. */
    int parameter_count;
    int parameters[RF_BODY_PARAMETERS * RF_MAX_BODIES + 1];
    double gradient_weight, hessian_weight;
    float residual[RF_PATCH_PIXELS];
    float derivatives[RF_BODY_PARAMETERS * RF_MAX_BODIES + 1][RF_PATCH_PIXELS];
} rf_patch;

/* Differentiates by the parameters of the `free` bodies, and by the blur if there is one such. Returns false
   if the layers or the image have no structure here. */
bool rf_patch_compare(const rf_bodies_problem *problem, const rf_arrangement *arrangement, rf_body_set free,
                      const rf_patch_place *place, rf_patch *patch);

/* Adds to the gradient of the loss, and to the upper triangle of its Hessian. */
void rf_patch_add_equations(const rf_patch *patch, int parameters, double *gradient, double *hessian);
