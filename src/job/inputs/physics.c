#include "job/inputs/physics.h"

#include "geometry/view.h"
#include "job/inputs/volume.h"

#include <inttypes.h>

/* Relative. A voxel's value cannot tell two materials apart if they are closer than the tables are accurate.
 */
static const double LEAST_CONTRAST = 1e-3;
/* Relative. One kernel serves all views if their pixels differ by less, and a stated attenuation of water is
   odd if it differs by more. */
static const double SMALL_DIFFERENCE = 0.01;

static bool differ(double a, double b) {
    return fabs(a - b) > SMALL_DIFFERENCE * b;
}

/* Materials. */

static rf_status settle_reference_energy(rf_job *job, const rf_spectrum_input *beam) {
    if (rf_volume_is_in_hounsfield_units(job) || rf_job_has(job, RF_KEY_PHANTOM) ||
        rf_job_has(job, RF_KEY_BODIES))
        return rf_job_fill_number(job, RF_KEY_REFERENCE_ENERGY, RF_DEFAULT_REFERENCE_KEV);
    if (beam->count == 1)
        return rf_job_fill_number(job, RF_KEY_REFERENCE_ENERGY, beam->kev[0]);
    if (rf_job_has(job, RF_KEY_REFERENCE_ENERGY))
        return RF_OK;
    return RF_JOB_REFUSE(
        job, "the key \"physics.reference_kev\" is missing; give the energy at which the volume's "
             "values are its attenuation per mm");
}

rf_status rf_settle_water(rf_job *job, double reference_kev) {
    rf_compound water;
    RF_TRY(rf_compound_find("Water, Liquid", &water, job->scope->error));
    const double attenuation = rf_linear_attenuation(&water, reference_kev);
    RF_TRY(rf_job_fill_number(job, RF_KEY_WATER, attenuation));
    if (differ(rf_job_number(job, RF_KEY_WATER), attenuation))
        rf_scope_note(job->scope,
                      "%s: \"volume.water\" is %g, but water has %.4g per mm at %g keV, so 0 HU is not plain "
                      "water; remove that key, or set \"physics.reference_kev\"",
                      job->path, rf_job_number(job, RF_KEY_WATER), attenuation, reference_kev);
    return RF_OK;
}

/* Sorts the compounds as their attenuations are sorted. */
static rf_status read_materials(rf_job *job, double reference_kev, rf_compound *compounds,
                                rf_materials *materials) {
    const rf_compound_keys keys = {
        .list = RF_KEY_MATERIALS, .name = RF_KEY_MATERIAL_NAME, .density = RF_KEY_MATERIAL_DENSITY};
    RF_TRY(rf_job_fill(job, RF_KEY_MATERIALS));
    const int64_t count = rf_job_length(job, RF_KEY_MATERIALS);
    if (count < 1 || count > RF_MAX_MATERIALS)
        return RF_JOB_REFUSE(job, "\"physics.materials\" has %" PRId64 " items, but must have from 1 to %d",
                             count, RF_MAX_MATERIALS);
    *materials = (rf_materials){.count = (int)count};
    double *sorted = materials->attenuation;
    for (int index = 0; index < count; index++) {
        rf_compound compound;
        RF_TRY(rf_compound_input_read(job, keys, index, &compound));
        const double attenuation = rf_linear_attenuation(&compound, reference_kev);
        for (int i = 0; i < index; i++)
            if (fabs(sorted[i] - attenuation) < LEAST_CONTRAST * attenuation)
                return RF_JOB_REFUSE(
                    job,
                    "physics.materials[%d] and an earlier one both have %.4g per mm at %g keV, so "
                    "a voxel's value cannot tell them apart; keep one",
                    index, attenuation, reference_kev);
        int place = index;
        for (; place > 0 && sorted[place - 1] > attenuation; place--) {
            sorted[place] = sorted[place - 1];
            compounds[place] = compounds[place - 1];
        }
        sorted[place] = attenuation;
        compounds[place] = compound;
    }
    return RF_OK;
}

static double mean_energy(const rf_spectrum_input *beam) {
    double mean = 0;
    for (int e = 0; e < beam->count; e++)
        mean += beam->photons[e] * beam->kev[e];
    return mean;
}

static rf_status make_spectrum(rf_job *job, const rf_spectrum_input *beam, rf_physics *physics) {
    RF_TRY(settle_reference_energy(job, beam));
    const double reference_kev = rf_job_number(job, RF_KEY_REFERENCE_ENERGY);
    if (rf_volume_is_in_hounsfield_units(job))
        RF_TRY(rf_settle_water(job, reference_kev));
    rf_compound compounds[RF_MAX_MATERIALS] = {0};
    RF_TRY(read_materials(job, reference_kev, compounds, &physics->materials));

    const rf_materials *materials = &physics->materials;
    const int64_t columns = rf_spectrum_columns(materials->count);
    double *table = rf_scope_alloc(job->scope, beam->count * columns, sizeof *table, "the spectrum");
    RF_NEED(table);
    const double mean_kev = mean_energy(beam);
    for (int e = 0; e < beam->count; e++) {
        double *row = table + e * columns;
        row[RF_SPECTRUM_GAIN] = physics->integrating ? beam->kev[e] / mean_kev : 1;
        row[RF_SPECTRUM_SHARE] = beam->photons[e] * row[RF_SPECTRUM_GAIN];
        for (int m = 0; m < materials->count; m++)
            row[RF_SPECTRUM_RATIOS + m] =
                rf_linear_attenuation(&compounds[m], beam->kev[e]) / materials->attenuation[m];
    }
    physics->spectrum = rf_spectrum_of(table, beam->count, materials->count);
    return RF_OK;
}

static rf_status refuse_keys_of_a_spectrum(rf_job *job) {
    const rf_key keys[] = {RF_KEY_FILTERS, RF_KEY_MATERIALS, RF_KEY_REFERENCE_ENERGY};
    for (int i = 0; i < RF_COUNT(keys); i++)
        if (rf_job_has(job, keys[i]))
            return RF_JOB_REFUSE(job,
                                 "\"%s\" has no meaning without a spectrum; give \"physics.energies_kev\", "
                                 "\"spectrum_file\" or \"kvp\", or remove it",
                                 rf_keys[keys[i]].path);
    return RF_OK;
}

/* Blur and scatter. */

/* Takes a key's standard deviation from mm to pixels. */
static rf_status read_spread(rf_job *job, rf_key key, double widest, const rf_geometry *geometry,
                             rf_spread *spread) {
    const bool by_cameras = rf_job_has(job, RF_KEY_MATRICES) || rf_job_has(job, RF_KEY_CAMERAS) ||
                            rf_job_has(job, RF_KEY_INTRINSICS);
    if (by_cameras && rf_geometry_has_perspective(geometry) && !rf_job_has(job, RF_KEY_PIXEL))
        return RF_JOB_REFUSE(
            job, "\"%s\" is in mm, but cameras do not give a pixel's size; add \"geometry.pixel\"",
            rf_keys[key].path);
    const rf_view first = rf_view_at(geometry, 0);
    const double width = v3_norm(first.u), height = v3_norm(first.v);
    for (int64_t i = 1; i < geometry->views; i++) {
        const rf_view view = rf_view_at(geometry, i);
        if (differ(v3_norm(view.u), width) || differ(v3_norm(view.v), height))
            return RF_JOB_REFUSE(
                job,
                "\"%s\" needs pixels of one size, but view 0 has %g x %g mm and view %" PRId64
                " has %g x %g; give each detector a job of its own",
                rf_keys[key].path, width, height, i, v3_norm(view.u), v3_norm(view.v));
    }
    const double sigma = rf_job_number(job, key);
    *spread = (rf_spread){.rows = sigma / height, .columns = sigma / width};
    const double pixels = vd_max(spread->rows, spread->columns);
    if (pixels > widest)
        return RF_JOB_REFUSE(job, "\"%s\" is %g mm, which is %g pixels, but may be at most %g pixels",
                             rf_keys[key].path, sigma, pixels, widest);
    return RF_OK;
}

rf_status rf_physics_input_read(rf_job *job, const rf_geometry *geometry, rf_physics_input *input) {
    *input = (rf_physics_input){.is_plain = true, .physics = rf_plain_physics()};
    if (!rf_job_has(job, RF_KEY_PHYSICS))
        return RF_OK;
    rf_physics *physics = &input->physics;
    RF_TRY(rf_job_fill(job, RF_KEY_PHYSICS_DETECTOR));
    physics->integrating = strcmp(rf_job_text(job, RF_KEY_PHYSICS_DETECTOR), "integrating") == 0;
    RF_TRY(rf_spectrum_input_read(job, &input->beam));
    RF_TRY(input->beam.count ? make_spectrum(job, &input->beam, physics) : refuse_keys_of_a_spectrum(job));

    if (rf_keys[RF_KEY_RAYS].tasks & job->task_bit)
        RF_TRY(rf_job_fill(job, RF_KEY_RAYS));
    physics->rays = (int)rf_job_number_or(job, RF_KEY_RAYS, 1);
    if (rf_job_number_or(job, RF_KEY_BLUR, 0) > 0)
        RF_TRY(read_spread(job, RF_KEY_BLUR, RF_WIDEST_BLUR, geometry, &physics->blur));
    physics->scatter_amplitude = rf_job_number_or(job, RF_KEY_SCATTER_AMPLITUDE, 0);
    if (physics->scatter_amplitude > 0)
        RF_TRY(read_spread(job, RF_KEY_SCATTER_SIGMA, RF_WIDEST_SCATTER, geometry, &physics->scatter));
    input->is_plain = !input->beam.count && !physics->integrating && rf_physics_is_pointwise(physics);
    return RF_OK;
}

int64_t rf_physics_input_bytes(const rf_physics_input *input) {
    enum { BEAM_COLUMNS = 2 };
    const int64_t columns = BEAM_COLUMNS + rf_spectrum_columns(input->physics.materials.count);
    return input->beam.count * columns * (int64_t)sizeof(double);
}

void rf_describe_physics(const rf_job *job, const rf_physics_input *input, rf_text *text) {
    const rf_physics *physics = &input->physics;
    if (input->beam.count)
        rf_text_add(text, "  spectrum      %d energ%s with a mean of %.4g keV, %d material%s, %s detector\n",
                    input->beam.count, input->beam.count == 1 ? "y" : "ies", mean_energy(&input->beam),
                    physics->materials.count, physics->materials.count == 1 ? "" : "s",
                    rf_job_text(job, RF_KEY_PHYSICS_DETECTOR));
    if (rf_physics_has_blur(physics))
        rf_text_add(text, "  blur          a standard deviation of %.3g rows and %.3g columns\n",
                    physics->blur.rows, physics->blur.columns);
    if (rf_physics_has_scatter(physics))
        rf_text_add(text, "  scatter       a standard deviation of %.3g rows and %.3g columns\n",
                    physics->scatter.rows, physics->scatter.columns);
}
