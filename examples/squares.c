/* A worker for a script that plays rank 0: it takes four ints and returns their squares.
 *
 *     job=$(mpihost exec --master -H HOST -n 2 examples/squares.c)
 *     mpihost send -H HOST $job 1 1 2 3 4
 *     mpihost recv -H HOST $job 1 --count 4
 *     mpihost terminate -H HOST $job
 */
#include <mpi.h>

int main(int argc, char **argv) {
    int numbers[4];
    MPI_Init(&argc, &argv);
    MPI_Recv(numbers, 4, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 4; i++) numbers[i] *= numbers[i];
    MPI_Send(numbers, 4, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
