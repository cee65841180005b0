/* survive RANK: after a barrier that rank dies, by its own hand unless a second argument says that
 * the test will see to it. The others check what they are told, and go on among themselves. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LONG (4 << 20)
#define EXPECT(call, wanted) expect(call, wanted, __LINE__)

static char data[LONG];

static void expect(int code, int wanted, int line) {
    int class;
    MPI_Error_class(code, &class);
    if (class == wanted) return;
    fprintf(stderr, "line %d: class %d, not %d\n", line, class, wanted);
    MPI_Abort(WORLD, 99);
}

int main(int argc, char **argv) {
    int rank, size, doomed = atoi(argv[1]), word = 0, sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm living;
    EXPECT(MPI_Comm_split(WORLD, rank == doomed, rank, &living), MPI_SUCCESS);
    EXPECT(MPI_Barrier(WORLD), MPI_SUCCESS);
    if (rank == doomed) {
        for (int to = 0; to < size; to++)
            if (to != rank) MPI_Ssend(&to, 1, MPI_INT, to, 7, WORLD);
        printf("doomed\n");
        fflush(stdout);
        if (argc > 2) pause();
        raise(SIGSEGV);
    }

    MPI_Request send;
    EXPECT(MPI_Isend(data, LONG, MPI_BYTE, doomed, 0, WORLD, &send), MPI_SUCCESS);
    EXPECT(MPI_Recv(&word, 1, MPI_INT, doomed, 7, WORLD, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT(MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_PROC_ABORTED);
    EXPECT(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_ERR_PROC_ABORTED);
    EXPECT(MPI_Recv(&word, 1, MPI_INT, doomed, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_PROC_ABORTED);
    EXPECT(MPI_Send(&word, 1, MPI_INT, doomed, 0, WORLD), MPI_ERR_PROC_ABORTED);
    EXPECT(MPI_Probe(doomed, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_PROC_ABORTED);
    /* Also for ranks that exchange nothing with the dead one: none may take a wrong sum for right. */
    EXPECT(MPI_Barrier(WORLD), MPI_ERR_PROC_ABORTED);
    EXPECT(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_PROC_ABORTED);
    EXPECT(MPI_Allreduce(MPI_IN_PLACE, data, LONG, MPI_BYTE, MPI_BOR, WORLD), MPI_ERR_PROC_ABORTED);
    EXPECT(MPI_Bcast(&word, 1, MPI_INT, doomed, WORLD), MPI_ERR_PROC_ABORTED);
    MPI_Comm split;
    EXPECT(MPI_Comm_split(WORLD, 0, 0, &split), MPI_ERR_PROC_ABORTED);

    int mine, count;
    MPI_Comm_rank(living, &mine);
    MPI_Comm_size(living, &count);
    EXPECT(MPI_Sendrecv(&rank, 1, MPI_INT, (mine + 1) % count, 0, &word, 1, MPI_INT, MPI_ANY_SOURCE, 0,
                        living, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, living), MPI_SUCCESS);
    printf("sum %d\n", sum);
    return MPI_Finalize();
}
