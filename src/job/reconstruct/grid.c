/* Reads the keys "volume.spacing", "volume.size" and "volume.centre" of a reconstruction, or chooses them. */
#include "job/reconstruct/grid.h"

#include "geometry/field_of_view.h"
#include "io/json.h"

/* Significant digits of a default length, so that 1.5 x 800 / 1200 is exactly 1. */
enum { DIGITS = 12 };
/* A grid of a stated size stays on the origin if rf_scanned_overlap is at least this. */
static const double MIN_OVERLAP_AT_ORIGIN = 0.8;

/* Replaces the default in `values` by the job's own. If the job has none, a final default becomes the job's.
 */
static rf_status resolve_key(rf_job *job, rf_key key, bool is_final, double values[3]) {
    if (rf_job_has(job, key))
        rf_job_numbers(job, key, values);
    else if (is_final)
        return rf_job_set_numbers(job, key, values, 3);
    return RF_OK;
}

rf_status rf_grid_choose(rf_job *job, const rf_geometry *geometry, const rf_survey *survey, rf_grid *grid,
                         double centre[3]) {
    const bool is_final = survey != NULL;
    const rf_field_of_view field = rf_scanned_field(geometry, survey && survey->wide);
    double size[3], spacing[3];
    for (int i = 0; i < 3; i++) {
        spacing[i] = rf_rounded(field.pixel[i], DIGITS);
        centre[i] = rf_rounded(field.centre[i], DIGITS);
    }
    RF_TRY(resolve_key(job, RF_KEY_SPACING, is_final, spacing));
    for (int i = 0; i < 3; i++)
        size[i] = vd_clamp(floor(field.size[i] / spacing[i] + 0.5), 1, INT32_MAX);
    const bool size_is_stated = rf_job_has(job, RF_KEY_SIZE);
    RF_TRY(resolve_key(job, RF_KEY_SIZE, is_final, size));
    rf_grid_centred((const int64_t[]){(int64_t)size[2], (int64_t)size[1], (int64_t)size[0]}, spacing, grid);

    const bool field_is_off_origin = v3_norm(v3_set(centre)) > 0;
    if (size_is_stated && rf_scanned_overlap(grid, geometry) >= MIN_OVERLAP_AT_ORIGIN)
        memset(centre, 0, sizeof(double[3]));
    if (rf_job_has(job, RF_KEY_CENTRE) || field_is_off_origin)
        RF_TRY(resolve_key(job, RF_KEY_CENTRE, is_final, centre));
    for (int i = 0; i < 3; i++)
        grid->affine[4 * i + 3] += centre[i];

    rf_status status = rf_grid_check(grid, job->scope->error);
    if (status == RF_OK)
        status = rf_grid_check_scanned(grid, geometry, job->scope->error);
    return rf_scope_prefix_error(job->scope, status, job->path);
}
