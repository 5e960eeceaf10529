/* The spectrum of an X-ray tube with a thick tungsten anode, before any filter. */
#pragma once

/* Even bins up to the tube's voltage, and then the characteristic lines. */
enum { RF_TUBE_BINS = 128, RF_TUBE_LINES = 8, RF_TUBE_ENERGIES = RF_TUBE_BINS + RF_TUBE_LINES };

/* Where the model holds, in kV and degrees. */
enum { RF_LOWEST_KVP = 20, RF_HIGHEST_KVP = 300, RF_LOWEST_ANODE_ANGLE = 5, RF_HIGHEST_ANODE_ANGLE = 45 };

typedef struct rf_tube {
    double kvp;
    double anode_angle_deg; /* between the anode's face and the ray */
} rf_tube;

/* In keV. None is below 1. */
void rf_tube_energies(rf_tube tube, double energies[RF_TUBE_ENERGIES]);

/* The photons at those energies, at some scale. `tungsten` is its mass attenuation there, in cm^2/g. */
void rf_tube_photons(rf_tube tube, const double tungsten[RF_TUBE_ENERGIES], double photons[RF_TUBE_ENERGIES]);
