/* An Arrow schema: a FlatBuffers message, as Arrow's Message.fbs and Schema.fbs define it. Here
 * every field takes a little-endian word, and what a field points to is written after it. */
#include "io/format/parquet.h"

#include <stdlib.h>

enum { VERSION_5 = 4, SCHEMA = 1, INT = 2, FLOATING_POINT = 3, FIXED_SIZE_LIST = 16 };
enum { LINK = 0, ABSENT = -1 }; /* as a field's value: one that is set later, and none */
enum { WORD = 4, COLUMN_ROOM = 192, MESSAGE_ROOM = 128 };

/* The memory comes zeroed, and aligned. */
static unsigned char *aligned(unsigned char *at) { return at + -(uintptr_t)at % WORD; }

static unsigned char *word(unsigned char *words, size_t number) { return words + WORD * number; }

/* Begins what `link` points to with a word, and gives the place of `size` more bytes. */
static unsigned char *begin_object(unsigned char **end, unsigned char *link, uint64_t first,
                                   size_t size) {
    unsigned char *object = aligned(*end);
    tgen_put_le(link, (uint64_t)(object - link), WORD);
    *end = object + WORD + size;
    return tgen_put_le(object, first, WORD);
}

/* A table follows the list of its fields' offsets. This gives the place of the fields. */
static unsigned char *put_table(unsigned char **end, unsigned char *link, size_t count,
                                const int64_t *values) {
    unsigned char *offsets = aligned(*end);
    *end = tgen_put_le(tgen_put_le(offsets, 2 * (count + 2), 2), WORD * (count + 1), 2);
    for (size_t i = 0; i < count; i++)
        *end = tgen_put_le(*end, values[i] == ABSENT ? 0 : WORD * (i + 1), 2);
    unsigned char *fields =
        begin_object(end, link, (uint64_t)(aligned(*end) - offsets), WORD * count);
    for (size_t i = 0; i < count; i++)
        tgen_put_le(word(fields, i), (uint64_t)values[i], WORD);
    return fields;
}

static void put_field(unsigned char **end, unsigned char *link, const tgen_column *column,
                      const char *name, bool is_list) {
    enum { NAME, NULLABLE, TYPE_KIND, TYPE, DICTIONARY, CHILDREN, FIELDS };
    int kind = is_list ? FIXED_SIZE_LIST : column->kind == TGEN_KIND_FLOAT ? FLOATING_POINT : INT;
    unsigned char *field =
        put_table(end, link, FIELDS, (int64_t[]){LINK, false, kind, LINK, ABSENT, LINK});
    memcpy(begin_object(end, word(field, NAME), strlen(name), strlen(name) + 1), name,
           strlen(name) + 1);
    if (kind == INT)
        put_table(end, word(field, TYPE), 2,
                  (int64_t[]){column->bits, column->kind == TGEN_KIND_SIGNED});
    else /* a list's length, or a precision: half, single or double */
        put_table(end, word(field, TYPE), 1,
                  (int64_t[]){is_list ? (int64_t)column->values : column->bits / 32});
    unsigned char *children = begin_object(end, word(field, CHILDREN), is_list, is_list ? WORD : 0);
    if (is_list)
        put_field(end, children, column, "element", false);
}

static char *base64(const unsigned char *bytes, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = calloc(size / 3 * 4 + 1, 1);
    for (size_t i = 0; text && i < size / 3; i++, bytes += 3)
        for (size_t digit = 0; digit < 4; digit++)
            text[4 * i + digit] =
                digits[(bytes[0] << 16 | bytes[1] << 8 | bytes[2]) >> (18 - 6 * digit) & 63];
    return text;
}

/* The message follows a mark and its size. It is padded to whole 8 bytes, and 3 for base64. */
char *tgen_arrow_schema(const tgen_table *table) {
    size_t room = MESSAGE_ROOM;
    for (size_t i = 0; i < table->count; i++)
        room += COLUMN_ROOM + strlen(table->columns[i].name);
    unsigned char *bytes = calloc(room, 1);
    if (!bytes)
        return NULL;
    unsigned char *root = word(bytes, 2), *end = word(root, 1);
    unsigned char *message = put_table(&end, root, 3, (int64_t[]){VERSION_5, SCHEMA, LINK});
    unsigned char *schema = put_table(&end, word(message, 2), 2, (int64_t[]){ABSENT, LINK});
    unsigned char *fields = begin_object(&end, word(schema, 1), table->count, WORD * table->count);
    for (size_t i = 0; i < table->count; i++)
        put_field(&end, word(fields, i), &table->columns[i], table->columns[i].name,
                  table->columns[i].is_list);
    size_t size = tgen_ceil_div((uint64_t)(end - bytes), 24) * 24;
    tgen_put_le(tgen_put_le(bytes, UINT32_MAX, WORD), size - (size_t)(root - bytes), WORD);
    char *text = base64(bytes, size);
    free(bytes);
    return text;
}
