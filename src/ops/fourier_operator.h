/* The projection and its exact adjoint for a parallel scan about z, by the Fourier projector: N^2 log N
   operations for a slice of N x N voxels, in place of N^3. It is Joseph's projector without the frequencies
   that the detector's columns cannot hold, and interpolates along z as projector/aligned.h does. The views
   may have any angles and shifts, and their detectors a small roll.

   Lay it out, start it, and then set the views. The grid's affine places the voxels, with no pose. A part of
   a scene (rf_scene_band) gets the bits of the whole. */
#pragma once

#include "geometry/view.h"
#include "ops/fourier_plan.h"
#include "projector/fourier_rows.h"

/* Whether the rays are parallel and lie across z, with the detector's rows about level. It is false too if
 * the grid's shadow is so wide that the transforms would be wasted. */
bool rf_fourier_applies(const rf_grid *grid, const rf_geometry *geometry);

/* Of such a view, for Joseph's voxels. */
rf_fourier_view rf_fourier_view_of(const rf_grid *grid, const rf_view *view);
rf_pixel_heights rf_pixel_heights_of(const rf_grid *grid, const rf_view *view);

/* The columns, from the detector's first, between which the voxels' centres fall in all views. */
void rf_fourier_shadow(const rf_grid *grid, const rf_geometry *geometry, double shadow[2]);
/* `drift` is how many columns the shadow may later move, since one that moves further can wrap round the
   detector. The bits depend on the shape, so it must be that of the whole scene, and not of a band. */
rf_fourier_shape rf_fourier_shape_of(const rf_grid *grid, const rf_geometry *geometry, double drift);
/* For the next level of a pyramid, whose views it does not read. */
rf_fourier_shape rf_fourier_shape_binned(rf_fourier_shape fine, const rf_scene *coarse, int voxels_a_bin,
                                         int columns_a_bin);

typedef struct rf_fourier_operator {
    const rf_context *context;
    int64_t work_bytes; /* that a call needs in the back end's memory, and may overwrite */
    rf_fourier_plan plan;
    rf_pixel_heights *heights, *backend_heights;
} rf_fourier_operator;

/* The arenas get only small tables. `slices` is the most that a call will have. */
void rf_fourier_lay_out(rf_fourier_operator *op, const rf_context *context, rf_fourier_shape shape,
                        int64_t slices, bool differentiates, rf_arena *host, rf_arena *arena);
void rf_fourier_start(const rf_fourier_operator *op);
/* Call it again whenever the views have moved. It is quick. */
void rf_fourier_set_views(const rf_fourier_operator *op, const rf_scene *whole);

/* The derivatives are optional. That by the row needs the other, and a scene with `quadratic_slices`. */
typedef struct rf_fourier_images {
    float *values, *by_column, *by_row;
} rf_fourier_images;

/* The arrays are dense and in the back end's memory: (z, y, x) for the scene's slab, and (view, row, column)
   for its rows in all views. Only those two ranges and `quadratic_slices` are read from the scene. A value
   that is not finite spreads over its slice. */
void rf_fourier_project(const rf_fourier_operator *op, void *work, const rf_scene *scene, const float *volume,
                        rf_fourier_images images);
void rf_fourier_backproject(const rf_fourier_operator *op, void *work, const rf_scene *scene,
                            const float *images, float *volume);
