/* A fixed amount of computing and exchanging, for timing a whole job. */
#include <mpi.h>

enum { CELLS = 1 << 16, HALO = 512, STEPS = 4000 };
static double cells[CELLS];

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < STEPS; step++) {
        for (int i = HALO; i < CELLS; i++) cells[i] = (cells[i] + cells[i - 1]) / 2 + 1;
        cells[CELLS - 1] = step;
        MPI_Sendrecv(cells + CELLS - HALO, HALO, MPI_DOUBLE, (rank + 1) % size, 0, cells, HALO,
                     MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (cells[HALO - 1] != step) MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
    return 0;
}
