/* The calls of MPI 1 that MPI 3.0 removed, and that older applications still make. */
#include "check.h"

static void check_bounds(MPI_Datatype type, MPI_Aint lower, MPI_Aint upper) {
    MPI_Aint lb, ub, extent;
    MPI_Type_lb(type, &lb);
    MPI_Type_ub(type, &ub);
    MPI_Type_extent(type, &extent);
    CHECK(lb == lower && ub == upper && extent == upper - lower);
    MPI_Type_free(&type);
}

static void datatypes_are_made_and_measured(void) {
    MPI_Datatype type, members[] = {MPI_INT, MPI_DOUBLE};
    int lengths[] = {1, 2};
    MPI_Aint places[] = {8, 32}, first, second;
    MPI_Type_hvector(3, 2, 40, MPI_INT, &type);
    check_bounds(type, 0, 88);
    MPI_Type_hindexed(2, lengths, places, MPI_INT, &type);
    check_bounds(type, 8, 40);
    MPI_Type_struct(2, lengths, places, members, &type);
    check_bounds(type, 8, 48);
    MPI_Address(&lengths[0], &first);
    MPI_Address(&lengths[1], &second);
    CHECK(second - first == sizeof(int));
}

static int heard;

static void listen(MPI_Comm *comm, int *code, ...) {
    heard = class_of(*code);
}

static void handlers_are_made_and_set(void) {
    MPI_Errhandler made, found;
    MPI_Errhandler_create(listen, &made);
    MPI_Errhandler_set(WORLD, made);
    MPI_Errhandler_get(WORLD, &found);
    MPI_Send(NULL, 0, MPI_INT, size, 0, WORLD);
    CHECK(found == made && heard == MPI_ERR_RANK);
}

int main(void) {
    MPI_Init(NULL, NULL);
    find_place(WORLD);
    RUN(datatypes_are_made_and_measured);
    RUN(handlers_are_made_and_set);
    MPI_Finalize();
    return passed();
}
