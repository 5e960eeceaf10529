/* Creates contexts: finds the back ends that this machine can run, and chooses one by its name. */
#include "backend/backend.h"
#include "base/alloc.h"
#include "base/error.h"

#include <stdlib.h>

extern const rf_backend rf_backend_scalar, rf_backend_avx2, rf_backend_avx512, rf_backend_neon,
    rf_backend_cuda;

enum { MAX_CPU_BACKENDS = 3 };

/* Slowest first. Returns their count. */
static int list_cpu_backends(const rf_backend *list[MAX_CPU_BACKENDS]) {
    int count = 0;
    list[count++] = &rf_backend_scalar;
#if defined(__x86_64__)
    /* These also ask whether the operating system saves the registers. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        list[count++] = &rf_backend_avx2;
#ifndef RF_WITHOUT_AVX512
    if (count == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        list[count++] = &rf_backend_avx512;
#endif
#elif defined(__aarch64__)
    list[count++] = &rf_backend_neon;
#endif
    return count;
}

const rf_backend *rf_backend_available(int index) {
    const rf_backend *list[MAX_CPU_BACKENDS];
    const int count = list_cpu_backends(list);
    if (index < count)
        return list[index];
    return index == count && rf_device_probe(NULL) == RF_OK ? &rf_backend_cuda : NULL;
}

rf_context rf_context_on_host(const rf_context *context) {
    const rf_backend *list[MAX_CPU_BACKENDS];
    const rf_backend *fastest = list[list_cpu_backends(list) - 1];
    return (rf_context){.backend = context->device ? fastest : context->backend,
                        .pool = context->pool,
                        .threads = context->threads};
}

rf_status rf_context_finish(const rf_context *context, rf_status status, rf_error *error) {
    if (context && context->device)
        RF_TRY(rf_device_finish(context->device, error));
    if (context && context->communicator)
        RF_TRY(context->communicator_status(context->communicator, error));
    return status;
}

static rf_status choose_cpu_backend(const char *name, const rf_backend **chosen, rf_error *error) {
    static const struct {
        const char *name, *why_not;
    } known[] = {{.name = "scalar", .why_not = ""},
                 {.name = "avx2", .why_not = "this processor has no AVX2 with FMA"},
                 {.name = "avx512", .why_not = "this processor or this build has no AVX-512"},
                 {.name = "neon", .why_not = "this is not a 64-bit Arm processor"}};
    const rf_backend *list[MAX_CPU_BACKENDS];
    for (int i = list_cpu_backends(list) - 1; i >= 0; i--) {
        *chosen = list[i];
        if (strcmp(name, "auto") == 0 || strcmp(name, list[i]->name) == 0)
            return RF_OK;
    }
    for (int i = 0; i < RF_COUNT(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return RF_FAIL(error, RF_UNAVAILABLE, "%s", known[i].why_not);
    return RF_REFUSE(error, "there is no back end \"%s\"; choose auto, scalar, avx2, avx512, neon or cuda",
                     name);
}

/* "cuda", or that with a colon and a device's number. */
static bool names_gpu(const char *name, int *number) {
    enum { MAX_DIGITS = 4 };
    *number = RF_CURRENT_DEVICE;
    if (strncmp(name, "cuda:", strlen("cuda:")) != 0)
        return strcmp(name, "cuda") == 0;
    const char *digits = name + strlen("cuda:");
    *number = (int)strtol(digits, NULL, 10);
    return *digits && strlen(digits) <= MAX_DIGITS && !digits[strspn(digits, "0123456789")];
}

static rf_status choose_backend(const char *name, rf_context *context, rf_error *error) {
    int number;
    context->backend = &rf_backend_cuda;
    context->may_take_gpu = strcmp(name, "auto") == 0;
    const rf_status status = names_gpu(name, &number) ? rf_device_open(number, &context->device, error)
                                                      : choose_cpu_backend(name, &context->backend, error);
    if (status == RF_UNAVAILABLE) {
        rf_error_prepend(error, "the %s back end is not available: ", name);
        rf_error_append(error, "; \"auto\" gives the same result");
    }
    return status;
}

rf_status rf_context_create(const char *backend, int threads, rf_context **context, rf_error *error) {
    if (!context)
        return RF_REFUSE(error, "the place for the context is a null pointer");
    *context = NULL;
    if (threads < 0 || threads > RF_MAX_THREADS)
        return RF_REFUSE(error, "%d threads were asked for; ask for 1 to %d, or 0 for all CPUs", threads,
                         RF_MAX_THREADS);
    rf_context *made = rf_alloc_zero(1, sizeof *made);
    if (!made)
        return RF_OUT_OF_MEMORY(error, "the context");
    made->threads = threads ? threads : (int)rf_min(rf_available_cpus(), RF_MAX_THREADS);
    rf_status status = choose_backend(backend ? backend : "auto", made, error);
    if (status == RF_OK)
        status = rf_pool_create(made->threads, &made->pool, error);
    if (status == RF_OK)
        *context = made;
    else
        rf_context_destroy(made);
    return status;
}

void rf_context_destroy(rf_context *context) {
    if (context)
        rf_pool_destroy(context->pool);
    if (context && context->device)
        rf_device_close(context->device);
    free(context);
}

rf_status rf_context_set_stream(rf_context *context, void *stream, rf_error *error) {
    if (!context || !context->device)
        return RF_REFUSE(error, "only a context with the cuda back end has a stream");
    rf_device_set_stream(context->device, stream);
    return rf_context_finish(context, RF_OK, error);
}

void rf_gpu_choose(unsigned turn) {
    rf_device_choose(turn);
}

const char *rf_context_backend(const rf_context *context) {
    return context ? context->backend->name : "";
}
int rf_context_threads(const rf_context *context) {
    return context ? context->threads : 0;
}
