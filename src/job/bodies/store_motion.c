/* The entries of a result of bodies. Their values are gathered from the fits as they are written. */
#include "job/bodies/motion.h"

#include <stddef.h>

enum { BLOCK_FRAMES = 256 };

/* One field of a list of structs. */
typedef struct column {
    const char *first;
    size_t stride;
} column;

static rf_status gather(const rf_entry *entry, int64_t first, int64_t count, void *to) {
    const column *c = entry->source;
    const size_t bytes = (size_t)rf_entry_slice_bytes(entry);
    for (int64_t i = 0; i < count; i++)
        memcpy((char *)to + (size_t)i * bytes, c->first + (size_t)(first + i) * c->stride, bytes);
    return RF_OK;
}

typedef struct storing {
    rf_result *result;
    const char *group, *name; /* of the body or the joint */
    int64_t frames;
    size_t stride;
} storing;

/* NULL if the result has failed. */
static const char *path_of(const storing *s, const char *rest) {
    const char *path =
        rf_scope_format(s->result->scope, "/%s%s%s/%s", s->group, *s->name ? "/" : "", s->name, rest);
    if (!path && s->result->status == RF_OK)
        s->result->status = RF_NO_MEMORY;
    return path;
}

/* `set` is that of one frame's value. */
static void add_frames(const storing *s, const char *rest, const void *first, rf_dataset set) {
    column *c = rf_scope_alloc(s->result->scope, 1, sizeof *c, "the poses");
    const char *path = path_of(s, rest);
    if (!c || !path) {
        s->result->status = RF_NO_MEMORY;
        return;
    }
    *c = (column){.first = first, .stride = s->stride};
    const int64_t shape[3] = {s->frames, set.shape[0], set.shape[1]};
    rf_result_add(s->result, (rf_entry){.path = path,
                                        .set = rf_dataset_of(set.kind, set.bytes, set.rank + 1, shape),
                                        .make = gather,
                                        .source = c,
                                        .block = BLOCK_FRAMES});
}

/* A square matrix, or with the side 0 one number. */
static rf_dataset doubles(int64_t side) {
    return rf_dataset_of('f', sizeof(double), side ? 2 : 0, (const int64_t[]){side, side});
}

static void add_square(const storing *s, const char *rest, const double *values, int64_t side) {
    const char *path = path_of(s, rest);
    if (path)
        rf_result_add_doubles(s->result, path, NULL, values, 2, (const int64_t[]){side, side});
}

static void store_body(const rf_body_motion *motion, int body, bool is_sequence, rf_result *result) {
    const rf_body_fit *first = rf_motion_fit(motion, 0, body),
                      *last = rf_motion_fit(motion, motion->frames - 1, body);
    storing s = {.result = result,
                 .group = "bodies",
                 .name = motion->bodies->items[body].name,
                 .frames = motion->frames,
                 .stride = (size_t)motion->bodies->count * sizeof *first};
    add_square(&s, "pose/matrix", last->pose, 4);
    add_square(&s, "pose/covariance", last->covariance, 6);
    const char *covariance = path_of(&s, "pose/covariance");
    if (covariance)
        rf_result_add_doubles(result, covariance, "centre", last->centre, 1, (const int64_t[]){3});
    if (last->second_pose[15] != 0)
        add_square(&s, "pose/second_matrix", last->second_pose, 4);
    add_frames(&s, "stop", &first->stop, rf_dataset_of('i', sizeof first->stop, 0, NULL));
    add_frames(&s, "unexplained", &first->unexplained, doubles(0));
    if (is_sequence) {
        add_frames(&s, "poses/matrix", first->pose, doubles(4));
        add_frames(&s, "poses/covariance", first->covariance, doubles(6));
        add_frames(&s, "poses/second_matrix", first->second_pose, doubles(4));
        add_frames(&s, "poses/stop", &first->stop, rf_dataset_of('i', sizeof first->stop, 0, NULL));
    }
    s.group = "nuisance/bodies";
    add_frames(&s, "opacity", &first->opacity, doubles(0));
    add_frames(&s, "opacity_sigma", &first->opacity_sigma, doubles(0));
}

static rf_status store_joint(const rf_joint_input *joint, int64_t frames, rf_result *result) {
    double(*degrees)[2][3] = rf_scope_alloc(result->scope, frames, sizeof *degrees, "the joints");
    RF_NEED(degrees);
    for (int64_t frame = 0; frame < frames; frame++)
        rf_joint_angles(&joint->poses[frame], degrees[frame][0], degrees[frame][1]);
    storing s = {.result = result,
                 .group = "joints",
                 .name = joint->name,
                 .frames = frames,
                 .stride = sizeof *joint->poses};
    add_frames(&s, "matrix", joint->poses->matrix, doubles(4));
    add_frames(&s, "covariance", joint->poses->covariance, doubles(6));
    const rf_dataset three = rf_dataset_of('f', sizeof(double), 1, (const int64_t[]){3});
    s.stride = sizeof *degrees;
    add_frames(&s, "angles_deg", degrees[0][0], three);
    add_frames(&s, "angles_sigma_deg", degrees[0][1], three);
    return RF_OK;
}

rf_status rf_motion_store(const rf_body_motion *motion, bool is_sequence, rf_result *result) {
    const int64_t side = rf_motion_covariance_side(motion);
    for (int body = 0; body < motion->bodies->count; body++)
        store_body(motion, body, is_sequence, result);
    rf_result_add_doubles(result, "/covariance", NULL, motion->covariances, 3,
                          (const int64_t[]){motion->frames, side, side});
    const rf_body_fit *first = motion->fits;
    const storing s = {.result = result,
                       .group = "nuisance",
                       .name = "",
                       .frames = motion->frames,
                       .stride = (size_t)motion->bodies->count * sizeof *first};
    add_frames(&s, "blur_variance", &first->blur, doubles(0));
    add_frames(&s, "blur_variance_sigma", &first->blur_sigma, doubles(0));
    add_frames(&s, "polarity", &first->polarity, rf_dataset_of('i', sizeof first->polarity, 0, NULL));
    for (int i = 0; i < motion->joint_count; i++)
        RF_TRY(store_joint(&motion->joints[i], motion->frames, result));
    return result->status;
}

int64_t rf_motion_bytes(const rf_body_motion *motion) {
    enum { HISTORY_BYTES = 200 }; /* a row, in arrays that grow by copies */
    const int64_t side = rf_motion_covariance_side(motion);
    return motion->frames *
           (motion->bodies->count * (int64_t)sizeof(rf_body_fit) + side * side * (int64_t)sizeof(double) +
            motion->joint_count * (int64_t)(sizeof(rf_joint_pose) + sizeof(double[6])) + HISTORY_BYTES);
}
