/* One harness checks and times every kernel. A case makes its inputs with Philox, calls the library as a user
   would, and adds all results to a checksum. */
#pragma once

#include "backend/memory.h"
#include "base/error.h"

#include <fenv.h>

typedef struct rf_run {
    rf_context *context;
    rf_error *error;
    int variant;    /* the case's own parameter: mostly bits from RF_CASE_LOSS on */
    bool timed;     /* one large size, repeated; otherwise many sizes at the edges of tiles and registers */
    bool gpu_sizes; /* timed on a GPU alone, which needs larger sizes to fill it */
    bool changed_fp_mode; /* calls are made with flush-to-zero and upward rounding */

    uint64_t checksum;
    double seconds; /* of the shortest call */
    double items;   /* how many of the case's unit one call processes */

    rf_device_copies copies;
    void *memory[48];
    int allocations, repeats;
    double call_start, timing_start; /* on the clock of rf_seconds */
    rf_status status;
} rf_run;

typedef struct rf_case {
    const char *name;
    rf_status (*run)(rf_run *run);
    int variant;
    const char *unit; /* NULL for a case that is not timed */
    uint64_t checksum;
} rf_case;

extern const rf_case rf_cases[];
extern const int rf_case_count;

/* A zeroed array that lasts until rf_run_release. After a failure, its data is NULL and rf_run's status says
 * so. */
rf_array rf_run_array(rf_run *run, rf_type type, int rank, const int64_t *shape);
void rf_run_release(rf_run *run);

/* In a timed run these make copies on the device, so that the time leaves the transfers out, and
   rf_run_collect copies the outputs back. Other runs pass the host's arrays, which tests the library's own
   copies too. */
rf_array rf_run_input(rf_run *run, rf_array array);
rf_array rf_run_output(rf_run *run, rf_array array);
rf_status rf_run_collect(rf_run *run);

/* A uniform random number between 0 and 1. */
double rf_run_uniform(uint64_t stream, int64_t index);

/* Both add to the run's checksum. */
void rf_run_hash(rf_run *run, const void *data, size_t bytes);
void rf_run_hash_array(rf_run *run, const rf_array *array);

/* Makes the call in the run's floating-point mode, as often as timing needs, and leaves its status in the
 * run. */
#define RF_CALL(run, call) for ((run)->repeats = 0; rf_run_before(run); rf_run_after(run, call))
bool rf_run_before(rf_run *run);
void rf_run_after(rf_run *run, rf_status status);

/* Bits of a variant. The lowest three are an rf_loss. */
enum {
    RF_CASE_LOSS = 7,
    RF_CASE_FP64 = 8,
    RF_CASE_DEPTH = 16,
    RF_CASE_LOG = 32,
    RF_CASE_DARK = 64,
    RF_CASE_PARALLEL = 128,
    RF_CASE_DERIVATIVE = 256,
    RF_CASE_ADJOINT = 512,
    RF_CASE_ALIGNED = 1024,
    RF_CASE_FILTERED = 2048,
    RF_CASE_NUISANCE = 4096,
    RF_CASE_ITERATIVE = 8192,
    RF_CASE_CURVED = 16384,
    RF_CASE_RESPONSE = 32768,
    RF_CASE_FOURIER = 65536,
    RF_CASE_SPECTRUM = 131072
};

rf_status rf_case_copy(rf_run *run);
rf_status rf_case_objective(rf_run *run);
rf_status rf_case_correlation(rf_run *run);
rf_status rf_case_flags(rf_run *run);
rf_status rf_case_counts(rf_run *run);
rf_status rf_case_poses(rf_run *run);
rf_status rf_case_project(rf_run *run);
rf_status rf_case_physics(rf_run *run);
rf_status rf_case_embedding(rf_run *run);
rf_status rf_case_pose_pass(rf_run *run);
rf_status rf_case_register(rf_run *run);
rf_status rf_case_bodies(rf_run *run);
rf_status rf_case_reconstruct(rf_run *run);
rf_status rf_case_survey(rf_run *run);
/* The variant of these two is the rf_type of their arrays. */
rf_status rf_case_lie(rf_run *run);
rf_status rf_case_nearest(rf_run *run);
rf_status rf_case_prepare(rf_run *run);
rf_status rf_case_align(rf_run *run);
rf_status rf_case_graph(rf_run *run);
rf_status rf_case_pose_graph(rf_run *run);
rf_status rf_case_calibrate(rf_run *run);
