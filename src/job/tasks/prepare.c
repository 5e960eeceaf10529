/* The task `prepare_scan`: runs the stages on the job's LiDAR scans, and carries the points' other fields,
   such as their intensity, along to the result and the exported cloud. */
#include "fit/lidar/preparer.h"
#include "io/names.h"
#include "job/inputs/lidar_scans.h"
#include "job/inputs/lidar_stages.h"
#include "job/inputs/motion_file.h"
#include "job/tasks/figure_inputs.h"

/* In seconds. Less time than this without a twist is taken for rounding, and gets no note. */
static const double LEAST_NOTED_GAP = 1e-6;

/* The exported cloud's first fields are x, y and z. */
enum { COORDINATE_FIELDS = 3 };

typedef struct prepare_state {
    rf_lidar_scans input;
    rf_odometry odometry;
    rf_preparer *preparer;
    bool exports_ply;

    rf_prepared prepared;
    rf_cloud_file kept; /* the fields of the points that were kept; the export adds their coordinates */
} prepare_state;

static void destroy_preparer(void *preparer) {
    rf_preparer_destroy(preparer);
}

static rf_status create_preparer(rf_task *task, rf_preparer **preparer) {
    rf_scope *scope = task->scope;
    rf_prepare_stage *stages;
    int count;
    RF_TRY(rf_lidar_stages_read(&task->job, &stages, &count));
    RF_TRY(rf_scope_prefix_error(
        scope, rf_preparer_create(task->context, stages, count, preparer, scope->error), task->job.path));
    return rf_scope_add_cleanup(scope, *preparer, destroy_preparer);
}

static rf_required_fields fields_required_by(const rf_preparer *preparer) {
    rf_required_fields required = {0};
    if (rf_preparer_has(preparer, RF_PREPARE_RING_FILTER))
        required.ring = "ring_filter";
    else if (rf_preparer_has(preparer, RF_PREPARE_ORGANISE))
        required.ring = "organise";
    if (rf_preparer_has(preparer, RF_PREPARE_UNDISTORT))
        required.time = "undistort";
    return required;
}

/* With no name, the export has the first scan's format if it can. */
static rf_status choose_export_format(rf_task *task, prepare_state *p) {
    rf_job *job = &task->job;
    const char *name = rf_job_text(job, RF_KEY_EXPORT);
    RF_TRY(rf_job_fill(job, RF_KEY_ENCODING));
    const bool compressed = rf_job_choice(job, RF_KEY_ENCODING) == RF_COMPRESSED;
    if (name)
        p->exports_ply = rf_ends_in(name, ".ply");
    else
        p->exports_ply = !compressed && rf_ends_in(p->input.files[0]->words.path, ".ply");
    task->export_suffix = p->exports_ply ? ".prepared.ply" : ".prepared.pcd";
    if (name && !p->exports_ply && !rf_ends_in(name, ".pcd"))
        return RF_JOB_REFUSE(job, "\"export\" is \"%s\", but must end in .pcd or .ply", name);
    if (p->exports_ply && compressed)
        return RF_JOB_REFUSE(job, "only a PCD file can be compressed; change \"export\" or \"encoding\"");
    return RF_OK;
}

static rf_status open_task(rf_task *task) {
    rf_scope *scope = task->scope;
    rf_job *job = &task->job;
    prepare_state *p = rf_task_create_state(task, sizeof *p);
    RF_NEED(p);
    if (!rf_job_length(job, RF_KEY_SCANS))
        return RF_JOB_REFUSE(job, "\"scans\" is empty, but needs one such as {\"file\": \"sweep.pcd\"}");
    RF_TRY(create_preparer(task, &p->preparer));
    RF_TRY(rf_motion_read(job, &p->odometry));
    RF_TRY(rf_lidar_scans_read(job, fields_required_by(p->preparer), &p->input));
    task->budget.held_bytes = p->input.bytes;
    const rf_status status =
        rf_preparer_check(p->preparer, p->input.scans, p->input.count, &p->odometry, scope->error);
    RF_TRY(rf_scope_prefix_error(scope, status, job->path));
    return choose_export_format(task, p);
}

/* The coordinates are as wide as the widest that was read. */
static rf_type export_type(const rf_lidar_scans *input) {
    for (int i = 0; i < input->count; i++)
        if (input->files[i]->points.type == RF_F64)
            return RF_F64;
    return RF_F32;
}

/* The columns of the cloud that is written, if every point is kept. */
static int64_t export_bytes(const rf_job *job, const rf_lidar_scans *input) {
    const rf_cloud_file *first = input->files[0];
    int64_t point_bytes = COORDINATE_FIELDS * (int64_t)rf_type_bytes(export_type(input));
    for (int i = 0; i < first->field_count; i++)
        point_bytes += rf_field_bytes(&first->fields[i]);
    const int64_t columns = rf_size_mul(input->points, point_bytes);
    if (rf_job_choice(job, RF_KEY_ENCODING) != RF_COMPRESSED)
        return columns;
    /* They are joined in a second copy, and compressed into a third, which at LZF's worst is a little larger.
     */
    return rf_size_add(rf_size_mul(columns, 3), columns / 16);
}

/* The report is drawn while all else is still held. It reads the points back in blocks, and samples them. */
static int64_t report_bytes(const rf_scope *scope, int64_t points) {
    enum { BLOCK_BYTES = 8 << 20, SAMPLE_BYTES = 4 << 20 };
    if (scope->options.no_page)
        return 0;
    return SAMPLE_BYTES + rf_min(rf_size_mul(points, sizeof(double[3])), BLOCK_BYTES);
}

static rf_status plan_task(rf_task *task, rf_task_needs *needs) {
    const prepare_state *p = task->state;
    const int64_t samples = p->odometry.twist.shape[0] + p->odometry.imu.shape[0];
    const int64_t preparer_bytes = rf_preparer_bytes(p->preparer, p->input.points, p->input.count, samples);
    const int64_t output_bytes =
        rf_size_add(export_bytes(&task->job, &p->input), report_bytes(task->scope, p->input.points));
    needs->work.host = rf_size_add(preparer_bytes, output_bytes);
    needs->work.backend = task->context->device ? preparer_bytes : 0;
    return RF_OK;
}

static void describe(const rf_task *task, rf_text *text) {
    const prepare_state *p = task->state;
    for (int i = 0; i < p->input.count; i++)
        rf_text_add(text, "  scan          %s: %s points\n", p->input.files[i]->words.path,
                    rf_count_label(p->input.files[i]->count).text);
    rf_text_add(text, "  stages       ");
    for (int i = 0; i < p->preparer->stage_count; i++)
        rf_text_add(text, " %s", rf_keys[RF_KEY_STAGE].choices[p->preparer->stages[i].kind]);
    rf_text_add(text, "\n");
}

/* The other fields. */

static bool is_normal(const char *field) {
    return strncmp(field, "normal_", strlen("normal_")) == 0 || strcmp(field, "nx") == 0 ||
           strcmp(field, "ny") == 0 || strcmp(field, "nz") == 0;
}

static bool may_rotate_points(const prepare_state *p) {
    return p->input.count > 1 || p->input.scans[0].mount ||
           rf_preparer_has(p->preparer, RF_PREPARE_TRANSFORM) ||
           rf_preparer_has(p->preparer, RF_PREPARE_UNDISTORT);
}

/* Finds a field of the first scan in each scan. False unless all have it, with one type. */
static bool find_in_all_scans(const rf_lidar_scans *input, const rf_point_field *field,
                              const rf_point_field **by_scan) {
    by_scan[0] = field;
    for (int i = 1; i < input->count; i++) {
        const rf_point_field *other =
            rf_cloud_field(input->files[i], (const char *const[]){field->name, NULL});
        if (!other || other->kind != field->kind || other->bytes != field->bytes ||
            other->count != field->count)
            return false;
        by_scan[i] = other;
    }
    return true;
}

/* The kept points of one scan lie together, in the scans' order. Their sources count through all scans. */
static void gather_kept_values(const prepare_state *p, const rf_point_field *const *by_scan, char *to) {
    const uint32_t *source = p->prepared.source.data;
    const int64_t bytes = rf_field_bytes(by_scan[0]);
    int64_t point = 0;
    int64_t first_source = 0;
    for (int scan = 0; scan < p->input.count; scan++) {
        const char *from = by_scan[scan]->values;
        const int64_t end = p->preparer->sensors[scan].list_end;
        for (; point < end; point++)
            rf_field_copy(to + point * bytes, from + (source[point] - first_source) * bytes, bytes);
        first_source += p->input.files[scan]->count;
    }
}

static rf_status store_field(prepare_state *p, const rf_point_field *const *by_scan, rf_result *result) {
    rf_point_field *field = &p->kept.fields[p->kept.field_count++];
    *field = *by_scan[0];
    const char *path = rf_scope_format(result->scope, "/points/fields/%s", field->name);
    RF_NEED(path);
    RF_NEED(field->values =
                rf_scope_alloc(result->scope, p->kept.count, (size_t)rf_field_bytes(field), "the fields"));
    gather_kept_values(p, by_scan, field->values);
    const int64_t shape[2] = {p->kept.count, field->count};
    const int rank = field->count > 1 ? 2 : 1;
    rf_result_add(result, (rf_entry){.path = path,
                                     .set = rf_dataset_of(field->kind, field->bytes, rank, shape),
                                     .values = field->values});
    return RF_OK;
}

static rf_status store_fields(prepare_state *p, rf_result *result) {
    rf_scope *scope = result->scope;
    const rf_cloud_file *first = p->input.files[0];
    const rf_point_field **by_scan =
        rf_scope_alloc(scope, p->input.count, sizeof(rf_point_field *), "the fields");
    RF_NEED(by_scan);
    p->kept = (rf_cloud_file){
        .words = {.scope = scope}, .count = p->prepared.source.shape[0], .field_count = COORDINATE_FIELDS};
    RF_NEED(p->kept.fields = rf_scope_alloc(scope, COORDINATE_FIELDS + first->field_count,
                                            sizeof *p->kept.fields, "the fields"));
    for (int i = 0; i < first->field_count; i++) {
        const rf_point_field *field = &first->fields[i];
        const bool is_stale = is_normal(field->name) && may_rotate_points(p);
        if (!is_stale && find_in_all_scans(&p->input, field, by_scan))
            RF_TRY(store_field(p, by_scan, result));
        else
            rf_scope_note(scope,
                          "the field \"%s\" is left out, as it is a normal, or is not alike in all scans",
                          field->name);
    }
    return RF_OK;
}

/* Running. */

static rf_status store(prepare_state *p, rf_result *result) {
    const rf_prepared *prepared = &p->prepared;
    rf_result_add_array(result, "/points/xyz", &prepared->points);
    rf_result_add_doubles(result, "/points/xyz", "stamp", &prepared->stamp, 0, NULL);
    rf_result_add_integers(result, "/points/xyz", "dropped", &prepared->dropped, 0, NULL);
    rf_result_add_array(result, "/points/source", &prepared->source);
    RF_TRY(store_fields(p, result));
    return result->status;
}

static rf_status summarise(rf_scope *scope, const prepare_state *p, rf_outcome *outcome) {
    rf_json_put_number(scope, outcome->summary, "points_read", (double)p->input.points);
    rf_json_put_number(scope, outcome->summary, "points", (double)p->kept.count);
    rf_json_put_number(scope, outcome->summary, "dropped", (double)p->prepared.dropped);
    rf_json_put_number(scope, outcome->summary, "uncovered_seconds", p->prepared.uncovered);
    RF_NEED(outcome->text =
                rf_scope_format(scope, "%s points kept of %s; %s were not finite, and were dropped\n",
                                rf_count_label(p->kept.count).text, rf_count_label(p->input.points).text,
                                rf_count_label(p->prepared.dropped).text));
    return RF_OK;
}

/* A gap in the twists is bridged. Twists that cover nothing at all are on another clock. */
static rf_status check_motion(const rf_task *task, const prepare_state *p) {
    if (p->prepared.uncovered <= LEAST_NOTED_GAP)
        return RF_OK;
    const double *twists = p->odometry.twist.data;
    if (p->odometry.twist.shape[0] > 0 && p->prepared.duration - p->prepared.uncovered <= LEAST_NOTED_GAP)
        return RF_JOB_REFUSE(&task->job,
                             "no twist is within 0.1 s of the scans: the twists start at %.3f s, and the "
                             "scans' stamp is %.3f s; put \"motion\" on the clock of the scans",
                             twists[0], p->prepared.stamp);
    rf_scope_note(task->scope, "for %.3g s no twist is within 0.1 s, so the sensor is taken to stand",
                  p->prepared.uncovered);
    return RF_OK;
}

static rf_status run_task(rf_task *task, const char *job_text, const char *checkpoint_path,
                          rf_outcome *outcome) {
    (void)checkpoint_path;
    rf_scope *scope = task->scope;
    prepare_state *p = task->state;
    p->prepared.size = sizeof p->prepared;
    const rf_status status =
        rf_prepare(p->preparer, p->input.scans, p->input.count, &p->odometry, &p->prepared, scope->error);
    RF_TRY(rf_scope_prefix_error(scope, status, task->job.path));
    RF_TRY(check_motion(task, p));
    rf_outcome_set_done(outcome);
    rf_result_start(scope, "this run", job_text, outcome->stop_reason, &outcome->result);
    RF_TRY(store(p, &outcome->result));
    return summarise(scope, p, outcome);
}

/* The sensor's pose holds for as long as the points keep their frame. */
static void keep_viewpoint(rf_scope *scope, prepare_state *p) {
    const rf_cloud_file *first = p->input.files[0];
    if (!first->has_viewpoint)
        return;
    if (p->input.count > 1 || p->input.scans[0].mount || rf_preparer_has(p->preparer, RF_PREPARE_TRANSFORM)) {
        rf_scope_note(scope, "%s: its VIEWPOINT is left out, as the points change their frame",
                      first->words.path);
        return;
    }
    p->kept.has_viewpoint = true;
    memcpy(p->kept.viewpoint, first->viewpoint, sizeof first->viewpoint);
}

static rf_status export_file(const rf_task *task, const rf_result *result, rf_output *output) {
    (void)result;
    prepare_state *p = task->state;
    keep_viewpoint(task->scope, p);
    const rf_type type = export_type(&p->input);
    const double *points = p->prepared.points.data;
    for (int axis = 0; axis < COORDINATE_FIELDS; axis++) {
        rf_point_field *field = &p->kept.fields[axis];
        *field = (rf_point_field){
            .name = {"xyz"[axis]}, .kind = 'f', .bytes = (int)rf_type_bytes(type), .count = 1};
        RF_NEED(field->values =
                    rf_scope_alloc(task->scope, p->kept.count, (size_t)field->bytes, "the points"));
        for (int64_t i = 0; i < p->kept.count; i++)
            rf_store_value(field->values + i * field->bytes, type, points[3 * i + axis]);
    }
    const rf_encoding encoding = (rf_encoding)rf_job_choice(&task->job, RF_KEY_ENCODING);
    RF_TRY(p->exports_ply ? rf_ply_write(&p->kept, encoding, output)
                          : rf_pcd_write(&p->kept, encoding, output));
    rf_output_sync(output);
    return rf_output_status(task->scope, output);
}

rf_prepare_figure_inputs rf_prepare_figures(const rf_task *task) {
    const prepare_state *p = task->state;
    return (rf_prepare_figure_inputs){.scans = p->input.scans, .count = p->input.count};
}

const rf_task_methods rf_prepare_methods = {
    .open = open_task, .plan = plan_task, .describe = describe, .run = run_task, .export = export_file};
