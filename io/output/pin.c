#include "io/output/pin.h"

#include "io/transport/posix.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* O_PATH keeps the inode from being reused, and yet a network file system sees no open file. */
void tgen_pin_set(tgen_file *file, const tgen_handle *handle) {
    if (file->has_pin || !file->layout.output.recipe || !tgen_path_can(file->path, TGEN_IS_MOUNTED))
        return;
    tgen_path path =
        handle ? tgen_path_of("/proc/self/fd/%d", handle->fd) : tgen_file_part_path(file, 0);
    if (!handle)
        tgen_posix_refresh(path.text);
    file->pin = tgen_posix_open_path(path.text, O_PATH);
    file->has_pin = file->pin >= 0;
}

void tgen_pin_drop(tgen_file *file) {
    if (file->has_pin)
        close(file->pin);
    file->has_pin = false;
}

tgen_status tgen_pin_check(const tgen_file *file, tgen_error *err) {
    struct stat pinned, named;
    if (!file->has_pin ||
        (fstat(file->pin, &pinned) == 0 && stat(tgen_file_part_path(file, 0).text, &named) == 0 &&
         pinned.st_ino == named.st_ino))
        return TGEN_OK;
    return tgen_fail(err,
                     "it was removed or replaced, so another job may have taken the output over");
}
