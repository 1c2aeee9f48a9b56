/* Which safetensors files make up a checkpoint: one, those that an index names, or a folder's. */
#include "foreign/contents.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool ends_with(const char *text, const char *end) {
    size_t length = strlen(text);
    return length >= strlen(end) && strcasecmp(text + length - strlen(end), end) == 0;
}

/* Opens the file `name` in the folder that `path` begins with. */
static tgen_status open_in(const tgen_contents *contents, const char *path, const char *name,
                           char **full, tgen_input *input, tgen_error *err) {
    *input = (tgen_input){0};
    size_t length = contents->folder_length;
    if (asprintf(full, "%.*s%s", (int)length, path, name) < 0) {
        *full = NULL;
        return tgen_no_memory(err);
    }
    return tgen_input_open(input, *full, err);
}

static tgen_status add_shard(tgen_contents *contents, const char *path, const char *name,
                             tgen_error *err) {
    char *full;
    tgen_input input;
    tgen_status status = open_in(contents, path, name, &full, &input, err);
    if (status == TGEN_OK)
        status = tgen_contents_add_file(contents, full, err);
    if (status == TGEN_OK)
        status = tgen_contents_read_safetensors(contents, &input, err);
    if (status != TGEN_OK && full)
        tgen_error_prefix(err, "%s", full);
    tgen_input_close(&input);
    free(full);
    return status;
}

/* By name alone: a hub's cache makes every file a link to another folder. */
static bool stays_inside(const char *name) {
    for (const char *part = name;; part += strcspn(part, "/") + 1) {
        size_t length = strcspn(part, "/");
        if (length == 0 || (length == 2 && strncmp(part, "..", 2) == 0))
            return false;
        if (!part[length])
            return strcmp(name, "-") != 0;
    }
}

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static tgen_status parse_index(tgen_input *input, json_t **index, tgen_error *err) {
    if (input->size > TGEN_MAX_FOREIGN_HEADER)
        return tgen_damaged(err, "an index must be a file of at most %d bytes",
                            TGEN_MAX_FOREIGN_HEADER);
    size_t mark = memcmp(input->head, "\xef\xbb\xbf", 3) == 0 ? 3 : 0, size = input->size - mark;
    char *text = malloc(size + 1);
    tgen_status status = text ? tgen_input_read(input, mark, text, size, err) : tgen_no_memory(err);
    json_error_t problem;
    if (status == TGEN_OK && !(*index = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem)))
        status = tgen_damaged(err, "line %d: %s", problem.line, problem.text);
    free(text);
    json_t *map = json_object_get(*index, "weight_map"), *file;
    if (status == TGEN_OK && json_object_size(map) == 0)
        status = tgen_damaged(err, "it has no weight_map that names a tensor");
    const char *name;
    json_object_foreach (map, name, file) {
        if (!json_is_string(file))
            return tgen_damaged(err, "it gives '%s' no file", name);
        if (!stays_inside(json_string_value(file)))
            return tgen_damaged(err, "it puts '%s' in '%s', which is outside its folder", name,
                                json_string_value(file));
    }
    return status;
}

static tgen_status add_mapped(tgen_contents *contents, const char *index_path, json_t *map,
                              tgen_error *err) {
    const char **names = calloc(json_object_size(map) + 1, sizeof *names), *name;
    if (!names)
        return tgen_no_memory(err);
    size_t count = 0;
    json_t *file;
    json_object_foreach (map, name, file)
        names[count++] = json_string_value(file);
    qsort((void *)names, count, sizeof *names, by_name);
    tgen_status status = TGEN_OK;
    for (size_t i = 0; i < count && status == TGEN_OK; i++)
        if (i == 0 || strcmp(names[i], names[i - 1]) != 0)
            status = add_shard(contents, index_path, names[i], err);
    free((void *)names);
    json_object_foreach (status == TGEN_OK ? map : NULL, name, file) {
        const tgen_foreign_array *array = tgen_contents_find(contents, name);
        if (!array || strcmp(contents->files[array->file].path + contents->folder_length,
                             json_string_value(file)) != 0)
            return tgen_damaged(err, "%s: it puts '%s' in %s, which lacks it", index_path, name,
                                json_string_value(file));
    }
    return status;
}

static tgen_status add_index(tgen_contents *contents, const char *path, const char *name,
                             tgen_error *err) {
    char *full;
    tgen_input input;
    json_t *index = NULL;
    tgen_status status = open_in(contents, path, name, &full, &input, err);
    if (status == TGEN_OK)
        status = parse_index(&input, &index, err);
    tgen_input_close(&input);
    if (status == TGEN_OK)
        status = add_mapped(contents, full, json_object_get(index, "weight_map"), err);
    else if (full)
        tgen_error_prefix(err, "%s", full);
    json_decref(index);
    free(full);
    return status;
}

/* `folder` ends in a slash. */
static tgen_status add_folder(tgen_contents *contents, const char *folder, tgen_error *err) {
    json_t *names, *entry;
    tgen_status status = tgen_input_list(folder, 0, &names, err);
    const char *single = NULL, *index = NULL;
    size_t i, indexes = 0;
    json_array_foreach (names, i, entry) {
        const char *name = json_string_value(entry);
        if (strcmp(name, "model.safetensors") == 0)
            single = name;
        if (ends_with(name, ".safetensors.index.json")) {
            index = name;
            indexes++;
        }
    }
    if (status == TGEN_OK && single)
        status = add_shard(contents, folder, single, err);
    else if (status == TGEN_OK && indexes > 1)
        status =
            tgen_refuse(err, "%s has %zu indexes; name one, such as %s", folder, indexes, index);
    else if (status == TGEN_OK && index)
        status = add_index(contents, folder, index, err);
    json_array_foreach (single || index ? NULL : names, i, entry)
        if (status == TGEN_OK && ends_with(json_string_value(entry), ".safetensors"))
            status = add_shard(contents, folder, json_string_value(entry), err);
    if (status == TGEN_OK && contents->file_count == 0)
        status = tgen_refuse(err, "%s has no safetensors file", folder);
    json_decref(names);
    return status;
}

tgen_status tgen_contents_of_safetensors(tgen_contents *contents, const char *path,
                                         tgen_error *err) {
    *contents = (tgen_contents){0};
    if (tgen_input_is_folder(path)) {
        char *folder;
        if (asprintf(&folder, "%s%s", path, ends_with(path, "/") ? "" : "/") < 0)
            return tgen_no_memory(err);
        contents->folder_length = strlen(folder);
        tgen_status status = add_folder(contents, folder, err);
        free(folder);
        return status;
    }
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    contents->folder_length = (size_t)(name - path);
    return (ends_with(name, ".json") ? add_index : add_shard)(contents, path, name, err);
}
