#include "base/text.h"

#include "base/size.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_COMPARED = 64 };

static const char spaces[] = " \t\r\n";

char *tgen_text_trim(char *text) {
    text += strspn(text, spaces);
    size_t length = strlen(text);
    while (length > 0 && strchr(spaces, text[length - 1]))
        text[--length] = '\0';
    return text;
}

char *tgen_text_unwrap(char *text) {
    text = tgen_text_trim(text);
    if (*text != '(' && *text != '[')
        return text;
    char *at = text;
    for (int depth = 1; depth > 0 && at[1];) {
        at++;
        depth += (*at == '(' || *at == '[') - (*at == ')' || *at == ']');
    }
    if (at[1] || *at != (*text == '(' ? ')' : ']'))
        return text;
    *at = '\0';
    return tgen_text_trim(text + 1);
}

static int fold(char c) {
    if (c == '-')
        return '_';
    return c >= 'A' && c <= 'Z' ? c | 32 : c;
}

bool tgen_text_same(const char *a, const char *b) {
    for (; *a && fold(*a) == fold(*b); a++)
        b++;
    return *a == *b;
}

bool tgen_text_bool(const char *text, bool *value) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < TGEN_COUNT_OF(words); i++)
        if (tgen_text_same(text, words[i])) {
            *value = i % 2;
            return true;
        }
    return false;
}

static tgen_status read_dim(const char *item, uint64_t *dim, tgen_error *err) {
    if (!*item)
        return tgen_refuse(err, "a number is missing; write them as in 1024,4096");
    if (item[0] == '0' && item[1] >= '0' && item[1] <= '9')
        return tgen_refuse(err, "'%.80s' starts with a zero; commas part axes, not thousands",
                           item);
    tgen_status status = tgen_text_count(item, 0, TGEN_MAX_BYTES, dim, err);
    if (status == TGEN_OK && fold(item[strlen(item) - 1]) == 'b')
        return tgen_refuse(err, "'%.80s' is a size in bytes; give a count, such as 4Ki or 7G",
                           item);
    return status;
}

tgen_status tgen_text_dims(const char *text, uint64_t *dims, int capacity, int *count,
                           tgen_error *err) {
    static const char times[] = "\xc3\x97";
    char *copy = strdup(text);
    if (!copy)
        return tgen_no_memory(err);
    for (char *at = copy; (at = strstr(at, times));) {
        at[0] = 'x';
        at[1] = ' ';
    }
    char *rest = tgen_text_unwrap(copy);
    size_t length = strlen(rest);
    if (length > 0 && rest[length - 1] == ',') /* Python's (8,) */
        rest[length - 1] = '\0';
    tgen_status status = TGEN_OK;
    for (*count = 0; rest && status == TGEN_OK;) {
        if (*count == capacity)
            status = tgen_refuse(err, "there are more than %d axes", capacity);
        else
            status = read_dim(tgen_text_trim(strsep(&rest, ",xX")), &dims[(*count)++], err);
    }
    free(copy);
    return status;
}

/* Edits that turn `a` into `b`, where swapping two neighbours is one edit. */
static size_t distance(const char *a, const char *b) {
    size_t rows = strnlen(a, MAX_COMPARED), columns = strnlen(b, MAX_COMPARED);
    size_t cost[3][MAX_COMPARED + 1] = {{0}};
    for (size_t i = 0; i <= rows; i++) {
        size_t *now = cost[i % 3], *last = cost[(i + 2) % 3], *before = cost[(i + 1) % 3];
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                now[j] = i + j;
                continue;
            }
            now[j] = tgen_min(tgen_min(last[j], now[j - 1]) + 1,
                              last[j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
            if (i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
                fold(a[i - 2]) == fold(b[j - 1]))
                now[j] = tgen_min(now[j], before[j - 2] + 1);
        }
    }
    return cost[rows % 3][columns];
}

static const char *name_of_row(const void *table, size_t row, size_t stride) {
    return *(const char *const *)((const char *)table + row * stride);
}

const char *tgen_text_nearest(const char *word, const void *table, size_t rows, size_t stride) {
    const char *nearest = NULL;
    size_t length = strlen(word), least = SIZE_MAX;
    for (size_t row = 0; row < rows; row++) {
        const char *name = name_of_row(table, row, stride);
        size_t shared = tgen_min(length, strlen(name)), edits = distance(word, name);
        bool close = edits <= (length + 2) / 3 && edits < length;
        bool shortened = shared >= 3 && strncmp(word, name, shared) == 0;
        if ((close || shortened) && edits < least) {
            least = edits;
            nearest = name;
        }
    }
    return nearest;
}

void tgen_text_unknown(tgen_error *err, const char *what, const char *word, const void *table,
                       size_t rows, size_t stride) {
    const char *nearest = tgen_text_nearest(word, table, rows, stride);
    if (nearest) {
        tgen_error_set(err, "unknown %s '%.80s'; did you mean '%s'?", what, word, nearest);
        return;
    }
    char names[512] = "";
    size_t row = 0;
    for (size_t used = 0; row < rows && used < sizeof names - MAX_COMPARED - 3; row++)
        used += (size_t)snprintf(names + used, sizeof names - used, "%s%.*s",
                                 row ? ", " : "; choose from ", MAX_COMPARED,
                                 name_of_row(table, row, stride));
    tgen_error_set(err, "unknown %s '%.80s'%s%s", what, word, names, row < rows ? ", ..." : "");
}
