/* Another program's npy, npz or safetensors file, or index of shards, as `verify` reads it. */
#include "check.h"
#include "foreign/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[] = "/tmp/fuzz-foreign-XXXXXX", file[64], listing[64];

static void clean_up(void) {
    unlink(file);
    unlink(listing);
    rmdir(folder);
}

static void save(const char *path, const void *data, size_t size) {
    FILE *out = fopen(path, "we");
    require(out && fwrite(data, 1, size, out) == size && fclose(out) == 0, "the input is written");
}

// NOLINTNEXTLINE(readability-non-const-parameter): libFuzzer sets the signature
int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    require(mkdtemp(folder), "a folder can be made");
    snprintf(file, sizeof file, "%s/shard", folder);
    snprintf(listing, sizeof listing, "%s/index.json", folder);
    return atexit(clean_up);
}

static void read_arrays(tgen_source *source) {
    static char bytes[4096];
    const tgen_contents *contents = &source->contents;
    for (size_t i = 0; i < contents->count; i++) {
        const tgen_foreign_array *array = &contents->arrays[i];
        require(tgen_contents_find(contents, array->name) == array, "a name finds its array");
        require(array->ndim <= TGEN_MAX_AXES, "an array has few axes");
        require(strncmp(contents->files[array->file].path, folder, strlen(folder)) == 0 &&
                    !strstr(contents->files[array->file].path, "/../"),
                "a shard lies in the folder");
        tgen_piece piece = {.array = array};
        piece.size = array->bytes < sizeof bytes ? array->bytes : sizeof bytes;
        if (source->format->read(source, &piece, bytes, &(tgen_error){""}) != TGEN_OK)
            break;
    }
    (void)tgen_source_check_sizes(source, &(tgen_error){""});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char shard[] = "\x35\0\0\0\0\0\0\0"
                                "{\"a\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]}}";
    if (size > 4 && memcmp(data, "\x89HDF", 4) == 0)
        return 0; /* HDF5 has a parser of its own */
    bool is_index = size > 0 && data[0] == '{';
    save(is_index ? listing : file, data, size);
    if (is_index)
        save(file, shard, sizeof shard);
    tgen_source source = {.path = is_index ? listing : file};
    tgen_error err = {""};
    if (tgen_source_open(&source, NULL, &err) == TGEN_OK)
        read_arrays(&source);
    else
        require(*err.message, "a refusal says why");
    (void)tgen_source_close(&source, &err);
    return 0;
}
