#include "compile/rotate_positions.h"

#include "base/size.h"
#include "kernels/cpu/cpu.h"
#include "settings/expression.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_POSITIONS = 1 << 22 };

/* Leaves `bound` alone when the text is empty. A negative one counts from the head's end. */
static void read_bound(tgen_params *rotate, char *text, uint64_t head, tgen_int *bound) {
    tgen_error cause;
    text = tgen_text_trim(text);
    if (*text)
        tgen_param_check(
            rotate, "channels",
            tgen_expression_whole(text, rotate->variables, -(tgen_int)head, head, bound, &cause),
            &cause);
    if (*bound < 0)
        *bound += head;
}

static uint64_t read_channels(tgen_params *rotate, const tgen_rotation *r) {
    const json_t *value = tgen_param_setting(rotate, "channels");
    if (!value)
        return 0;
    char text[256], *second = text;
    int size =
        snprintf(text, sizeof text, "%s", json_is_string(value) ? json_string_value(value) : "");
    strsep(&second, ":");
    if (!second || size >= (int)sizeof text) {
        tgen_params_refuse(rotate, "channels", "needs a range such as \"128:192\"");
        return 0;
    }
    tgen_int first = 0, end = r->head;
    read_bound(rotate, text, r->head, &first);
    read_bound(rotate, second, r->head, &end);
    if (end - first != 2 * (tgen_int)r->pairs)
        tgen_params_refuse(rotate, "channels",
                           "%d:%d must be as wide as the table's rotary dim, %" PRIu64, (int)first,
                           (int)end, 2 * r->pairs);
    if (first > 0)
        tgen_param_record(rotate, "channels", json_sprintf("%d:%d", (int)first, (int)end));
    return (uint64_t)first;
}

/* Whether positions of these dims fit the tensor: [seq], [1 or batch, seq], or all its axes up to
 * that of the positions. */
static bool fit(tgen_positions *positions, const uint64_t *dims, int ndim,
                const tgen_tensor *tensor, int axis) {
    if (ndim < 1 || dims[ndim - 1] != tensor->dims[axis])
        return false;
    uint64_t before = 1;
    for (int k = 0; k < axis; k++)
        before *= tgen_max(tensor->dims[k], 1);
    if (ndim == axis + 1 && memcmp(dims, tensor->dims, (size_t)ndim * sizeof *dims) == 0)
        positions->batches = before;
    else if (ndim == 1 || (ndim == 2 && (dims[0] == 1 || (axis > 0 && dims[0] == tensor->dims[0]))))
        positions->batches = ndim == 1 ? 1 : tgen_max(dims[0], 1);
    else
        return false;
    positions->outer = before / positions->batches;
    return true;
}

static void read_sections(tgen_positions *positions, tgen_params *rotate, uint64_t pairs) {
    static const char *const orders[] = {"chunked", "interleaved", NULL};
    size_t count = 0;
    tgen_number *list = tgen_param_list(rotate, "sections", &count);
    tgen_int total = 0, size = 0;
    for (size_t k = 0; k < count; k++, total += size) {
        if (k == TGEN_MAX_SECTIONS || !tgen_number_whole(list[k], &size) || size < 0) {
            tgen_params_refuse(rotate, "sections", "needs up to %d counts of pairs",
                               TGEN_MAX_SECTIONS);
            break;
        }
        positions->sections[positions->section_count++] = (uint64_t)size;
    }
    free(list);
    if (total != pairs)
        tgen_params_refuse(rotate, "sections",
                           "they add up to %s, but the table has %" PRIu64 " pairs",
                           tgen_text_of_int(total).text, pairs);
    positions->interleaved = tgen_param_word(rotate, "order", orders, 0) == 1;
}

/* A table from a config with M-RoPE lends its sections to positions that have a row for each. */
static void borrow_sections(tgen_positions *positions, const tgen_tensor *tensor,
                            tgen_params *rotate, int axis) {
    const tgen_tensor *given = tensor->positions;
    json_t *lent = tensor->table->sections;
    bool own = tgen_param_given(rotate, "sections");
    if (!lent || given->dims[0] != json_array_size(json_object_get(lent, "sections")) ||
        !fit(positions, given->dims + 1, given->ndim - 1, tensor, axis))
        return;
    if (!own && fit(positions, given->dims, given->ndim, tensor, axis))
        tgen_params_refuse(rotate, "positions",
                           "its first axis may be the batch or the config's M-RoPE sections; give "
                           "it both, as [sections, batch, seq], or give sections");
    json_t *keys = json_copy(rotate->given);
    if (!keys || (!own && json_object_set(keys, "sections", json_object_get(lent, "sections"))) ||
        (!tgen_param_given(rotate, "order") &&
         json_object_set(keys, "order", json_object_get(lent, "order"))))
        tgen_params_no_memory(rotate);
    json_decref(rotate->given);
    rotate->given = keys;
}

static tgen_status list_values(const tgen_tensor *tensor, double *list, uint64_t count,
                               tgen_error *err) {
    tgen_program program;
    tgen_status status = tgen_compile(tensor->arrays, TGEN_GOAL_VALUES, &program, err);
    tgen_cpu *cpu = tgen_cpu_create(1);
    tgen_span span = tgen_span_of_bytes(0, count * sizeof *list);
    if (status == TGEN_OK)
        status = cpu && list ? tgen_cpu_fill(cpu, &program, &span, list, NULL, err)
                             : tgen_no_memory(err);
    tgen_cpu_free(cpu);
    tgen_program_free_tables(&program);
    return status;
}

static void list_positions(tgen_positions *positions, const tgen_tensor *given, tgen_params *rotate,
                           tgen_rotation *r) {
    uint64_t count = 1;
    for (int k = 0; k < given->ndim; k++)
        count *= given->dims[k];
    if (count > MAX_POSITIONS)
        tgen_params_refuse(rotate, "positions", "there may be at most 2^22");
    if (count == 0 || rotate->status != TGEN_OK)
        return;
    double *list = positions->list = calloc(count, sizeof *list);
    tgen_error cause;
    if (!tgen_param_check(rotate, "positions", list_values(given, list, count, &cause), &cause) ||
        !list)
        return;
    double least = INFINITY, most = 0;
    for (uint64_t k = 0; k < count; k++) {
        least = fmin(least, list[k]);
        most = fmax(most, list[k]);
    }
    if (least < 0 || most >= 0x1p51) {
        tgen_params_refuse(rotate, "positions", "one is %.0f, and they must be from 0 to 2^51",
                           least < 0 ? least : most);
        return;
    }
    for (uint64_t k = 0; k < count; k++)
        list[k] -= least;
    positions->count = count;
    positions->rows = (uint64_t)(most - least) + 1;
    r->first += (uint64_t)least;
}

static void read_listed(tgen_positions *positions, const tgen_tensor *tensor, tgen_params *rotate,
                        int axis, tgen_rotation *r) {
    const tgen_tensor *given = tensor->positions;
    if (!tgen_dtype_is_integer(given->dtype))
        tgen_params_refuse(rotate, "positions", "'%.200s' is %s, and needs an integer type",
                           given->name, given->dtype->name);
    if (tgen_param_bool(rotate, "single_row", false))
        tgen_params_refuse(rotate, "single_row", "does not go with positions");
    borrow_sections(positions, tensor, rotate, axis);
    if (tgen_param_given(rotate, "sections"))
        read_sections(positions, rotate, r->pairs);
    int lead = positions->section_count > 0;
    if (lead && given->dims[0] != positions->section_count)
        tgen_params_refuse(rotate, "positions",
                           "its first axis needs a row for each of the %d sections, not %" PRIu64,
                           (int)positions->section_count, given->dims[0]);
    if (!fit(positions, given->dims + lead, given->ndim - lead, tensor, axis))
        tgen_params_refuse(rotate, "positions",
                           "with axis %d, '%.200s' needs dims [%" PRIu64 "] or [batch, %" PRIu64
                           "], after an axis of sections if `sections` is given",
                           axis, given->name, tensor->dims[axis], tensor->dims[axis]);
    list_positions(positions, given, rotate, r);
}

void tgen_positions_read(tgen_positions *positions, const tgen_builder *builder,
                         tgen_params *rotate, int axis, tgen_rotation *r) {
    const tgen_tensor *tensor = builder->tensor;
    positions->rows = r->length;
    positions->outer = positions->batches = 1;
    positions->channel = read_channels(rotate, r);
    positions->inverse = tgen_param_bool(rotate, "inverse", false);
    if (!positions->inverse)
        json_object_del(rotate->resolved, "inverse");
    tgen_param_text(rotate, "positions", NULL);
    if (tensor->positions)
        read_listed(positions, tensor, rotate, axis, r);
    else if (tgen_param_given(rotate, "sections"))
        tgen_params_refuse(rotate, "sections", "needs `positions`, with a row for each section");
    if (tgen_param_given(rotate, "order") && positions->section_count == 0)
        tgen_params_refuse(rotate, "order", "is that of `sections`, and there are none");
    positions->plain = !tensor->positions && !positions->inverse && positions->channel == 0;
}

/* Interleaved sections take turns while they last, and the first has the pairs that are left. */
static uint64_t section_of(const tgen_positions *positions, uint64_t pair) {
    uint64_t count = positions->section_count, section = 0;
    if (positions->interleaved)
        return pair / count < positions->sections[pair % count] ? pair % count : 0;
    while (section + 1 < count && pair >= positions->sections[section])
        pair -= positions->sections[section++];
    return section;
}

double *tgen_positions_add_table(const tgen_positions *positions, tgen_builder *builder,
                                 tgen_step *step, uint64_t own) {
    uint64_t pairs = step->rotation.pairs;
    uint64_t more = positions->plain ? 0 : pairs + tgen_max(positions->count, 1);
    double *table = tgen_add_table(builder, step, (own + more) * sizeof *table);
    if (!table || positions->plain)
        return table;
    step->placed.outer = positions->outer;
    step->placed.batches = positions->batches;
    step->placed.list = (uint32_t)own;
    step->placed.channel = (uint32_t)positions->channel;
    step->placed.listed = positions->count ? UINT32_MAX : 0;
    step->placed.sense = positions->inverse ? -1 : 1;
    uint64_t each = positions->count / tgen_max(positions->section_count, 1);
    for (uint64_t pair = 0; each > 0 && positions->section_count > 0 && pair < pairs; pair++)
        table[own + pair] = (double)(section_of(positions, pair) * each);
    if (positions->count)
        memcpy(table + own + pairs, positions->list, positions->count * sizeof *table);
    return table;
}

void tgen_positions_free(tgen_positions *positions) { free(positions->list); }
