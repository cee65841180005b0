/* Mistakes, and what the library makes of them. The wording and some classes are mpiproxy's own. */
#include "check.h"

#define FAILS(call, error_class, text) \
    do { \
        char message[MPI_MAX_ERROR_STRING]; \
        int code = call, len; \
        MPI_Error_string(code, message, &len); \
        if (!strstr(message, text)) fprintf(stderr, "%s\n", message); \
        CHECK(class_of(code) == error_class && strstr(message, text)); \
    } while (0)

static int data[4];

static void bad_arguments_name_their_cause(void) {
    MPI_Comm comm = WORLD;
    MPI_Request request = MPI_REQUEST_NULL;
    FAILS(MPI_Send(data, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK, "MPI_Send: there is no rank");
    FAILS(MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "no rank -1");
    FAILS(MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, "negative");
    FAILS(MPI_Send(data, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "-1");
    FAILS(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "null");
    FAILS(MPI_Recv(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TYPE, "null");
    FAILS(MPI_Irecv(data, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "`request`");
    FAILS(MPI_Bsend(data, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "MPI_Buffer_attach");
    FAILS(MPI_Comm_rank(MPI_COMM_NULL, data), MPI_ERR_COMM, "null handle");
    FAILS(MPI_Comm_free(&comm), MPI_ERR_COMM, "predefined");
    FAILS(MPI_Start(&request), MPI_ERR_REQUEST, "null handle");
    FAILS(MPI_Waitall(-1, &request, MPI_STATUSES_IGNORE), MPI_ERR_COUNT, "negative");
    FAILS(MPI_Cartdim_get(WORLD, data), MPI_ERR_TOPOLOGY, "Cartesian");
    FAILS(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, data), MPI_ERR_KEYVAL, "predefined");
    FAILS(MPI_Info_set(MPI_INFO_NULL, "a", "b"), MPI_ERR_INFO, "null handle");
    FAILS(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "only once");
}

static void stale_and_invented_handles_are_caught(void) {
    MPI_Comm comm, stale;
    MPI_Request request = (MPI_Request)data;
    MPI_Comm_dup(WORLD, &comm);
    stale = comm;
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    FAILS(MPI_Barrier(stale), MPI_ERR_COMM, "freed");
    FAILS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "never made");
    MPI_Comm_free(&comm);
}

static void truncation_fails_that_receive_alone(void) {
    int in[3] = {0, -1, 0}, out[2] = {5, 6};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(&in[0], 1, MPI_INT, previous, 0, WORLD, &requests[0]);
    MPI_Irecv(&in[2], 1, MPI_INT, previous, 0, WORLD, &requests[1]);
    MPI_Send(out, 2, MPI_INT, next, 0, WORLD);
    MPI_Send(out, 1, MPI_INT, next, 0, WORLD);
    CHECK(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS);
    FAILS(statuses[0].MPI_ERROR, MPI_ERR_TRUNCATE, "8 bytes");
    CHECK(statuses[1].MPI_ERROR == MPI_SUCCESS && in[1] == -1 && in[2] == 5);
}

static MPI_Comm heard_of;
static int heard_code;

static void listen(MPI_Comm *comm, int *code, ...) { heard_of = *comm, heard_code = *code; }

static void a_handler_is_inherited_and_hears_of_requests(void) {
    MPI_Comm parent, child;
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_create_errhandler(listen, &handler);
    MPI_Comm_set_errhandler(parent, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_split(parent, rank, 0, &child);
    MPI_Irecv(data, 1, MPI_INT, 0, 0, child, &request);
    MPI_Send(&data[1], 2, MPI_INT, 0, 0, child);
    int code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(heard_of == child && heard_code == code && class_of(code) == MPI_ERR_TRUNCATE);
    MPI_Comm_free(&child);
    MPI_Comm_free(&parent);
}

static void missing_chapters_say_what_to_do(void) {
    MPI_Win win;
    MPI_File file;
    MPI_Request request;
    char port[MPI_MAX_PORT_NAME];
    FAILS(MPI_Win_create(data, 4, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_UNSUPPORTED_OPERATION, "MPI_Win_create");
    FAILS(MPI_File_open(WORLD, "x", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_UNSUPPORTED_OPERATION, "mpihost exec");
    FAILS(MPI_Psend_init(data, 1, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request), MPI_ERR_UNSUPPORTED_OPERATION, "MPICH or Open MPI");
    FAILS(MPI_Open_port(MPI_INFO_NULL, port), MPI_ERR_UNSUPPORTED_OPERATION, "MPI_Open_port");
}

int main(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int len;
    MPI_Get_library_version(version, &len);
    CHECK(strncmp(version, "mpiproxy", 8) == 0);
    MPI_Init(NULL, NULL);
    find_place(WORLD);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    RUN(bad_arguments_name_their_cause);
    RUN(stale_and_invented_handles_are_caught);
    RUN(truncation_fails_that_receive_alone);
    RUN(a_handler_is_inherited_and_hears_of_requests);
    RUN(missing_chapters_say_what_to_do);
    MPI_Finalize();
    return passed();
}
