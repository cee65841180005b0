/* Counts the primes up to LIMIT. Each rank sieves one stretch of the numbers, and rank 0 checks
 * the total by Legendre's formula, which needs no sieve beyond the limit's square root.
 *
 *     mpihost exec -n 4 examples/primes.c [LIMIT]
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* There are 3401 primes up to the square root of the largest limit. */
enum { DEFAULT_LIMIT = 10000000, LARGEST_LIMIT = 1000000000, MOST_FACTORS = 3401 };

static int factors[MOST_FACTORS];
static int factor_count;

/* Lists the primes up to the square root of `limit`. */
static void find_factors(long limit) {
    for (int candidate = 2; (long)candidate * candidate <= limit; candidate++) {
        int i = 0;
        while (i < factor_count && candidate % factors[i] != 0) i++;
        if (i == factor_count) factors[factor_count++] = candidate;
    }
}

/* Counts the primes from `low` up to, but without, `high`. */
static long sieve(long low, long high) {
    char *composite = calloc((size_t)(high - low) + 1, 1);
    if (!composite) {
        perror("primes");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    for (int i = 0; i < factor_count; i++) {
        long factor = factors[i], first = (low + factor - 1) / factor;
        for (long n = factor * (first > factor ? first : factor); n < high; n += factor)
            composite[n - low] = 1;
    }
    long count = 0;
    for (long n = low; n < high; n++) count += !composite[n - low];
    free(composite);
    return count;
}

/* Counts the numbers from 1 to `limit` that none of the first `used` factors divides. */
static long survivors(long limit, int used) {
    if (used > 0 && limit <= factors[used - 1]) return limit > 0;
    long count = limit;
    for (int i = 0; i < used; i++) count -= survivors(limit / factors[i], i);
    return count;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    char *rest = "";
    long limit = argc > 1 ? strtol(argv[1], &rest, 10) : DEFAULT_LIMIT;
    if (*rest || limit < 1 || limit > LARGEST_LIMIT) {
        if (rank == 0) fprintf(stderr, "primes: LIMIT must be from 1 to %d\n", LARGEST_LIMIT);
        MPI_Finalize();
        return 2;
    }

    if (rank == 0) find_factors(limit);
    MPI_Bcast(&factor_count, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Bcast(factors, factor_count, MPI_INT, 0, MPI_COMM_WORLD);

    long numbers = limit - 1, total = 0;
    long mine = sieve(2 + numbers * rank / size, 2 + numbers * (rank + 1) / size);
    MPI_Reduce(&mine, &total, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);

    int correct = rank != 0 || total == survivors(limit, factor_count) + factor_count - 1;
    if (rank == 0)
        printf("primes: %ld up to %ld, on %d ranks: %s\n", total, limit, size,
               correct ? "correct" : "WRONG");
    MPI_Finalize();
    return !correct;
}
