/* The command under mpirun. MPI is a module, which is loaded only then. */
#pragma once

#include "rayfit/ranks.h"
#include "rayfit/status.h"

#include <stdbool.h>

typedef struct rf_transport {
    int (*start)(rf_ranks *ranks); /* returns the rank among those on the same machine */
    void (*end)(void);
} rf_transport;

/* This process's rank under an MPI launcher, from the environment alone. Without one, there is one rank. */
rf_ranks ranks_launched(void);
/* Refuses to be one of several tasks that srun has started with no means to connect them. */
rf_status ranks_refuse_copies(rf_error *error);

/* Connects the launched ranks, and if asked assigns a machine's GPUs to them in turn. A launch can do this
 * only once. */
rf_status ranks_join(rf_ranks *ranks, bool takes_gpu, rf_error *error);
void ranks_end(void);

/* Gives every rank the status of the first one that failed, so that none goes on to wait for it. */
rf_status ranks_agree(const rf_ranks *ranks, rf_status status, rf_error *error);

/* The count of threads that divides the machine's CPUs among its ranks, or 0 for all that are allowed. */
int ranks_threads(const rf_ranks *ranks);
