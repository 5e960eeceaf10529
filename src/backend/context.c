#include "backend/backend.h"
#include "base/alloc.h"
#include "base/error.h"

#include <stdlib.h>

extern const rf_backend rf_backend_scalar, rf_backend_avx2, rf_backend_avx512, rf_backend_neon;

const rf_backend *rf_backend_available(int index) {
    const rf_backend *list[3] = {&rf_backend_scalar};
    int count = 1;
#if defined(__x86_64__)
    /* These also ask whether the operating system saves the registers. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        list[count++] = &rf_backend_avx2;
    if (count == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
        list[count++] = &rf_backend_avx512;
#elif defined(__aarch64__)
    list[count++] = &rf_backend_neon;
#endif
    return index < count ? list[index] : NULL;
}

static rf_status choose_backend(const char *name, const rf_backend **chosen, rf_error *error) {
    static const struct {
        const char *name, *why_not;
    } known[] = {{"avx2", "this processor has no AVX2 with FMA"},
                 {"avx512", "this processor has no AVX-512"},
                 {"neon", "this is not a 64-bit Arm processor"},
                 {"cuda", "this build has no CUDA code"}};
    const bool automatic = !name || strcmp(name, "auto") == 0;
    *chosen = NULL;
    for (int i = 0; rf_backend_available(i); i++)
        if (automatic || strcmp(name, rf_backend_available(i)->name) == 0)
            *chosen = rf_backend_available(i);
    if (*chosen || automatic)
        return RF_OK;
    for (int i = 0; i < RF_COUNT(known); i++)
        if (strcmp(name, known[i].name) == 0)
            return RF_FAIL(error, RF_UNAVAILABLE,
                           "the %s back end is not available: %s; \"auto\" gives the same result", name,
                           known[i].why_not);
    return RF_REFUSE(error, "there is no back end \"%s\"; choose auto, scalar, avx2, avx512, neon or cuda",
                     name);
}

rf_status rf_context_create(const char *backend, int threads, rf_context **context, rf_error *error) {
    if (!context)
        return RF_REFUSE(error, "the place for the context is a null pointer");
    *context = NULL;
    if (threads < 0 || threads > RF_MAX_THREADS)
        return RF_REFUSE(error, "%d threads were asked for; ask for 1 to %d, or 0 for all CPUs", threads,
                         RF_MAX_THREADS);
    rf_context made = {.threads = threads ? threads : (int)rf_min(rf_available_cpus(), RF_MAX_THREADS)};
    RF_TRY(choose_backend(backend, &made.backend, error));
    RF_TRY(rf_pool_create(made.threads, &made.pool, error));
    *context = rf_alloc(1, sizeof made);
    if (!*context) {
        rf_pool_destroy(made.pool);
        return RF_OUT_OF_MEMORY(error, "the context");
    }
    **context = made;
    return RF_OK;
}

void rf_context_destroy(rf_context *context) {
    if (context)
        rf_pool_destroy(context->pool);
    free(context);
}

const char *rf_context_backend(const rf_context *context) {
    return context ? context->backend->name : "";
}
int rf_context_threads(const rf_context *context) {
    return context ? context->threads : 0;
}
