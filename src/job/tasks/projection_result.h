/* What the task `project` does alike for one volume and for bodies. */
#pragma once

#include "job/inputs/physics.h"
#include "job/inputs/views.h"
#include "job/tasks/task.h"
#include "ops/render.h"

/* Renders the call's views into `images` on the host, with the job's photons and seed. */
rf_status rf_render_job_views(const rf_job *job, const rf_physics_model *model, rf_render_call call,
                              void *images);

/* Starts the result, with all but the poses. Of `images`, the caller sets how they are made. */
rf_status rf_projection_finish(rf_task *task, const char *job_text, const rf_views *views,
                               const rf_physics_input *physics, rf_entry images, rf_outcome *outcome);
