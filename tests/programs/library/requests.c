/* Persistent, cancelled and generalized requests, and the calls that complete lists of them. */
#include "check.h"

static void persistent_requests_run_many_rounds(void) {
    int out, in, position;
    MPI_Request requests[2];
    MPI_Recv_init(&in, 1, MPI_INT, previous, 0, WORLD, &requests[0]);
    MPI_Ssend_init(&out, 1, MPI_INT, next, 0, WORLD, &requests[1]);
    for (int round = 0; round < 50; round++) {
        out = round * size + rank;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(in == round * size + previous && requests[0] != MPI_REQUEST_NULL);
    }
    MPI_Waitany(2, requests, &position, MPI_STATUS_IGNORE);
    CHECK(position == MPI_UNDEFINED);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    CHECK(requests[0] == MPI_REQUEST_NULL);
}

static void a_cancelled_receive_takes_no_message(void) {
    int lost = -1, in, cancelled;
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(&lost, 1, MPI_INT, previous, 0, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    MPI_Barrier(WORLD);
    MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &in, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(cancelled && lost == -1 && in == previous);
}

static void a_freed_send_still_arrives(void) {
    static int out[100000], in[100000];
    MPI_Request request;
    out[99999] = rank;
    MPI_Isend(out, 100000, MPI_INT, next, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv(in, 100000, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(in[99999] == previous);
}

static void lists_give_only_what_is_complete(void) {
    int in[3], indices[4], count, position, done;
    MPI_Request requests[4] = {[3] = MPI_REQUEST_NULL};
    MPI_Status statuses[4];
    for (int tag = 0; tag < 3; tag++) MPI_Irecv(&in[tag], 1, MPI_INT, previous, tag, WORLD, &requests[tag]);
    MPI_Testsome(4, requests, &count, indices, statuses);
    MPI_Testany(4, requests, &position, &done, statuses);
    CHECK(count == 0 && !done && position == MPI_UNDEFINED);
    MPI_Barrier(WORLD);

    MPI_Send(&rank, 1, MPI_INT, next, 1, WORLD);
    do MPI_Request_get_status_any(4, requests, &position, &done, statuses);
    while (!done);
    MPI_Testall(4, requests, &done, statuses);
    CHECK(position == 1 && !done && requests[1] != MPI_REQUEST_NULL);
    MPI_Waitsome(4, requests, &count, indices, statuses);
    CHECK(count == 1 && indices[0] == 1 && statuses[0].MPI_TAG == 1 && requests[1] == MPI_REQUEST_NULL);
    MPI_Barrier(WORLD);

    MPI_Send(&rank, 1, MPI_INT, next, 2, WORLD);
    MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD);
    do MPI_Testall(4, requests, &done, statuses);
    while (!done);
    CHECK(statuses[2].MPI_TAG == 2 && statuses[3].MPI_TAG == MPI_ANY_TAG && in[0] == previous);
    MPI_Waitsome(4, requests, &count, indices, statuses);
    CHECK(count == MPI_UNDEFINED);
}

struct calls {
    int queries, frees, cancels;
};

static int query(void *state, MPI_Status *status) {
    ((struct calls *)state)->queries++;
    status->MPI_TAG = 77;
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_INT, 5);
}

static int release(void *state) {
    ((struct calls *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete) {
    ((struct calls *)state)->cancels += !complete;
    return MPI_SUCCESS;
}

static void a_generalized_request_calls_the_program(void) {
    struct calls calls = {0, 0, 0};
    MPI_Request request;
    MPI_Status status;
    int done;
    MPI_Grequest_start(query, release, cancel, &calls, &request);
    MPI_Test(&request, &done, &status);
    MPI_Cancel(&request);
    CHECK(!done && calls.queries == 0 && calls.cancels == 1);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    CHECK(calls.queries == 1 && calls.frees == 1 && status.MPI_TAG == 77 && ints_in(&status) == 5);
}

int main(void) {
    MPI_Init(NULL, NULL);
    find_place(WORLD);
    RUN(persistent_requests_run_many_rounds);
    RUN(a_cancelled_receive_takes_no_message);
    RUN(a_freed_send_still_arrives);
    RUN(lists_give_only_what_is_complete);
    RUN(a_generalized_request_calls_the_program);
    MPI_Finalize();
    return passed();
}
