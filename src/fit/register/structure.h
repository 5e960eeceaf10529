/* How much of the images' structure a pose explains, whatever their noise. Structure is the energy of an
   image's gradients: an outline that is roughly in place explains most of an image's variance, but not of its
   edges. */
#pragma once

#include "fit/register/view_images.h"

typedef struct rf_structure {
    bool blank;         /* no view shows more than noise */
    double unexplained; /* in the worst view, from 0 to 1: the plain model's residuals' structure over the
                           image's */
} rf_structure;

rf_structure rf_structure_at(const rf_pose_problem *problem, rf_se3 placement);

/* Up to this mismatch a view is explained, and no rival could be clearly better. */
static const double RF_SURE_MISMATCH = 0.1;
/* Above this mismatch a view does not confirm the volume. book/src/radiographs.md has the evidence. */
static const double RF_MAX_MISMATCH = 0.65;

/* How poorly a view with a fitted model confirms the volume, from 0 to 1, at scales that its pixels do not
   change. There are two ways to confirm it: the model explains its edges, or the image shows its fine detail
   (fit/register/detail.h). */
typedef struct rf_mismatch {
    double of_edges;
    double least; /* of the two */
} rf_mismatch;

/* It overwrites the planes. */
rf_mismatch rf_view_mismatch(const rf_view_images *images);
