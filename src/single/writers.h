/* --written-by: which ranks of the run that wrote a file wrote its bad elements.
 *
 * That run's report holds its plan, which says where each rank wrote. */
#ifndef TGEN_SINGLE_WRITERS_H
#define TGEN_SINGLE_WRITERS_H

#include "run/damage.h"
#include "run/run.h"
#include "run/work.h"

typedef struct {
    tgen_work work; /* of that run; its shards have ranks if it wrote ranges */
    const tgen_layout *layout;
    json_t *report;         /* on rank 0 */
    uint64_t *bad_elements; /* by writing rank */
    int last;               /* the writer that was found last */
    uint64_t last_page;     /* of that, counted from 1 */
} tgen_writers;

/* Agreed. Refuses a report that is not from the writing of this file. Free it in any case. */
tgen_status tgen_writers_load(tgen_writers *writers, const tgen_run *run, const tgen_file *file,
                              tgen_error *err);
void tgen_writers_free(tgen_writers *writers);

/* Counts bad elements against those who wrote them. */
tgen_blame tgen_writers_blame(tgen_writers *writers);

/* Collective. Gives rank 0 a list of {rank, host, device, bad_elements}, and the others NULL. What
 * is left of `all_bad` was written before the run resumed, and has an entry of nulls. */
json_t *tgen_writers_list(tgen_writers *writers, MPI_Comm comm, uint64_t all_bad);

/* Tells such a list on stderr. */
void tgen_writers_print(const json_t *list);

#endif
