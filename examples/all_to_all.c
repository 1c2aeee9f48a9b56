/* Checks an all-to-all that turns shards of rows into shards of columns. No rank holds the whole
 * matrix, yet each knows what it should receive. With any argument, it damages one element.
 *
 *     mpicc all_to_all.c $(pkg-config --cflags --libs tgen) -o all_to_all && srun -n 4 ./all_to_all
 */
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <tgen.h>

enum { SIDE = 256 }; /* of the block that one rank sends to another */

static void require(int holds, const char *problem) {
    if (!holds) {
        fprintf(stderr, "%s\n", problem);
        exit(MPI_Abort(MPI_COMM_WORLD, 2));
    }
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    char n[32];
    snprintf(n, sizeof n, "n=%d", ranks * SIDE);
    const char *job = "{params: {n: 0}, dims: [n, n], dist: normal}", *params[] = {n, NULL};
    tgen_recipe *recipe = NULL;
    tgen_context *context = NULL;
    tgen_error err;
    require(tgen_recipe_parse_with(job, params, &recipe, &err) == TGEN_OK, err.message);
    require(tgen_context_create(TGEN_CPU, 1, &context, &err) == TGEN_OK, err.message);
    const tgen_array *matrix = tgen_recipe_find(recipe, "data");

    float(*sent)[SIDE * SIDE] = calloc(2 * (size_t)ranks, sizeof *sent);
    require(sent != NULL, "out of memory");
    for (int to = 0; to < ranks; to++) {
        const uint64_t at[] = {(uint64_t)rank * SIDE, (uint64_t)to * SIDE}, block[] = {SIDE, SIDE};
        require(!tgen_fill_host(context, matrix, at, block, sent[to], sizeof *sent, NULL, &err),
                err.message);
    }
    float *received = sent[ranks];
    MPI_Alltoall(sent, SIDE * SIDE, MPI_FLOAT, received, SIDE * SIDE, MPI_FLOAT, MPI_COMM_WORLD);
    if (argc > 1 && rank == ranks - 1)
        received[1000] += 1;

    const uint64_t start[] = {0, (uint64_t)rank * SIDE}, count[] = {(uint64_t)ranks * SIDE, SIDE};
    tgen_check_report report;
    tgen_status status = tgen_check_host(context, matrix, start, count, received,
                                         ranks * sizeof *sent, 0, 0, &report, &err);
    if (status != TGEN_OK)
        fprintf(stderr, "rank %d: %s\n", rank, err.message);

    /* The shards' digests add up to the whole's, which tgen-mpi --expect also takes. */
    uint64_t digest = 0;
    require(!tgen_digest_host(matrix, start, count, received, ranks * sizeof *sent, &digest, &err),
            err.message);
    MPI_Allreduce(MPI_IN_PLACE, &digest, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%016" PRIx64 "\n", tgen_recipe_digest(recipe, &digest));

    free(sent);
    tgen_context_free(context);
    tgen_recipe_free(recipe);
    MPI_Finalize();
    return (int)status;
}
