/* The table of functions that every back end implements, and the context through which they are called.

   A back end with a device runs its calls in order, but may return before they have run; only a call that
   gives something to the host waits. Its first failure is remembered, and makes all later calls do nothing
   and give zeros, until rf_context_finish reports it. */
#pragma once

#include "backend/blocks.h"
#include "backend/calls.h"
#include "backend/device.h"
#include "backend/maps.h"
#include "base/error.h"
#include "base/pool.h"

typedef struct rf_backend {
    const char *name;
    /* Returns false when it is out of memory. */
    bool (*objective)(const rf_context *context, const rf_objective_call *call, rf_objective_result *result);
    /* The faults are pixels whose mean is not one that U32 counts can have. */
    rf_faults (*simulate)(const rf_context *context, const rf_simulate_call *call);

    /* The size of `work` for `project` and `pose_pass`, with these views and trials or fewer. */
    int64_t (*work_bytes)(const rf_context *context, const rf_scene *scene, int trial_count);
    int64_t (*layout_bytes)(const rf_scene *scene);
    /* The faults are pixels that are not finite. */
    rf_faults (*project)(const rf_context *context, void *work, const rf_project_call *call);
    void (*pose_pass)(const rf_context *context, void *work, const rf_pose_call *call);

    int64_t (*adjoint_bytes)(const rf_scene *scene, int trial_count);
    void (*adjoint)(const rf_context *context, void *work, const rf_adjoint_call *call);

    void (*map)(const rf_context *context, const rf_map_call *call);
    void (*shrink)(const rf_context *context, const rf_shrink_call *call);
    void (*bin)(const rf_context *context, const rf_bin_call *call);

    /* Only a CPU back end has these two. */
    void (*assemble)(const rf_context *context, const rf_assemble_call *call);
    /* Returns false if a pivot was too small, and had to be raised. */
    bool (*eliminate)(const rf_context *context, const rf_eliminate_call *call);
} rf_backend;

struct rf_communicator;

struct rf_context {
    const rf_backend *backend;
    rf_device *device; /* NULL for a CPU back end */
    rf_pool *pool;
    int threads;
    bool may_take_gpu; /* for a large job, as its back end was left to "auto" */
    /* Both are NULL, except in the copy of the context with which a job runs on several MPI ranks. The back
       end only carries the communicator, and asks the function whether a rank has failed. */
    struct rf_communicator *communicator;
    rf_status (*communicator_status)(const struct rf_communicator *communicator, rf_error *error);
};

/* Runs a map kernel whose sums are not wanted. */
static inline void rf_map_run(const rf_context *context, rf_map map, const void *arguments, int64_t groups,
                              int64_t rows, int64_t columns) {
    context->backend->map(
        context, &(rf_map_call){.map = map, .arguments = arguments, .shape = {groups, rows, columns}});
}

/* The index-th back end that can run here, slowest first, or NULL past the last. */
const rf_backend *rf_backend_available(int index);

/* The same threads with the fastest CPU back end and no communicator, for work on data that need not go to
 * the device. */
rf_context rf_context_on_host(const rf_context *context);

/* Waits for the device. Every public call ends with this. A failure of the device or of another rank is
   returned in place of `status`, since it is the cause. */
rf_status rf_context_finish(const rf_context *context, rf_status status, rf_error *error);
