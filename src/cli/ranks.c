#include "cli/ranks.h"

#include "rayfit/context.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include <unistd.h>

static const rf_transport *transport;

static long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

rf_status ranks_start(rf_ranks *ranks, rf_error *error) {
    *ranks = (rf_ranks){sizeof *ranks, 0, 1, 1};
    /* Open MPI's launcher, MPICH's or Slurm's with PMI, and Slurm's with PMIx. */
    if (number_in("OMPI_COMM_WORLD_SIZE") < 2 && number_in("PMI_SIZE") < 2 &&
        !(getenv("PMIX_RANK") && number_in("SLURM_STEP_NUM_TASKS") > 1))
        return RF_OK;
    void *module = dlopen(RF_MPI_MODULE, RTLD_NOW | RTLD_GLOBAL);
    if ((transport = module ? dlsym(module, "rf_mpi") : NULL)) {
        rf_gpu_choose((unsigned)transport->start(ranks));
        return RF_OK;
    }
    snprintf(error->message, sizeof error->message,
             "several ranks need %s beside rayfit, which is built where CMake finds MPI (%s)", RF_MPI_MODULE,
             dlerror());
    return RF_UNAVAILABLE;
}

void ranks_end(void) {
    if (transport)
        transport->end();
}

rf_status ranks_agree(const rf_ranks *ranks, rf_status status, rf_error *error) {
    static int64_t states[RF_MAX_RANKS], starts[RF_MAX_RANKS + 1];
    if (ranks->count == 1 || ranks->count > RF_MAX_RANKS) /* which every rank's job refuses */
        return status;
    states[ranks->rank] = status;
    for (int64_t rank = 0; rank <= ranks->count; rank++)
        starts[rank] = rank * (int64_t)sizeof *states;
    ranks->share(ranks->user, states, starts);
    int64_t first = 0;
    while (first < ranks->count && states[first] == RF_OK)
        first++;
    if (first == ranks->count)
        return RF_OK;
    rf_error told = *error;
    for (int64_t rank = 0; rank <= ranks->count; rank++)
        starts[rank] = rank > first ? (int64_t)sizeof told : 0;
    ranks->share(ranks->user, &told, starts);
    snprintf(error->message, sizeof error->message, "rank %lld: %.2000s", (long long)first, told.message);
    return (rf_status)states[first];
}

int ranks_threads(const rf_ranks *ranks) {
    const long share = sysconf(_SC_NPROCESSORS_ONLN) / ranks->neighbours;
    cpu_set_t own;
    if (ranks->neighbours < 2 || sched_getaffinity(0, sizeof own, &own) != 0 || CPU_COUNT(&own) <= share)
        return 0;
    return share < 1 ? 1 : (int)share;
}
