#include "single/commit.h"

#include "io/output/drafts.h"
#include "io/output/publish.h"
#include "io/output/sidecar.h"
#include "run/route.h"
#include "single/progress.h"

#include <stdlib.h>
#include <string.h>

/* What rank 0 makes of the files that it finds. */
typedef enum { START_AFRESH, CONTINUE_PARTIAL, OUTPUT_IS_WHOLE } course;

static const tgen_output *output_of(const tgen_commit *commit) {
    return &commit->writing.file->layout.output;
}

static const char *partial_of(const tgen_commit *commit) { return commit->writing.file->path; }

static bool can(const tgen_commit *commit, unsigned what) {
    return tgen_path_can(partial_of(commit), what);
}

/* Whether this rank deals with the names. */
static bool leads(const tgen_commit *commit) {
    return commit->writing.run->rank == 0 && !can(commit, TGEN_IS_STREAM);
}

static tgen_status agree(const tgen_commit *commit, tgen_status status, tgen_error *err) {
    return tgen_agree(commit->writing.comm, status, err);
}

/* The first look finds a missing folder. Only one under the lock can tell that no output exists. */
static tgen_status lock(tgen_commit *commit, tgen_error *err) {
    const tgen_options *options = commit->writing.run->options;
    const tgen_file *file = commit->writing.file;
    bool may_exist = options->force || options->resume;
    tgen_status status = tgen_output_inspect(file, may_exist, err);
    if (status == TGEN_OK)
        status = tgen_checkpoint_acquire(&commit->checkpoint, output_of(commit)->path, err);
    if (status == TGEN_OK)
        status = tgen_output_settle(file, err);
    return status == TGEN_OK ? tgen_output_inspect(file, may_exist, err) : status;
}

tgen_status tgen_commit_lock(tgen_commit *commit, tgen_error *err) {
    return agree(commit, leads(commit) ? lock(commit, err) : TGEN_OK, err);
}

/* Whether the file has the chunks that the options give one of the arrays, or none as asked. */
static bool has_storage_of(const tgen_storage *found, const tgen_output *output) {
    const tgen_storage *asked = &output->storage;
    bool wants_chunks = false, has_them = false;
    for (size_t i = 0; i < output->array_count && asked->chunk_ndim > 0; i++) {
        const tgen_array *array = output->arrays[i];
        if (tgen_shown_ndim(array) != asked->chunk_ndim || array->bytes == 0)
            continue;
        bool same = found->chunk_ndim == array->ndim;
        for (int axis = 0; same && axis < array->ndim; axis++)
            same = found->chunks[axis] == tgen_min(asked->chunks[axis], array->shape[axis]);
        wants_chunks = true;
        has_them |= same;
    }
    return !found->deflate && (wants_chunks ? has_them : found->chunk_ndim == 0);
}

typedef enum { FOREIGN, UNFINISHED, WHOLE } finding;

/* For one rank. How the file at `path` stands to this output. A whole one gives its digests, if
 * they are wanted. */
static finding examine(const tgen_commit *commit, const char *path, uint64_t *digests) {
    tgen_output output = *output_of(commit);
    tgen_error ignored;
    tgen_file file = {.comm = MPI_COMM_SELF, .path = path};
    bool is_ours = tgen_file_identify(&file, &ignored) == TGEN_OK &&
                   file.record.format == output.format &&
                   strcmp(file.record.recipe, output.recipe) == 0 &&
                   tgen_path_ends_with(file.shown_path, "/") == tgen_output_is_folder(&output) &&
                   tgen_file_lay_out(&file, &output, &ignored) == TGEN_OK &&
                   tgen_file_attach(&file, TGEN_READ, &ignored) == TGEN_OK &&
                   has_storage_of(&file.layout.found, &output);
    finding found = !is_ours ? FOREIGN : file.record.complete ? WHOLE : UNFINISHED;
    if (found == WHOLE && digests)
        memcpy(digests, file.record.digests, output.array_count * sizeof *digests);
    tgen_file_close(&file);
    return found;
}

static tgen_status judge_partial_without_resume(const tgen_commit *commit, tgen_error *err) {
    const json_t *entry = commit->checkpoint.entry;
    if (commit->writing.run->options->force || (entry && !tgen_progress_is_begun(entry)))
        return TGEN_OK;
    return tgen_refuse(err,
                       "%s is left from an unfinished run: --resume continues it, and "
                       "--force starts afresh",
                       partial_of(commit));
}

/* For one rank. Whether the storage still has the drafts that the checkpoint names. */
static tgen_status find_drafts(const tgen_commit *commit, bool *found, tgen_error *err) {
    tgen_file file = {.comm = MPI_COMM_SELF,
                      .path = partial_of(commit),
                      .drafts = tgen_progress_drafts(commit->checkpoint.entry)};
    tgen_ranges gaps = {0};
    tgen_status status =
        file.drafts ? tgen_file_lay_out(&file, output_of(commit), err) : TGEN_DATA_DIFFER;
    if (status == TGEN_OK)
        status = tgen_file_attach(&file, TGEN_WRITE, err);
    if (status == TGEN_OK)
        status = tgen_drafts_list_gaps(&file, &gaps, err);
    free(gaps.items);
    tgen_file_close(&file);
    *found = status == TGEN_OK;
    return status == TGEN_DATA_DIFFER ? TGEN_OK : status;
}

/* A partial's own mark says nothing: its last pages may have been written in any order. */
static tgen_status judge_partial(tgen_commit *commit, course *chosen, tgen_error *err) {
    const tgen_run *run = commit->writing.run;
    const json_t *entry = commit->checkpoint.entry;
    if (!run->options->resume)
        return judge_partial_without_resume(commit, err);
    const char *conflict = entry ? tgen_progress_conflict(entry, output_of(commit)) : NULL;
    bool is_ours = !conflict && can(commit, TGEN_CAN_REWRITE) &&
                   examine(commit, partial_of(commit), NULL) != FOREIGN;
    tgen_status status =
        conflict || can(commit, TGEN_CAN_REWRITE) ? TGEN_OK : find_drafts(commit, &is_ours, err);
    if (status != TGEN_OK)
        return status;
    if (!entry && !is_ours)
        conflict = "another recipe, or by another program";
    if (conflict && !run->options->force)
        return tgen_refuse(err, "cannot resume %s, which was begun with %s; --force starts afresh",
                           partial_of(commit), conflict);
    if (is_ours && tgen_progress_is_begun(entry) &&
        (commit->may_share_pages || !tgen_progress_is_by_blocks(entry)))
        *chosen = CONTINUE_PARTIAL;
    else
        tgen_run_say(run, "%s holds no work that can be used%s: starting afresh",
                     partial_of(commit),
                     is_ours && tgen_progress_is_begun(entry) ? " on several nodes" : "");
    return TGEN_OK;
}

static bool has_partial(const tgen_commit *commit) {
    return can(commit, TGEN_CAN_RENAME) ? tgen_path_exists(partial_of(commit))
                                        : commit->checkpoint.entry != NULL;
}

/* For rank 0. With --force, an unfinished replacement comes before the output that it replaces. */
static tgen_status choose_course(tgen_commit *commit, course *chosen, tgen_error *err) {
    const tgen_options *options = commit->writing.run->options;
    if (options->resume && !(has_partial(commit) && options->force) &&
        examine(commit, output_of(commit)->path, commit->writing.sums.digests) == WHOLE) {
        *chosen = OUTPUT_IS_WHOLE;
        return TGEN_OK;
    }
    /* Without renames, a kill can leave some parts of this very output under their final names. */
    commit->replaces =
        options->force ||
        (options->resume && !can(commit, TGEN_CAN_RENAME) && commit->checkpoint.entry &&
         !tgen_progress_conflict(commit->checkpoint.entry, output_of(commit)));
    tgen_status status = tgen_output_inspect(commit->writing.file, commit->replaces, err);
    if (status != TGEN_OK && options->resume)
        tgen_error_prefix(err, "--resume found no whole output of this recipe and layout");
    return status == TGEN_OK && has_partial(commit) ? judge_partial(commit, chosen, err) : status;
}

static tgen_status save(void *self, const tgen_progress *progress, tgen_error *err) {
    tgen_commit *commit = self;
    const tgen_writing *writing = &commit->writing;
    bool two_phase = writing->read_back || writing->file->route.two_phase;
    return tgen_checkpoint_save(
        &commit->checkpoint,
        tgen_progress_entry(writing->file, progress, commit->resumed_bytes, two_phase), err);
}

/* For rank 0. The old partial goes first, so that no entry ever describes another file. */
static tgen_status clear_the_way(tgen_commit *commit, tgen_error *err) {
    tgen_status status = tgen_output_discard(commit->writing.file, err);
    return status == TGEN_OK ? save(commit, NULL, err) : status;
}

static tgen_status open_partial(tgen_commit *commit, bool exists, tgen_error *err) {
    tgen_writing *writing = &commit->writing;
    tgen_file *file = writing->file;
    tgen_run writers = *writing->run;
    writers.comm = writing->comm;
    tgen_status status =
        tgen_route_choose_cache(&writers, &file->route, commit->checkpoint.path.text,
                                output_of(commit)->source->bytes, err);
    if (status == TGEN_OK && !exists)
        status = agree(commit, leads(commit) ? clear_the_way(commit, err) : TGEN_OK, err);
    if (status != TGEN_OK)
        return status;
    commit->owns_partial = !can(commit, TGEN_IS_STREAM);
    status = exists ? tgen_file_attach(file, TGEN_WRITE, err) : tgen_file_create(file, err);
    if (status == TGEN_OK) /* so what every rank has got hold of is this job's */
        status = agree(commit, tgen_checkpoint_confirm(&commit->checkpoint, err), err);
    if (status == TGEN_OK)
        status = agree(
            commit,
            tgen_work_of_file(writing->work, file, tgen_ranks(writing->comm), commit->grid, err),
            err);
    return status;
}

/* What is left is blocks or ranges, as the earlier run had it, whatever this one would choose. */
static void follow_route(tgen_file *file, const json_t *entry) {
    tgen_route *route = &file->route;
    bool is_chunked = file->layout.output.storage.chunk_ndim > 0;
    route->by_blocks = tgen_progress_is_by_blocks(entry);
    route->collective = is_chunked ? route->by_blocks : route->collective;
    route->two_phase &= route->by_blocks;
}

static tgen_status continue_partial(tgen_commit *commit, tgen_error *err) {
    tgen_writing *writing = &commit->writing;
    json_t *entry;
    tgen_status status = tgen_broadcast_json(writing->comm, commit->checkpoint.entry, &entry, err);
    if (status != TGEN_OK)
        return status;
    follow_route(writing->file, entry);
    writing->file->drafts = tgen_progress_drafts(entry);
    writing->resumed = writing->saved = true;
    writing->read_back = tgen_progress_is_two_phase(entry);
    status = open_partial(commit, true, err);
    if (status == TGEN_OK &&
        !tgen_progress_apply(entry, writing->work, writing->sums, &commit->resumed_bytes))
        status = tgen_refuse(err,
                             "the progress that was saved does not fit %s; without --resume, "
                             "--force starts afresh",
                             partial_of(commit));
    json_decref(entry);
    if (writing->run->rank != 0)
        memset(writing->sums.digests, 0,
               2 * output_of(commit)->array_count * sizeof *writing->sums.digests);
    return agree(commit, status, err);
}

tgen_status tgen_commit_open(tgen_commit *commit, tgen_error *err) {
    tgen_writing *writing = &commit->writing;
    course chosen = START_AFRESH;
    tgen_status status =
        agree(commit, leads(commit) ? choose_course(commit, &chosen, err) : TGEN_OK, err);
    if (status != TGEN_OK)
        return status;
    writing->self = commit;
    writing->save = can(commit, TGEN_IS_STREAM) || output_of(commit)->storage.deflate ? NULL : save;
    chosen = (course)tgen_largest(writing->comm, chosen);
    if (chosen != OUTPUT_IS_WHOLE)
        return chosen == START_AFRESH ? open_partial(commit, false, err)
                                      : continue_partial(commit, err);
    commit->published = true;
    commit->resumed_bytes = output_of(commit)->source->bytes;
    tgen_allreduce(writing->comm, writing->sums.digests, output_of(commit)->array_count, MPI_SUM);
    return TGEN_OK;
}

tgen_status tgen_commit_publish(tgen_commit *commit, tgen_error *err) {
    tgen_status status = tgen_checkpoint_confirm(&commit->checkpoint, err);
    if (status == TGEN_OK && leads(commit) && !commit->published)
        status = tgen_output_publish(commit->writing.file, commit->replaces, err);
    status = agree(commit, status, err);
    commit->published = status == TGEN_OK;
    return status;
}

static void tell_fate(const tgen_commit *commit, tgen_status outcome, tgen_error *err) {
    tgen_error cause = *err;
    if (commit->writing.saved)
        tgen_error_set(err, "%s; %s is kept, and --resume continues it", cause.message,
                       can(commit, TGEN_CAN_RENAME) ? partial_of(commit) : "the upload");
    else if (outcome == TGEN_STOPPED)
        tgen_error_set(err, "%s; a deflated file cannot be resumed, and must start afresh",
                       cause.message);
}

void tgen_commit_close(tgen_commit *commit, tgen_status outcome, tgen_error *err) {
    if (!leads(commit))
        return;
    bool gives_up = commit->owns_partial && !commit->published &&
                    tgen_checkpoint_confirm(&commit->checkpoint, NULL) == TGEN_OK;
    bool discards = gives_up && !commit->writing.saved;
    if (discards)
        (void)tgen_output_discard(commit->writing.file, NULL);
    if (gives_up)
        tell_fate(commit, outcome, err);
    tgen_checkpoint_release(&commit->checkpoint, can(commit, TGEN_CAN_RENAME)
                                                     ? has_partial(commit)
                                                     : !commit->published && !discards);
}
