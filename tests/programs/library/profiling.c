/* A tool that replaces calls sees the program's own, and none from inside the library. */
#include "check.h"

static int sends, barriers;

int MPI_Send(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(buf, count, type, dest, tag, comm);
}

int MPI_Barrier(MPI_Comm comm) {
    barriers++;
    return PMPI_Barrier(comm);
}

int main(void) {
    MPI_Request request;
    int in;
    MPI_Init(NULL, NULL);
    find_place(WORLD);
    MPI_Irecv(&in, 1, MPI_INT, previous, 0, WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Send_c(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Finalize();
    CHECK(in == previous && sends == 1 && barriers == 1);
    return passed();
}
