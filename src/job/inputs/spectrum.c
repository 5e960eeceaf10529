#include "job/inputs/spectrum.h"

#include "io/tables/text_table.h"
#include "model/image_model.h"
#include "model/spectrum.h"
#include "model/tube.h"

#include <inttypes.h>

enum { MOST_FILE_BYTES = 1 << 20, MOST_FILTERS = 64 };

/* An energy with less than this share of the photons shows only behind an optical depth of 69. */
static const double NEGLIGIBLE_SHARE = 1e-30;

rf_status rf_compound_input_read(rf_job *job, rf_compound_keys keys, int index, rf_compound *compound) {
    rf_job item = rf_job_item(job, keys.list, index);
    const char *name = rf_job_text(&item, keys.name);
    rf_error cause;
    if (rf_compound_find(name, compound, &cause) != RF_OK)
        return RF_JOB_REFUSE(job, "%s[%d]: %s", rf_keys[keys.list].path, index, cause.message);
    if (!rf_job_has(&item, keys.density) && compound->density <= 0)
        return RF_JOB_REFUSE(job, "%s[%d]: the tables hold no density for \"%s\"; add \"density\", in g/cm^3",
                             rf_keys[keys.list].path, index, name);
    RF_TRY(rf_job_fill_number(&item, keys.density, compound->density));
    compound->density = rf_job_number(&item, keys.density);
    return RF_OK;
}

/* `source` is for the message. */
static rf_status allocate(rf_job *job, const char *source, int64_t count, rf_spectrum_input *spectrum) {
    if (count > RF_MAX_ENERGIES)
        return RF_JOB_REFUSE(job, "%s has %" PRId64 " energies, but may have at most %d; use wider bins",
                             source, count, RF_MAX_ENERGIES);
    spectrum->count = (int)count;
    RF_NEED(spectrum->kev = rf_scope_alloc(job->scope, 2 * count, sizeof(double), "the spectrum"));
    spectrum->photons = spectrum->kev + count;
    return RF_OK;
}

static bool is_in_tables(double kev) {
    return kev >= RF_LOWEST_KEV && kev <= RF_HIGHEST_KEV;
}

static rf_status read_list(rf_job *job, rf_spectrum_input *spectrum) {
    const int64_t count = rf_job_length(job, RF_KEY_ENERGIES);
    RF_TRY(allocate(job, "\"physics.energies_kev\"", count, spectrum));
    if (!rf_job_has(job, RF_KEY_WEIGHTS) && count > 1)
        return RF_JOB_REFUSE(job, "the key \"physics.weights\" is missing; give the photons at each energy");
    if (rf_job_has(job, RF_KEY_WEIGHTS) && rf_job_length(job, RF_KEY_WEIGHTS) != count)
        return RF_JOB_REFUSE(job,
                             "\"physics.weights\" has %" PRId64 " numbers, but must have one for each of the "
                             "%" PRId64 " in \"physics.energies_kev\"",
                             rf_job_length(job, RF_KEY_WEIGHTS), count);
    rf_job_numbers(job, RF_KEY_ENERGIES, spectrum->kev);
    spectrum->photons[0] = 1;
    rf_job_numbers_if_given(job, RF_KEY_WEIGHTS, spectrum->photons);
    bool has_photons = false;
    for (int i = 0; i < count; i++) {
        if (spectrum->photons[i] > 0 && !is_in_tables(spectrum->kev[i]))
            return RF_JOB_REFUSE(
                job,
                "\"physics.energies_kev\"[%d] is %g, but the tables of attenuation run from %g to %g keV", i,
                spectrum->kev[i], RF_LOWEST_KEV, RF_HIGHEST_KEV);
        has_photons = has_photons || spectrum->photons[i] > 0;
    }
    if (!has_photons)
        return RF_JOB_REFUSE(job, "\"physics.weights\" are all zero, but some energy must have photons");
    return RF_OK;
}

static rf_status read_file(rf_job *job, rf_spectrum_input *spectrum) {
    enum { ENERGY, PHOTONS, COLUMNS };
    static const rf_column columns[COLUMNS] = {
        [ENERGY] = {.names = "energy|energies|e|k", .units = "keV", .wrong_units = "eV|MeV"},
        [PHOTONS] = {.names = "photons|fluence|weight|weights|counts|intensity", .units = "*"}};
    /* SpekPy adds a third column, with the part of the photons that is in characteristic lines. */
    const rf_table_layout layout = {
        .columns = columns, .count = COLUMNS, .max_bytes = MOST_FILE_BYTES, .allows_more_columns = true};
    const char *path = rf_job_file(job, RF_KEY_SPECTRUM_FILE);
    RF_NEED(path);
    rf_text_table table;
    RF_TRY(rf_text_table_read(job->scope, path, &layout, &table));
    RF_TRY(allocate(job, path, table.rows, spectrum));
    bool has_photons = false;
    for (int64_t i = 0; i < table.rows; i++) {
        const double kev = table.values[i * COLUMNS + ENERGY], photons = table.values[i * COLUMNS + PHOTONS];
        if (photons < 0)
            return RF_ROW_REFUSE(&table, i, "the photons are %g, but must not be negative", photons);
        if (photons > 0 && !is_in_tables(kev))
            return RF_ROW_REFUSE(&table, i,
                                 "the energy is %g, but the tables of attenuation run from %g to %g keV", kev,
                                 RF_LOWEST_KEV, RF_HIGHEST_KEV);
        spectrum->kev[i] = kev;
        spectrum->photons[i] = photons;
        has_photons = has_photons || photons > 0;
    }
    if (!has_photons)
        return RF_REFUSE(
            job->scope->error,
            "%s: it has no photons, or they are all zero; a line holds an energy in keV and its photons",
            path);
    rf_sha sha = rf_sha_start(job->scope);
    rf_sha_doubles(&sha, "energies", spectrum->kev, spectrum->count);
    rf_sha_doubles(&sha, "photons", spectrum->photons, spectrum->count);
    return rf_job_pin(job, RF_KEY_PHYSICS_DIGEST, path, &sha);
}

static rf_status model_tube(rf_job *job, rf_spectrum_input *spectrum) {
    if (!rf_job_has(job, RF_KEY_FILTERS) || rf_job_length(job, RF_KEY_FILTERS) == 0)
        return RF_JOB_REFUSE(job,
                             "\"physics.kvp\" needs \"physics.filters\", the tube's own window included; a "
                             "medical tube has about [{\"name\": \"Al\", \"thickness\": 2.5}]");
    RF_TRY(rf_job_fill(job, RF_KEY_ANODE_ANGLE));
    RF_TRY(allocate(job, "the tube", RF_TUBE_ENERGIES, spectrum));
    const rf_tube tube = {.kvp = rf_job_number(job, RF_KEY_KVP),
                          .anode_angle_deg = rf_job_number(job, RF_KEY_ANODE_ANGLE)};
    return rf_tungsten_tube(tube, spectrum->kev, spectrum->photons, job->scope->error);
}

/* Scales the photons to a sum of 1, without the negligible ones. */
static void normalise(rf_spectrum_input *spectrum) {
    double most = 0, sum = 0;
    for (int i = 0; i < spectrum->count; i++)
        most = vd_max(most, spectrum->photons[i]);
    int kept = 0;
    for (int i = 0; i < spectrum->count && most > 0; i++) {
        const double share = spectrum->photons[i] / most;
        if (share < NEGLIGIBLE_SHARE)
            continue;
        spectrum->kev[kept] = spectrum->kev[i];
        spectrum->photons[kept++] = share;
        sum += share;
    }
    spectrum->count = kept;
    for (int i = 0; i < kept; i++)
        spectrum->photons[i] /= sum;
}

static rf_status apply_filters(rf_job *job, rf_spectrum_input *spectrum) {
    const rf_compound_keys keys = {
        .list = RF_KEY_FILTERS, .name = RF_KEY_FILTER_NAME, .density = RF_KEY_FILTER_DENSITY};
    const int64_t count = rf_job_length(job, RF_KEY_FILTERS);
    if (count > MOST_FILTERS)
        return RF_JOB_REFUSE(job, "\"physics.filters\" has %" PRId64 " items, but may have at most %d", count,
                             MOST_FILTERS);
    for (int index = 0; index < count; index++) {
        rf_compound filter;
        RF_TRY(rf_compound_input_read(job, keys, index, &filter));
        const rf_job item = rf_job_item(job, RF_KEY_FILTERS, index);
        const double thickness = rf_job_number(&item, RF_KEY_FILTER_THICKNESS);
        for (int i = 0; i < spectrum->count; i++)
            spectrum->photons[i] *=
                rf_transmission(thickness * rf_linear_attenuation(&filter, spectrum->kev[i]));
        normalise(spectrum);
        if (spectrum->count == 0)
            return RF_JOB_REFUSE(job, "physics.filters[%d] stops the whole beam; its thickness, %g, is in mm",
                                 index, thickness);
    }
    return RF_OK;
}

rf_status rf_spectrum_input_read(rf_job *job, rf_spectrum_input *spectrum) {
    *spectrum = (rf_spectrum_input){.count = 0};
    RF_TRY(rf_job_refuse_pair(job, RF_KEY_ENERGIES, RF_KEY_SPECTRUM_FILE));
    RF_TRY(rf_job_refuse_pair(job, RF_KEY_ENERGIES, RF_KEY_KVP));
    RF_TRY(rf_job_refuse_pair(job, RF_KEY_SPECTRUM_FILE, RF_KEY_KVP));
    RF_TRY(rf_job_refuse_without(job, RF_KEY_WEIGHTS, RF_KEY_ENERGIES));
    RF_TRY(rf_job_refuse_without(job, RF_KEY_ANODE_ANGLE, RF_KEY_KVP));
    RF_TRY(rf_job_refuse_without(job, RF_KEY_PHYSICS_DIGEST, RF_KEY_SPECTRUM_FILE));
    if (rf_job_has(job, RF_KEY_ENERGIES))
        RF_TRY(read_list(job, spectrum));
    else if (rf_job_has(job, RF_KEY_SPECTRUM_FILE))
        RF_TRY(read_file(job, spectrum));
    else if (rf_job_has(job, RF_KEY_KVP))
        RF_TRY(model_tube(job, spectrum));
    else
        return RF_OK;
    normalise(spectrum);
    return rf_job_has(job, RF_KEY_FILTERS) ? apply_filters(job, spectrum) : RF_OK;
}
