/* The facts as text for people. Programs read the JSON. */
#include "base/size.h"
#include "base/values.h"
#include "info/facts.h"
#include "info/remake.h"
#include "run/report.h"
#include "settings/json.h"

#include <inttypes.h>
#include <string.h>

enum { COLUMNS = 6, CELL = 2304, WIDEST = 60, BAR = 40 };

typedef struct {
    char cells[COLUMNS][CELL];
} row;

static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static uint64_t count_of(const json_t *value) {
    uint64_t count = 0;
    return tgen_count_from_json(value, &count) ? count : 0;
}

static uint64_t count_at(const json_t *object, const char *key) {
    return count_of(json_object_get(object, key));
}

static double real_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static void print_summary(const json_t *facts, FILE *out) {
    bool is_dataset = json_object_get(facts, "files");
    fprintf(out, "%-8s %s\n", is_dataset ? "dataset" : "file", text_at(facts, "path"));
    fprintf(out, "format   %s\n", text_at(facts, "format"));
    if (is_dataset)
        fprintf(out, "files    %" PRIu64 ", such as %s\n", count_at(facts, "files"),
                text_at(facts, "first_file"));
    if (json_object_get(facts, "folder"))
        fprintf(out, "folder   %s\n", tgen_report_tell_folder(facts).message);
    uint64_t bytes = count_at(facts, "bytes");
    fprintf(out, "data     %s (%" PRIu64 " bytes)\n", tgen_text_of_size(bytes).text, bytes);
    fprintf(out, "state    %s\n", text_at(facts, "state"));
    if (json_object_get(facts, "digest"))
        fprintf(out, "digest   %s\n", text_at(facts, "digest"));
}

/* Of a tensor, or of an array under it. */
static void fill_row(row *r, const json_t *entry, const char *indent) {
    const json_t *dims = json_object_get(entry, *indent ? "shape" : "dims"), *length;
    size_t axis, used = 0;
    snprintf(r->cells[1], CELL, "[]");
    json_array_foreach (dims, axis, length) {
        tgen_short_text buffer;
        used += (size_t)snprintf(r->cells[1] + used, CELL - used, "%s%.64s", axis ? "," : "",
                                 tgen_json_to_text(length, &buffer));
    }
    snprintf(r->cells[0], CELL, "%s%s", indent, text_at(entry, "name"));
    snprintf(r->cells[2], CELL, "%s", text_at(entry, "dtype"));
    snprintf(r->cells[3], CELL, "%s",
             json_object_get(entry, "bytes") ? tgen_text_of_size(count_at(entry, "bytes")).text
                                             : "");
    snprintf(r->cells[4], CELL, "%s", text_at(entry, "digest"));
    r->cells[5][0] = '\0';
}

/* A tensor's distribution as --dist takes it, cut short, or the tensor that it is made from. */
static void fill_values(row *r, const json_t *settings) {
    FILE *cell = fmemopen(r->cells[5], WIDEST + 2, "w");
    if (!cell)
        return;
    if (json_object_get(settings, "from"))
        fprintf(cell, "%s, %s", text_at(settings, "from"),
                json_object_get(settings, "rotate") ? "rotated" : "quantised");
    tgen_print_setting(cell, json_object_get(settings, "dist"));
    fclose(cell);
    if (strnlen(r->cells[5], WIDEST + 1) > WIDEST)
        memcpy(r->cells[5] + WIDEST - 3, "...", 4);
}

/* With no `out`, it widens `widths` to hold the row. */
static void put_row(const row *r, int *widths, FILE *out) {
    int last = COLUMNS - 1;
    while (!*r->cells[last])
        last--;
    for (int i = 0; i <= last; i++) {
        int length = (int)tgen_min(strlen(r->cells[i]), WIDEST);
        if (out && widths[i])
            fprintf(out, "%-*s%s", i < last ? widths[i] : 0, r->cells[i], i < last ? "  " : "\n");
        else if (length > widths[i])
            widths[i] = length;
    }
}

/* Whether the one array says nothing that its tensor does not. */
static bool is_plain(const json_t *tensor, const json_t *arrays) {
    const json_t *array = json_array_get(arrays, 0);
    return json_array_size(arrays) == 1 &&
           json_equal(json_object_get(array, "shape"), json_object_get(tensor, "dims")) &&
           json_equal(json_object_get(array, "dtype"), json_object_get(tensor, "dtype"));
}

static void put_table(const json_t *facts, int *widths, FILE *out) {
    row r = {{"tensor", "dims", "dtype", "size", "digest", "values"}};
    const json_t *tensors = json_object_get(facts, "tensors");
    const json_t *settings = json_object_get(json_object_get(facts, "recipe"), "tensors");
    const json_t *kinds = json_object_get(json_object_get(facts, "recipe"), "kinds");
    json_t *first = tgen_report_unfold(json_array_get(tensors, 0)), *entry, *array;
    if (!json_object_get(first, "bytes"))
        r.cells[3][0] = '\0';
    if (!json_object_get(first, "digest"))
        r.cells[4][0] = '\0';
    put_row(&r, widths, out);
    json_decref(first);
    size_t i, part;
    json_array_foreach (tensors, i, entry) {
        json_t *tensor = tgen_report_unfold(entry);
        fill_row(&r, tensor, "");
        json_t *own = json_object_get(settings, text_at(tensor, "name"));
        fill_values(&r, json_is_integer(own) ? json_array_get(kinds, count_of(own)) : own);
        put_row(&r, widths, out);
        const json_t *arrays = json_object_get(tensor, "arrays");
        json_array_foreach (is_plain(tensor, arrays) ? NULL : arrays, part, array) {
            fill_row(&r, array, "  ");
            put_row(&r, widths, out);
        }
        json_decref(tensor);
    }
}

static void print_histogram(const json_t *histogram, FILE *out) {
    const json_t *edges = json_object_get(histogram, "edges");
    const json_t *counts = json_object_get(histogram, "counts"), *count;
    uint64_t most = 1;
    size_t bin;
    json_array_foreach (counts, bin, count)
        most = tgen_max(most, count_of(count));
    json_array_foreach (counts, bin, count) {
        char bar[BAR + 1] = "";
        uint64_t here = count_of(count);
        memset(bar, '#', tgen_max(here > 0, (uint64_t)((double)here / (double)most * BAR)));
        fprintf(out, "  from %12.6g  %-*s %" PRIu64 "\n",
                json_number_value(json_array_get(edges, bin)), BAR, bar, here);
    }
}

static void print_stats(const json_t *stats, FILE *out) {
    fprintf(out, "\n%s: %" PRIu64 " values, %" PRIu64 " NaN, %" PRIu64 " inf, %" PRIu64 " zeros\n",
            text_at(stats, "name"), count_at(stats, "count"), count_at(stats, "nan"),
            count_at(stats, "inf"), count_at(stats, "zeros"));
    if (!json_object_get(stats, "histogram"))
        return;
    fprintf(out, "  min %.9g  max %.9g  mean %.6g  std %.6g\n", real_at(stats, "min"),
            real_at(stats, "max"), real_at(stats, "mean"), real_at(stats, "std"));
    print_histogram(json_object_get(stats, "histogram"), out);
}

void tgen_facts_print(const json_t *facts, FILE *out) {
    print_summary(facts, out);
    fputc('\n', out);
    int widths[COLUMNS] = {0};
    put_table(facts, widths, NULL);
    put_table(facts, widths, out);
    fprintf(out, "\ncommand  %s\n", text_at(facts, "command"));
    size_t i;
    const json_t *stats;
    json_array_foreach (json_object_get(facts, "stats"), i, stats)
        print_stats(stats, out);
}
