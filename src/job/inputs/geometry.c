#include "job/inputs/geometry.h"

#include "io/readers/observation_file.h"
#include "numeric/trig.h"

#include "geometry/view.h"
#include "job/inputs/circular_scan.h"

static rf_status transpose_scan(rf_job *job, rf_observation_file *scan) {
    if (scan->curved_detector)
        return RF_JOB_REFUSE(job,
                             "\"observations.transpose\" is on, but %s has a curved detector, whose columns "
                             "cannot become rows; remove that key",
                             scan->path);
    for (int i = 0; i < RF_OBSERVATION_STACKS; i++)
        if (rf_stack_given(&scan->stacks[i]))
            rf_stack_transpose(&scan->stacks[i]);
    const rf_geometry stored = {.vectors = scan->vectors};
    for (int64_t i = 0; i < scan->vector_count; i++) {
        rf_view view = rf_view_at(&stored, i);
        const v3 along_rows = view.u;
        view.u = view.v;
        view.v = along_rows;
        rf_view_store(&view, scan->vectors, i);
    }
    return RF_OK;
}

static rf_status shape_images(rf_job *job, rf_observation_file *scan) {
    if (scan->scanner.missing_images)
        return RF_REFUSE(job->scope->error, "%s: its images are missing; restore %s", scan->path,
                         scan->scanner.missing_images);
    const bool transposed = rf_job_is_on(job, RF_KEY_TRANSPOSE);
    int64_t angles = 0;
    if (scan->stacks[RF_DATA].shape[0] == 1 && !transposed)
        RF_TRY(rf_circular_scan_count_angles(job, scan, &angles));
    RF_TRY(rf_observation_file_settle_sinogram(job->scope, scan, angles));
    return transposed ? transpose_scan(job, scan) : RF_OK;
}

rf_status rf_geometry_input_open(rf_job *job, rf_observation_file *scan, rf_views *views) {
    if (scan)
        RF_TRY(shape_images(job, scan));
    rf_observation_file file = scan ? *scan : (rf_observation_file){.kind = -1, .beam = -1};
    const char *path = NULL;
    if (rf_job_has(job, RF_KEY_GEOMETRY_FILE)) {
        RF_NEED(path = rf_job_file(job, RF_KEY_GEOMETRY_FILE));
        RF_TRY(rf_observation_file_open(job->scope, path, NULL, &file));
    }
    RF_TRY(rf_views_resolve(job, &file, scan ? scan->stacks[RF_DATA].shape : NULL, views));

    /* Numbers in the job itself are stored with it, and those in the observations' file are in its digest. */
    if (!path && !views->listed_count)
        return rf_job_refuse_without(job, RF_KEY_GEOMETRY_DIGEST, RF_KEY_GEOMETRY_FILE);
    rf_sha sha = rf_sha_start(job->scope);
    if (path)
        rf_observation_file_digest(&sha, &file);
    if (views->listed_count)
        rf_sha_doubles(&sha, "listed", views->listed, views->listed_count);
    return rf_job_pin(job, RF_KEY_GEOMETRY_DIGEST, path ? path : "the geometry's text", &sha);
}

int64_t rf_geometry_input_bytes(const rf_observation_file *scan, const rf_views *views) {
    int64_t count = views->geometry.views;
    if (scan)
        count += scan->stacks[RF_DATA].stored_shape[0] + scan->vector_count;
    return count * (int64_t)sizeof(double[RF_VIEW_NUMBERS]);
}

void rf_geometry_input_sigmas(const rf_job *job, double sigmas[6]) {
    rf_job_numbers_if_given(job, RF_KEY_GEOMETRY_SIGMA_TRANSLATION, sigmas);
    rf_job_numbers_if_given(job, RF_KEY_GEOMETRY_SIGMA_ROTATION, sigmas + 3);
    for (int i = 3; i < 6; i++)
        sigmas[i] *= RF_PI / 180;
}
