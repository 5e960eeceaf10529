/* A job's memory: what it may take, and whether its plan fits. */
#include "io/memory.h"
#include "report/report.h"
#include "runner/runner.h"

enum { THREAD_STACK_BYTES = 256 << 10 };

/* The job's text is printed once, and read back from the result or printed by `check`. Ranks print it again
   to compare it, and a checkpoint holds it too. */
static int64_t job_bytes(const rf_runner *runner) {
    const rf_task *task = &runner->task;
    int texts = 2;
    if (rf_file_has_contents(runner->outputs.checkpoint))
        texts++;
    if (task->ranks > 1)
        texts++;
    return rf_job_bytes(&task->job, texts);
}

/* All that is neither the task's inputs nor its work. */
static int64_t overhead_bytes(const rf_runner *runner) {
    const rf_task *task = &runner->task;
    return RF_PROCESS_BYTES + (int64_t)THREAD_STACK_BYTES * task->context->threads + job_bytes(runner) +
           task->budget.geometry_bytes;
}

static int64_t report_bytes(const rf_runner *runner) {
    return runner->outputs.draws_page ? rf_report_bytes(runner->task.budget.picture_values) : 0;
}

rf_status rf_runner_set_budget(rf_runner *runner) {
    rf_task *task = &runner->task;
    rf_scope *scope = task->scope;
    const int64_t ranks_on_machine = scope->communicator ? scope->communicator->ranks.neighbours : 1;
    int64_t available = rf_memory_available() / ranks_on_machine;
    if (scope->options.memory)
        available = rf_min(available, scope->options.memory);
    const int64_t own_limit = available - overhead_bytes(runner) - report_bytes(runner);
    task->budget.limit = rf_communicator_minimum(scope->communicator, own_limit);
    task->budget.has_device = task->context->device != NULL;
    const int64_t on_device = task->budget.has_device ? rf_device_free_bytes(task->context->device) : 0;
    task->budget.device_limit = rf_communicator_minimum(scope->communicator, on_device);
    return rf_context_finish(task->context, RF_OK, scope->error);
}

static rf_status refuse_memory(const rf_task *task, bool on_device, int64_t needed, int64_t available) {
    return RF_FAIL(
        task->scope->error, RF_NO_MEMORY,
        "%s: this job needs %s of %s, but only %s is available; use a smaller volume or smaller images%s",
        task->job.path, rf_bytes_label(needed).text, on_device ? "GPU memory" : "memory",
        rf_bytes_label(available).text, on_device ? ", or a CPU back end" : "");
}

static rf_status check_host_memory(rf_runner *runner, bool inputs_are_loaded) {
    const rf_task *task = &runner->task;
    const rf_budget *budget = &task->budget;
    const int64_t inputs_and_work = rf_budget_host_bytes(budget, runner->needs.work);
    const int64_t work = inputs_and_work - budget->input_bytes;
    /* When the report is drawn, at least half of the work's memory is free again. */
    const int64_t extra_for_report = rf_max(report_bytes(runner) - work / 2, 0);
    runner->peak_bytes =
        rf_size_add(inputs_and_work, extra_for_report + budget->held_bytes + overhead_bytes(runner));

    const int64_t stated = task->scope->options.memory;
    if (stated && runner->peak_bytes > stated)
        return refuse_memory(task, false, runner->peak_bytes, stated);
    const int64_t still_to_allocate = inputs_are_loaded ? work : inputs_and_work;
    const int64_t available = rf_memory_available();
    if (still_to_allocate > available)
        return refuse_memory(task, false, runner->peak_bytes, available);
    return RF_OK;
}

static rf_status check_device_memory(rf_runner *runner) {
    const rf_task *task = &runner->task;
    runner->device_bytes = rf_budget_device_bytes(&task->budget, runner->needs.work);
    const int64_t available = rf_device_free_bytes(task->context->device);
    rf_status status = RF_OK;
    runner->gpu_is_too_small = runner->device_bytes > available;
    if (runner->gpu_is_too_small)
        status = refuse_memory(task, true, runner->device_bytes, available);
    return rf_context_finish(task->context, status, task->scope->error);
}

rf_status rf_runner_check_memory(rf_runner *runner, bool inputs_are_loaded) {
    RF_TRY(check_host_memory(runner, inputs_are_loaded));
    return runner->task.context->device ? check_device_memory(runner) : RF_OK;
}
