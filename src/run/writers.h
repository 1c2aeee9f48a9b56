/* --written-by: which ranks of the run that wrote a file wrote its bad elements.
 *
 * That run's report holds its plan, which says where each rank wrote. */
#ifndef TGEN_RUN_WRITERS_H
#define TGEN_RUN_WRITERS_H

#include "run/damage.h"
#include "run/plan.h"
#include "run/run.h"

typedef struct {
    tgen_plan plan;
    json_t *report;         /* on rank 0 */
    uint64_t *bad_elements; /* by writing rank */
} tgen_writers;

/* Agreed. Refuses a report that is not from the writing of this file. Free it in any case. */
tgen_status tgen_writers_load(tgen_writers *writers, const tgen_run *run, const tgen_recipe *recipe,
                              const tgen_record *record, tgen_error *err);
void tgen_writers_free(tgen_writers *writers);

/* Counts the differences between the twins against those who wrote them. */
void tgen_writers_charge(tgen_writers *writers, size_t array, const tgen_twins *twins);

/* Collective. Gives rank 0 a list of {rank, host, device, bad_elements}, and the others NULL. What
 * is left of `all_bad` was written before the run resumed, and has an entry of nulls. */
json_t *tgen_writers_list(tgen_writers *writers, MPI_Comm comm, uint64_t all_bad);

/* For rank 0. Adds the rank, host and device that wrote an element to `object`. */
void tgen_writers_name(const tgen_writers *writers, size_t array, uint64_t element, json_t *object);

/* Tells such a list on stderr. */
void tgen_writers_print(const json_t *list);

#endif
