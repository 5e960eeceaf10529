#include "job/bodies/bodies.h"

#include "io/compounds.h"
#include "io/readers/mesh_file.h"
#include "job/bodies/parts.h"
#include "job/inputs/physics.h"
#include "job/inputs/start_pose.h"
#include "numeric/trig.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

rf_status rf_check_item_name(rf_job *job, rf_key list, rf_key key, int index) {
    const rf_job item = rf_job_item(job, list, index);
    const char *name = rf_job_text(&item, key);
    if (name[strspn(name, RF_NAME_LETTERS)] || *name == '-' || strlen(name) > RF_MAX_NAME_LENGTH)
        return RF_JOB_REFUSE(
            job,
            "%s[%d] has the name \"%.100s\", but a name is at most %d of A to Z, a to z, 0 to 9, _ "
            "and -, and does not start with -",
            rf_keys[list].path, index, name, RF_MAX_NAME_LENGTH);
    for (int i = 0; i < index; i++) {
        const rf_job earlier = rf_job_item(job, list, i);
        if (strcasecmp(name, rf_job_text(&earlier, key)) == 0)
            return RF_JOB_REFUSE(job, "%s[%d] and [%d] are both named \"%s\"", rf_keys[list].path, i, index,
                                 name);
    }
    return RF_OK;
}

/* The messages of a body's sections name the keys as the job's own sections have them. */
static rf_status in_body(const rf_job *job, const rf_body_input *body, rf_status status) {
    if (status != RF_OK)
        rf_error_prepend(job->scope->error, "the body \"%s\": ", body->name);
    return status;
}

/* Opening. */

static rf_status check_keys(rf_job *item) {
    if (rf_job_has(item, RF_KEY_BODY_MESH) + rf_job_has(item, RF_KEY_BODY_VOLUME) + rf_body_is_part(item) !=
        1)
        return RF_JOB_REFUSE(
            item, "it needs just one of a \"mesh\", a \"volume\", and \"labels\" or \"hounsfield\"");
    RF_TRY(rf_job_refuse_without(item, RF_KEY_BODY_MATERIAL, RF_KEY_BODY_MESH));
    RF_TRY(rf_job_refuse_without(item, RF_KEY_BODY_ATTENUATION, RF_KEY_BODY_MESH));
    RF_TRY(rf_job_refuse_without(item, RF_KEY_BODY_DENSITY, RF_KEY_BODY_MATERIAL));
    RF_TRY(rf_job_refuse_pair(item, RF_KEY_BODY_MATERIAL, RF_KEY_BODY_ATTENUATION));
    return rf_job_refuse_pair(item, RF_KEY_BODY_POSE, RF_KEY_LANDMARKS);
}

static rf_status open_mesh(rf_job *item, rf_body_input *input, rf_body *body) {
    const char *path = rf_job_file(item, RF_KEY_BODY_MESH);
    RF_NEED(path);
    rf_mesh_file *file;
    RF_TRY(rf_mesh_file_read(item->scope, path, &file));
    input->mesh = file;
    body->vertices = rf_mesh_file_vertices(file);
    body->triangles = rf_mesh_file_triangles(file);
    v3_store(input->centre, rf_box_centre(rf_mesh_file_box(file)));
    return RF_OK;
}

static rf_status open_own_volume(rf_job *item, rf_body_input *input, rf_body *body) {
    rf_job section = rf_job_inner_section(item, RF_KEY_BODY_VOLUME);
    if (rf_job_has(&section, RF_KEY_LABEL_MAP))
        return RF_JOB_REFUSE(item, "a label map goes in the job's own \"volume\"");
    RF_TRY(rf_volume_input_open_with_units(&section, &input->own));
    input->volume_file = &input->own.file;
    memcpy(input->centre, input->own.centre, sizeof input->centre);
    body->grid = input->own.file.grid;
    body->volume = input->own.voxels;
    return RF_OK;
}

static rf_status open_body(rf_job *job, int index, rf_bodies_input *input) {
    rf_job item = rf_job_item(job, RF_KEY_BODIES, index);
    rf_body *body = &input->bodies[index];
    const double degrees =
        rf_job_number_or(&item, RF_KEY_BODY_SEARCH_TURN, rf_job_number_or(job, RF_KEY_SEARCH_TURN, 0));
    *body = (rf_body){.size = sizeof *body,
                      .attenuation = rf_job_number_or(&item, RF_KEY_BODY_ATTENUATION, 0),
                      .fixed = rf_job_is_on(&item, RF_KEY_BODY_FIXED),
                      .search_turn = degrees * (RF_PI / 180),
                      .search_shift = rf_job_number_or(&item, RF_KEY_BODY_SEARCH_SHIFT,
                                                       rf_job_number_or(job, RF_KEY_SEARCH_SHIFT, 0))};
    RF_TRY(check_keys(&item));
    if (rf_job_has(&item, RF_KEY_BODY_MESH))
        return open_mesh(&item, &input->items[index], body);
    if (rf_job_has(&item, RF_KEY_BODY_VOLUME))
        return open_own_volume(&item, &input->items[index], body);
    input->items[index].volume_file = &input->volume.file;
    return rf_part_check(job, &item);
}

rf_status rf_bodies_input_open(rf_job *job, rf_bodies_input *input) {
    const int64_t count = rf_job_length(job, RF_KEY_BODIES);
    if (count < 1 || count > RF_MAX_BODIES)
        return RF_JOB_REFUSE(job, "\"bodies\" has %" PRId64 " items, but must have from 1 to %d", count,
                             RF_MAX_BODIES);
    *input = (rf_bodies_input){.count = (int)count};
    if (rf_job_has(job, RF_KEY_VOLUME))
        RF_TRY(rf_parts_open(job, &input->volume, &input->labels));
    bool has_part = false, takes_pose = false;
    for (int i = 0; i < count; i++) {
        const rf_job item = rf_job_item(job, RF_KEY_BODIES, i);
        RF_TRY(rf_check_item_name(job, RF_KEY_BODIES, RF_KEY_BODY_NAME, i));
        input->items[i].name = rf_job_text(&item, RF_KEY_BODY_NAME);
        RF_TRY(in_body(job, &input->items[i], open_body(job, i, input)));
        has_part = has_part || rf_body_is_part(&item);
        takes_pose = takes_pose || (rf_body_is_part(&item) && !rf_job_has(&item, RF_KEY_BODY_POSE) &&
                                    !rf_job_has(&item, RF_KEY_LANDMARKS));
    }
    if (rf_job_has(job, RF_KEY_VOLUME) && !has_part)
        return RF_JOB_REFUSE(
            job, "no body has \"labels\" or \"hounsfield\", so \"volume\" is not used; make it a body's");
    if (rf_job_has(job, RF_KEY_POSE) && !takes_pose)
        return RF_JOB_REFUSE(
            job, "\"pose\" is for the parts of \"volume\" that have none; give each body its own");
    return RF_OK;
}

static int64_t volume_bytes(const rf_volume_input *volume) {
    return rf_array_given(&volume->voxels) ? rf_volume_input_bytes(volume, false) : 0;
}

/* Until the parts are cut out, their sizes are not known. */
int64_t rf_bodies_input_bytes(const rf_bodies_input *input) {
    int64_t bytes = rf_size_add(volume_bytes(&input->volume), rf_parts_bytes(&input->volume, &input->labels));
    for (int i = 0; i < input->count; i++) {
        const rf_body_input *body = &input->items[i];
        bytes = rf_size_add(bytes, body->mesh ? rf_mesh_file_bytes(body->mesh) : volume_bytes(&body->own));
        if (body->volume_file == &input->volume.file && input->bodies[i].volume.data)
            bytes = rf_size_add(bytes, rf_array_count(&input->bodies[i].volume) * (int64_t)sizeof(float));
    }
    return bytes;
}

/* Loading. */

static rf_status load_mesh(rf_job *job, int index, rf_bodies_input *input) {
    rf_job item = rf_job_item(job, RF_KEY_BODIES, index);
    rf_body *body = &input->bodies[index];
    rf_sha sha = rf_sha_start(job->scope);
    rf_sha_array(&sha, "vertices", &body->vertices);
    rf_sha_array(&sha, "triangles", &body->triangles);
    RF_TRY(rf_job_pin(&item, RF_KEY_BODY_DIGEST, input->items[index].mesh->words.path, &sha));
    if (!rf_job_has(&item, RF_KEY_BODY_MATERIAL))
        return RF_OK;
    const rf_compound_keys keys = {
        .list = RF_KEY_BODIES, .name = RF_KEY_BODY_MATERIAL, .density = RF_KEY_BODY_DENSITY};
    rf_compound compound;
    RF_TRY(rf_compound_input_read(job, keys, index, &compound));
    body->attenuation = rf_linear_attenuation(
        &compound, rf_job_number_or(job, RF_KEY_REFERENCE_ENERGY, RF_DEFAULT_REFERENCE_KEV));
    return RF_OK;
}

static rf_status load_own_volume(rf_job *job, int index, rf_bodies_input *input) {
    const rf_job item = rf_job_item(job, RF_KEY_BODIES, index);
    rf_job section = rf_job_inner_section(&item, RF_KEY_BODY_VOLUME);
    rf_volume_input *own = &input->items[index].own;
    if (rf_volume_is_in_hounsfield_units(&section) && rf_job_has(job, RF_KEY_REFERENCE_ENERGY))
        RF_TRY(rf_settle_water(&section, rf_job_number(job, RF_KEY_REFERENCE_ENERGY)));
    RF_TRY(rf_volume_input_fill_water(&section));
    RF_TRY(rf_volume_input_read_attenuation(&section, own));
    input->bodies[index].volume = own->voxels;
    return RF_OK;
}

/* Jobs count in the whole, unbinned detector's pixels. */
static rf_status read_landmarks(const rf_job *item, const rf_selection *part, rf_body *body) {
    const int64_t count = rf_job_length(item, RF_KEY_LANDMARKS);
    rf_landmark *landmarks = rf_scope_alloc(item->scope, count, sizeof *landmarks, "the landmarks");
    RF_NEED(landmarks);
    _Static_assert(sizeof *landmarks == sizeof(double[6]), "a landmark is a row of the table");
    rf_job_numbers(item, RF_KEY_LANDMARKS, (double *)landmarks);
    for (rf_landmark *l = landmarks; part->views && l < landmarks + count; l++) {
        l->column = (l->column - (double)part->columns.first + 0.5) / (double)part->bin - 0.5;
        l->row = (l->row - (double)part->rows.first + 0.5) / (double)part->bin - 0.5;
    }
    body->landmarks = landmarks;
    body->landmark_count = count;
    return RF_OK;
}

static rf_status read_pose(rf_job *job, int index, const rf_views *views, rf_bodies_input *input) {
    const rf_job item = rf_job_item(job, RF_KEY_BODIES, index);
    rf_body_input *body = &input->items[index];
    if (rf_job_has(&item, RF_KEY_LANDMARKS))
        return read_landmarks(&item, &views->selection, &input->bodies[index]);
    const bool has_own = rf_job_has(&item, RF_KEY_BODY_POSE);
    if (!has_own && !(rf_body_is_part(&item) && rf_job_has(job, RF_KEY_POSE)))
        return RF_OK;
    rf_job own = has_own ? rf_job_inner_section(&item, RF_KEY_BODY_POSE) : item;
    rf_job *section = has_own ? &own : job;
    const rf_key priors[] = {RF_KEY_POSE_PRIOR, RF_KEY_SIGMA_TRANSLATION, RF_KEY_SIGMA_ROTATION};
    for (int i = 0; i < RF_COUNT(priors); i++)
        if (rf_job_has(section, priors[i]))
            return RF_JOB_REFUSE(job, "a body takes no prior; remove \"%s\"", rf_keys[priors[i]].path);
    rf_start_pose pose;
    RF_TRY(
        rf_start_pose_read_body(section, body->name, has_own ? body->centre : input->volume.centre, &pose));
    input->bodies[index].pose = memcpy(body->pose, pose.matrix, sizeof body->pose);
    return RF_OK;
}

rf_status rf_bodies_input_load(rf_job *job, const rf_views *views, rf_bodies_input *input) {
    if (rf_job_has(job, RF_KEY_VOLUME))
        RF_TRY(rf_parts_cut(job, &input->volume, &input->labels, input->bodies));
    for (int i = 0; i < input->count; i++) {
        rf_body_input *body = &input->items[i];
        if (body->mesh)
            RF_TRY(in_body(job, body, load_mesh(job, i, input)));
        else if (body->volume_file == &body->own.file)
            RF_TRY(in_body(job, body, load_own_volume(job, i, input)));
        else
            rf_grid_centre(&input->bodies[i].grid, body->centre);
        RF_TRY(in_body(job, body, read_pose(job, i, views, input)));
    }
    return RF_OK;
}

rf_status rf_bodies_explain(const rf_job *job, const rf_bodies_input *input, rf_status status) {
    static const char prefix[] = "bodies[";
    rf_error *error = job->scope->error;
    if (status == RF_OK || strncmp(error->message, prefix, strlen(prefix)) != 0)
        return status == RF_BAD_INPUT ? rf_scope_prefix_error(job->scope, status, job->path) : status;
    const rf_error cause = *error;
    char *rest;
    const rf_body_input *body = &input->items[strtol(cause.message + strlen(prefix), &rest, 10)];
    rf_error_write(error, "%s: %s", body->mesh ? body->mesh->words.path : job->path, rest + strlen("]: "));
    return in_body(job, body, status);
}

void rf_describe_bodies(const rf_bodies_input *input, rf_text *text) {
    for (int i = 0; i < input->count; i++) {
        const rf_body_input *body = &input->items[i];
        const int64_t *shape = input->bodies[i].grid.shape;
        rf_text_add(text, "  body          %s: ", body->name);
        if (body->mesh)
            rf_text_add(text, "%s triangles", rf_count_label(body->mesh->triangles.count).text);
        else
            rf_text_add(text, "%" PRId64 " x %" PRId64 " x %" PRId64 " voxels (x, y, z)", shape[2], shape[1],
                        shape[0]);
        rf_text_add(text, ", centred on [%g, %g, %g]\n", body->centre[0], body->centre[1], body->centre[2]);
    }
}
