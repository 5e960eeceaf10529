/* The command under mpirun. MPI is a module, which is loaded only then. */
#pragma once

#include "rayfit/ranks.h"
#include "rayfit/status.h"

typedef struct rf_transport {
    int (*start)(rf_ranks *ranks); /* returns the rank among its neighbours */
    void (*end)(void);
} rf_transport;

/* Gives one rank unless a launcher has started several, which then take a machine's GPUs in turn. */
rf_status ranks_start(rf_ranks *ranks, rf_error *error);
void ranks_end(void);

/* Gives every rank the failure of the first one that has any, so that none goes on to wait for it. */
rf_status ranks_agree(const rf_ranks *ranks, rf_status status, rf_error *error);

/* The threads that leave the machine's other ranks their share, or 0 for all. */
int ranks_threads(const rf_ranks *ranks);
