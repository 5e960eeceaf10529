#include "job/inputs/open_beam.h"

#include "numeric/quantile.h"

#include <math.h>

/* Of the sampled pixels, this fraction is darker than the estimate. The rest may be zingers and hot pixels.
 */
static const double DARKER_FRACTION = 0.98;
/* A prime, so that the samples do not line up with the columns. */
enum { SAMPLES = 8191 };

rf_status rf_estimate_photons(rf_job *job, const rf_observation_file *file, const rf_store *stored) {
    const rf_stack *images = &file->stacks[RF_DATA];
    const float *dark = file->stacks[RF_DARKS].values;
    const int64_t total = rf_stack_count(images), count = rf_min(total, SAMPLES);
    double *samples = rf_scope_alloc(job->scope, count, sizeof *samples, "the open beam's level");
    RF_NEED(samples);
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = i * total / count;
        float buffer;
        samples[i] = stored ? *rf_store_read(stored, index, 1, &buffer) : images->values[index];
        if (dark)
            samples[i] -= dark[index % (images->shape[1] * images->shape[2])];
    }
    const double bin = (double)rf_max(images->bin, 1);
    const double photons = rf_quantile(samples, count, DARKER_FRACTION) / (bin * bin);
    if (!(photons > 0) || !isfinite(photons))
        return RF_REFUSE(job->scope->error, "%s has no flats, and its images show no beam", file->path);
    rf_scope_note(job->scope, "%s has no flats, so the open beam is taken from its brightest parts: %.6g",
                  file->path, photons);
    return rf_job_set_number(job, RF_KEY_PHOTONS, photons);
}
