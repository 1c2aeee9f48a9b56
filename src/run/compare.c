#include "run/compare.h"

#include "base/size.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PAGE = 4096,
    PIECE_BYTES = 512 << 10, /* what is read is still in the cache when it is compared */
    PRINTED_ARRAYS = 10,
    LISTED_MISMATCHES = 64
};

static tgen_status provide_buffer(tgen_comparison *comparison, uint64_t bytes, tgen_error *err) {
    if (bytes > comparison->buffer_bytes) {
        free(comparison->buffer);
        comparison->buffer = aligned_alloc(PAGE, tgen_ceil_div(bytes, PAGE) * PAGE);
        comparison->buffer_bytes = comparison->buffer ? bytes : 0;
    }
    return comparison->buffer ? TGEN_OK : tgen_no_memory(err);
}

/* NULL when memory runs out. */
static tgen_damage *damage_of(tgen_comparison *comparison, size_t array) {
    if (!comparison->damage)
        comparison->damage = calloc(comparison->array_count, sizeof(tgen_damage *));
    if (comparison->damage && !comparison->damage[array])
        comparison->damage[array] = calloc(1, sizeof(tgen_damage));
    return comparison->damage ? comparison->damage[array] : NULL;
}

static tgen_status note_damage(tgen_comparison *comparison, size_t array, const tgen_twins *twins,
                               tgen_error *err) {
    tgen_damage *damage = damage_of(comparison, array);
    if (!damage)
        return tgen_no_memory(err);
    tgen_damage_survey(damage, twins, twins->box);
    if (comparison->writers)
        tgen_writers_charge(comparison->writers, array, twins);
    return TGEN_OK;
}

/* A slab, from which the readers take pieces in turn. */
typedef struct {
    tgen_comparison *comparison;
    size_t array;
    const unsigned char *expected;
    uint64_t piece_bytes;
    tgen_span left;
} reading;

static tgen_status compare_pieces(reading *slab, unsigned char *buffer, tgen_error *err) {
    tgen_comparison *comparison = slab->comparison;
    tgen_box piece;
    tgen_twins twins = {.array = comparison->arrays[slab->array], .box = &piece, .actual = buffer};
    tgen_status status = TGEN_OK;
    while (status == TGEN_OK) {
        bool found;
#pragma omp critical(tgen_next_piece)
        {
            twins.expected = slab->expected + slab->left.begin * twins.array->item_bytes;
            found = tgen_span_cut(&slab->left, slab->piece_bytes / twins.array->item_bytes, &piece);
        }
        if (!found)
            break;
        status = tgen_file_read(comparison->file, slab->array, &piece, buffer, err);
        if (status == TGEN_OK &&
            memcmp(twins.expected, buffer, tgen_box_bytes(twins.array, &piece)) != 0) {
#pragma omp critical(tgen_damage)
            status = note_damage(comparison, slab->array, &twins, err);
        }
    }
    return status;
}

static tgen_status compare_slab(void *self, size_t array, const tgen_box *box, const void *data,
                                tgen_error *err) {
    tgen_comparison *comparison = self;
    uint64_t bytes = tgen_box_bytes(comparison->arrays[array], box);
    bool whole = bytes <= PIECE_BYTES || !tgen_file_shares_reads(comparison->file, array);
    int readers = whole || comparison->readers < 1 ? 1 : comparison->readers;
    reading slab = {comparison, array, data, whole ? bytes : PIECE_BYTES,
                    tgen_span_of_box(comparison->arrays[array]->ndim, box)};
    tgen_status status = provide_buffer(comparison, slab.piece_bytes * (uint64_t)readers, err);
    if (status != TGEN_OK)
        return status;
#pragma omp parallel for num_threads(readers)
    for (int reader = 0; reader < readers; reader++) {
        tgen_error cause;
        tgen_status own =
            compare_pieces(&slab, comparison->buffer + reader * slab.piece_bytes, &cause);
#pragma omp critical(tgen_damage)
        if (own != TGEN_OK) {
            status = own;
            *err = cause;
        }
    }
    return status;
}

tgen_sink tgen_comparison_sink(tgen_comparison *comparison) {
    return (tgen_sink){.self = comparison, .take = compare_slab};
}

static bool is_damaged(const tgen_comparison *comparison, size_t array) {
    return comparison->damage && comparison->damage[array];
}

/* Collective. The first array from `first` on that any rank has found damaged, or their count. */
static size_t next_damaged(const tgen_comparison *comparison, uint64_t first) {
    while (first < comparison->array_count && !is_damaged(comparison, first))
        first++;
    tgen_allreduce(comparison->comm, &first, 1, MPI_MIN);
    return first;
}

tgen_status tgen_comparison_pool(tgen_comparison *comparison, tgen_error *err) {
    for (size_t array = 0; (array = next_damaged(comparison, array)) < comparison->array_count;
         array++) {
        tgen_damage *damage = damage_of(comparison, array);
        if (tgen_agree(comparison->comm, damage ? TGEN_OK : tgen_no_memory(err), err) != TGEN_OK)
            return TGEN_SYSTEM_FAILED;
        tgen_damage_pool(damage, comparison->comm);
        comparison->bad_elements += damage->elements;
        comparison->bad_arrays++;
    }
    return TGEN_OK;
}

/* Moves a span over the twins on to their next stretch of differing pages. It is empty at the end.
 */
static void find_stretch(const tgen_twins *twins, tgen_span *span) {
    uint64_t size = twins->array->item_bytes, total = tgen_box_bytes(twins->array, twins->box);
    uint64_t begin = span->end * size, end = begin;
    while (end < total) {
        uint64_t length = tgen_min(PAGE, total - end);
        bool differs = memcmp(twins->expected + end, twins->actual + end, length) != 0;
        if (!differs && begin < end)
            break;
        end += length;
        begin = differs ? begin : end;
    }
    span->begin = begin / size;
    span->end = end / size;
}

static tgen_status read_slab(tgen_comparison *comparison, size_t array, const tgen_box *box,
                             tgen_error *err) {
    tgen_status status =
        provide_buffer(comparison, tgen_box_bytes(comparison->arrays[array], box), err);
    return status == TGEN_OK ? tgen_file_read(comparison->file, array, box, comparison->buffer, err)
                             : status;
}

/* Writes are collective, so all ranks go round for as long as any has something to write. */
static tgen_status repair_slab(void *self, size_t array, const tgen_box *box, const void *data,
                               tgen_error *err) {
    tgen_comparison *comparison = self;
    tgen_status status = box ? read_slab(comparison, array, box, err) : TGEN_OK;
    tgen_twins twins = {comparison->arrays[array], box, data, comparison->buffer};
    tgen_span stretch = box ? tgen_span_of_box(twins.array->ndim, box) : (tgen_span){0};
    for (stretch.end = 0;;) {
        if (status == TGEN_OK && box && twins.actual && stretch.begin == stretch.end)
            find_stretch(&twins, &stretch);
        uint64_t first = stretch.begin, size = twins.array->item_bytes;
        tgen_box part;
        bool writes = tgen_span_cut(&stretch, UINT64_MAX, &part);
        uint64_t any_writes = writes;
        tgen_status agreed = tgen_agree_or_abort(comparison->comm, status, &any_writes, 1, err);
        if (agreed != TGEN_OK || !any_writes)
            return agreed;
        status = tgen_file_write(comparison->file, array, writes ? &part : NULL,
                                 writes ? twins.expected + first * size : NULL, err);
        comparison->repaired_bytes += (stretch.begin - first) * size;
    }
}

static tgen_status repair_array(tgen_comparison *comparison, size_t index, tgen_pipeline *pipeline,
                                bool shows_progress, tgen_error *err) {
    const tgen_array *array = comparison->arrays[index];
    const tgen_damage *damage = comparison->damage[index];
    tgen_span spans[TGEN_MAX_RANGES];
    for (size_t i = 0; i < damage->range_count; i++) {
        spans[i] = tgen_span_whole(array->ndim, array->shape);
        spans[i].begin = damage->ranges[i].begin;
        spans[i].end = damage->ranges[i].end;
    }
    tgen_plan plan = {.arrays = comparison->arrays,
                      .array_count = index + 1,
                      .first = index,
                      .ranks = tgen_ranks(comparison->comm),
                      .left = {spans, damage->range_count}};
    tgen_meter meter = tgen_meter_start("repairing", tgen_plan_bytes(&plan), 0, shows_progress);
    tgen_task task = {.plan = &plan,
                      .sink = {.self = comparison, .take = repair_slab, .collective = true},
                      .comm = comparison->comm,
                      .meter = &meter};
    return tgen_pipeline_run(pipeline, &task, err);
}

tgen_status tgen_comparison_repair(tgen_comparison *comparison, tgen_pipeline *pipeline,
                                   bool shows_progress, tgen_error *err) {
    tgen_status status = TGEN_OK;
    for (size_t i = 0; i < comparison->array_count && status == TGEN_OK; i++)
        if (is_damaged(comparison, i))
            status = repair_array(comparison, i, pipeline, shows_progress, err);
    return status;
}

void tgen_comparison_describe(const tgen_comparison *comparison, json_t *damage,
                              json_t *mismatches) {
    for (size_t i = 0; i < comparison->array_count; i++) {
        if (!is_damaged(comparison, i))
            continue;
        const tgen_damage *found = comparison->damage[i];
        json_array_append_new(damage, tgen_damage_to_json(found, comparison->arrays[i]));
        for (size_t j = 0;
             j < found->example_count && json_array_size(mismatches) < LISTED_MISMATCHES; j++) {
            json_t *mismatch = tgen_mismatch_to_json(&found->examples[j], comparison->arrays[i]);
            if (comparison->writers)
                tgen_writers_name(comparison->writers, i, found->examples[j].element, mismatch);
            json_array_append_new(mismatches, mismatch);
        }
    }
}

void tgen_comparison_print(const tgen_comparison *comparison) {
    size_t printed = 0;
    for (size_t i = 0; i < comparison->array_count && printed < PRINTED_ARRAYS; i++) {
        if (is_damaged(comparison, i)) {
            tgen_damage_print(comparison->damage[i], comparison->arrays[i]);
            printed++;
        }
    }
    if (comparison->bad_arrays > printed)
        fprintf(stderr, "and %zu more arrays, which --json lists\n",
                comparison->bad_arrays - printed);
}

void tgen_comparison_free(tgen_comparison *comparison) {
    for (size_t i = 0; comparison->damage && i < comparison->array_count; i++)
        free(comparison->damage[i]);
    free((void *)comparison->damage);
    free(comparison->buffer);
}
