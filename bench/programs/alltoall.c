/* Every rank sends to every other, at sizes that use each kind of shared buffer. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    int rank, size, wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int bytes = 8; bytes <= 1 << 16; bytes *= 2) {
        char *out = malloc((size_t)bytes * size), *in = malloc((size_t)bytes * size);
        for (int round = 0; round < 4; round++) {
            memset(out, rank + round, (size_t)bytes * size);
            MPI_Alltoall(out, bytes, MPI_CHAR, in, bytes, MPI_CHAR, MPI_COMM_WORLD);
            for (int from = 0; from < size; from++)
                wrong |= in[(size_t)(from + 1) * bytes - 1] != (char)(from + round);
        }
        free(out);
        free(in);
    }
    MPI_Finalize();
    return wrong;
}
