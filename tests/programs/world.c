/* Checks what a launcher has told an MPI library, whichever library and launcher they are.
 * The first argument says what to do. Without one, each rank prints a line about its place. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

/* The sum of rank + 1 over a communicator, in a message long enough to take several packets. */
static int sum_over(MPI_Comm comm) {
    enum { COUNT = 50000 };
    static int own[COUNT], all[COUNT];
    int me;
    MPI_Comm_rank(comm, &me);
    for (int i = 0; i < COUNT; i++) own[i] = me + 1;
    MPI_Allreduce(own, all, COUNT, MPI_INT, MPI_SUM, comm);
    return all[0] == all[COUNT - 1] ? all[0] : -1;
}

static void describe(void) {
    MPI_Comm host;
    int neighbours, *program, found;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    MPI_Comm_free(&host);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &found);
    printf("rank %d of %d, %d here, program %d, sum %d\n", rank, size, neighbours,
           found ? *program : -1, sum_over(MPI_COMM_WORLD));
}

static void publish(void) {
    char port[MPI_MAX_PORT_NAME] = "a-port", found[MPI_MAX_PORT_NAME] = "";
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (rank == size - 1) MPI_Publish_name("service", MPI_INFO_NULL, port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) MPI_Lookup_name("service", MPI_INFO_NULL, found);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) MPI_Unpublish_name("service", MPI_INFO_NULL, port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        int gone = MPI_Lookup_name("service", MPI_INFO_NULL, port) != MPI_SUCCESS;
        printf("found %s, then %s\n", found, gone ? "nothing" : port);
    }
}

/* Starts three copies of `command`, on `hosts` if given, and sums over both families. */
static void spawn(char *command, char *hosts) {
    MPI_Comm other, all;
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL;
    if (!is_child) {
        char *arguments[] = {"spawn", "an argument", NULL};
        MPI_Info info;
        MPI_Info_create(&info);
        if (hosts) MPI_Info_set(info, "host", hosts);
        MPI_Comm_spawn(command, arguments, 3, info, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&info);
    }
    MPI_Intercomm_merge(other, is_child, &all);
    char host[64];
    gethostname(host, sizeof host);
    printf("%s %d of %d on %s, sum %d\n", is_child ? command : "parent", rank, size, host, sum_over(all));
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&other);
}

/* Open MPI 5 has sessions, but calls itself MPI 3.1. */
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void sessions(int rounds) {
    for (int round = 0; round < rounds; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "world", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        MPI_Comm_rank(comm, &rank);
        MPI_Comm_size(comm, &size);
        int sum = sum_over(comm);
        if (rank == 0) printf("round %d of %d ranks, sum %d\n", round, size, sum);
        MPI_Comm_free(&comm);
        MPI_Group_free(&group);
        MPI_Session_finalize(&session);
    }
}
#endif

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    setlinebuf(stdout);
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    if (!strcmp(mode, "sessions")) {
        sessions(atoi(argv[2]));
        return 0;
    }
#endif
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc == 1) {
        describe();
    } else if (!strcmp(mode, "publish")) {
        publish();
    } else if (!strcmp(mode, "spawn")) {
        spawn(argv[2], argc > 3 ? argv[3] : NULL);
    } else {
        /* The last rank goes, each time in another way, and the others wait for it. */
        sum_over(MPI_COMM_WORLD);
        if (rank == size - 1) {
            if (!strcmp(mode, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
            if (!strcmp(mode, "crash")) raise(SIGKILL);
            if (!strcmp(mode, "leave")) exit(0);
            puts("waiting");
            pause();
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
