/* A semi-empirical model of the form of Birch and Marshall, Physics in Medicine and Biology 24, 1979, and of
   Tucker, Barnes and Chakraborty, Medical Physics 18, 1991. Electrons slow down as they go into the anode,
   which absorbs some of the photons on their way out:

     photons(E) = 1 / E  integral over T from E to T0 of  B(E, T) exp(-mu(E) depth(T) path) dT

   T is an electron's energy, T0 that at the surface, and `path` the way out for each unit of depth.

   The constants that are marked as fitted come from least squares against the half-value layers and the K
   lines' shares of SpekPy 2.5, from 24 to 300 kV and 6 to 45 degrees. bench/spectrum.py checks other tubes.
 */
#include "model/tube.h"

#include "numeric/exp_log.h"
#include "numeric/trig.h"

/* Of the midpoint rule. */
enum { STEPS = 16 };

/* No window lets softer photons through. */
static const double LOWEST_KEV = 1;

/* Thomson and Whiddington's law, depth = (T0^2 - T^2) / C. At 25 kV, C is this many keV^2 cm^2/g, and it
   grows as a power of the voltage. */
static const double WHIDDINGTON_AT_25_KV = 0.565e6, WHIDDINGTON_POWER = 0.3;
/* Fitted: path = this / sin(angle) + that. The electrons do not go straight in, and so stay shallower. */
static const double PATH_BY_SINE = 0.4803, PATH_CONSTANT = 0.5662;
/* Fitted: B = polynomial(E / T) exp(E (this sin(angle) + that)), with these two per keV. */
static const double SHAPE[] = {1, -2.7709, 3.6873, -1.2962};
static const double TILT_BY_SINE = -0.005649, TILT_CONSTANT = -0.002274;
/* A shell's lines grow as this power of T0 / edge - 1. */
static const double OVERVOLTAGE_POWER = 1.65;

typedef struct shell {
    double edge_kev;
    double yield; /* fitted */
} shell;

static const shell K_SHELL = {.edge_kev = 69.5, .yield = 3.2655};
static const shell L_SHELL = {.edge_kev = 10.2, .yield = 1.3298};

static const struct line {
    double kev, share; /* of its shell's photons */
    const shell *shell;
} LINES[RF_TUBE_LINES] = {
    {.kev = 57.98, .share = 0.291, .shell = &K_SHELL}, {.kev = 59.32, .share = 0.5, .shell = &K_SHELL},
    {.kev = 67.2, .share = 0.162, .shell = &K_SHELL},  {.kev = 69.1, .share = 0.047, .shell = &K_SHELL},
    {.kev = 8.39, .share = 0.5, .shell = &L_SHELL},    {.kev = 9.67, .share = 0.3, .shell = &L_SHELL},
    {.kev = 9.96, .share = 0.12, .shell = &L_SHELL},   {.kev = 11.29, .share = 0.08, .shell = &L_SHELL}};

static double power(double base, double exponent) {
    return rf_exp(exponent * rf_log(base));
}

static double bin_width(rf_tube tube) {
    return (tube.kvp - LOWEST_KEV) / RF_TUBE_BINS;
}

static double anode_sine(rf_tube tube) {
    return rf_sincos_degrees(tube.anode_angle_deg).sin;
}

/* The tungsten, in g/cm^2, that a photon crosses from where the electrons have slowed to this energy. */
static double way_out(rf_tube tube, double electron_kev) {
    const double whiddington = WHIDDINGTON_AT_25_KV * power(tube.kvp / 25, WHIDDINGTON_POWER);
    const double depth = (tube.kvp * tube.kvp - electron_kev * electron_kev) / whiddington;
    return depth * (PATH_BY_SINE / anode_sine(tube) + PATH_CONSTANT);
}

/* Photons per keV. */
static double bremsstrahlung(rf_tube tube, double kev, double tungsten) {
    const double step = (tube.kvp - kev) / STEPS;
    double integral = 0;
    for (int i = 0; i < STEPS; i++) {
        const double electron_kev = kev + (i + 0.5) * step;
        const double shape = RF_POLYNOMIAL(kev / electron_kev, SHAPE);
        integral += shape * rf_exp(-tungsten * way_out(tube, electron_kev)) * step;
    }
    return integral * rf_exp(kev * (TILT_BY_SINE * anode_sine(tube) + TILT_CONSTANT)) / kev;
}

/* The line's source falls as a parabola, to 0 at the depth where the electrons reach its edge. */
static double line_photons(rf_tube tube, const struct line *line, double tungsten) {
    const double edge_kev = line->shell->edge_kev;
    if (tube.kvp <= edge_kev)
        return 0;
    double escaping = 0;
    for (int i = 0; i < STEPS; i++) {
        const double x = (i + 0.5) / STEPS;
        escaping += 1.5 * (1 - x * x) * rf_exp(-tungsten * x * way_out(tube, edge_kev)) / STEPS;
    }
    return line->shell->yield * line->share * power(tube.kvp / edge_kev - 1, OVERVOLTAGE_POWER) * escaping;
}

void rf_tube_energies(rf_tube tube, double energies[RF_TUBE_ENERGIES]) {
    for (int i = 0; i < RF_TUBE_BINS; i++)
        energies[i] = LOWEST_KEV + (i + 0.5) * bin_width(tube);
    for (int i = 0; i < RF_TUBE_LINES; i++)
        energies[RF_TUBE_BINS + i] = LINES[i].kev;
}

void rf_tube_photons(rf_tube tube, const double tungsten[RF_TUBE_ENERGIES],
                     double photons[RF_TUBE_ENERGIES]) {
    double energies[RF_TUBE_ENERGIES];
    rf_tube_energies(tube, energies);
    for (int i = 0; i < RF_TUBE_BINS; i++)
        photons[i] = bremsstrahlung(tube, energies[i], tungsten[i]) * bin_width(tube);
    for (int i = 0; i < RF_TUBE_LINES; i++)
        photons[RF_TUBE_BINS + i] = line_photons(tube, &LINES[i], tungsten[RF_TUBE_BINS + i]);
}
