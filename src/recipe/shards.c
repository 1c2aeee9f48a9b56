#include "recipe/shards.h"

#include "base/size.h"
#include "recipe/names.h"
#include "settings/json.h"

#include <string.h>

#define DEFAULT_SHARD_BYTES 5000000000

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static void check_file_name(tgen_params *top, const char *key, const char *name) {
    tgen_error cause;
    if (!tgen_param_check(top, key, tgen_name_check(name, &cause), &cause))
        return;
    if (strchr(name, '/') || *name == '.' || ends_with(name, ".partial"))
        tgen_params_refuse(top, key, "'%.80s' must have no '/', no dot in front and no .partial",
                           name);
}

static json_t *read_mapping(tgen_params *top, const char *key, const char *what, size_t most) {
    json_t *given = tgen_param_value(top, key);
    if (given && !json_is_object(given))
        tgen_params_refuse(top, key, "needs a mapping of file names to %s, not %s", what,
                           tgen_json_kind(given));
    if (json_object_size(given) > most)
        tgen_params_refuse(top, key, "there may be at most %zu", most);
    return top->status == TGEN_OK ? given : NULL;
}

static json_t *read_split(tgen_params *top) {
    json_t *given = read_mapping(top, "shards", "counts of tensors", TGEN_MAX_SHARDS), *value;
    json_t *split = given ? json_object() : NULL;
    const char *name;
    json_object_foreach (given, name, value) {
        tgen_short_text buffer;
        const char *text = tgen_json_to_text(value, &buffer);
        uint64_t count = 0;
        tgen_error cause;
        check_file_name(top, "shards", name);
        if (!ends_with(name, ".safetensors"))
            tgen_params_refuse(top, "shards", "'%.80s' must end in .safetensors", name);
        tgen_param_check(top, "shards",
                         tgen_text_count(text ? text : "", 1, TGEN_MAX_TENSORS, &count, &cause),
                         &cause);
        if (json_object_set_new_nocheck(split, name, json_integer((json_int_t)count)) != 0)
            tgen_params_no_memory(top);
    }
    return split;
}

static json_t *read_side_files(tgen_params *top) {
    json_t *given = read_mapping(top, "side_files", "text", TGEN_MAX_SIDE_FILES), *value;
    const char *name;
    size_t bytes = 0;
    json_object_foreach (given, name, value) {
        check_file_name(top, "side_files", name);
        if (ends_with(name, ".safetensors") || strcmp(name, TGEN_SHARD_INDEX) == 0 ||
            strncmp(name, "tgen", 4) == 0)
            tgen_params_refuse(top, "side_files",
                               "the name '%.80s' is kept for tgen-mpi's own files", name);
        if (!json_is_string(value))
            tgen_params_refuse(top, "side_files", "%.80s needs text, not %s; quote it, or use |",
                               name, tgen_json_kind(value));
        bytes += json_string_length(value);
    }
    if (bytes > TGEN_MAX_SIDE_BYTES)
        tgen_params_refuse(top, "side_files", "together they may have at most %d MiB",
                           TGEN_MAX_SIDE_BYTES >> 20);
    return json_incref(given);
}

json_t *tgen_shards_read(const tgen_job *job, tgen_params *top) {
    uint64_t size = job->request.max_shard_size;
    json_t *split = read_split(top);
    if (tgen_param_given(top, "max_shard_size")) {
        uint64_t own = (uint64_t)tgen_param_int(top, "max_shard_size", 1, 1, INT64_MAX);
        size = size ? size : own;
        if (split)
            tgen_params_refuse(top, "max_shard_size", "`shards` fixes the split; give only one");
    }
    if (size) {
        json_decref(split);
        split = NULL;
    }
    json_t *read =
        json_pack("{so* so* so*}", "max_shard_size", size ? tgen_json_of_int(size) : NULL, "shards",
                  split, "side_files", read_side_files(top));
    if (!read)
        tgen_params_no_memory(top);
    if (json_object_size(read) > 0 && job->files)
        tgen_params_refuse(top, "files", "a set of files has no shards or side files");
    return read;
}

tgen_status tgen_shards_check(const tgen_job *job, tgen_error *err) {
    json_t *split = json_object_get(job->shards, "shards"), *count;
    const char *name;
    size_t total = 0;
    json_object_foreach (split, name, count)
        total += (size_t)json_integer_value(count);
    if (!split || total == json_object_size(job->tensors))
        return TGEN_OK;
    return tgen_job_locate(job, json_object_get(job->document.root, "shards"), NULL,
                           tgen_refuse(err, "shards: they hold %zu tensors, but the job has %zu",
                                       total, json_object_size(job->tensors)),
                           err);
}

bool tgen_recipe_is_sharded(const tgen_recipe *recipe) {
    return json_object_get(recipe->resolved, "max_shard_size") ||
           json_object_get(recipe->resolved, "shards") ||
           json_object_get(recipe->resolved, "side_files");
}

const char *tgen_recipe_folder_part(const tgen_recipe *recipe) {
    void *first = json_object_iter(json_object_get(recipe->resolved, "side_files"));
    return json_object_iter_key(first ? first
                                      : json_object_iter_at(recipe->resolved, "max_shard_size"));
}

/* How many tensors from `first` on fit into a shard. One that is too large has a shard to itself.
 */
static size_t fitting(const tgen_recipe *recipe, size_t first, uint64_t most) {
    size_t end = first;
    for (uint64_t bytes = 0; end < recipe->tensor_count; end++) {
        for (int part = 0; part < recipe->tensors[end].array_count; part++)
            bytes += recipe->tensors[end].arrays[part].bytes;
        if (bytes > most && end > first)
            break;
    }
    return end - first;
}

json_t *tgen_recipe_shards(const tgen_recipe *recipe) {
    json_t *split = json_object_get(recipe->resolved, "shards");
    if (split)
        return json_incref(split);
    tgen_number size;
    if (!tgen_json_to_number(json_object_get(recipe->resolved, "max_shard_size"), &size))
        size.integer = DEFAULT_SHARD_BYTES;
    size_t shards = 0;
    for (size_t first = 0; first < recipe->tensor_count; shards++)
        first += fitting(recipe, first, (uint64_t)size.integer);
    split = json_object();
    for (size_t first = 0, shard = 1, count; first < recipe->tensor_count;
         first += count, shard++) {
        char name[80];
        snprintf(name, sizeof name, "model-%05zu-of-%05zu.safetensors", shard, shards);
        count = fitting(recipe, first, (uint64_t)size.integer);
        if (json_object_set_new(split, name, json_integer((json_int_t)count)) != 0) {
            json_decref(split);
            return NULL;
        }
    }
    return split;
}
