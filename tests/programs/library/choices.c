/* What mpiproxy does where the standard leaves a choice. */
#include "check.h"

static void a_send_to_oneself_is_cancelled_on_the_spot(void) {
    int over, cancelled, found;
    MPI_Request request;
    MPI_Status status;
    MPI_Issend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Cancel(&request);
    MPI_Test(&request, &over, &status);
    CHECK(over);
    MPI_Test_cancelled(&status, &cancelled);
    MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, &status);
    CHECK(cancelled && !found);
}

static void a_receive_from_oneself_ends_as_soon_as_it_matches(void) {
    int out[] = {1, 2, 3}, in[2], over;
    MPI_Datatype ends;
    MPI_Request send, receive;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Issend(out, 1, ends, 0, 0, MPI_COMM_SELF, &send);
    MPI_Irecv(in, 2, MPI_INT, 0, 0, MPI_COMM_SELF, &receive);
    MPI_Test(&receive, &over, MPI_STATUS_IGNORE);
    CHECK(over && in[0] == 1 && in[1] == 3);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Type_free(&ends);
}

static void a_pool_of_receives_gives_its_messages_in_order(void) {
    enum { POOL = 3, MESSAGES = 10 };
    int in[POOL], index;
    MPI_Request requests[POOL];
    for (int i = 0; i < POOL; i++) MPI_Irecv(&in[i], 1, MPI_INT, previous, 0, WORLD, &requests[i]);
    for (int i = 0; i < MESSAGES; i++) MPI_Send(&i, 1, MPI_INT, next, 0, WORLD);
    /* Once this has come, all of them have. */
    MPI_Sendrecv(NULL, 0, MPI_INT, next, 1, NULL, 0, MPI_INT, previous, 1, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Waitany(POOL, requests, &index, MPI_STATUS_IGNORE);
        CHECK(in[index] == i);
        if (i + POOL < MESSAGES) MPI_Irecv(&in[index], 1, MPI_INT, previous, 0, WORLD, &requests[index]);
    }
}

static void thousands_of_receives_that_find_their_messages_waiting_stay_apart(void) {
    enum { MESSAGES = 2500 };
    static int in[MESSAGES];
    static MPI_Request requests[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) MPI_Send(&i, 1, MPI_INT, next, i + 2, WORLD);
    MPI_Sendrecv(NULL, 0, MPI_INT, next, 1, NULL, 0, MPI_INT, previous, 1, WORLD, MPI_STATUS_IGNORE);
    for (int i = MESSAGES - 1; i >= 0; i--) MPI_Irecv(&in[i], 1, MPI_INT, previous, MPI_ANY_TAG, WORLD, &requests[i]);
    for (int i = 0; i < MESSAGES; i++) {
        int index;
        MPI_Status status;
        MPI_Waitany(MESSAGES, requests, &index, &status);
        CHECK(index == MESSAGES - 1 - i && in[index] == i && status.MPI_TAG == i + 2);
    }
    MPI_Barrier(WORLD);
}

static void blocking_and_non_blocking_collectives_are_ordered_apart(void) {
    int one = 1, sum;
    MPI_Request request;
    if (rank % 2) MPI_Barrier(WORLD);
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank % 2 == 0) MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == size);
}

static void an_unguided_split_is_by_host_and_says_so(void) {
    char resource[8] = "";
    int len = sizeof resource, found, neighbours, likeness;
    MPI_Comm host, part;
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_UNGUIDED, 0, hints, &part);
    MPI_Info_get_string(hints, "mpi_hw_resource_type", &len, resource, &found);
    MPI_Comm_size(host, &neighbours);
    if (neighbours == size) {
        CHECK(part == MPI_COMM_NULL && !found);
    } else {
        MPI_Comm_compare(host, part, &likeness);
        CHECK(likeness == MPI_CONGRUENT && strcmp(resource, "host") == 0);
    }
}

int main(void) {
    MPI_Init(NULL, NULL);
    find_place(WORLD);
    RUN(a_send_to_oneself_is_cancelled_on_the_spot);
    RUN(a_receive_from_oneself_ends_as_soon_as_it_matches);
    RUN(a_pool_of_receives_gives_its_messages_in_order);
    RUN(thousands_of_receives_that_find_their_messages_waiting_stay_apart);
    RUN(blocking_and_non_blocking_collectives_are_ordered_apart);
    RUN(an_unguided_split_is_by_host_and_says_so);
    MPI_Finalize();
    return passed();
}
