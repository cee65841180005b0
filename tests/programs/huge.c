/* Sends messages too long for a 32-bit length from rank 0 to rank 1, and checks every word. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define GIB ((MPI_Count)1 << 30)

enum way { INT_COUNT, LARGE_COUNT, SCATTERED, BROADCAST };

static int rank;
static uint64_t *words;

static void expect(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "%s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void transfer(enum way way, MPI_Count bytes) {
    const uint64_t step = 0x9e3779b97f4a7c15u + 2 * way;
    MPI_Count count = bytes / 8, received = bytes;
    MPI_Datatype halves;
    MPI_Status status;
    /* The receiver stores the two halves in the opposite order. */
    MPI_Type_create_hindexed_block_c(2, bytes / 2, (MPI_Count[]){bytes / 2, 0}, MPI_BYTE, &halves);
    MPI_Type_commit(&halves);
    for (MPI_Count i = 0; rank == 0 && i < count; i++) words[i] = (i + 1) * step;

    if (way == BROADCAST) {
        MPI_Bcast_c(words, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    } else if (rank == 0) {
        if (way == INT_COUNT) MPI_Send(words, count, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD);
        else MPI_Send_c(words, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        if (way == INT_COUNT) MPI_Recv(words, count, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, &status);
        else if (way == SCATTERED) MPI_Recv(words, 1, halves, 0, 0, MPI_COMM_WORLD, &status);
        else MPI_Recv_c(words, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &received);
    }

    MPI_Type_free(&halves);
    if (rank == 0) return;
    expect(received == bytes, "the status has the wrong count");
    MPI_Count turn = way == SCATTERED ? count / 2 : 0, wrong = 0;
    for (MPI_Count i = 0; i < count; i++) wrong += words[i < turn ? i + turn : i - turn] != (i + 1) * step;
    expect(wrong == 0, "the data is wrong");
    printf("%lld bytes arrived whole\n", (long long)bytes);
}

int main(int argc, char **argv) {
    const MPI_Count over_two = 2 * GIB + 4112, over_four = 4 * GIB + 4112;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    expect((words = malloc(over_four)) != NULL, "out of memory");
    transfer(INT_COUNT, over_two);
    transfer(LARGE_COUNT, over_four);
    transfer(SCATTERED, over_four);
    transfer(BROADCAST, over_four);
    return MPI_Finalize();
}
