#include "dataset/member.h"

#include "io/posix.h"
#include "library/context.h"
#include "recipe/names.h"

#include <inttypes.h>
#include <stdlib.h>

tgen_status tgen_member_open(tgen_member *member, const tgen_maker *maker, uint64_t number,
                             tgen_error *err) {
    member->number = number;
    member->path = tgen_path_in(maker->folder ? maker->folder : ".",
                                tgen_fileset_path(maker->files, number).text, "");
    member->digests = NULL;
    member->digest = 0;
    tgen_status status = tgen_fileset_recipe(maker->files, number, &member->recipe, err);
    if (status != TGEN_OK)
        return status;
    member->output = (tgen_output){.format = maker->format,
                                   .path = member->path.text,
                                   .arrays = member->recipe->arrays,
                                   .array_count = member->recipe->array_count,
                                   .options = maker->options};
    member->digests = malloc(member->recipe->array_count * sizeof *member->digests);
    return member->digests ? TGEN_OK : tgen_no_memory(err);
}

void tgen_member_close(tgen_member *member) {
    tgen_recipe_free(member->recipe);
    free(member->digests);
}

tgen_status tgen_member_check(const tgen_manifest *manifest, const tgen_io_options *options,
                              uint64_t *overhead, tgen_error *err) {
    tgen_maker maker = {.files = manifest->recipe->files, .options = *options};
    tgen_status status =
        tgen_format_choose(tgen_fileset_format(maker.files), NULL, &maker.format, err);
    if (status != TGEN_OK)
        return status;
    tgen_member first;
    status = tgen_member_open(&first, &maker, 0, err);
    if (status == TGEN_OK)
        status = tgen_output_check(&first.output, overhead, err);
    if (status == TGEN_OK)
        *overhead -= first.recipe->bytes;
    tgen_member_close(&first);
    return status;
}

tgen_status tgen_maker_check_options(const tgen_options *options, tgen_error *err) {
    if (options->grid.ndim || options->aggregate == TGEN_AGGREGATE_ON)
        return tgen_refuse(err,
                           "%s is for a file that ranks share, and they share no file of a set",
                           options->grid.ndim ? "--grid" : "--aggregate");
    return TGEN_OK;
}

tgen_status tgen_maker_open(tgen_maker *maker, tgen_run *run, const tgen_manifest *manifest,
                            const char *folder, int io_threads, tgen_error *err) {
    *maker = (tgen_maker){
        .files = manifest->recipe->files, .folder = folder, .options = manifest->layout};
    maker->options.hints = run->options->hints.items;
    maker->options.hint_count = run->options->hints.count;
    uint64_t overhead;
    tgen_status status = tgen_member_check(manifest, &maker->options, &overhead, err);
    if (status == TGEN_OK)
        status = tgen_format_choose(tgen_fileset_format(maker->files), NULL, &maker->format, err);
    status = tgen_agree(run->comm, status, err);
    tgen_run_expect(run, tgen_fileset_count(maker->files), manifest->bytes);
    if (status == TGEN_OK)
        status = tgen_run_open_device(run, io_threads, err);
    if (status != TGEN_OK)
        return status;
    maker->pipeline = tgen_pipeline_create(run);
    maker->tensor_count = json_object_size(json_object_get(manifest->recipe->resolved, "tensors"));
    maker->tallies = calloc(maker->tensor_count, sizeof *maker->tallies);
    return tgen_agree(run->comm, maker->pipeline && maker->tallies ? TGEN_OK : tgen_no_memory(err),
                      err);
}

void tgen_maker_close(tgen_maker *maker) {
    tgen_pipeline_free(maker->pipeline);
    free(maker->tallies);
}

/* An array counts under the name "NAME#NUMBER", so the set's digest does not depend on paths. */
static uint64_t tally_digests(const tgen_member *member, tgen_tally *tallies) {
    uint64_t digest = 0;
    for (size_t i = 0; i < member->recipe->array_count; i++) {
        char name[2 * TGEN_MAX_NAME];
        const tgen_array *array = member->recipe->arrays[i];
        snprintf(name, sizeof name, "%s#%" PRIu64, array->name, member->number);
        uint64_t term = tgen_digest_named(name, member->digests[i]);
        tgen_tally *tally = &tallies[array->tensor - member->recipe->tensors];
        tally->bytes += array->bytes;
        tally->digest += term;
        digest += term;
    }
    return digest;
}

tgen_status tgen_member_make(tgen_member *member, tgen_maker *maker, tgen_sink sink,
                             tgen_error *err) {
    const tgen_recipe *recipe = member->recipe;
    tgen_plan plan = {.arrays = recipe->arrays, .array_count = recipe->array_count, .ranks = 1};
    plan.chunks.ndim = maker->options.chunk_ndim;
    memcpy(plan.chunks.along, maker->options.chunks, sizeof plan.chunks.along);
    memset(member->digests, 0, recipe->array_count * sizeof *member->digests);
    tgen_task task = {.plan = &plan,
                      .sink = sink,
                      .comm = MPI_COMM_SELF,
                      .trusted = maker->trusted,
                      .digests = member->digests};
    tgen_status status = tgen_pipeline_run(maker->pipeline, &task, err);
    if (status == TGEN_OK) {
        maker->trusted = true;
        member->digest = tally_digests(member, maker->tallies);
    }
    return status;
}

/* What a killed run left under the partial name is removed, and never written through. */
static tgen_status write_partial(tgen_member *member, tgen_maker *maker, const tgen_output *partial,
                                 tgen_error *err) {
    uint64_t bytes;
    tgen_file *file = NULL;
    tgen_status status = tgen_output_check(partial, &bytes, err);
    if (status == TGEN_OK && tgen_path_exists(partial->path))
        status = tgen_path_remove(partial->path, err);
    if (status == TGEN_OK)
        status = tgen_file_create(partial, MPI_COMM_SELF, &file, err);
    if (status == TGEN_OK)
        status = tgen_member_make(member, maker, tgen_sink_of_file(file), err);
    if (status == TGEN_OK)
        status = tgen_file_finish(file, member->digests, member->digest, err);
    tgen_file_close(file);
    return status;
}

static tgen_status write_member(tgen_member *member, tgen_maker *maker, tgen_error *err) {
    tgen_output partial = member->output;
    char *path = tgen_output_partial(&member->output);
    if (!path)
        return tgen_no_memory(err);
    partial.path = path;
    tgen_status status = write_partial(member, maker, &partial, err);
    if (status == TGEN_OK)
        status = tgen_path_move(path, member->path.text, err);
    if (status != TGEN_OK)
        (void)tgen_path_remove(path, NULL);
    free(path);
    return status;
}

tgen_status tgen_maker_write(void *self, uint64_t number, uint64_t *digest, tgen_error *err) {
    tgen_member member;
    tgen_status status = tgen_member_open(&member, self, number, err);
    if (status == TGEN_OK)
        status = write_member(&member, self, err);
    *digest += member.digest;
    tgen_member_close(&member);
    return status;
}

tgen_status tgen_maker_digest(void *self, uint64_t number, uint64_t *digest, tgen_error *err) {
    tgen_member member;
    tgen_status status = tgen_member_open(&member, self, number, err);
    if (status == TGEN_OK)
        status = tgen_member_make(&member, self, (tgen_sink){0}, err);
    *digest += member.digest;
    tgen_member_close(&member);
    return status;
}

/* One call for the whole file system costs far less than one for each of many small files. */
tgen_status tgen_maker_sync(void *self, tgen_error *err) {
    const tgen_maker *maker = self;
    tgen_status status = tgen_path_sync_all(maker->folder, err);
    if (status != TGEN_OK)
        tgen_error_prefix(err, "%s", maker->folder);
    return status;
}
