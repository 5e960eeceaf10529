/* A plan of the Fourier projector (projector/fourier.h), between slices and their own sinograms. It is made
   once, and then projects and backprojects any slices. A slice's bits depend on nothing but that slice, the
   shape and the views. */
#pragma once

#include "base/range.h"
#include "ops/fft_plan.h"
#include "projector/fourier.h"

/* Voxel (x, y, z) falls on the column origin + x per_x + y per_y + z per_z. Its shadow there is a triangle
   with the half width `blur`, in columns, and the area `gain`, without the frequencies that the columns
   cannot hold. */
typedef struct rf_fourier_view {
    double origin, per_x, per_y, per_z;
    double blur, gain;
} rf_fourier_view;

typedef struct rf_fourier_shape {
    int64_t width, height; /* of a slice */
    int64_t views, columns;
    /* Projections repeat after at least so many columns. It must keep the copies of every shadow off the
       detector. */
    int64_t period;
    double max_per_x; /* bounds |per_x| of every view */
} rf_fourier_shape;

/* The most for the sides and the period, and for the width in columns: a float then places a sample well. */
enum { RF_MAX_FOURIER_SIDE = 1 << 17 };

typedef struct rf_fourier_plan {
    rf_fourier_shape shape;
    int64_t batch;      /* the slices that one call may take */
    int64_t work_bytes; /* that a call needs in the back end's memory, and may overwrite */

    rf_fourier_arguments arguments;
    rf_fft_plan along_x, along_y, along_view;
    /* The host's copies of the tables. */
    float *views, *scales;
    rf_grid_row *grid_rows;
    rf_grid_column *grid_columns;
} rf_fourier_plan;

/* The batch is as small as keeps the context busy, and at most `slices`. */
void rf_fourier_plan_lay_out(rf_fourier_plan *plan, const rf_context *context, rf_fourier_shape shape,
                             int64_t slices, rf_arena *host, rf_arena *arena);
void rf_fourier_plan_make(const rf_context *context, const rf_fourier_plan *plan);

/* Set every view, and then upload them; and again whenever they move. Neighbours in angle are best given
   neighbouring numbers, for the cache. */
void rf_fourier_plan_set_view(const rf_fourier_plan *plan, int64_t number, rf_fourier_view view);
void rf_fourier_plan_upload_views(const rf_context *context, const rf_fourier_plan *plan);

/* In the back end's memory. */
typedef struct rf_fourier_batch {
    rf_range slices;
    float *images;    /* (slice, y, x) */
    float *sinograms; /* (slice, view, column) */
    float *slopes;    /* optional, out: the derivatives of the sinograms by the column */
    void *work;
} rf_fourier_batch;

/* One writes the sinograms, and the other, its adjoint, the images. */
void rf_fourier_plan_forward(const rf_context *context, const rf_fourier_plan *plan, rf_fourier_batch batch);
void rf_fourier_plan_adjoint(const rf_context *context, const rf_fourier_plan *plan, rf_fourier_batch batch);
