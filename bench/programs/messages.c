/* Times MPI operations: messages RANKS median|mean WORK:SIZE...
 *
 * Prints microseconds per operation, one line per argument. Every round, a sender rewrites its
 * buffer with data that does not compress, and a receiver checks its first, its last and one moving
 * word. After each batch, outside the clock, the receiver checks every byte. */
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define BATCHES 7
#define BATCH_SECONDS 0.008
/* A mean must take in rare, long stalls, so it has one long batch. */
#define MEAN_SECONDS 1.5
#define WINDOW 64
#define QUEUE 10000
#define THREADS 2

static int rank, ranks;
static char *out, *in;
static int thorough;

static void fail(const char *why) {
    fprintf(stderr, "rank %d: %s\n", rank, why);
    MPI_Abort(WORLD, 1);
}

/* Word i of a message is seed + i * STEP, so the sum of several messages has the same form. */
#define STEP 0x9e3779b97f4a7c15u

static uint64_t seed(long round, int from) { return (round * 131 + from + 1) * 0xd1342543de82ef95u; }

static void fill(char *buffer, long size, uint64_t word) {
    long at = 0;
    for (; at + 8 <= size; at += 8, word += STEP) memcpy(buffer + at, &word, 8);
    for (; at < size; at++, word >>= 8) buffer[at] = (char)word;
}

static inline void check_word(const char *buffer, long size, long index, uint64_t word) {
    long at = index * 8;
    if (at + 8 <= size ? memcmp(buffer + at, &word, 8) : memcmp(buffer + at, &word, size - at))
        fail("wrong data");
}

/* Checks the sum of `terms` messages whose seeds add up to `first`. */
static void check_sum(const char *buffer, long size, uint64_t first, int terms) {
    long words = (size + 7) / 8;
    uint64_t step = terms * STEP;
    if (thorough || words <= 4) {
        for (long i = 0; i < words; i++) check_word(buffer, size, i, first + i * step);
        return;
    }
    long moving = (first >> 32) * words >> 32;
    check_word(buffer, size, 0, first);
    check_word(buffer, size, moving, first + moving * step);
    check_word(buffer, size, words - 1, first + (words - 1) * step);
}

static void check(const char *buffer, long size, uint64_t first) { check_sum(buffer, size, first, 1); }

static uint64_t seeds_below(long round, int end) {
    uint64_t sum = 0;
    for (int from = 0; from < end; from++) sum += seed(round, from);
    return sum;
}

/* Each work does one round and returns how many operations that was. */

static int bounce(long round, long size, int source, int tag, char *sent, char *received) {
    for (int turn = 0; turn < 2; turn++) {
        if (turn == rank) {
            fill(sent, size, seed(round, rank));
            MPI_Send(sent, size, MPI_BYTE, 1 - rank, tag < 0 ? 0 : tag, WORLD);
        } else {
            MPI_Recv(received, size, MPI_BYTE, source, tag, WORLD, MPI_STATUS_IGNORE);
            check(received, size, seed(round, turn));
        }
    }
    return 2;
}

static int pingpong(long round, long size) { return bounce(round, size, 1 - rank, 0, out, in); }
static int wildcard(long round, long size) { return bounce(round, size, MPI_ANY_SOURCE, MPI_ANY_TAG, out, in); }

static long thread_size;

static void *bounce_many(void *number) {
    int tag = (int)(intptr_t)number;
    for (long round = 0; round < 200; round++)
        bounce(round, thread_size, 1 - rank, tag, out + tag * thread_size, in + tag * thread_size);
    return NULL;
}

static int threads(long round, long size) {
    pthread_t others[THREADS];
    thread_size = size;
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&others[i], NULL, bounce_many, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(others[i], NULL);
    return THREADS * 400;
}

/* A step of a halo exchange, round a ring. */
static int exchange(long round, long size) {
    int left = (rank + ranks - 1) % ranks;
    MPI_Request requests[2];
    MPI_Irecv(in, size, MPI_BYTE, left, 0, WORLD, &requests[0]);
    fill(out, size, seed(round, rank));
    MPI_Isend(out, size, MPI_BYTE, (rank + 1) % ranks, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    check(in, size, seed(round, left));
    return 1;
}

/* Windows of messages from rank 0 to rank 1, with a reply to every 16th window. */
static int stream(long round, long size) {
    MPI_Request requests[WINDOW];
    for (int window = 0; window < 16; window++) {
        for (int i = 0; i < WINDOW; i++) {
            if (rank == 0) {
                fill(out + i * size, size, seed(round + window, i));
                MPI_Isend(out + i * size, size, MPI_BYTE, 1, 0, WORLD, &requests[i]);
            } else {
                MPI_Irecv(in + i * size, size, MPI_BYTE, 0, 0, WORLD, &requests[i]);
            }
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; rank == 1 && i < WINDOW; i++) check(in + i * size, size, seed(round + window, i));
    }
    if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
    return 16 * WINDOW;
}

/* Every other word of a buffer, there and back. */
static int vector(long round, long size) {
    static MPI_Datatype type;
    static long type_size;
    if (type_size != size) {
        MPI_Type_vector(size / 8, 1, 2, MPI_UINT64_T, &type);
        MPI_Type_commit(&type);
        type_size = size;
    }
    for (int turn = 0; turn < 2; turn++) {
        uint64_t first = seed(round, turn);
        if (turn == rank) {
            fill(out, 2 * size, first);
            MPI_Send(out, 1, type, 1 - rank, 0, WORLD);
        } else {
            MPI_Recv(in, 1, type, turn, 0, WORLD, MPI_STATUS_IGNORE);
            for (long i = size / 4 - 2; i >= 0; i -= thorough ? 2 : size / 4) check_word(in, 2 * size, i, first + i * STEP);
        }
    }
    return 2;
}

/* A long queue of receives, or of messages, that is matched last first. */
static int queue(long round, long size, int receives_first) {
    static MPI_Request requests[QUEUE];
    for (int phase = 0; phase < 2; phase++) {
        for (int n = 0; (rank == receives_first) == (phase == 0) && n < QUEUE; n++) {
            int tag = phase ? QUEUE - 1 - n : n;
            if (rank == 0) {
                fill(out + tag * size, size, seed(round, tag));
                MPI_Isend(out + tag * size, size, MPI_BYTE, 1, tag, WORLD, &requests[n]);
            } else {
                MPI_Irecv(in + tag * size, size, MPI_BYTE, 0, tag, WORLD, &requests[n]);
            }
        }
        MPI_Barrier(WORLD);
    }
    MPI_Waitall(QUEUE, requests, MPI_STATUSES_IGNORE);
    for (int tag = 0; rank == 1 && tag < QUEUE; tag++) check(in + tag * size, size, seed(round, tag));
    return QUEUE;
}

static int posted(long round, long size) { return queue(round, size, 1); }
static int unexpected(long round, long size) { return queue(round, size, 0); }

static int barrier(long round, long size) {
    MPI_Barrier(WORLD);
    return 1;
}

/* Roots take turns, so that one round cannot run ahead of the last. */
static int bcast(long round, long size) {
    int root = round % ranks;
    if (rank == root) fill(out, size, seed(round, root));
    MPI_Bcast(rank == root ? out : in, size, MPI_BYTE, root, WORLD);
    if (rank != root) check(in, size, seed(round, root));
    return 1;
}

static int allreduce(long round, long size) {
    fill(out, size, seed(round, rank));
    MPI_Allreduce(out, in, size / 8, MPI_UINT64_T, MPI_SUM, WORLD);
    check_sum(in, size, seeds_below(round, ranks), ranks);
    return 1;
}

static int iallreduce(long round, long size) {
    MPI_Request request;
    fill(out, size, seed(round, rank));
    MPI_Iallreduce(out, in, size / 8, MPI_UINT64_T, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_sum(in, size, seeds_below(round, ranks), ranks);
    return 1;
}

static int reduce(long round, long size) {
    int root = round % ranks;
    fill(out, size, seed(round, rank));
    MPI_Reduce(out, in, size / 8, MPI_UINT64_T, MPI_SUM, root, WORLD);
    if (rank == root) check_sum(in, size, seeds_below(round, ranks), ranks);
    return 1;
}

static int reduce_scatter(long round, long size) {
    fill(out, size * ranks, seed(round, rank));
    MPI_Reduce_scatter_block(out, in, size / 8, MPI_UINT64_T, MPI_SUM, WORLD);
    check_sum(in, size, seeds_below(round, ranks) + size / 8 * rank * ranks * STEP, ranks);
    return 1;
}

static int scan(long round, long size) {
    fill(out, size, seed(round, rank));
    MPI_Scan(out, in, size / 8, MPI_UINT64_T, MPI_SUM, WORLD);
    check_sum(in, size, seeds_below(round, rank + 1), rank + 1);
    return 1;
}

static void fill_blocks(long round, long size) {
    for (int to = 0; to < ranks; to++) fill(out + to * size, size, seed(round + to, rank));
}

static void check_blocks(long round, long size) {
    for (int from = 0; from < ranks; from++) check(in + from * size, size, seed(round, from));
}

static int gather(long round, long size) {
    int root = round % ranks;
    fill(out, size, seed(round, rank));
    MPI_Gather(out, size, MPI_BYTE, in, size, MPI_BYTE, root, WORLD);
    if (rank == root) check_blocks(round, size);
    return 1;
}

static int scatter(long round, long size) {
    int root = round % ranks;
    if (rank == root) fill_blocks(round, size);
    MPI_Scatter(out, size, MPI_BYTE, in, size, MPI_BYTE, root, WORLD);
    check(in, size, seed(round + rank, root));
    return 1;
}

static int allgather(long round, long size) {
    fill(out, size, seed(round, rank));
    MPI_Allgather(out, size, MPI_BYTE, in, size, MPI_BYTE, WORLD);
    check_blocks(round, size);
    return 1;
}

static int alltoall(long round, long size) {
    fill_blocks(round, size);
    MPI_Alltoall(out, size, MPI_BYTE, in, size, MPI_BYTE, WORLD);
    check_blocks(round + rank, size);
    return 1;
}

static int split(long round, long size) {
    MPI_Comm reversed;
    int new_rank;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_rank(reversed, &new_rank);
    if (new_rank != ranks - 1 - rank) fail("wrong rank");
    MPI_Comm_free(&reversed);
    return 1;
}

typedef int Work(long round, long size);

/* `copies` of the size fit each buffer; 0 means one per rank. */
#define WORK(name, copies) {#name, name, copies}
static const struct { const char *name; Work *run; int copies; } works[] = {
    WORK(pingpong, 1), WORK(wildcard, 1), WORK(threads, THREADS), WORK(exchange, 1),
    WORK(stream, WINDOW), WORK(vector, 2), WORK(posted, QUEUE), WORK(unexpected, QUEUE),
    WORK(barrier, 1), WORK(bcast, 1), WORK(allreduce, 1), WORK(iallreduce, 1), WORK(reduce, 1),
    WORK(reduce_scatter, 0), WORK(scan, 1), WORK(gather, 0), WORK(scatter, 0), WORK(allgather, 0),
    WORK(alltoall, 0), WORK(split, 1),
};

/* Returns the slowest rank's seconds for `rounds`, and counts their operations. */
static double batch(Work *work, long size, long rounds, long *operations) {
    static long round;
    *operations = 0;
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    for (long i = 0; i < rounds; i++) *operations += work(round++, size);
    seconds += MPI_Wtime();
    thorough = 1;
    work(round++, size);
    thorough = 0;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return seconds;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double microseconds(Work *work, long size, int wants_mean) {
    long rounds = 1, operations;
    double seconds, times[BATCHES], wanted = wants_mean ? MEAN_SECONDS : BATCH_SECONDS;
    /* The first batch opens connections and touches pages. The next ones find the batch length. */
    batch(work, size, 1, &operations);
    while ((seconds = batch(work, size, rounds, &operations)) < wanted / 2) rounds *= seconds < wanted / 16 ? 4 : 2;
    if (wants_mean) return 1e6 * seconds / operations;
    /* Work so slow that its batches outlast any noise needs fewer of them. */
    int batches = seconds > 10 * wanted ? 1 : BATCHES;
    for (int i = 0; i < batches; i++) {
        seconds = batch(work, size, rounds, &operations);
        times[i] = 1e6 * seconds / operations;
    }
    qsort(times, batches, sizeof *times, by_value);
    return times[batches / 2];
}

static void measure(const char *argument, int wants_mean) {
    char name[32];
    long size;
    if (sscanf(argument, "%31[^:]:%ld", name, &size) != 2) fail("an argument is not WORK:SIZE");
    for (size_t i = 0; i < sizeof works / sizeof *works; i++) {
        if (strcmp(name, works[i].name)) continue;
        size_t room = size * (works[i].copies ? works[i].copies : ranks) + 1;
        if (!(out = calloc(room, 1)) || !(in = calloc(room, 1))) fail("out of memory");
        double time = microseconds(works[i].run, size, wants_mean);
        if (rank == 0) printf("%s %.4f\n", argument, time);
        free(out);
        free(in);
        return;
    }
    fail("no such work");
}

int main(int argc, char **argv) {
    int level = MPI_THREAD_SINGLE, provided;
    for (int i = 1; i < argc; i++)
        if (!strncmp(argv[i], "threads:", 8)) level = MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    if (argc < 3 || ranks != atoi(argv[1]) || provided < level) fail("not the job that was asked for");
    for (int i = 3; i < argc; i++) measure(argv[i], !strcmp(argv[2], "mean"));
    return MPI_Finalize();
}
