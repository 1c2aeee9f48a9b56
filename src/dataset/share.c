#include "dataset/share.h"

#include "base/size.h"
#include "base/text.h"
#include "run/span.h"

#include <stdlib.h>

tgen_selection tgen_select_all(const tgen_fileset *files, tgen_file_range *range) {
    *range = (tgen_file_range){0, tgen_fileset_count(files)};
    return (tgen_selection){files, range, 1};
}

bool tgen_selection_from_json(const json_t *list, const tgen_fileset *files,
                              tgen_selection *selection) {
    size_t count = json_array_size(list);
    *selection = (tgen_selection){files, calloc(count + 1, sizeof(tgen_file_range)), count};
    if (!selection->ranges || !json_is_array(list))
        return false;
    uint64_t reached = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t ends[2];
        if (!tgen_counts_from_json(json_array_get(list, i), 2, ends) || ends[0] < reached ||
            ends[1] <= ends[0] || ends[1] > tgen_fileset_count(files))
            return false;
        selection->ranges[i] = (tgen_file_range){ends[0], ends[1]};
        reached = ends[1];
    }
    return true;
}

/* The first range that ends after `file`, or `count`. */
static size_t find_range(const tgen_selection *selection, uint64_t file) {
    size_t low = 0, high = selection->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (selection->ranges[middle].end > file)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool tgen_selection_append(const tgen_selection *selection, tgen_file_range window, json_t *list) {
    for (size_t i = find_range(selection, window.begin); i < selection->count; i++) {
        uint64_t ends[] = {tgen_max(selection->ranges[i].begin, window.begin),
                           tgen_min(selection->ranges[i].end, window.end)};
        if (ends[0] >= ends[1])
            break;
        if (json_array_append_new(list, tgen_counts_to_json(ends, 2)) != 0)
            return false;
    }
    return true;
}

bool tgen_selection_has(const tgen_selection *selection, uint64_t file) {
    size_t i = find_range(selection, file);
    return i < selection->count && selection->ranges[i].begin <= file;
}

void tgen_walk_start(tgen_walk *walk, const tgen_selection *selection, tgen_file_range window) {
    walk->selection = selection;
    walk->window = window;
    walk->range = find_range(selection, window.begin);
    walk->batch = (tgen_file_range){0};
}

static bool load_batch(tgen_walk *walk) {
    const tgen_selection *selection = walk->selection;
    if (walk->range < selection->count && selection->ranges[walk->range].end <= walk->window.begin)
        walk->range++;
    if (walk->range == selection->count)
        return false;
    tgen_file_range range = selection->ranges[walk->range];
    uint64_t begin = tgen_max(range.begin, walk->window.begin);
    uint64_t end = tgen_min(tgen_min(range.end, walk->window.end),
                            (begin / TGEN_WALK_BATCH + 1) * TGEN_WALK_BATCH);
    if (begin >= end)
        return false;
    walk->window.begin = begin;
    walk->batch = (tgen_file_range){begin, end};
    tgen_fileset_bytes(selection->files, begin, end - begin, walk->sizes);
    return true;
}

bool tgen_walk_next(tgen_walk *walk, uint64_t *file, uint64_t *bytes) {
    if (walk->window.begin >= walk->batch.end && !load_batch(walk))
        return false;
    *file = walk->window.begin++;
    *bytes = walk->sizes[*file - walk->batch.begin];
    return true;
}

tgen_share tgen_share_whole(const tgen_selection *selection) {
    tgen_share whole = {.window = {0, tgen_fileset_count(selection->files)}};
    tgen_walk walk;
    tgen_walk_start(&walk, selection, whole.window);
    for (uint64_t file, bytes; tgen_walk_next(&walk, &file, &bytes); whole.files++)
        whole.bytes += bytes;
    return whole;
}

void tgen_dealer_start(tgen_dealer *dealer, const tgen_selection *selection,
                       const tgen_share *whole, int ranks) {
    tgen_walk_start(&dealer->walk, selection, whole->window);
    dealer->ranks = (uint64_t)ranks;
    dealer->total = whole->bytes + whole->files * tgen_file_weight(0);
    dealer->dealt = 0;
    dealer->has_file = tgen_walk_next(&dealer->walk, &dealer->file, &dealer->bytes);
}

/* With the files laid end to end and cut into equal parts, each goes to the part that its middle
 * lies in. This is that middle, times the number of parts. */
static tgen_int next_middle(const tgen_dealer *dealer) {
    return (tgen_int)(dealer->dealt + tgen_file_weight(dealer->bytes) / 2) * dealer->ranks;
}

bool tgen_dealer_next(tgen_dealer *dealer, tgen_share *share) {
    if (!dealer->has_file)
        return false;
    *share = (tgen_share){.rank = (int)(next_middle(dealer) / dealer->total),
                          .window.begin = dealer->file};
    tgen_int end = (tgen_int)dealer->total * (share->rank + 1);
    while (dealer->has_file && next_middle(dealer) < end) {
        share->window.end = dealer->file + 1;
        share->files++;
        share->bytes += dealer->bytes;
        dealer->dealt += tgen_file_weight(dealer->bytes);
        dealer->has_file = tgen_walk_next(&dealer->walk, &dealer->file, &dealer->bytes);
    }
    return true;
}

tgen_share tgen_share_of_rank(const tgen_selection *selection, const tgen_share *whole, int rank,
                              int ranks) {
    tgen_dealer dealer;
    tgen_dealer_start(&dealer, selection, whole, ranks);
    for (tgen_share share; tgen_dealer_next(&dealer, &share) && share.rank <= rank;)
        if (share.rank == rank)
            return share;
    return (tgen_share){.rank = rank};
}
