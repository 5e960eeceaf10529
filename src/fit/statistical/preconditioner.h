/* An approximate inverse of the Hessian by the voxels: a ramp filter, as in FBP, between two scalings of each
   voxel by its information (after Fessler and Booth, IEEE Trans. Image Processing 8, 1999). In place of a 2D
   filter it adds two 1D filters, along the two axes of the volume that lie across the rotation axis. */
#pragma once

#include "fit/statistical/distributed_operator.h"
#include "ops/filter.h"

typedef struct rf_preconditioner {
    int axes[2]; /* 0, 1 or 2 for z, y or x; in rising order */
    rf_filter ramps[2];
} rf_preconditioner;

/* The curvatures of the penalties, relative to a typical voxel's information from the data. */
typedef struct rf_penalty_curvatures {
    double of_values;      /* from the penalty on negative voxels */
    double of_differences; /* from the prior, between neighbouring voxels */
} rf_penalty_curvatures;

/* For a scene and its coarser levels. Returns the bytes that it needs of the operator's `work`. */
int64_t rf_preconditioner_lay_out(rf_preconditioner *preconditioner, const rf_context *context, rf_rank rank,
                                  const rf_scene *scene, rf_arena *host, rf_arena *arena);

/* The mean side of a voxel across the rotation axis, in mm. */
double rf_preconditioner_voxel_side(const rf_preconditioner *preconditioner, const rf_grid *grid);

/* Makes the filters for one level's scene. */
void rf_preconditioner_design(const rf_preconditioner *preconditioner, const rf_context *context,
                              const rf_scene *scene, rf_penalty_curvatures penalties);

/* Each is the rank's slices of a volume, in the back end's memory. The input is overwritten. */
typedef struct rf_preconditioner_volumes {
    float *input, *scales, *output;
} rf_preconditioner_volumes;

void rf_preconditioner_apply(const rf_preconditioner *preconditioner, const rf_distributed_operator *op,
                             const int64_t shape[3], rf_preconditioner_volumes volumes);
