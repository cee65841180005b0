/* What random programs do not reach: mistakes, long-lived operations and unusual types. */
#include <complex.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) check(condition, #condition)
#define FAILS(class, call) CHECK(class_of(call) == MPI_ERR_##class)

static int rank, size;

static void check(int holds, const char *claim) {
    if (holds) return;
    fprintf(stderr, "rank %d: not true: %s\n", rank, claim);
    MPI_Abort(WORLD, 1);
}

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static void mistakes_have_the_standards_classes(void) {
    int in[8] = {0}, out[8], position = 0;
    MPI_Datatype type, named = MPI_INT;
    MPI_Op sum = MPI_SUM;
    FAILS(COUNT, MPI_Type_contiguous(-1, MPI_INT, &type));
    FAILS(COUNT, MPI_Type_contiguous_c((MPI_Count)1 << 62, MPI_INT, &type));
    FAILS(TYPE, MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type));
    FAILS(ARG, MPI_Type_indexed(1, NULL, in, MPI_INT, &type));
    FAILS(ARG, MPI_Type_create_subarray(1, (int[]){4}, (int[]){3}, (int[]){2}, MPI_ORDER_C, MPI_INT, &type));
    FAILS(TYPE, MPI_Type_free(&named));
    FAILS(OP, MPI_Op_free(&sum));
    FAILS(TRUNCATE, MPI_Pack(in, 2, MPI_INT, out, 7, &position, WORLD));
    FAILS(ROOT, MPI_Bcast(in, 1, MPI_INT, size, WORLD));
    FAILS(BUFFER, MPI_Bcast(NULL, 1, MPI_INT, 0, WORLD));
    FAILS(BUFFER, MPI_Allreduce(in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD));
    FAILS(BUFFER, MPI_Allreduce(in, in, 1, MPI_INT, MPI_SUM, WORLD));
    FAILS(BUFFER, MPI_Reduce_local(in, in, 1, MPI_INT, MPI_SUM));
    FAILS(BUFFER, MPI_Allgather(&in[rank], 1, MPI_INT, in, 1, MPI_INT, WORLD));
    FAILS(BUFFER, MPI_Gather(in, 1, MPI_INT, in, 1, MPI_INT, 0, MPI_COMM_SELF));
    FAILS(BUFFER, MPI_Scatter(in, 1, MPI_INT, in, 1, MPI_INT, 0, MPI_COMM_SELF));
    int ones[8] = {1, 1, 1, 1, 1, 1, 1, 1}, places[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (size > 1) FAILS(BUFFER, MPI_Alltoallv(in, ones, places, MPI_INT, in, ones, places, MPI_INT, WORLD));
    FAILS(COUNT, MPI_Alltoall(in, -1, MPI_INT, out, 1, MPI_INT, WORLD));
    FAILS(OP, MPI_Allreduce(in, out, 1, MPI_FLOAT, MPI_BAND, WORLD));
    FAILS(OP, MPI_Scan(in, out, 1, MPI_INT, MPI_OP_NULL, WORLD));
    FAILS(TRUNCATE, MPI_Allgather(in, 2, MPI_INT, out, 1, MPI_INT, WORLD));
    FAILS(TOPOLOGY, MPI_Neighbor_alltoall(in, 1, MPI_INT, out, 1, MPI_INT, WORLD));
    MPI_Type_contiguous(2, MPI_INT, &type);
    FAILS(TYPE, MPI_Bcast(in, 1, type, 0, WORLD));
    named = type;
    MPI_Type_free(&type);
    FAILS(TYPE, MPI_Type_commit(&named));
}

static void add_blocks(void *in, void *inout, int *count, MPI_Datatype *type) {
    int bytes;
    CHECK(MPI_Type_size(*type, &bytes) == MPI_SUCCESS);
    for (int i = 0; i < *count * bytes / (int)sizeof(int); i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void persistent_collectives_outlive_their_handles_and_start_in_any_order(void) {
    int in[2], sums[2], greeting;
    MPI_Datatype pair;
    MPI_Op add;
    MPI_Request requests[2];
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_blocks, 1, &add);
    MPI_Allreduce_init(in, sums, 1, pair, add, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Bcast_init(&greeting, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Type_free(&pair);
    MPI_Op_free(&add);
    for (int round = 0; round < 50; round++) {
        in[0] = 1, in[1] = round, greeting = rank ? -1 : round;
        MPI_Start(&requests[rank % 2]);
        MPI_Barrier(WORLD);
        MPI_Start(&requests[1 - rank % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(sums[0] == size && sums[1] == size * round && greeting == round);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void many_collectives_run_at_once(void) {
    enum { COUNT = 500 };
    int values[COUNT];
    MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        values[i] = i;
        (i % 2 ? MPI_Iscan : MPI_Iallreduce)(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
    }
    for (int i = COUNT - 1; i >= 0; i--) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK(values[i] == i * (i % 2 ? rank + 1 : size));
    }
}

static void long_doubles_reduce_as_c_computes_them(void) {
    long double fine = 1 + 0x1p-60L;
    long double complex product = fine + I, expected = 1;
    struct { long double value; int index; } least = {rank ? 1 : fine, rank};
    for (int i = 0; i < size; i++) expected *= product;
    MPI_Allreduce(MPI_IN_PLACE, &product, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_LONG_DOUBLE_INT, MPI_MINLOC, WORLD);
    CHECK(cabsl(product - expected) < 0x1p-61L * cabsl(expected));
    CHECK(least.index == (size > 1));
}

static void absolute_addresses_work_from_the_bottom(void) {
    static double far;
    int near = rank ? 0 : 7;
    MPI_Aint addresses[2];
    MPI_Datatype both;
    far = near / 2.0;
    MPI_Get_address(&near, &addresses[0]);
    MPI_Get_address(&far, &addresses[1]);
    MPI_Type_create_struct(2, (int[]){1, 1}, addresses, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &both);
    MPI_Type_commit(&both);
    MPI_Bcast(MPI_BOTTOM, 1, both, 0, WORLD);
    CHECK(near == 7 && far == 3.5);
    MPI_Type_free(&both);
}

static void a_type_with_two_names_gives_the_one_that_mpich_does(void) {
    char name[MPI_MAX_OBJECT_NAME];
    int len;
    MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, &len);
    CHECK(strcmp(name, "MPI_C_COMPLEX") == 0);
}

static void an_empty_message_needs_no_type(void) {
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, rank, 9, NULL, 0, MPI_DATATYPE_NULL, rank, 9, WORLD, &status);
    CHECK(status.MPI_TAG == 9);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    mistakes_have_the_standards_classes();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    persistent_collectives_outlive_their_handles_and_start_in_any_order();
    many_collectives_run_at_once();
    long_doubles_reduce_as_c_computes_them();
    absolute_addresses_work_from_the_bottom();
    a_type_with_two_names_gives_the_one_that_mpich_does();
    an_empty_message_needs_no_type();
    if (rank == 0) puts("all hold");
    return MPI_Finalize();
}
