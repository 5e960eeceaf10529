/* A result's volume as NIfTI or as a TIFF stack, and its pose as an ITK transform, for viewers that do not
   read HDF5. */
#pragma once

#include "io/contents/volume.h"
#include "job/job_file.h"
#include "job/result.h"

/* How a volume's values are stored. An integer stands for low + level step. */
typedef struct rf_export_levels {
    int bits; /* 32 for the floats themselves */
    double low, step;
} rf_export_levels;

/* Of a job whose keys have been checked. */
rf_export_levels rf_export_levels_of(const rf_job *job);

typedef struct rf_volume_exporter {
    rf_scope *scope;
    const rf_entry *volume;
    const double *affine;
    rf_export_levels levels;
    void *slice;
    int64_t slice_bytes; /* as it is stored */
} rf_volume_exporter;

rf_status rf_volume_exporter_start(const rf_result *result, rf_export_levels levels,
                                   rf_volume_exporter *exporter);
/* Puts a slice in `slice`, as it is stored. */
rf_status rf_volume_exporter_fetch(const rf_volume_exporter *exporter, int64_t z);

/* These refuse a name whose ending is none of the formats', and keys that do not go together. */
rf_status rf_export_check_volume_keys(rf_job *job);
rf_status rf_export_check_transform_name(rf_scope *scope, const char *path);

/* These write and sync the file. The caller commits it. */
rf_status rf_export_volume(const rf_result *result, rf_export_levels levels, rf_output *output);
rf_status rf_export_tiff(const rf_volume_exporter *exporter, rf_range slices, rf_output *output);
rf_status rf_export_transform(rf_scope *scope, const double pose[16], const rf_volume_file *volume,
                              rf_output *output);

bool rf_export_is_tiff(const char *path);

/* What the formats hold beside the values. */

/* The header, and four zeros that say that it has no extension. */
typedef struct rf_nifti_start {
    char bytes[352];
} rf_nifti_start;
rf_nifti_start rf_export_nifti_start(const rf_volume_exporter *exporter);
/* NULL when out of memory. */
const char *rf_export_tiff_description(const rf_volume_exporter *exporter, int64_t slices);
/* `lps` says that the volume was in DICOM's axes. `placement` is NULL, or leads from the object to where ITK
   puts the volume, as 3 x 4. A last line then lists it, after RF_TRANSFORM_PLACEMENT. */
rf_error rf_export_transform_text(const double pose[16], bool lps, const double *placement);
extern const char RF_TRANSFORM_PLACEMENT[];
