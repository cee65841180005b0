/* Communicators, intercommunicators, attributes and topologies. */
#include "check.h"

#include <stdint.h>

static int sum_of(int value, MPI_Comm comm) {
    int sum;
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

static int rank_in(MPI_Comm comm) {
    int own;
    MPI_Comm_rank(comm, &own);
    return own;
}

static void duplicates_keep_their_messages_apart(void) {
    enum { COPIES = 300 };
    MPI_Comm copies[COPIES];
    MPI_Request sends[COPIES];
    int values[COPIES], value, likeness;
    for (int i = 0; i < COPIES; i++) {
        MPI_Comm_dup(i % 2 ? copies[i / 2] : WORLD, &copies[i]);
        values[i] = i;
        MPI_Isend(&values[i], 1, MPI_INT, next, 0, copies[i], &sends[i]);
    }
    MPI_Comm_compare(WORLD, copies[7], &likeness);
    CHECK(likeness == MPI_CONGRUENT && MPI_Comm_fromint(MPI_Comm_toint(copies[7])) == copies[7]);
    for (int i = COPIES - 1; i >= 0; i--) {
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copies[i], MPI_STATUS_IGNORE);
        CHECK(value == i);
        MPI_Comm_free(&copies[i]);
    }
    MPI_Waitall(COPIES, sends, MPI_STATUSES_IGNORE);
}

static void a_split_ranks_by_key(void) {
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank == 1 ? MPI_UNDEFINED : rank % 2, -rank, &half);
    CHECK((half == MPI_COMM_NULL) == (rank == 1));
    if (rank == 1) return;
    CHECK(rank_in(half) == (size - 1 - rank) / 2);
    CHECK(sum_of(1, half) == (rank % 2 ? size / 2 - 1 : (size + 1) / 2));
    MPI_Comm_free(&half);
}

static void a_shared_split_gathers_a_host(void) {
    char own[MPI_MAX_PROCESSOR_NAME], first[MPI_MAX_PROCESSOR_NAME];
    int len;
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Get_processor_name(own, &len);
    strcpy(first, own);
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, host);
    CHECK(strcmp(first, own) == 0);
    MPI_Comm_free(&host);
}

static void a_group_makes_a_communicator_without_the_others(void) {
    MPI_Group world, evens;
    MPI_Comm comm;
    int range[][3] = {{0, size - 1, 2}};
    MPI_Comm_group(WORLD, &world);
    MPI_Group_range_incl(world, 1, range, &evens);
    for (int round = 0; round < 3 && rank % 2 == 0; round++) {
        MPI_Comm_create_group(WORLD, evens, 9, &comm);
        CHECK(rank_in(comm) == rank / 2 && sum_of(1, comm) == (size + 1) / 2);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&evens);
    MPI_Group_free(&world);
}

static void an_intercommunicator_joins_evens_and_odds(void) {
    MPI_Comm half, inter, copy, pairs, merged;
    int odd = rank % 2, remote_size, partner;
    if (size < 2) return;
    MPI_Comm_split(WORLD, odd, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !odd, 4, &inter);
    MPI_Comm_dup(inter, &copy);
    MPI_Comm_remote_size(copy, &remote_size);
    CHECK(remote_size == (size + odd) / 2 && sum_of(1, copy) == remote_size);

    MPI_Comm_split(inter, rank / 2, 0, &pairs);
    CHECK((pairs == MPI_COMM_NULL) == ((rank ^ 1) >= size));
    if (pairs != MPI_COMM_NULL) {
        MPI_Sendrecv(&rank, 1, MPI_INT, 0, 0, &partner, 1, MPI_INT, 0, 0, pairs, MPI_STATUS_IGNORE);
        CHECK(partner == (rank ^ 1));
        MPI_Comm_free(&pairs);
    }
    MPI_Intercomm_merge(inter, !odd, &merged);
    CHECK(rank_in(merged) == rank / 2 + (odd ? 0 : size / 2) && sum_of(1, merged) == size);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static intptr_t deleted;

static int copy_doubled(MPI_Comm comm, int key, void *state, void *value, void *copy, int *keep) {
    *(intptr_t *)copy = (intptr_t)value * 2;
    *keep = 1;
    return MPI_SUCCESS;
}

static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    CHECK(rank_in(comm) <= rank);
    deleted = deleted * 10 + (intptr_t)value;
    return MPI_SUCCESS;
}

static void attributes_are_copied_and_outlive_their_key(void) {
    MPI_Comm first, second;
    int key, found;
    intptr_t value;
    MPI_Comm_create_keyval(copy_doubled, note_deletion, &key, NULL);
    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_set_attr(first, key, (void *)1);
    MPI_Comm_set_attr(first, key, (void *)3);
    MPI_Comm_dup(first, &second);
    MPI_Comm_get_attr(second, key, &value, &found);
    CHECK(found && value == 6);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_free(&second);
    MPI_Comm_free(&first);
    CHECK(key == MPI_KEYVAL_INVALID && deleted == 163);
}

static int free_own_key(MPI_Comm comm, int key, void *value, void *state) {
    return MPI_Comm_free_keyval(&key);
}

static void each_attribute_may_free_its_key(void) {
    MPI_Comm comms[2];
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_own_key, &key, NULL);
    for (int i = 0; i < 2; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        MPI_Comm_set_attr(comms[i], key, NULL);
    }
    for (int i = 0; i < 2; i++) CHECK(MPI_Comm_free(&comms[i]) == MPI_SUCCESS);
}

static void a_grid_knows_its_neighbours(void) {
    int dims[2] = {0, 0}, periods[2] = {1, 0}, keep[2] = {1, 0}, at[2], source, dest;
    MPI_Comm grid, column;
    MPI_Dims_create(size, 2, dims);
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &grid);
    MPI_Cart_coords(grid, rank, 2, at);
    CHECK(at[0] * dims[1] + at[1] == rank);
    MPI_Cart_shift(grid, 0, 1, &source, &dest);
    CHECK(dest == (rank + dims[1]) % size);
    MPI_Cart_shift(grid, 1, 1, &source, &dest);
    CHECK(source == (at[1] ? rank - 1 : MPI_PROC_NULL));
    MPI_Cart_sub(grid, keep, &column);
    CHECK(rank_in(column) == at[0] && sum_of(1, column) == dims[0]);
    MPI_Comm_free(&column);
    MPI_Comm_free(&grid);
}

static void edges_reach_their_ends_whoever_gives_them(void) {
    int one = 1, after = (next + 1) % size, weight = 10 + next, source, dest, in_weight, out_weight, heard;
    MPI_Comm ring;
    MPI_Dist_graph_create(WORLD, 1, &next, &one, &after, &weight, MPI_INFO_NULL, 0, &ring);
    MPI_Dist_graph_neighbors(ring, 1, &source, &in_weight, 1, &dest, &out_weight);
    CHECK(source == previous && dest == next && in_weight == 10 + previous && out_weight == 10 + rank);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, &heard, 1, MPI_INT, ring);
    CHECK(heard == previous);
    MPI_Comm_free(&ring);
}

int main(void) {
    MPI_Init(NULL, NULL);
    find_place(WORLD);
    RUN(duplicates_keep_their_messages_apart);
    RUN(a_split_ranks_by_key);
    RUN(a_shared_split_gathers_a_host);
    RUN(a_group_makes_a_communicator_without_the_others);
    RUN(an_intercommunicator_joins_evens_and_odds);
    RUN(attributes_are_copied_and_outlive_their_key);
    RUN(each_attribute_may_free_its_key);
    RUN(a_grid_knows_its_neighbours);
    RUN(edges_reach_their_ends_whoever_gives_them);

    deleted = 0;
    for (intptr_t value = 1; value <= 3; value++) {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)value);
        MPI_Comm_free_keyval(&key);
    }
    MPI_Finalize();
    CHECK(deleted == 321);
    return passed();
}
