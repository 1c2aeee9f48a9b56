#include "info/subject.h"

#include "dataset/dataset.h"
#include "recipe/fileset.h"
#include "run/pipeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char partial[] = ".partial";

/* Someone who asks after an output that is still being written means its partial file. */
static tgen_status find_path(tgen_subject *subject, const tgen_run *run, tgen_error *err) {
    const char *named = run->options->path;
    int length = (int)strlen(named);
    while (length > 1 && named[length - 1] == '/')
        length--;
    char *path = NULL;
    if (run->rank == 0 && asprintf(&path, "%.*s%s", length, named, partial) < 0)
        path = NULL;
    if (path && (access(named, F_OK) == 0 || access(path, F_OK) != 0))
        path[length] = '\0';
    tgen_status status = tgen_broadcast_text(run->comm, &path, err);
    subject->path = path;
    subject->output = path ? strdup(path) : NULL;
    if (status == TGEN_OK && !subject->output)
        status = tgen_no_memory(err);
    return tgen_agree(run->comm, status, err);
}

static void name_output(tgen_subject *subject) {
    size_t length = strlen(subject->output), ending = strlen(partial);
    if (length <= ending || strcmp(subject->output + length - ending, partial) != 0)
        return;
    subject->output[length - ending] = '\0';
    subject->complete = false; /* killed between its last write and its renaming */
}

static tgen_status open_dataset(tgen_subject *subject, const tgen_run *run, tgen_error *err) {
    tgen_manifest *manifest = &subject->manifest;
    tgen_status status = tgen_manifest_fetch(subject->path, run->comm, manifest, err);
    if (status != TGEN_OK)
        return status;
    if (!manifest->recipe)
        return tgen_fail(err, "the manifest of %s has just been removed", subject->path);
    subject->recipe = manifest->recipe;
    subject->format = tgen_fileset_format(manifest->recipe->files);
    subject->complete = manifest->complete;
    subject->digest = manifest->digest;
    subject->bytes = manifest->bytes;
    return TGEN_OK;
}

static tgen_status load_recipe(const char *path, tgen_source *source, tgen_error *err) {
    const char *text = tgen_file_record(source->file)->recipe;
    tgen_status status = tgen_recipe_load(text, strlen(text), &source->recipe, err);
    if (status == TGEN_OK && source->recipe->files)
        status = tgen_refuse(err, "its recipe is that of a set of files");
    if (status != TGEN_OK)
        tgen_error_prefix(err, "%s", path);
    return status;
}

static tgen_status open_file(tgen_subject *subject, const tgen_run *run, tgen_error *err) {
    tgen_source *single = &subject->single;
    tgen_io_options options = tgen_run_io_options(run, false);
    tgen_status status =
        tgen_file_open(subject->path, TGEN_OPEN_READ, &options, run->io_comm, &single->file, err);
    if (status == TGEN_OK)
        status = tgen_agree(run->comm, load_recipe(subject->path, single, err), err);
    if (status != TGEN_OK)
        return status;
    const tgen_record *record = tgen_file_record(single->file);
    const tgen_recipe *recipe = subject->recipe = single->recipe;
    subject->format = tgen_format_name(record->format);
    subject->complete = record->complete;
    subject->digest = record->digest;
    subject->bytes = recipe->bytes;
    name_output(subject);

    status = tgen_file_attach(single->file, recipe->arrays, recipe->array_count, err);
    if (status == TGEN_DATA_DIFFER)
        subject->damage = *err;
    else if (status == TGEN_OK && record->complete &&
             tgen_digest_of_run(recipe, record->digests) != record->digest)
        tgen_error_set(&subject->damage, "%s: its digests contradict each other", subject->path);
    return status == TGEN_DATA_DIFFER ? TGEN_OK : status;
}

tgen_status tgen_subject_open(tgen_subject *subject, const tgen_run *run, tgen_error *err) {
    *subject = (tgen_subject){0};
    tgen_status status = find_path(subject, run, err);
    if (status != TGEN_OK)
        return status;
    return tgen_dataset_found(run, subject->path) ? open_dataset(subject, run, err)
                                                  : open_file(subject, run, err);
}

static void close_source(tgen_source *source) {
    tgen_file_close(source->file);
    tgen_recipe_free(source->recipe);
}

void tgen_subject_close(tgen_subject *subject) {
    close_source(&subject->single);
    tgen_manifest_free(&subject->manifest);
    free(subject->path);
    free(subject->output);
}

tgen_status tgen_subject_open_source(const tgen_subject *subject, uint64_t number,
                                     tgen_source *source, tgen_error *err) {
    const tgen_fileset *files = subject->recipe->files;
    *source = subject->single;
    if (!files)
        return TGEN_OK;
    char *path;
    if (asprintf(&path, "%s/%s", subject->path, tgen_fileset_path(files, number).text) < 0)
        return tgen_no_memory(err);
    tgen_output output = {.path = path};
    tgen_status status = tgen_format_choose(subject->format, NULL, &output.format, err);
    if (status == TGEN_OK)
        status = tgen_fileset_recipe(files, number, &source->recipe, err);
    if (status == TGEN_OK) {
        output.arrays = source->recipe->arrays;
        output.array_count = source->recipe->array_count;
        status = tgen_file_open_bare(&output, &source->file, err);
    }
    free(path);
    return status == TGEN_BAD_REQUEST ? TGEN_DATA_DIFFER : status; /* the file is missing */
}

void tgen_subject_close_source(const tgen_subject *subject, tgen_source *source) {
    if (subject->recipe->files)
        close_source(source);
}
