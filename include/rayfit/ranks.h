/* How one job is spread over several processes. The command fills this in from MPI, and a program may use any
   transport. book/src/large.md says what is split. */
#ifndef RAYFIT_RANKS_H
#define RAYFIT_RANKS_H

#include <stddef.h>
#include <stdint.h>

/* Every rank makes the same call on the same job, and they then call these two in the same order. Rank 0
   writes, calls the job's callbacks, and returns the outcome of all. What the others return means nothing.
   rf_job_check reads only `count`, and plans for so many. */
typedef struct rf_ranks {
    size_t size; /* sizeof(rf_ranks) */
    int64_t rank, count;
    int64_t neighbours; /* the ranks that share this machine's memory, with this one */
    /* Rank r has the bytes from starts[r] to starts[r + 1]. Afterwards every rank has them all. */
    void (*share)(void *user, void *data, const int64_t *starts);
    /* Replaces each value by its sum over the ranks. */
    void (*add)(void *user, int64_t *values, int64_t count);
    void *user;
} rf_ranks;

#endif
