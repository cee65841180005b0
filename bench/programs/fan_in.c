/* All ranks send to rank 0 for two seconds. It prints each one's MB/s, and checks the data. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORDS (32 << 10)
#define SECONDS 2.0

static unsigned long data[WORDS];

int main(int argc, char **argv) {
    int rank, ranks, over = 0;
    MPI_Request stop;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank > 0) {
        MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &stop);
        for (unsigned long number = 0; !over; number++) {
            MPI_Test(&stop, &over, MPI_STATUS_IGNORE);
            for (int i = 0; i < WORDS; i++) data[i] = (number + i) * 0x9e3779b97f4a7c15u;
            MPI_Send(data, WORDS, MPI_UNSIGNED_LONG, 0, over, MPI_COMM_WORLD);
        }
        return MPI_Finalize();
    }
    unsigned long *received = calloc(ranks, sizeof *received);
    double start = MPI_Wtime();
    for (int sending = ranks - 1; sending > 0;) {
        MPI_Status status;
        MPI_Recv(data, WORDS, MPI_UNSIGNED_LONG, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        if (data[WORDS - 1] != (received[status.MPI_SOURCE]++ + WORDS - 1) * 0x9e3779b97f4a7c15u)
            MPI_Abort(MPI_COMM_WORLD, 1);
        sending -= status.MPI_TAG;
        double seconds = MPI_Wtime() - start;
        if (over || seconds < SECONDS) continue;
        over = 1;
        for (int from = 1; from < ranks; from++) {
            printf("%.1f\n", received[from] * sizeof data / seconds / 1e6);
            MPI_Send(NULL, 0, MPI_BYTE, from, 0, MPI_COMM_WORLD);
        }
    }
    return MPI_Finalize();
}
