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

static void read_views(tgen_file *file, const tgen_recipe *recipe) {
    size_t count;
    tgen_view *views = tgen_views_list(recipe, NULL, &count);
    for (size_t i = 0; i < count; i++)
        (void)tgen_sample_read(&sample, decoder, file, &views[i], NULL);
    (void)tgen_file_audit(file, &(tgen_error){""});
    free(views);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > 4 && memcmp(data, "\x89HDF", 4) == 0)
        return 0;
    require(ftruncate(descriptor, 0) == 0 && pwrite(descriptor, data, size, 0) == (ssize_t)size,
            "the input can be written");
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    tgen_file *file;
    tgen_error err = {""};
    if (tgen_file_open(path, TGEN_OPEN_READ, NULL, MPI_COMM_SELF, &file, &err) != TGEN_OK) {
        require(*err.message, "a refusal says why");
        return 0;
    }
    const char *text = tgen_file_record(file)->recipe;
    tgen_recipe *recipe;
    if (tgen_recipe_load(text, strlen(text), &recipe, &err) == TGEN_OK && !recipe->files &&
        tgen_file_attach(file, recipe->arrays, recipe->array_count, &err) == TGEN_OK)
        read_views(file, recipe);
    tgen_file_close(file);
    tgen_recipe_free(recipe);
    return 0;
}
