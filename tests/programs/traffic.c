/* Passes messages of many sizes round a ring and checks every byte: traffic MAX_BYTES
 *
 * It does so once, and once more for each line of rank 0's input. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank, ranks;

static unsigned char byte(int from, int round, long index) { return from + round + index + index / 251; }

static void pass(int round, long size) {
    unsigned char *out = malloc(size + 1), *in = calloc(size + 1, 1);
    int left = (rank + ranks - 1) % ranks;
    for (long i = 0; i < size; i++) out[i] = byte(rank, round, i);
    MPI_Sendrecv(out, size, MPI_BYTE, (rank + 1) % ranks, 0, in, size, MPI_BYTE, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (long i = 0; i < size; i++)
        if (in[i] != byte(left, round, i)) MPI_Abort(MPI_COMM_WORLD, 3);
    free(out);
    free(in);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    printf("rank %d started\n", rank);
    for (int round = 1, again = 1; again; round++) {
        for (long size = atol(argv[1]); size; size /= 7) pass(round, size);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            printf("round %d is right\n", round);
            fflush(stdout);
            again = getchar() == '\n';
        }
        MPI_Bcast(&again, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
