/* rf_ranks over MPI, which ends all ranks by itself if a call fails. Its counts are ints, so long arrays go
 * in pieces. */
#include "cli/ranks.h"

#include <mpi.h>
#include <stdlib.h>

enum { PIECE = 1 << 30, SUM_PIECE = 1 << 20 };
static int count, *lengths, *places;

static void share(void *user, void *data, const int64_t *starts) {
    (void)user;
    for (int64_t from = 0; from < starts[count]; from += PIECE) {
        for (int rank = 0; rank <= count; rank++) {
            const int64_t place = starts[rank] - from;
            places[rank] = place < 0 ? 0 : place > PIECE ? PIECE : (int)place;
        }
        for (int rank = 0; rank < count; rank++)
            lengths[rank] = places[rank + 1] - places[rank];
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, (char *)data + from, lengths, places, MPI_BYTE,
                       MPI_COMM_WORLD);
    }
}

/* Short pieces keep MPI's own buffers small. */
static void add(void *user, int64_t *values, int64_t total) {
    (void)user;
    for (int64_t from = 0; from < total; from += SUM_PIECE)
        MPI_Allreduce(MPI_IN_PLACE, values + from, total - from < SUM_PIECE ? (int)(total - from) : SUM_PIECE,
                      MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
}

static void start(rf_ranks *ranks) {
    int provided, rank, neighbours;
    MPI_Comm machine;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &neighbours);
    MPI_Comm_free(&machine);
    if (!(lengths = calloc(2 * (size_t)count + 1, sizeof *lengths)))
        MPI_Abort(MPI_COMM_WORLD, 3);
    places = lengths + count;
    *ranks = (rf_ranks){sizeof *ranks, rank, count, neighbours, share, add};
}

static void end(void) {
    MPI_Finalize();
    free(lengths);
}

__attribute__((visibility("default"))) const rf_transport rf_mpi = {start, end};
