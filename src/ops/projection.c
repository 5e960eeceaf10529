/* The public projections and backprojections, which copy their arrays to and from a device. */
#include "base/error.h"
#include "base/fpmode.h"
#include "ops/operator.h"
#include "ops/projector_call.h"

/* The selected volume at one of its poses, or at all. */
static rf_status project_part(const rf_projector_call *c, int64_t volume, int64_t pose,
                              const rf_array *images, const rf_array *derivative, rf_error *error) {
    const rf_array out = rf_batch_part(&c->batch, images, 3, volume, pose);
    rf_project_call call = {.scene = &c->scene, .images = rf_array_broadcast(&out, &out)};
    if (pose == RF_ALL_POSES)
        call.batch = (rf_trial_batch){.trials = c->trials, .count = (int)c->batch.poses_a_volume};
    else
        call.trial = c->trials[pose];
    for (int n = 0; n < RF_POSE_PARAMETERS && rf_array_given(derivative); n++) {
        rf_array component = rf_batch_part(&c->batch, derivative, 4, volume, pose);
        component.rank--;
        component.data = (char *)component.data + n * component.strides[component.rank];
        call.derivative[n] = rf_array_broadcast(&component, &out);
    }
    const rf_faults faults = rf_operator_forward(c->projector->context, c->projector->forward.memory, &call);
    if (faults.count == 0)
        return RF_OK;
    const rf_geometry *g = &c->scene.geometry;
    return RF_FAIL(error, RF_BAD_RESULT,
                   "%s line integrals are not finite, the first in view %s: the volume holds NaN, infinity "
                   "or huge values",
                   rf_count_label(faults.count).text,
                   rf_count_label(faults.first / (g->rows * g->columns) % g->views).text);
}

/* An aligned pose has kernels of its own. Then the poses go one by one, to keep the bits of single calls. */
static bool takes_poses_together(const rf_projector_call *c) {
    for (int64_t i = 0; i < c->batch.poses_a_volume; i++)
        if (rf_scene_is_aligned(&c->scene, &c->trials[i]))
            return false;
    return c->batch.poses_a_volume > 1;
}

static rf_status project(rf_projector_call *c, const rf_array *images, const rf_array *derivative,
                         rf_error *error) {
    RF_TRY(rf_projector_call_check(c, images, "the image array", RF_OUTPUT, 0, error));
    if (rf_array_given(derivative))
        RF_TRY(
            rf_projector_call_check(c, derivative, "the derivative", RF_OUTPUT, RF_POSE_PARAMETERS, error));
    RF_TRY(rf_projector_reserve(c->projector, RF_FORWARD, (int)c->batch.poses_a_volume, error));
    rf_array out = *images;
    rf_array derivatives = rf_array_given(derivative) ? *derivative : (rf_array){0};
    rf_copy_output_from_device(&c->copies, &out);
    rf_copy_output_from_device(&c->copies, &derivatives);
    RF_TRY(rf_device_copies_status(&c->copies, error));
    for (int64_t volume = 0; volume < c->batch.volumes; volume++) {
        RF_TRY(rf_projector_call_select(c, volume, error));
        const bool together = takes_poses_together(c);
        if (together)
            RF_TRY(project_part(c, volume, RF_ALL_POSES, &out, &derivatives, error));
        for (int64_t pose = 0; !together && pose < c->batch.poses_a_volume; pose++)
            RF_TRY(project_part(c, volume, pose, &out, &derivatives, error));
    }
    return RF_OK;
}

rf_status rf_project_batch(rf_projector *projector, const rf_batch *batch, const rf_array *images,
                           const rf_array *derivative, rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    rf_projector_call call;
    rf_status status = rf_projector_call_start(&call, projector, batch, RF_INPUT, error);
    if (status == RF_OK)
        status = project(&call, images, derivative, error);
    status = rf_projector_call_finish(&call, status, error);
    rf_fp_leave(&mode);
    return status;
}

rf_status rf_project(rf_projector *projector, const rf_array *volume, const double *pose,
                     const rf_array *images, const rf_array *derivative, rf_error *error) {
    const rf_batch batch = rf_single_batch(volume, pose);
    return rf_project_batch(projector, &batch, images, derivative, error);
}

static rf_status backproject(rf_projector_call *c, const rf_array *images, rf_error *error) {
    RF_TRY(rf_projector_call_check(c, images, "the image array", RF_INPUT, 0, error));
    const rf_trial_batch poses = {.trials = c->trials, .count = (int)c->batch.poses_a_volume};
    RF_TRY(rf_projector_reserve(c->projector, RF_ADJOINT, poses.count, error));
    rf_array in = *images;
    rf_copy_input_to_device(&c->copies, &in);
    RF_TRY(rf_device_copies_status(&c->copies, error));
    for (int64_t volume = 0; volume < c->batch.volumes; volume++) {
        RF_TRY(rf_projector_call_select(c, volume, error));
        const rf_array part = rf_batch_part(&c->batch, &in, 3, volume, RF_ALL_POSES);
        const rf_array merged = rf_array_broadcast(&part, &part);
        if (!rf_operator_adjoint(c->projector->context, c->projector->adjoint.memory, &c->scene, poses,
                                 &merged))
            return RF_REFUSE(error, "the images hold NaN, infinity or huge values");
    }
    return RF_OK;
}

rf_status rf_backproject_batch(rf_projector *projector, const rf_array *images, const rf_batch *batch,
                               rf_error *error) {
    const fenv_t mode = rf_fp_enter();
    rf_projector_call call;
    rf_status status = rf_projector_call_start(&call, projector, batch, RF_OUTPUT, error);
    if (status == RF_OK)
        status = backproject(&call, images, error);
    status = rf_projector_call_finish(&call, status, error);
    rf_fp_leave(&mode);
    return status;
}

rf_status rf_backproject(rf_projector *projector, const rf_array *images, const double *pose,
                         const rf_array *volume, rf_error *error) {
    const rf_batch batch = rf_single_batch(volume, pose);
    return rf_backproject_batch(projector, images, &batch, error);
}
