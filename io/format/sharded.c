/* A folder of safetensors files as transformers loads it: shards, their index, and side files. The
 * shards hold no record, since a folder has tgen.json. */
#include "io/format/sharded.h"

#include "io/format/record.h"
#include "io/format/safetensors.h"
#include "io/transport/paths.h"
#include "recipe/names.h"
#include "recipe/shards.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The layout's parts are the shards, and then the texts. */
typedef struct {
    size_t count;
    char *index;
    const char *texts[1 + TGEN_MAX_SIDE_FILES];
    tgen_safetensors_file files[];
} folder;

static tgen_status add_shards(tgen_layout *layout, folder *shards, json_t *split, tgen_error *err) {
    const tgen_tensor *tensor = layout->output.source->tensors;
    tgen_range arrays = {0};
    const char *name;
    const json_t *count;
    json_object_foreach (split, name, count) {
        arrays.begin = arrays.end;
        for (json_int_t i = 0; i < json_integer_value(count); i++)
            arrays.end += (uint64_t)tensor++->array_count;
        tgen_safetensors_file *file = &shards->files[shards->count++];
        file->arrays = arrays;
        tgen_status status =
            tgen_safetensors_add(layout, file, tgen_path_of("/%s", name).text, err);
        if (status != TGEN_OK)
            return status;
    }
    return TGEN_OK;
}

static bool make_index(const tgen_layout *layout, folder *shards) {
    FILE *out = tgen_listing_open(layout, 0, &shards->index);
    if (!out)
        return false;
    fprintf(out, "{\n  \"metadata\": {\"total_size\": %" PRIu64 "},\n  \"weight_map\": {",
            layout->output.source->bytes);
    for (size_t i = 0; i < layout->output.array_count; i++) {
        fputs(i ? ",\n    " : "\n    ", out);
        tgen_name_print(out, layout->output.arrays[i]->name);
        fputs(": ", out);
        tgen_name_print(out, layout->parts[layout->places[i].part].suffix + 1);
    }
    bool printed = fputs("\n  }\n}\n", out) >= 0 && !ferror(out);
    return fclose(out) == 0 && printed;
}

static tgen_status add_text(tgen_layout *layout, folder *shards, const char *name, const char *text,
                            tgen_error *err) {
    shards->texts[layout->part_count - shards->count] = text;
    return tgen_layout_add(layout, strlen(text), err, "/%s", name);
}

tgen_status tgen_sharded_lay_out(tgen_layout *layout, tgen_error *err) {
    const tgen_recipe *recipe = layout->output.source;
    json_t *split = tgen_recipe_shards(recipe);
    folder *shards = layout->state =
        calloc(1, sizeof *shards + json_object_size(split) * sizeof *shards->files);
    tgen_status status =
        split && shards ? add_shards(layout, shards, split, err) : tgen_no_memory(err);
    bool needs_index = json_object_size(split) > 1 || !json_object_get(split, "model.safetensors");
    json_decref(split);
    if (status == TGEN_OK && needs_index)
        status = make_index(layout, shards)
                     ? add_text(layout, shards, TGEN_SHARD_INDEX, shards->index, err)
                     : tgen_no_memory(err);
    const char *name;
    const json_t *text;
    json_object_foreach (json_object_get(recipe->resolved, "side_files"), name, text)
        if (status == TGEN_OK)
            status = add_text(layout, shards, name, json_string_value(text), err);
    return status;
}

void tgen_sharded_extent_at(const tgen_layout *layout, size_t part, uint64_t offset,
                            tgen_extent *extent) {
    const folder *shards = layout->state;
    if (part < shards->count)
        tgen_safetensors_extent_at(layout, &shards->files[part], offset, extent);
    else
        *extent = (tgen_extent){TGEN_LITERAL, 0, layout->parts[part].size,
                                .bytes = shards->texts[part - shards->count]};
}

void tgen_sharded_release(tgen_layout *layout) {
    folder *shards = layout->state;
    for (size_t i = 0; i < shards->count; i++)
        tgen_safetensors_free(&shards->files[i]);
    free(shards->index);
}
