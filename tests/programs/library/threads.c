/* Several threads inside MPI at once. */
#include "check.h"

#include <pthread.h>
#include <stdint.h>

enum { THREADS = 4, ROUNDS = 200 };
static MPI_Comm comms[THREADS];
static MPI_Request shared;

static void *talk(void *argument) {
    int id = (int)(intptr_t)argument;
    for (int round = 0; round < ROUNDS; round++) {
        int out = round * THREADS + id, in, sum;
        MPI_Request request;
        MPI_Comm copy;
        MPI_Issend(&out, 1, MPI_INT, next, id, WORLD, &request);
        MPI_Recv(&in, 1, MPI_INT, previous, id, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_split(comms[id], 0, 0, &copy);
        MPI_Allreduce(&out, &sum, 1, MPI_INT, MPI_SUM, copy);
        MPI_Comm_free(&copy);
        CHECK(in == out && sum == out * size);
    }
    return NULL;
}

static void threads_share_the_library(void) {
    pthread_t threads[THREADS];
    for (int id = 0; id < THREADS; id++) MPI_Comm_dup(WORLD, &comms[id]);
    for (intptr_t id = 0; id < THREADS; id++) pthread_create(&threads[id], NULL, talk, (void *)id);
    for (int id = 0; id < THREADS; id++) {
        pthread_join(threads[id], NULL);
        MPI_Comm_free(&comms[id]);
    }
}

static void *listen_to_self(void *received) {
    int is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    MPI_Recv(received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&shared, MPI_STATUS_IGNORE);
    return NULL;
}

static int nothing_to_tell(void *state, MPI_Status *status) { return MPI_SUCCESS; }
static int nothing_to_free(void *state) { return MPI_SUCCESS; }
static int nothing_to_cancel(void *state, int complete) { return MPI_SUCCESS; }

/* The pauses only make it likely that the listener is asleep; it passes either way. */
static void a_thread_wakes_one_that_sleeps(void) {
    struct timespec pause = {0, 30 * 1000 * 1000};
    pthread_t listener;
    MPI_Request request;
    int received = -1;
    MPI_Grequest_start(nothing_to_tell, nothing_to_free, nothing_to_cancel, NULL, &request);
    shared = request;
    pthread_create(&listener, NULL, listen_to_self, &received);
    nanosleep(&pause, NULL);
    MPI_Ssend(&rank, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    nanosleep(&pause, NULL);
    MPI_Grequest_complete(request);
    pthread_join(listener, NULL);
    CHECK(received == rank && shared == MPI_REQUEST_NULL);
}

int main(void) {
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    find_place(WORLD);
    CHECK(level == MPI_THREAD_MULTIPLE);
    RUN(threads_share_the_library);
    RUN(a_thread_wakes_one_that_sleeps);
    MPI_Finalize();
    return passed();
}
