/* What each task gives the report to draw beside its stored result. Each function takes a task of its kind
   that is loaded, and may or may not have run. The pointers last as long as the task's scope. */
#pragma once

#include "fit/reconstruct/quick_slice.h"
#include "fit/register/matching.h"
#include "job/bodies/motion.h"
#include "job/bodies/sequence_reader.h"
#include "job/inputs/observations.h"
#include "job/inputs/start_pose.h"
#include "job/inputs/volume.h"
#include "job/tasks/task.h"
#include "ops/physics.h"
#include "rayfit/graph.h"
#include "rayfit/prepare.h"

typedef struct rf_project_figure_inputs {
    const rf_geometry *geometry;
    bool counts; /* the images are simulated counts, and not line integrals */
} rf_project_figure_inputs;
rf_project_figure_inputs rf_project_figures(const rf_task *task);
rf_project_figure_inputs rf_project_bodies_figures(const rf_task *task);

typedef struct rf_track_figure_inputs {
    const rf_geometry *geometry; /* frame after frame */
    const rf_sequence_reader *reader;
    const rf_body_motion *motion; /* only its bodies and joints are sure to be there */
} rf_track_figure_inputs;
rf_track_figure_inputs rf_track_figures(const rf_task *task);

typedef struct rf_register_figure_inputs {
    const rf_geometry *geometry;
    const rf_observations_input *images;
    const rf_volume_input *volume;
    const rf_start_pose *start;
    const rf_physics *physics; /* NULL unless it is given */
    rf_matching matching;      /* how the fit compares the images */
    int64_t frames;            /* of a sequence, or 1 */
    int64_t frame_step;        /* from one frame's first image to the next one's */
} rf_register_figure_inputs;
rf_register_figure_inputs rf_register_figures(const rf_task *task);

typedef struct rf_reconstruct_figure_inputs {
    const rf_geometry *geometry;
    const rf_observations_input *images;
    const rf_grid *grid;
    double air; /* the line integral that was taken off every pixel */
    const rf_corrections *corrections;
    bool refines_gains;             /* the fit has taken up some of what the corrections left */
    double dispersion;              /* the survey's */
    rf_slice_pair before_and_after; /* with no values if there is none */
} rf_reconstruct_figure_inputs;
/* It also frees the task's work memory, which the budget counts on for drawing. */
rf_reconstruct_figure_inputs rf_reconstruct_figures(rf_task *task);

typedef struct rf_preview_inputs {
    const rf_reconstruction *reconstruction;
    const rf_views *views;
    const rf_phase_filter *phase;
} rf_preview_inputs;
/* This one also takes a task that is only open. */
rf_preview_inputs rf_reconstruct_preview(const rf_task *task);

typedef struct rf_calibrate_figure_inputs {
    const rf_geometry *geometry; /* as the job states it */
    const rf_observations_input *images;
    const float *line_integrals; /* (view, row, column); they have replaced the images' values */
    int64_t beads;
} rf_calibrate_figure_inputs;
rf_calibrate_figure_inputs rf_calibrate_figures(const rf_task *task);

typedef struct rf_align_figure_inputs {
    const rf_array *moving, *fixed; /* (point, 3) */
    const rf_start_pose *start;
    double moving_radius; /* the spread of the moving cloud about its centroid */
    double match_radius;  /* "points.radius" */
} rf_align_figure_inputs;
rf_align_figure_inputs rf_align_figures(const rf_task *task);

typedef struct rf_prepare_figure_inputs {
    const rf_sensor_scan *scans;
    int count;
} rf_prepare_figure_inputs;
rf_prepare_figure_inputs rf_prepare_figures(const rf_task *task);

/* A graph is solved in place, so its task keeps a sample of the start: every `step`th vertex of a set. */
enum { RF_MOST_SAMPLED_VERTICES = 12000 };
typedef struct rf_vertex_sample {
    double *values; /* (count, width); the report may overwrite them */
    int64_t count, width, step;
} rf_vertex_sample;

typedef struct rf_adjust_figure_inputs {
    rf_vertex_sample start[2]; /* poses or cameras, and then a bundle's points */
    const rf_factors *factors;
} rf_adjust_figure_inputs;
rf_adjust_figure_inputs rf_adjust_figures(const rf_task *task);
