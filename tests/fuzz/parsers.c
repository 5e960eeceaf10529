/* libFuzzer targets for the parsers that are rayfit's own. FUZZ_TARGET names the one to build, which may be
   that of any reader of images. */
#include "io/formats/angle_file.h"
#include "io/formats/bead_file.h"
#include "io/formats/camera_file.h"
#include "io/readers/cloud_file.h"
#include "io/readers/graph_file.h"
#include "io/readers/identify.h"
#include "io/readers/mesh_file.h"
#include "io/readers/table.h"
#include "job/inputs/motion_file.h"
#include "job/job_file.h"
#include "rayfit/bodies.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size); /* NOLINT(readability-identifier-naming) */

/* The input's name has no suffix, so its reader is called directly. */
static rf_status read_frames(rf_scope *scope, const rf_reader *reader, const char *path) {
    const rf_files files = {.name = path, .paths = &path, .count = 1};
    rf_stack stack = {.set.name = path, .read_frame = reader->read_frame};
    RF_TRY(reader->open(scope, &files, &stack));
    return rf_stack_read(scope, &stack);
}

/* Runs every format's probe, and then Nikon's or Bruker's reader. The input serves as the description and as
   the file of angles beside it. */
static rf_status read_scanner(rf_scope *scope, const char *input) {
    const rf_reader *reader = rf_reader_of(input, RF_CONTENT_ANY, RF_MATCH_SIGNATURE);
    if (!reader || reader->contents != RF_CONTENT_OBSERVATIONS)
        return RF_OK;
    char folder[] = P_tmpdir "/rayfit-fuzz-XXXXXX";
    const char *path = mkdtemp(folder) ? rf_scope_format(scope, "%s/_ctdata.txt", folder) : NULL;
    if (!path || symlink(input, path))
        abort();
    const rf_files files = {.name = path, .paths = &path, .count = 1};
    const rf_status status =
        reader->open_observations(scope, &files, NULL, &(rf_observation_file){.path = path});
    if (unlink(path) || rmdir(folder))
        abort();
    return status;
}

/* Projects it too, which mends it. */
static rf_status read_mesh(rf_scope *scope, const char *path) {
    rf_mesh_file *file;
    RF_TRY(rf_mesh_file_read(scope, path, &file));
    const rf_body body = {.size = sizeof body,
                          .vertices = rf_mesh_file_vertices(file),
                          .triangles = rf_mesh_file_triangles(file),
                          .attenuation = 1};
    const double view[] = {0, -9, 0, 0, 9, 0, 1, 0, 0, 0, 0, 1};
    const rf_geometry geometry = {.beam = RF_CONE, .views = 1, .rows = 4, .columns = 4, .vectors = view};
    float pixels[16];
    const rf_array image = rf_array_dense(pixels, RF_F32, 3, (const int64_t[]){1, 4, 4});
    rf_context *context;
    RF_TRY(rf_context_create("scalar", 1, &context, scope->error));
    const rf_status status = rf_project_bodies(context, &body, 1, &geometry, &image, scope->error);
    rf_context_destroy(context);
    return status;
}

static rf_status parse(rf_scope *scope, const char *path) {
    if (!strcmp(FUZZ_TARGET, "job")) {
        rf_job job;
        const char *text;
        RF_TRY(rf_job_read(scope, path, &job));
        return rf_job_print(&job, &text);
    }
    for (const rf_reader *const *row = rf_readers; *row; row++)
        if ((*row)->open && !strcmp(FUZZ_TARGET, (*row)->name))
            return read_frames(scope, *row, path);
    if (!strcmp(FUZZ_TARGET, "scanner"))
        return read_scanner(scope, path);
    if (!strcmp(FUZZ_TARGET, "graph"))
        return rf_graph_file_read(scope, path, &(rf_graph_file){0});
    if (!strcmp(FUZZ_TARGET, "beads"))
        return rf_bead_file_read(scope, path, &(rf_bead_file){0});
    if (!strcmp(FUZZ_TARGET, "cloud"))
        return rf_cloud_file_read(scope, path, &(rf_cloud_file *){0});
    if (!strcmp(FUZZ_TARGET, "mesh"))
        return read_mesh(scope, path);
    if (!strcmp(FUZZ_TARGET, "motion"))
        return rf_samples_read(scope, path, RF_IMU_SAMPLES, &(rf_array){0});
    if (!strcmp(FUZZ_TARGET, "angles"))
        return rf_angle_file_read(scope, path, 2, 8, &(double *){0}, &(int64_t){0});
    return rf_camera_file_read(scope, path, &(rf_camera){0});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *file = fdopen(memfd_create("input", 0), "w+");
    if (!file || fwrite(data, 1, size, file) != size || fseek(file, 0, SEEK_SET))
        abort();
    rf_scope scope;
    rf_error error = {0};
    rf_status status = rf_scope_enter(&scope, NULL, &error);
    const char *path = status == RF_OK ? rf_scope_format(&scope, "/proc/self/fd/%d", fileno(file)) : NULL;
    status = rf_scope_leave(&scope, path ? parse(&scope, path) : RF_NO_MEMORY, NULL);
    /* An input is taken, or refused with a reason. */
    if (fclose(file) || (status != RF_OK && (status == RF_NO_MEMORY || !error.message[0])))
        abort();
    return 0;
}
