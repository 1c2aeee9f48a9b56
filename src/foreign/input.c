#include "foreign/input.h"

#include "base/size.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Reads up to `size` bytes, fewer only at the end, which it notes. */
static tgen_status pull(tgen_input *input, uint64_t offset, char *bytes, size_t size,
                        tgen_error *err) {
    for (size_t done = 0; done < size && offset + done < input->size;) {
        ssize_t got = input->is_stream
                          ? read(input->fd, bytes + done, size - done)
                          : pread(input->fd, bytes + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return tgen_fail(err, "cannot read it: %s", strerror(errno));
        if (got == 0)
            input->size = offset + done;
        done += got > 0 ? (size_t)got : 0;
        input->position = offset + done;
    }
    return TGEN_OK;
}

static tgen_status skip_to(tgen_input *input, uint64_t offset, tgen_error *err) {
    char waste[65536];
    tgen_status status = TGEN_OK;
    while (status == TGEN_OK && input->position < tgen_min(offset, input->size))
        status = pull(input, input->position, waste,
                      tgen_min(sizeof waste, offset - input->position), err);
    return status;
}

tgen_status tgen_input_open(tgen_input *input, const char *path, tgen_error *err) {
    bool is_standard = strcmp(path, "-") == 0;
    *input = (tgen_input){.fd = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC)};
    struct stat facts;
    if (input->fd < 0 || fstat(input->fd, &facts) != 0)
        return tgen_refuse(err, "cannot open it: %s", strerror(errno));
    if (S_ISDIR(facts.st_mode))
        return tgen_refuse(err, "it is a folder");
    input->is_stream = is_standard || !S_ISREG(facts.st_mode);
    input->size = input->is_stream ? UINT64_MAX : (uint64_t)facts.st_size;
    return pull(input, 0, (char *)input->head, sizeof input->head, err);
}

void tgen_input_close(tgen_input *input) {
    if (input->fd >= 0)
        close(input->fd);
    input->fd = -1;
}

tgen_status tgen_input_read(tgen_input *input, uint64_t offset, void *bytes, size_t size,
                            tgen_error *err) {
    size_t known = offset < sizeof input->head ? tgen_min(size, sizeof input->head - offset) : 0;
    if (known)
        memcpy(bytes, input->head + offset, known);
    tgen_status status = TGEN_OK;
    if (input->is_stream && size > known)
        status = offset + known < input->position
                     ? tgen_refuse(err, "a stream cannot be read out of order; give a file")
                     : skip_to(input, offset + known, err);
    if (status == TGEN_OK)
        status = pull(input, offset + known, (char *)bytes + known, size - known, err);
    if (status == TGEN_OK && size > 0 && (offset > input->size || size > input->size - offset))
        status =
            tgen_malformed(err, "it is cut short: it ends after %" PRIu64 " bytes", input->size);
    return status;
}

tgen_status tgen_input_measure(tgen_input *input, tgen_error *err) {
    return input->is_stream ? skip_to(input, UINT64_MAX, err) : TGEN_OK;
}
