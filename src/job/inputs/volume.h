/* A job's section "volume": from a file, or from the built-in object, to voxels. Opening reads only the grid,
   which is enough to plan memory. */
#pragma once

#include "io/readers/volume_file.h"
#include "io/spill.h"
#include "job/job_file.h"

typedef struct rf_volume_input {
    rf_volume_file file;    /* the built-in object has a grid, but no path */
    double centre[3];       /* of the grid, in mm */
    rf_array voxels;        /* with its type and shape once open, and with values once read into memory */
    rf_spill *spill;        /* NULL unless the voxels are in a scratch file */
    bool units_are_assumed; /* from the format, as the job does not state them */
} rf_volume_input;

/* Opens the file that `file_key` names, or the built-in object. */
rf_status rf_volume_input_open(rf_job *job, rf_key file_key, rf_volume_input *volume);
/* The same for "volume.file", whose values are to become attenuation. The first call settles "volume.units".
   Before the second, a spectrum may give "volume.water" another default. */
rf_status rf_volume_input_open_with_units(rf_job *job, rf_volume_input *volume);
rf_status rf_volume_input_fill_water(rf_job *job);

bool rf_volume_is_in_hounsfield_units(const rf_job *job);
float rf_attenuation_of_hounsfield(double water, double value);

/* The memory that reading takes. Call it before reading. */
int64_t rf_volume_input_bytes(const rf_volume_input *volume, bool spilled);

/* Reads the values as they are stored, and pins their digest. */
rf_status rf_volume_input_read(rf_job *job, rf_volume_input *volume);
/* Also refuses voxels that are not finite, and converts the others to attenuation per mm. */
rf_status rf_volume_input_read_attenuation(rf_job *job, rf_volume_input *volume);

/* Whether the volume is in a file, which the next call reads a slice at a time. */
bool rf_volume_input_can_spill(const rf_volume_input *volume);
/* Reads the attenuation into a scratch file in the folder of the file `beside`. `with_transpose` appends a
   second copy in which every slice is transposed, as rf_scene's store has it. */
rf_status rf_volume_input_spill(rf_job *job, const char *beside, bool with_transpose,
                                rf_volume_input *volume);
