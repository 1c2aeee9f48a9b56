#include "run/repair.h"

#include "io/output/drafts.h"
#include "io/output/publish.h"
#include "run/write.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SAMPLES = 16, TINY_BYTES = 256 };

/* Whether any of a few pieces, spread over the bytes of data that are present, is intact. */
static tgen_status find_intact_piece(tgen_comparison *comparison, tgen_renderer *renderer,
                                     tgen_range present, bool *found, tgen_error *err) {
    uint64_t step = (present.end - present.begin) / SAMPLES, size = tgen_min(step, TGEN_PAGE);
    unsigned char expected[TGEN_PAGE];
    const unsigned char *actual;
    tgen_outcome outcome = {0};
    tgen_status status = TGEN_OK;
    for (uint64_t i = 0; i < SAMPLES && status == TGEN_OK && !*found; i++) {
        tgen_range piece = {present.begin + i * step, present.begin + i * step + size};
        status = tgen_render(renderer, piece, expected, &outcome, err);
        if (status == TGEN_OK)
            status = tgen_comparison_read(comparison, 0, piece, &actual, err);
        *found = status == TGEN_OK && memcmp(expected, actual, size) == 0;
    }
    free(outcome.terms);
    return status;
}

/* The arrays of one part, which fill it from `place` on. */
typedef struct {
    tgen_place place;
    uint64_t bytes, bad_bytes;
} contents;

/* Of the part that begins with array `*index`, which is moved on to the next part's first. */
static contents contents_at(const tgen_comparison *comparison, size_t *index) {
    const tgen_layout *layout = &comparison->file->layout;
    contents held = {.place = layout->places[*index]};
    for (; *index < layout->output.array_count && layout->places[*index].part == held.place.part;
         ++*index) {
        const tgen_array *array = layout->output.arrays[*index];
        const tgen_damage *damage = comparison->damage ? comparison->damage[*index] : NULL;
        held.place.offset = tgen_min(held.place.offset, layout->places[*index].offset);
        held.bytes += array->bytes;
        held.bad_bytes += damage ? damage->elements * array->item_bytes : 0;
    }
    return held;
}

/* Storage spoils some of a file's bytes, and seldom makes a sound header of another array. */
static tgen_status check_part(tgen_comparison *comparison, tgen_renderer *renderer, contents held,
                              tgen_error *err) {
    const tgen_layout *layout = &comparison->file->layout;
    tgen_place place = held.place;
    const tgen_part *part = &layout->parts[place.part];
    tgen_path path = tgen_file_part_path(comparison->file, place.part);
    tgen_entry entry;
    tgen_status status = tgen_path_find(path.text, &entry, err);
    if (status != TGEN_OK || entry.size <= place.offset ||
        (!held.bad_bytes && !comparison->bad_other_bytes))
        return status;
    uint64_t present = tgen_min(entry.size, part->size) - place.offset,
             head = tgen_min(part->size, TGEN_PAGE);
    unsigned char expected[TGEN_PAGE];
    const unsigned char *actual = NULL;
    tgen_outcome outcome = {0};
    status = tgen_render(renderer, (tgen_range){part->start, part->start + head}, expected,
                         &outcome, err);
    free(outcome.terms);
    if (status == TGEN_OK)
        status = tgen_comparison_read(comparison, 0, (tgen_range){part->start, part->start + head},
                                      &actual, err);
    if (status != TGEN_OK)
        return status;
    bool (*is_sound)(const char *, size_t) = layout->output.format->is_sound;
    bool other_header = is_sound && memcmp(expected, actual, tgen_min(place.offset, head)) != 0 &&
                        is_sound((const char *)actual, head);
    bool ours = held.bad_bytes <= held.bytes - present + (present < TINY_BYTES ? present / 2 : 0);
    uint64_t start = part->start + place.offset;
    if (!ours && present >= TINY_BYTES)
        status = find_intact_piece(comparison, renderer, (tgen_range){start, start + present},
                                   &ours, err);
    if (status != TGEN_OK || (ours && !other_header))
        return status;
    return tgen_refuse(err,
                       "%s %s, so another program may have replaced it; nothing was repaired, and "
                       "--force rewrites it",
                       path.text,
                       other_header ? "has a sound header, but not its record's"
                                    : "has next to nothing of its record's data");
}

tgen_status tgen_repair_check_ownership(tgen_comparison *comparison, tgen_error *err) {
    const tgen_file *file = comparison->file;
    const tgen_layout *layout = &file->layout;
    if ((layout->output.format->magic && !tgen_output_is_folder(&layout->output)) ||
        !layout->places || !file->record.complete)
        return TGEN_OK;
    tgen_renderer *renderer = tgen_renderer_create(comparison->run->context, 1);
    tgen_status status = renderer
                             ? tgen_renderer_start(renderer, layout, comparison->sums.crcs, err)
                             : tgen_no_memory(err);
    for (size_t i = 0; i < layout->output.array_count && status == TGEN_OK;) {
        contents held = contents_at(comparison, &i);
        if (held.place.part % (size_t)tgen_ranks(file->comm) == (size_t)tgen_rank(file->comm))
            status = check_part(comparison, renderer, held, err);
    }
    tgen_renderer_free(renderer);
    return tgen_agree(file->comm, status, err);
}

static tgen_status mend_slab(void *self, int worker, size_t stage, const tgen_slab *slab,
                             tgen_error *err) {
    (void)stage;
    tgen_comparison *comparison = self;
    tgen_file *file = comparison->file;
    const unsigned char *actual = NULL, *expected = slab->data;
    tgen_status status = tgen_comparison_read(comparison, worker, slab->range, &actual, err);
    uint64_t unit = tgen_min(file->unit, (uint64_t)getpagesize());
    for (tgen_part_walk walk = {.left = slab->range};
         status == TGEN_OK && tgen_layout_next_part(&file->layout, &walk);) {
        uint64_t begin = walk.position - slab->range.begin,
                 last = walk.left.begin - slab->range.begin;
        for (uint64_t end = begin; begin < last && status == TGEN_OK; begin = end = end + unit) {
            while (end < last &&
                   memcmp(expected + end, actual + end, tgen_min(unit, last - end)) != 0)
                end += unit;
            tgen_range pages = {slab->range.begin + begin, slab->range.begin + tgen_min(end, last)};
            status = tgen_file_write(file, worker, pages, expected + begin, err);
        }
    }
    return status;
}

/* Agreed. */
static tgen_status mend(tgen_comparison *comparison, const tgen_ranges *ranges, bool complete,
                        tgen_error *err) {
    const tgen_run *run = comparison->run;
    tgen_file *file = comparison->file;
    tgen_status status = tgen_agree(
        file->comm, tgen_file_set_digests(file, comparison->sums.digests, complete, err), err);
    tgen_work work =
        tgen_work_of_ranges(file, tgen_ranks(file->comm), *ranges, comparison->sums.crcs);
    tgen_meter meter =
        tgen_meter_start("repairing", tgen_ranges_size(ranges, (tgen_range){0, file->size}), 0,
                         tgen_run_speaks(run));
    tgen_task task = {&work,
                      {comparison, mend_slab, .in_flight = file->route.transport->in_flight},
                      file->comm,
                      .meter = &meter};
    if (status == TGEN_OK)
        status = tgen_pipeline_run(run, &task, err);
    return status == TGEN_OK ? tgen_write_settle(run, file, file->comm, err) : status;
}

/* Offers the drafts this rank's share of the units that neither list touches. */
static tgen_status keep_intact_units(tgen_file *file, const tgen_ranges *damaged,
                                     const tgen_ranges *late, tgen_error *err) {
    uint64_t units = tgen_ceil_div(file->size, file->unit), rank = (uint64_t)tgen_rank(file->comm);
    uint64_t ranks = (uint64_t)tgen_ranks(file->comm);
    uint64_t end = tgen_min(tgen_share_start(units, ranks, rank + 1) * file->unit, file->size);
    tgen_status status = TGEN_OK;
    for (uint64_t at = tgen_share_start(units, ranks, rank) * file->unit;
         at < end && status == TGEN_OK; at += file->unit) {
        uint64_t begin = at;
        while (at < end && !tgen_ranges_size(damaged, (tgen_range){at, at + file->unit}) &&
               !tgen_ranges_have(late, at))
            at += file->unit;
        status = tgen_drafts_keep(file, (tgen_range){begin, tgen_min(at, end)}, err);
    }
    return status;
}

/* Agreed. For a transport that cannot rewrite. All of the file is touched. */
static tgen_status write_anew(tgen_comparison *comparison, tgen_ranges *touched,
                              const tgen_ranges *late, tgen_error *err) {
    tgen_file *file = comparison->file;
    tgen_writing writing = {comparison->run, file, file->comm, .sums = comparison->sums,
                            .leaves_gaps = true};
    tgen_status status = keep_intact_units(file, touched, late, err);
    touched->count = 0;
    if (status == TGEN_OK && !tgen_ranges_add(touched, (tgen_range){0, file->size}))
        status = tgen_no_memory(err);
    status = tgen_agree(file->comm, status, err);
    if (status == TGEN_OK)
        status = tgen_write(&writing, err);
    if (tgen_rank(file->comm) == 0 && status == TGEN_OK)
        status = tgen_output_seal(file, err);
    if (tgen_rank(file->comm) == 0 && status != TGEN_OK)
        (void)tgen_output_discard(file, NULL);
    return tgen_agree(file->comm, status, err);
}

/* The data is durable before the record can say "complete". */
tgen_status tgen_repair(tgen_comparison *comparison, tgen_ranges *touched, tgen_error *err) {
    tgen_file *file = comparison->file;
    tgen_ranges late = {0};
    bool rewrites = file->route.transport->can & TGEN_CAN_REWRITE;
    file->layout.image_is_late = !rewrites && file->layout.output.format->library;
    bool listed = tgen_comparison_list(comparison, touched) &&
                  tgen_layout_list_late(&file->layout, (tgen_range){0, file->size}, false, &late);
    tgen_ranges_widen(&late, file->unit, file->size);
    tgen_status status = tgen_agree(file->comm, listed ? TGEN_OK : tgen_no_memory(err), err);
    if (status == TGEN_OK)
        status = tgen_file_reopen(file, err);
    if (status == TGEN_OK)
        status = rewrites ? mend(comparison, touched, file->record.complete, err)
                          : write_anew(comparison, touched, &late, err);
    if (status == TGEN_OK && rewrites)
        status = mend(comparison, &late, true, err);
    if (status == TGEN_OK && rewrites)
        status = tgen_file_stamp(file, err);
    if (status == TGEN_OK)
        status = tgen_agree(file->comm,
                            tgen_ranges_unite(touched, &late) ? TGEN_OK : tgen_no_memory(err), err);
    free(late.items);
    return status;
}
