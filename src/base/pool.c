#include "base/pool.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A projection is hundreds of short runs, and waking a sleeper costs as much as one of them. */
static const double SPIN_SECONDS = 300e-6;

/* Each thread has a seat with an equal stretch of a run's tasks, and helps at the other seats when its own is
   done. So successive runs over the same data find it in the same core's cache. */
typedef struct seat {
    _Alignas(64) _Atomic int64_t unclaimed;
    rf_pool *pool;
    pthread_t thread;
    uint64_t runs_seen;
} seat;

struct rf_pool {
    /* A run cannot end while one of its tasks is claimed, so whoever lowers an `unclaimed` may then read
       these three. No run waits for a worker that has claimed nothing. */
    int64_t count;
    rf_task *task;
    void *argument;

    _Atomic int64_t unfinished;
    _Atomic uint64_t runs;
    atomic_bool closing;
    pthread_mutex_t lock;
    pthread_cond_t work_posted, work_done;
    int threads, started;
    pid_t process; /* a fork has none of the workers, and the lock may have been held */
    seat seats[];
};

int rf_available_cpus(void) {
    cpu_set_t sets[8]; /* room for 8,192 CPUs: the kernel refuses a mask shorter than its own */
    if (sched_getaffinity(0, sizeof sets, sets) != 0)
        return 1;
    return CPU_COUNT_S(sizeof sets, sets);
}

static bool has_work(const seat *own) {
    return own->pool->runs != own->runs_seen || own->pool->closing;
}
static bool is_done(const seat *own) {
    return own->pool->unfinished == 0;
}

static void wait_until(const seat *own, bool (*ready)(const seat *), pthread_cond_t *signal) {
    const double deadline = rf_seconds() + SPIN_SECONDS;
    while (!ready(own) && rf_seconds() < deadline)
        sched_yield();
    if (ready(own))
        return;
    pthread_mutex_lock(&own->pool->lock);
    while (!ready(own))
        pthread_cond_wait(signal, &own->pool->lock);
    pthread_mutex_unlock(&own->pool->lock);
}

static void wake(rf_pool *pool, pthread_cond_t *signal) {
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(signal);
    pthread_mutex_unlock(&pool->lock);
}

static int64_t stretch_start(const rf_pool *pool, int64_t place) {
    return pool->count * place / pool->threads;
}

static void run_tasks(const seat *own) {
    rf_pool *pool = own->pool;
    int64_t done = 0;
    for (int i = 0; i < pool->threads; i++) {
        const int64_t place = (own - pool->seats + i) % pool->threads;
        _Atomic int64_t *unclaimed = &pool->seats[place].unclaimed;
        for (int64_t left = *unclaimed; left > 0; left = *unclaimed)
            if (atomic_compare_exchange_weak(unclaimed, &left, left - 1)) {
                pool->task(pool->argument, stretch_start(pool, place + 1) - left);
                done++;
            }
    }
    if (done && atomic_fetch_sub(&pool->unfinished, done) == done)
        wake(pool, &pool->work_done);
}

static void *work(void *argument) {
    seat *own = argument;
    fesetenv(FE_DFL_ENV);
    while (!own->pool->closing) {
        wait_until(own, has_work, &own->pool->work_posted);
        own->runs_seen = own->pool->runs;
        run_tasks(own);
    }
    return NULL;
}

rf_status rf_pool_create(int threads, rf_pool **pool, rf_error *error) {
    rf_pool *made = rf_alloc_zero(1, sizeof *made + (size_t)threads * sizeof(seat));
    if (!made)
        return RF_OUT_OF_MEMORY(error, "the threads");
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->work_posted, NULL);
    pthread_cond_init(&made->work_done, NULL);
    made->threads = threads;
    made->process = getpid();
    for (int i = 0; i < threads; i++)
        made->seats[i].pool = made;

    /* Workers inherit a full signal mask, so that the host's handlers run on the host's threads. */
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    int failure = 0;
    while (!failure && made->started < threads - 1) {
        seat *next = &made->seats[made->started + 1];
        failure = pthread_create(&next->thread, NULL, work, next);
        made->started += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);

    if (failure) {
        rf_pool_destroy(made);
        return RF_FAIL(error, RF_SYSTEM, "cannot start %d threads: %s", threads, strerror(failure));
    }
    *pool = made;
    return RF_OK;
}

void rf_pool_destroy(rf_pool *pool) {
    if (!pool || pool->process != getpid()) {
        free(pool);
        return;
    }
    pool->closing = true;
    wake(pool, &pool->work_posted);
    for (int i = 1; i <= pool->started; i++)
        pthread_join(pool->seats[i].thread, NULL);
    pthread_cond_destroy(&pool->work_done);
    pthread_cond_destroy(&pool->work_posted);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

int rf_pool_threads(const rf_pool *pool) {
    return pool->threads;
}

void rf_pool_run(rf_pool *pool, int64_t count, rf_task *task, void *argument) {
    if (pool->threads == 1 || count < 2 || pool->process != getpid()) {
        for (int64_t i = 0; i < count; i++)
            task(argument, i);
        return;
    }
    pool->count = count;
    pool->task = task;
    pool->argument = argument;
    pool->unfinished = count;
    for (int i = 0; i < pool->threads; i++)
        pool->seats[i].unclaimed = stretch_start(pool, i + 1) - stretch_start(pool, i);
    pool->runs++;
    wake(pool, &pool->work_posted);
    run_tasks(&pool->seats[0]);
    wait_until(&pool->seats[0], is_done, &pool->work_done);
}
