/* The table of formats. */
#include "io/format.h"

#include <string.h>
#include <strings.h>

static const tgen_format *const formats[] = {&tgen_hdf5, &tgen_safetensors, &tgen_npy,
                                             &tgen_npz,  &tgen_raw,         NULL};

static const char choices[] = "hdf5, safetensors, npy, npz or raw";

static const tgen_format *find(const char *word, size_t length) {
    for (size_t i = 0; formats[i]; i++)
        for (const char *known = formats[i]->extensions; *known; known += strspn(known, " ")) {
            size_t known_length = strcspn(known, " ");
            if (known_length == length && strncasecmp(known, word, length) == 0)
                return formats[i];
            known += known_length;
        }
    return NULL;
}

tgen_status tgen_format_choose(const char *name, const char *path, const tgen_format **format,
                               tgen_error *err) {
    if (name) {
        const char *word = name + (name[0] == '.');
        *format = find(word, strlen(word));
        return *format ? TGEN_OK : tgen_refuse(err, "unknown format '%s': use %s", name, choices);
    }
    size_t length = strlen(path);
    while (length > 0 && path[length - 1] == '/')
        length--;
    const char *dot = memrchr(path, '.', length);
    *format = dot ? find(dot + 1, (size_t)(path + length - dot - 1)) : NULL;
    if (strcmp(path, "-") == 0)
        *format = &tgen_raw;
    if (!*format)
        return tgen_refuse(err,
                           "cannot tell the format of '%s' from its extension: end it in .h5, "
                           ".safetensors, .npy, .npz or .bin, or give --format (%s)",
                           path, choices);
    return TGEN_OK;
}

const char *tgen_format_name(const tgen_format *format) { return format->name; }

const tgen_format *tgen_format_detect(const void *head, size_t size) {
    for (size_t i = 0; formats[i]; i++) {
        const tgen_format *format = formats[i];
        if (format->magic && size >= format->magic_offset + strlen(format->magic) &&
            memcmp((const char *)head + format->magic_offset, format->magic,
                   strlen(format->magic)) == 0)
            return format;
    }
    return NULL;
}
