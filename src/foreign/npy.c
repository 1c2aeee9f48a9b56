/* The header of any npy file, of versions 1 to 3: a Python dictionary of three keys. */
#include "base/size.h"
#include "foreign/contents.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_BYTES = 6, MAX_HEADER = 1 << 20 };

static void skip_blanks(const char **at) { *at += strspn(*at, " \t\r\n"); }

static bool take(const char **at, const char *word) {
    skip_blanks(at);
    bool is_there = strncmp(*at, word, strlen(word)) == 0;
    *at += is_there ? strlen(word) : 0;
    return is_there;
}

static bool take_string(const char **at, char *text, size_t room) {
    skip_blanks(at);
    const char *end = **at == '\'' || **at == '"' ? strchr(*at + 1, **at) : NULL;
    if (!end)
        return false;
    snprintf(text, room, "%.*s", (int)(end - *at - 1), *at + 1);
    *at = end + 1;
    return true;
}

/* A list describes records, which no recipe gives. */
static bool take_descr(const char **at, tgen_foreign_array *array) {
    if (!take(at, "["))
        return take_string(at, array->type, sizeof array->type);
    for (size_t depth = 1; depth > 0;)
        if (!take_string(at, array->type, sizeof array->type)) {
            if (!**at)
                return false;
            depth += (size_t)((**at == '[') - (**at == ']'));
            ++*at;
        }
    snprintf(array->type, sizeof array->type, "records");
    return true;
}

static bool take_shape(const char **at, tgen_foreign_array *array) {
    if (!take(at, "("))
        return false;
    for (array->ndim = 0; !take(at, ")");) {
        size_t digits = strspn(*at, "0123456789");
        if (digits == 0 || digits > 19 || array->ndim == TGEN_MAX_AXES)
            return false;
        array->shape[array->ndim++] = strtoull(*at, NULL, 10);
        *at += digits;
        take(at, "L"); /* Python 2 wrote it */
        if (!take(at, ","))
            return take(at, ")");
    }
    return true;
}

static bool parse(const char *at, tgen_foreign_array *array) {
    unsigned seen = 0;
    bool valid = take(&at, "{");
    for (char key[16]; valid && take_string(&at, key, sizeof key); take(&at, ",")) {
        valid = take(&at, ":");
        if (strcmp(key, "descr") == 0) {
            valid = valid && take_descr(&at, array);
            seen |= 1;
        } else if (strcmp(key, "shape") == 0) {
            valid = valid && take_shape(&at, array);
            seen |= 2;
        } else {
            array->column_major = take(&at, "True");
            valid = valid && strcmp(key, "fortran_order") == 0 &&
                    (array->column_major || take(&at, "False"));
            seen |= 4;
        }
    }
    return valid && seen == 7 && take(&at, "}");
}

const tgen_dtype *tgen_dtype_of_numpy(const char *code) {
    for (size_t i = 0; i < tgen_dtype_count; i++)
        if (tgen_dtypes[i].numpy && strcmp(tgen_dtypes[i].numpy + 1, code) == 0)
            return &tgen_dtypes[i];
    return NULL;
}

/* ml_dtypes' types are saved as V1, V2 or f1. */
static bool size_up(tgen_foreign_array *array) {
    const char *code = array->type + (array->type[0] && strchr("<>|=", array->type[0]));
    array->big_endian = array->type[0] == '>';
    array->dtype = tgen_dtype_of_numpy(code);
    if (strcmp(code, "V1") == 0 || strcmp(code, "V2") == 0 || strcmp(code, "f1") == 0)
        array->opaque_bytes = (uint32_t)(code[1] - '0');
    array->bytes = array->dtype ? (uint64_t)array->dtype->bits / 8 : array->opaque_bytes;
    for (int axis = 0; axis < array->ndim; axis++)
        if (!tgen_size_mul(array->bytes, array->shape[axis], &array->bytes))
            return false;
    return true;
}

tgen_status tgen_contents_read_npy(tgen_contents *contents, tgen_input *input, const char *name,
                                   tgen_error *err) {
    const unsigned char *head = input->head;
    if (memcmp(head, "\x93NUMPY", MAGIC_BYTES) != 0)
        return tgen_damaged(err, "it does not begin as an npy file does");
    int version = head[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return tgen_damaged(err, "it has version %d of npy; 1 to 3 are known", version);
    size_t start = version == 1 ? 10 : 12, length = 0;
    for (size_t i = start; i-- > 8;)
        length = length << 8 | head[i];
    if (length > MAX_HEADER)
        return tgen_damaged(err, "its header claims %zu bytes; the limit is %d", length,
                            MAX_HEADER);
    char *text = calloc(length + 1, 1);
    if (!text)
        return tgen_no_memory(err);
    uint64_t shape[TGEN_MAX_AXES];
    tgen_foreign_array array = {.name = (char *)name, .shape = shape, .offset = start + length};
    tgen_status status = tgen_input_read(input, start, text, length, err);
    if (status == TGEN_OK && !parse(text, &array))
        status = tgen_damaged(err,
                              "its header is damaged: it is no dictionary of descr, "
                              "fortran_order and a shape of at most %d axes",
                              TGEN_MAX_AXES);
    free(text);
    if (status == TGEN_OK && !size_up(&array))
        status = tgen_damaged(err, "its header gives more than 2^63 bytes");
    if (status != TGEN_OK)
        return status;
    contents->files[contents->file_count - 1].end = array.bytes ? array.offset + array.bytes : 0;
    return tgen_contents_add(contents, &array, err);
}
