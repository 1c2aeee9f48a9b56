/* Writes any layout. A first pass writes every byte, a second the pages that had to wait for a
 * digest or CRC, and then the record is stamped. Each step is durable before the next begins. */
#ifndef TGEN_RUN_WRITE_H
#define TGEN_RUN_WRITE_H

#include "run/pipeline.h"

typedef struct {
    /* Set by the caller, with the rest 0. */
    const tgen_run *run;
    tgen_file *file; /* created, or attached for writing */
    MPI_Comm
        comm; /* the file's ranks; not the file's own communicator if its writes are collective */
    tgen_work *work;
    tgen_sums sums;    /* as in tgen_task */
    tgen_meter *meter; /* or NULL */
    bool resumed;      /* an earlier run did some of the first pass */
    bool read_back;    /* and by two-phase writes */
    bool leaves_gaps;  /* `sums` are final, and only the gaps of the file's drafts are to write */
    bool defers_sync;  /* where it is safe, the data is left to the next tgen_path_flush */

    /* Optional, for rank 0. Records progress that is synced. */
    tgen_status (*save)(void *self, const tgen_progress *progress, tgen_error *err);
    void *self;

    uint64_t bytes; /* of arrays, that this rank made */
    bool saved;     /* there is progress that a later run can use */
} tgen_writing;

/* Agreed. Leaves the file complete and at rest, but not published. After TGEN_SYSTEM_FAILED, close
 * it by tgen_write_close. */
tgen_status tgen_write(tgen_writing *writing, tgen_error *err);

/* Agreed. Makes every rank's writes durable and visible to the others. */
tgen_status tgen_write_settle(const tgen_run *run, tgen_file *file, MPI_Comm comm, tgen_error *err);

/* After a failed write a collective close may never return, so such a file is left open. */
void tgen_write_close(tgen_file *file, tgen_status outcome);

#endif
