/* A job's section "physics": from its keys to the tables of ops/physics.h. */
#pragma once

#include "job/inputs/spectrum.h"
#include "ops/physics.h"

/* About the effective energy of a clinical CT. */
#define RF_DEFAULT_REFERENCE_KEV 60.0

typedef struct rf_physics_input {
    bool is_plain; /* the images are the volume's line integrals, or independent counts of them */
    rf_spectrum_input beam;
    rf_physics physics; /* the scope owns its table */
} rf_physics_input;

/* Call it once "volume.units" is settled, and before "volume.water" has its default: with a spectrum, it
   gives that key water's attenuation at the reference energy. */
rf_status rf_physics_input_read(rf_job *job, const rf_geometry *geometry, rf_physics_input *input);

/* That default, for a volume that is read on its own. */
rf_status rf_settle_water(rf_job *job, double reference_kev);

/* The memory that reading has taken, at most. */
int64_t rf_physics_input_bytes(const rf_physics_input *input);

/* Lines for `check`. */
void rf_describe_physics(const rf_job *job, const rf_physics_input *input, rf_text *text);
