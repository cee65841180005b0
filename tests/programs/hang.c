/* Hangs, or only seems to, in the way that its argument names. Each rank prints "ready" first. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NAP_SECONDS = 120, LARGE = 4 << 20 };

static int rank, size, value;
static char large[LARGE];

static void receive(int source, int tag, MPI_Comm comm)
{
    MPI_Recv(&value, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
}

static void *nap(void *unused)
{
    sleep(NAP_SECONDS);
    return unused;
}

/* Every rank receives before it sends. */
static void cycle(void)
{
    receive((rank + 1) % size, 0, MPI_COMM_WORLD);
}

/* Every rank sends more than is buffered before it receives. */
static void sends(void)
{
    MPI_Send(large, LARGE, MPI_BYTE, (rank + 1) % size, 3, MPI_COMM_WORLD);
}

static void tag(void)
{
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 7, MPI_COMM_WORLD);
    else
        receive(0, 8, MPI_COMM_WORLD);
}

/* Rank 2 goes straight to MPI_Finalize. */
static void skip(void)
{
    if (rank != 2)
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

/* All but the root sleep, rank 2 before it has done its part and the others after. */
static void late(void)
{
    int values[size];
    if (rank == 2)
        nap(NULL);
    MPI_Gather(&value, 1, MPI_INT, values, 1, MPI_INT, 0, MPI_COMM_WORLD);
    nap(NULL);
}

/* The same, in a collective that does not block. */
static void overlap(void)
{
    int values[size];
    MPI_Request request;
    if (rank == 2)
        nap(NULL);
    MPI_Igather(&value, 1, MPI_INT, values, 1, MPI_INT, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    nap(NULL);
}

/* Ranks 0 and 1 are stuck on a communicator of their own, whatever the sleeping rank 2 sends. */
static void part(void)
{
    MPI_Comm pair;
    MPI_Request unrelated;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, -rank, &pair);
    MPI_Comm_set_name(pair, "pair\033[2J");
    MPI_Irecv(large, 1, MPI_BYTE, 2, 0, MPI_COMM_WORLD, &unrelated);
    if (rank == 0)
        MPI_Probe(0, 1, pair, MPI_STATUS_IGNORE);
    else if (rank == 1)
        receive(MPI_ANY_SOURCE, MPI_ANY_TAG, pair);
    else
        nap(NULL);
}

/* A token goes round for long, so that all ranks wait nearly always. */
static void token(void)
{
    for (double end = MPI_Wtime() + NAP_SECONDS; MPI_Wtime() < end;) {
        if (rank == 0)
            MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        receive((rank + size - 1) % size, 0, MPI_COMM_WORLD);
        if (rank != 0)
            MPI_Send(&value, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    }
}

/* The others wait until rank 0 has read a line. */
static void slow(void)
{
    if (rank == 0)
        value = getchar();
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

static void polls(void)
{
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, (rank + 1) % size, 4, MPI_COMM_WORLD, &request);
    for (int done = 0, round = 0; !done && round < NAP_SECONDS * 1000; round++) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        usleep(1000);
    }
}

static void threads(void)
{
    pthread_t thread;
    if (rank == 1)
        pthread_create(&thread, NULL, nap, NULL);
    cycle();
}

/* Rank 0 sends much to each of the others, and then computes. */
static void traffic(void)
{
    for (int round = 0; round < 8; round++) {
        for (int to = 1; rank == 0 && to < size; to++)
            MPI_Ssend(large, LARGE, MPI_BYTE, to, 0, MPI_COMM_WORLD);
        if (rank != 0)
            MPI_Recv(large, LARGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (double end = MPI_Wtime() + NAP_SECONDS; rank == 0 && MPI_Wtime() < end;)
        continue;
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {
        {"cycle", cycle}, {"sends", sends}, {"tag", tag},         {"skip", skip},
        {"late", late},   {"part", part},   {"token", token},     {"slow", slow},
        {"polls", polls}, {"threads", threads}, {"traffic", traffic}, {"overlap", overlap},
    };
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    puts("ready");
    fflush(stdout);
    for (size_t way = 0; way < sizeof ways / sizeof *ways; way++)
        if (strcmp(argv[1], ways[way].name) == 0)
            ways[way].run();
    MPI_Finalize();
    return 0;
}
