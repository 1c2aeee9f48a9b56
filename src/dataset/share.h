/* Which rank takes which files. Each gets a run of consecutive ones, with about as many bytes as
 * any other's. No list of the files is ever held. */
#ifndef TGEN_DATASET_SHARE_H
#define TGEN_DATASET_SHARE_H

#include "recipe/fileset.h"

/* Files [begin, end). */
typedef struct {
    uint64_t begin, end;
} tgen_file_range;

/* Some of a set's files: ranges that ascend and do not overlap. */
typedef struct {
    const tgen_fileset *files;
    tgen_file_range *ranges;
    size_t count;
} tgen_selection;

/* All of them. The selection points to `range`. */
tgen_selection tgen_select_all(const tgen_fileset *files, tgen_file_range *range);

/* Reads [[begin, end], ...], which is untrusted. The caller frees `ranges`, after a failure too. */
bool tgen_selection_from_json(const json_t *list, const tgen_fileset *files,
                              tgen_selection *selection);

/* Appends the selected files within `window` to such a list. False when memory runs out. */
bool tgen_selection_append(const tgen_selection *selection, tgen_file_range window, json_t *list);

bool tgen_selection_has(const tgen_selection *selection, uint64_t file);

enum { TGEN_WALK_BATCH = 2048 };

/* Goes through the selected files within a window, in order. */
typedef struct {
    const tgen_selection *selection;
    tgen_file_range window; /* its beginning moves on */
    size_t range;
    tgen_file_range batch;
    uint64_t sizes[TGEN_WALK_BATCH];
} tgen_walk;

void tgen_walk_start(tgen_walk *walk, const tgen_selection *selection, tgen_file_range window);
bool tgen_walk_next(tgen_walk *walk, uint64_t *file, uint64_t *bytes);

/* A file costs a little even when it is empty. */
static inline uint64_t tgen_file_weight(uint64_t bytes) { return bytes + 4096; }

/* The selected files within a window. */
typedef struct {
    int rank;
    tgen_file_range window;
    uint64_t files, bytes;
} tgen_share;

tgen_share tgen_share_whole(const tgen_selection *selection);

/* Deals out the shares that are not empty, in the order of their ranks. */
typedef struct {
    tgen_walk walk;
    uint64_t ranks, total, dealt; /* the last two are weights */
    bool has_file;
    uint64_t file, bytes;
} tgen_dealer;

void tgen_dealer_start(tgen_dealer *dealer, const tgen_selection *selection,
                       const tgen_share *whole, int ranks);
bool tgen_dealer_next(tgen_dealer *dealer, tgen_share *share);

/* One rank's share, which may be empty. */
tgen_share tgen_share_of_rank(const tgen_selection *selection, const tgen_share *whole, int rank,
                              int ranks);

#endif
