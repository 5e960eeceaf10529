/* What the C tests share. */
#pragma once

#include "backend/backend.h"
#include "base/size.h"
#include "rayfit/rayfit.h"

#include <float.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* CTest reports this exit status as a skipped test. */
enum { SKIPPED = 77 };

#define EXPECT(condition, ...)     \
    do {                           \
        if (!(condition)) {        \
            fail_msg(__VA_ARGS__); \
            abort();               \
        }                          \
    } while (0)

#define EXPECT_NEAR(value, truth, tolerance)                                                            \
    do {                                                                                                \
        const double value_ = (value), truth_ = (truth);                                                \
        EXPECT(fabs(value_ - truth_) <= (tolerance), "%s is %.17g, not %.17g", #value, value_, truth_); \
    } while (0)

/* For a call whose last argument is `&error`. */
#define EXPECT_OK(call)                               \
    do {                                              \
        rf_error error;                               \
        EXPECT((call) == RF_OK, "%s", error.message); \
    } while (0)

#define EXPECT_FAILURE(call, status, words)                                                   \
    do {                                                                                      \
        rf_error error = {""};                                                                \
        const rf_status status_ = (call);                                                     \
        EXPECT(status_ == (status) && strstr(error.message, words), "status %d: %s", status_, \
               error.message);                                                                \
    } while (0)

#define DENSE(data, type, ...) \
    rf_array_dense(data, type, RF_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* Each test seeds its own stream. */
typedef struct stream {
    unsigned short state[3];
} stream;

static inline double between(stream *s, double low, double high) {
    return low + (high - low) * erand48(s->state);
}

static inline double any_size(stream *s, double low, double high) {
    return exp(between(s, log(low), log(high)));
}

static inline void *zeros(int64_t count, size_t item) {
    void *memory = calloc((size_t)count + 1, item);
    EXPECT(memory, "out of memory");
    return memory;
}

/* A group of tests gets a context on the fastest back end as its state. The self-test shows that the others
   give the same bits. */
static inline int open_context(void **state) {
    return rf_context_create("auto", 2, (rf_context **)state, NULL) != RF_OK;
}

static inline int close_context(void **state) {
    rf_context_destroy(*state);
    return 0;
}
