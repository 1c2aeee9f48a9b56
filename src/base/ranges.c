#include "base/ranges.h"

#include "base/values.h"

#include <stdlib.h>

bool tgen_ranges_add(tgen_ranges *ranges, tgen_range range) {
    size_t count = ranges->count;
    if (tgen_range_is_empty(range))
        return true;
    if (count > 0 && range.begin <= ranges->items[count - 1].end) {
        ranges->items[count - 1].end = tgen_max(ranges->items[count - 1].end, range.end);
        return true;
    }
    if ((count & (count - 1)) == 0) { /* the room doubles at each power of two */
        tgen_range *items = realloc(ranges->items, tgen_max(1, 2 * count) * sizeof *items);
        if (!items)
            return false;
        ranges->items = items;
    }
    ranges->items[ranges->count++] = range;
    return true;
}

size_t tgen_ranges_find(const tgen_ranges *ranges, uint64_t number) {
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].end > number)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool tgen_ranges_add_within(tgen_ranges *ranges, const tgen_ranges *more, tgen_range window) {
    for (size_t i = tgen_ranges_find(more, window.begin);
         i < more->count && more->items[i].begin < window.end; i++)
        if (!tgen_ranges_add(ranges, tgen_range_meet(more->items[i], window)))
            return false;
    return true;
}

bool tgen_ranges_unite(tgen_ranges *ranges, const tgen_ranges *more) {
    tgen_ranges old = *ranges;
    bool added = true;
    *ranges = (tgen_ranges){0};
    for (size_t i = 0, k = 0; added && (i < old.count || k < more->count);) {
        bool is_old =
            k == more->count || (i < old.count && old.items[i].begin < more->items[k].begin);
        added = tgen_ranges_add(ranges, is_old ? old.items[i++] : more->items[k++]);
    }
    free(old.items);
    return added;
}

bool tgen_ranges_have(const tgen_ranges *ranges, uint64_t number) {
    size_t i = tgen_ranges_find(ranges, number);
    return i < ranges->count && ranges->items[i].begin <= number;
}

uint64_t tgen_ranges_size(const tgen_ranges *ranges, tgen_range window) {
    uint64_t size = 0;
    for (size_t i = tgen_ranges_find(ranges, window.begin);
         i < ranges->count && ranges->items[i].begin < window.end; i++) {
        tgen_range part = tgen_range_meet(ranges->items[i], window);
        size += part.end - part.begin;
    }
    return size;
}

uint64_t tgen_ranges_nth(const tgen_ranges *ranges, tgen_range window, uint64_t index) {
    for (size_t i = tgen_ranges_find(ranges, window.begin);
         i < ranges->count && ranges->items[i].begin < window.end; i++) {
        tgen_range part = tgen_range_meet(ranges->items[i], window);
        if (index < part.end - part.begin)
            return part.begin + index;
        index -= part.end - part.begin;
    }
    return window.end;
}

void tgen_ranges_widen(tgen_ranges *ranges, uint64_t unit, uint64_t limit) {
    size_t kept = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        tgen_range wide = {ranges->items[i].begin / unit * unit,
                           tgen_min(tgen_ceil_div(ranges->items[i].end, unit) * unit, limit)};
        if (kept > 0 && wide.begin <= ranges->items[kept - 1].end)
            ranges->items[kept - 1].end = wide.end;
        else
            ranges->items[kept++] = wide;
    }
    ranges->count = kept;
}

json_t *tgen_ranges_to_json(const tgen_ranges *ranges) {
    json_t *list = json_array();
    for (size_t i = 0; list && i < ranges->count; i++) {
        uint64_t ends[] = {ranges->items[i].begin, ranges->items[i].end};
        if (json_array_append_new(list, tgen_counts_to_json(ends, 2)) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    return list;
}

bool tgen_ranges_from_json(const json_t *list, uint64_t limit, tgen_ranges *ranges) {
    ranges->count = 0;
    uint64_t ends[2] = {0};
    for (size_t i = 0; i < json_array_size(list); i++) {
        uint64_t reached = ends[1];
        if (!tgen_counts_from_json(json_array_get(list, i), 2, ends) || ends[0] < reached ||
            ends[1] <= ends[0] || ends[1] > limit ||
            !tgen_ranges_add(ranges, (tgen_range){ends[0], ends[1]}))
            return false;
    }
    return json_is_array(list);
}
