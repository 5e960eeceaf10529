/* The pose of a volume in radiographs, with its covariance and a verdict. book/src/registration.md explains
   the method and the verdicts. */
#ifndef RAYFIT_REGISTER_H
#define RAYFIT_REGISTER_H

#include "rayfit/fit.h"
#include "rayfit/geometry.h"
#include "rayfit/objective.h"
#include "rayfit/projector.h"

typedef enum rf_robust {
    RF_ROBUST_AUTO = 0, /* ends with Cauchy's loss, if the residuals have far heavier tails than noise has */
    RF_ROBUST_OFF,
    RF_ROBUST_ON /* uses Cauchy's loss from the start, as auto does with a nuisance or a correlation */
} rf_robust;

/* What is fitted for each view. With a gain and an offset, the images are photons (gain exp(-t) + offset) +
   dark, or in the log domain -(gain t + offset). A response is a monotone curve in the place of Beer's law,
   and scatter a smooth field; each includes a gain, an offset and the attenuation's scale. RF_NUISANCE_AUTO
   fits that scale, and a response and scatter where the images need them. It gives way to any other flag, and
   to a correlation, which takes neither a response nor scatter. 0 fits nothing. */
enum { RF_NUISANCE_GAIN = 1, RF_NUISANCE_OFFSET = 2, RF_NUISANCE_RESPONSE = 4, RF_NUISANCE_SCATTER = 8 };

typedef struct rf_register_options {
    size_t size;            /* sizeof(rf_register_options) */
    const double *start;    /* a pose, or NULL for the identity */
    int64_t max_iterations; /* of a search, over all its levels */
    rf_robust robust;
    uint32_t nuisance;
    double (*gain_and_offset)[2]; /* optional, out: one row a view; 1 and 0 where they are not fitted */
    /* How far from the start the pose may be, in radians (pi for any orientation) and mm. 0 is the usual
     * search. */
    double search_turn, search_shift;
    /* A Gaussian prior about the start, by the standard deviations of (tx, ty, tz, rx, ry, rz). 0 is none. */
    double prior[6];
    const double *prior_covariance; /* optional, 6 x 6: a second such prior, with correlations */
    /* How uncertain each view's geometry is: the standard deviations of a rigid motion of its source and
       detector together, along and then about its u, its v and its normal. The turns are about the volume's
       centre. They widen the covariance, and do not move the pose. */
    double geometry_sigma[6];
    /* Optional. Called on the caller's thread; returning other than 0 ends the fit with RF_CANCELLED. */
    int (*on_iteration)(void *user, const rf_iteration *iteration);
    void *user;
    /* Optional: a state that a fit with the same inputs and RF_NUMERICS reported, on any back end. */
    const void *state;
    size_t state_bytes;
} rf_register_options;

static inline rf_register_options rf_register_default(void) {
    static rf_register_options zero;
    rf_register_options options = zero;
    options.size = sizeof options;
    options.max_iterations = 200;
    options.nuisance = RF_NUISANCE_AUTO;
    return options;
}

typedef struct rf_registration {
    size_t size; /* set it to sizeof(rf_registration) before the call */
    rf_stop stop;
    int32_t undetermined_count;
    int64_t iterations;
    int64_t from_residuals; /* 1 if the covariance comes from the residuals, 0 if from the Poisson model */
    double loss, pose[16];
    /* Over (tx, ty, tz, rx, ry, rz) in mm and radians, in world axes, rotating about the posed centre. An
       undetermined direction has the standard deviation of 1,000 times the volume's radius. */
    double covariance[36];
    double undetermined[6][6]; /* as unit rows in the same coordinates */
    double dispersion;         /* the residuals' variance over the noise model's */
    double robust_scale;       /* of Cauchy's loss, or 0 if it was not used. `loss` is always the plain one */
    double unexplained;        /* from 0 to 1: how poorly the worst view confirms the volume */
    double second_pose[16];    /* with RF_AMBIGUOUS, the other pose that fits as well; otherwise zeros */
} rf_registration;

/* The volume is FP32, of the grid's shape; the observations are (view, row, column). `options` may be NULL.
   RF_OK means that there is a result: trust its pose only if `stop` is RF_CONVERGED. */
RF_API rf_status rf_register(rf_context *context, const rf_grid *grid, const rf_array *volume,
                             const rf_geometry *geometry, const rf_observations *observations,
                             const rf_register_options *options, rf_registration *result, rf_error *error);

/* The Fisher information that each of the projector's views gives about a pose (NULL: the identity), under
   Poisson noise, for one photon in a pixel of the open beam. It writes 6 x 6 numbers a view, in the
   covariance's coordinates. The view's nuisances are marginalised: RF_NUISANCE_AUTO is the attenuation's
   scale alone. The inverse of the views' sum, weighted by their photons, is the least covariance that a fit
   can have. */
RF_API rf_status rf_pose_information(rf_projector *projector, const rf_array *volume, const double *pose,
                                     uint32_t nuisance, double *information, rf_error *error);

#endif
