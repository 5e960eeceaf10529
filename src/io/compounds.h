/* Chemical compounds, and their attenuation of X-rays from the tables of xraylib. */
#pragma once

#include "base/error.h"
#include "model/tube.h"

/* The range of the tables. */
#define RF_LOWEST_KEV 1.0
#define RF_HIGHEST_KEV 800.0
enum { RF_LAST_ELEMENT = 98 };

typedef struct rf_compound {
    double mass_fraction[RF_LAST_ELEMENT + 1]; /* by atomic number */
    double density;                            /* in g/cm^3; 0 unless it is an element or a NIST compound */
} rf_compound;

/* By a formula such as "Ca5(PO4)3OH", or by NIST's name in any case. */
rf_status rf_compound_find(const char *name, rf_compound *compound, rf_error *error);

/* In cm^2/g, with coherent scattering, at an energy within the tables. */
double rf_mass_attenuation(const rf_compound *compound, double kev);

/* Per mm. */
static inline double rf_linear_attenuation(const rf_compound *compound, double kev) {
    const double cm_per_mm = 0.1;
    return rf_mass_attenuation(compound, kev) * compound->density * cm_per_mm;
}

/* The photons are at some scale. */
rf_status rf_tungsten_tube(rf_tube tube, double kev[RF_TUBE_ENERGIES], double photons[RF_TUBE_ENERGIES],
                           rf_error *error);

/* xraylib interpolates with the C library's exp and log, whose last bits differ between machines. So it is
   asked only at the energies that have this many significant bits, which are at most 0.1% apart, and its
   answers are rounded to that many. tests/c/test_compounds.c shows for every one of them that those last bits
   cannot change the rounded value. */
enum { RF_NODE_ENERGY_BITS = 11, RF_NODE_VALUE_BITS = 18 };
