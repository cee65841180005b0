/* What the library's test programs share. They keep to the standard, so MPICH passes them too. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, size, next, previous;

#define WORLD MPI_COMM_WORLD

#define CHECK(claim) \
    do { \
        if (!(claim)) { \
            fprintf(stderr, "rank %d: %s:%d: not so: %s\n", rank, __func__, __LINE__, #claim); \
            exit(1); \
        } \
    } while (0)

/* The barrier keeps one case's messages from the next one's wildcards. */
#define RUN(name) \
    do { \
        name(); \
        MPI_Barrier(WORLD); \
    } while (0)

static inline void find_place(MPI_Comm comm) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
}

static inline int class_of(int code) {
    int error_class;
    MPI_Error_class(code, &error_class);
    return error_class;
}

static inline int ints_in(const MPI_Status *status) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    return count;
}

static inline int passed(void) {
    if (rank == 0) puts("passed");
    return 0;
}
