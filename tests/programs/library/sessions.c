/* Sessions that come and go, without MPI_Init. */
#include "check.h"

#include <unistd.h>

static int lowest_free_descriptor(void) {
    int descriptor = dup(1);
    close(descriptor);
    return descriptor;
}

static void halves_meet(MPI_Group world) {
    MPI_Group halves[2];
    MPI_Comm inter;
    int odd = rank % 2, one = 1, others;
    for (int half = 0; half < 2; half++) {
        int range[][3] = {{half, size - 1, 2}};
        MPI_Group_range_incl(world, 1, range, &halves[half]);
    }
    MPI_Intercomm_create_from_groups(halves[odd], 0, halves[!odd], 0, "halves", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &inter);
    MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, inter);
    CHECK(others == (size + odd) / 2);
    MPI_Comm_free(&inter);
    MPI_Group_free(&halves[0]);
    MPI_Group_free(&halves[1]);
}

static void one_session(int round) {
    MPI_Session session;
    MPI_Group world;
    MPI_Comm comm;
    int sum;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Comm_create_from_group(world, "rounds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    find_place(comm);
    MPI_Allreduce(&round, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == round * size);
    if (size > 1) halves_meet(world);
    MPI_Group_free(&world);
    MPI_Comm_disconnect(&comm);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
}

int main(void) {
    int initialized, descriptor = 0;
    for (int round = 0; round < 50; round++) {
        one_session(round);
        if (round == 10) descriptor = lowest_free_descriptor();
    }
    MPI_Initialized(&initialized);
    CHECK(!initialized && lowest_free_descriptor() == descriptor);

    /* The world can begin and end between sessions, and around one. */
    MPI_Init(NULL, NULL);
    one_session(1);
    MPI_Finalize();
    one_session(2);
    return passed();
}
