/* A program that calls CUDA itself, on the simulated GPUs: its streams, its current device, and its forks. */
#include "../../c/support.h"

#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

static rf_context *context_for(const char *name) {
    rf_context *context;
    EXPECT_OK(rf_context_create(name, 1, &context, &error));
    return context;
}

static int current_device(void) {
    int number = -1;
    (void)cudaGetDevice(&number);
    return number;
}

static rf_array device_floats(int device, cudaStream_t side, int64_t rows, int64_t columns) {
    cudaMemPool_t pool;
    void *data;
    const size_t bytes = (size_t)(rows * columns) * sizeof(float);
    assert_int_equal(cudaMemPoolCreate(&pool, &(struct cudaMemPoolProps){.location.id = device}),
                     cudaSuccess);
    assert_int_equal(cudaMallocFromPoolAsync(&data, bytes, pool, side), cudaSuccess);
    assert_int_equal(cudaMemPoolDestroy(pool), cudaSuccess);
    return DENSE(data, RF_F32, rows, columns);
}

/* It must come first, as it needs CUDA not to have started. */
static void auto_leaves_cuda_to_a_forked_child(void **state) {
    (void)state;
    rf_context_destroy(context_for("auto"));
    for (int has_started = 0; has_started < 2; has_started++) {
        const pid_t child = fork();
        if (child == 0)
            _exit(rf_context_create("cuda", 1, &(rf_context *){0}, NULL));
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(WEXITSTATUS(status), has_started ? RF_UNAVAILABLE : RF_OK);
        rf_context_destroy(context_for("cuda"));
    }
}

static void a_call_has_finished_when_it_returns_and_its_stream_may_go(void **state) {
    (void)state;
    rf_context *context = context_for("cuda");
    for (int round = 0; round < 2; round++) {
        cudaStream_t side;
        assert_int_equal(cudaStreamCreate(&side), cudaSuccess);
        EXPECT_OK(rf_context_set_stream(context, side, &error));
        const float values[3][2] = {{1, 2}, {3, 4}, {5, 6}};
        const rf_array from = DENSE(values, RF_F32, 3, 2), index = DENSE(((int64_t[]){2}), RF_I64, 1, 1);
        const rf_array found = DENSE(device_floats(0, side, 1, 2).data, RF_F32, 1, 1, 2);
        EXPECT_OK(rf_gather(context, &from, &index, &found, &error));

        /* Another stream does not wait for that one. */
        float copy[2];
        assert_int_equal(cudaMemcpyAsync(copy, found.data, sizeof copy, cudaMemcpyDefault, NULL),
                         cudaSuccess);
        assert_int_equal(cudaStreamSynchronize(NULL), cudaSuccess);
        assert_memory_equal(copy, values[2], sizeof copy);
        assert_int_equal(cudaStreamDestroy(side), cudaSuccess);
    }
    rf_context_destroy(context);
}

static void no_call_changes_the_current_device(void **state) {
    (void)state;
    rf_context *second = context_for("cuda:1");
    const rf_array points = DENSE(((float[]){0, 0, 0, 1, 1, 1}), RF_F32, 2, 3);
    const rf_array radius = {.data = &(double){1}, .type = RF_F64};
    rf_point_grid *grid;
    EXPECT_OK(rf_point_grid_create(second, &points, NULL, &radius, 0, &grid, &error));
    assert_int_equal(current_device(), 0);
    rf_point_grid_destroy(grid);
    assert_int_equal(current_device(), 0);
    const rf_array elsewhere = device_floats(0, NULL, 2, 3);
    EXPECT_FAILURE(rf_point_grid_create(second, &elsewhere, NULL, &radius, 0, &grid, &error), RF_SYSTEM,
                   "another GPU");
    rf_context_destroy(second);
    assert_int_equal(current_device(), 0);
    EXPECT_FAILURE(rf_context_create("cuda:2", 1, &second, &error), RF_UNAVAILABLE, "cuda:2");
    EXPECT_FAILURE(rf_context_create("cuda:-1", 1, &second, &error), RF_BAD_INPUT, "no back end");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(auto_leaves_cuda_to_a_forked_child),
        cmocka_unit_test(a_call_has_finished_when_it_returns_and_its_stream_may_go),
        cmocka_unit_test(no_call_changes_the_current_device)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
