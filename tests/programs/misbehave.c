/* Rank 2 leaves in the way that the argument names, while the others wait for it. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Fills the mapping that the ranks share with their daemon. */
static void scribble(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    unsigned long from, to;
    while (maps && fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:mpiproxy") && sscanf(line, "%lx-%lx", &from, &to) == 2)
            memset((void *)from, 0xa5, to - from);
}

int main(int argc, char **argv) {
    const char *how = argv[1];
    int rank;
    if (!strcmp(how, "outsider") && atoi(getenv("MPIPROXY_RANK")) == 2) return 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 2) {
        if (!strcmp(how, "exit")) _exit(3);
        if (!strcmp(how, "early")) return 0;
        if (!strcmp(how, "abort")) MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
        if (!strcmp(how, "crash")) raise(SIGSEGV);
        if (!strcmp(how, "scribble")) {
            scribble();
            _exit(3);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    if (rank == 2) return 5;
    usleep(200000);
    puts("finished");
    return 0;
}
