/* Point-to-point communication round a ring of any size. */
#include "check.h"

enum { LARGE = 300007 };
static int out[LARGE], in[LARGE];

static void fill(int count) {
    for (int i = 0; i < count; i++) out[i] = rank * LARGE + i, in[i] = -1;
}

static void expect(const int *data, int count) {
    for (int i = 0; i < count; i++) CHECK(data[i] == previous * LARGE + i);
}

static void every_mode_delivers_every_size(void) {
    int (*modes[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend};
    void *buffer;
    int bytes;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int mode = 0; mode < 4; mode++) {
        for (int count = 0; count <= LARGE; count = count * 7 + 2) {
            MPI_Request request;
            MPI_Status status;
            fill(count);
            MPI_Irecv(in, LARGE, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
            MPI_Barrier(WORLD);
            modes[mode](out, count, MPI_INT, next, mode, WORLD);
            MPI_Wait(&request, &status);
            CHECK(request == MPI_REQUEST_NULL && ints_in(&status) == count);
            CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == mode);
            expect(in, count);
        }
    }
    MPI_Buffer_detach(&buffer, &bytes);
    CHECK(buffer == MPI_BUFFER_AUTOMATIC);
}

static void long_and_short_messages_keep_their_order(void) {
    MPI_Request sends[20];
    fill(LARGE);
    for (int i = 0; i < 20; i++) MPI_Isend(out, i % 3 ? i : LARGE, MPI_INT, next, i, WORLD, &sends[i]);
    for (int i = 0; i < 20; i++) {
        MPI_Status status;
        MPI_Recv(in, LARGE, MPI_INT, previous, MPI_ANY_TAG, WORLD, &status);
        CHECK(status.MPI_TAG == i && ints_in(&status) == (i % 3 ? i : LARGE));
    }
    MPI_Waitall(20, sends, MPI_STATUSES_IGNORE);
}

static void a_synchronous_send_waits_for_its_receive(void) {
    MPI_Request request;
    int done;
    MPI_Issend(out, 1, MPI_INT, next, 0, WORLD, &request);
    MPI_Probe(previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Recv(in, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void a_buffered_send_lets_go_of_its_data_at_once(void) {
    static char space[sizeof out + MPI_BSEND_OVERHEAD];
    void *buffer;
    MPI_Count bytes;
    MPI_Request flush;
    MPI_Comm_attach_buffer(WORLD, space, sizeof space);
    fill(LARGE);
    MPI_Bsend_c(out, LARGE, MPI_INT, next, 0, WORLD);
    memset(out, 0, sizeof out);
    MPI_Comm_iflush_buffer(WORLD, &flush);
    MPI_Recv_c(in, LARGE, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    expect(in, LARGE);
    MPI_Wait(&flush, MPI_STATUS_IGNORE);
    MPI_Comm_detach_buffer_c(WORLD, &buffer, &bytes);
    CHECK(buffer == space && bytes == sizeof space);
}

static void exchanges_do_not_deadlock(void) {
    MPI_Request request;
    fill(LARGE);
    MPI_Sendrecv(out, LARGE, MPI_INT, next, 1, in, LARGE, MPI_INT, previous, 1, WORLD, MPI_STATUS_IGNORE);
    expect(in, LARGE);
    MPI_Sendrecv_replace(out, LARGE, MPI_INT, next, 2, previous, 2, WORLD, MPI_STATUS_IGNORE);
    expect(out, LARGE);
    fill(LARGE);
    MPI_Isendrecv_replace(out, LARGE, MPI_INT, next, 3, previous, 3, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect(out, LARGE);
}

static void a_matched_probe_hides_its_message(void) {
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    int found = 0;
    fill(LARGE);
    MPI_Isend(out, LARGE, MPI_INT, next, 5, WORLD, &request);
    while (!found) MPI_Improbe(MPI_ANY_SOURCE, 5, WORLD, &found, &message, &status);
    CHECK(status.MPI_SOURCE == previous && ints_in(&status) == LARGE);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Mrecv(in, LARGE, MPI_INT, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NULL);
    expect(in, LARGE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void the_null_process_answers_at_once(void) {
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    MPI_Ssend(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Wait(&request, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && ints_in(&status) == 0);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(in, 1, MPI_INT, &message, &status);
    CHECK(message == MPI_MESSAGE_NULL && status.MPI_SOURCE == MPI_PROC_NULL);
}

static void the_largest_tag_arrives(void) {
    int *largest, found;
    MPI_Status status;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &largest, &found);
    CHECK(found);
    MPI_Sendrecv(out, 1, MPI_INT, next, *largest, in, 1, MPI_INT, previous, MPI_ANY_TAG, WORLD, &status);
    CHECK(status.MPI_TAG == *largest);
}

int main(void) {
    MPI_Init(NULL, NULL);
    find_place(WORLD);
    RUN(every_mode_delivers_every_size);
    RUN(long_and_short_messages_keep_their_order);
    RUN(a_synchronous_send_waits_for_its_receive);
    RUN(a_buffered_send_lets_go_of_its_data_at_once);
    RUN(exchanges_do_not_deadlock);
    RUN(a_matched_probe_hides_its_message);
    RUN(the_null_process_answers_at_once);
    RUN(the_largest_tag_arrives);
    MPI_Finalize();
    return passed();
}
