/* Runs a random MPI program: random SEED STEPS blocking|any
 *
 * Every rank draws the same steps from the seed: datatypes, messages in shuffled orders, and
 * collectives in the forms asked for. Each step leaves a digest of all memory that it could touch, and
 * rank 0 prints them all at the end. The standard fixes every one, so any MPI must print the same. */
#include <complex.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANKS 16
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define ONE_OF(array) (array)[below(LENGTH(array))]

/* Choices that all ranks share, and data that is this rank's own. */
static uint64_t choices, data;

static uint64_t next(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 33;
}

static int below(int limit) { return next(&choices) % limit; }

static void shuffle(int *order, int count) {
    for (int i = 0; i < count; i++) {
        int j = below(i + 1);
        order[i] = j < i ? order[j] : i;
        order[j] = i;
    }
}

/* Mostly short, sometimes long enough for another protocol. */
static int some_count(int element_size) {
    static const int bytes[] = {0, 8, 8, 64, 64, 700, 700, 5000, 40000, 300000};
    return below(2 + ONE_OF(bytes) / (element_size ? element_size : 100));
}

/* What a step leaves behind. */

static uint64_t digest;
static char label[64];
static struct { char *memory; size_t size; } areas[64];
static int area_count;
static MPI_Datatype made[512];
static int made_count, made_struct;

static void note(long value) { digest = (digest ^ value) * 0x100000001b3u + (digest >> 29); }

static char *area(size_t size) {
    char *memory = malloc(size + 1);
    for (size_t i = 0; i < size; i++) memory[i] = next(&data);
    areas[area_count].memory = memory;
    areas[area_count++].size = size;
    return memory;
}

static void end_step(void) {
    while (area_count--) {
        for (size_t i = 0; i < areas[area_count].size; i++) note(areas[area_count].memory[i] & 255);
        free(areas[area_count].memory);
    }
    while (made_count--) MPI_Type_free(&made[made_count]);
    area_count = made_count = made_struct = 0;
}

/* Datatypes. The data of each lies within its bounds and never overlaps, so it can be received. */

typedef struct { MPI_Datatype handle; MPI_Aint lb, extent; int size, is_resized; } Type;

static Type measured(MPI_Datatype handle, int is_resized) {
    Type type = {.handle = handle, .is_resized = is_resized};
    MPI_Type_get_extent(handle, &type.lb, &type.extent);
    MPI_Type_size(handle, &type.size);
    return type;
}

static Type derived(MPI_Datatype handle, int is_resized) {
    MPI_Type_commit(&handle);
    return measured(made[made_count++] = handle, is_resized);
}

static Type resized(MPI_Datatype old, MPI_Aint lb, MPI_Aint extent) {
    MPI_Datatype handle;
    MPI_Type_create_resized(old, lb, extent, &handle);
    return derived(handle, 1);
}

static Type some_type(int depth);

static Type some_struct(int depth) {
    int count = 1 + below(3), lengths[3], order[3], is_resized = 0;
    MPI_Aint places[3], start = 8 * (below(5) - 2), end = start;
    MPI_Datatype handles[3], handle;
    shuffle(order, count);
    for (int i = 0; i < count; i++) {
        Type part = some_type(depth - 1);
        int at = order[i];
        handles[at] = part.handle;
        lengths[at] = 1 + below(3);
        places[at] = (end - part.lb + 7) & ~7;
        end = places[at] + part.lb + lengths[at] * part.extent + 8 * below(2);
        is_resized |= part.is_resized;
    }
    made_struct = 1;
    MPI_Type_create_struct(count, lengths, places, handles, &handle);
    /* Libraries differ on the bounds of a struct with resized parts. */
    Type type = derived(handle, 0);
    return is_resized ? resized(handle, start, end - start) : type;
}

static Type some_array(Type old) {
    static const int orders[] = {MPI_ORDER_C, MPI_ORDER_FORTRAN};
    int dimensions = 1 + below(3), order = ONE_OF(orders), processes = 1;
    int sizes[3], parts[3], starts[3], ways[3], blocks[3], grid[3];
    MPI_Datatype handle;
    for (int i = 0; i < dimensions; i++) {
        processes *= grid[i] = 1 + below(2);
        sizes[i] = 3 + below(3);
        parts[i] = 1 + below(sizes[i]);
        starts[i] = below(sizes[i] - parts[i] + 1);
        ways[i] = below(2) ? MPI_DISTRIBUTE_CYCLIC : grid[i] > 1 ? MPI_DISTRIBUTE_BLOCK : MPI_DISTRIBUTE_NONE;
        blocks[i] = ways[i] == MPI_DISTRIBUTE_CYCLIC && below(2) ? 2 : MPI_DISTRIBUTE_DFLT_DARG;
    }
    made_struct = 1; /* Within MPICH. */
    if (below(2)) MPI_Type_create_subarray(dimensions, sizes, parts, starts, order, old.handle, &handle);
    else MPI_Type_create_darray(processes, below(processes), dimensions, sizes, ways, blocks, grid, order, old.handle, &handle);
    return derived(handle, 1);
}

static Type some_type(int depth) {
    const MPI_Datatype basics[] = {MPI_CHAR, MPI_SHORT, MPI_INT, MPI_FLOAT, MPI_DOUBLE, MPI_INT64_T};
    if (depth == 0 || !below(5)) return measured(ONE_OF(basics), 0);
    int kind = below(12);
    if (kind >= 10) return some_struct(depth);

    Type old = some_type(depth - 1);
    int count = 1 + below(depth == 1 ? 12 : 4), block = 1 + below(3), stride = (block + below(3)) * (below(4) ? 1 : -1);
    int lengths[12], places[12], order[12];
    MPI_Aint bytes[12];
    MPI_Datatype handle;
    shuffle(order, count);
    for (int i = 0; i < count; i++) {
        lengths[i] = i ? below(block + 1) : block;
        places[i] = (order[i] - 1) * stride;
        bytes[i] = places[i] * old.extent;
    }
    switch (kind) {
    case 0: MPI_Type_contiguous(count, old.handle, &handle); break;
    case 1: MPI_Type_vector(count, block, stride, old.handle, &handle); break;
    case 2: MPI_Type_create_hvector(count, block, stride * old.extent, old.handle, &handle); break;
    case 3: MPI_Type_indexed(count, lengths, places, old.handle, &handle); break;
    case 4: MPI_Type_create_hindexed(count, lengths, bytes, old.handle, &handle); break;
    case 5: MPI_Type_create_indexed_block(count, block, places, old.handle, &handle); break;
    case 6: MPI_Type_create_hindexed_block(count, block, bytes, old.handle, &handle); break;
    case 7: MPI_Type_dup(old.handle, &handle); break;
    case 8: return resized(old.handle, old.lb - 8, old.extent + 8 + 8 * below(2));
    default:
        if (old.lb == 0 && old.extent < 200) return some_array(old);
        return old;
    }
    return derived(handle, old.is_resized);
}

/* The origin of `count` random elements. */
static char *elements(Type type, long count) { return area(count * type.extent) - type.lb; }

static void datatype_step(void) {
    Type type = some_type(3);
    int count = some_count(type.extent), size = count * type.size, position = 0, lengths[3], combiner;
    MPI_Aint lb, extent, external_position = 0;
    strcpy(label, "datatype");
    MPI_Type_get_true_extent(type.handle, &lb, &extent);
    note(type.size), note(type.lb), note(type.extent), note(lb), note(extent);

    MPI_Type_get_envelope(type.handle, &lengths[0], &lengths[1], &lengths[2], &combiner);
    if (combiner != MPI_COMBINER_NAMED && combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY) {
        MPI_Datatype parts[3];
        int *integers = (int *)area(lengths[0] * sizeof(int));
        MPI_Aint *addresses = (MPI_Aint *)area(lengths[1] * sizeof(MPI_Aint));
        MPI_Type_get_contents(type.handle, lengths[0], lengths[1], lengths[2], integers, addresses, parts);
        for (int i = 0; i < lengths[2]; i++) note(measured(parts[i], 0).size);
    }

    char *source = elements(type, count), *packed = area(size);
    MPI_Pack(source, count, type.handle, packed, size, &position, MPI_COMM_WORLD);
    position = 0;
    MPI_Unpack(packed, size, &position, elements(type, count), count, type.handle, MPI_COMM_WORLD);
    /* MPICH converts only types that have one basic type. */
    if (!made_struct) MPI_Pack_external("external32", source, count, type.handle, area(size), size, &external_position);
}

/* Messages round a ring. Receives are posted in another order than the sends, some with wildcards. */
static void message_step(MPI_Comm comm, int me, int size) {
    enum { MESSAGES = 6 };
    int distance = below(size), from = (me + size - distance) % size, order[MESSAGES], counts[MESSAGES];
    int any_source = below(2), receives_first = below(2), wildcards = below(3);
    Type types[MESSAGES];
    MPI_Request requests[2 * MESSAGES];
    MPI_Status statuses[2 * MESSAGES];
    strcpy(label, "messages");
    /* A wildcard tag takes the oldest message left, so the last few come in the order sent. */
    shuffle(order, MESSAGES - wildcards);
    for (int i = 0; i < MESSAGES; i++) {
        if (i >= MESSAGES - wildcards) order[i] = i;
        types[i] = some_type(2);
        counts[i] = some_count(types[i].extent);
    }
    /* Keeps the next step's messages from this one's wildcards. */
    MPI_Comm_dup(comm, &comm);
    for (int phase = 0; phase < 2; phase++)
        for (int i = 0; i < MESSAGES; i++) {
            int m = order[i], tag = i >= MESSAGES - wildcards ? MPI_ANY_TAG : m;
            if (phase != receives_first)
                MPI_Irecv(elements(types[m], counts[m] + 1), counts[m] + 1, types[m].handle,
                          any_source ? MPI_ANY_SOURCE : from, tag, comm, &requests[m]);
            else
                (below(3) ? MPI_Isend : MPI_Issend)(elements(types[i], counts[i]), counts[i], types[i].handle,
                                                    (me + distance) % size, i, comm, &requests[MESSAGES + i]);
        }
    MPI_Waitall(2 * MESSAGES, requests, statuses);
    for (int m = 0; m < MESSAGES; m++) {
        int count, values = 0;
        MPI_Get_count(&statuses[m], types[m].handle, &count);
        /* MPICH crashes on some structs. */
        if (!made_struct) MPI_Get_elements(&statuses[m], types[m].handle, &values);
        note(statuses[m].MPI_SOURCE), note(statuses[m].MPI_TAG), note(count), note(values);
    }
    MPI_Comm_free(&comm);
}

/* Collectives. */

typedef struct { MPI_Comm comm; int me, size, peers, is_inter, side; } Team;

static int is_blocking;

/* Calls a collective in one of its three forms. */
#define COLLECTIVE(Name, name, ...) do { \
    MPI_Request request; \
    int form = below(is_blocking ? 1 : 3); \
    snprintf(label, sizeof label, "%s%s", #name, team.is_inter ? " across" : ""); \
    if (form == 0) { MPI_##Name(__VA_ARGS__, team.comm); break; } \
    if (form == 1) MPI_I##name(__VA_ARGS__, team.comm, &request); \
    if (form == 2) MPI_##Name##_init(__VA_ARGS__, team.comm, MPI_INFO_NULL, &request), MPI_Start(&request); \
    MPI_Wait(&request, MPI_STATUS_IGNORE); \
    if (form == 2) MPI_Request_free(&request); \
} while (0)

static int some_root(Team team, int *is_root) {
    int number = below(1000), side = below(2);
    *is_root = team.me == number % team.size && (!team.is_inter || side == team.side);
    if (!team.is_inter || side != team.side) return number % team.peers;
    return *is_root ? MPI_ROOT : MPI_PROC_NULL;
}

/* Lays out `count` blocks backwards, with gaps, and returns their origin. */
static char *blocks(Type type, int count, const int *counts, int *places) {
    int end = 0;
    for (int i = count - 1; i >= 0; i--) end = (places[i] = end + i % 2) + counts[i];
    return elements(type, end);
}

static void movement_step(Team team) {
    Type type = some_type(2);
    MPI_Datatype t = type.handle, types[MAX_RANKS];
    int n = some_count(type.extent), is_root, root = some_root(team, &is_root), peers = team.peers;
    int in_place = !below(3) && !team.is_inter, mine = team.me % 3 * n / 2;
    int counts[MAX_RANKS], pairs[MAX_RANKS], places[MAX_RANKS], others[MAX_RANKS];
    for (int i = 0; i < peers; i++) counts[i] = i % 3 * n / 2, pairs[i] = (i + team.me) % 3 * n / 2, types[i] = t;
    char *one = elements(type, n), *all = elements(type, n * peers), *listed = blocks(type, peers, counts, places);
    char *own = in_place && is_root ? MPI_IN_PLACE : one;
    int kind = below(11);
    switch (kind) {
    case 0: COLLECTIVE(Bcast, bcast, one, n, t, root); break;
    case 1: COLLECTIVE(Gather, gather, own, n, t, all, n, t, root); break;
    case 2: COLLECTIVE(Gatherv, gatherv, own, mine, t, listed, counts, places, t, root); break;
    case 3: COLLECTIVE(Scatter, scatter, all, n, t, own, n, t, root); break;
    case 4: COLLECTIVE(Scatterv, scatterv, listed, counts, places, t, own, mine, t, root); break;
    case 5: COLLECTIVE(Allgather, allgather, in_place ? MPI_IN_PLACE : one, n, t, all, n, t); break;
    case 6: COLLECTIVE(Allgatherv, allgatherv, in_place ? MPI_IN_PLACE : one, mine, t, listed, counts, places, t); break;
    case 7: case 8:
        one = in_place ? MPI_IN_PLACE : elements(type, n * peers);
        COLLECTIVE(Alltoall, alltoall, one, n, t, all, n, t);
        break;
    default:
        one = in_place ? MPI_IN_PLACE : blocks(type, peers, pairs, others);
        all = blocks(type, peers, pairs, places);
        if (kind == 9) {
            COLLECTIVE(Alltoallv, alltoallv, one, pairs, others, t, all, pairs, places, t);
            break;
        }
        for (int i = 0; i < peers; i++) others[i] = places[i] *= type.extent;
        COLLECTIVE(Alltoallw, alltoallw, one, pairs, others, types, all, pairs, places, types);
    }
}

static void neighbor_step(Team team) {
    int dimensions[2] = {0, 0}, periodic[2], counts[4], places[4], others[4];
    MPI_Aint bytes[4];
    Type type = some_type(2);
    MPI_Datatype t = type.handle, types[4] = {t, t, t, t};
    int n = some_count(type.extent);
    MPI_Dims_create(team.size, 2, dimensions);
    for (int i = 0; i < 2; i++) periodic[i] = below(2);
    MPI_Cart_create(team.comm, 2, dimensions, periodic, 0, &team.comm);
    for (int i = 0; i < 4; i++) counts[i] = n;
    char *from = blocks(type, 4, counts, others), *into = blocks(type, 4, counts, places);
    for (int i = 0; i < 4; i++) bytes[i] = places[i] * type.extent;
    switch (below(5)) {
    case 0: COLLECTIVE(Neighbor_allgather, neighbor_allgather, from, n, t, into, n, t); break;
    case 1: COLLECTIVE(Neighbor_allgatherv, neighbor_allgatherv, from, n, t, into, counts, places, t); break;
    case 2: COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, from, n, t, into, n, t); break;
    case 3: COLLECTIVE(Neighbor_alltoallv, neighbor_alltoallv, from, counts, others, t, into, counts, places, t); break;
    default: COLLECTIVE(Neighbor_alltoallw, neighbor_alltoallw, from, counts, bytes, types, into, counts, bytes, types);
    }
    MPI_Comm_free(&team.comm);
}

/* Composes the maps x -> ax + b, stored as every other word: associative, but not commutative. */
static void compose(void *in, void *inout, int *count, MPI_Datatype *type) {
    MPI_Aint lb, extent;
    MPI_Type_get_extent(*type, &lb, &extent);
    for (int i = 0; i < *count; i++) {
        unsigned *left = (unsigned *)((char *)in + i * extent), *right = (unsigned *)((char *)inout + i * extent);
        right[2] = left[0] * right[2] + left[2];
        right[0] *= left[0];
    }
}

typedef struct { double value; int index; } DoubleInt;

/* Small whole numbers, whose sums and products are exact in any order. */
static char *operands(Type type, long count) {
    char *origin = elements(type, count);
    for (long i = 0; i < count; i++) {
        int small = 1 + next(&data) % 3;
        if (type.handle == MPI_FLOAT) ((float *)origin)[i] = small;
        if (type.handle == MPI_DOUBLE) ((double *)origin)[i] = -small;
        if (type.handle == MPI_C_DOUBLE_COMPLEX) ((double complex *)origin)[i] = small + (i % 3 + 1) * 64 * I;
        if (type.handle == MPI_DOUBLE_INT) ((DoubleInt *)origin)[i].value = small;
        if (type.handle == MPI_2INT) ((int *)origin)[2 * i] = small;
        if (type.handle == MPI_C_BOOL) origin[i] = small > 1;
        if (type.handle == MPI_SHORT) ((short *)origin)[i] = small - 2;
    }
    return origin;
}

static void reduction_step(Team team) {
    const MPI_Datatype integers[] = {MPI_SHORT, MPI_UNSIGNED, MPI_INT64_T, MPI_UINT8_T, MPI_SIGNED_CHAR};
    const MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    MPI_Datatype t;
    MPI_Op op, own = MPI_OP_NULL;
    switch (below(8)) {
    case 0: t = below(2) ? MPI_FLOAT : MPI_DOUBLE, op = ops[below(4)]; break;
    case 1: t = MPI_C_DOUBLE_COMPLEX, op = MPI_SUM; break;
    case 2: t = below(2) ? MPI_DOUBLE_INT : MPI_2INT, op = below(2) ? MPI_MINLOC : MPI_MAXLOC; break;
    case 3: t = MPI_C_BOOL, op = ops[7 + below(3)]; break;
    case 4: case 5: t = ONE_OF(integers), op = ops[below(7)]; break;
    default:
        MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &t);
        t = derived(t, 0).handle;
        MPI_Op_create(compose, 0, &own);
        op = own;
    }
    Type type = measured(t, 0);
    int n = some_count(type.extent), is_root, root = some_root(team, &is_root), counts[MAX_RANKS], total = 0;
    int in_place = !below(3) && !team.is_inter, kind = below(team.is_inter ? 4 : 6);
    /* Across an intercommunicator both sides must give the same total. */
    int share = team.is_inter ? n * team.peers : n;
    for (int i = 0; i < team.size; i++) total += counts[i] = team.is_inter || kind == 2 ? share : i % 3 * n;
    if (kind < 2 || kind > 3) total = n;
    char *mine = operands(type, total), *out = operands(type, total), *from = in_place ? MPI_IN_PLACE : mine;
    switch (kind) {
    case 0: COLLECTIVE(Reduce, reduce, is_root ? from : mine, out, n, t, op, root); break;
    case 1: COLLECTIVE(Allreduce, allreduce, from, out, n, t, op); break;
    case 2: COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, from, out, share, t, op); break;
    case 3: COLLECTIVE(Reduce_scatter, reduce_scatter, from, out, counts, t, op); break;
    case 4: COLLECTIVE(Scan, scan, from, out, n, t, op); break;
    default: COLLECTIVE(Exscan, exscan, from, out, n, t, op);
    }
    /* Blanks what the standard leaves open: unused results, and the padding of a pair. */
    int defined = kind == 2 || kind == 3 ? counts[team.me] : kind == 5 && team.me == 0 ? 0 : total;
    memset(out + defined * type.extent, 0, (total - defined) * type.extent);
    for (int i = 0; t == MPI_DOUBLE_INT && i < defined; i++) memset(out + i * type.extent + type.size, 0, type.extent - type.size);
    if (own != MPI_OP_NULL) MPI_Op_free(&own);
}

static Team team_of(MPI_Comm comm, int side) {
    Team team = {.comm = comm, .side = side};
    MPI_Comm_rank(comm, &team.me);
    MPI_Comm_size(comm, &team.size);
    MPI_Comm_test_inter(comm, &team.is_inter);
    team.peers = team.size;
    if (team.is_inter) MPI_Comm_remote_size(comm, &team.peers);
    return team;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    Team world = team_of(MPI_COMM_WORLD, 0), teams[3] = {world, world, world};
    if (argc != 4 || world.size > MAX_RANKS) MPI_Abort(MPI_COMM_WORLD, 2);
    int seed = atoi(argv[1]), steps = atoi(argv[2]), side = world.me % 2, order[MAX_RANKS];
    MPI_Comm comm;
    is_blocking = !strcmp(argv[3], "blocking");
    choices = seed;
    shuffle(order, world.size);
    MPI_Comm_split(MPI_COMM_WORLD, 0, order[world.me], &comm);
    teams[1] = team_of(comm, 0);
    if (world.size > 1) {
        MPI_Comm_split(MPI_COMM_WORLD, side, 0, &comm);
        MPI_Intercomm_create(comm, 0, MPI_COMM_WORLD, 1 - side, 0, &comm);
        teams[2] = team_of(comm, side);
    }

    uint64_t *digests = calloc(steps, 8), *all = calloc(steps * world.size, 8);
    char (*labels)[sizeof label] = calloc(steps, sizeof label);
    for (int step = 0; step < steps; step++) {
        choices = ((uint64_t)seed << 32 | step) * 0x9e3779b97f4a7c15u;
        data = choices + world.me + 1;
        digest = 0;
        Team plain = teams[below(2)], any = teams[below(3)];
        switch (below(10)) {
        case 0: case 1: datatype_step(); break;
        case 2: message_step(plain.comm, plain.me, plain.size); break;
        case 3: neighbor_step(plain); break;
        case 4: case 5: case 6: movement_step(any); break;
        default: reduction_step(any);
        }
        end_step();
        digests[step] = digest;
        strcpy(labels[step], label);
    }

    MPI_Gather(digests, steps, MPI_UINT64_T, all, steps, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    for (int step = 0; world.me == 0 && step < steps; step++) {
        printf("%d %s:", step, labels[step]);
        for (int rank = 0; rank < world.size; rank++) printf(" %016llx", (unsigned long long)all[rank * steps + step]);
        putchar('\n');
    }
    return MPI_Finalize();
}
