#include "foreign/match.h"

#include "base/size.h"
#include "base/stretch.h"
#include "library/compare.h"
#include "library/context.h"
#include "parallel/world.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CHUNKS_A_PIECE = 1024, /* HDF5 takes some KiB for each */
    MAX_PIECE = 1 << 30,
    VALUES_A_STEP = 512
};

static bool is_plain_number(const tgen_dtype *type) {
    return type && type->kind != TGEN_KIND_COMPLEX && type->bits != 4;
}

/* A type that numpy lacks may be stored as integers, or as nameless bytes. */
static bool holds_codes(const tgen_array *array, const tgen_foreign_array *found) {
    if (array->dtype->numpy)
        return false;
    if (!found->dtype)
        return found->opaque_bytes == array->item_bytes;
    return tgen_dtype_is_integer(found->dtype) &&
           (uint32_t)found->dtype->bits == 8 * array->item_bytes;
}

typedef struct {
    char text[(TGEN_MAX_AXES + 1) * 22 + 3];
} shape_text;

static shape_text text_of_shape(int ndim, const uint64_t *shape) {
    shape_text out = {"["};
    char *end = out.text + 1;
    for (int axis = 0; axis < ndim; axis++)
        end += sprintf(end, "%s%" PRIu64, axis ? ", " : "", shape[axis]);
    *end = ']';
    return out;
}

tgen_status tgen_match_fit(tgen_match *match, bool by_value, tgen_error *err) {
    const tgen_array *array = match->array;
    const tgen_foreign_array *found = match->found;
    const tgen_dtype *type = found->dtype;
    uint64_t shape[TGEN_MAX_AXES + 1];
    int ndim = array->ndim;
    if (found->is_raw)
        return TGEN_OK;
    memcpy(shape, array->shape, (size_t)ndim * sizeof *shape);
    if (type == array->dtype) {
        if (array->packing != TGEN_UNPACKED && ndim > 0)
            shape[ndim - 1] *= 2;
    } else if (array->dtype->kind == TGEN_KIND_COMPLEX && !found->column_major &&
               type == tgen_dtype_find(array->dtype->element)) {
        shape[ndim++] = 2;
    } else if (!holds_codes(array, found)) {
        bool could = is_plain_number(type) && is_plain_number(array->dtype);
        if (!could || !by_value)
            return tgen_damaged(err, "its type is %s, but the recipe's is %s%s",
                                type ? type->name : found->type, array->dtype->name,
                                could ? "; --rtol or --atol compares their values" : "");
        match->other_type = type;
    }
    bool is_scalar = found->ndim == 0 && ndim == 1 && shape[0] == 1;
    if (!is_scalar &&
        (found->ndim != ndim || memcmp(found->shape, shape, (size_t)ndim * sizeof *shape) != 0))
        return tgen_damaged(err, "its shape is %.400s, but the recipe's is %.400s",
                            text_of_shape(found->ndim, found->shape).text,
                            text_of_shape(ndim, shape).text);
    return TGEN_OK;
}

static uint64_t elements_an_item(const tgen_array *array) {
    return array->packing != TGEN_UNPACKED || array->dtype->kind == TGEN_KIND_COMPLEX ? 2 : 1;
}

void tgen_element_place(const tgen_array *array, uint64_t element, uint64_t *place) {
    uint64_t item = element / elements_an_item(array);
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        place[axis] = item % array->shape[axis];
        item /= array->shape[axis];
    }
    if (array->packing != TGEN_UNPACKED && array->ndim > 0)
        place[array->ndim - 1] = 2 * place[array->ndim - 1] + element % 2;
}

/* From an element's number within a box to its number within the array. */
static void renumber(const tgen_array *array, const tgen_box *box, tgen_difference *difference) {
    uint64_t each = elements_an_item(array), item = difference->index / each;
    difference->index %= each;
    for (int axis = array->ndim - 1; axis >= 0; axis--) {
        difference->index += (box->start[axis] + item % box->count[axis]) * each;
        item /= box->count[axis];
        each *= array->shape[axis];
    }
}

static void swap_bytes(unsigned char *bytes, size_t size, size_t width) {
    for (unsigned char *word = bytes; word < bytes + size; word += width)
        for (size_t i = 0; i < width / 2; i++) {
            unsigned char first = word[i];
            word[i] = word[width - 1 - i];
            word[width - 1 - i] = first;
        }
}

static tgen_box reversed(int ndim, const tgen_box *box) {
    tgen_box out = {0};
    for (int axis = 0; axis < ndim; axis++) {
        out.start[axis] = box->start[ndim - 1 - axis];
        out.count[axis] = box->count[ndim - 1 - axis];
    }
    return out;
}

/* `from` has these extents, and `to` gets them in reverse order. */
static void transpose(int ndim, const uint64_t *count, size_t width, const unsigned char *from,
                      unsigned char *to) {
    uint64_t stride[TGEN_MAX_AXES] = {0}, at[TGEN_MAX_AXES] = {0}, size = width, place = 0;
    for (int axis = 0; axis < ndim; axis++) {
        stride[axis] = size;
        size *= count[axis];
    }
    for (uint64_t done = 0; done < size; done += width) {
        memcpy(to + place, from + done, width);
        for (int axis = ndim - 1; axis >= 0; axis--) {
            place += stride[axis];
            if (++at[axis] < count[axis])
                break;
            place -= stride[axis] * count[axis];
            at[axis] = 0;
        }
    }
}

/* Turns the file's order of bytes and axes into ours, or back. Returns where the result lies. */
static unsigned char *reorder(const tgen_matcher *matcher, const tgen_match *match,
                              const tgen_box *box, unsigned char *bytes, size_t width) {
    const tgen_foreign_array *found = match->found;
    int ndim = match->array->ndim;
    if (found->big_endian && found->dtype)
        swap_bytes(bytes, tgen_box_volume(ndim, box) * width,
                   (size_t)found->dtype->bits / (found->dtype->kind == TGEN_KIND_COMPLEX ? 16 : 8));
    if (!found->column_major)
        return bytes;
    transpose(ndim, box->count, width, bytes, matcher->spare);
    return matcher->spare;
}

static void compare_values(const tgen_matcher *matcher, const tgen_match *match,
                           const unsigned char *actual, uint64_t count, tgen_check_report *report) {
    const tgen_array wide = {.dtype = tgen_dtype_find("f64")}, other = {.dtype = match->other_type};
    tgen_comparison ours = tgen_comparison_of(match->array, 0, 0);
    tgen_comparison theirs = tgen_comparison_of(&other, 0, 0);
    double wanted[VALUES_A_STEP], got[VALUES_A_STEP];
    for (uint64_t first = 0; first < count; first += VALUES_A_STEP) {
        size_t step = tgen_min(VALUES_A_STEP, count - first);
        for (size_t i = 0; i < step; i++) {
            wanted[i] = tgen_code_value(&ours, tgen_code_at(&ours, matcher->expected, first + i));
            got[i] = tgen_code_value(&theirs, tgen_code_at(&theirs, actual, first + i));
        }
        tgen_compare_items(&wide, wanted, got, step * sizeof *got, first * sizeof *got,
                           matcher->rtol, matcher->atol, report);
    }
}

void tgen_matcher_free(tgen_matcher *matcher) {
    if (matcher->expected)
        tgen_context_release(matcher->context, matcher->expected);
    free(matcher->actual);
    free(matcher->spare);
    matcher->expected = matcher->actual = matcher->spare = NULL;
    matcher->room = 0;
}

static tgen_status make_room(tgen_matcher *matcher, size_t size, tgen_error *err) {
    if (size <= matcher->room)
        return TGEN_OK;
    if (size > MAX_PIECE)
        return tgen_refuse(err, "a compressed chunk may have at most %d bytes", MAX_PIECE);
    tgen_matcher_free(matcher);
    matcher->room = tgen_max(size, matcher->slab);
    matcher->expected = tgen_context_alloc(matcher->context, matcher->room);
    matcher->actual = malloc(matcher->room);
    matcher->spare = malloc(matcher->room);
    return matcher->expected && matcher->actual && matcher->spare ? TGEN_OK : tgen_no_memory(err);
}

static size_t width_in_file(const tgen_match *match) {
    return match->other_type ? (size_t)match->other_type->bits / 8 : match->array->item_bytes;
}

static tgen_status compare_piece(tgen_matcher *matcher, const tgen_match *match,
                                 const tgen_piece *piece, tgen_check_report *report,
                                 uint64_t *digest, tgen_error *err) {
    const tgen_array *array = match->array;
    tgen_source *source = matcher->source;
    tgen_box box = match->found->column_major ? reversed(array->ndim, &piece->box) : piece->box;
    size_t size = tgen_box_bytes(array, &box), width = width_in_file(match);
    uint64_t part = 0;
    tgen_status status = make_room(matcher, tgen_max(size, piece->size), err);
    double began = tgen_seconds();
    if (status == TGEN_OK)
        status = source->format->read(source, piece, matcher->actual, err);
    double read = tgen_seconds();
    if (status == TGEN_OK)
        status = tgen_fill_host(matcher->context, array, box.start, box.count, matcher->expected,
                                size, &part, err);
    if (status != TGEN_OK)
        return status;
    matcher->reading_seconds += read - began;
    matcher->generating_seconds += tgen_seconds() - read;
    *digest += part;
    matcher->compared_bytes += size;
    const unsigned char *actual = reorder(matcher, match, &piece->box, matcher->actual, width);
    tgen_check_report own = {0};
    if (match->other_type)
        compare_values(matcher, match, actual, piece->size / width, &own);
    else
        tgen_compare_items(array, matcher->expected, actual, size, 0, matcher->rtol, matcher->atol,
                           &own);
    for (uint64_t i = 0; i < own.listed; i++)
        renumber(array, &box, &own.first[i]);
    if (own.worst.error > 0)
        renumber(array, &box, &own.worst);
    tgen_check_report_add(report, &own);
    if (!matcher->repairs || own.bad_elements == 0)
        return TGEN_OK;
    matcher->repaired_bytes += size;
    return source->format->write(source, piece,
                                 reorder(matcher, match, &box, matcher->expected, width), err);
}

/* Pieces are boxes of whole cells. A cell is a chunk, or else one item. */
tgen_status tgen_matcher_compare(tgen_matcher *matcher, const tgen_match *match,
                                 tgen_check_report *report, uint64_t *digest, tgen_error *err) {
    const tgen_array *array = match->array;
    const tgen_source_format *format = matcher->source->format;
    uint64_t first = matcher->passed, cell[TGEN_MAX_AXES], cells[TGEN_MAX_AXES];
    matcher->passed += array->bytes;
    if (array->bytes == 0 || first >= matcher->end ||
        (format->one_reader ? first < matcher->begin : matcher->passed <= matcher->begin))
        return TGEN_OK;

    int ndim = array->ndim;
    for (int axis = 0; axis < TGEN_MAX_AXES; axis++)
        cell[axis] = 1;
    tgen_status status =
        format->chunks ? format->chunks(matcher->source, match->found, cell, err) : TGEN_OK;
    uint64_t shape[TGEN_MAX_AXES], width = width_in_file(match), cell_items = 1;
    for (int axis = 0; axis < ndim; axis++) {
        shape[axis] = array->shape[match->found->column_major ? ndim - 1 - axis : axis];
        cell[axis] = tgen_min(cell[axis], shape[axis]);
        cells[axis] = tgen_ceil_div(shape[axis], cell[axis]);
        cell_items *= cell[axis];
    }
    uint64_t limit = tgen_max(matcher->slab / tgen_max(width, array->item_bytes) / cell_items, 1);
    limit = cell_items > 1 ? tgen_min(limit, MAX_CHUNKS_A_PIECE) : limit;

    tgen_stretch span = tgen_stretch_whole(ndim, cells);
    tgen_piece piece = {.array = match->found};
    for (uint64_t items = 0; status == TGEN_OK && tgen_stretch_cut(&span, limit, &piece.box);) {
        for (int axis = 0; axis < ndim; axis++) {
            piece.box.start[axis] *= cell[axis];
            piece.box.count[axis] =
                tgen_min(piece.box.count[axis] * cell[axis], shape[axis] - piece.box.start[axis]);
        }
        if (ndim < TGEN_MAX_AXES) /* a complex number may be stored as an axis of two */
            piece.box.count[ndim] = 2;
        uint64_t volume = tgen_box_volume(ndim, &piece.box), at = first + items * array->item_bytes;
        piece.offset = items * width;
        piece.size = volume * width;
        items += volume;
        if (format->one_reader || (at >= matcher->begin && at < matcher->end))
            status = compare_piece(matcher, match, &piece, report, digest, err);
    }
    return status;
}
