/* A worker for a client that plays rank 0. Its first argument says what it does. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

static void send(const void *data, int count, MPI_Datatype type, int tag) {
    MPI_Send(data, count, type, 0, tag, MPI_COMM_WORLD);
}

static MPI_Status receive(void *data, int count, MPI_Datatype type, int tag) {
    MPI_Status status;
    MPI_Recv(data, count, type, 0, tag, MPI_COMM_WORLD, &status);
    return status;
}

/* As FreeNOS's mpiping. */
static void ping(void) {
    unsigned word;
    receive(&word, 1, MPI_INT, 0);
    word = word == 0xaabbccdd ? 0x12345678 : 0;
    send(&word, 1, MPI_INT, 0);
}

/* Returns messages of up to `room` bytes under their own tags, `rounds` times. */
static void echo(int room, int rounds) {
    char *bytes = malloc(room + 1);
    for (int length; rounds-- > 0;) {
        MPI_Status status = receive(bytes, room, MPI_BYTE, MPI_ANY_TAG);
        MPI_Get_count(&status, MPI_BYTE, &length);
        send(bytes, length, MPI_BYTE, status.MPI_TAG);
    }
    free(bytes);
}

/* Sends the ints from 0 to `count` - 1, in messages of `each`. */
static void count_up(int count, int each) {
    int *numbers = malloc(count * sizeof *numbers);
    for (int i = 0; i < count; i++) numbers[i] = i;
    for (int i = 0; i < count; i += each)
        send(numbers + i, count - i < each ? count - i : each, MPI_INT, 0);
    free(numbers);
}

/* Sends its rank, the world's size, its pid, its CPU and how many CPUs it may use. */
static void introduce(void) {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    int facts[] = {rank, size, getpid(), sched_getcpu(), CPU_COUNT(&cpus)};
    send(facts, 5, MPI_INT, 0);
}

/* Passes an int from rank 0 through all workers, each adding its rank, and back. */
static void relay(void) {
    int sum;
    MPI_Recv(&sum, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    sum += rank;
    MPI_Send(&sum, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
}

/* Sends each word, and a NUL after it. */
static void repeat(char **words) {
    for (; *words; words++) send(*words, strlen(*words) + 1, MPI_BYTE, 0);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *task = argc > 1 ? argv[1] : "ping";
    int first = argc > 2 ? atoi(argv[2]) : 0, second = argc > 3 ? atoi(argv[3]) : 1;

    if (!strcmp(task, "ping")) ping();
    if (!strcmp(task, "echo")) echo(first, second);
    if (!strcmp(task, "count")) count_up(first, second);
    if (!strcmp(task, "relay")) relay();
    if (!strcmp(task, "repeat")) repeat(argv + 2);
    if (!strcmp(task, "barrier")) MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(task, "stay")) {
        introduce();
        sleep(300);
    }
    if (!strcmp(task, "finish")) {
        sleep(1);
        fclose(fopen(argv[2], "w"));
    }
    MPI_Finalize();
    return 0;
}
