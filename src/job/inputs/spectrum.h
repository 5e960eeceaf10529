/* The beam of a job's section "physics": its photons by energy, from a list, a file or a tube, behind its
   filters. */
#pragma once

#include "io/compounds.h"
#include "job/job_file.h"

/* The scope owns the arrays. Energies with next to no photons are left out. */
typedef struct rf_spectrum_input {
    int count; /* 0 if the job gives no spectrum */
    double *kev;
    double *photons; /* they sum to 1 */
} rf_spectrum_input;

/* Also pins a file's digest. */
rf_status rf_spectrum_input_read(rf_job *job, rf_spectrum_input *spectrum);

/* A list of materials or of filters, and the keys of its items. */
typedef struct rf_compound_keys {
    rf_key list, name, density;
} rf_compound_keys;

/* Reads one item, and stores its density in the job. */
rf_status rf_compound_input_read(rf_job *job, rf_compound_keys keys, int index, rf_compound *compound);
