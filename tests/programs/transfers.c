/* Passes messages of awkward sizes round a ring, by blocking and non-blocking calls, and checks
 * every byte. The argument salts the data, and leaves one message with that salt unreceived. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define LONGEST (16 << 20)

static unsigned char out[LONGEST], in[LONGEST];
static int salt;

static unsigned char content(int rank, int size, int at) { return at % 251 + size + rank + salt; }

int main(int argc, char **argv) {
    int rank, ranks, sizes[] = {0, 1, 32, 33, 2049, 40000, 65536, 65537, 1000003, LONGEST};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int right = (rank + 1) % ranks, left = (rank + ranks - 1) % ranks;
    salt = atoi(argv[1]);

    for (int round = 0; round < 3 * 10; round++) {
        int size = sizes[round % 10], count;
        MPI_Request request;
        MPI_Status status;
        for (int at = 0; at < size; at++) out[at] = content(rank, size + round, at);
        MPI_Irecv(in, LONGEST, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
        if (round % 3) {
            MPI_Send(out, size, MPI_BYTE, right, round, MPI_COMM_WORLD);
        } else {
            MPI_Request send;
            MPI_Isend(out, size, MPI_BYTE, right, round, MPI_COMM_WORLD, &send);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
        }
        MPI_Wait(&request, &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        if (count != size || status.MPI_TAG != round || status.MPI_SOURCE != left) MPI_Abort(MPI_COMM_WORLD, 2);
        for (int at = 0; at < size; at++)
            if (in[at] != content(left, size + round, at)) MPI_Abort(MPI_COMM_WORLD, 3);
    }
    MPI_Send(&salt, 1, MPI_INT, right, 0, MPI_COMM_WORLD);
    printf("%d ok\n", salt);
    return MPI_Finalize();
}
