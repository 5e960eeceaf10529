/* Volumes in HDF5 and NIfTI files. */
#pragma once

#include "io/stack.h"
#include "rayfit/geometry.h"

typedef struct rf_volume_file {
    const char *path;
    const char *placed_by; /* which of the file's fields gave the affine */
    rf_grid grid;
    rf_stack voxels;
    struct rf_nifti *nifti; /* NULL for HDF5 */
} rf_volume_file;

/* Reads and checks all but the voxels. */
rf_status rf_volume_open(rf_scope *scope, const char *path, rf_volume_file *volume);
rf_status rf_volume_read(rf_scope *scope, rf_volume_file *volume);

/* Whether the name is one of NIfTI's. */
bool rf_nifti_is(const char *path);
rf_status rf_nifti_open(rf_scope *scope, rf_volume_file *volume);
rf_status rf_nifti_read(rf_scope *scope, rf_volume_file *volume);
