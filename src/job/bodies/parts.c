#include "job/bodies/parts.h"

#include "geometry/field_of_view.h"
#include "numeric/vec3.h"

/* In voxels: how far a label map's corners may lie from the volume's. */
static const double GRID_TOLERANCE = 0.1;
enum { NO_OWNER = RF_MAX_BODIES, MAX_LABELS = 1024 };
/* The tissue around a part is sampled so many voxels outside it, beyond its blurred edge. */
enum { SURROUNDING_STEP = 2 };

static bool lies_on_grid(const rf_volume_file *labels, const rf_grid *grid) {
    if (memcmp(labels->voxels.shape, grid->shape, sizeof grid->shape) != 0)
        return false;
    double distance = 0;
    for (int i = 0; labels->placed_by && !labels->takes_spacing && i < 12; i++)
        distance +=
            fabs(labels->grid.affine[i] - grid->affine[i]) * (i % 4 < 3 ? (double)grid->shape[2 - i % 4] : 1);
    return distance <= GRID_TOLERANCE * rf_grid_spacing(grid, 0);
}

rf_status rf_parts_open(rf_job *job, rf_volume_input *volume, rf_volume_file *labels) {
    RF_TRY(rf_volume_input_open_with_units(job, volume));
    if (!rf_job_has(job, RF_KEY_LABEL_MAP))
        return RF_OK;
    const char *path = rf_job_file(job, RF_KEY_LABEL_MAP);
    RF_NEED(path);
    RF_TRY(rf_volume_open(job->scope, path, NULL, labels));
    if (lies_on_grid(labels, &volume->file.grid))
        return RF_OK;
    return RF_REFUSE(
        job->scope->error,
        "%s: its %s voxels do not lie where the volume's %s do; resample it to the volume's grid", path,
        rf_shape_label(labels->voxels.shape, 3).text, rf_shape_label(volume->file.grid.shape, 3).text);
}

rf_status rf_part_check(const rf_job *job, rf_job *item) {
    if (rf_job_has(item, RF_KEY_BODY_LABELS) && !rf_job_has(job, RF_KEY_LABEL_MAP))
        return RF_JOB_REFUSE(item, "its \"labels\" need a label map, in \"volume.labels\"");
    if (rf_job_has(item, RF_KEY_BODY_LABELS) && rf_job_length(item, RF_KEY_BODY_LABELS) > MAX_LABELS)
        return RF_JOB_REFUSE(item, "it may have at most %d labels", MAX_LABELS);
    if (rf_job_has(item, RF_KEY_BODY_HOUNSFIELD) && !rf_volume_is_in_hounsfield_units(job))
        return RF_JOB_REFUSE(item, "\"hounsfield\" needs a \"volume\" in those units");
    return RF_OK;
}

int64_t rf_parts_bytes(const rf_volume_input *volume, const rf_volume_file *labels) {
    const int64_t owner_bytes = rf_array_given(&volume->voxels) ? rf_array_count(&volume->voxels) : 0;
    const int64_t label_bytes = rf_size_mul(rf_stack_count(&labels->voxels), sizeof(float));
    return rf_size_add(owner_bytes, rf_size_add(label_bytes, rf_stack_reading_bytes(&labels->voxels)));
}

typedef struct cutter {
    rf_job *job;
    const rf_grid *grid;
    const float *values, *labels;
    uint8_t *owners; /* each voxel's body */
} cutter;

typedef struct part_rule {
    double labels[MAX_LABELS];
    int64_t label_count; /* 0 for any */
    double low, high;    /* per mm */
} part_rule;

static part_rule rule_of(const rf_job *job, const rf_job *item) {
    part_rule rule = {.low = -INFINITY, .high = INFINITY};
    if (rf_job_has(item, RF_KEY_BODY_LABELS)) {
        rule.label_count = rf_job_length(item, RF_KEY_BODY_LABELS);
        rf_job_numbers(item, RF_KEY_BODY_LABELS, rule.labels);
    }
    if (rf_job_has(item, RF_KEY_BODY_HOUNSFIELD)) {
        double range[2];
        rf_job_numbers(item, RF_KEY_BODY_HOUNSFIELD, range);
        rule.low = rf_attenuation_of_hounsfield(rf_job_number(job, RF_KEY_WATER), range[0]);
        rule.high = rf_attenuation_of_hounsfield(rf_job_number(job, RF_KEY_WATER), range[1]);
    }
    return rule;
}

static bool has_label(const part_rule *rule, float label) {
    for (int64_t i = 0; i < rule->label_count; i++)
        if (rule->labels[i] == label)
            return true;
    return false;
}

/* Marks a body's voxels, and gives their ranges along z, y and x. */
static rf_status claim(const cutter *c, int body, const rf_job *item, rf_range box[3]) {
    const part_rule rule = rule_of(c->job, item);
    const int64_t *shape = c->grid->shape;
    for (int64_t i = 0; i < rf_size_product(shape, 3); i++) {
        if (c->values[i] < rule.low || c->values[i] > rule.high ||
            (rule.label_count && !has_label(&rule, c->labels[i])))
            continue;
        if (c->owners[i] != NO_OWNER)
            return RF_JOB_REFUSE(
                c->job, "bodies[%d] and [%d] both have the voxel %s (z, y, x), but it can move with only one",
                c->owners[i], body, rf_index_label(shape, 3, i).text);
        c->owners[i] = (uint8_t)body;
        const int64_t index[3] = {i / (shape[1] * shape[2]), i / shape[2] % shape[1], i % shape[2]};
        for (int axis = 0; axis < 3; axis++)
            box[axis] = rf_range_hull(box[axis], (rf_range){.first = index[axis], .count = 1});
    }
    if (!box[0].count)
        return RF_JOB_REFUSE(c->job, "no voxel has the labels or the Hounsfield units of the body \"%s\"",
                             rf_job_text(item, RF_KEY_BODY_NAME));
    return RF_OK;
}

/* The mean of the voxels of no body just outside a part, along its rows. */
static double surrounding_value(const cutter *c, int body, const rf_range box[3]) {
    const int64_t *shape = c->grid->shape;
    double sum = 0, count = 0;
    for (int64_t z = box[0].first; z < rf_range_end(box[0]); z++)
        for (int64_t y = box[1].first; y < rf_range_end(box[1]); y++)
            for (int64_t x = 0, row = (z * shape[1] + y) * shape[2]; x + SURROUNDING_STEP < shape[2]; x++) {
                const int64_t ends[2] = {row + x, row + x + SURROUNDING_STEP};
                for (int side = 0; side < 2 && c->owners[row + x + 1] == NO_OWNER; side++)
                    if (c->owners[ends[side]] == body && c->owners[ends[1 - side]] == NO_OWNER) {
                        sum += c->values[ends[1 - side]];
                        count++;
                    }
            }
    return count > 0 ? sum / count : 0;
}

/* A radiograph shows a bone by what it has beyond the tissue whose place it takes, so a fit takes that off.
 */
static rf_status cut_out(const cutter *c, int index, const rf_range box[3], rf_body *body) {
    const bool is_fit = rf_job_choice(c->job, RF_KEY_TASK) == RF_TASK_REGISTER;
    const double level = is_fit ? surrounding_value(c, index, box) : 0;
    const int64_t *shape = c->grid->shape;
    body->grid = *c->grid;
    const v3 corner = {(double)box[2].first, (double)box[1].first, (double)box[0].first};
    for (long axis = 0; axis < 3; axis++) {
        body->grid.shape[axis] = box[axis].count;
        body->grid.affine[4 * axis + 3] += v3_dot(v3_set(c->grid->affine + 4 * axis), corner);
    }
    float *to = rf_scope_alloc(c->job->scope, rf_size_product(body->grid.shape, 3), sizeof *to, "a body");
    RF_NEED(to);
    body->volume = rf_array_dense(to, RF_F32, 3, body->grid.shape);
    for (int64_t z = box[0].first; z < rf_range_end(box[0]); z++)
        for (int64_t y = box[1].first; y < rf_range_end(box[1]); y++)
            for (int64_t x = box[2].first; x < rf_range_end(box[2]); x++) {
                const int64_t at = (z * shape[1] + y) * shape[2] + x;
                *to++ = c->owners[at] == index ? (float)(c->values[at] - level) : 0;
            }
    rf_job item = rf_job_item(c->job, RF_KEY_BODIES, index);
    rf_sha sha = rf_sha_start(c->job->scope);
    rf_sha_array(&sha, "voxels", &body->volume);
    rf_sha_doubles(&sha, "affine", body->grid.affine, 16);
    return rf_job_pin(&item, RF_KEY_BODY_DIGEST, rf_job_text(&item, RF_KEY_BODY_NAME), &sha);
}

rf_status rf_parts_cut(rf_job *job, rf_volume_input *volume, rf_volume_file *labels, rf_body *bodies) {
    RF_TRY(rf_volume_input_fill_water(job));
    RF_TRY(rf_volume_input_read_attenuation(job, volume));
    if (labels->path)
        RF_TRY(rf_volume_read(job->scope, labels));
    rf_scope_start_timing(job->scope, RF_COMPUTING);
    const int64_t voxels = rf_array_count(&volume->voxels), count = rf_job_length(job, RF_KEY_BODIES);
    const cutter c = {.job = job,
                      .grid = &volume->file.grid,
                      .values = volume->voxels.data,
                      .labels = labels->voxels.values,
                      .owners = rf_scope_alloc(job->scope, voxels, 1, "the bodies' voxels")};
    RF_NEED(c.owners);
    memset(c.owners, NO_OWNER, (size_t)voxels);
    rf_range boxes[RF_MAX_BODIES][3] = {0};
    for (int i = 0; i < count; i++) {
        const rf_job item = rf_job_item(job, RF_KEY_BODIES, i);
        if (rf_body_is_part(&item))
            RF_TRY(claim(&c, i, &item, boxes[i]));
    }
    for (int i = 0; i < count; i++)
        if (boxes[i][0].count)
            RF_TRY(cut_out(&c, i, boxes[i], &bodies[i]));
    return RF_OK;
}
