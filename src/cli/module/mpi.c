/* rf_ranks over MPI, which ends all ranks by itself if a call fails. Its counts are ints, so long arrays go
 * in pieces. */
#include "cli/ranks.h"

#include <mpi.h>
#include <stdlib.h>

enum { PIECE = 1 << 30 };
static int count, *lengths, *places;
static MPI_Request *requests;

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

static void trade(void *user, const rf_parcel *sent, int64_t sent_count, const rf_parcel *received,
                  int64_t received_count) {
    (void)user;
    for (int64_t i = 0; i < received_count + sent_count; i++) {
        const rf_parcel *p = i < received_count ? &received[i] : &sent[i - received_count];
        const int unit = p->bytes % 4 ? 1 : 4;
        MPI_Datatype type;
        MPI_Type_create_hvector((int)p->runs, (int)(p->bytes / unit), p->pitch,
                                unit == 4 ? MPI_UINT32_T : MPI_BYTE, &type);
        MPI_Type_commit(&type);
        if (i < received_count)
            MPI_Irecv(p->data, 1, type, (int)p->rank, 0, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Isend(p->data, 1, type, (int)p->rank, 0, MPI_COMM_WORLD, &requests[i]);
        MPI_Type_free(&type);
    }
    MPI_Waitall((int)(received_count + sent_count), requests, MPI_STATUSES_IGNORE);
}

static int start(rf_ranks *ranks) {
    int provided, rank, neighbours, turn;
    MPI_Comm machine;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &neighbours);
    MPI_Comm_rank(machine, &turn);
    MPI_Comm_free(&machine);
    lengths = calloc(2 * (size_t)count + 1, sizeof *lengths);
    requests = calloc(2 * (size_t)count, sizeof(MPI_Request));
    if (!lengths || !requests)
        MPI_Abort(MPI_COMM_WORLD, 3);
    places = lengths + count;
    *ranks = (rf_ranks){sizeof *ranks, rank, count, neighbours, share, trade};
    return turn;
}

static void end(void) {
    MPI_Finalize();
    free(lengths);
    free(requests);
}

__attribute__((visibility("default"))) const rf_transport rf_mpi = {start, end};
