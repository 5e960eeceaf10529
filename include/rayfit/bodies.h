/* Several rigid bodies, each a mesh or a volume, in the frames of a sequence of radiographs.
   book/src/bodies.md explains the method and the verdicts. */
#ifndef RAYFIT_BODIES_H
#define RAYFIT_BODIES_H

#include "rayfit/array.h"
#include "rayfit/context.h"
#include "rayfit/fit.h"
#include "rayfit/geometry.h"

#define RF_MAX_BODIES 32
#define RF_MAX_TRIANGLES 20000000

/* A point of a body, and where one view of the first frame shows it. Pixels count from 0. */
typedef struct rf_landmark {
    double point[3];
    double view, column, row;
} rf_landmark;

/* Give either a mesh or a volume. A mesh turns about the centre of its bounding box, and a volume about that
   of its grid. A mesh is mended where that is unambiguous, and refused otherwise. */
typedef struct rf_body {
    size_t size;        /* sizeof(rf_body) */
    rf_array vertices;  /* (vertex, 3), FP32 or FP64, in mm */
    rf_array triangles; /* (triangle, 3), I32 or I64 */
    double attenuation; /* of a mesh, per mm. With 0 it is as opaque as the images show */
    rf_grid grid;
    rf_array volume;    /* FP32, of the grid's shape */
    const double *pose; /* in the first frame, or NULL for the identity */
    int64_t fixed;      /* 1 if it keeps that pose */
    /* Optional, in place of the pose: at least three different points. */
    const rf_landmark *landmarks;
    int64_t landmark_count;
    /* How far from the start the pose may be, in radians (pi for any orientation) and mm; or 0. */
    double search_turn, search_shift;
} rf_body;

/* Line integrals through the bodies at their poses, into FP32 images (view, row, column) on the host. Each
   mesh needs its attenuation. */
RF_API rf_status rf_project_bodies(rf_context *context, const rf_body *bodies, int count,
                                   const rf_geometry *geometry, const rf_array *images, rf_error *error);

/* One body in one frame. */
typedef struct rf_body_fit {
    rf_stop stop;
    int32_t iterations; /* of all bodies together */
    double pose[16];
    double centre[3];       /* in the body's own frame */
    double covariance[36];  /* as in rf_registration; zeros for a fixed body */
    double second_pose[16]; /* another pose that fits nearly as well; otherwise zeros */
    double unexplained;     /* from 0 to 1: how poorly the images confirm the body */
    /* A mesh's attenuation per mm as the images show it, or a factor on a volume's. */
    double opacity, opacity_sigma;
    /* These are the same for all bodies of a frame. */
    double blur, blur_sigma; /* the variance of the images' blur, in squared pixels */
    double loss;
    int64_t polarity; /* as in the options, but never 0 */
} rf_body_fit;

typedef struct rf_track_options {
    size_t size; /* sizeof(rf_track_options) */
    int64_t frames;
    int64_t views; /* in a frame. The geometry has so many, or those of all frames, frame after frame */
    /* Fills in one frame's images (view, row, column), on any scale, with NaN for pixels to leave out. It is
       called on the caller's thread, and may be asked for a frame twice. Returning other than 0 ends the fit
       with RF_CANCELLED. */
    int (*read_frame)(void *user, int64_t frame, float *images);
    int (*on_frame)(void *user, int64_t frame); /* optional, once its fits are written; likewise */
    void *user;
    int64_t polarity;         /* 1 if air is bright, -1 if it is dark, and 0 to find out */
    double geometry_sigma[6]; /* as in rf_register_options */
    /* To smooth the poses: the standard deviations of the bodies' accelerations, in mm and in radians per
       frame squared. Give both or neither. */
    double acceleration, angular_acceleration;
    int64_t frames_done; /* to resume: so many frames' results are there from a call that was cancelled */
} rf_track_options;

/* Fits the bodies together, frame by frame. `fits` is (frame, body). `covariances` is (frame, 6 count, 6
   count), for all bodies together. RF_OK means that there is a result: trust a pose only if its `stop` is
   RF_CONVERGED. */
RF_API rf_status rf_track_bodies(rf_context *context, const rf_body *bodies, int count,
                                 const rf_geometry *geometry, const rf_track_options *options,
                                 rf_body_fit *fits, double *covariances, rf_error *error);

/* The pose of one body in the axes of another. */
typedef struct rf_joint {
    size_t size; /* sizeof(rf_joint) */
    int32_t parent, child;
    /* Rigid matrices from the joint's axes in each body to that body's own frame, or NULL for that frame. */
    const double *parent_axes, *child_axes;
    int32_t order[3]; /* 0, 1 and 2 in some order, for Cardan angles about x, y and z of the turning axes */
} rf_joint;

typedef struct rf_joint_pose {
    double matrix[16];     /* from the child's axes to the parent's */
    double covariance[36]; /* in the parent's axes, turning about the child's origin */
    double angles[3];      /* in radians, in the joint's order */
    double angle_covariance[9];
} rf_joint_pose;

/* From one frame's fits and their covariance. */
RF_API rf_status rf_joint_measure(const rf_joint *joint, const rf_body_fit *fits, int count,
                                  const double *covariance, rf_joint_pose *pose, rf_error *error);

#endif
