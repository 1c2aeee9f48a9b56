/* NumPy's npy, version 1.0. A header is never parsed: it is made again and compared. */
#include "io/loose.h"
#include "io/posix.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    PREAMBLE = 10,     /* magic, version and the length of the rest */
    ALIGNMENT = 64,    /* of the data */
    GROWTH_DIGITS = 21 /* room that numpy.save leaves for the first axis to grow */
};

static const char *descr_of(const tgen_array *array) {
    if (array->dtype->numpy)
        return array->dtype->numpy;
    return array->item_bytes == 2 ? "<u2" : "|u1";
}

static size_t make_header(const tgen_array *array, char *out) {
    char *end = out + PREAMBLE;
    int spare = 0;
    end += sprintf(end, "{'descr': '%s', 'fortran_order': False, 'shape': (", descr_of(array));
    for (int axis = 0; axis < array->ndim; axis++) {
        int length = sprintf(end, "%s%" PRIu64, axis ? ", " : "", array->shape[axis]);
        if (axis == 0)
            spare = GROWTH_DIGITS - length;
        end += length;
    }
    end += sprintf(end, "%s), }", array->ndim == 1 ? "," : "");

    size_t used = (size_t)(end - out);
    size_t size = ((used + (size_t)spare + 1) / ALIGNMENT + 1) * ALIGNMENT;
    memset(end, ' ', size - used - 1);
    out[size - 1] = '\n';
    const unsigned char preamble[PREAMBLE] = {
        0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, (size - PREAMBLE) % 256, (size - PREAMBLE) / 256};
    memcpy(out, preamble, PREAMBLE);
    return size;
}

/* The dictionary of a header, made fit to print. */
static const char *dictionary_of(char *header, size_t size) {
    for (size_t i = PREAMBLE; i < size; i++)
        if (!isprint((unsigned char)header[i]))
            header[i] = '?';
    header[--size] = '\0';
    while (size > PREAMBLE && header[size - 1] == ' ')
        header[--size] = '\0';
    return header + PREAMBLE;
}

tgen_status tgen_npy_expect_header(int fd, uint64_t offset, const tgen_array *array, bool repair,
                                   tgen_error *err) {
    char wanted[TGEN_MAX_PREFIX], found[TGEN_MAX_PREFIX];
    size_t size = make_header(array, wanted);
    tgen_status status = tgen_fd_read(fd, found, size, offset, err);
    if (status == TGEN_OK && memcmp(found, wanted, size) == 0)
        return TGEN_OK;
    if (repair)
        return tgen_fd_write(fd, wanted, size, offset, err);
    if (status != TGEN_OK)
        return status;
    return tgen_damaged(err, "the npy header of '%s' differs: it has %.400s, its recipe gives %s",
                        array->name, dictionary_of(found, size), dictionary_of(wanted, size));
}

const tgen_format tgen_npy = {
    .name = "npy", .extensions = "npy", .prefix = make_header, TGEN_LOOSE_METHODS};
