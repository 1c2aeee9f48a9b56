#include "info/subject.h"

#include "dataset/dataset.h"
#include "io/output/publish.h"

#include <stdlib.h>
#include <string.h>

/* Someone who asks after an output that is still being written means its partial file. */
static tgen_status find_path(tgen_subject *subject, const tgen_run *run, tgen_error *err) {
    const char *named = run->options->path;
    tgen_path partial = tgen_output_partial(named);
    bool is_partial =
        run->rank == 0 && !tgen_path_is_there(named) && tgen_path_is_there(partial.text);
    subject->output = strdup(tgen_path_beside(named, "").text);
    subject->path = strdup(tgen_largest(run->comm, is_partial) ? partial.text
                                                               : tgen_path_beside(named, "").text);
    return tgen_agree(run->comm,
                      subject->path && subject->output ? tgen_transport_check(named, err)
                                                       : tgen_no_memory(err),
                      err);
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
    subject->is_folder =
        tgen_format_choose(NULL, subject->output, &(const tgen_format *){NULL}, NULL) == TGEN_OK;
    return TGEN_OK;
}

static tgen_status open_file(tgen_subject *subject, const tgen_run *run, tgen_error *err) {
    tgen_file *file = subject->single = calloc(1, sizeof *file);
    tgen_status status = tgen_agree(run->comm, file ? TGEN_OK : tgen_no_memory(err), err);
    if (status != TGEN_OK)
        return status;
    *file = (tgen_file){.comm = run->io_comm, .path = subject->path};
    status = tgen_file_open(file, err);
    if (status != TGEN_OK)
        return status;
    const tgen_record *record = &file->record;
    const tgen_recipe *recipe = subject->recipe = file->recipe;
    subject->format = record->format->name;
    /* One that was killed between its last write and its renaming is not complete. */
    subject->complete = record->complete && !tgen_path_ends_with(subject->path, TGEN_PARTIAL);
    subject->digest = record->digest;
    subject->bytes = recipe->bytes;
    subject->is_folder = tgen_output_is_folder(&file->layout.output);
    if (tgen_path_ends_with(subject->output, TGEN_PARTIAL))
        *strrchr(subject->output, '.') = '\0';

    status = tgen_file_attach(file, TGEN_READ, err);
    if (status == TGEN_DATA_DIFFER)
        subject->damage = *err;
    else if (status == TGEN_OK && record->complete &&
             tgen_recipe_digest(recipe, record->digests) != record->digest)
        tgen_error_set(&subject->damage, "%s: its digests contradict each other", subject->path);
    return status == TGEN_DATA_DIFFER ? TGEN_OK : status;
}

tgen_status tgen_subject_open(tgen_subject *subject, const tgen_run *run, tgen_error *err) {
    *subject = (tgen_subject){.run = run};
    tgen_status status = find_path(subject, run, err);
    if (status != TGEN_OK)
        return status;
    return tgen_dataset_found(run, subject->path) ? open_dataset(subject, run, err)
                                                  : open_file(subject, run, err);
}

void tgen_subject_close(tgen_subject *subject) {
    if (subject->single)
        tgen_file_close(subject->single);
    free(subject->single);
    tgen_manifest_free(&subject->manifest);
    free(subject->path);
    free(subject->output);
}

tgen_status tgen_subject_open_source(const tgen_subject *subject, uint64_t number,
                                     tgen_source *source, tgen_error *err) {
    tgen_member *member = &source->member;
    *source = (tgen_source){subject->single, .recipe = subject->recipe};
    if (subject->single)
        return TGEN_OK;
    tgen_status status =
        tgen_member_open(member, subject->run, &subject->manifest, subject->path, err);
    if (status == TGEN_OK)
        status = tgen_member_seek(member, number, err);
    source->file = &member->file;
    source->recipe = member->output.source;
    return status == TGEN_OK ? tgen_member_expect(member, err) : status;
}

void tgen_subject_close_source(tgen_source *source) { tgen_member_close(&source->member); }
