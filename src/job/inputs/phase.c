#include "job/inputs/phase.h"

#include "base/array.h"
#include "geometry/field_of_view.h"
#include "geometry/view.h"
#include "numeric/exp_log.h"

/* The filter's length in pixels. A wider one leaves nothing of any detector's image. */
static const double MAX_LENGTH = 1e4;
/* Keeps the logarithm of a retrieved transmission finite. */
static const double LEAST_TRANSMISSION = 1e-30;

static rf_status read_energy(rf_job *job, const rf_observation_file *file, double *kev) {
    const rf_key others[] = {RF_KEY_SPECTRUM_FILE,   RF_KEY_KVP,     RF_KEY_WEIGHTS,
                             RF_KEY_ANODE_ANGLE,     RF_KEY_FILTERS, RF_KEY_MATERIALS,
                             RF_KEY_REFERENCE_ENERGY};
    for (int i = 0; i < RF_COUNT(others); i++)
        if (rf_job_has(job, others[i]))
            return RF_JOB_REFUSE(job,
                                 "phase retrieval is for one energy and one material, so \"%s\" cannot go "
                                 "with \"physics.delta_beta\"",
                                 rf_keys[others[i]].path);
    if (!rf_job_has(job, RF_KEY_ENERGIES) && file->scanner.energy_kev > 0)
        RF_TRY(rf_job_set_numbers(job, RF_KEY_ENERGIES, &file->scanner.energy_kev, 1));
    if (!rf_job_has(job, RF_KEY_ENERGIES) || rf_job_length(job, RF_KEY_ENERGIES) != 1)
        return RF_JOB_REFUSE(job, "phase retrieval needs one energy in \"physics.energies_kev\"; for a broad "
                                  "spectrum, give its mean");
    rf_job_numbers(job, RF_KEY_ENERGIES, kev);
    return RF_OK;
}

/* A cone's own geometry has the distance. */
static rf_status read_distance(rf_job *job, const rf_observation_file *file, double *distance) {
    const double behind =
        rf_job_number_or(job, RF_KEY_SOURCE_TO_DETECTOR, 0) - rf_job_number_or(job, RF_KEY_SOURCE_TO_AXIS, 0);
    if (behind > 0)
        RF_TRY(rf_job_fill_number(job, RF_KEY_PROPAGATION, behind));
    if (file->scanner.axis_to_detector > 0)
        RF_TRY(rf_job_fill_number(job, RF_KEY_PROPAGATION, file->scanner.axis_to_detector));
    if (!rf_job_has(job, RF_KEY_PROPAGATION))
        return RF_JOB_REFUSE(job,
                             "the key \"physics.propagation\" is missing, and %s does not have it; give the "
                             "distance in mm from the sample to the detector",
                             file->path);
    *distance = rf_job_number(job, RF_KEY_PROPAGATION);
    return RF_OK;
}

rf_status rf_phase_input_read(rf_job *job, const rf_observation_file *file, const rf_geometry *geometry,
                              rf_phase_filter *filter) {
    *filter = (rf_phase_filter){0};
    RF_TRY(rf_job_refuse_without(job, RF_KEY_PROPAGATION, RF_KEY_DELTA_BETA));
    if (!rf_job_has(job, RF_KEY_DELTA_BETA))
        return RF_OK;
    if (rf_job_choice(job, RF_KEY_LOSS) == RF_POISSON)
        return RF_JOB_REFUSE(job,
                             "phase retrieval does not leave whole counts; use \"loss\": \"quasi_poisson\"");
    double kev = 0, distance = 0;
    RF_TRY(read_energy(job, file, &kev));
    RF_TRY(read_distance(job, file, &distance));
    const double width = rf_pixel_width_at_axis(geometry), height = rf_pixel_height_at_axis(geometry);
    const double magnification = v3_norm(rf_view_at(geometry, 0).u) / width;
    const double length =
        rf_paganin_length(kev, distance / magnification, rf_job_number(job, RF_KEY_DELTA_BETA));
    if (length > MAX_LENGTH * vd_min(width, height))
        return RF_JOB_REFUSE(job,
                             "phase retrieval would blur over %g mm, which is more than %g pixels; are "
                             "\"geometry.pixel\" and \"physics.propagation\" in mm?",
                             length, MAX_LENGTH);
    *filter = (rf_phase_filter){.rows = geometry->rows,
                                .columns = geometry->columns,
                                .row_length = length / height,
                                .column_length = length / width};
    return RF_OK;
}

/* Of one frame, or one number for all pixels. */
static double level_at(const rf_array *level, int64_t pixel) {
    if (!rf_array_given(level))
        return 0;
    return level->rank ? ((const float *)level->data)[pixel] : *(const double *)level->data;
}

void rf_retrieve_views(const rf_phase_filter *filter, rf_pool *pool, const rf_observations *views,
                       double *work) {
    const int64_t pixels = filter->rows * filter->columns;
    const bool logarithmic = views->domain == RF_LOG;
    for (int64_t view = 0; view < views->values.shape[0]; view++) {
        float *values = (float *)views->values.data + view * pixels;
        const uint8_t *used = (const uint8_t *)views->mask.data + view * pixels;
        for (int64_t i = 0; i < pixels; i++) {
            if (!used[i])
                work[i] = NAN;
            else
                work[i] = logarithmic
                              ? rf_exp(values[i])
                              : (values[i] - level_at(&views->dark, i)) / level_at(&views->photons, i);
        }
        rf_retrieve_phase(filter, pool, work);
        for (int64_t i = 0; i < pixels; i++) {
            const double transmission = vd_max(work[i], LEAST_TRANSMISSION);
            if (used[i])
                values[i] = (float)(logarithmic ? rf_log(transmission)
                                                : level_at(&views->dark, i) +
                                                      transmission * level_at(&views->photons, i));
        }
    }
}
