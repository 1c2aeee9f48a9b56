/* OpenMP's parallel region, in a form that also works in the child of a fork. */
#ifndef TGEN_KERNELS_CPU_TEAM_H
#define TGEN_KERNELS_CPU_TEAM_H

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    int threads;
    pid_t unforked; /* the process that made the team, unless that was a fork's child already */
} tgen_team;

tgen_team tgen_team_of(int threads);

/* Has up to `wanted` >= 1 threads call `work`, which shares out its loops by `omp for`. */
void tgen_team_run(const tgen_team *team, uint64_t wanted, void (*work)(void *data), void *data);

#endif
