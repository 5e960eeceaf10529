/* `rayfit init`: drafts a job for some files, and lists the keys that they leave open. */
#include "io/names.h"
#include "io/output.h"
#include "io/paths.h"
#include "io/readers/identify.h"
#include "io/readers/observation_file.h"
#include "io/readers/volume_file.h"
#include "job/init/attempts.h"
#include "job/init/files.h"
#include "job/keys.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

/* What a job of `project` starts with, for the user to edit. */
static const char EXAMPLE_GEOMETRY[] =
    "{\"beam\": \"cone\", \"rows\": 256, \"columns\": 256, \"pixel\": 2, \"angles_deg\": [0, 90],"
    "\"source_to_axis\": 800, \"source_to_detector\": 1200}";

typedef struct draft {
    rf_scope *scope;
    char folder[PATH_MAX]; /* the job's, resolved */
    /* The job's sections. Each is an empty object until a file or a default goes in. */
    cJSON *volume, *observations, *geometry, *beads, *graph, *points;
    rf_sorted_files files;
    cJSON *missing; /* the keys that the user must add */
    /* The path of each is NULL if there is no such file. */
    rf_volume_file volume_file;
    rf_observation_file observation_file;
} draft;

/* Whether there is something to project, or to find in images. */
static bool has_object(const draft *d) {
    return d->volume_file.path || d->files.mesh_count > 0;
}

static bool is_empty(const cJSON *section) {
    return !section->child;
}

static void add_section(const draft *d, cJSON *job, const char *key, const cJSON *section) {
    if (!is_empty(section))
        rf_json_put(d->scope, job, key, cJSON_Duplicate(section, true));
}

static void report_missing(const draft *d, const char *key, const char *advice) {
    rf_json_put_text(d->scope, d->missing, NULL, key);
    rf_text_add(&d->scope->report.text, "  to add: \"%s\", %s\n", key, advice);
}

/* From the job's folder if the file is within that, and otherwise from the root. */
static const char *path_in_job(const draft *d, const char *path) {
    const size_t length = strlen(d->folder);
    if (strcmp(path, d->folder) == 0)
        return ".";
    return strncmp(path, d->folder, length) == 0 && path[length] == '/' ? path + length + 1 : path;
}

static void put_paths(const draft *d) {
    const struct {
        rf_file_role role;
        cJSON *section;
        const char *key;
    } places[] = {
        {RF_ROLE_VOLUME, d->volume, "file"},        {RF_ROLE_VIEWS, d->observations, "file"},
        {RF_ROLE_FLATS, d->observations, "flats"},  {RF_ROLE_DARKS, d->observations, "darks"},
        {RF_ROLE_CAMERAS, d->geometry, "cameras"},  {RF_ROLE_ANGLES, d->geometry, "angles_file"},
        {RF_ROLE_BEADS, d->beads, "file"},          {RF_ROLE_GRAPH, d->graph, "file"},
        {RF_ROLE_FIRST_CLOUD, d->points, "moving"}, {RF_ROLE_SECOND_CLOUD, d->points, "fixed"},
    };
    for (int i = 0; i < RF_COUNT(places); i++) {
        const char *path = d->files.names[places[i].role];
        if (!path)
            continue;
        rf_json_put_text(d->scope, places[i].section, places[i].key, path_in_job(d, path));
        rf_text_add(&d->scope->report.text, "  %s: %s\n", rf_file_role_names[places[i].role],
                    path_in_job(d, path));
    }
}

/* Flats and darks come first, as in a run, so that a folder that holds them does not give them as images. */
static rf_status open_files(draft *d) {
    const char *const *names = d->files.names;
    if (names[RF_ROLE_CAMERAS] && names[RF_ROLE_ANGLES])
        return RF_REFUSE(d->scope->error, "%s and %s both describe the views; name only one of them",
                         names[RF_ROLE_CAMERAS], names[RF_ROLE_ANGLES]);
    for (rf_file_role role = RF_ROLE_FLATS; role <= RF_ROLE_DARKS; role++)
        if (names[role])
            RF_TRY(rf_input_find(d->scope, names[role], RF_CONTENT_ANY, &(rf_input_files){0}));
    if (names[RF_ROLE_VOLUME])
        RF_TRY(rf_volume_open(d->scope, names[RF_ROLE_VOLUME], NULL, &d->volume_file));
    if (names[RF_ROLE_VIEWS])
        RF_TRY(rf_observation_file_open(d->scope, names[RF_ROLE_VIEWS], NULL, &d->observation_file));
    return RF_OK;
}

static rf_status guess_units(draft *d) {
    const rf_stack *voxels = &d->volume_file.voxels;
    RF_TRY(rf_volume_read(d->scope, &d->volume_file));
    for (int64_t i = 0; i < rf_stack_count(voxels); i++)
        if (rf_looks_like_hounsfield(voxels->values[i])) {
            rf_json_put_text(d->scope, d->volume, "units", "hounsfield");
            return RF_OK;
        }
    report_missing(d, "volume.units", "\"per_mm\" or \"hounsfield\"");
    return RF_OK;
}

/* A clinical CT starts with its centre on the axis, or at the isocentre. */
static void centre_volume(const draft *d, cJSON *job) {
    enum { DIGITS = 6 }; /* for a person to read and edit */
    double translation[3];
    rf_grid_centre(&d->volume_file.grid, translation);
    for (int i = 0; i < 3; i++) /* 0 - x, because -x would print as -0 */
        translation[i] = 0 - rf_rounded(translation[i], DIGITS);
    /* Radiographs are in DICOM's LPS, and a volume with axes of its own is otherwise in RAS. */
    const bool is_turned =
        d->observation_file.about_isocentre && !d->volume_file.lps && !d->volume_file.takes_spacing;
    if (translation[0] == 0 && translation[1] == 0 && translation[2] == 0 && !is_turned)
        return;
    cJSON *pose = rf_json_put(d->scope, job, "pose", cJSON_CreateObject());
    rf_json_put(d->scope, pose, "translation", rf_json_numbers(d->scope, translation, 0, 3));
    if (is_turned)
        rf_json_put(d->scope, pose, "rotation_deg",
                    rf_json_numbers(d->scope, (const double[]){0, 0, 180}, 0, 3));
}

static rf_status compose_volume(draft *d, cJSON *job) {
    if (d->volume_file.units < 0)
        RF_TRY(guess_units(d));
    if (!d->volume_file.placed_by)
        report_missing(d, "volume.spacing", "the voxels' size in mm");
    add_section(d, job, "volume", d->volume);
    if (d->files.cameras)
        report_missing(d, "pose", "roughly where the volume lies in the cameras' frame");
    else if ((!d->observation_file.vectors || d->observation_file.about_isocentre) &&
             d->volume_file.placed_by)
        centre_volume(d, job);
    return RF_OK;
}

/* A body is named after its file. */
static rf_status compose_bodies(const draft *d, cJSON *job) {
    if (d->volume_file.path)
        return RF_REFUSE(d->scope->error,
                         "name either meshes or a volume; a job can have both among its \"bodies\"");
    cJSON *bodies = rf_json_put(d->scope, job, "bodies", cJSON_CreateArray());
    for (int i = 0; i < d->files.mesh_count; i++) {
        const char *path = d->files.meshes[i], *file = rf_path_name(path), *dot = strrchr(file, '.');
        const int64_t length = dot && dot > file ? dot - file : (int64_t)strlen(file);
        char *name = rf_scope_format(d->scope, "%.*s", (int)rf_min(length, RF_MAX_NAME_LENGTH), file);
        RF_NEED(name);
        for (char *letter = name; *letter; letter++)
            if (!strchr(RF_NAME_LETTERS, *letter) || *name == '-')
                *letter = '_';
        cJSON *body = rf_json_put(d->scope, bodies, NULL, cJSON_CreateObject());
        rf_json_put_text(d->scope, body, "name", name);
        rf_json_put_text(d->scope, body, "mesh", path_in_job(d, path));
        rf_text_add(&d->scope->report.text, "  mesh: %s\n", path_in_job(d, path));
    }
    if (d->observation_file.path)
        report_missing(d, "bodies.pose",
                       "or \"landmarks\", for each body: roughly where it lies in the first frame");
    else
        report_missing(d, "bodies.material", "or \"attenuation\", for each body");
    return RF_OK;
}

static void complete_observations(const draft *d) {
    const rf_observation_file *file = &d->observation_file;
    if (!rf_stack_given(&file->stacks[RF_DATA]))
        report_missing(d, "observations.dataset",
                       "where in the file the images are; \"rayfit inspect\" lists its data sets");
    if (file->scanner.missing_images)
        rf_text_add(&d->scope->report.text, "  to restore: the images, %s\n", file->scanner.missing_images);
    /* A registration fits the images' scale, and a reconstruction finds that of unsigned whole numbers. */
    if (!has_object(d) && file->kind < 0 && !rf_stack_given(&file->stacks[RF_FLATS]) &&
        !rf_stack_is_unsigned(&file->stacks[RF_DATA]) && !cJSON_GetObjectItem(d->observations, "flats"))
        report_missing(d, "observations.kind", "or for counts \"flats\" or \"photons\"");
}

static bool gives_its_geometry(const rf_observation_file *file) {
    if (file->beam < 0)
        return false;
    const bool has_distances = file->beam == RF_PARALLEL || file->scanner.source_to_axis > 0;
    return file->vectors || (file->theta && file->pixel > 0 && has_distances);
}

static rf_status match_cameras(const draft *d) {
    const int64_t images = d->observation_file.stacks[RF_DATA].shape[0];
    const int cameras = d->files.cameras;
    if (images % cameras != 0 || (images > cameras && !has_object(d)))
        return RF_REFUSE(d->scope->error,
                         "%s: there are %" PRId64
                         " images for %d cameras; name one image for each camera, or a "
                         "volume or a mesh, and the frames of a sequence",
                         d->observation_file.path, images, cameras);
    if (images > cameras)
        report_missing(d, "sequence", "with the \"order\" of the images, as each camera has several");
    return RF_OK;
}

/* A list of angles often has those of the flats and darks too. One image may be a sinogram. */
static rf_status match_angles(const draft *d) {
    rf_attempt list = {.path = d->files.names[RF_ROLE_ANGLES]};
    const int64_t images = d->observation_file.stacks[RF_DATA].shape[0];
    if (!list.path || images < 2 || has_object(d))
        return RF_OK;
    RF_TRY(rf_try_angles(d->scope, &list));
    if (list.angles == images)
        return RF_OK;
    const char *advice = rf_scope_format(
        d->scope, "%s: the file has %" PRId64 " angles for %" PRId64 " images",
        list.angles > images ? "the line of the first image's angle" : "in place of \"angles_file\"",
        list.angles, images);
    RF_NEED(advice);
    report_missing(d, list.angles > images ? "geometry.angles_line" : "geometry.angles_deg", advice);
    return RF_OK;
}

/* Only a reconstruction gets defaults. */
static void complete_geometry(const draft *d) {
    const rf_observation_file *file = &d->observation_file;
    if (gives_its_geometry(file))
        return;
    if (file->why_no_views)
        rf_text_add(&d->scope->report.text, "  %s\n", file->why_no_views);
    if (has_object(d) || !is_empty(d->beads) || file->why_no_views) {
        report_missing(d, "geometry", "the views: \"vectors\", \"matrices\", or the circular keys");
        return;
    }
    if (file->beam < 0) {
        rf_json_put_text(d->scope, d->geometry, "beam", "parallel");
        rf_text_add(&d->scope->report.text, "  assumed: a parallel beam\n");
    }
    if (!file->vectors && file->pixel == 0) {
        rf_json_put_number(d->scope, d->geometry, "pixel", 1);
        rf_text_add(&d->scope->report.text, "  assumed: pixels of 1 mm, so attenuation is per pixel\n");
    }
    if (!file->vectors && !file->theta && !cJSON_GetObjectItem(d->geometry, "angles_file"))
        report_missing(d, "geometry.angles_deg", "or \"angle_range_deg\" or \"angles_file\"");
}

static const char *imaging_task(const draft *d) {
    if (!d->observation_file.path)
        return "project";
    if (has_object(d))
        return "register";
    return is_empty(d->beads) ? "reconstruct" : "calibrate";
}

static rf_status compose_imaging(draft *d, cJSON *job) {
    rf_scope *scope = d->scope;
    if (!has_object(d) && !d->observation_file.path)
        return RF_REFUSE(scope->error, "none of these files is a volume, a mesh, a scan, a cloud or a graph");
    if (!d->observation_file.path &&
        (!is_empty(d->observations) || !is_empty(d->beads) || d->files.names[RF_ROLE_ANGLES]))
        return RF_REFUSE(scope->error, "flats, darks, angles and beads go with images; name those too");
    rf_json_put_text(scope, job, "task", imaging_task(d));
    if (d->volume_file.path)
        RF_TRY(compose_volume(d, job));
    if (d->files.mesh_count)
        RF_TRY(compose_bodies(d, job));
    if (d->observation_file.path) {
        complete_observations(d);
        if (d->files.cameras)
            RF_TRY(match_cameras(d));
        else
            complete_geometry(d);
        RF_TRY(match_angles(d));
        add_section(d, job, "observations", d->observations);
        add_section(d, job, "geometry", d->geometry);
    } else if (d->files.cameras) {
        add_section(d, job, "geometry", d->geometry);
        report_missing(d, "geometry.rows", "and \"columns\": the size of the images");
    } else {
        rf_json_put(scope, job, "geometry", cJSON_Parse(EXAMPLE_GEOMETRY));
    }
    add_section(d, job, "beads", d->beads);
    return RF_OK;
}

/* One cloud is cleaned up. The first of two is aligned to the second, or to a volume. */
static rf_status compose_points(const draft *d, cJSON *job, int files) {
    rf_scope *scope = d->scope;
    const int volumes = d->volume_file.path ? 1 : 0;
    if (files != cJSON_GetArraySize(d->points) + volumes || files > 2)
        return RF_REFUSE(scope->error, "name a cloud alone, or with one other cloud or volume; a PLY mesh "
                                       "counts as the cloud of its vertices, unless there are images");
    rf_json_put_text(scope, job, "task", files == 1 ? "prepare_scan" : "align_points");
    if (files == 2) {
        add_section(d, job, "volume", d->volume);
        add_section(d, job, "points", d->points);
        return RF_OK;
    }
    cJSON *scans = rf_json_put(scope, job, "scans", cJSON_CreateArray());
    cJSON *scan = rf_json_put(scope, scans, NULL, cJSON_CreateObject());
    rf_json_put(scope, scan, "file", cJSON_Duplicate(d->points->child, true));
    rf_json_put(scope, job, "stages", cJSON_CreateArray());
    rf_text_add(&scope->report.text, "  to add: \"stages\", such as {\"stage\": \"thin\", \"voxel\": 0.1}\n");
    return RF_OK;
}

static rf_status compose(draft *d, cJSON *job, int files) {
    rf_json_put_number(d->scope, job, "rayfit", 1);
    if (!is_empty(d->points))
        return compose_points(d, job, files);
    if (is_empty(d->graph))
        return compose_imaging(d, job);
    if (files > 1)
        return RF_REFUSE(d->scope->error, "a graph needs no other file; name it alone");
    rf_json_put_text(d->scope, job, "task", "adjust");
    add_section(d, job, "graph", d->graph);
    return RF_OK;
}

/* NAME.json gets NAME.result.h5, as NAME.h5 is often its scan. job.json keeps the default, unless that is one
   of the files. */
static rf_status name_result(rf_scope *scope, cJSON *job, const char *path) {
    const char *name = rf_path_name(path), *result = "result.h5";
    const char *result_path = rf_path_beside(scope, path, result);
    struct stat file;
    RF_NEED(result_path);
    if (strcmp(name, "job.json") != 0 || (stat(result_path, &file) == 0 && rf_scope_source(scope, &file))) {
        const size_t length = strlen(name) - (rf_ends_in(name, ".json") ? strlen(".json") : 0);
        RF_NEED(result = rf_scope_format(scope, "%.*s.result.h5", (int)length, name));
    }
    rf_json_put_text(scope, job, "output", result);
    return RF_OK;
}

/* Some of the files are never opened to draft the job, but it must not replace those either. */
static rf_status protect_files(rf_scope *scope, const char *const *files, int count) {
    for (int i = 0; i < count; i++)
        if (rf_file_has_contents(files[i]))
            RF_TRY(rf_scope_add_source(scope, files[i]));
    return RF_OK;
}

/* The same for the files that were found in folders. */
static rf_status protect_role(rf_scope *scope, const char *name) {
    struct stat info;
    if (!name || (stat(name, &info) == 0 && S_ISDIR(info.st_mode)))
        return RF_OK;
    rf_files files;
    RF_TRY(rf_files_match(scope, name, &files));
    return protect_files(scope, files.paths, files.count);
}

static rf_status start_draft(rf_scope *scope, const char *job_path, cJSON *summary, draft *d) {
    d->scope = scope;
    cJSON **sections[] = {&d->volume, &d->observations, &d->geometry, &d->beads, &d->graph, &d->points};
    for (int i = 0; i < RF_COUNT(sections); i++)
        *sections[i] = rf_json_root(scope);
    d->missing = rf_json_put(scope, summary, "missing", cJSON_CreateArray());
    const char *folder = rf_path_folder(scope, job_path);
    RF_NEED(folder && !scope->json_out_of_memory);
    if (!realpath(folder, d->folder))
        return RF_FAIL(scope->error, RF_SYSTEM, "%s: cannot find its folder", job_path);
    return RF_OK;
}

static rf_status write_job(rf_scope *scope, const char *const *files, int count) {
    const char *path = scope->options.result ? scope->options.result : "job.json";
    if (!scope->options.force && rf_file_has_contents(path))
        return rf_output_refuse(scope, path, "there is such a file already");
    RF_TRY(rf_output_check(scope, path));
    cJSON *job = rf_json_root(scope), *summary = rf_json_root(scope);
    draft d = {0};
    RF_TRY(start_draft(scope, path, summary, &d));
    rf_text_add(&scope->report.text, "%s: written\n", path);
    for (int i = 0; i < count; i++)
        if (!files || !files[i])
            return RF_REFUSE(scope->error, "a file's name is a null pointer");
    RF_TRY(rf_files_sort(scope, files, count, &d.files));
    put_paths(&d);
    RF_TRY(open_files(&d));
    RF_TRY(compose(&d, job, count));
    RF_TRY(protect_files(scope, files, count));
    for (rf_file_role role = 0; role < RF_FILE_ROLES; role++)
        RF_TRY(protect_role(scope, d.files.names[role]));
    RF_TRY(rf_output_check(scope, path));
    RF_TRY(name_result(scope, job, path));
    rf_output *output;
    RF_TRY(rf_output_open(scope, path, &output));
    RF_TRY(rf_json_write(scope, job, output));
    rf_json_put_text(scope, summary, "job", path);
    rf_json_print(summary, false, &scope->report.json);
    scope->report.passed = true;
    return rf_output_commit(scope, output, true);
}

rf_status rf_job_init(const char *const *files, int count, const rf_job_options *options, rf_report **report,
                      rf_error *error) {
    rf_scope scope;
    const rf_status status = rf_scope_enter(&scope, options, error);
    return rf_scope_leave(&scope, status == RF_OK ? write_job(&scope, files, count) : status, report);
}
