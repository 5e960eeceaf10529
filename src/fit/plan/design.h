/* Chooses views, and their shares of the photons, so that the mean squared error at some target points is
   least: an L-optimal design (Fedorov, Theory of Optimal Experiments, 1972). Matrices are 6 x 6, over a
   pose's parameters. */
#pragma once

#include <stdint.h>

enum { RF_MAX_DESIGN_VIEWS = 32, RF_POSE_MATRIX = 36 };

typedef struct rf_design_problem {
    const double *informations; /* of each candidate, for one photon */
    int64_t candidates;
    double known[RF_POSE_MATRIX]; /* the information that is there already. It must be positive definite */
    double
        targets[RF_POSE_MATRIX]; /* its product with a covariance has the mean squared error as its trace */
    double photons;
    int max_views;
} rf_design_problem;

typedef struct rf_design {
    int count;
    int64_t views[RF_MAX_DESIGN_VIEWS];
    double photons[RF_MAX_DESIGN_VIEWS];
} rf_design;

/* Adds `weight` times the matrix of one target, which lies at `lever` from the centre of rotation. */
void rf_add_target(const double lever[3], double weight, double targets[RF_POSE_MATRIX]);

void rf_invert_pose_matrix(const double matrix[RF_POSE_MATRIX], double inverse[RF_POSE_MATRIX]);
void rf_design_covariance(const rf_design_problem *problem, const rf_design *design,
                          double covariance[RF_POSE_MATRIX]);

/* Both are the root mean square over the targets. */
double rf_target_error(const double targets[RF_POSE_MATRIX], const double covariance[RF_POSE_MATRIX]);
double rf_design_error(const rf_design_problem *problem, const rf_design *design);

/* The views come in rising order. It is the best that a local search finds. */
rf_design rf_choose_design(const rf_design_problem *problem);
