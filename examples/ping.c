/* Rank 0 pings every other rank with messages from one byte to a megabyte, and checks the answers.
 *
 *     mpihost exec -n 4 examples/ping.c
 */
#include <mpi.h>
#include <stdio.h>

enum { LARGEST = 1 << 20, GROWTH = 32 };

static unsigned char message[LARGEST];

static unsigned char pattern(int peer, int index) { return (unsigned char)(peer + index % 251); }

/* Returns whether `peer` answered with every byte inverted. */
static int ping(int peer, int length) {
    for (int i = 0; i < length; i++) message[i] = pattern(peer, i);
    MPI_Send(message, length, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
    MPI_Recv(message, length, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < length; i++)
        if ((message[i] ^ pattern(peer, i)) != 0xff) return 0;
    return 1;
}

static void answer(int length) {
    MPI_Recv(message, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < length; i++) message[i] ^= 0xff;
    MPI_Send(message, length, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    for (int length = 1; length <= LARGEST; length *= GROWTH) {
        if (rank != 0) answer(length);
        for (int peer = 1; rank == 0 && peer < size; peer++) {
            if (!ping(peer, length)) {
                fprintf(stderr, "ping: rank %d answered %d bytes wrongly\n", peer, length);
                MPI_Abort(MPI_COMM_WORLD, 1);
            }
        }
    }
    if (rank == 0) printf("ping: %d of %d other ranks answered: correct\n", size - 1, size - 1);
    MPI_Finalize();
    return 0;
}
