/* Parquet's page headers and footer, in Thrift's compact protocol. The numbers of fields and of
 * constants are those of parquet.thrift. */
#include "io/format/parquet.h"

#include <stdlib.h>

enum { I32 = 5, I64 = 6, TEXT = 8, LIST = 9, STRUCT = 12 };      /* Thrift's types */
enum { INT32 = 1, INT64 = 2, FLOAT = 4, DOUBLE = 5, FIXED = 7 }; /* Parquet's */
enum { AS_LIST = 3, AS_UINT_8 = 11, AS_INT_8 = 15 };             /* converted types */
enum { PLAIN = 0, RLE = 3, REQUIRED = 0, REPEATED = 2, UNCOMPRESSED = 0 };
enum { DATA_PAGE = 0, DICTIONARY_PAGE = 2 };
enum { CHUNK_ROOM = 96, GROUP_ROOM = 48, FOOTER_ROOM = 256 }; /* without names */
enum { ELEMENT = 0 }; /* in place of a field's number: an element of a list has no header */

typedef struct {
    unsigned char *at;
    int depth, last_fields[8];
} writer;

static void put_field(writer *w, int field, int type) {
    if (field == ELEMENT)
        return;
    *w->at++ = (unsigned char)((field - w->last_fields[w->depth]) << 4 | type);
    w->last_fields[w->depth] = field;
}

static void put_number(writer *w, int field, int type, uint64_t value) {
    put_field(w, field, type);
    w->at = tgen_put_varint(w->at, 2 * value);
}

static void put_text(writer *w, int field, const char *text) {
    put_field(w, field, TEXT);
    w->at = mempcpy(tgen_put_varint(w->at, strlen(text)), text, strlen(text));
}

static void begin_list(writer *w, int field, int type, uint64_t count) {
    put_field(w, field, LIST);
    *w->at++ = (unsigned char)(tgen_min(count, 15) << 4 | (unsigned)type);
    if (count >= 15)
        w->at = tgen_put_varint(w->at, count);
}

static void begin_struct(writer *w, int field) {
    put_field(w, field, STRUCT);
    w->last_fields[++w->depth] = 0;
}

static void end_struct(writer *w) {
    *w->at++ = 0;
    w->depth--;
}

/* Up to the fields that only a data page has. */
static writer begin_page(unsigned char *out, uint64_t type, uint64_t values, uint64_t body_bytes) {
    writer w = {0};
    w.at = out;
    begin_struct(&w, ELEMENT);
    put_number(&w, 1, I32, type);
    put_number(&w, 2, I32, body_bytes);
    put_number(&w, 3, I32, body_bytes);
    begin_struct(&w, type == DATA_PAGE ? 5 : 7);
    put_number(&w, 1, I32, values);
    put_number(&w, 2, I32, PLAIN);
    return w;
}

static unsigned char *end_page(writer *w) {
    end_struct(w);
    end_struct(w);
    return w->at;
}

unsigned char *tgen_parquet_page_header(unsigned char *out, uint64_t values, uint64_t body_bytes) {
    writer w = begin_page(out, DATA_PAGE, values, body_bytes);
    put_number(&w, 3, I32, RLE);
    put_number(&w, 4, I32, RLE);
    return end_page(&w);
}

unsigned char *tgen_parquet_empty_dictionary(unsigned char *out) {
    writer w = begin_page(out, DICTIONARY_PAGE, 0, 0);
    return end_page(&w);
}

static uint64_t physical_type(const tgen_column *column) {
    if (column->kind != TGEN_KIND_FLOAT)
        return column->width == 8 ? INT64 : INT32;
    return column->width == 8 ? DOUBLE : column->width == 4 ? FLOAT : FIXED;
}

/* Of the schema. The caller may add fields, and ends it. */
static void begin_branch(writer *w, const char *name, uint64_t repetition) {
    begin_struct(w, ELEMENT);
    put_number(w, 3, I32, repetition);
    put_text(w, 4, name);
    put_number(w, 5, I32, 1);
}

static void put_column_schema(writer *w, const tgen_column *column) {
    if (column->is_list) {
        begin_branch(w, column->name, REQUIRED);
        put_number(w, 6, I32, AS_LIST);
        end_struct(w);
        begin_branch(w, "list", REPEATED);
        end_struct(w);
    }
    bool is_half = physical_type(column) == FIXED;
    uint64_t size_code = (uint64_t)__builtin_ctz(column->bits / 8);
    begin_struct(w, ELEMENT);
    put_number(w, 1, I32, physical_type(column));
    if (is_half)
        put_number(w, 2, I32, column->width);
    put_number(w, 3, I32, REQUIRED);
    put_text(w, 4, column->is_list ? "element" : column->name);
    if (column->kind == TGEN_KIND_UNSIGNED)
        put_number(w, 6, I32, AS_UINT_8 + size_code);
    if (column->kind == TGEN_KIND_SIGNED && column->bits < 32)
        put_number(w, 6, I32, AS_INT_8 + size_code);
    if (is_half) {
        begin_struct(w, 10); /* the logical type, */
        begin_struct(w, 15); /* Float16 */
        end_struct(w);
        end_struct(w);
    }
    end_struct(w);
}

static void put_chunk(writer *w, const tgen_table *table, uint64_t group,
                      const tgen_column *column) {
    tgen_group_kind kind = tgen_group_kind_of(table, group);
    uint64_t start = tgen_group_start(table, group) + column->start[kind];
    uint64_t bytes = column[1].start[kind] - column->start[kind];
    begin_struct(w, ELEMENT);
    put_number(w, 2, I64, 0);
    begin_struct(w, 3);
    put_number(w, 1, I32, physical_type(column));
    begin_list(w, 2, I32, 2);
    put_number(w, ELEMENT, I32, PLAIN);
    put_number(w, ELEMENT, I32, RLE);
    begin_list(w, 3, TEXT, column->is_list ? 3 : 1);
    put_text(w, ELEMENT, column->name);
    if (column->is_list) {
        put_text(w, ELEMENT, "list");
        put_text(w, ELEMENT, "element");
    }
    put_number(w, 4, I32, UNCOMPRESSED);
    put_number(w, 5, I64, table->group_rows[kind] * column->values);
    put_number(w, 6, I64, bytes);
    put_number(w, 7, I64, bytes);
    put_number(w, 9, I64, start + table->dictionary_bytes);
    if (table->dictionary_bytes)
        put_number(w, 11, I64, start);
    end_struct(w);
    end_struct(w);
}

static void put_group(writer *w, const tgen_table *table, uint64_t group) {
    tgen_group_kind kind = tgen_group_kind_of(table, group);
    begin_struct(w, ELEMENT);
    begin_list(w, 1, STRUCT, table->count);
    for (size_t i = 0; i < table->count; i++)
        put_chunk(w, table, group, &table->columns[i]);
    put_number(w, 2, I64, table->columns[table->count].start[kind]);
    put_number(w, 3, I64, table->group_rows[kind]);
    end_struct(w);
}

static void put_metadata(writer *w, const tgen_table *table, const char *arrow_schema) {
    uint64_t entries = 1;
    for (size_t i = 0; i < table->count; i++)
        entries += table->columns[i].is_list ? 3 : 1;
    begin_struct(w, ELEMENT);
    put_number(w, 1, I32, 1); /* the version */
    begin_list(w, 2, STRUCT, entries);
    begin_struct(w, ELEMENT);
    put_text(w, 4, "schema");
    put_number(w, 5, I32, table->count);
    end_struct(w);
    for (size_t i = 0; i < table->count; i++)
        put_column_schema(w, &table->columns[i]);
    put_number(w, 3, I64, table->rows);
    begin_list(w, 4, STRUCT, table->groups);
    for (uint64_t group = 0; group < table->groups; group++)
        put_group(w, table, group);
    begin_list(w, 5, STRUCT, 1);
    begin_struct(w, ELEMENT);
    put_text(w, 1, "ARROW:schema");
    put_text(w, 2, arrow_schema);
    end_struct(w);
    put_text(w, 6, "tgen-mpi"); /* with no version, which would change the bytes */
    end_struct(w);
}

uint64_t tgen_parquet_group_room(const tgen_table *table) {
    uint64_t room = GROUP_ROOM;
    for (size_t i = 0; i < table->count; i++)
        room += CHUNK_ROOM + strlen(table->columns[i].name);
    return room;
}

/* The schema takes less room than a group. */
size_t tgen_parquet_make_footer(tgen_table *table) {
    char *schema = tgen_arrow_schema(table);
    if (!schema)
        return 0;
    table->footer =
        malloc((table->groups + 1) * tgen_parquet_group_room(table) + strlen(schema) + FOOTER_ROOM);
    writer w = {.at = table->footer};
    if (table->footer) {
        put_metadata(&w, table, schema);
        w.at = mempcpy(tgen_put_le(w.at, (uint64_t)(w.at - table->footer), 4), "PAR1",
                       TGEN_PARQUET_MAGIC);
    }
    free(schema);
    return table->footer ? (size_t)(w.at - table->footer) : 0;
}
