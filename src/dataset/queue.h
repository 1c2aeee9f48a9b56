/* Small files that are made, on their way to being written or compared. Threads do that, so that it
 * overlaps the making of the next, and a distant server has several requests at once. */
#ifndef TGEN_DATASET_QUEUE_H
#define TGEN_DATASET_QUEUE_H

#include "io/output/file.h"
#include "run/run.h"

/* How far a rank has come: the files before `next` are done. */
typedef struct {
    uint64_t next, weight, digest;
} tgen_mark;

typedef struct tgen_queue tgen_queue;

/* For files below `folder`. NULL when memory runs out. */
tgen_queue *tgen_queue_create(const tgen_run *run, const tgen_route *route, const char *folder,
                              bool writes);
void tgen_queue_free(tgen_queue *queue);

/* Gives room for the next file's positions. Fails once any write has. */
tgen_status tgen_queue_reserve(tgen_queue *queue, const tgen_file *file, unsigned char **room,
                               tgen_error *err);

/* Queues the parts that were made there. `before` is the mark from before this file, whose number
 * is its `next`. */
void tgen_queue_add(tgen_queue *queue, const tgen_file *file, tgen_mark before);

/* Waits for all that is queued. After a failed write it sets `mark` back to before that file. */
tgen_status tgen_queue_drain(tgen_queue *queue, tgen_mark *mark, tgen_error *err);

/* After that: the files that were not found just as they were made. */
const tgen_ranges *tgen_queue_suspects(const tgen_queue *queue);

#endif
