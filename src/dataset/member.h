/* One file of a set after another, each made by one rank or by a group. */
#ifndef TGEN_DATASET_MEMBER_H
#define TGEN_DATASET_MEMBER_H

#include "dataset/manifest.h"
#include "dataset/queue.h"
#include "dataset/share.h"
#include "run/compare.h"

enum { TGEN_MAX_MEMBER_PARTS = 4 }; /* the file and its companions */

/* One tensor of a set, summed over files. */
typedef struct {
    uint64_t bytes, digest;
} tgen_tally;

typedef struct {
    const tgen_run *run;
    const tgen_fileset *files;
    const char *folder; /* the caller may change it between files */
    tgen_output output;
    tgen_route route;
    MPI_Comm comm; /* the ranks that share each file */
    tgen_fileset_cursor *cursor;

    /* Of the files so far. A group's first rank has its tallies. */
    tgen_tally *tallies; /* for each tensor */
    size_t tensor_count;
    uint64_t bytes; /* that this rank made */

    /* The present file. */
    uint64_t number;
    tgen_path paths[TGEN_MAX_MEMBER_PARTS];
    const char *part_paths[TGEN_MAX_MEMBER_PARTS];
    tgen_file file; /* laid out */
    bool used_file; /* so that it may be open, and cannot serve the next */
    tgen_sums sums;
    uint64_t digest; /* its part of the set's, once it has been made */

    /* For small files, which are made in one piece. */
    tgen_renderer *renderer;
    tgen_outcome outcome;
    tgen_queue *queue; /* of those that are written, or of those that are compared */
    tgen_mark mark;    /* the caller's, from before the present file */
} tgen_member;

/* Refuses the options that are for one shared file. */
tgen_status tgen_member_check_options(const tgen_options *options, tgen_error *err);

/* Begins at the first file, on this rank alone, and refuses one that the format cannot hold. Close
 * it after a failure too. With no `folder` it makes only digests. */
tgen_status tgen_member_open(tgen_member *member, const tgen_run *run,
                             const tgen_manifest *manifest, const char *folder, tgen_error *err);
void tgen_member_close(tgen_member *member);

/* Collective. Gives this rank's window of a deal, and joins the others of its group, if it has one.
 */
tgen_range tgen_member_join(tgen_member *member, const tgen_deal *deal);

/* The rest are agreed over the group. */
tgen_status tgen_member_seek(tgen_member *member, uint64_t number, tgen_error *err);

/* These take a member, and make its digest. The file replaces whatever had its name. A small one is
 * written straight to that, since only a checkpoint or the manifest vouches for it. */
tgen_status tgen_member_digest(void *self, tgen_error *err);
tgen_status tgen_member_write(void *self, tgen_error *err);

/* Makes the digest too. TGEN_DATA_DIFFER says what is wrong with the file; the comparison, which is
 * the member's file's, then has any elements that differ. */
tgen_status tgen_member_compare(tgen_member *member, tgen_comparison *comparison, tgen_error *err);

/* In place of that, for a file that is small. It makes the digest, and leaves the comparing to the
 * queue, which only notes that a file is not as it should be. */
bool tgen_member_can_queue(const tgen_member *member);
tgen_status tgen_member_queue(tgen_member *member, tgen_error *err);

/* For one rank. Waits for the queue, if there is one, as tgen_queue_drain does with `mark`. */
tgen_status tgen_member_drain(tgen_member *member, tgen_error *err);

/* TGEN_DATA_DIFFER unless the file and its companions are there, at their sizes. */
tgen_status tgen_member_expect(tgen_member *member, tgen_error *err);

/* For one rank. Makes the files that it has written durable. They have those of the `numbers` that
 * `done` holds. */
tgen_status tgen_member_sync(tgen_member *member, const tgen_ranges *numbers, tgen_range done,
                             tgen_error *err);

/* The name of a file, for part 0, or of one of its companions. */
tgen_file_path tgen_member_name(const tgen_fileset *files, uint64_t number, int part);

#endif
