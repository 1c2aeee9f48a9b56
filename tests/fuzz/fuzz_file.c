/* A whole safetensors or npz file, opened and read as `info` does. HDF5 has a parser of its own. */
#include "check.h"
#include "info/sample.h"

#include <sanitizer/lsan_interface.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int descriptor;
static tgen_decoder *decoder;
static tgen_sample sample;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    __lsan_disable(); /* MPI keeps memory that it never frees */
    tgen_io_prepare();
    MPI_Init(argc, argv);
    __lsan_enable();
    descriptor = memfd_create("input", 0);
    decoder = tgen_decoder_create();
    return 0;
}

static void read_views(tgen_file *file) {
    size_t count;
    tgen_view *views = tgen_views_list(file->recipe, NULL, &count);
    for (size_t i = 0; i < count; i++)
        (void)tgen_sample_read(&sample, decoder, file, &views[i], NULL);
    free(views);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 4 && memcmp(data, "\x89HDF", 4) == 0)
        return 0;
    require(ftruncate(descriptor, 0) == 0 && pwrite(descriptor, data, size, 0) == (ssize_t)size,
            "the input can be written");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    tgen_file file = {.comm = MPI_COMM_SELF, .path = path};
    tgen_error err = {""};
    if (tgen_file_open(&file, &err) == TGEN_OK &&
        tgen_file_attach(&file, TGEN_READ, &err) == TGEN_OK)
        read_views(&file);
    else
        require(*err.message, "a refusal says why");
    tgen_file_close(&file);
    return 0;
}
