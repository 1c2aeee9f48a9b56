#include "dataset/manifest.h"

#include "library/context.h"
#include "parallel/world.h"

#include <stdlib.h>
#include <string.h>

static tgen_path final_path(const char *folder) { return tgen_path_in(folder, TGEN_MANIFEST); }

static tgen_path partial_path(const char *folder) {
    return tgen_path_in(folder, TGEN_MANIFEST TGEN_PARTIAL);
}

/* Finishing does not change its length. Caller frees. */
static char *text_of(const tgen_manifest *manifest) {
    const tgen_fileset *files = manifest->recipe->files;
    const tgen_storage *layout = &manifest->layout;
    json_t *json = json_pack(
        "{ss si si si ss so so s{so si so} sO}", "format", tgen_fileset_format(files),
        "format_version", TGEN_FORMAT_VERSION, "stream_version", TGEN_STREAM_VERSION, "complete",
        manifest->complete, "digest", tgen_text_of_digest(manifest->digest).text, "files",
        tgen_count_to_json(tgen_fileset_count(files)), "bytes", tgen_count_to_json(manifest->bytes),
        "layout", "chunks", tgen_counts_to_json(layout->chunks, layout->chunk_ndim), "deflate",
        layout->deflate, "align", tgen_count_to_json(layout->align), "recipe",
        manifest->recipe->resolved);
    char *object = json_dumps(json, JSON_INDENT(2));
    char *text = NULL;
    if (object && asprintf(&text, "%s\n", object) < 0)
        text = NULL;
    free(object);
    json_decref(json);
    return text;
}

static bool read_layout(const json_t *json, tgen_storage *layout) {
    const json_t *chunks = json_object_get(json, "chunks");
    uint64_t deflate = 0;
    layout->chunk_ndim = (int)tgen_min(json_array_size(chunks), TGEN_MAX_AXES);
    bool valid = tgen_counts_from_json(chunks, layout->chunk_ndim, layout->chunks) &&
                 tgen_count_from_json(json_object_get(json, "align"), &layout->align) &&
                 tgen_count_from_json(json_object_get(json, "deflate"), &deflate) && deflate <= 9;
    layout->deflate = valid ? (int)deflate : 0;
    return valid;
}

static tgen_status read_recipe(const json_t *json, tgen_manifest *manifest, tgen_error *err) {
    char *text = json_dumps(json, JSON_COMPACT);
    tgen_status status = text ? tgen_recipe_load(text, strlen(text), &manifest->recipe, err)
                              : tgen_damaged(err, "it has no recipe");
    free(text);
    if (status == TGEN_OK && !manifest->recipe->files)
        status = tgen_damaged(err, "its recipe describes no set of files");
    if (status != TGEN_OK)
        tgen_manifest_free(manifest);
    return status;
}

static tgen_status read_object(const json_t *json, tgen_manifest *manifest, tgen_error *err) {
    const json_t *version = json_object_get(json, "format_version");
    if (!json_is_integer(version))
        return tgen_damaged(err, "it has no format_version");
    tgen_status status = tgen_record_check_version(json_integer_value(version), err);
    if (status != TGEN_OK)
        return status;
    manifest->complete = json_integer_value(json_object_get(json, "complete")) == 1;
    if (!tgen_digest_parse(json_string_value(json_object_get(json, "digest")), &manifest->digest) ||
        !tgen_count_from_json(json_object_get(json, "bytes"), &manifest->bytes) ||
        !read_layout(json_object_get(json, "layout"), &manifest->layout))
        return tgen_damaged(err, "its digest, bytes or layout is damaged");
    return read_recipe(json_object_get(json, "recipe"), manifest, err);
}

tgen_status tgen_manifest_parse(const char *text, size_t size, tgen_manifest *manifest,
                                tgen_error *err) {
    *manifest = (tgen_manifest){0};
    json_error_t problem;
    json_t *json = json_loadb(text, size, JSON_REJECT_DUPLICATES, &problem);
    tgen_status status = json ? read_object(json, manifest, err)
                              : tgen_damaged(err, "it is damaged: %s", problem.text);
    json_decref(json);
    return status;
}

bool tgen_manifest_exists(const char *folder) {
    return tgen_path_is_there(final_path(folder).text) ||
           tgen_path_is_there(partial_path(folder).text);
}

tgen_status tgen_manifest_load(const char *folder, tgen_manifest *manifest, tgen_error *err) {
    *manifest = (tgen_manifest){0};
    if (!tgen_manifest_exists(folder))
        return TGEN_OK;
    bool is_final = tgen_path_exists(final_path(folder).text);
    tgen_path path = is_final ? final_path(folder) : partial_path(folder);
    char *text;
    size_t size = 0;
    tgen_status status = tgen_path_load(path.text, TGEN_MAX_RECORD_BYTES, &text, &size, err);
    /* An empty partial is that of a run that was killed before it had made anything. */
    if (status == TGEN_OK && (is_final || size > 0))
        status = tgen_manifest_parse(text, size, manifest, err);
    if (status != TGEN_OK && text)
        tgen_error_prefix(err, "%s", path.text);
    manifest->complete &= is_final;
    manifest->digest = manifest->complete ? manifest->digest : 0;
    free(text);
    return status;
}

tgen_status tgen_manifest_fetch(const char *folder, MPI_Comm comm, tgen_manifest *manifest,
                                tgen_error *err) {
    bool reads = tgen_rank(comm) == 0;
    *manifest = (tgen_manifest){0};
    if (strlen(folder) > TGEN_MAX_FOLDER_BYTES + sizeof "/.tgen-grow")
        return tgen_refuse(err, "the folder's path is over %d bytes long", TGEN_MAX_FOLDER_BYTES);
    tgen_status status = reads ? tgen_manifest_load(folder, manifest, err) : TGEN_OK;
    char *text = manifest->recipe ? text_of(manifest) : NULL;
    status = tgen_agree(comm, manifest->recipe && !text ? tgen_no_memory(err) : status, err);
    if (status == TGEN_OK)
        status = tgen_broadcast_text(comm, &text, err);
    if (status == TGEN_OK && text && !reads)
        status = tgen_manifest_parse(text, strlen(text), manifest, err);
    free(text);
    return tgen_agree(comm, status, err);
}

void tgen_manifest_free(tgen_manifest *manifest) {
    tgen_recipe_free(manifest->recipe);
    *manifest = (tgen_manifest){0};
}

uint64_t tgen_manifest_fingerprint(const tgen_manifest *manifest) {
    tgen_manifest plan = {.recipe = manifest->recipe, .layout = manifest->layout};
    char *text = plan.recipe ? text_of(&plan) : NULL;
    uint64_t fingerprint = text ? tgen_digest_bytes(text, strlen(text), 0) : 0;
    free(text);
    return fingerprint;
}

static tgen_status move_durably(const tgen_path from, const tgen_path to, tgen_error *err) {
    tgen_status status = tgen_path_move(from.text, to.text, err);
    return status == TGEN_OK ? tgen_path_flush(tgen_path_parent(to.text).text, err) : status;
}

tgen_status tgen_manifest_store(const char *folder, const tgen_manifest *manifest,
                                tgen_error *err) {
    tgen_path partial = partial_path(folder);
    char *text = text_of(manifest);
    tgen_status status = tgen_path_store(partial.text, text, err);
    free(text);
    if (status != TGEN_OK)
        return status;
    return manifest->complete ? move_durably(partial, final_path(folder), err)
                              : tgen_path_flush(folder, err);
}

tgen_status tgen_manifest_revoke(const char *folder, tgen_error *err) {
    if (!tgen_path_exists(final_path(folder).text))
        return TGEN_OK;
    return move_durably(final_path(folder), partial_path(folder), err);
}

tgen_status tgen_manifest_remove(const char *folder, tgen_error *err) {
    tgen_path partial = partial_path(folder);
    tgen_status status = tgen_path_remove(partial.text, err);
    if (status == TGEN_OK)
        status = tgen_path_remove(tgen_path_beside(partial.text, "~").text, err);
    return status == TGEN_OK ? tgen_path_flush(folder, err) : status;
}

tgen_status tgen_manifest_move(const char *from, const char *to, tgen_error *err) {
    return move_durably(final_path(from), final_path(to), err);
}
