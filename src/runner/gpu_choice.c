/* Whether a job whose back end is "auto" runs on a GPU. */
#include "runner/runner.h"
#include "selftest/known_answers.h"

#include <stdlib.h>

/* A smaller job would hardly repay the start of CUDA. This is an estimate, not measured on a GPU. */
static const int64_t MIN_SAMPLES = INT64_C(1) << 32;

static bool is_large(const rf_task *task) {
    const char *stated = getenv("RAYFIT_GPU_SAMPLES");
    return task->budget.ray_samples > (stated ? strtoll(stated, NULL, 10) : MIN_SAMPLES);
}

void rf_runner_choose_gpu(rf_runner *runner) {
    rf_scope *scope = runner->task.scope;
    if (!runner->context.may_take_gpu || scope->communicator || !is_large(&runner->task) ||
        !rf_device_count())
        return;
    rf_error cause;
    if (rf_context_create("cuda", 1, &runner->gpu, &cause) != RF_OK ||
        rf_check_known_answers(runner->gpu, &cause) != RF_OK) {
        rf_scope_note(scope, "the GPU is not used: %s", cause.message);
        return;
    }
    runner->context.backend = runner->gpu->backend;
    runner->context.device = runner->gpu->device;
}
