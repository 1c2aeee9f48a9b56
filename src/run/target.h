/* What `generate` and `verify` work on: one output, or a set of files. The commands hold the order
 * of the steps, the options, the summary and the report; a target's kind holds the rest.
 *
 * All steps that return a status are agreed. A kind's own state begins with a tgen_target. */
#ifndef TGEN_RUN_TARGET_H
#define TGEN_RUN_TARGET_H

#include "io/output/file.h"
#include "run/run.h"

typedef struct {
    /* Set by the command. */
    tgen_run *run;
    const char *path; /* NULL where nothing is stored */

    tgen_recipe *recipe; /* the command's for generating, and the kind's for verifying */
    uint64_t pieces;     /* arrays or files */
    uint64_t bytes, resumed_bytes, rank_bytes;
    uint64_t files; /* of a set, that this run deals with */
    uint64_t digest;
    bool done;           /* an earlier run has left nothing to do */
    tgen_route route;    /* its transport is NULL until one is chosen */
    json_t *hints_taken; /* the kind's */
    tgen_path title;     /* for the summary */

    uint64_t repaired_bytes;
} tgen_target;

typedef struct {
    size_t size;
    /* Refuses what cannot be made, and touches nothing. */
    tgen_status (*prepare)(tgen_target *target, tgen_error *err);
    /* For rank 0 alone, in place of all that follows. Adds "per_rank" for `ranks` ranks and its
     * other keys to a dry run's report, "file_bytes" among them if there is a path. It prints the
     * sizes and shares if `prints`, and sets `obstacle` to anything that only --force would remove.
     */
    tgen_status (*forecast)(tgen_target *target, int ranks, json_t *report, bool prints,
                            tgen_error *obstacle, tgen_error *err);
    /* With a path. The second runs once the device is open, and finds out what is left to do. */
    tgen_status (*lock)(tgen_target *target, tgen_error *err);
    tgen_status (*open)(tgen_target *target, tgen_error *err);
    tgen_status (*make)(tgen_target *target, tgen_error *err);
    tgen_status (*publish)(tgen_target *target, tgen_error *err);
    /* Follows `lock` in any case. After a failure it adds to the message how to go on. */
    void (*unlock)(tgen_target *target, tgen_status outcome, tgen_error *err);
    /* Collective. The report is NULL but on rank 0. */
    void (*describe)(tgen_target *target, json_t *report, tgen_status outcome);
    void (*release)(tgen_target *target, tgen_status outcome);
} tgen_generate_kind;

typedef struct {
    size_t size;
    tgen_status (*open)(tgen_target *target, tgen_error *err);
    /* Succeeds whatever it finds, and tells of that if `prints`. */
    tgen_status (*compare)(tgen_target *target, bool prints, tgen_error *err);
    /* Optional. Damage to the data leaves the stored digest right. This fails when both differ from
     * what the recipe gives: the data may then be the only good copy. */
    tgen_status (*trust_recipe)(tgen_target *target, tgen_error *err);
    /* TGEN_DATA_DIFFER with what is wrong, if anything is. */
    tgen_status (*judge)(tgen_target *target, tgen_error *err);
    /* Succeeds only if what it has written reads back right. */
    tgen_status (*repair)(tgen_target *target, tgen_error *err);
    void (*describe)(tgen_target *target, json_t *report);
    void (*release)(tgen_target *target);
} tgen_verify_kind;

#endif
