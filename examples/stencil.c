/* Heat spreads over a square plate whose edges are held at zero. Each rank owns a band of rows and
 * swaps halo rows with its neighbours at every step.
 *
 * The plate starts as one arch of a sine in each direction. That shape only fades, by a known
 * factor per step, so every cell can be checked at the end.
 *
 *     mpihost exec -n 4 examples/stencil.c [SIDE [STEPS]]
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SIDE = 512, DEFAULT_STEPS = 100, LARGEST_SIDE = 30000 };

/* A rank's rows, with a halo row above and below and an edge cell at each end of a row. */
struct band {
    int first_row, rows, side;
    int above, below;
    double *cells, *next;
};

static double *zeros(size_t count) {
    double *values = calloc(count, sizeof *values);
    if (!values) {
        perror("stencil");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return values;
}

/* By its series, so that the example needs no library but MPI. */
static double sine(double angle) {
    double sum = 0, term = angle;
    for (int n = 2; n < 40; n += 2) {
        sum += term;
        term *= -angle * angle / (n * (n + 1));
    }
    return sum;
}

static double *row(const struct band *band, double *cells, int index) {
    return cells + (size_t)index * (band->side + 2);
}

/* With more ranks than rows, the surplus ranks get empty bands and no neighbours. */
static struct band make_band(int side, int rank, int size) {
    int working = size < side ? size : side;
    struct band band = {.side = side, .above = MPI_PROC_NULL, .below = MPI_PROC_NULL};
    if (rank < working) {
        band.first_row = side * rank / working;
        band.rows = side * (rank + 1) / working - band.first_row;
        if (rank > 0) band.above = rank - 1;
        if (rank + 1 < working) band.below = rank + 1;
    }
    band.cells = zeros((size_t)(band.rows + 2) * (side + 2));
    band.next = zeros((size_t)(band.rows + 2) * (side + 2));
    return band;
}

static void swap_halos(struct band *band) {
    int width = band->side + 2, last = band->rows;
    double *cells = band->cells;
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(row(band, cells, 0), width, MPI_DOUBLE, band->above, 0, world, &requests[0]);
    MPI_Irecv(row(band, cells, last + 1), width, MPI_DOUBLE, band->below, 0, world, &requests[1]);
    MPI_Isend(row(band, cells, 1), width, MPI_DOUBLE, band->above, 0, world, &requests[2]);
    MPI_Isend(row(band, cells, last), width, MPI_DOUBLE, band->below, 0, world, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

/* Each cell becomes the mean of its four neighbours. */
static void spread(struct band *band) {
    double *old = band->cells;
    for (int y = 1; y <= band->rows; y++) {
        const double *up = row(band, old, y - 1), *here = row(band, old, y);
        const double *down = row(band, old, y + 1);
        double *out = row(band, band->next, y);
        for (int x = 1; x <= band->side; x++)
            out[x] = (up[x] + down[x] + here[x - 1] + here[x + 1]) / 4;
    }
    band->cells = band->next;
    band->next = old;
}

/* Returns how many of this rank's cells end up wrong. */
static long simulate(struct band *band, int steps) {
    const double pi = 3.14159265358979323846, angle = pi / (band->side + 1);
    double *arch = zeros((size_t)band->side + 1), height = 1;
    for (int x = 1; x <= band->side; x++) arch[x] = sine(angle * x);
    for (int y = 1; y <= band->rows; y++)
        for (int x = 1; x <= band->side; x++)
            row(band, band->cells, y)[x] = arch[band->first_row + y] * arch[x];

    for (int step = 0; step < steps; step++) {
        swap_halos(band);
        spread(band);
        height *= sine(pi / 2 - angle);
    }

    long wrong = 0;
    for (int y = 1; y <= band->rows; y++) {
        for (int x = 1; x <= band->side; x++) {
            double expected = height * arch[band->first_row + y] * arch[x];
            double error = row(band, band->cells, y)[x] - expected;
            wrong += !(-1e-10 < error && error < 1e-10);
        }
    }
    free(arch);
    return wrong;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int side = argc > 1 ? atoi(argv[1]) : DEFAULT_SIDE;
    int steps = argc > 2 ? atoi(argv[2]) : DEFAULT_STEPS;
    if (side < 1 || side > LARGEST_SIDE || steps < 1) {
        if (rank == 0)
            fprintf(stderr, "stencil: SIDE must be from 1 to %d, and STEPS from 1\n", LARGEST_SIDE);
        MPI_Finalize();
        return 2;
    }

    struct band band = make_band(side, rank, size);
    long wrong = simulate(&band, steps);
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("stencil: %d x %d cells, %d steps, on %d ranks: %s\n", side, side, steps, size,
               wrong ? "WRONG" : "correct");

    free(band.cells);
    free(band.next);
    MPI_Finalize();
    return wrong != 0;
}
