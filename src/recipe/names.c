#include "recipe/names.h"

#include "settings/expression.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MAX_GROUPS = 8 };

/* Literal text, then what one pair of braces stands for. */
typedef struct {
    const char *before;
    const char *words; /* separated by commas; NULL for numbers */
    uint64_t first, count;
    int width; /* to pad numbers to */
} group;

/* Beyond ASCII: U+0080 to U+009F, the line and paragraph separators, U+FFFE and U+FFFF. */
static bool is_control(const unsigned char *at) {
    return at[0] < ' ' || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0) ||
           (at[0] == 0xe2 && at[1] == 0x80 && (at[2] | 1) == 0xa9) ||
           (at[0] == 0xef && at[1] == 0xbf && (at[2] | 1) == 0xbf);
}

tgen_status tgen_name_check_text(const char *text, tgen_error *err) {
    json_t *valid = json_string(text);
    json_decref(valid);
    if (!valid)
        return tgen_refuse(err, "the text is not valid UTF-8");
    for (const char *at = text; *at; at++)
        if (is_control((const unsigned char *)at) || strchr("\\{}", *at))
            return tgen_refuse(err, "may not hold a control character, '\\', '{' or '}'");
    return TGEN_OK;
}

/* A name's only character that needs an escape is the quote. */
void tgen_name_print(FILE *out, const char *name) {
    fputc('"', out);
    for (const char *quote; (quote = strchr(name, '"')); name = quote + 1)
        fprintf(out, "%.*s\\\"", (int)(quote - name), name);
    fputs(name, out);
    fputc('"', out);
}

tgen_status tgen_name_check(const char *name, tgen_error *err) {
    tgen_status status = tgen_name_check_text(name, err);
    if (status != TGEN_OK)
        return status;
    for (const char *part = name;; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return tgen_refuse(
                err, "the name '%.80s' is, or has a part that is, empty, '.' or '..'", name);
        if (length > TGEN_MAX_NAME_PART)
            return tgen_refuse(err, "the name '%.40s...' has more than %d bytes without a '/'",
                               name, TGEN_MAX_NAME_PART);
        part += length;
        if (!*part)
            return TGEN_OK;
    }
}

static tgen_status read_group(char *text, const json_t *variables, group *g, tgen_error *err) {
    g->count = 1;
    if (strchr(text, ',')) {
        for (g->words = text; (text = strchr(text, ',')); text++)
            g->count++;
        return TGEN_OK;
    }
    char *dots = strstr(text, "..");
    if (dots)
        *dots = '\0';
    text = tgen_text_trim(text);
    if (*text == '0' && !text[strspn(text, "0123456789")])
        g->width = (int)strlen(text);
    tgen_int first = 0, last = 0;
    tgen_status status = tgen_expression_whole(text, variables, 0, INT64_MAX, &first, err);
    g->first = (uint64_t)first;
    if (status != TGEN_OK || !dots)
        return status;
    /* {0..layers-1} is empty when layers is 0; any other range that descends is a slip. */
    status = tgen_expression_whole(dots + 2, variables, -1, INT64_MAX, &last, err);
    if (status == TGEN_OK && last < first && !(first == 0 && last == -1))
        return tgen_refuse(err, "a range must ascend");
    g->count = (uint64_t)(last - first + 1);
    return status;
}

/* Cuts `text` up. The last group has only its literal text. */
static tgen_status read_groups(char *text, const json_t *variables, group *groups, int *last,
                               tgen_error *err) {
    for (*last = 0;; ++*last) {
        group *g = &groups[*last];
        *g = (group){.before = strsep(&text, "{"), .words = "", .count = 1};
        if (!text)
            return TGEN_OK;
        char *inside = strsep(&text, "}");
        if (!text)
            return tgen_refuse(err, "a '{' is not closed");
        if (*last == MAX_GROUPS)
            return tgen_refuse(err, "a name may have at most %d pairs of braces", MAX_GROUPS);
        g->words = NULL;
        tgen_status status = read_group(inside, variables, g, err);
        if (status != TGEN_OK)
            return status;
    }
}

static int print_group(char *out, size_t size, const group *g, uint64_t index) {
    if (!g->words)
        return snprintf(out, size, "%s%0*" PRIu64, g->before, g->width, g->first + index);
    const char *word = g->words;
    for (; index > 0; index--)
        word += strcspn(word, ",") + 1;
    word += strspn(word, " ");
    int length = (int)strcspn(word, ",");
    while (length > 0 && word[length - 1] == ' ')
        length--;
    return snprintf(out, size, "%s%.*s", g->before, length, word);
}

static tgen_status too_long(tgen_error *err) {
    return tgen_refuse(err, "a name may have at most %d bytes", TGEN_MAX_NAME);
}

tgen_status tgen_name_expand(const char *pattern, const json_t *variables, uint64_t index,
                             tgen_name *name, uint64_t *count, tgen_error *err) {
    tgen_name copy;
    if (snprintf(copy.text, sizeof copy.text, "%s", pattern) > TGEN_MAX_NAME)
        return too_long(err);
    group groups[MAX_GROUPS + 1];
    int last;
    tgen_status status = read_groups(copy.text, variables, groups, &last, err);
    if (status != TGEN_OK)
        return status;
    *count = 1;
    for (int i = 0; i <= last; i++)
        if (__builtin_mul_overflow(*count, groups[i].count, count) || *count > TGEN_MAX_TENSORS)
            return tgen_refuse(err, "a job may have at most %d tensors", TGEN_MAX_TENSORS);
    name->text[0] = '\0';
    size_t used = 0;
    uint64_t period = *count;
    for (int i = 0; i <= last && index < *count && groups[i].count > 0; i++) {
        period /= groups[i].count;
        used += (size_t)print_group(name->text + used, sizeof name->text - used, &groups[i],
                                    index / period % groups[i].count);
        if (used > TGEN_MAX_NAME)
            return too_long(err);
    }
    return TGEN_OK;
}
