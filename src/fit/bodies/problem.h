/* The bodies, one frame's images at a series of resolutions, and the bodies' layers in them. Once it is
   created, nothing allocates. */
#pragma once

#include "fit/bodies/layer.h"

/* A body's parameters are a step of its placement and the logarithm of its opacity. The blur's variance
   follows those of all bodies. */
enum { RF_OPACITY_PARAMETER = RF_POSE_PARAMETERS, RF_BODY_PARAMETERS };

typedef struct rf_body_state {
    rf_se3 placement;
    double opacity;
} rf_body_state;

/* Sets of bodies have a bit for each. */
typedef uint32_t rf_body_set;

static inline rf_body_set rf_body_bit(int body) {
    return 1U << (unsigned)body;
}

typedef struct rf_arrangement {
    rf_body_state bodies[RF_MAX_BODIES];
    rf_body_set present;
    double blur; /* a variance, in the finest level's pixels */
    double polarity;
} rf_arrangement;

typedef struct rf_frame_view {
    rf_view levels[RF_BODY_LEVELS];
    float *images[RF_BODY_LEVELS]; /* with NaN where a pixel is left out */
    double range;                  /* of its values */
    rf_layer *layers;              /* one for each body */
} rf_frame_view;

typedef struct rf_bodies_problem {
    const rf_context *context;
    rf_body_model *models;
    int count;
    rf_body_set free; /* the bodies that are not fixed */
    int64_t view_count;

    /* From rf_bodies_problem_plan. */
    double pixel; /* in mm at the bodies, at level 0 */
    int finest, coarsest;
    int search_levels[RF_MAX_BODIES]; /* where each body's search starts */
    int64_t finest_rays_a_side;
    int threads;

    int64_t frame;
    rf_frame_view *views;
    float *images; /* at level 0: (view, row, column) */
    rf_layer_work *work;
    rf_projection_work projection;
} rf_bodies_problem;

static inline int rf_bodies_parameters(const rf_bodies_problem *problem) {
    return RF_BODY_PARAMETERS * problem->count + 1;
}

static inline double rf_bodies_pixel(const rf_bodies_problem *problem, int level) {
    return problem->pixel * (double)(1L << level);
}

/* Chooses the levels for the bodies at these placements in one frame's views. */
void rf_bodies_problem_plan(rf_bodies_problem *problem, const rf_geometry *geometry,
                            const rf_se3 *placements);
void rf_bodies_problem_lay_out(rf_bodies_problem *problem, const rf_geometry *geometry,
                               const rf_se3 *placements, rf_arena *host, rf_arena *arena);

/* After `images` has been filled. */
void rf_bodies_problem_start_frame(rf_bodies_problem *problem, int64_t frame, const rf_geometry *geometry);

/* Brings the layers of the bodies that are present up to date. */
void rf_bodies_draw(const rf_bodies_problem *problem, const rf_arrangement *arrangement, int level);

/* How far a step of one body moves its image in the view that shows it most, in mm at the body. */
double rf_body_image_motion(const rf_bodies_problem *problem, int body, rf_se3 placement,
                            const double step[6]);
