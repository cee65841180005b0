/* On a line of input, rank 0 sends 700 bytes. It then stays out of MPI until its input ends. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    static char message[700];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 100; i++) MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        puts("ready");
        fflush(stdout);
        getchar();
        MPI_Send(message, sizeof message, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        while (getchar() != EOF) {}
    } else {
        MPI_Recv(message, sizeof message, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        puts("arrived");
        fflush(stdout);
    }
    MPI_Finalize();
    return 0;
}
