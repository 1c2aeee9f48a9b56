#include "foreign/like.h"

#include "foreign/contents.h"
#include "recipe/alike.h"
#include "recipe/names.h"
#include "recipe/shards.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static json_t *entry_of(const tgen_foreign_array *array) {
    json_t *dims = json_array();
    for (int axis = 0; axis < array->ndim; axis++)
        if (json_array_append_new(dims, json_integer((json_int_t)array->shape[axis])) != 0) {
            json_decref(dims);
            return NULL;
        }
    return json_pack("{soss}", "dims", dims, "dtype", array->dtype->name);
}

static tgen_status add_tensor(const tgen_contents *contents, const tgen_foreign_array *array,
                              json_t *pool, json_t *job, tgen_error *err) {
    const char *path = contents->files[array->file].path, *file = path + contents->folder_length;
    if (!array->dtype || array->dtype->kind == TGEN_KIND_COMPLEX)
        return tgen_refuse(err, "%s: '%.200s' has the type %s, which tgen-mpi cannot make", path,
                           array->name, array->type);
    /* A job would take braces for a pattern, and drop a leading '/'. */
    if (tgen_name_check(array->name, err) != TGEN_OK) {
        tgen_error_prefix(err, "%s: the tensor '%.200s'", path, array->name);
        return TGEN_BAD_REQUEST;
    }
    json_t *shards = json_object_get(job, "shards"), *entry = entry_of(array);
    json_int_t count = json_integer_value(json_object_get(shards, file));
    if (!entry ||
        json_object_set_new(json_object_get(job, "tensors"), array->name,
                            tgen_alike_entry(pool, array->name, entry, &(bool){false})) != 0 ||
        json_object_set_new_nocheck(shards, file, json_integer(count + 1)) != 0)
        return tgen_no_memory(err);
    return TGEN_OK;
}

/* What a loader or a server reads beside the weights. */
static bool is_side_file(const char *name) {
    static const char *const wanted[] = {"*config.json",
                                         "tokenizer.json",
                                         "special_tokens_map.json",
                                         "added_tokens.json",
                                         "vocab.json",
                                         "vocab.txt",
                                         "merges.txt",
                                         "chat_template.*",
                                         "*.tiktoken",
                                         "*.model",
                                         NULL};
    for (const char *const *pattern = wanted; *pattern; pattern++)
        if (fnmatch(*pattern, name, 0) == 0)
            return true;
    return false;
}

/* `text` stays NULL for a file that has more than `room` bytes, or is not UTF-8. */
static tgen_status read_text(const char *path, size_t room, json_t **text, tgen_error *err) {
    tgen_input input;
    tgen_status status = tgen_input_open(&input, path, err);
    if (status == TGEN_OK && input.size <= room) {
        char *bytes = malloc(input.size + 1);
        status = bytes ? tgen_input_read(&input, 0, bytes, input.size, err) : tgen_no_memory(err);
        if (status == TGEN_OK && !memchr(bytes, 0, input.size))
            *text = json_stringn(bytes, input.size);
        free(bytes);
    }
    tgen_input_close(&input);
    return status;
}

static tgen_status add_side_file(const char *folder, const char *name, size_t *room, json_t *files,
                                 json_t *notes, tgen_error *err) {
    char *path;
    if (asprintf(&path, "%s%s", folder, name) < 0)
        return tgen_no_memory(err);
    json_t *text = NULL;
    tgen_status status = read_text(path, *room, &text, err);
    *room -= json_string_length(text);
    if (strcmp(name, "config.json") != 0)
        status = TGEN_OK; /* an unfinished download leaves links that lead nowhere */
    else if (status == TGEN_OK && !text)
        status =
            tgen_refuse(err, "it must be UTF-8 text of at most %d MiB", TGEN_MAX_SIDE_BYTES >> 20);
    if (status != TGEN_OK)
        tgen_error_prefix(err, "%s", path);
    else if (text ? json_object_set_new(files, name, text)
                  : json_array_append_new(
                        notes, json_sprintf("%s is not carried along, as it is large, "
                                            "unreadable or no text; copy it if you need it",
                                            name)))
        status = tgen_no_memory(err);
    free(path);
    return status;
}

static tgen_status add_side_files(const char *folder, json_t *files, json_t *notes,
                                  tgen_error *err) {
    json_t *names;
    tgen_status status = tgen_input_list(folder, 0, &names, err);
    size_t room = TGEN_MAX_SIDE_BYTES;
    /* The configs come first, so that the room does not run out before them. */
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < json_array_size(names) && status == TGEN_OK; i++) {
            const char *name = json_string_value(json_array_get(names, i));
            if ((strstr(name, "config.json") ? 0 : 1) == pass && is_side_file(name) &&
                tgen_name_check(name, NULL) == TGEN_OK)
                status = add_side_file(folder, name, &room, files, notes, err);
        }
    json_decref(names);
    const char *config = json_string_value(json_object_get(files, "config.json"));
    const char *note = !config ? "there is no config.json to carry along"
                       : strstr(config, "\"auto_map\"")
                           ? "config.json names the model's own code, which is not carried along; "
                             "copy it if you need it"
                           : NULL;
    if (status == TGEN_OK && note && json_array_append_new(notes, json_string(note)) != 0)
        return tgen_no_memory(err);
    return status;
}

static bool is_same_file(const char *a, const char *b) {
    struct stat x, y;
    if (!tgen_path_can(a, TGEN_IS_MOUNTED))
        return strcmp(tgen_path_beside(a, "").text, tgen_path_beside(b, "").text) == 0;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* Not even --force may replace real weights by random ones. */
static tgen_status check_output(const tgen_contents *contents, const char *folder,
                                const char *output, tgen_error *err) {
    bool replaces = output && is_same_file(output, folder);
    for (size_t i = 0; output && i < contents->file_count; i++)
        replaces |= is_same_file(output, contents->files[i].path);
    return replaces ? tgen_refuse(err, "-o %s would replace the checkpoint that is read", output)
                    : TGEN_OK;
}

static tgen_status fill_job(const tgen_contents *contents, const char *output, json_t *job,
                            json_t *notes, tgen_error *err) {
    char *folder = contents->folder_length
                       ? strndup(contents->files[0].path, contents->folder_length)
                       : strdup("./");
    json_t *pool = json_object();
    tgen_status status =
        folder && pool && job ? check_output(contents, folder, output, err) : tgen_no_memory(err);
    for (size_t i = 0; i < contents->count && status == TGEN_OK; i++)
        status = add_tensor(contents, &contents->arrays[i], pool, job, err);
    if (status == TGEN_OK)
        status = add_side_files(folder, json_object_get(job, "side_files"), notes, err);
    json_decref(pool);
    free(folder);
    return status;
}

static tgen_status read_job(const char *path, const char *output, json_t **job, json_t *notes,
                            tgen_error *err) {
    tgen_contents contents;
    tgen_status status = tgen_contents_of_safetensors(&contents, path, err);
    *job = json_pack("{ss s{} s{} s{}}", "dist", "weights", "shards", "side_files", "tensors");
    if (status == TGEN_OK)
        status = contents.count ? fill_job(&contents, output, *job, notes, err)
                                : tgen_refuse(err, "%s holds no tensor", path);
    tgen_contents_free(&contents);
    if (status == TGEN_OK)
        return TGEN_OK;
    json_decref(*job);
    *job = NULL;
    tgen_error_prefix(err, "--like");
    return status == TGEN_DATA_DIFFER ? TGEN_BAD_REQUEST : status;
}

tgen_status tgen_like_build(const char *path, const char *output, const tgen_request *request,
                            tgen_recipe **recipe, tgen_error *err) {
    *recipe = NULL;
    tgen_request whole = *request;
    json_t *notes = json_array();
    tgen_status status =
        notes ? read_job(path, output, &whole.like, notes, err) : tgen_no_memory(err);
    if (status == TGEN_OK)
        status = tgen_recipe_build(&whole, recipe, err);
    if (status == TGEN_OK)
        json_array_extend((*recipe)->notes, notes);
    json_decref(whole.like);
    json_decref(notes);
    return status;
}
