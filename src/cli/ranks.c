/* Detects an MPI launcher from the environment, and loads the MPI module. */
#include "cli/ranks.h"

#include "rayfit/context.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const rf_transport *transport;

/* The variables that a launcher gives each process. */
typedef struct launcher {
    const char *marker; /* set by this launcher alone */
    const char *count, *rank;
    const char *neighbours; /* the count of ranks on this machine */
} launcher;

/* Open MPI's mpirun; MPICH's, or Slurm's srun with PMI; and srun with PMIx. The first match decides, since
   mpirun may itself start its ranks through srun. */
static const launcher LAUNCHERS[] = {
    {.marker = "OMPI_COMM_WORLD_SIZE",
     .count = "OMPI_COMM_WORLD_SIZE",
     .rank = "OMPI_COMM_WORLD_RANK",
     .neighbours = "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {.marker = "PMI_SIZE", .count = "PMI_SIZE", .rank = "PMI_RANK", .neighbours = "MPI_LOCALNRANKS"},
    {.marker = "PMIX_RANK", .count = "SLURM_STEP_NUM_TASKS", .rank = "PMIX_RANK"},
};

/* The variable's value if it is set and at least `minimum`, and otherwise `minimum`. */
static long environment_number(const char *variable, long minimum) {
    const char *text = variable ? getenv(variable) : NULL;
    const long number = text ? strtol(text, NULL, 10) : minimum;
    return number < minimum ? minimum : number;
}

static const launcher *find_launcher(void) {
    for (size_t i = 0; i < sizeof LAUNCHERS / sizeof *LAUNCHERS; i++)
        if (getenv(LAUNCHERS[i].marker))
            return &LAUNCHERS[i];
    return NULL;
}

rf_ranks ranks_launched(void) {
    rf_ranks ranks = {.size = sizeof ranks, .rank = 0, .count = 1, .neighbours = 1};
    const launcher *found = find_launcher();
    if (found && environment_number(found->count, 1) > 1) {
        ranks.count = environment_number(found->count, 1);
        ranks.rank = environment_number(found->rank, 0);
        ranks.neighbours = environment_number(found->neighbours, 1);
    }
    return ranks;
}

/* SLURM_NTASKS would not do: a batch script has it too, and runs once. The shell of `srun --pty` is also on
   its own, as only task 0 gets the terminal. */
rf_status ranks_refuse_copies(rf_error *error) {
    const long tasks = environment_number("SLURM_STEP_NUM_TASKS", 1);
    const bool interactive = getenv("SLURM_PTY_PORT") && environment_number("SLURM_PROCID", 0) == 0;
    if (tasks == 1 || interactive || find_launcher())
        return RF_OK;
    snprintf(
        error->message, sizeof error->message,
        "srun has started %ld tasks with no PMI to connect them, so each would do the whole job and write "
        "the same files; use \"srun --mpi=pmix\" to spread the job, or \"srun --ntasks=1\". If each task "
        "has a job of its own, start it with \"env -u SLURM_STEP_NUM_TASKS rayfit\"",
        tasks);
    return RF_BAD_INPUT;
}

rf_status ranks_join(rf_ranks *ranks, bool takes_gpu, rf_error *error) {
    const long long launched = ranks->count;
    if (launched == 1)
        return RF_OK;
    void *module = dlopen(RF_MPI_MODULE, RTLD_NOW | RTLD_GLOBAL);
    transport = module ? dlsym(module, "rf_mpi") : NULL;
    if (!transport) {
        snprintf(error->message, sizeof error->message,
                 "several ranks need %s beside rayfit, which is built where CMake finds MPI (%s)",
                 RF_MPI_MODULE, dlerror());
        return RF_UNAVAILABLE;
    }
    const unsigned rank_on_machine = (unsigned)transport->start(ranks);
    if (takes_gpu)
        rf_gpu_choose(rank_on_machine);
    if (ranks->count > 1)
        return RF_OK;
    snprintf(
        error->message, sizeof error->message,
        "%lld ranks were started, but MPI connects none of them, so each would do the whole job; use the "
        "mpirun of the MPI that rayfit was built with, or an \"srun --mpi\" that it supports",
        launched);
    return RF_UNAVAILABLE;
}

void ranks_end(void) {
    if (transport)
        transport->end();
}

rf_status ranks_agree(const rf_ranks *ranks, rf_status status, rf_error *error) {
    static int64_t statuses[RF_MAX_RANKS], starts[RF_MAX_RANKS + 1];
    if (ranks->count == 1 || ranks->count > RF_MAX_RANKS) /* too many are refused by every rank's job */
        return status;
    statuses[ranks->rank] = status;
    for (int64_t rank = 0; rank <= ranks->count; rank++)
        starts[rank] = rank * (int64_t)sizeof *statuses;
    ranks->share(ranks->user, statuses, starts);
    int64_t first = 0;
    while (first < ranks->count && statuses[first] == RF_OK)
        first++;
    if (first == ranks->count)
        return RF_OK;
    /* Only the first rank that failed contributes bytes, so this broadcasts its message. */
    rf_error message = *error;
    for (int64_t rank = 0; rank <= ranks->count; rank++)
        starts[rank] = rank > first ? (int64_t)sizeof message : 0;
    ranks->share(ranks->user, &message, starts);
    snprintf(error->message, sizeof error->message, "rank %lld: %.2000s", (long long)first, message.message);
    return (rf_status)statuses[first];
}

int ranks_threads(const rf_ranks *ranks) {
    const long cpus_per_rank = sysconf(_SC_NPROCESSORS_ONLN) / ranks->neighbours;
    cpu_set_t allowed;
    if (ranks->neighbours < 2 || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        CPU_COUNT(&allowed) <= cpus_per_rank)
        return 0;
    return cpus_per_rank < 1 ? 1 : (int)cpus_per_rank;
}
