/* The motion of bodies as a table, as Autoscoper's tracking data, and as ITK transforms. */
#include "fit/bodies/verdict.h"
#include "io/names.h"
#include "job/bodies/motion.h"
#include "job/export.h"
#include "job/export_folder.h"
#include "numeric/trig.h"
#include "rayfit/pose.h"

#include <inttypes.h>

rf_status rf_motion_check_export(rf_job *job) {
    const char *path = rf_job_text(job, RF_KEY_EXPORT);
    if (!path || rf_ends_in(path, ".csv") || rf_ends_in(path, ".tra"))
        return RF_OK;
    return RF_JOB_REFUSE(
        job, "with bodies, the name in \"export\" must end in .csv or .tra; \"export_transforms\" "
             "names a folder for ITK's transforms");
}

/* CSV. */

static void add_headings(rf_output *output, const char *name, const char *const *words, int count,
                         const char *ending) {
    for (int i = 0; i < count; i++)
        rf_output_print(output, ",%s_%s%s", name, words[i], ending);
}

static void add_numbers(rf_output *output, const double *numbers, int count) {
    for (int i = 0; i < count; i++)
        rf_output_print(output, ",%s", rf_digits_of(numbers[i]).text);
}

static void write_headings(const rf_body_motion *motion, rf_output *output) {
    static const char *const of_body[] = {"tx", "ty", "tz", "rx_deg", "ry_deg", "rz_deg"};
    static const char *const of_joint[] = {"tx", "ty", "tz", "angle1_deg", "angle2_deg", "angle3_deg"};
    rf_output_print(output, "frame");
    for (const rf_body_input *b = motion->bodies->items; b < motion->bodies->items + motion->bodies->count;
         b++) {
        rf_output_print(output, ",%s_verdict", b->name);
        add_headings(output, b->name, of_body, RF_COUNT(of_body), "");
        add_headings(output, b->name, of_body, RF_COUNT(of_body), "_sigma");
        for (int i = 0; i < 12; i++)
            rf_output_print(output, ",%s_m%d%d", b->name, i / 4, i % 4);
    }
    for (const rf_joint_input *j = motion->joints; j < motion->joints + motion->joint_count; j++) {
        add_headings(output, j->name, of_joint, RF_COUNT(of_joint), "");
        add_headings(output, j->name, of_joint, RF_COUNT(of_joint), "_sigma");
    }
    rf_output_print(output, "\n");
}

static void write_body_cells(const rf_body_fit *fit, rf_output *output) {
    double values[6], sigmas[6];
    rf_pose_decompose(fit->pose, fit->centre, values + 3, values);
    for (long i = 0; i < 6; i++) {
        const double unit = i < 3 ? 1 : 180 / RF_PI;
        values[i] *= unit;
        sigmas[i] = unit * sqrt(fit->covariance[7 * i]);
    }
    rf_output_print(output, ",%s", rf_stop_name(fit->stop));
    add_numbers(output, values, 6);
    add_numbers(output, sigmas, 6);
    add_numbers(output, fit->pose, 12);
}

static void write_joint_cells(const rf_joint_pose *pose, rf_output *output) {
    double values[6], sigmas[6];
    for (long i = 0; i < 3; i++) {
        values[i] = pose->matrix[4 * i + 3];
        sigmas[i] = sqrt(pose->covariance[7 * i]);
    }
    rf_joint_angles(pose, values + 3, sigmas + 3);
    add_numbers(output, values, 6);
    add_numbers(output, sigmas, 6);
}

static void write_table(const rf_body_motion *motion, rf_output *output) {
    write_headings(motion, output);
    for (int64_t frame = 0; frame < motion->frames; frame++) {
        rf_output_print(output, "%" PRId64, frame);
        for (int body = 0; body < motion->bodies->count; body++)
            write_body_cells(rf_motion_fit(motion, frame, body), output);
        for (int i = 0; i < motion->joint_count; i++)
            write_joint_cells(&motion->joints[i].poses[frame], output);
        rf_output_print(output, "\n");
    }
}

/* Autoscoper. */

/* Autoscoper puts a stack's origin at the outer corner of its first column, last row and first slice. Its x
   runs along the rows, its y up the columns, and its z against the slices. Gives the matrix from there to the
   file's frame. */
static void from_autoscoper_frame(const rf_grid *grid, double matrix[16]) {
    const v3 corner = {-0.5, (double)grid->shape[1] - 0.5, -0.5};
    const m3 steps = m3_transpose(m3_set(grid->affine, 4));
    for (long row = 0; row < 3; row++) {
        const double *own = grid->affine + 4 * row;
        for (int axis = 0; axis < 3; axis++)
            matrix[4 * row + axis] = (axis == 0 ? 1 : -1) * own[axis] / v3_norm(steps.row[axis]);
        matrix[4 * row + 3] = own[3] + v3_dot(v3_set(own), corner);
    }
}

/* A line for each frame, with each body's matrix by rows. NaN stands for a frame that was not tracked. */
static void write_tracking_data(const rf_body_motion *motion, rf_output *output) {
    for (int64_t frame = 0; frame < motion->frames; frame++) {
        for (int body = 0; body < motion->bodies->count; body++) {
            const rf_body_fit *fit = rf_motion_fit(motion, frame, body);
            const rf_volume_file *volume = motion->bodies->items[body].volume_file;
            double own[16] = {[0] = 1, [5] = 1, [10] = 1, [15] = 1};
            if (volume)
                from_autoscoper_frame(&volume->grid, own);
            for (int i = 0; i < 16; i++) {
                double value = 0;
                for (int k = 0; k < 4; k++)
                    value += fit->pose[i / 4 * 4 + k] * own[4 * k + i % 4];
                rf_output_print(output, "%s%s", body || i ? "," : "",
                                rf_body_is_found(fit->stop) ? rf_digits_of(value).text : "NaN");
            }
        }
        rf_output_print(output, "\n");
    }
}

rf_status rf_motion_export(rf_scope *scope, const rf_body_motion *motion, rf_output *output) {
    if (rf_ends_in(output->path, ".csv"))
        write_table(motion, output);
    else
        write_tracking_data(motion, output);
    rf_output_sync(output);
    return rf_output_status(scope, output);
}

/* ITK. */

typedef struct body_frames {
    rf_scope *scope;
    const rf_body_motion *motion;
    int body;
} body_frames;

static rf_status write_transform(void *argument, int64_t frame, rf_output *output) {
    const body_frames *b = argument;
    /* A mesh's file has no convention, so its axes stay as they are. */
    const rf_volume_file unchanged = {.lps = true}, *volume = b->motion->bodies->items[b->body].volume_file;
    return rf_export_transform(b->scope, rf_motion_fit(b->motion, frame, b->body)->pose,
                               volume ? volume : &unchanged, output);
}

rf_status rf_motion_export_transforms(const rf_job *job, const rf_body_motion *motion) {
    for (int body = 0; body < motion->bodies->count; body++) {
        const rf_numbered_files files = {.job = job,
                                         .key = RF_KEY_EXPORT_TRANSFORMS,
                                         .stem = motion->bodies->items[body].name,
                                         .ending = ".tfm"};
        if (!motion->fits)
            RF_TRY(rf_numbered_files_check(&files));
        else
            RF_TRY(
                rf_numbered_files_write(&files, motion->frames, write_transform,
                                        &(body_frames){.scope = job->scope, .motion = motion, .body = body}));
    }
    return RF_OK;
}
