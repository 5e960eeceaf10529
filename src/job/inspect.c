/* `rayfit inspect`: what a file holds and how a job would read it, as text and as a JSON summary. */
#include "base/array.h"
#include "io/readers/cloud_file.h"
#include "io/readers/graph_file.h"
#include "io/readers/identify.h"
#include "io/readers/mesh_file.h"
#include "io/readers/observation_file.h"
#include "io/readers/volume_file.h"
#include "job/keys.h"
#include "job/result.h"
#include "numeric/vec3.h"

#include <inttypes.h>

typedef struct inspection {
    rf_scope *scope;
    const char *path;
    rf_text *text;
    cJSON *summary;
} inspection;

static cJSON *add_section(const inspection *in, const char *key, const int64_t shape[3]) {
    cJSON *section = rf_json_put(in->scope, in->summary, key, cJSON_CreateObject());
    rf_json_put_integers(in->scope, section, "shape", shape, 3);
    return section;
}

static const char *advice_on_units(const rf_volume_file *volume, double lowest) {
    if (rf_looks_like_hounsfield(lowest))
        return "they look like \"units\": \"hounsfield\"";
    if (volume->units == RF_PER_MM)
        return "read as attenuation per mm, unless the job gives \"units\"";
    return "a job must give their \"units\"";
}

static rf_status describe_volume(const inspection *in) {
    rf_scope *scope = in->scope;
    rf_volume_file volume;
    RF_TRY(rf_volume_open(scope, in->path, NULL, &volume));
    RF_TRY(rf_volume_read(scope, &volume));
    double range[2] = {INFINITY, -INFINITY};
    int64_t not_finite = 0;
    for (int64_t i = 0; i < rf_stack_count(&volume.voxels); i++) {
        const float value = volume.voxels.values[i];
        range[0] = vd_min(value, range[0]);
        range[1] = vd_max(value, range[1]);
        if (!isfinite(value))
            not_finite++;
    }
    const m3 steps = m3_transpose(m3_set(volume.grid.affine, 4));
    double spacing[3], centre[3];
    for (int i = 0; i < 3; i++)
        spacing[i] = v3_norm(steps.row[i]);
    rf_grid_centre(&volume.grid, centre);
    const int64_t *shape = volume.grid.shape;
    rf_text_add(in->text,
                "as a volume:\n  %" PRId64 " x %" PRId64 " x %" PRId64
                " voxels (x, y, z) of %g x %g x %g mm, centred on [%g, %g, %g]%s\n  placed by %s\n",
                shape[2], shape[1], shape[0], spacing[0], spacing[1], spacing[2], centre[0], centre[1],
                centre[2], m3_determinant(steps) < 0 ? ", mirrored" : "",
                volume.placed_by ? volume.placed_by : "the job's \"spacing\"");
    rf_text_add(in->text, "  values from %g to %g: %s\n", range[0], range[1],
                advice_on_units(&volume, range[0]));
    if (not_finite)
        rf_text_add(in->text, "  %s voxels are not finite, so a job would refuse it\n",
                    rf_count_label(not_finite).text);
    cJSON *section = add_section(in, "volume", shape);
    rf_json_put(scope, section, "affine", rf_json_numbers(scope, volume.grid.affine, 4, 4));
    rf_json_put(scope, section, "centre", rf_json_numbers(scope, centre, 0, 3));
    rf_json_put(scope, section, "range", rf_json_numbers(scope, range, 0, 2));
    return RF_OK;
}

/* One line of the text, and one member of the summary. */
static void state_number(const inspection *in, cJSON *section, const char *name, double value,
                         const char *unit) {
    rf_text_add(in->text, "    %-19s %.9g%s\n", name, value, unit);
    rf_json_put_number(in->scope, section, name, value);
}

/* The same, for a number that is 0 where the file has none. */
static void state_if_given(const inspection *in, cJSON *section, const char *name, double value,
                           const char *unit) {
    if (value != 0)
        state_number(in, section, name, value, unit);
}

/* Under the names of the job's keys, where there are such. */
static void describe_scanner(const inspection *in, const rf_observation_file *file, cJSON *section) {
    const rf_scanner_record *scanner = &file->scanner;
    state_if_given(in, section, "pixel", file->pixel, " mm");
    state_if_given(in, section, "pixel_height", file->pixel * scanner->pixel_aspect, " mm");
    state_if_given(in, section, "source_to_axis", scanner->source_to_axis, " mm");
    state_if_given(in, section, "source_to_detector", scanner->source_to_detector, " mm");
    if (scanner->has_axis_column)
        state_number(in, section, "axis_column", scanner->axis_column,
                     scanner->axis_is_estimate ? " (a reconstruction searches for it)" : "");
    if (scanner->has_central_row)
        state_number(in, section, "central_row", scanner->central_row, "");
    state_if_given(in, section, "roll_deg", scanner->roll_deg, "");
    state_if_given(in, section, "tilt_deg", scanner->tilt_deg, "");
    double largest_shift = 0;
    for (int64_t i = 0; i < 2 * scanner->shift_count; i++)
        largest_shift = vd_max(largest_shift, fabs(scanner->shifts[i]));
    state_if_given(in, section, "largest_shift", largest_shift, " pixels");
}

static const char *advice_on_circle(const rf_observation_file *file) {
    if (file->beam >= 0 && file->pixel > 0)
        return file->beam == RF_CONE ? "a cone beam" : "a parallel beam";
    if (file->pixel > 0)
        return "a job must give the beam and any distances";
    return "a job must give the beam, the pixel and any distances";
}

static rf_status describe_circle(const inspection *in, const rf_observation_file *file) {
    double *degrees;
    RF_TRY(rf_observation_file_angles(in->scope, file, &degrees));
    const double range[2] = {degrees[0], degrees[file->theta_count - 1]};
    rf_text_add(in->text, "  geometry: %" PRId64 " angles, from %g to %g degrees; %s\n", file->theta_count,
                range[0], range[1], advice_on_circle(file));
    cJSON *section = rf_json_put(in->scope, in->summary, "geometry", cJSON_CreateObject());
    rf_json_put(in->scope, section, "angle_range_deg", rf_json_numbers(in->scope, range, 0, 2));
    describe_scanner(in, file, section);
    return RF_OK;
}

static void describe_source(const inspection *in, const rf_scanner_record *scanner, cJSON *section) {
    if (scanner->voltage_kv > 0) {
        rf_text_add(in->text, "  voltage: %g kV\n", scanner->voltage_kv);
        rf_json_put_number(in->scope, section, "voltage_kv", scanner->voltage_kv);
    }
    if (scanner->energy_kev > 0) {
        rf_text_add(in->text, "  energy: %g keV\n", scanner->energy_kev);
        rf_json_put_number(in->scope, section, "energy_kev", scanner->energy_kev);
    }
}

/* `beam` is NULL if the file does not say. */
static rf_status describe_geometry(const inspection *in, const rf_observation_file *file, const char *beam) {
    if (file->vectors) {
        rf_text_add(in->text, "  geometry: the vectors of %" PRId64 " views; beam: %s%s\n",
                    file->vector_count, beam ? beam : "a job must give it",
                    file->curved_detector ? "; detector: curved" : "");
    } else if (file->theta && file->theta_count) {
        return describe_circle(in, file);
    } else {
        rf_text_add(in->text, "  geometry: none; a job must give it\n");
    }
    return RF_OK;
}

static rf_status describe_observations(const inspection *in) {
    rf_observation_file file;
    RF_TRY(rf_observation_file_open(in->scope, in->path, NULL, &file));
    const rf_stack *data = &file.stacks[RF_DATA];
    if (!rf_stack_given(data))
        return RF_OK;
    const int kind = file.kind < 0 && rf_stack_given(&file.stacks[RF_FLATS]) ? RF_KIND_COUNTS : file.kind;
    const char *kind_name = kind < 0 ? NULL : rf_keys[RF_KEY_KIND].choices[kind];
    const char *beam = file.beam < 0 ? NULL : rf_keys[RF_KEY_BEAM].choices[file.beam];
    const char *unstated = rf_stack_is_unsigned(data)
                               ? "not stated; a reconstruction takes these unsigned integers as counts"
                               : "not stated; a reconstruction needs \"kind\" or \"photons\"";
    rf_text_add(in->text,
                "as observations:\n  %" PRId64 " views of %" PRId64 " rows x %" PRId64
                " columns\n  kind: %s\n",
                data->shape[0], data->shape[1], data->shape[2], kind_name ? kind_name : unstated);
    cJSON *section = add_section(in, "observations", data->shape);
    rf_json_put_text(in->scope, section, "kind", kind_name);
    rf_json_put_text(in->scope, section, "beam", beam);
    if (file.curved_detector)
        rf_json_put_text(in->scope, section, "detector", "curved");
    for (int i = 0; i < RF_OBSERVATION_STACKS; i++) {
        const rf_stack *stack = &file.stacks[i];
        RF_TRY(rf_stack_check(in->scope, stack));
        if (i == RF_FLATS && file.scanner.white_level > 0)
            rf_text_add(in->text, "  flat-field corrected, to a white level of %g\n",
                        file.scanner.white_level);
        else if (i != RF_DATA && rf_stack_given(stack))
            rf_text_add(in->text, "  with %s, frames: %" PRId64 "\n", rf_observation_stack_names[i],
                        stack->shape[0]);
    }
    if (file.scanner.missing_images) {
        rf_text_add(in->text, "  the images are MISSING: there is no %s\n", file.scanner.missing_images);
        rf_json_put_text(in->scope, section, "missing_images", file.scanner.missing_images);
    }
    describe_source(in, &file.scanner, section);
    return describe_geometry(in, &file, beam);
}

static rf_status describe_result(const inspection *in) {
    rf_result result;
    bool intact;
    RF_TRY(rf_result_open(in->scope, in->path, &result));
    RF_TRY(rf_result_intact(&result, &intact));
    const char *digest = rf_result_text(&result, "/", "digest");
    const char *stop_reason = rf_result_text(&result, "/", "stop_reason");
    const int64_t format = rf_result_version(&result, "format");
    const int64_t numerics = rf_result_version(&result, "numerics");
    rf_text_add(in->text,
                "as a result:\n  format %" PRId64 ", numerics %" PRId64
                ", stop reason: %s\n  digest %s (%s)\n  from the job\n%s\n",
                format, numerics, stop_reason ? stop_reason : "none", digest,
                intact ? "its values agree" : "DAMAGED: its values give another",
                rf_result_text(&result, "/job", NULL));
    cJSON *section = rf_json_put(in->scope, in->summary, "result", cJSON_CreateObject());
    rf_json_put_number(in->scope, section, "format", (double)format);
    rf_json_put_number(in->scope, section, "numerics", (double)numerics);
    rf_json_put_text(in->scope, section, "stop_reason", stop_reason);
    rf_json_put_text(in->scope, section, "digest", digest);
    rf_json_put(in->scope, section, "intact", cJSON_CreateBool(intact));
    return RF_OK;
}

static rf_status describe_graph(const inspection *in, const rf_reader *reader) {
    rf_graph_file file;
    RF_TRY(rf_graph_file_read(in->scope, in->path, &file));
    const bool has_sensors = file.sensors.edges != NULL;
    const int64_t poses = has_sensors ? file.sensors.first_landmark : file.vertices[0].values.shape[0];
    const int64_t landmarks = has_sensors ? file.sensors.origin - poses : 0;
    const int64_t points = file.vertices[1].values.shape[0];
    const int64_t factors = file.factors.indices.shape[0];
    if (points)
        rf_text_add(in->text, "%s: a %s problem, for \"adjust\"\n  %s cameras, %s points, %s observations\n",
                    in->path, reader->title, rf_count_label(poses).text, rf_count_label(points).text,
                    rf_count_label(factors).text);
    else
        rf_text_add(in->text, "%s: a %s pose graph, for \"adjust\"\n  %s poses in %s, %s edges\n", in->path,
                    reader->title, rf_count_label(poses).text,
                    file.vertices[0].space == RF_ON_SE3 ? "space" : "the plane",
                    rf_count_label(factors).text);
    if (landmarks)
        rf_text_add(in->text, "  %s landmarks\n", rf_count_label(landmarks).text);
    rf_json_put_text(in->scope, in->summary, "format", reader->name);
    rf_json_put_number(in->scope, in->summary, "vertices", (double)(poses + landmarks + points));
    rf_json_put_number(in->scope, in->summary, "factors", (double)factors);
    return RF_OK;
}

static rf_status describe_cloud(const inspection *in) {
    rf_cloud_file *file;
    RF_TRY(rf_cloud_file_read(in->scope, in->path, &file));
    double low[3] = {INFINITY, INFINITY, INFINITY}, high[3] = {-INFINITY, -INFINITY, -INFINITY};
    int64_t not_finite = 0;
    for (int64_t i = 0; i < file->count; i++) {
        const double point[3] = {rf_array_value(&file->points, 3 * i),
                                 rf_array_value(&file->points, 3 * i + 1),
                                 rf_array_value(&file->points, 3 * i + 2)};
        if (!isfinite(point[0]) || !isfinite(point[1]) || !isfinite(point[2])) {
            not_finite++;
            continue;
        }
        for (int axis = 0; axis < 3; axis++) {
            low[axis] = vd_min(point[axis], low[axis]);
            high[axis] = vd_max(point[axis], high[axis]);
        }
    }
    rf_error fields = {.message = "x y z"};
    rf_cloud_list_fields(file, &fields);
    rf_text_add(in->text,
                "%s: a cloud, for \"prepare_scan\" or \"align_points\"\n  %s points, of which %s are not "
                "finite\n  fields: %s\n",
                in->path, rf_count_label(file->count).text, rf_count_label(not_finite).text, fields.message);
    if (not_finite < file->count)
        rf_text_add(in->text, "  from [%g, %g, %g] to [%g, %g, %g]\n", low[0], low[1], low[2], high[0],
                    high[1], high[2]);
    rf_json_put_text(in->scope, in->summary, "format", "cloud");
    rf_json_put_number(in->scope, in->summary, "points", (double)file->count);
    rf_json_put_number(in->scope, in->summary, "not_finite", (double)not_finite);
    rf_json_put_text(in->scope, in->summary, "fields", fields.message);
    return RF_OK;
}

static rf_status describe_mesh(const inspection *in) {
    rf_mesh_file *file;
    RF_TRY(rf_mesh_file_read(in->scope, in->path, &file));
    const rf_box box = rf_mesh_file_box(file);
    rf_text_add(in->text, "%s: a mesh of %s triangles, from [%g, %g, %g] to [%g, %g, %g]\n", in->path,
                rf_count_label(file->triangles.count).text, box.low.x, box.low.y, box.low.z, box.high.x,
                box.high.y, box.high.z);
    rf_json_put_text(in->scope, in->summary, "format", "mesh");
    rf_json_put_number(in->scope, in->summary, "triangles", (double)file->triangles.count);
    return RF_OK;
}

static rf_status describe_format(const inspection *in, const rf_input_files *input, unsigned contents) {
    const rf_reader *reader = input->reader;
    const bool plain_images =
        (reader->contents & RF_CONTENT_IMAGES) == RF_CONTENT_IMAGES && !(contents & RF_CONTENT_VOLUME);
    rf_json_put_text(in->scope, in->summary, "format", plain_images ? "images" : reader->name);
    if (reader->describe)
        return reader->describe(in->scope, &input->files, in->text, in->summary);
    if (plain_images)
        rf_text_add(in->text, "%s: %s images; as a volume they would need \"spacing\" and \"units\"\n",
                    in->path, reader->title);
    else if (input->files.is_series)
        rf_text_add(in->text, "%s: a %s series\n", in->path, reader->title);
    else
        rf_text_add(in->text, "%s: %s\n", in->path, reader->title);
    return RF_OK;
}

/* One file may be observations, a volume and a result at once. */
static rf_status describe_arrays(const inspection *in, const rf_input_files *input, unsigned contents) {
    RF_TRY(describe_format(in, input, contents));
    if (contents & RF_CONTENT_OBSERVATIONS)
        RF_TRY(describe_observations(in));
    if (contents & RF_CONTENT_VOLUME)
        RF_TRY(describe_volume(in));
    if (contents & RF_CONTENT_RESULT)
        RF_TRY(describe_result(in));
    const bool is_empty = !(contents & (RF_CONTENT_VOLUME | RF_CONTENT_RESULT)) &&
                          !cJSON_GetObjectItem(in->summary, "observations");
    if (is_empty && input->reader->advice_if_empty)
        rf_text_add(in->text, "%s\n", input->reader->advice_if_empty);
    return RF_OK;
}

static void add_notes(const inspection *in) {
    const char *line = in->scope->notes.data;
    while (line && *line) {
        const size_t length = strcspn(line, "\n");
        rf_text_add(in->text, "note: %.*s\n", (int)length, line);
        line += line[length] ? length + 1 : length;
    }
}

static rf_status inspect(rf_scope *scope, const char *path) {
    const inspection in = {
        .scope = scope, .path = path, .text = &scope->report.text, .summary = rf_json_root(scope)};
    if (!path)
        return RF_REFUSE(scope->error, "a file's name is a null pointer");
    const unsigned wanted =
        RF_CONTENT_OBSERVATIONS | RF_CONTENT_VOLUME | RF_CONTENT_CLOUD | RF_CONTENT_GRAPH | RF_CONTENT_MESH;
    rf_input_files input;
    unsigned contents;
    RF_TRY(rf_input_identify(scope, path, wanted, &input, &contents));
    rf_json_put_text(scope, in.summary, "file", path);
    rf_json_put_text(scope, in.summary, "reader", input.reader->name);
    if (contents == RF_CONTENT_GRAPH)
        RF_TRY(describe_graph(&in, input.reader));
    else if (contents == RF_CONTENT_CLOUD)
        RF_TRY(describe_cloud(&in));
    else if (contents == RF_CONTENT_MESH)
        RF_TRY(describe_mesh(&in));
    else
        RF_TRY(describe_arrays(&in, &input, contents));
    add_notes(&in);
    rf_json_print(in.summary, false, &scope->report.json);
    scope->report.passed = true;
    return RF_OK;
}

rf_status rf_file_inspect(const char *file, rf_report **report, rf_error *error) {
    rf_scope scope;
    const rf_status status = rf_scope_enter(&scope, NULL, error);
    return rf_scope_leave(&scope, status == RF_OK ? inspect(&scope, file) : status, report);
}
