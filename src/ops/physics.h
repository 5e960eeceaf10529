/* The known physics of a radiograph, and the stages that take whole images. All images are (view, row,
   column), dense, and in the back end's memory. */
#pragma once

#include "backend/memory.h"
#include "model/convolution.h"
#include "model/spectrum.h"

/* A Gaussian's standard deviations in pixels. Zeros mean none. */
typedef struct rf_spread {
    double rows, columns;
} rf_spread;

/* Blur takes time in proportion, and scatter only memory for its weights. */
enum { RF_WIDEST_BLUR = 100, RF_WIDEST_SCATTER = 100000 };

typedef struct rf_physics {
    rf_materials materials;
    rf_spectrum spectrum; /* its table is on the host */
    bool integrating;     /* the detector adds up the photons' energies */
    int rays;             /* along each side of a pixel */
    rf_spread blur, scatter;
    double scatter_amplitude;
} rf_physics;

/* One energy and one ray, no blur and no scatter. */
rf_physics rf_plain_physics(void);

static inline bool rf_physics_has_blur(const rf_physics *physics) {
    return physics->blur.rows > 0;
}
static inline bool rf_physics_has_scatter(const rf_physics *physics) {
    return physics->scatter.rows > 0;
}
/* Whether a pixel depends on no ray but that through its centre, so that images can be made in bands. */
static inline bool rf_physics_is_pointwise(const rf_physics *physics) {
    return physics->rays == 1 && !rf_physics_has_blur(physics) && !rf_physics_has_scatter(physics);
}

/* The same physics for pixels that are this many times as large. */
rf_physics rf_physics_bin(rf_physics physics, int64_t rows_a_bin, int64_t columns_a_bin);

/* A pixel's signal is the mean over its rays, which meet the centres of equal parts of its area. */
static inline int rf_rays_a_pixel(const rf_physics *physics) {
    return physics->rays * physics->rays;
}
static inline double rf_ray_weight(const rf_physics *physics) {
    return 1.0 / rf_rays_a_pixel(physics);
}
/* The scene of one of those rays. It keeps its views in `vectors`. */
rf_scene rf_scene_of_ray(rf_scene scene, const rf_physics *physics, int ray, double *vectors);

typedef struct rf_separable_kernel {
    rf_taps across_rows, along_rows;
    rf_coarse_rows coarse; /* a faster way across the rows, unless its stride is 0 */
    rf_border border;
} rf_separable_kernel;

/* The physics, with its tables in a back end's memory. */
typedef struct rf_physics_model {
    const rf_context *context;
    rf_physics physics;
    rf_separable_kernel blur, scatter;
    double *tables;
} rf_physics_model;

/* Of the tables. They are made on the host and then moved. */
int64_t rf_physics_model_bytes(const rf_physics *physics);
rf_status rf_physics_model_create(const rf_context *context, const rf_physics *physics,
                                  rf_physics_model *model, rf_error *error);
/* Also takes a zeroed model. */
void rf_physics_model_destroy(rf_physics_model *model);

/* Images that a stage changes in place, and scratch arrays of their size. */
typedef struct rf_stage_images {
    int64_t views, rows, columns;
    double *values;
    double *scratch[2];
} rf_stage_images;

/* How many of those the stages need. */
static inline int rf_physics_scratch_images(const rf_physics *physics) {
    if (rf_physics_has_scatter(physics))
        return 2;
    return rf_physics_has_blur(physics) ? 1 : 0;
}

/* Reads `from`, which may be the images themselves, and uses their first scratch array. */
void rf_physics_convolve(const rf_physics_model *model, const rf_separable_kernel *kernel, const double *from,
                         rf_stage_images to);

/* The detector's blur. It is its own derivative and its own adjoint. */
void rf_physics_blur(const rf_physics_model *model, rf_stage_images images);

/* Adds the scatter to the primary signal. */
void rf_physics_scatter(const rf_physics_model *model, rf_stage_images signal);
/* Takes a change of the primary signal to that of the sum. */
void rf_physics_scatter_derivative(const rf_physics_model *model, const double *primary,
                                   rf_stage_images change);
/* The transpose of that. */
void rf_physics_scatter_adjoint(const rf_physics_model *model, const double *primary, rf_stage_images seed);
