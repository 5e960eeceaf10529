/* The public calls that need xraylib's tables: a material's attenuation, and a tube's spectrum. */
#include "base/fpmode.h"
#include "io/compounds.h"
#include "rayfit/stages.h"

#include <assert.h>
#include <float.h>

static_assert(RF_TUBE_SPECTRUM_LENGTH == RF_TUBE_ENERGIES, "the public length is the model's");

static rf_status find_attenuation(const char *material, double density, const double *kev, int64_t count,
                                  double *attenuation, rf_error *error) {
    if (!material || count < 0 || (count > 0 && (!kev || !attenuation)))
        return RF_REFUSE(error, "the material or an array is a null pointer, or the count is negative");
    if (!(density >= 0 && density <= DBL_MAX))
        return RF_REFUSE(error, "the density is %g, but must be finite and not negative", density);
    rf_compound compound;
    RF_TRY(rf_compound_find(material, &compound, error));
    if (density > 0)
        compound.density = density;
    if (compound.density <= 0)
        return RF_REFUSE(error, "the tables hold no density for \"%s\"; give one, in g/cm^3", material);
    for (int64_t i = 0; i < count; i++) {
        if (!(kev[i] >= RF_LOWEST_KEV && kev[i] <= RF_HIGHEST_KEV))
            return RF_REFUSE(error, "an energy is %g, but the tables of attenuation run from %g to %g keV",
                             kev[i], RF_LOWEST_KEV, RF_HIGHEST_KEV);
        attenuation[i] = rf_linear_attenuation(&compound, kev[i]);
    }
    return RF_OK;
}

rf_status rf_attenuation(const char *material, double density, const double *kev, int64_t count,
                         double *attenuation, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    const rf_status status = find_attenuation(material, density, kev, count, attenuation, error);
    rf_fp_leave(&mode);
    return status;
}

static rf_status find_spectrum(rf_tube tube, double *kev, double *photons, rf_error *error) {
    if (!kev || !photons)
        return RF_REFUSE(error, "an array is a null pointer");
    if (!(tube.kvp >= RF_LOWEST_KVP && tube.kvp <= RF_HIGHEST_KVP))
        return RF_REFUSE(error, "the voltage is %g, but must be from %d to %d kV", tube.kvp, RF_LOWEST_KVP,
                         RF_HIGHEST_KVP);
    if (!(tube.anode_angle_deg >= RF_LOWEST_ANODE_ANGLE && tube.anode_angle_deg <= RF_HIGHEST_ANODE_ANGLE))
        return RF_REFUSE(error, "the anode's angle is %g, but must be from %d to %d degrees",
                         tube.anode_angle_deg, RF_LOWEST_ANODE_ANGLE, RF_HIGHEST_ANODE_ANGLE);
    RF_TRY(rf_tungsten_tube(tube, kev, photons, error));
    double sum = 0;
    for (int i = 0; i < RF_TUBE_ENERGIES; i++)
        sum += photons[i];
    for (int i = 0; i < RF_TUBE_ENERGIES; i++)
        photons[i] /= sum;
    return RF_OK;
}

rf_status rf_tube_spectrum(double kvp, double anode_angle_deg, double kev[RF_TUBE_SPECTRUM_LENGTH],
                           double photons[RF_TUBE_SPECTRUM_LENGTH], rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    const rf_status status =
        find_spectrum((rf_tube){.kvp = kvp, .anode_angle_deg = anode_angle_deg}, kev, photons, error);
    rf_fp_leave(&mode);
    return status;
}
